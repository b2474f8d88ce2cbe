"""A few replicas' memory and runtime metrics, lined up at the times of their memory samples."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.lives import SHORTEST_GAP, sampling_interval, split_lives
from lowtide.analysis.robust import Flags
from lowtide.analysis.runtime.live import Readings, live_heap
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.store.samples import TIME_BITS
from lowtide.types import RUNTIME_METRICS, Floats, Ints, Metric, Series, Span, Stat
from lowtide.units import HOUR

MISSED = 2.5  # Intervals. One missed sample is bridged, and two are a gap.
FLOORS = (Metric.HEAP_USED, Metric.HEAP_OLD)  # An hour's lowest reading has the least garbage.


class Live(NamedTuple):
    values: Floats
    has_garbage: Flags  # No collection was seen in that process, so it is only an upper bound.
    by_malloc: bool


class ReplicaSamples:
    """A row for each memory sample, by replica and time. `window` must be limited to `names`."""

    def __init__(
        self,
        window: Window,
        names: list[str],
        metrics: Collection[Metric],
        measures: tuple[Metric, Metric],
        *,
        hourly: bool,
    ) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._lows: list[Series] = []
        self.history = window.history(() if hourly else metrics)
        for metric in metrics if hourly else ():
            self._add_hours(window.buckets(metric, HOUR), metric)
        memory = [self._joined(self.history.levels(measure))[0] for measure in measures]
        self._cells = np.union1d(*memory)
        self.replica, self.times = np.divmod(self._cells, 1 << TIME_BITS)
        self._lives = split_lives(self.history, measures[0])
        starts = [self._cell(life.replica, life.start) for life in self._lives]
        ends = [self._cell(one.replica, one.at) for one in self.history.events]
        self._restarts = np.unique(np.array(starts + ends, np.int64))
        waits = np.diff(self._cells)
        slack = max(SHORTEST_GAP, MISSED * usual_wait(waits))
        resumes = self._cells[1:][waits > slack] - SHORTEST_GAP // 2
        self._cuts = np.union1d(self._restarts, resumes)

    def levels(self, metric: Metric) -> Floats:
        return self._lined_up(self.history.levels(metric))

    def peaks(self, metric: Metric) -> Floats:
        return self._lined_up(self.history.peaks(metric))

    def live(self) -> Live:
        history, has_garbage = self.history, np.zeros(len(self._cells), bool)
        if not history.has_any(RUNTIME_METRICS):
            return Live(self._lined_up({}), has_garbage, by_malloc=False)
        if self._lows:
            others = [one for one in history.series if one.metric not in FLOORS]
            history = replace(history, series=[*others, *map(self._within_lives, self._lows)])
        readings = Readings(history)
        for life in self._lives:
            if not len(readings.live(life).collections.times):
                edges = [self._cell(life.replica, at) for at in (life.times[0], life.end + 1)]
                has_garbage[slice(*self._cells.searchsorted(edges))] = True
        return Live(self._lined_up(live_heap(history)), has_garbage, readings.by_malloc)

    def _lined_up(self, series: Mapping[str, Series]) -> Floats:
        """Resample a metric at the memory samples' times, never across a restart or a gap.

        Values are interpolated between close samples, or else held for one interval.
        """
        cells, values = self._joined(series)
        if not len(cells):
            return np.full(len(self._cells), np.nan)
        interval = min(sampling_interval(list(series.values())), HOUR)
        after = np.minimum(cells.searchsorted(self._cells), len(cells) - 1)
        near = np.array([np.maximum(after - 1, 0), after])
        stretch = self._cuts.searchsorted(self._cells, side="right")
        is_own = self._cuts.searchsorted(cells[near], side="right") == stretch
        away = np.where(is_own, np.abs(cells[near] - self._cells), np.inf)
        nearest = np.where(away[0] < away[1], *values[near])
        held = np.where(away.min(axis=0) <= interval, nearest, np.nan)
        is_between = (away.sum(axis=0) <= MISSED * interval) & (near[0] < near[1])
        return np.where(is_between, np.interp(self._cells, cells, values), held)

    def _within_lives(self, hours: Series) -> Series:
        """Drop hours with a restart, since their low may belong to the next process."""
        cells = self._cell(hours.replica, 0) + hours.times
        first, last = (self._restarts.searchsorted(cells + n, side="right") for n in (0, HOUR))
        return replace(hours, times=hours.times[first == last], values=hours.values[first == last])

    def _add_hours(self, hours: Buckets, metric: Metric) -> None:
        hours = hours.where(hours.count > 0)
        means, spans = hours.means, self.history.spans_by_replica()
        for a, b in hours.runs():
            name = hours.names[hours.replica[a]]
            times = _from_starts(hours.times[a:b], spans.get(name, []))
            one = Series(name, metric, times, means[a:b])
            self.history.series += [one, replace(one, values=hours.high[a:b], stat=Stat.MAX)]
            if metric in FLOORS:
                self._lows.append(replace(one, values=hours.low[a:b]))

    def _cell(self, replica: str, time: int) -> int:
        """A number that orders samples by replica, then time."""
        return (self._numbers[replica] << TIME_BITS) + time

    def _joined(self, series: Mapping[str, Series]) -> tuple[Ints, Ints]:
        own = [series[name] for name in self._numbers if name in series]
        nothing = np.empty(0, np.int64)
        return (
            np.concatenate([nothing, *(self._cell(one.replica, 0) + one.times for one in own)]),
            np.concatenate([nothing, *(one.values for one in own)]),
        )


def _from_starts(hours: Ints, spans: list[Span]) -> Ints:
    """Move each hour in which a process started to that start, so it counts for that process."""
    starts = np.sort([0, *(span.started_at or 0 for span in spans)])
    return np.asarray(np.maximum(hours, starts[starts.searchsorted(hours + HOUR) - 1]))


def usual_wait(waits: Ints) -> float:
    return min(float(np.median(waits)), HOUR) if len(waits) else 0
