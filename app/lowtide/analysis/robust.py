"""Statistics that a few wild values do not move. In tables, NaN stands for no data."""

from functools import lru_cache
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from lowtide.analysis.scales import SIGNIFICANT
from lowtide.types import Floats, Ints

Flags = NDArray[np.bool_]
MAD_TO_DEVIATION = 1.4826  # Makes a median absolute deviation match a normal one.
ROUNDS = 5  # The iterated fits here settle in this many.
TINY = 1e-4  # In log memory: no noise counts as smaller, so that exact data divides safely.


def group_medians(groups: Ints, values: Floats, size: int) -> Floats:
    """The median of each group from 0 to `size`."""
    medians = np.full(size, np.nan)
    if not len(values):
        return medians
    # One sort of group and value packed together is many times faster than a lexsort.
    stride = values.max() - (least := values.min()) + 1
    packed = groups * stride + (values - least)
    packed.sort()
    counts = np.bincount(groups, minlength=size)
    present = counts.nonzero()[0]
    firsts, counts = (counts.cumsum() - counts)[present], counts[present]
    middles = (packed[firsts + (counts - 1) // 2] + packed[firsts + counts // 2]) / 2
    medians[present] = middles - present * stride + least
    return medians


def group_means(groups: Ints, values: Floats | Ints | Flags, size: int = 0) -> Floats:
    return ratio(np.bincount(groups, values, size), np.bincount(groups, minlength=size))


def row_medians(table: Floats) -> Floats:
    """Medians along the last axis."""
    if not table.shape[-1]:
        return np.full(table.shape[:-1], np.nan)
    ordered = np.sort(table, axis=-1)
    counts = np.isfinite(table).sum(axis=-1)
    firsts = np.arange(0, table.size, table.shape[-1]).reshape(counts.shape)
    low, high = np.maximum(counts - 1, 0) // 2, counts // 2
    return np.asarray((ordered.take(firsts + low) + ordered.take(firsts + high)) / 2)


def ratio(above: Floats | Ints | float, below: Floats | Ints) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def median(values: Floats | Ints) -> float:
    """Of the finite values. Many times quicker than np.nanmedian on a few."""
    ordered = values.flatten()
    ordered.sort()
    if len(ordered) and not isfinite(ordered.item(0) + ordered.item(-1)):
        ordered = ordered[np.isfinite(ordered)]
    count = len(ordered)
    return (ordered.item((count - 1) // 2) + ordered.item(count // 2)) / 2 if count else np.nan


def percentile(values: Floats | Ints, percent: float, *, in_place: bool = False) -> float:
    """As np.percentile, which is several times slower for selecting two places at once."""
    index, share = divmod((len(values) - 1) * percent / 100, 1)
    parted = values if in_place else values.copy()
    parted.partition(int(index))
    low = parted.item(int(index))
    return float(low + share * (parted[int(index) + 1 :].min() - low) if share else low)


def deviation(values: Floats | Ints) -> float:
    """A standard deviation, from the median absolute one."""
    return MAD_TO_DEVIATION * median(np.abs(values - median(values)))


def theil_sen(x: Floats, y: Floats) -> tuple[float, Floats]:
    """The median slope of all pairs, and the residuals from its line.

    SciPy's also sorts out ties and a rank interval, at ten times the cost.
    """
    first, second = pairs(len(x))
    slope = median((y[second] - y[first]) / (x[second] - x[first]))
    offsets = y - slope * x
    return slope, offsets - median(offsets)


def robust_regression(
    design: Floats, target: Floats, prior: Floats, extra_noise: Floats | float = 0
) -> tuple[Floats, Floats]:
    """Coefficients and their covariance, given a prior deviation for each, under Student-t noise.

    `extra_noise` is what each row is known to stray by, beyond the noise that all share.
    """
    residuals, precision = np.abs(target), np.diag(prior**-2)
    columns, extra_variance = np.ascontiguousarray(design.T), np.square(extra_noise)
    for _ in range(ROUNDS):
        variance = (MAD_TO_DEVIATION * median(residuals) + TINY) ** 2 + extra_variance
        weighted = columns * (1 / (variance + residuals**2 / 4))
        covariance = np.linalg.inv(weighted @ design + precision)
        coefficients = covariance @ (weighted @ target)
        residuals = np.abs(target - design @ coefficients)
    return coefficients, covariance


def variance_of_mean(residuals: Floats, fitted: int) -> float:
    """The variance of a mean under autocorrelation, corrected for a fit of `fitted` terms."""
    count, squares = len(residuals), float(residuals @ residuals)
    if count <= fitted or not squares:
        return 0.0
    alike = float(residuals[1:] @ residuals[:-1]) / squares
    alike = min(max(alike + fitted * (1 + alike) / count, 0), 1 - 1 / count)
    return float(squares / (count - fitted) * min((1 + alike) / (1 - alike) / count, 1))


def variance_around_trend(values: Floats, degree: int) -> float:
    """What bursts and drift add to the mean of a curve."""
    if len(values) < degree + 4:
        return float(np.var(np.diff(values)) / len(values))
    trend, fit = _trend(len(values), degree)
    return variance_of_mean(values - trend @ (fit @ values), degree + 1)


def count_distinct(numbers: Ints) -> int:
    """Count distinct integers. Quick only if their range is small."""
    return int(np.count_nonzero(np.bincount(numbers - numbers.min()))) if len(numbers) else 0


def runs(times: Ints, pause: float) -> list[slice]:
    """The stretches of sorted times in which no wait is longer than `pause`."""
    if not len(times):
        return []
    if times.item(-1) - times.item(0) <= pause:
        return [slice(0, len(times))]
    breaks = ((times[1:] - times[:-1] > pause).nonzero()[0] + 1).tolist()
    return [slice(*ends) for ends in zip([0, *breaks], [*breaks, len(times)], strict=True)]


def best_split(values: Floats, direction: float) -> int:
    """The index from which values are most clearly higher or, for a negative direction, lower."""
    before = np.arange(1, len(values))
    shortfall = -np.cumsum(values - values.mean())[:-1]
    return int(np.argmax(direction * shortfall / np.sqrt(before * before[::-1]))) + 1


def change_points(values: Floats, variances: Floats, least: float) -> list[int]:
    """The indexes at which the mean moves significantly, and by `least` or more.

    Binary segmentation, at several reaches so that a short stretch is not averaged away.
    """
    mass, total = (np.append(0, np.cumsum(x / variances)) for x in (1, values))
    splits, reaches = np.arange(1, len(values)), np.array([[1], [4], [len(values)]])

    def clarity(first: Ints, split: Ints, stop: Ints) -> Floats:
        left, right = mass[split] - mass[first], mass[stop] - mass[split]
        gap = np.abs((total[stop] - total[split]) / right - (total[split] - total[first]) / left)
        return np.where(gap >= least, gap / np.sqrt(1 / left + 1 / right), 0)

    walls = np.array([0, len(values)])
    while len(splits := np.setdiff1d(splits, walls, assume_unique=True)):
        after = np.searchsorted(walls, splits)
        first = np.maximum(splits - reaches, walls[after - 1])
        found = clarity(first, splits, np.minimum(splits + reaches, walls[after])).max(axis=0)
        if found.max() < SIGNIFICANT:
            break
        walls = np.insert(walls, after[found.argmax()], splits[found.argmax()])
    while len(walls) > 2:
        found = clarity(walls[:-2], walls[1:-1], walls[2:])
        if found.min() >= SIGNIFICANT:
            break
        walls = np.delete(walls, found.argmin() + 1)
    for index in range(1, len(walls) - 1):
        first, stop = walls[index - 1 : index], walls[index + 1 : index + 2]
        between = np.arange(first[0] + 1, stop[0])
        walls[index] = between[clarity(first, between, stop).argmax()]
    return list(walls[1:-1].tolist())


@lru_cache(maxsize=128)
def _trend(count: int, degree: int) -> tuple[Floats, Floats]:
    """A polynomial trend's design matrix, and the matrix that fits it."""
    # A bent trend is drawn against the root of age, where warm-up is nearly straight.
    terms = np.vander(np.linspace(0, 1, count) ** (1 / degree), degree + 1)
    return terms, np.asarray(np.linalg.solve(terms.T @ terms, terms.T))


@lru_cache(maxsize=128)
def pairs(count: int) -> tuple[Ints, ...]:
    return np.triu_indices(count, 1)
