"""What Grafana's tags mean to Lowtide. They are kept as the last line of an annotation's text."""

import re

from django.db.models import Q

from lowtide.api.matching import APP_LABELS, OWNER_LABELS, Matcher, is_own_alert
from lowtide.fleet.models import Annotation, AnnotationKind, Workload

KINDS = {  # Where tags name several, the first here wins.
    AnnotationKind.INCIDENT: {"incident", "outage", "alert"},
    AnnotationKind.ALLOCATOR: {"allocator"},
    AnnotationKind.CONFIG: {"config", "configuration"},
    AnnotationKind.DEPLOY: {"deploy", "deploys", "deployment", "release", "rollout", "rollback"},
    AnnotationKind.NOTE: {"note"},
}
KIND_LABELS = ("kind", "type", "event")
NAME_LABELS = (*OWNER_LABELS, *APP_LABELS)
FLEET = "fleet"
# An untagged alert is about some workload, so it never covers the fleet.
_FLEET_KINDS = set().union(*KINDS.values()) - {"alert"}
_LINE = r"(?:^|\n)Tags: "


def split_tags(text: str) -> tuple[str, list[str]]:
    line = re.search(rf"{_LINE}([^\n]+)\Z", text)
    return (text[: line.start()], line[1].split(", ")) if line else (text, [])


def tags_line(tags: list[str]) -> str:
    tidy = filter(None, (" ".join(tag.split()).replace(", ", ",") for tag in tags))
    listed = ", ".join(dict.fromkeys(tidy))
    return listed and f"\nTags: {listed}"


def posted_with(key: str, value: str) -> Q:
    """Match annotations by tag. As in Grafana, a key alone matches any value."""
    rest = f" ?: ?{re.escape(value)}" if value else r"( ?:[^\n]*)?"
    pattern = rf"{_LINE}([^\n]*, )?{re.escape(key)}{rest}(, [^\n]*)?$"
    return (
        (Q(automatic=False) | Q(edited=True))
        & Q(text__contains=value or key)
        & Q(text__regex=pattern)
    )


def classify(annotation: Annotation, tags: list[str]) -> list[Workload]:
    """Set its kind and whether it covers the fleet, and return the workloads that the tags name."""
    parts = [[part.strip() for part in re.split("[:=]", tag, maxsplit=1)] for tag in tags]
    pairs = [(part[0].lower(), part[1]) for part in parts if len(part) == 2]
    labels, words = dict(pairs), [part[0] for part in parts if len(part) == 1 and part[0]]
    said = {word.lower() for word in words}
    said |= {value.lower() for name, value in pairs if name in KIND_LABELS}
    kind = next((kind for kind, spellings in KINDS.items() if said & spellings), None)
    if is_own_alert(labels.get("alertname", "")):
        annotation.kind, annotation.fleet_wide = AnnotationKind.NOTE, False
        return []
    matcher = Matcher(annotation.organization)
    named = [value for name, value in pairs if name in NAME_LABELS]
    workloads = matcher.by_names(named or words, labels, words)
    if not (workloads or named) and "pod" in labels:
        workloads = matcher.by_labels(labels)
    if not workloads and named and kind is not AnnotationKind.INCIDENT:
        kind = AnnotationKind.NOTE
    annotation.kind = kind or (AnnotationKind.DEPLOY if workloads else AnnotationKind.NOTE)
    # An incident explains steps away, and any other tag may name something that is not watched.
    only_kinds = said <= _FLEET_KINDS and labels.keys() <= set(KIND_LABELS)
    is_for_all = kind is not AnnotationKind.INCIDENT or only_kinds or FLEET in said
    annotation.fleet_wide = not workloads and is_for_all
    return workloads
