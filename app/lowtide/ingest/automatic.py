"""Annotations that write themselves, from a workload's releases, resizes and kills."""

from collections.abc import Iterator
from itertools import pairwise

from django.db import transaction

from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.ingest.incidents import incident_marks
from lowtide.ingest.marks import Mark
from lowtide.sources.container_spec import comparable
from lowtide.store.releases import read_in_part, read_releases
from lowtide.types import History, Release
from lowtide.units import HOUR, format_bytes


@transaction.atomic
def annotate(workload: Workload, history: History) -> None:
    """Make or update them, leaving alone those that a person edited or deleted."""
    organization_id, prefix = workload.organization_id, f"{workload.pk}:"
    annotations = Annotation.of(organization_id).filter(automatic=True)
    stored = {one.key.removeprefix(prefix): one for one in annotations.filter(workloads=workload)}
    new = []
    for wanted in (*_rollouts(workload), *_resizes(history), *incident_marks(history.events)):
        fields = {name: getattr(wanted, name) for name in wanted._fields[1:]}
        fields["title"], fields["text"] = wanted.title[:300], wanted.text[:10_000]
        matches = [stored.pop(key) for key in wanted.keys if key in stored]
        if not matches:
            key = prefix + wanted.keys[0]
            new.append(
                Annotation(organization_id=organization_id, key=key, automatic=True, **fields)
            )
            continue
        kept, *others = sorted(matches, key=lambda one: not one.edited)
        if not kept.edited and any(getattr(kept, name) != fields[name] for name in fields):
            annotations.filter(pk=kept.pk, edited=False).update(**fields)
        if others:
            annotations.filter(pk__in=[one.pk for one in others], edited=False).delete()
    # One that a person moved to another workload is not in `stored`, but its key is taken.
    taken = set(annotations.filter(key__in=[one.key for one in new]).values_list("key", flat=True))
    made = annotations.bulk_create([one for one in new if one.key not in taken], 500)
    Coverage.of(organization_id).bulk_create(
        [
            Coverage(organization_id=organization_id, annotation=one, workload=workload)
            for one in made
        ]
    )


def describe_rollout(old: Release, new: Release) -> tuple[AnnotationKind, list[str]]:
    """The weightiest kind of change between two releases, and each change in words."""
    allocator = []
    if old.settings is not None and new.settings is not None:
        allocator = [
            f"{name}: {old.settings.get(name, 'unset')} → {new.settings.get(name, 'unset')}"
            for name in sorted({*old.settings, *new.settings})
            if old.settings.get(name) != new.settings.get(name)
        ]
    config = [
        f"{label}: {_size(before)} → {_size(after)}"
        for label, before, after in (
            ("Limit", old.limit_bytes, new.limit_bytes),
            ("Request", old.request_bytes, new.request_bytes),
        )
        if _changed(before, after)
    ]
    if _changed(old.workers, new.workers):
        config.append(f"Workers: {old.workers} → {new.workers}")
    elif _changed(old.command_digest, new.command_digest):
        config.append("The command changed")
    image = [f"Image: {old.image} → {new.image}"] if _changed(old.image, new.image) else []
    kind = AnnotationKind.CONFIG if config else AnnotationKind.DEPLOY
    return AnnotationKind.ALLOCATOR if allocator else kind, allocator + config + image


def _rollouts(workload: Workload) -> Iterator[Mark]:
    in_part = read_in_part(workload)
    for (old_id, old), (release_id, new) in pairwise(read_releases(workload).items()):
        if in_part & {old_id, release_id}:
            old, new = comparable(old), comparable(new)
        kind, changes = describe_rollout(old, new)
        name = new.image.rpartition("/")[2] if new.image and changes else new.key
        title = name if kind == AnnotationKind.DEPLOY else changes[0]
        yield Mark([f"release:{release_id}"], kind, new.at, None, title, "\n".join(changes))


def _resizes(history: History) -> Iterator[Mark]:
    """Limits changed in place, with no new release. Replicas resized together count once."""
    resizes = sorted(
        (new.start, f"Limit: {_size(old.limit_bytes)} → {_size(new.limit_bytes)}")
        for spans in history.spans_by_replica().values()
        for old, new in pairwise(spans)
        if old.release and old.release == new.release and _changed(old.limit_bytes, new.limit_bytes)
    )
    groups: list[Mark] = []
    for at, title in resizes:
        if not (groups and groups[-1].title == title and at - groups[-1].start <= HOUR):
            groups.append(Mark([], AnnotationKind.CONFIG, at, None, title, "Resized in place."))
        groups[-1].keys.append(f"resize:{at}")
    return iter(groups)


def _changed(before: object, after: object) -> bool:
    return before is not None and after is not None and before != after


def _size(size: int | None) -> str:
    return format_bytes(size) if size else "none"
