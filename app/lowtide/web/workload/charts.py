"""What the calendar chart draws, as plain data. Each point is its interval's peak."""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.types import Event, Ints, Metric, Span
from lowtide.units import DAY, HOUR, MINUTE, capitalized
from lowtide.web.workload.band import LONGEST_SCRAPE, band_of
from lowtide.web.workload.drawable import MAX_ROWS, STEPS, drawable
from lowtide.web.workload.kills import kill_marks, named_events
from lowtide.web.workload.replica_samples import MISSED

MAX_POINTS = 800  # About one for each pixel or two.
MAX_RAW_SECONDS = 60 * DAY  # Summed over replicas. Beyond it, rollups are much quicker.
MAX_LINES = 12  # More lines are unreadable, so the rest show only in the band.
MAX_REPLICAS = 1000  # Over the whole range. More have under a pixel each.
LINES_OVER_A_BAND = 5
# What each metric beside memory is divided by, and the unit that results.
SIDE_METRICS = {
    Metric.CPU: (1e6, "cores"),
    Metric.THROTTLING: (10, "% of periods"),
    Metric.REQUESTS: (1e3, "per second"),
    Metric.LATENCY: (1e3, "ms"),
}


class Drawn(NamedTuple):
    """The data behind a chart, including the replicas that have no line."""

    buckets: Buckets
    events: list[Event]


def memory_chart(
    window: Window, measure: Metric, replicas: int, focus: str = ""
) -> tuple[dict[str, Any], Drawn]:
    """`focus` names a replica that is drawn in any case."""
    buckets, step = drawable(window, measure, _step(window.end - window.start, replicas))
    if step < HOUR and (first := buckets.times.min(initial=2**40)) > window.start + HOUR:
        hourly = window.pooled(measure, HOUR)
        if hourly and hourly.times.min() <= first - HOUR:  # The raw samples have expired.
            buckets, step = drawable(
                window, measure, _step(window.end - window.start, replicas, HOUR)
            )
    drawn, band = Drawn(buckets, named_events(window)), band_of(buckets, step)
    lanes = _lanes(buckets) if len(buckets.names) <= MAX_REPLICAS else None
    if lanes is None or lanes.max(initial=0) >= MAX_LINES:
        buckets = buckets.where(np.isin(buckets.replica, _notable(buckets, focus)))
        lanes = _lanes(buckets)
    spans, slack = window.sizes(), max(3 * step, 15 * MINUTE)
    chart = {
        "start": window.start,
        "end": window.end,
        "step": step,
        "measure": measure.label,
        "lines": [_replicas(buckets.where(lanes == lane), step) for lane in np.unique(lanes)],
        "crowded": len(buckets.times) < len(drawn.buckets.times),
        "band": {
            "low": _line(band.times, band.low, band.interval),
            "high": _line(band.times, band.high, band.interval),
        },
        "kills": kill_marks(drawn.events, window.start, window.end, focus),
        "limits": _stretches([(x.limit_bytes, x) for x in spans], slack),
        # Where the two are equal, the limit's line stands for both.
        "requests": _stretches(
            [(x.request_bytes, x) for x in spans if x.request_bytes != x.limit_bytes], slack
        ),
    }
    return chart, drawn


def side_chart(window: Window, metric: Metric, step: int) -> dict[str, Any]:
    band = band_of(*drawable(window, metric, step))
    divisor, unit = SIDE_METRICS[metric]
    label = capitalized(metric.label)
    return {"label": label, "unit": unit, **_line(band.times, band.high / divisor, band.interval)}


def breaks(times: Ints, step: int) -> list[int]:
    """The indexes of points that follow a gap, which no line may bridge."""
    gaps = times[1:] - times[:-1]
    if gaps.max(initial=0) <= MISSED * step:
        return []
    usual = np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]
    # Part of the range may have been scraped less often than the rest.
    beside = np.maximum(np.append(0, gaps)[:-1], np.append(gaps, 0)[1:])
    expected = np.maximum(max(step, min(usual, HOUR)), beside * (beside <= LONGEST_SCRAPE))
    return [int(index) + 1 for index in np.flatnonzero(gaps > MISSED * expected)]


def _step(seconds: int, replicas: int, shortest: int = 1) -> int:
    least = max(seconds / MAX_POINTS, seconds * replicas / MAX_ROWS, shortest)
    affordable = seconds <= DAY or seconds * replicas <= MAX_RAW_SECONDS
    fitting = (step for step in STEPS if affordable and step >= least)
    return next(fitting, HOUR * math.ceil(least / HOUR))


def _lanes(buckets: Buckets) -> Ints:
    """A line number for each row. Replicas that never ran together share a line."""
    lanes = np.zeros_like(buckets.replica)
    free_from: list[tuple[int, int]] = []
    times = buckets.times
    for first, last in sorted(buckets.runs(), key=lambda run: times[run[0]]):
        reusable = free_from and free_from[0][0] <= times[first]
        lane = heapq.heappop(free_from)[1] if reusable else len(free_from)
        heapq.heappush(free_from, (times[last - 1], lane))
        lanes[first:last] = lane
    return lanes


def _notable(buckets: Buckets, focus: str) -> list[int]:
    whole = buckets.regroup(buckets.replica, np.zeros_like(buckets.times))
    largest: list[int] = whole.replica[np.argsort(-whole.high)[:LINES_OVER_A_BAND]].tolist()
    return [*largest, buckets.names.index(focus)] if focus in buckets.names else largest


def _replicas(lane: Buckets, step: int) -> list[dict[str, Any]]:
    return [
        {"name": lane.names[lane.replica[a]], **_line(lane.times[a:b], lane.high[a:b], step)}
        for a, b in sorted(lane.runs(), key=lambda run: tuple(lane.times[[run[0], run[1] - 1]]))
    ]


def _line(times: Ints, values: Any, step: int) -> dict[str, Any]:
    return {"times": times.tolist(), "values": values.tolist(), "breaks": breaks(times, step)}


def _stretches(sizes: list[tuple[int | None, Span]], slack: int) -> list[list[int]]:
    """[start, end, bytes] for each stretch in which some replica had that size."""
    stretches: list[list[int]] = []
    for size, start, end in sorted((size or 0, span.start, span.end) for size, span in sizes):
        if stretches and stretches[-1][2] == size and start <= stretches[-1][1] + slack:
            stretches[-1][1] = max(stretches[-1][1], end)
        elif size:
            stretches.append([start, end, size])
    return sorted(stretches)
