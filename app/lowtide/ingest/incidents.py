"""Group kills that are close in time, and recurring crashes, into incidents."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lowtide.analysis.detectors.kills import crash_loops
from lowtide.analysis.robust import runs
from lowtide.analysis.thresholds import DEFAULTS
from lowtide.fleet.models import AnnotationKind
from lowtide.ingest.marks import Mark
from lowtide.types import KILL_KINDS, Event, EventKind
from lowtide.units import DAY, HOUR, MINUTE

BURST_GAP_SECONDS = 30 * MINUTE  # Well over the five minutes that a crash loop backs off.
CRASH_GAP_SECONDS = DAY + 2 * HOUR  # A job that fails every night is marked once.
MOST_LINES = 20


def bursts(events: list[Event]) -> list[list[Event]]:
    """The events of each incident. A restart with no cause counts only in a loop."""
    kills = [event for event in events if event.kind in KILL_KINDS]
    crashes = {event for event in events if event.kind is EventKind.CRASH}
    crashes.update(crash_loops(events, DEFAULTS.crash_loop_restarts))
    taken = {event.at for event in kills}  # An annotation's key is its first event's time.
    apart = [event for event in crashes if event.at not in taken]
    return _runs(kills, BURST_GAP_SECONDS) + _runs(apart, CRASH_GAP_SECONDS)


def title_of(burst: list[Event]) -> str:
    if burst[0].kind not in KILL_KINDS and crash_loops(burst, DEFAULTS.crash_loop_restarts):
        return f"CrashLoopBackOff ×{len(burst):,}"
    counts = Counter(event.kind for event in burst)
    return ", ".join(kind.label + f" ×{count:,}" * (count > 1) for kind, count in counts.items())


def incident_marks(events: list[Event]) -> Iterator[Mark]:
    for burst in bursts(events):
        lines = list(dict.fromkeys(f"{one.replica}: {one.detail}".strip(": ") for one in burst))
        if len(lines) > MOST_LINES:
            lines[MOST_LINES:] = [f"And {len(lines) - MOST_LINES:,} more"]
        # Crashes can go on for weeks, and a range that long would cover all else on the chart.
        is_range = burst[0].kind in KILL_KINDS and burst[-1].at > burst[0].at
        yield Mark(
            [f"incident:{event.at}" for event in burst],
            AnnotationKind.INCIDENT,
            burst[0].at,
            burst[-1].at if is_range else None,
            title_of(burst),
            "\n".join(lines),
        )


def _runs(events: list[Event], gap: int) -> list[list[Event]]:
    events = sorted(events)
    return [events[own] for own in runs(np.array([one.at for one in events], np.int64), gap)]
