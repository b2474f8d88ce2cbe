"""Evicted pods. kube-state-metrics says neither when nor why, so the node's conditions must."""

import time
from functools import cached_property
from typing import NamedTuple

from lowtide.sources.prometheus.replicas import points, value_at
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import LOOK_AHEAD, LOOK_BACK, Shard
from lowtide.types import LOW_ON_MEMORY, PROCESS_KILLED, Event, EventKind, Metric
from lowtide.units import MINUTE


class LastUsage(NamedTuple):
    """A container's last reading before its pod was evicted."""

    container: str
    used: int
    requested: int


class Evictions:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        # Some versions give every pod a 0 for each reason. An evicted pod stays until deleted.
        rows = shard.changes(
            "kube_pod_status_reason", "namespace, pod, uid", 'reason=~"[Ee]victed"', form="{} > 0"
        )
        self._pods = group(rows, lambda row: (row.label("namespace"), row.label("pod")))

    def times(self, pod: tuple[str, str]) -> list[int]:
        """The start of the minute in which each pod of this name was first seen to be evicted."""
        firsts = (int(row.times[0]) - MINUTE for row in self._pods.get(pod, ()))
        return sorted(at for at in firsts if at >= self._shard.start - LOOK_AHEAD)

    def event(self, at: int, replica: str, node: str | None) -> Event | None:
        """The eviction, or None if it was for disk or PIDs, or is too recent to classify."""
        if "memorypressure" in (pressures := self._pressures(node, at)):
            return Event(at, EventKind.EVICTION, replica, LOW_ON_MEMORY)
        if pressures or at + MINUTE + LOOK_AHEAD > time.time():
            return None
        return Event(at, EventKind.EVICTION, replica, "Evicted")

    def with_pressure(self, event: Event, node: str | None) -> Event:
        """The kernel's kill for a full node is reported as OOMKilled too."""
        is_ended = event.kind is EventKind.OOM_KILL and event.detail != PROCESS_KILLED
        if is_ended and node and "memorypressure" in self._pressures(node, event.at):
            return event._replace(detail=". ".join(filter(None, (event.detail, LOW_ON_MEMORY))))
        return event

    def _pressures(self, node: str | None, at: int) -> set[str]:
        return {
            row.label("condition").lower()
            for row in self._conditions.get(node or "", ())
            if _was_true(row, at - MINUTE, at + MINUTE + LOOK_AHEAD)
        }

    @cached_property
    def _conditions(self) -> dict[str, list[Row]]:
        rows = self._shard.whole_cluster().changes(
            "kube_node_status_condition",
            "node, condition",
            'condition=~"(?i)(memory|disk|pid)pressure",status="true"',
        )
        return group(rows, lambda row: row.label("node"))


def last_use(usage: dict[Metric, list[Row]], at: int) -> int | None:
    """A container's last memory reading before `at`, or None if it was not running."""
    rows = usage.get(Metric.WORKING_SET) or usage.get(Metric.RSS, [])
    recent = [point for row in rows for point in row.between(at - LOOK_BACK, at).points()]
    return max(recent)[1] if recent else None


def to_blame(containers: list[LastUsage]) -> str | None:
    """A pod is evicted once, so it counts against one container.

    The kubelet first evicts pods that use more than they request.
    """
    is_over = sum(one.used - one.requested for one in containers) > 0
    ranked = sorted(containers, key=lambda one: (one.used - is_over * one.requested, one))
    return ranked[-1].container if ranked else None


def _was_true(condition: Row, start: int, end: int) -> bool:
    changes = points([condition.between(0, end)])
    return bool(value_at(changes, start)) or any(value for at, value in changes if at >= start)
