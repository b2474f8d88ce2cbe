"""Runs the leak detector on the parts of a process, since RSS can hide a leak in either."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.detectors.leak import find_leaks
from lowtide.analysis.eras import Eras, measure_eras
from lowtide.analysis.finding import Cause, Finding
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.workload import Model
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import LITTLE, PASSING
from lowtide.analysis.sides import Timeline
from lowtide.types import Floats, Metric, Runtime
from lowtide.units import DAY


class Part(NamedTuple):
    eras: Eras
    leaks: list[Finding]


NO_PART = Part(Eras([], None), [])


def live_part(inside: Inside, boundaries: list[int]) -> Part:
    """Its limit is the live size at which the heap is full or, if sooner, the container."""
    if not _could_leak(inside, inside.live):
        return NO_PART
    memory, live = inside.model.bins.mean, inside.live
    heap = inside.at(Metric.HEAP_COMMITTED) if inside.has_own_heap else live
    rest, largest = max(inside.latest(memory - heap), 0), inside.largest_heap
    # Go's heap is a multiple of its live data. The others grow theirs about byte for byte.
    ratio = (inside.runtime is Runtime.GO and inside.latest(heap) / (inside.latest(live) or 1)) or 1
    spare = max(inside.latest(heap) - ratio * inside.latest(live), 0)

    def fills_heap(life: Life) -> bool:
        return largest > 0 and not 0 < life.limit < largest + rest

    def limit(life: Life) -> float:
        if fills_heap(life):
            return inside.room_for_live
        return min(max(life.limit - rest - spare, 0) / ratio, inside.room_for_live or np.inf)

    model = inside.model_of(Metric.HEAP_LIVE, live, limit)
    if model is None:
        return NO_PART
    model = replace(model, limit_is_heap=fills_heap(inside.model.lives[-1]))
    eras, leaks = _search(inside, model, inside.live_or_more, boundaries)
    limits = {
        "limit_bytes": inside.model.lives[-1].limit or None,
        "heap_max_bytes": largest or None,
    }
    return Part(
        eras,
        [
            replace(one, cause=Cause.HEAP, evidence=one.evidence | limits | _LIVE_LINE)
            for one in leaks
            if inside.outruns_chance(one.start - DAY, one.end, one.evidence["bytes_per_day"])
        ],
    )


def outside_part(inside: Inside, boundaries: list[int]) -> Part:
    """Memory as it would be if the heap had always had today's size."""
    if not inside.has_own_heap or not _could_leak(inside, inside.outside):
        return NO_PART
    heap = inside.latest(inside.model.bins.mean - inside.outside)
    model = inside.model_of(inside.model.measure, inside.outside + heap, lambda life: life.limit)
    return _search(inside, model, inside.outside, boundaries) if model else NO_PART


_LIVE_LINE = {"line_metric": Metric.HEAP_LIVE.value}


def _could_leak(inside: Inside, values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and np.ptp(known) >= LITTLE * inside.model.thresholds.min_change)


def _search(inside: Inside, model: Model, readings: Floats, boundaries: list[int]) -> Part:
    """A leak lasts to the newest sample, unless its metrics stopped long before."""
    eras, ends = measure_eras(Timeline(model, boundaries)), inside.model.ends
    is_current = inside.model.bins.end[np.isfinite(readings)].max() >= ends - PASSING
    leaks = [
        replace(one, end=ends) if one.ongoing and is_current else replace(one, ongoing=False)
        for one in find_leaks(model, eras)
    ]
    return Part(eras, leaks)
