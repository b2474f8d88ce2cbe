"""A model's memory, split into what its runtime accounts for. Arrays have a value for each bin."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from lowtide.analysis.growth import FEWEST_BLOCKS, Growth, Trend, fit_trend, measure_growth
from lowtide.analysis.model.lives import Life, constant
from lowtide.analysis.model.side import Side
from lowtide.analysis.model.workload import Model, fit_lives
from lowtide.analysis.robust import median
from lowtide.analysis.runtime.collections import Collections
from lowtide.analysis.runtime.live import MALLOC_RUNTIMES, Points, Readings
from lowtide.analysis.runtime.settings import heap_settings, without_overridden
from lowtide.analysis.scales import (
    LITTLE,
    NEAR_LIMIT,
    SETTLED,
    WARM_UP,
)
from lowtide.types import RUNTIME_METRICS, Floats, Ints, Metric, Runtime
from lowtide.units import MIB, WEEK


class Inside:
    """The parts of a process's memory. NaN marks bins where a metric was not collected."""

    def __init__(self, model: Model) -> None:
        self.model, self.readings = model, Readings(model.history)
        self.runtime = self.readings.runtime
        self.has_metrics = model.history.has_any(RUNTIME_METRICS)
        # Ruby's heap holds only the slots of objects, whose contents come from malloc.
        self.has_own_heap = self.runtime not in MALLOC_RUNTIMES
        self.has_only_slots = not self.has_own_heap and not self.readings.by_malloc
        self.collections = Collections(model, self.readings)
        self._metrics: dict[Metric, Floats] = {}
        self._curves: dict[tuple[Side, int], tuple[Growth | None, float, Floats]] = {}

    def at(self, metric: Metric) -> Floats:
        if metric not in self._metrics:
            lives = self.model.lives if self.readings.has(metric) else ()
            self._metrics[metric] = self._by_bin(self.readings.of(life, metric) for life in lives)
        return self._metrics[metric]

    @cached_property
    def live(self) -> Floats:
        """Live data, known from each life's first collection to its last."""
        return self._by_bin(self.collections.confirmed if self.has_metrics else (), reach=0)

    @cached_property
    def live_model(self) -> Model:
        return self.model.with_sizes(self.live)

    @cached_property
    def live_or_more(self) -> Floats:
        """An upper bound on live data, which includes uncollected garbage."""
        return self._by_bin(one.readings for one in self.collections.by_life)

    @cached_property
    def most_used(self) -> Floats:
        """The fullest that the heap has been. Its pages stay resident."""

        def highest(metric: Metric) -> Floats:
            peaks = (self.readings.of(life, metric, peaks=True) for life in self.model.lives)
            return self._by_bin(Points(times, np.maximum.accumulate(own)) for times, own in peaks)

        most = np.fmax(highest(Metric.HEAP_USED), highest(Metric.HEAP_PEAK))
        return np.fmin(most, np.where(np.isnan(most), np.nan, self.at(Metric.HEAP_COMMITTED)))

    @cached_property
    def gap(self) -> Floats:
        """What malloc holds and has not handed out. Not all that it counts need be resident."""
        heap = np.nan_to_num(self.most_used) * self.has_own_heap
        held = np.minimum(self.at(Metric.ALLOCATOR_HELD), self.model.bins.mean - heap)
        return np.maximum(held - self.at(Metric.ALLOCATOR_USED), 0)

    @cached_property
    def named_outside(self) -> Floats:
        """What the runtime itself reports outside its heap."""
        return np.asarray(np.nansum([self.at(Metric.NON_HEAP), self.at(Metric.BUFFERS)], axis=0))

    @cached_property
    def outside(self) -> Floats:
        """What neither the heap nor the allocator's gap can account for."""
        memory = self.model.bins.mean - np.nan_to_num(self.gap)
        if not self.has_own_heap:
            return memory - self.at(Metric.ALLOCATOR_USED)
        beyond = memory - self.at(Metric.HEAP_COMMITTED)
        if self.runtime is not Runtime.JVM:
            return beyond
        # A JVM touches its committed pages as it needs them. Until RSS has passed all of them, and
        # all that could have been outside them at first, a climb may be only that.
        known = self.named_outside
        at_most = self._early(memory - self.most_used - known) + known
        is_touched = (self._early(beyond - known) >= 0) | np.isnan(at_most)
        return np.where(is_touched, beyond, np.maximum(beyond, at_most))

    @cached_property
    def largest_heap(self) -> int:
        """The maximum heap, as the newest replicas report it or else from flags; 0 if unknown."""
        limit = self.model.lives[-1].limit
        flags = without_overridden(heap_settings(self.model.history))
        as_set = max((one.bytes_under(limit) for one in flags if one.is_largest), default=0)
        reported = round(self.latest(self.at(Metric.HEAP_MAX)))
        return reported if reported >= MIB else as_set  # Less is in some other unit than bytes.

    @property
    def room_for_live(self) -> int:
        """Under Parallel and Serial GC, live data has only the old generation."""
        return round(self.latest(self.at(Metric.HEAP_OLD_MAX))) or self.largest_heap

    @cached_property
    def is_fully_expanded(self) -> bool:
        """Whether the heap is at its maximum and resident, so that it cannot add to RSS."""
        heap = self.at(Metric.HEAP_COMMITTED)
        extra = np.nan_to_num(self.at(Metric.NON_HEAP))
        counted = heap + extra * (self.runtime is Runtime.GO)  # GOMEMLIMIT is for both.
        is_largest = -self.latest(-counted) >= NEAR_LIMIT * self.largest_heap > 0
        return is_largest and self.latest(heap + extra - self.model.bins.mean) < 0

    def gap_until(self, start: int, end: int) -> float:
        """The usual gap over the last week of that time, or 0 if unknown."""
        side = Side.whole(self.model).between(start, end)
        return float(np.nan_to_num(self.typical(side, self.gap))) if len(side) else 0

    def latest(self, values: Floats) -> float:
        """The largest value in the newest release's last hours, or 0."""
        known = values[self._last_hours]
        known = known[np.isfinite(known)]
        return float(known.max()) if len(known) else 0

    @cached_property
    def _last_hours(self) -> Ints:
        model = self.model
        return Side.during(model, model.ends - SETTLED, model.ends).of_lives(model.is_newest).bins

    def typical(self, side: Side, values: Floats) -> float:
        """The mean over a side's last week, or NaN unless most of its last hours are known."""
        last = values[side.between(side.end - SETTLED, side.end).bins]
        if 2 * np.count_nonzero(np.isfinite(last)) <= len(last):
            return np.nan
        return float(np.nanmean(values[side.between(side.end - WEEK, side.end).bins]))

    def trend(self, side: Side, values: Floats, ages: tuple[float, float]) -> Trend | None:
        """A part's line between two ages, if it is known for half of them."""
        growth, lift = self._curve(side, values)
        if growth is None:
            return None
        kept = (ages[0] <= growth.ages) & (growth.ages <= ages[1])
        if kept.sum() < FEWEST_BLOCKS or 2 * np.ptp(growth.ages[kept]) < ages[1] - ages[0]:
            return None
        found = fit_trend(growth.ages[kept], growth.curve[kept], decay=ages[1] - ages[0])
        return replace(found, last=found.last - lift)

    def rise(self, side: Side, values: Floats) -> float:
        """A part's gain from the end of start-up to the oldest ages; NaN if unknown."""
        side = side.only(np.isfinite(values[side.bins]))
        if not len(side):
            return np.nan
        young, ages = max(side.ages.min(), WARM_UP // 2), side.ages
        late = ages >= ages.max() - LITTLE * (ages.max() - young)
        early = (young <= ages) & (ages <= young + WARM_UP)
        return median(values[side.bins[late]]) - median(values[side.bins[early]])

    def model_of(
        self, measure: Metric, values: Floats, limit: Callable[[Life], float]
    ) -> Model | None:
        """A part as a model of its own, with the same lives."""
        lives, bins = [], self.model.bins
        for number, life in enumerate(self.model.lives):
            own = values[bins.of(number)]
            if np.count_nonzero(known := own >= 1) > 1:
                times, sizes = bins.time[bins.of(number)][known], own[known].astype(np.int64)
                limits = constant(int(limit(life)), len(times))
                lives.append(replace(life, times=times, values=sizes, limits=limits))
        model = self.model
        return fit_lives(model.history, measure, model.thresholds, lives) if lives else None

    def _curve(self, side: Side, values: Floats) -> tuple[Growth | None, float]:
        """A part's curve by age, and the offset added to keep it positive. Cached."""
        if (key := (side, id(values))) not in self._curves:
            known = side.only(np.isfinite(values[side.bins]))
            own = values[known.bins]
            # A curve is a product of factors, so a part near zero is lifted clear of it.
            lift = max(0, np.ptp(own) / 4 + 1 - own.min()) if len(own) else 0
            growth = measure_growth(known, np.log(np.fmax(values + lift, 1)))
            self._curves[key] = growth, lift, values  # Keeping `values` stops its id being reused.
        return self._curves[key][:2]

    def _by_bin(self, each_life: Iterable[Points], reach: int = 2) -> Floats:
        """Interpolate each life's points onto its bins, up to `reach` intervals past their ends."""
        bins = self.model.bins
        values = np.full(len(bins.time), np.nan)
        for number, points in enumerate(each_life):
            if len(points.times):
                times = bins.time[own := bins.of(number)]
                slack = bins.width // 2 + reach * np.ptp(points.times) // len(points.times)
                near = (points.times[0] - slack <= times) & (times <= points.times[-1] + slack)
                values[own] = np.where(near, np.interp(times, *points), np.nan)
        return values

    def _early(self, values: Floats) -> Floats:
        """For each bin, the value once its life had been seen for long enough to start up."""
        bins, early = self.model.bins, np.full(len(self.model.lives), np.nan)
        for number in range(len(early)):
            own = values[bins.of(number)]
            early[number] = median(own[np.isfinite(own)][: max(2, 2 * WARM_UP // bins.width)])
        return early[bins.life]
