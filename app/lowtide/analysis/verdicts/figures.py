"""What each side looked like: the table of figures and the overlay by age."""

from collections import Counter
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from lowtide.analysis.growth import growth_now
from lowtide.analysis.model.curve import BLOCKS, tabulate
from lowtide.analysis.model.releases import ROLLOUT_LENGTH
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import count_distinct, median
from lowtide.analysis.verdicts.result import Figures, Overlay, SideSummary
from lowtide.types import KILL_KINDS, OUT_OF_MEMORY, Floats, Metric
from lowtide.units import DAY, iso

_summaries = WeakKeyDictionary[Side, SideSummary]()  # Two deploys may share a side.


def no_data(name: str) -> SideSummary:
    return SideSummary(name, None, None, 0, 0, None, Figures(), Overlay([], [], [], []))


def summarize(name: str, side: Side, other: Side) -> SideSummary:
    if not len(side):
        return no_data(name)
    like_hours = _same_hours(side, other)
    if like_hours is not side or (
        len(other) and other.oldest < side.oldest - side.model.bins.width
    ):
        return _summary(name, side, like_hours, other.oldest)
    if side not in _summaries:
        _summaries[side] = _summary(name, side, side, side.oldest)
    return replace(_summaries[side], name=name)


def _summary(name: str, side: Side, like_hours: Side, other_oldest: int) -> SideSummary:
    if not (mean := side.mean()):
        return no_data(name)
    return SideSummary(
        name=name,
        start=iso(side.start),
        end=iso(side.end),
        releases=count_distinct(side.model.releases[side.lives]),
        lives=len(side.lives),
        oldest_age_seconds=side.oldest,
        figures=_figures(side, like_hours, mean),
        overlay=_overlay(side, other_oldest),
    )


def at_other_hours(before: Side, after: Side) -> bool:
    """Whether both sides last a day or less, and cover different hours of the day."""
    if not all(len(side) and side.end - side.start <= DAY for side in (before, after)):
        return False
    apart = (after.start + after.end - before.start - before.end) // 2 % DAY
    return min(apart, DAY - apart) > ROLLOUT_LENGTH


def _figures(side: Side, like_hours: Side, mean: float) -> Figures:
    model, parts = side.model, side.parts()
    stride = int(side.totals()[0].sum()) // 10_000 + 1
    values = np.concatenate([life.values[part][::stride] for life, part in parts])
    limits = np.concatenate([life.limits[part][::stride] for life, part in parts])
    at_cap = (100 * values >= model.thresholds.cap_percent * limits)[limits > 0]
    growth, (restarts, oom_kills, kills) = growth_now(side), _ends_per_day(side)
    newest, part = max(parts, key=lambda pair: pair[0].times.item(pair[1].stop - 1))
    p95 = round(0.95 * (len(values) - 1))
    return Figures(
        mean_bytes=round(mean),
        p95_bytes=int(np.partition(values, p95)[p95]),
        peak_bytes=side.peak() or int(values.max()),
        growth_bytes_per_day=round(growth.rate) if growth else None,
        at_cap_percent=round(100 * float(at_cap.mean()), 1) if len(at_cap) else None,
        restarts_per_day=restarts,
        oom_kills_per_day=oom_kills,
        kills_per_day=kills,
        cpu_cores=_mean(like_hours, Metric.CPU, 10**6),
        requests_per_second=_mean(like_hours, Metric.REQUESTS, 10**3),
        latency_ms=_mean(like_hours, Metric.LATENCY, 10**3),
        replicas=round(median(like_hours.replica_counts), 1),
        limit_bytes=int(newest.limits[part.stop - 1]) or None,
    )


def _same_hours(side: Side, other: Side) -> Side:
    """If `other` is under a day long, narrow `side` to the same hours, since load follows them."""
    if len(other) and other.end - other.start < DAY < side.end - side.start:
        ahead, back = -((other.start - side.start) // DAY), (side.end - other.end) // DAY
        shift = DAY * (ahead if ahead > 0 else min(back, 0))
        if len(matched := side.between(other.start + shift, other.end + shift)):
            return matched
    return side


def _mean(side: Side, metric: Metric, scale: int) -> float | None:
    mean = side.mean(metric) if side.model.history.has_any([metric]) else None
    return None if mean is None else round(mean / scale, 4)


def _ends_per_day(side: Side) -> tuple[float, float | None, float | None]:
    """Restarts, OOM kills and all kills. Memory alone shows restarts, but not their cause."""
    model, history = side.model, side.model.history
    days = (side.end - side.start + model.interval) / DAY
    lives = [model.lives[number] for number in side.lives.tolist()]
    restarts = len(lives) - len({(life.replica, life.release_key) for life in lives})
    if not history.events and not history.has_starts:
        return round(restarts / days, 2), None, None  # A source that dates starts sees kills.
    own = {life.replica for life in lives}
    kinds = Counter(
        event.kind
        for event in history.events_between(side.start + 1, side.end + model.interval)
        if event.replica in own or event.replica not in model.replicas
    )
    return (
        round(max(restarts, kinds.total()) / days, 2),
        round(sum(kinds[kind] for kind in OUT_OF_MEMORY) / days, 2),
        round(sum(kinds[kind] for kind in KILL_KINDS) / days, 2),
    )


def _overlay(side: Side, other_oldest: int) -> Overlay:
    """Memory by age for the chart. The ages that both sides reached get their own, finer blocks."""
    side = side.only(side.dated) if side.dated.any() else side
    ages, bins = side.ages, side.model.bins
    youngest, oldest = int(ages.min()), int(ages.max())
    spans = [(youngest, oldest)]
    if youngest < other_oldest < oldest - bins.width:
        spans = [(youngest, other_oldest), (other_oldest + bins.width, oldest)]
    tables = [tabulate(side, ages, span, 2 * BLOCKS, bins.mean[side.bins]) for span in spans]
    middles = np.concatenate([table.ages for table in tables])
    seen = np.isfinite(middles)
    cells = np.concatenate([table.cells for table in tables], axis=1).compress(seen, axis=1)
    is_known = np.isfinite(cells)

    def points(values: Floats) -> list[int | None]:
        return list(values.round().astype(np.int64).tolist())

    return Overlay(
        age_seconds=middles[seen].astype(np.int64).tolist(),
        mean_bytes=points(np.where(is_known, cells, 0).sum(axis=0) / is_known.sum(axis=0)),
        low_bytes=points(np.fmin.reduce(cells)),
        high_bytes=points(np.fmax.reduce(cells)),
    )
