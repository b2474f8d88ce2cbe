"""Proposes the cohorts at which memory moved to another level, or began to grow at another rate."""

from dataclasses import dataclass

import numpy as np

from lowtide.analysis.model.jumps import Jump, find_jumps, without_jumps
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import (
    MAD_TO_DEVIATION,
    change_points,
    group_means,
    group_medians,
    median,
    ratio,
)
from lowtide.analysis.scales import NOISE, WARM_UP
from lowtide.types import Floats
from lowtide.units import DAY

RELEASE_SPREAD = (
    0.025  # In log memory: how releases are taken to differ, until some have been seen.
)


@dataclass(frozen=True, slots=True)
class Shifts:
    jumps: list[Jump]
    levels: list[int]  # The first cohort at each new level.
    rates: list[int]  # The first cohort of each new growth rate.


def find_shifts(model: Model) -> Shifts:
    bins, jumps = model.bins, find_jumps(model)
    if not bins.cohort.any():
        return Shifts(jumps, [], [])
    residuals = without_jumps(model, jumps) - model.aging
    # Start-up counts for next to nothing, but gives the briefest life a score too.
    weights = np.where(bins.age >= min(WARM_UP / 2, median(bins.age) / 2), 1, 0.001)
    cohort, counts = bins.cohort[bins.firsts[:-1]], np.bincount(bins.life, weights)
    levels = np.bincount(bins.life, weights * residuals) / counts
    days = (model.age - (np.bincount(bins.life, weights * model.age) / counts)[bins.life]) / DAY
    squares = np.bincount(bins.life, weights * days**2)
    slopes = np.nan_to_num(ratio(np.bincount(bins.life, weights * days * residuals), squares))

    # Each cohort is represented by the median of its longer lives.
    lengths = np.zeros(cohort.max() + 1)
    np.maximum.at(lengths, cohort, counts)
    main = 2 * counts >= lengths[cohort]
    levels, slopes = (group_medians(cohort[main], x[main], len(lengths)) for x in (levels, slopes))
    lengths *= bins.width / DAY
    brevity = np.maximum(min(median(lengths) / 3, 2 * WARM_UP / DAY) / lengths, 1) ** 2
    is_dated = group_means(bins.cohort, bins.dated) > 0
    level_noise = _noise(np.diff(levels)[is_dated[1:] & is_dated[:-1]], RELEASE_SPREAD)
    level_noise = max(level_noise, RELEASE_SPREAD / 100)  # Releases may agree to the byte.
    reach = np.hypot(1 / lengths[1:], 1 / lengths[:-1]) / np.sqrt(2)
    gain_noise = max(_noise(np.diff(slopes) / reach, RELEASE_SPREAD), RELEASE_SPREAD / 2)
    slowest = model.thresholds.leak_percent_per_day / 100
    return Shifts(
        jumps,
        change_points(levels, level_noise**2 * brevity.clip(max=1000), NOISE),
        change_points(slopes, (gain_noise / np.maximum(lengths, bins.width / DAY)) ** 2, slowest),
    )


def _noise(differences: Floats, prior: float) -> float:
    """The noise of one cohort, from differences between neighbours, leaving out the largest."""
    sizes = np.append(np.sort(np.abs(differences))[:-1] / np.sqrt(2), [prior, prior])
    return float(np.sqrt(np.mean(sizes.clip(max=2 * MAD_TO_DEVIATION * median(sizes)) ** 2)))
