"""The annotations that bear on a workload: of its namespace, its own object, its Job and pods."""

from lowtide.sources.kubernetes.objects import REVISIONS, Object, Pod
from lowtide.sources.kubernetes.owners import Owners
from lowtide.sources.overrides import AnnotatedPod, of_newest_template, own_annotations
from lowtide.types import ENDING_KINDS, Declared, Level, WorkloadKey


def declared(
    key: WorkloadKey, pods: list[Pod], owners: Owners, namespace: Object | None
) -> Declared:
    objects = {
        Level.NAMESPACE: namespace,
        Level.WORKLOAD: owners.get(key.kind, {}).get((key.namespace, key.name)),
    }
    if key.kind == "CronJob":
        objects[Level.JOB] = _controller(max(pods, key=lambda pod: pod.created_at), owners)
    levels = {
        level: own_annotations(one.metadata.annotations) for level, one in objects.items() if one
    }
    if key.kind not in ENDING_KINDS:  # An evicted pod can outlast many releases.
        pods = [pod for pod in pods if not (pod.finished or pod.metadata.deletion_timestamp)]
    if (found := of_newest_template(_annotated(pod, owners) for pod in pods)) is not None:
        levels[Level.POD] = found
    return Declared(levels)


def _annotated(pod: Pod, owners: Owners) -> AnnotatedPod:
    owner, listed = pod.metadata.controller, _controller(pod, owners)
    template = pod.metadata.labels.get("controller-revision-hash") or (owner.name if owner else "")
    said = listed.metadata.annotations if listed and owner and owner.kind == "ReplicaSet" else {}
    numbers = [text for name in REVISIONS if (text := said.get(name, "")[:18]).isdecimal()]
    revision = max(map(int, numbers), default=0)
    return AnnotatedPod(
        template, pod.created_at, own_annotations(pod.metadata.annotations), revision
    )


def _controller(pod: Pod, owners: Owners) -> Object | None:
    owner = pod.metadata.controller
    return owners.get(owner.kind, {}).get((pod.metadata.namespace, owner.name)) if owner else None
