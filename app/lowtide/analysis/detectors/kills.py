"""`kills`: OOM kills, other kills, memory evictions and crash loops, as a source reports them."""

from collections import Counter, defaultdict

import numpy as np

from lowtide.analysis.finding import Finding, FindingKind, Severity
from lowtide.analysis.robust import runs
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import Event, EventKind, Metric
from lowtide.units import DAY, HOUR, format_duration, plural

QUIET_TIME = 2 * DAY  # This long without a kill ends a finding.
NOUNS = {
    EventKind.OOM_KILL: "OOM kill",
    EventKind.HEAP_FULL: "out-of-memory exit",
    EventKind.EVICTION: "memory eviction",
    EventKind.PROBE_KILL: "probe kill",
    EventKind.KILL: "unexplained kill",
}


def kill_events(events: list[Event]) -> list[Event]:
    """Each kill once, oldest first."""
    return [event for event in _distinct(events) if event.kind in NOUNS]


def find_kills(
    events: list[Event], thresholds: Thresholds, measure: Metric, ends: int, fixes: list[int]
) -> list[Finding]:
    """A finding for each spell. A step down, at one of `fixes`, begins a new one."""
    counted = sorted(kill_events(events) + _crash_loops(events, thresholds.crash_loop_restarts))
    times = np.array([event.at for event in counted], dtype=np.int64)
    apart = times + np.searchsorted(fixes, times) * (QUIET_TIME + 1)
    return [
        _describe(counted[spell], measure, spell.stop == len(counted), ends)
        for spell in runs(apart, QUIET_TIME)
    ]


def _distinct(events: list[Event]) -> list[Event]:
    return sorted({event._replace(detail="") for event in events})


def _crash_loops(events: list[Event], restarts: int) -> list[Event]:
    """The crashes and restarts that came `restarts` to the hour for their replica."""
    by_replica = defaultdict(list)
    for event in _distinct(events):
        if event.kind not in NOUNS:
            by_replica[event.replica].append(event)
    looping = set()
    for own in by_replica.values():
        for first in range(len(own) - restarts + 1):
            if own[first + restarts - 1].at - own[first].at <= HOUR:
                looping.update(own[first : first + restarts])
    return list(looping)


def _describe(events: list[Event], measure: Metric, is_last: bool, ends: int) -> Finding:
    start, end = events[0].at, events[-1].at
    counts = Counter(event.kind for event in events)
    parts = [plural(counts[kind], noun) for kind, noun in NOUNS.items() if counts[kind]]
    if looping := counts[EventKind.CRASH] + counts[EventKind.RESTART]:
        parts.append(f"{plural(looping, 'restart')} in a crash loop")
    sentence = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    if end > start:
        sentence += f" over {format_duration(end - start)}"
    is_confirmed = counts[EventKind.OOM_KILL] + counts[EventKind.HEAP_FULL]
    if not is_confirmed and counts[EventKind.KILL] + counts[EventKind.PROBE_KILL]:
        sentence += "; no OOM is confirmed"
    return Finding(
        kind=FindingKind.KILLS,
        start=start,
        end=end,
        replica=None,
        delta_bytes=None,
        measure=measure,
        severity=Severity.URGENT,
        ongoing=is_last and ends - end <= QUIET_TIME,
        sentence=f"{sentence}.",
        next_step=_next_step(counts),
        evidence={
            "count": len(events),
            "replicas": len({event.replica for event in events}),
            **{kind.value: count for kind, count in counts.items()},
        },
    )


def _next_step(counts: Counter[EventKind]) -> str:
    if counts[EventKind.OOM_KILL]:
        return "Raise the limit to stop the kills, then find what takes the memory."
    if counts[EventKind.HEAP_FULL]:
        return "Its heap was full: raise the heap with the limit, then find what fills it."
    if counts[EventKind.EVICTION]:
        return "Raise the request to what it really uses, so that its node keeps room for it."
    if counts[EventKind.PROBE_KILL]:
        return "Check CPU throttling and the probe's timeout, and how near memory was to the limit."
    return "Read the logs of the stopped container; the cause may not be memory."
