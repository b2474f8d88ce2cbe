"""What each side looked like: the table of figures and the overlay by age."""

from collections import Counter

import numpy as np

from lowtide.analysis.growth import measure_growth
from lowtide.analysis.model.curve import BLOCKS, tabulate
from lowtide.analysis.model.releases import ROLLOUT_LENGTH
from lowtide.analysis.model.side import Side, within
from lowtide.analysis.verdicts.result import Figures, Overlay, SideSummary
from lowtide.types import OUT_OF_MEMORY, EventKind, Floats, Ints, Metric, Series
from lowtide.units import DAY, iso

KILLS = (*OUT_OF_MEMORY, EventKind.PROBE_KILL, EventKind.KILL, EventKind.EVICTION)


def no_data(name: str) -> SideSummary:
    return SideSummary(name, None, None, 0, 0, None, Figures(), Overlay([], [], [], []))


def summarize(name: str, side: Side, other: Side) -> SideSummary:
    if not side.mean():
        return no_data(name)
    return SideSummary(
        name=name,
        start=iso(side.start),
        end=iso(side.end),
        releases=len(set(side.model.releases[side.lives].tolist())),
        lives=len(side.lives),
        oldest_age_seconds=side.oldest,
        figures=_figures(side, _same_hours(side, other)),
        overlay=_overlay(side, other.oldest if len(other) else side.oldest),
    )


def at_other_hours(before: Side, after: Side) -> bool:
    """Whether both are too short to be met at the same hours of the day, and lie hours apart."""
    if not all(len(side) and side.end - side.start <= DAY for side in (before, after)):
        return False
    apart = (after.start + after.end - before.start - before.end) // 2 % DAY
    return min(apart, DAY - apart) > ROLLOUT_LENGTH


def _figures(side: Side, like_hours: Side) -> Figures:
    model = side.model
    parts = [(life, within(life.times, *times)) for life, *times in side.stretches()]
    stride = sum(part.stop - part.start for _, part in parts) // 10_000 + 1
    values = np.concatenate([life.values[part][::stride] for life, part in parts])
    limits = np.concatenate([life.limits[part][::stride] for life, part in parts])
    at_cap = (100 * values >= model.thresholds.cap_percent * limits)[limits > 0]
    # A sample taken as a life starts may sum up the last minutes of the one before it.
    peaks = _readings(side, model.history.peaks(model.measure), from_age=model.interval)
    growth, (restarts, oom_kills, kills) = measure_growth(side), _ends_per_day(side)
    newest, part = max(parts, key=lambda pair: pair[0].times[pair[1].stop - 1])
    return Figures(
        mean_bytes=round(side.mean() or 0),
        p95_bytes=round(np.percentile(values, 95, method="nearest")),
        peak_bytes=int(peaks.max(initial=0) or values.max()),
        growth_bytes_per_day=round(growth.now.rate) if growth else None,
        at_cap_percent=round(100 * float(at_cap.mean()), 1) if len(at_cap) else None,
        restarts_per_day=restarts,
        oom_kills_per_day=oom_kills,
        kills_per_day=kills,
        cpu_cores=_mean(like_hours, Metric.CPU, 10**6),
        requests_per_second=_mean(like_hours, Metric.REQUESTS, 10**3),
        latency_ms=_mean(like_hours, Metric.LATENCY, 10**3),
        replicas=round(float(np.median(like_hours.replica_counts())), 1),
        limit_bytes=int(newest.limits[part.stop - 1]) or None,
    )


def _same_hours(side: Side, other: Side) -> Side:
    """Load follows the hour, so a side shorter than a day is met with those hours of the other."""
    if len(other) and other.end - other.start < DAY < side.end - side.start:
        ahead, back = -((other.start - side.start) // DAY), (side.end - other.end) // DAY
        shift = DAY * (ahead if ahead > 0 else min(back, 0))
        if len(matched := side.between(other.start + shift, other.end + shift)):
            return matched
    return side


def _readings(side: Side, series: dict[str, Series], from_age: int = 0) -> Ints:
    """Of another series, while the side's lives ran. One with no replica name speaks for all."""
    parts = [
        own.values[within(own.times, max(start, life.start + from_age), end)]
        for life, start, end in (side.stretches() if series else ())
        if (own := series.get(life.replica, series.get("")))
    ]
    return np.concatenate([np.empty(0, np.int64), *parts])


def _mean(side: Side, metric: Metric, scale: int) -> float | None:
    values = _readings(side, side.model.history.levels(metric))
    return round(float(values.mean()) / scale, 4) if len(values) else None


def _ends_per_day(side: Side) -> tuple[float, float | None, float | None]:
    """Restarts, OOM kills and all kills. Memory alone shows restarts, but not their cause."""
    model, history = side.model, side.model.history
    days = (side.end - side.start + model.interval) / DAY
    lives = [life for life, _, _ in side.stretches()]
    restarts = len(lives) - len({(life.replica, life.release_key) for life in lives})
    if not history.events and not any(span.started_at for span in history.spans):
        return round(restarts / days, 2), None, None  # A source that dates starts sees kills.
    others = {life.replica for life in model.lives} - {life.replica for life in lives}
    kinds = Counter(
        event.kind
        for event in history.events
        if side.start < event.at <= side.end + model.interval and event.replica not in others
    )
    return (
        round(max(restarts, kinds.total()) / days, 2),
        round(sum(kinds[kind] for kind in OUT_OF_MEMORY) / days, 2),
        round(sum(kinds[kind] for kind in KILLS) / days, 2),
    )


def _overlay(side: Side, other_oldest: int) -> Overlay:
    """The ages that both sides have are drawn finely, and then the rest."""
    side = side.only(side.dated) if side.dated.any() else side
    ages, bins, levels = side.ages, side.model.bins, np.log(side.model.bins.mean)
    youngest, oldest = int(ages.min()), int(ages.max())
    spans = [(youngest, oldest)]
    if youngest < other_oldest < oldest - bins.width:
        spans = [(youngest, other_oldest), (other_oldest + bins.width, oldest)]
    tables = [tabulate(side, ages, span, 2 * BLOCKS, levels) for span in spans]
    cells = np.hstack([table.cells for table in tables])
    middles = np.concatenate([table.ages for table in tables])
    seen = np.isfinite(middles)

    def points(values: Floats) -> list[int | None]:
        return list(values.round().astype(np.int64).tolist())

    return Overlay(
        age_seconds=middles[seen].astype(np.int64).tolist(),
        mean_bytes=points(np.nanmean(cells[:, seen], axis=0)),
        low_bytes=points(np.nanmin(cells[:, seen], axis=0)),
        high_bytes=points(np.nanmax(cells[:, seen], axis=0)),
    )
