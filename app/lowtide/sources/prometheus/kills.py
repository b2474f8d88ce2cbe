"""Finds the moments at which containers ended, in metrics that only tell their present state."""

import time
from dataclasses import dataclass
from itertools import pairwise

from lowtide.sources.exits import exit_event
from lowtide.sources.prometheus.replicas import Changes, labelled, points, value_at
from lowtide.sources.prometheus.rows import Row
from lowtide.sources.prometheus.shards import LOOK_AHEAD, LOOK_BACK
from lowtide.types import PROCESS_KILLED, Event, EventKind
from lowtide.units import MINUTE

BACK_OFF = 6 * MINUTE  # The kubelet waits up to five minutes before it restarts a container.


@dataclass(frozen=True)
class ContainerChanges:
    """One container's changes, as kube-state-metrics reports them."""

    restarts: list[Row]
    last_reason: list[Row]
    last_exit_code: list[Row]
    last_ended_at: list[Row]
    final_reason: list[Row]  # Of a container that has ended and will not be restarted.
    failed_at: list[int]  # When its pod or its Job was seen to fail, for want of a reason.
    created_at: int | None
    sampled: tuple[int, int] | None  # The times of its first and last samples of memory.


def rises(counters: list[Row]) -> list[int]:
    """The end of each minute in which a counter went up. Its first value is not a rise."""
    pairs = (pair for row in counters for pair in pairwise(row.points()))
    return sorted({at for (_, before), (at, after) in pairs if after > before})


def terminations(status: ContainerChanges, replica: str) -> list[Event]:
    reasons, codes = labelled(status.last_reason, "reason"), points(status.last_exit_code)
    events = [
        exit_event(at, replica, value_at(reasons, seen) or "", value_at(codes, seen))
        for seen, at in _restarts(status)
    ]
    failures = [(seen, "Failed") for seen in status.failed_at if seen >= (status.created_at or 0)]
    for seen, reason in (labelled(status.final_reason, "reason") or failures)[:1]:
        event = exit_event(seen - MINUTE, replica, reason, None)
        restarted = any(-LOOK_AHEAD <= other.at - event.at <= BACK_OFF for other in events)
        if event.kind is not EventKind.RESTART and _was_running(status, seen) and not restarted:
            events.append(event)
    return events


def apart_from_eviction(events: list[Event], at: int) -> list[Event]:
    """An eviction stops every container of its pod, which is no kill or crash of theirs."""
    return [
        event
        for event in events
        if event.kind in (EventKind.OOM_KILL, EventKind.EVICTION) or abs(event.at - at) > LOOK_AHEAD
    ]


def counted_kills(counters: list[Row], replica: str) -> list[Event]:
    return [
        Event(at - MINUTE, EventKind.OOM_KILL, replica, PROCESS_KILLED) for at in rises(counters)
    ]


def worker_kills(counters: list[Row], replica: str, terminated: list[Event]) -> list[Event]:
    """OOM kills that the container survived, once enough time has passed to be sure."""
    fatal = [event.at for event in terminated if event.kind is EventKind.OOM_KILL]
    return [
        event
        for event in counted_kills(counters, replica)
        if event.at + MINUTE + LOOK_AHEAD <= time.time()
        and not any(abs(at - event.at) <= MINUTE + LOOK_AHEAD for at in fatal)
    ]


def _restarts(status: ContainerChanges) -> Changes[int]:
    """Each restart as (seen, happened). With no reported time, its minute's start is used."""
    if status.last_ended_at:
        first_seen = {at: seen for seen, at in reversed(points(status.last_ended_at)) if at}
        return [(seen, at) for at, seen in first_seen.items()]
    seen_at = rises(status.restarts)
    for seen, count in points(status.restarts)[:1]:
        if count and _is_new(status, seen):  # It restarted before its first scrape.
            seen_at.append(seen)
    return [(seen, seen - MINUTE) for seen in seen_at]


def _is_new(status: ContainerChanges, seen: int) -> bool:
    return status.created_at is not None and seen - status.created_at <= LOOK_AHEAD


def _was_running(status: ContainerChanges, seen: int) -> bool:
    """Whether the container ran just before `seen`. If not, the exit is old but newly scraped."""
    first, last = status.sampled or (seen, 0)
    return _is_new(status, seen) or (first <= seen - MINUTE and seen - last <= LOOK_BACK)
