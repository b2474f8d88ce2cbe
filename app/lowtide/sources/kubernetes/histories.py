"""Joins one poll's pods, readings and events into a history for each workload."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lowtide.sources.base import split_list
from lowtide.sources.container_spec import comparable, describe_release, digest
from lowtide.sources.kubernetes.annotations import declared
from lowtide.sources.kubernetes.objects import (
    Autoscaler,
    Container,
    ContainerStatus,
    Controller,
    Object,
    Pod,
    ResourceMetric,
    Resources,
    StateDetails,
)
from lowtide.sources.kubernetes.options import KubernetesOptions
from lowtide.sources.kubernetes.owners import TEMPLATE_HASHES, Owners, find_owner
from lowtide.sources.kubernetes.terminations import ProbeKills, find_events
from lowtide.sources.sidecars import container_role
from lowtide.types import (
    NO_LIMIT,
    SCALABLE_KINDS,
    BlindSpot,
    History,
    Metric,
    Platform,
    Profile,
    Release,
    Series,
    Span,
    WorkloadKey,
)
from lowtide.units import LAST_TIME


class Reading(NamedTuple):
    time: int
    value: int


Readings = dict[tuple[str, str, str], dict[Metric, Reading]]  # By namespace, pod and container.
MemoryTargets = dict[tuple[str, str, str], list[ResourceMetric]]  # By namespace, kind and name.


@dataclass(frozen=True)
class Poll:
    """What the cluster said. None stands for a list that could not be read."""

    at: int
    pods: list[Pod]
    readings: Readings
    owners: Owners
    probe_kills: ProbeKills | None
    memory_targets: MemoryTargets | None
    unknown_scaling: set[str]  # Where autoscalers may not be listed; an empty name is everywhere.
    namespaces: dict[str, Object]
    workloads: Owners  # Deployments and the like.


def index_memory_targets(autoscalers: Iterable[Autoscaler]) -> MemoryTargets:
    targets: MemoryTargets = {}
    for autoscaler in autoscalers:
        scaled = autoscaler.spec.scale_target_ref
        for metric in autoscaler.spec.metrics:
            resource = metric.resource or metric.container_resource
            if resource and resource.name == "memory":
                key = autoscaler.metadata.namespace, scaled.kind, scaled.name
                targets.setdefault(key, []).append(resource)
    return targets


def build_histories(poll: Poll, scope: str, options: KubernetesOptions) -> Iterator[History]:
    workloads: dict[WorkloadKey, list[tuple[Pod, Container]]] = {}
    # Live pods first and oldest first: a release is described by the first pod that has it.
    for pod in sorted(poll.pods, key=lambda pod: (pod.finished, pod.created_at)):
        kind, name = find_owner(pod, poll.owners)
        for container in pod.spec.lasting_containers:
            key = WorkloadKey(scope, pod.metadata.namespace, kind, name, container.name)
            workloads.setdefault(key, []).append((pod, container))
    objects = {**poll.owners, **poll.workloads}
    for key, replicas in workloads.items():
        pods = [pod for pod, _ in replicas]
        newest = max(pods, key=lambda pod: pod.created_at)
        history = History(key, profile=_profile(poll, key, newest, options))
        history.declared = declared(key, pods, objects, poll.namespaces.get(key.namespace))
        for pod, container in replicas:
            _add_replica(history, poll, pod, container)
        if history.spans or history.events:
            yield history


def _add_replica(history: History, poll: Poll, pod: Pod, container: Container) -> None:
    replica, status = pod.metadata.name, pod.status_of(container)
    release = _release(pod, container)
    lives = _lives(pod, status)
    if lives and all(known.key != release.key for known in history.releases):
        history.releases.append(release)
    history.events += find_events(pod, container, poll.probe_kills, poll.at)

    readings = {
        metric: reading
        for metric, reading in poll.readings.get((*pod.id, container.name), {}).items()
        if any(_during(life, reading.time) for life in lives)
    }
    history.series += [
        Series(replica, metric, np.array([time], np.int64), np.array([value], np.int64))
        for metric, (time, value) in readings.items()
    ]

    # After an in-place resize, the spec is the desired size and the status the actual one.
    applied = container.resources if status.resources == Resources() else status.resources
    sizes = (*_limit_and_request(pod, applied), (applied.requests.cpu or 0) // 1000)
    latest = LAST_TIME
    for life in lives:
        seen = [time for time, _ in readings.values() if _during(life, time)]
        seen += [life.finished_at] if life.finished_at else []
        end = min(max(seen, default=max(poll.at, life.started_at or 0)), latest)
        start = min([*seen, end])
        said = (*sizes, life.started_at, release.key, pod.spec.node_name or None)
        history.spans.append(Span(replica, start, end, *said))
        latest = start - 1  # A restart can take less than a second.


def _lives(pod: Pod, status: ContainerStatus) -> list[StateDetails]:
    """Newest first. Once the spec has been edited, the limit of an earlier life is unknown."""
    ended = filter(None, (status.state.terminated, status.last_state.terminated))
    lives = [*filter(None, [status.state.running]), *(life for life in ended if life.finished_at)]
    return lives[:1] if pod.metadata.generation > 1 else lives


def _during(life: StateDetails, time: int) -> bool:
    """A reading can outlast its container, or come from an earlier pod of the same name."""
    return (life.started_at or 0) <= time <= (life.finished_at or time)


def _limit_and_request(pod: Pod, own: Resources) -> tuple[int, int | None]:
    """A pod's limit caps each container, but how they share its request is unknown."""
    shared = pod.spec.resources
    limit = own.limits.memory or shared.limits.memory or NO_LIMIT
    if own.requests.memory or not shared.requests.memory:
        return limit, own.requests.memory or NO_LIMIT
    return limit, shared.requests.memory if len(pod.spec.lasting_containers) == 1 else None


