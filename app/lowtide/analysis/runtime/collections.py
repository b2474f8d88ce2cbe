"""How much a workload's collections can prove. Under a large heap they come days apart."""

from functools import cached_property
from math import sqrt

import numpy as np

from lowtide.analysis.model.workload import Model
from lowtide.analysis.runtime.live import LiveData, Points, Readings
from lowtide.analysis.scales import NEARLY_ALL, NOISE, SETTLED, SIGNIFICANT
from lowtide.types import RUNTIME_METRICS, Ints, Runtime
from lowtide.units import DAY

FEW_COLLECTIONS = 12  # In a life: too few for a smooth curve.
FEWEST_COMPARISONS = 2  # One collection above another may have come amid a job.


class Collections:
    def __init__(self, model: Model, readings: Readings) -> None:
        self._model, self._readings = model, readings

    @cached_property
    def by_life(self) -> list[LiveData]:
        if not self._model.history.has_any(RUNTIME_METRICS):
            return [LiveData(Points(), Points())] * len(self._model.lives)
        return [self._readings.live(life) for life in self._model.lives]

    @property
    def confirmed(self) -> list[Points]:
        """Each life's collections, without a last one that left twice as much as any before it."""
        return [_confirmed(one.collections) for one in self.by_life]

    @cached_property
    def last_left(self) -> float:
        """The most that the newest release's latest collections left, or 0."""
        left = (self.by_life[life].collections.values[-1:] for life in self._running)
        return float(np.concatenate([[0], *left]).max())

    @cached_property
    def uncollected_rate(self) -> float:
        """How fast a JVM's old generation fills, while that may be garbage or a leak; else 0."""
        model = self._model
        if self._readings.runtime is not Runtime.JVM:
            return 0
        if _comparisons(self.between(0, model.ends)) >= FEWEST_COMPARISONS:
            lives = zip(self.by_life, model.births, strict=True)
            due = np.median(np.concatenate([x.collections.times[:1] - born for x, born in lives]))
            if self.last_left or (model.deaths - model.births)[self._running].max() < 2 * due:
                return 0
        rates = [0.0]
        for times, sizes in (self.by_life[life].readings for life in self._running):
            first = len(times) // 4  # What comes before is start-up.
            if len(times) and sizes[-1] - sizes[first] >= model.thresholds.min_change:
                rates.append(float((sizes[-1] - sizes[first]) / (times[-1] - times[first]) * DAY))
        return max(rates)

    def between(self, start: int, end: int) -> list[Points]:
        """The collections between two times, for each life that has any."""
        each = (one.collections for one in self.by_life if len(one.collections.times))
        within = (one.only((start <= one.times) & (one.times <= end)) for one in each)
        return [one for one in within if len(one.times)]

    def bear_out(self, start: int, end: int, rate: float) -> bool:
        """Whether there are enough collections to confirm this growth rate: any two fit a line."""
        each = [one for one in self.between(start, end) if not _is_one_step(one.values)]
        if _comparisons(each) < FEWEST_COMPARISONS:
            return False
        squares = sum(np.var(one.times / DAY) * len(one.times) for one in each)
        level = np.mean([one.values.mean() for one in each])
        return bool(rate * sqrt(squares) >= SIGNIFICANT * NOISE * level)

    @cached_property
    def _running(self) -> Ints:
        """The lives of the newest release's last hours."""
        is_newest, deaths = self._model.is_newest, self._model.deaths
        return np.flatnonzero(is_newest & (deaths >= deaths[is_newest].max() - SETTLED))


def _comparisons(each: list[Points]) -> int:
    """How many collections can be compared with an earlier one of the same life."""
    return sum(len(one.times) - 1 for one in each)


def _is_one_step(sizes: Ints) -> bool:
    is_few = 2 < len(sizes) < FEW_COLLECTIONS
    return bool(is_few and np.diff(sizes).max() > NEARLY_ALL * np.ptp(sizes))


def _confirmed(collections: Points) -> Points:
    times, sizes = collections
    is_apart = len(sizes) > 2 and sizes[-1] > 2 * sizes[:-1].max()
    return Points(times[:-1], sizes[:-1]) if is_apart else collections
