"""`outlier`: one replica holds far more than its siblings, and age does not explain it."""

import numpy as np

from lowtide.analysis.eras import Eras
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import MAD_TO_DEVIATION, group_medians, median, runs
from lowtide.analysis.scales import NEARLY_ALL, PASSING, SIGNIFICANT
from lowtide.types import Floats, Ints
from lowtide.units import HOUR, format_bytes, format_duration

LONGEST_DIP = 2 * HOUR


def find_outliers(model: Model, eras: Eras) -> list[DetectedFinding]:
    bins = model.bins
    if np.bincount(bins.slot).max() < 2:
        return []
    levels = bins.smoothed(model.level)
    gap = _above_siblings(model, levels)
    least = np.log1p(model.thresholds.outlier_percent / 100)
    if gap.max() < least:
        return []
    excess = np.minimum(gap, _above_siblings(model, levels - model.aging))
    slowest = model.thresholds.leak_percent_per_day / 100 / 2
    if any(era.climb and era.climb.rate > slowest * era.climb.last for era in eras.growths):
        # Where memory grows with age, one of unknown age beside younger ones may just be old.
        excess[~bins.dated & (np.bincount(bins.slot, bins.dated)[bins.slot] > 0)] = 0
    if not (excess >= least).any():
        return []
    excess[excess < SIGNIFICANT * _spread(model, gap)] = 0  # Shards and nodes differ by nature.
    # Hysteresis: an outlier stays one until its excess falls below half of the threshold.
    apart = (excess >= least / 2) & (-bins.mean * np.expm1(-gap) >= model.thresholds.min_change)
    stretches: dict[str, list[Ints]] = {}
    for number in np.unique(bins.life[apart & (excess >= least)]):
        own = bins.of(number)
        flagged = own.start + np.flatnonzero(apart[own])
        for run in runs(flagged, max(2, LONGEST_DIP / bins.width)):
            stretch = flagged[run]
            held = np.count_nonzero(excess[stretch] >= least) * bins.width
            # An excess that soon ended by itself was a job on that replica.
            needed = model.hold if stretch[-1] >= own.stop - 2 else 2 * model.hold
            solid = len(stretch) >= NEARLY_ALL * (stretch[-1] - stretch[0] + 1)
            if solid and held >= model.hold and len(stretch) * bins.width >= needed:
                stretches.setdefault(model.lives[number].replica, []).append(stretch)
    joined = [np.concatenate(parts) for parts in stretches.values()]
    return [_describe(model, own[run]) for own in joined for run in runs(bins.time[own], PASSING)]


def _above_siblings(model: Model, logs: Floats) -> Floats:
    """How far each bin is above the middle replica of its time; 0 for a replica on its own."""
    slot = model.bins.slot
    counts = np.bincount(slot)
    middles = group_medians(slot, logs, len(counts))
    # A pair's middle is half way to the sibling, and either of the two may be the odd one.
    return np.asarray((logs - middles[slot]) * np.where(counts[slot] == 2, 1.5, 1))


def _spread(model: Model, gap: Floats) -> Floats:
    """The deviation between the replicas of each bin's time, where there are enough to tell."""
    slot = model.bins.slot
    counts = np.bincount(slot)
    spread = MAD_TO_DEVIATION * group_medians(slot, np.abs(gap), len(counts))
    return np.where(counts >= 5, spread, 0)[slot]


def _describe(model: Model, stretch: Ints) -> DetectedFinding:
    bins = model.bins
    life = model.lives[bins.life[stretch[-1]]]
    start, end = int(bins.time[stretch[0]]), int(bins.time[stretch[-1]])
    beside = np.isin(bins.slot, bins.slot[stretch]) & ~np.isin(bins.life, bins.life[stretch])
    level, siblings = median(bins.mean[stretch]), median(bins.mean[beside])
    ongoing = model.ends - end <= LONGEST_DIP + bins.width
    at_risk = model.thresholds.is_at_cap(bins.mean[stretch[-1]], life.limit)
    return DetectedFinding(
        kind=FindingKind.OUTLIER,
        start=start,
        end=model.ends if ongoing else end,
        replica=life.replica,
        delta_bytes=round(level - siblings),
        measure=model.measure,
        severity=Severity.URGENT if at_risk else Severity.WARNING,
        ongoing=bool(ongoing),
        sentence=(
            f"{life.replica} holds {format_bytes(level)} against {format_bytes(siblings)} "
            f"for its siblings, for {format_duration(end - start)}."
        ),
        next_step="Take a snapshot of it and of a healthy sibling before anything restarts it.",
        evidence={
            "level_bytes": round(level),
            "sibling_bytes": round(siblings),
            "line": [[start, round(level)], [end, round(level)]],
        },
    )
