"""Live data: the heap as collections leave it. Between them, garbage climbs as a leak does."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.lives import Life, split_lives
from lowtide.analysis.model.measures import best_measure
from lowtide.analysis.robust import Flags
from lowtide.analysis.runtime.identity import runtime_of
from lowtide.analysis.scales import LITTLE, NEAR_LIMIT, NOISE, SETTLED, WARM_UP
from lowtide.types import GROWTH_MEASURES, History, Ints, Metric, Runtime, Series, tidy
from lowtide.units import MINUTE

MALLOC_RUNTIMES = (Runtime.PYTHON, Runtime.RUBY, None)  # None: C, C++, Rust and the unknown.
READING_STEP = 5 * MINUTE  # A source may stamp a runtime's reading this much late.
# Of the committed heap. G1 first marks at 45%, and the others wait longer. A slight fall below
# this is a large array that a young collection freed, and leaves all other garbage in place.
COLLECTED_FROM = 0.4
POOLED_TROUGHS = 6

_NOTHING = np.empty(0, np.int64)


class Points(NamedTuple):
    times: Ints = _NOTHING
    values: Ints = _NOTHING

    def only(self, kept: Flags) -> "Points":
        return Points(self.times[kept], self.values[kept])


class LiveData(NamedTuple):
    """One life's heap readings and collections."""

    readings: Points  # With garbage, so never less than what is live.
    collections: Points  # The size that each collection left.


class Readings:
    """A workload's runtime metrics, life by life."""

    def __init__(self, history: History) -> None:
        self.runtime = runtime_of(history)
        self._levels, self._peaks = cache(history.levels), cache(history.peaks)
        self.by_malloc = self.runtime in MALLOC_RUNTIMES and self.has(Metric.ALLOCATOR_USED)

    def has(self, *metrics: Metric) -> bool:
        return any(map(self._levels, metrics))

    def of(self, life: Life, metric: Metric, *, peaks: bool = False) -> Points:
        if (series := (self._peaks if peaks else self._levels)(metric).get(life.replica)) is None:
            return Points()
        start = life.start + min(READING_STEP, (life.end - life.start) // 4)
        own = slice(*series.times.searchsorted((start, life.end + 1)))
        return Points(series.times[own], series.values[own])

    def live(self, life: Life) -> LiveData:
        """A life's live data. Start-up collections are left out, unless the life is short."""
        readings, collections = self._live(life)
        is_long = life.end - life.start >= SETTLED
        return LiveData(
            readings, collections.only(collections.times >= life.start + WARM_UP * is_long)
        )

    def _live(self, life: Life) -> LiveData:
        if self.by_malloc:
            return LiveData(used := self.of(life, Metric.ALLOCATOR_USED), used)
        old, reported = self.of(life, Metric.HEAP_OLD), self.of(life, Metric.HEAP_LIVE)
        reported = reported.only(reported.values > 0)
        heap = old if len(old.times) else self.of(life, Metric.HEAP_USED)
        if self.runtime is not Runtime.JVM:
            # Near GOMEMLIMIT, Go's live heap can no longer be worked out from its goal.
            troughs = _without_undercut(_troughs(heap)[0])
            later = troughs.only(troughs.times > reported.times.max(initial=0) + WARM_UP)
            collections = Points(*_joined([_changes(reported), later]))
            return LiveData(heap if len(heap.times) else reported, collections)
        if len(reported.times) and not len(old.times):
            changes = _changes(reported)
            # G1 empties its old generation in several rounds, and each is reported.
            is_last = np.diff(changes.values, append=changes.values[-1]) >= 0
            return LiveData(heap if len(heap.times) else reported, changes.only(is_last))
        floor = old if len(old.times) else _after_young_collections(heap)
        deep = LITTLE / 2 if len(old.times) else LITTLE
        collections = _old_collections(floor, self.of(life, Metric.HEAP_COMMITTED), deep)
        return LiveData(floor if len(floor.times) > 1 else heap, collections)


def live_heap(history: History) -> dict[str, Series]:
    """Each replica's heap without its garbage or, with no heap, what malloc has handed out.

    Until the first collection, the value is only an upper bound.
    """
    readings, measure = Readings(history), best_measure(history, GROWTH_MEASURES)
    pieces: defaultdict[str, list[Points]] = defaultdict(list)
    for life in split_lives(history, measure) if measure else ():
        (times, values), collections = readings.live(life)
        if len(collections.times):
            values = np.minimum(values, np.interp(times, *collections).astype(np.int64))
        if len(times):
            pieces[life.replica].append(Points(times, values))
    return {name: Series(name, Metric.HEAP_LIVE, *_joined(own)) for name, own in pieces.items()}


def _joined(pieces: Iterable[Points]) -> tuple[Ints, Ints]:
    return tidy(*map(np.concatenate, zip(*pieces, strict=True)))


def _changes(points: Points) -> Points:
    """A gauge repeats its last collection's result until the next."""
    return points.only(np.diff(points.values, prepend=-1) != 0)


def _troughs(points: Points) -> tuple[Points, Ints]:
    """Where each fall ends, and the level that it began from."""
    if not len((points := _changes(points)).times):
        return points, _NOTHING
    edges = np.diff((np.diff(points.values) < 0).astype(np.int8), prepend=0, append=0)
    return points.only(edges < 0), points.values[edges > 0]


def _without_undercut(troughs: Points) -> Points:
    """Drop troughs well above either of the next two: they came amid a job or a sweep."""
    padded = np.append(troughs.values, [np.inf, np.inf])
    return troughs.only(troughs.values <= (1 + LITTLE) * np.minimum(padded[1:-1], padded[2:]))


def _old_collections(old: Points, committed: Points, deep: float) -> Points:
    """A JVM's old collections. A fall by the share `deep` counts however empty the heap is."""
    troughs, peaks = _troughs(old)
    if not len(peaks):
        return troughs
    # G1 empties its old generation in rounds, and the program allocates between them.
    lows = troughs.values
    goes_on = np.append(peaks[1:] - lows[:-1] < lows[:-1] - lows[1:], False)
    peaks = np.maximum.reduceat(peaks, np.flatnonzero(np.append(True, ~goes_on[:-1])))
    troughs = troughs.only(~goes_on)
    lows, falls = troughs.values, peaks - troughs.values
    room = np.interp(troughs.times, *committed) if len(committed.times) else np.inf
    was_due = (falls >= deep * peaks) | (peaks >= COLLECTED_FROM * room)
    # A slight fall beside deep ones counts where falls have shrunk by degrees, as a leak makes
    # them, or where no later one leaves less.
    is_whole, last = falls >= LITTLE * falls.max(), int(falls.argmax())
    for index in range(last + 1, len(falls)):
        is_like = falls[index] >= LITTLE * falls[last] and peaks[index] >= NEAR_LIMIT * peaks[last]
        if is_whole[index] or is_like:
            is_whole[index], last = True, index
    later = np.minimum.accumulate(np.where(is_whole, lows, np.inf)[::-1])[::-1]
    is_whole |= np.isfinite(later) & (lows <= (1 + NOISE) * later)
    return troughs.only(was_due & is_whole & (troughs.times < old.times[-1]))


def _after_young_collections(heap: Points) -> Points:
    """Approximate the old generation by the lowest of several troughs: scrapes miss most lows."""
    times, values = _troughs(heap)[0]
    firsts = np.arange(0, len(times) - POOLED_TROUGHS + 1, POOLED_TROUGHS)
    return Points(times[firsts], np.minimum.reduceat(values, firsts)) if len(firsts) else Points()
