"""Why a container stopped. Every poll that sees a termination must classify it alike."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from lowtide.sources.exits import SIGKILL_EXIT, SIGTERM_EXIT
from lowtide.sources.kubernetes.objects import ClusterEvent, Container, Pod, StateDetails
from lowtide.types import LOW_ON_MEMORY, Event, EventKind
from lowtide.units import MINUTE

EVENT_SECONDS = 45 * MINUTE  # Safely less than the hour for which clusters keep events.

_PROBE_KILL = re.compile(r"Container (\S+) failed (liveness|startup) probe")


class ProbeKill(NamedTuple):
    """The kubelet folds repeats into one event, which keeps the first time and the last."""

    probe: str
    first: int
    last: int


ProbeKills = dict[tuple[str, str, str], list[ProbeKill]]  # By namespace, pod and container.


def index_probe_kills(events: Iterable[ClusterEvent]) -> ProbeKills:
    kills: ProbeKills = {}
    for event in events:
        if (match := _PROBE_KILL.match(event.message)) and (last := event.last_timestamp):
            key = event.metadata.namespace, event.involved_object.name, match[1]
            kill = ProbeKill(match[2], event.first_timestamp or last, last)
            kills.setdefault(key, []).append(kill)
    return kills


def find_events(
    pod: Pod, container: Container, probe_kills: ProbeKills | None, now: int
) -> list[Event]:
    """`probe_kills` is None when the cluster's events could not be read this time."""
    status = pod.status_of(container)
    kills = (probe_kills or {}).get((*pod.id, container.name), [])
    has_probe = container.has_liveness_probe or container.has_startup_probe
    events = _evictions(pod, container)
    for life in filter(None, (status.last_state.terminated, status.state.terminated)):
        if not (at := life.finished_at):
            continue
        started = life.started_at or at - EVENT_SECONDS
        probe = next((kill.probe for kill in kills if started <= kill.last <= at), None)
        # With the evidence gone, a probe kill would come back as a second event of another kind.
        evidence_gone = (
            probe_kills is None
            or now - at > EVENT_SECONDS
            or any(kill.first <= at < kill.last for kill in kills)
        )
        may_be_probe = has_probe and _kind_of_exit(life) is not EventKind.CRASH
        restarted = life is status.last_state.terminated
        if life.reason == "OOMKilled":
            kind, detail = EventKind.OOM_KILL, "OOMKilled"
        elif probe:
            kind, detail = EventKind.PROBE_KILL, f"Failed its {probe} probe"
        elif (may_be_probe and evidence_gone) or (
            not restarted and _is_deliberate(pod, container, life)
        ):
            continue
        else:
            kind, detail = _kind_of_exit(life), life.reason or "Stopped"
        events.append(Event(at, kind, pod.metadata.name, f"{detail} (exit code {life.exit_code})"))
    return events


def _kind_of_exit(life: StateDetails) -> EventKind:
    # The reason is Unknown or ContainerStatusUnknown after the node itself restarted.
    if life.exit_code in (0, SIGTERM_EXIT) or life.reason.endswith("Unknown"):
        return EventKind.RESTART
    return EventKind.KILL if life.exit_code == SIGKILL_EXIT else EventKind.CRASH


def _is_deliberate(pod: Pod, container: Container, life: StateDetails) -> bool:
    """Whether the container finished, or was stopped with its pod, if need be by force."""
    return bool(
        _kind_of_exit(life) is EventKind.RESTART
        or pod.metadata.deletion_timestamp
        or pod.status.reason
        or _disrupted_at(pod)
        or (container not in pod.spec.containers and _main_containers_ended(pod))
    )


def _main_containers_ended(pod: Pod) -> bool:
    return all(status.state.terminated for status in pod.status.container_statuses)


def _disrupted_at(pod: Pod) -> int | None:
    for condition in pod.status.conditions:
        if condition.type == "DisruptionTarget" and condition.status == "True":
            return condition.last_transition_time
    return None


def _evictions(pod: Pod, container: Container) -> list[Event]:
    """An eviction for memory counts against the containers that it names, or else against all."""
    message = pod.status.message
    if pod.status.reason != "Evicted" or "low on resource: memory" not in message:
        return []
    named = re.findall(r"Container (\S+) was using", message)
    life = pod.status_of(container).state.terminated
    at = life and (life.finished_at or _disrupted_at(pod))
    if not at or (named and container.name not in named):
        return []
    return [Event(at, EventKind.EVICTION, pod.metadata.name, LOW_ON_MEMORY)]
