"""Restarts and OOM kills, kept by the hour so that they age out without a refresh."""

from collections import Counter, defaultdict

from lowtide.findings.models import RestartCount
from lowtide.fleet.models import Workload
from lowtide.types import OUT_OF_MEMORY, PROCESS_KILLED, BlindSpot, Event, EventKind, History
from lowtide.units import HOUR, WEEK

WINDOW_SECONDS = WEEK
_COLUMNS = ("hour", "restarts", "oom_kills", "unexplained")


def sees_restarts(history: History) -> bool:
    """Whether the source reports restarts. For files, whether there are start times or events."""
    if (spots := history.profile.blind_spots) is not None:
        return BlindSpot.KILLS not in spots
    return bool(history.events) or any(span.started_at for span in history.spans)


def store_restarts(workload: Workload, history: History, end: int) -> None:
    stored = RestartCount.of(workload.organization_id).filter(workload=workload)
    counts, old = _hourly_counts(history, end), set(stored.values_list(*_COLUMNS))
    if outdated := old - counts:
        stored.filter(hour__in=[row[0] for row in outdated]).delete()
    own = {"organization_id": workload.organization_id, "workload": workload}
    stored.bulk_create(
        RestartCount(**own, **dict(zip(_COLUMNS, row, strict=True))) for row in counts - old
    )


def _hourly_counts(history: History, end: int) -> set[tuple[int, ...]]:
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
    return {(hour, *(one[hour] for one in columns)) for column in columns for hour in column}


def _restart_times(history: History, events: list[Event]) -> list[int]:
    """Restart times from events or, for a replica with none, from its starts in one release."""
    times = [
        event.at
        for event in events
        if event.kind is not EventKind.EVICTION and not event.detail.startswith(PROCESS_KILLED)
    ]
    if history.profile.blind_spots is None:  # A polled source reports every restart as an event.
        reported, starts = {event.replica for event in events}, defaultdict(set)
        for span in history.spans:
            if span.started_at and span.replica not in reported:
                starts[span.replica, span.release].add(span.started_at)
        times += [at for own in starts.values() for at in sorted(own)[1:]]
    return times
