"""Automatic annotations, made from a workload's releases, resizes and kills."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from django.db import transaction

from lowtide.analysis.rollouts.differences import (
    COMMAND,
    IMAGE,
    RESOURCES,
    Image,
    ReleaseDifference,
    differences,
    shortened,
    size_label,
)
from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.ingest.incidents import incident_marks
from lowtide.ingest.marks import Mark
from lowtide.sources.container_spec import comparable
from lowtide.store.releases import read_in_part, read_releases
from lowtide.types import History, Release
from lowtide.units import HOUR, MINUTE

# Kubernetes writes a template's hash without vowels, so that it spells no word.
_TEMPLATE_HASH = re.compile(r"(^|-)(?=\d*[a-z])[bcdfghjklmnpqrstvwxz2456789]{8,10}$")


@dataclass(frozen=True, eq=False, slots=True)
class Deploy:
    key: str  # The annotation's key, without the workload id that prefixes it.
    old: Release
    new: Release
    differences: list[ReleaseDifference]

    @property
    def kind(self) -> AnnotationKind:
        """The annotation kind of the most significant difference."""
        subject = self.differences[0].subject if self.differences else IMAGE
        if subject in (*RESOURCES, COMMAND):
            return AnnotationKind.CONFIG
        return AnnotationKind.DEPLOY if subject == IMAGE else AnnotationKind.ALLOCATOR


@transaction.atomic
def annotate(workload: Workload, history: History) -> list[Deploy]:
    """Create or update automatic annotations, except those that a user edited or deleted."""
    workload.lock()  # A worker that was stalled past its lease may be here too.
    organization_id, prefix = workload.organization_id, f"{workload.pk}:"
    annotations = Annotation.of(organization_id).filter(automatic=True)
    stored = {one.key.removeprefix(prefix): one for one in annotations.filter(workloads=workload)}
    new, deploys = [], deploys_of(workload)
    for wanted in _marks(workload, history, deploys):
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
    # An annotation that a user moved to another workload is not in `stored`, but keeps its key.
    taken = set(annotations.filter(key__in=[one.key for one in new]).values_list("key", flat=True))
    made = annotations.bulk_create([one for one in new if one.key not in taken], 500)
    Coverage.of(organization_id).bulk_create(
        [
            Coverage(organization_id=organization_id, annotation=one, workload=workload)
            for one in made
        ]
    )
    return deploys


def unfounded_annotations(workload: Workload, history: History) -> list[Annotation]:
    """The unedited automatic annotations that the history no longer supports."""
    prefix = f"{workload.pk}:"
    marks = _marks(workload, history, deploys_of(workload))
    wanted = {prefix + key for mark in marks for key in mark.keys}
    own = workload.annotations.filter(automatic=True, edited=False, key__startswith=prefix)
    return [one for one in own if one.key not in wanted]


def _marks(workload: Workload, history: History, deploys: list[Deploy]) -> list[Mark]:
    return [*_deploy_marks(workload, deploys), *_resizes(history), *incident_marks(history.events)]


def deploys_of(workload: Workload) -> list[Deploy]:
    in_part, deploys = read_in_part(workload), []
    for (old_id, old), (release_id, new) in pairwise(read_releases(workload).items()):
        if in_part & {old_id, release_id}:
            old, new = comparable(old), comparable(new)
        deploys.append(Deploy(f"release:{release_id}", old, new, differences(old, new)))
    return deploys


def _deploy_marks(workload: Workload, deploys: list[Deploy]) -> Iterator[Mark]:
    beside = [] if all(one.differences for one in deploys) else _deploys_beside(workload)
    for deploy in deploys:
        text = "\n".join(map(str, deploy.differences))
        title = deploy.differences[0].title if deploy.differences else _restart(deploy, beside)
        yield Mark([deploy.key], deploy.kind, deploy.new.at, None, title, text)


def retitle_restarts(workload: Workload) -> None:
    """The pod's other containers may have been annotated before this one's releases arrived."""
    if not (others := _others_in_pod(workload)):
        return
    deploys = {one: deploys_of(one) for one in (workload, *others)}
    changed = [
        (one.container, x)
        for one in sorted(deploys, key=lambda one: one.pk)
        for x in deploys[one]
        if x.differences
    ]
    titles = {
        f"{one.pk}:{deploy.key}": _restart(deploy, [x for x in changed if x[0] != one.container])[
            :300
        ]
        for one in others
        for deploy in deploys[one]
        if not deploy.differences
    }
    annotations = Annotation.of(workload.organization_id).filter(automatic=True, edited=False)
    for pk, key, title in annotations.filter(workloads__in=others).values_list(
        "pk", "key", "title"
    ):
        if titles.get(key, title) != title:
            annotations.filter(pk=pk).update(title=titles[key])


def _deploys_beside(workload: Workload) -> list[tuple[str, Deploy]]:
    """The deploys that changed the pod's other containers, each with the container's name."""
    others = _others_in_pod(workload)
    return [(one.container, own) for one in others for own in deploys_of(one) if own.differences]


def _others_in_pod(workload: Workload) -> list[Workload]:
    if not workload.container:
        return []
    pod = Workload.of(workload.organization_id).filter(
        scope=workload.scope, namespace=workload.namespace, kind=workload.kind, name=workload.name
    )
    return list(pod.exclude(pk=workload.pk).order_by("pk"))


def _restart(deploy: Deploy, beside: list[tuple[str, Deploy]]) -> str:
    """The title of a deploy that made no known change to this container."""
    old, new = deploy.old, deploy.new
    for container, other in beside:
        # A source that knows only images gives each container its own keys.
        if abs(other.new.at - new.at) <= (HOUR if other.new.key == new.key else 5 * MINUTE):
            first = other.differences[0]
            return f"Restarted for {f'{container}’s ' * (first.subject != IMAGE)}{first.title}"
    if new.image:
        return (
            f"Redeployed {Image.parse(new.image)}, same image"
            if old.image
            else str(Image.parse(new.image))
        )
    return "New pod template" if _TEMPLATE_HASH.search(new.key) else shortened(new.key)


def _resizes(history: History) -> Iterator[Mark]:
    """Limits changed in place, with no new release. Replicas resized together count once."""
    resizes = sorted(
        (new.start, f"Limit: {size_label(old.limit_bytes)} → {size_label(new.limit_bytes)}")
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