def _release(pod: Pod, container: Container) -> Release:
    limit, request = _limit_and_request(pod, container.resources)
    release = describe_release(
        "",
        pod.created_at,
        image=container.image,
        command=container.command + container.args,
        environment={one.name: None if one.value_from else one.value for one in container.env},
        limit_bytes=limit,
        request_bytes=request,
    )
    key = _first_label([*TEMPLATE_HASHES, "controller-revision-hash"], pod)
    # Jobs and bare pods have no such label, and a CronJob's next run is not a deploy.
    spec = (
        release.image,
        release.command_digest,
        release.workers,
        limit,
        comparable(release).settings,
    )
    return replace(release, key=key or digest(repr(spec)))


def _profile(poll: Poll, key: WorkloadKey, pod: Pod, options: KubernetesOptions) -> Profile:
    labelled = pod, poll.namespaces.get(key.namespace)
    is_init = all(container.name != key.container for container in pod.spec.containers)
    is_alone = len(pod.spec.lasting_containers) == 1
    profile = Profile(
        Platform.KUBERNETES,
        team=_first_label(split_list(options.team_labels), *labelled),
        environment=_first_label(split_list(options.environment_labels), *labelled),
        role=container_role(
            key, is_init=is_init, is_alone=is_alone, is_added=_is_added(poll, key, pod)
        ),
        shares_pod=not is_alone,
    )
    if poll.memory_targets is None:
        return profile
    if key.kind in SCALABLE_KINDS and poll.unknown_scaling & {"", key.namespace}:
        return replace(profile, blind_spots=(BlindSpot.AUTOSCALERS,))
    metrics = poll.memory_targets.get((key.namespace, key.kind, key.name), [])
    targets = [metric.target for metric in metrics if metric.container in ("", key.container)]
    # The lowest target is the first to add replicas.
    return replace(
        profile,
        blind_spots=(),
        autoscaler_percent=min(filter(None, (t.average_utilization for t in targets)), default=0),
        autoscaler_bytes=min(filter(None, (t.average_value for t in targets)), default=0),
    )


def _is_added(poll: Poll, key: WorkloadKey, pod: Pod) -> bool:
    """Whether the pod has the container although its owner's template does not."""
    owner = poll.workloads.get(key.kind, {}).get((key.namespace, key.name))
    names = owner.spec.container_names if isinstance(owner, Controller) and owner.spec else set()
    # With no container in common, the template is unknown or the app's container was renamed.
    return key.container not in names and any(one.name in names for one in pod.spec.containers)


def _first_label(names: list[str], *objects: Object | None) -> str | None:
    values = (one.metadata.labels.get(name) for one in objects if one for name in names)
    return next(filter(None, values), None)
