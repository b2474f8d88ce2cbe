"""How busy each replica was, and how much of its memory follows that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowtide.analysis.model.bins import Bins
from lowtide.analysis.model.indexed import indexed
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.measures import ENOUGH_COVERAGE
from lowtide.analysis.model.samples import MetricSamples, batches
from lowtide.analysis.robust import (
    count_distinct,
    group_means,
    median,
    percentile,
    robust_regression,
)
from lowtide.analysis.scales import NOISE, SETTLED, WARM_UP
from lowtide.types import Floats, History, Ints, Metric
from lowtide.units import DAY, LAST_TIME

STEEPEST_SLOPE = 2  # At the usual load, this makes all of memory proportional to it.


@dataclass(frozen=True)
class Load:
    metric: Metric  # Requests per replica, or else CPU.
    relative: Floats  # For each bin, as a multiple of the mean.
    slope: float  # Log memory for each unit of `logs`.
    slope_error: float
    growth_share: float  # Of a life's growth: what comes with work done, and not with time.

    @property
    def is_traffic(self) -> bool:
        """A change can raise CPU and memory together, so CPU casts doubt but corrects nothing."""
        return self.metric is Metric.REQUESTS

    @cached_property
    def logs(self) -> Floats:
        """Zero at the mean. The 1 stands for the memory that an idle process holds."""
        return np.log((1 + self.relative) / 2)

    def work_ages(self, bins: Bins) -> Ints:
        """The age that each bin would have had at the mean load, for the growth that it has."""
        if not self.growth_share:
            return bins.age
        gained = np.cumsum((self.relative - 1) * (bins.age > WARM_UP) * bins.width)
        gained -= gained[bins.firsts[bins.life]]
        return np.maximum(bins.age + self.growth_share * gained, 0).astype(np.int64)


def fit_load(history: History, lives: list[Life], bins: Bins) -> Load | None:
    for metric in (Metric.REQUESTS, Metric.CPU):
        if not (series := indexed(history).samples(metric)):
            continue
        load = _per_replica(series, lives, bins)
        if (known := np.isfinite(load)).mean() >= ENOUGH_COVERAGE and (
            mean := load[known].mean()
        ) > 0:
            relative = np.where(known, load / mean, 1)
            return Load(metric, relative, *_slopes(bins, relative))
    return None


def _per_replica(series: MetricSamples, lives: list[Life], bins: Bins) -> Floats:
    numbers = {name: number for number, name in enumerate(series.replicas)}
    if "" in numbers:
        starts, ends = np.sort([(life.first_seen, life.end) for life in lives], axis=0).T
        running = starts.searchsorted(bins.time, "right") - ends.searchsorted(bins.time)
        return np.asarray(_means(series, np.full(len(running), numbers[""]), bins) / running)
    return _means(
        series, np.array([numbers.get(one.replica, -1) for one in lives])[bins.life], bins
    )


def _means(series: MetricSamples, numbers: Ints, bins: Bins) -> Floats:
    """Each bin's mean of its series. A bin with no reading takes a nearby one, within an hour."""
    means, order = np.full(len(numbers), np.nan), numbers.argsort(kind="stable")
    ordered, shifts = numbers[order], np.arange(len(series)) * LAST_TIME
    for batch in batches(series):
        own = order[slice(*ordered.searchsorted((batch.part.start, batch.part.stop)))]
        # Each series is moved past the one before, so that one search serves them all.
        times, shift = batch.times + batch.each(shifts), shifts[numbers[own]]
        starts, last = bins.start[own] + shift, batch.edges[numbers[own] - batch.part.start + 1] - 1
        first = np.minimum(times.searchsorted(starts), last)
        stop = np.maximum(times.searchsorted(bins.end[own] + shift, "right"), first + 1)
        sums = np.zeros(len(times) + 1, np.int64)
        batch.values.cumsum(out=sums[1:])  # Differences survive an overflow.
        is_near = np.abs(times[first] - starts) <= WARM_UP
        means[own] = np.where(is_near, (sums[stop] - sums[first]) / (stop - first), np.nan)
    return means


def _slopes(bins: Bins, relative: Floats) -> tuple[float, float, float]:
    """Fit slope, error and growth share within lives, so no deploy's effect is taken for load."""
    lag = max(1, int(min(SETTLED // bins.width, median(np.diff(bins.firsts)) // 3)))
    earlier = np.arange(0, len(bins.time) - lag, len(bins.time) // 1000 + 1)
    earlier = earlier[(bins.life[earlier] == bins.life[earlier + lag])]
    earlier = earlier[bins.age[earlier] >= min(WARM_UP, lag * bins.width)]
    if len(earlier) < 10:
        return 0, STEEPEST_SLOPE, 0
    moves = np.log((1 + relative[earlier + lag]) / (1 + relative[earlier]))
    # Leave out the largest moves of load, which may be a config change with no restart.
    kept = np.abs(moves) <= percentile(np.abs(moves), 90)
    earlier, moves, work = earlier[kept], moves[kept], np.cumsum(relative)
    gains = np.log(bins.mean[earlier + lag] / bins.mean[earlier])
    life = bins.life[earlier]
    busy, moves, gained = (
        x - group_means(life, x)[life]
        for x in ((work[earlier + lag] - work[earlier]) / lag, moves, gains)
    )
    prior = np.full(2, float(STEEPEST_SLOPE))
    (slope, by_work), covariance = robust_regression(np.column_stack([moves, busy]), gained, prior)
    # Pairs overlap and replicas share their load, so few of the pairs are independent.
    overlap = len(earlier) / count_distinct(bins.slot[earlier] // lag)
    errors = np.sqrt(np.diag(covariance) * overlap)
    slope, by_work = (
        float(x * (x > 2 * error)) for x, error in zip((slope, by_work), errors, strict=True)
    )
    growth = float(gains.mean())
    grows = growth > NOISE * lag * bins.width / DAY
    return slope, min(float(errors[0]), STEEPEST_SLOPE), min(by_work / growth, 1) if grows else 0
