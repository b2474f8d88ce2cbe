"""Restarts and OOM kills, kept by the hour so that they age out without a refresh."""

from collections import Counter, defaultdict
from typing import NamedTuple

from lowtide.types import OUT_OF_MEMORY, BlindSpot, Event, EventKind, History
from lowtide.units import HOUR, WEEK

WINDOW_SECONDS = WEEK
_WORKER_KILL = "The kernel killed a process"  # The container itself ran on.


class Counts(NamedTuple):
    """None is unknown."""

    restarts: int | None
    oom_kills: int | None


def sees_restarts(history: History) -> bool:
    """Where the source makes no claim, as a file does: whether it dates starts or has events."""
    if (spots := history.profile.blind_spots) is not None:
        return BlindSpot.KILLS not in spots
    return bool(history.events) or any(span.started_at for span in history.spans)


def hourly_counts(history: History, end: int) -> list[list[int]]:
    """[hour, restarts, OOM kills, exits that may be OOM kills], for the window up to `end`."""
    events = {event[:3]: event for event in history.events}.values()
    lacks_reasons = BlindSpot.KILL_REASONS in (history.profile.blind_spots or ())
    columns = [
        Counter(at - at % HOUR for at in times if at >= end - WINDOW_SECONDS - HOUR)
        for times in (
            _restart_times(history, list(events)),
            [event.at for event in events if event.kind in OUT_OF_MEMORY],
            [event.at for event in events if event.may_be_oom_kill or lacks_reasons],
        )
    ]
    hours = sorted({hour for column in columns for hour in column})
    return [[hour, *(column[hour] for column in columns)] for hour in hours]


def count_since(start: int, hourly: list[list[int]], is_watched: bool) -> Counts:
    """Zero is claimed only of a workload whose restarts could have been seen."""
    restarts = oom_kills = unexplained = 0
    for hour in hourly:
        if hour[0] + HOUR > start:
            restarts += hour[1]
            oom_kills += hour[2]
            unexplained += hour[3]
    return Counts(
        restarts if restarts or is_watched else None,
        oom_kills if oom_kills or (is_watched and not unexplained) else None,
    )


def _restart_times(history: History, events: list[Event]) -> list[int]:
    """From events or, for a replica that has none, from its starts within one release."""
    times = [
        event.at
        for event in events
        if event.kind is not EventKind.EVICTION and not event.detail.startswith(_WORKER_KILL)
    ]
    if history.profile.blind_spots is None:  # A polled source reports every restart as an event.
        reported, starts = {event.replica for event in events}, defaultdict(set)
        for span in history.spans:
            if span.started_at and span.replica not in reported:
                starts[span.replica, span.release].add(span.started_at)
        times += [at for own in starts.values() for at in sorted(own)[1:]]
    return times
