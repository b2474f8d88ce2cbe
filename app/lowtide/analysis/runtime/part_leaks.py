"""Runs the leak detector on the parts of a process, since RSS can hide a leak in either."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.detectors.leak import describe_climb, find_leaks
from lowtide.analysis.eras import Eras, measure_eras
from lowtide.analysis.finding import Cause, DetectedFinding
from lowtide.analysis.growth import Growth, fit_trend
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.workload import Model
from lowtide.analysis.runtime.collections import FEW_COLLECTIONS
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import LITTLE, MOST_OF_A_DAY, PASSING, WARM_UP
from lowtide.analysis.sides import Timeline
from lowtide.types import Floats, Metric, Runtime
from lowtide.units import DAY, MIB


class Part(NamedTuple):
    eras: Eras
    leaks: list[DetectedFinding]


NO_PART = Part(Eras([], None), [])
SMALL_HEAP = 512 * MIB  # Beside a larger one, 2% a day would overlook a fast native leak.
_LIVE_LINE = {"line_metric": Metric.HEAP_LIVE.value}


def live_part(inside: Inside, era: Growth, boundaries: list[int]) -> Part:
    """Find leaks in live data. Its limit is the size that fills the heap or the container."""
    if inside.has_only_slots or not _could_leak(inside, inside.live):
        return NO_PART
    memory, live = inside.model.bins.mean, inside.live
    heap = inside.at(Metric.HEAP_COMMITTED) if inside.has_own_heap else live
    rest, largest = max(inside.latest(memory - heap), 0), inside.largest_heap
    last = inside.collections.last_left or inside.latest(heap)
    ratio = 1 if largest else _rss_for_each_byte(inside, era, inside.latest(heap) / (last or 1))
    spare = inside.latest(heap) - ratio * last

    def fills_heap(life: Life) -> bool:
        return largest > 0 and not 0 < life.limit < largest + rest

    def limit(life: Life) -> float:
        if fills_heap(life) or not life.limit:
            return inside.room_for_live
        return min(max((life.limit - rest - spare) / ratio, 1), inside.room_for_live or np.inf)

    model = inside.model_of(Metric.HEAP_LIVE, live, limit)
    if model is None:
        return NO_PART
    model = replace(model, limit_is_heap=fills_heap(inside.model.lives[-1]))
    eras, leaks = _search(model, boundaries)
    is_missed = eras.growths and not any(one.ongoing for one in leaks)
    if is_missed and (few := _rise_from_few(inside, eras)):
        eras, leaks = few.eras, [x for x in leaks if x.end < few.leaks[0].start] + few.leaks
    limits = {
        "limit_bytes": inside.model.lives[-1].limit or None,
        "heap_max_bytes": largest or None,
    }
    return Part(
        eras,
        [
            replace(one, cause=Cause.HEAP, evidence=one.evidence | limits | _LIVE_LINE)
            for one in _until_now(inside, leaks, inside.live_or_more)
            if inside.collections.bear_out(one.start - DAY, one.end, one.evidence["bytes_per_day"])
        ],
    )


def _rss_for_each_byte(inside: Inside, era: Growth, heap_ratio: float) -> float:
    """RSS gained per byte of live data. Go's heap is a multiple of it, and a leak may fragment."""
    whole = era.now
    live = inside.trend(era.side, inside.live, (whole.youngest, whole.oldest))
    seen = whole.rate / live.rate if live and live.is_steady and whole.is_steady else 1
    return max(seen, heap_ratio * (inside.runtime is Runtime.GO), 1)


def outside_part(inside: Inside, boundaries: list[int]) -> Part:
    """Find leaks outside the heap, holding the heap constant and too small to hide them."""
    if not inside.has_own_heap or not _could_leak(inside, inside.outside):
        return NO_PART
    heap = inside.latest(inside.model.bins.mean - inside.outside)
    left_out = round(max(heap - max(inside.latest(inside.outside), SMALL_HEAP), 0))
    model = inside.model_of(
        inside.model.measure,
        inside.outside + heap - left_out,
        lambda life: life.limit and max(life.limit - left_out, 1),
    )
    if model is None:
        return NO_PART
    eras, leaks = _search(model, boundaries)

    def whole(leak: DetectedFinding) -> DetectedFinding:
        line = [[time, size + left_out] for time, size in leak.evidence["line"]]
        limit = {"limit_bytes": inside.model.lives[-1].limit or None}
        return replace(leak, evidence=leak.evidence | limit | {"line": line})

    return Part(eras, [whole(one) for one in _until_now(inside, leaks, inside.outside)])


def _rise_from_few(inside: Inside, eras: Eras) -> Part | None:
    """A few collections draw no smooth curve. It is enough that each leaves more than the last."""
    era = eras.growths[-1]
    trend = fit_trend(era.ages, era.curve)
    collections = inside.collections.between(era.side.start - WARM_UP, era.side.end + WARM_UP)
    each = [one.values for one in collections if len(one.times) > 1]
    is_rising = all(len(one) < FEW_COLLECTIONS and np.all(np.diff(one) > 0) for one in each)
    least = max(inside.model.thresholds.min_change, LITTLE * (trend.last - trend.gain))
    if not (is_rising and len(each) > 1 and trend.gain >= least and trend.length >= MOST_OF_A_DAY):
        return None
    era = replace(era, now=trend, climb=trend, onset=0)
    return Part(Eras([*eras.growths[:-1], era], era), [describe_climb(era)])


def _could_leak(inside: Inside, values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and np.ptp(known) >= LITTLE * inside.model.thresholds.min_change)


def _search(model: Model, boundaries: list[int]) -> Part:
    eras = measure_eras(Timeline(model, boundaries))
    return Part(eras, find_leaks(model, eras))


def _until_now(
    inside: Inside, leaks: list[DetectedFinding], readings: Floats
) -> list[DetectedFinding]:
    """A leak lasts to the newest sample, unless its metrics stopped long before."""
    ends = inside.model.ends
    is_current = inside.model.bins.end[np.isfinite(readings)].max() >= ends - PASSING
    return [
        replace(one, end=ends) if one.ongoing and is_current else replace(one, ongoing=False)
        for one in leaks
    ]
