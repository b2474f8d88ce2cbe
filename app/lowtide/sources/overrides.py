"""Picks Lowtide's own annotations and tags from the rest. `ingest` says what they mean."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

MAX_NAMES = 30  # On one object: about three times as many as there are settings.
MAX_LENGTH = 256  # Of a name or a value, as for an Azure tag's value.
_OURS = re.compile(r"\s*lowtide[\W_]*(?:io[\W_]+)?(?:thresholds?[\W_]*)?([^\W_].*)", re.I | re.S)


class AnnotatedPod(NamedTuple):
    template: str  # Equal for pods that were made from the same one.
    created_at: int
    annotations: dict[str, str]
    revision: int = 0  # Of its template, where that is known.


def setting_named(name: str) -> str | None:
    """`cappercent`, for lowtide.io/cap-percent, Lowtide_Cap_Percent or lowtide:capPercent."""
    match = _OURS.fullmatch(name)
    return re.sub(r"[\W_]", "", match[1]).lower() if match else None


def own_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    """Only Lowtide's annotations, since others may hold secrets. Empty values count as unset."""
    found = {
        _printable(name): text
        for name, value in annotations.items()
        if setting_named(name) and (text := _printable(value).strip("\"' "))
    }
    return dict(sorted(found.items())[:MAX_NAMES])


def of_newest_template(pods: Iterable[AnnotatedPod]) -> dict[str, str] | None:
    """The newest template's annotations. A template is dated by revision, then oldest pod."""
    templates: dict[str, list[AnnotatedPod]] = {}
    for pod in sorted(pods, key=lambda pod: (pod.revision, pod.created_at, pod.template)):
        templates.setdefault(pod.template, []).append(pod)
    if not templates:
        return None
    *_, newest = templates.values()
    return {name: value for pod in newest for name, value in pod.annotations.items()}


def _printable(text: str) -> str:
    return "".join(one if one.isprintable() else "�" for one in " ".join(text.split())[:MAX_LENGTH])
