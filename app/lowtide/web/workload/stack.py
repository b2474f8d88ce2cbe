"""What the stacked picture draws, as plain data: what one replica's memory is made of.

Layers are means, since peaks come at different moments and would not add up.
"""

from typing import Any

import numpy as np

from lowtide.analysis.model.lives import SHORTEST_GAP
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.types import (
    CAP_MEASURES,
    GROWTH_MEASURES,
    MEASURES,
    RUNTIME_METRICS,
    Floats,
    Ints,
    Metric,
)
from lowtide.units import DAY, HOUR, capitalized, format_bytes
from lowtide.web.workload.charts import MAX_RAW_SECONDS, breaks
from lowtide.web.workload.drawable import drawable
from lowtide.web.workload.layers import split_layers
from lowtide.web.workload.replica_samples import MISSED, Live, ReplicaSamples, usual_wait

CONTEXT = 7 * DAY  # Read on each side: live data is known at collections, which can be days apart.
SIZES = {*MEASURES, *RUNTIME_METRICS} - {Metric.THREADS, Metric.HEAP_PEAK, Metric.HEAP_OLD_MAX}
NOTABLE_SHARE = 0.05  # Of resident memory. Less could be samples taken at different moments.
MAX_CHOICES = 200


def stack_chart(window: Window, step: int, focus: str = "") -> dict[str, Any] | None:
    """Build the stacked chart, or None if there is nothing to split into layers."""
    metrics = window.metrics() & SIZES
    base = next((measure for measure in GROWTH_MEASURES if measure in metrics), None)
    cap = next((measure for measure in CAP_MEASURES if measure in metrics), None)
    if base is None or cap is None or len(metrics) < 2:
        return None
    memory, step = drawable(window, cap, step)
    fine = min(step, HOUR)
    if not len(memory.times):
        return None
    ranked = _largest_first(memory)
    chosen = next((number for number in ranked if memory.names[number] == focus), None)
    origin = int(memory.times.min())
    drawn = _drawn(memory, ranked if chosen is None else [chosen], step)
    numbers = np.unique(drawn[drawn >= 0])
    names = [memory.names[number] for number in numbers]

    context = CONTEXT if step >= HOUR else min(CONTEXT, max(MAX_RAW_SECONDS // len(ranked), HOUR))
    around = window.at(window.start - context, window.end + context, set(names))
    samples = ReplicaSamples(around, names, metrics, (base, cap), hourly=step >= HOUR)
    slots = (samples.times - origin) // step
    is_drawn = (samples.times >= window.start - window.start % fine) & (samples.times <= window.end)
    is_drawn &= drawn.take(slots, mode="clip") == numbers[samples.replica]
    rows = np.flatnonzero(is_drawn)[np.argsort(slots[is_drawn], kind="stable")]
    readings = {metric: samples.levels(metric)[rows] for metric in metrics}
    live, has_garbage, by_malloc = samples.live()
    layers = split_layers(readings, Live(live[rows], has_garbage[rows], by_malloc), base, cap)
    if not layers:
        return None

    firsts = np.flatnonzero(np.diff(slots[rows], prepend=slots[rows[0]] - 1))
    times = origin + step * slots[rows[firsts]]
    is_stacked = ~np.isnan(readings[base])
    lines = [("peak", f"Peak {cap.label}", _highest(samples.peaks(cap)[rows], firsts))]
    for measure in GROWTH_MEASURES:
        label = capitalized(measure.label)
        if measure in metrics - {cap} and all(layer.label != label for layer in layers):
            name = "resident" if measure is base else "other"
            lines.append((name, label, _means(readings[measure], firsts)))
    if Metric.CACHE in metrics and base is not Metric.RSS:
        lines.append(("cache", "Page cache", _means(readings[Metric.CACHE], firsts)))
    largest_heap = _highest(samples.peaks(Metric.HEAP_MAX)[rows], firsts)
    if np.isnan(largest_heap).all():
        largest_heap = _set_heap(window, times)
    lines.append(("max-heap", "Largest heap", largest_heap))
    # A layer that is absent from part of an interval counts as zero there, so that all add up.
    stacked = [
        (name, label, _means(np.where(is_stacked, np.nan_to_num(values), np.nan), firsts))
        for name, label, values in layers
    ]
    return {
        "times": times.tolist(),
        "breaks": breaks(times, step),
        "names": names,
        "replicas": samples.replica[rows[firsts]].tolist(),
        "chosen": None if chosen is None else focus,
        "choices": [memory.names[number] for number in ranked[:MAX_CHOICES]],
        "layers": [_series(*layer) for layer in stacked],
        "lines": [_series(*line) for line in lines if np.any(line[2] > 0)],
        "notes": _notes(readings, {name: values for name, _, values in layers}, base),
    }


def _largest_first(memory: Buckets) -> list[int]:
    whole = memory.regroup(memory.replica, np.zeros_like(memory.times))
    ranked: list[int] = whole.replica[np.argsort(-whole.high, kind="stable")].tolist()
    return ranked


def _drawn(memory: Buckets, ranked: list[int], step: int) -> Ints:
    """For each interval, the first of `ranked` that was running then, or -1.

    Taking the largest of each interval would jump between heaps that have little in common.
    """
    waits = np.diff(memory.cells)
    ends = np.flatnonzero(waits > max(SHORTEST_GAP, MISSED * max(step, usual_wait(waits))))
    slots = (memory.times - memory.times.min()) // step
    firsts, lasts = np.append(0, ends + 1), np.append(ends, len(waits))
    # Scrapes are staggered, so extend a replica that is within one scrape of the chart's edge.
    reach = -(-usual_wait(waits) // step) if step < HOUR else 0
    starts = np.where(slots[firsts] <= reach, 0, slots[firsts])
    stops = np.where(slots[lasts] >= slots.max() - reach, slots.max(), slots[lasts])
    runs: dict[int, list[slice]] = {}
    for number, first, last in zip(memory.replica[firsts], starts, stops, strict=True):
        runs.setdefault(number, []).append(slice(first, last + 1))
    drawn = np.full(slots.max() + 1, -1)
    for number in reversed(ranked):
        for run in runs[number]:
            drawn[run] = number
    return drawn


def _set_heap(window: Window, times: Ints) -> Floats:
    """The maximum heap that today's flags set, since the last deploy. Earlier is unknown."""
    stored = getattr(window.workload, "advice", None)
    advice = stored and stored.advice
    summary = getattr(window.workload, "summary", None)
    since = max(summary.deploys, default=0) if summary else 0
    return np.where(times >= since, (advice and advice.current_heap_bytes) or np.nan, np.nan)


def _notes(readings: dict[Metric, Floats], layers: dict[str, Floats], base: Metric) -> list[str]:
    notes = []
    if "uncollected" in layers:
        notes.append("Until the heap is seen to be collected, garbage climbs just as a leak does.")
    if Metric.HEAP_COMMITTED in readings and layers.keys() & {"heap", "whole-heap"}:
        parts = ("live", "uncollected", "heap", "whole-heap")
        heap = sum(np.nan_to_num(layers.get(name, 0)) for name in parts)
        absent = readings[Metric.HEAP_COMMITTED] - heap
        if np.mean(absent > NOTABLE_SHARE * readings[base]) > NOTABLE_SHARE:
            notes.append(
                f"Up to {format_bytes(np.nanmax(absent))} of committed heap does not fit in the "
                f"{base.label} (untouched, or in swap), so native memory may be larger than drawn."
            )
    if Metric.CACHE in readings and base is not Metric.RSS:
        notes.append(f"Page cache is a line, since the {base.label} includes part of it.")
    return notes


def _means(values: Floats, firsts: Ints) -> Floats:
    counts = np.add.reduceat(~np.isnan(values), firsts)
    return np.add.reduceat(np.nan_to_num(values), firsts) / np.where(counts, counts, np.nan)


def _highest(values: Floats, firsts: Ints) -> Floats:
    return np.fmax.reduceat(values, firsts)


def _series(name: str, label: str, values: Floats) -> dict[str, Any]:
    sizes = np.nan_to_num(values).round().astype(np.int64).astype(object)
    sizes[np.isnan(values)] = None
    return {"name": name, "label": label, "values": sizes.tolist()}
