"""Many replicas' samples in a few arrays, so that 40,000 short runs cost what one long one does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from lowtide.analysis.robust import Flags
from lowtide.types import Ints, Series

BATCH_SAMPLES = 32_768  # Few enough for the CPU's cache.
LONG_SERIES = 4096  # A series this long is not batched: copying would cost more than it saves.
_NOTHING = np.empty(0, np.int64)


class Sampled(Protocol):
    @property
    def times(self) -> Ints: ...
    @property
    def values(self) -> Ints: ...


class SeriesBatch(NamedTuple):
    """The samples of some series, end to end."""

    part: slice  # Which series.
    edges: Ints  # Where each begins, and where the last ends.
    times: Ints
    values: Ints

    def each(self, per_series: Ints) -> Ints:
        """For each sample, its series' entry. With one series, that entry alone."""
        own = per_series[self.part]
        return own if len(own) == 1 else own.repeat(self.edges[1:] - self.edges[:-1])

    def split(self, breaks: Flags) -> Ints:
        """Where each run of samples begins. `breaks` is for all but the first sample."""
        begins = np.empty(len(self.times), bool)
        begins[1:] = breaks
        begins[self.edges[:-1]] = True
        return begins.nonzero()[0]

    def groups(self, keys: Ints) -> Ints:
        """Where each run of one series' samples with one key begins."""
        return self.split(keys[1:] != keys[:-1])

    def owners(self, indexes: Ints) -> Ints:
        """The number of the series that each of these samples is in."""
        return np.asarray(self.edges.searchsorted(indexes, "right") + (self.part.start - 1))


def batches(series: Sequence[Sampled]) -> Iterator[SeriesBatch]:
    """Concatenate short series into batches. No series may be empty."""
    times, values = [one.times for one in series], [one.values for one in series]
    edges = np.cumsum([0, *map(len, times)])
    is_long, number = np.diff(edges) >= LONG_SERIES, edges[:-1] // BATCH_SAMPLES
    is_apart = is_long[1:] | is_long[:-1] | (number[1:] != number[:-1])
    firsts = [0, *(np.flatnonzero(is_apart) + 1).tolist()] if series else []
    for first, stop in pairwise([*firsts, len(series)]):
        part, own = slice(first, stop), edges[first : stop + 1] - edges[first]
        if stop - first == 1:
            yield SeriesBatch(part, own, times[first], values[first])
        else:
            yield SeriesBatch(part, own, np.concatenate(times[part]), np.concatenate(values[part]))


def joined(parts: Iterable[Ints]) -> Ints:
    return np.concatenate([_NOTHING, *parts])


class MetricSamples(tuple[Series, ...]):
    """Series of one metric, none of them empty. Arrays have an entry for each series."""

    @cached_property
    def batches(self) -> list[SeriesBatch]:
        return list(batches(self))

    @cached_property
    def replicas(self) -> tuple[str, ...]:
        return tuple(one.replica for one in self)

    @cached_property
    def starts(self) -> Ints:
        return joined(one.times[one.edges[:-1]] for one in self.batches)

    @cached_property
    def ends(self) -> Ints:
        return joined(one.times[one.edges[1:] - 1] for one in self.batches)

    @cached_property
    def counts(self) -> Ints:
        return joined(one.edges[1:] - one.edges[:-1] for one in self.batches)

    @cached_property
    def peaks(self) -> Ints:
        return joined(np.maximum.reduceat(one.values, one.edges[:-1]) for one in self.batches)

    @cached_property
    def zeros(self) -> int:
        return sum(int(np.count_nonzero(one.values <= 0)) for one in self.batches)

    def without_zeros(self) -> "MetricSamples":
        """Drop zeros, which are missing readings of memory."""
        if not self.zeros:
            return self
        kept = (one if one.values.min() > 0 else _only(one, one.values > 0) for one in self)
        return MetricSamples(one for one in kept if len(one.times))

    def since(self, start: int) -> "MetricSamples":
        if start <= self.starts.min(initial=start):
            return self
        kept = (self[number] for number in np.flatnonzero(self.ends >= start).tolist())
        return MetricSamples(
            one if one.times[0] >= start else _only(one, slice(one.times.searchsorted(start), None))
            for one in kept
        )

    def peak_between(self, start: int, end: int) -> int:
        """The highest value between two times; 0 if there is no sample."""
        is_inside = (start <= self.starts) & (self.ends <= end)
        peak = int(self.peaks[is_inside].max(initial=0))
        may_be_higher = (self.starts <= end) & (start <= self.ends) & (self.peaks > peak)
        for number in np.flatnonzero(may_be_higher).tolist():
            one = self[number]
            peak = int(one.values[within(one.times, start, end)].max(initial=peak))
        return peak


def within(times: Ints, start: int, end: int) -> slice:
    return slice(times.searchsorted(start), times.searchsorted(end + 1))


def _only(series: Series, kept: Flags | slice) -> Series:
    return replace(series, times=series.times[kept], values=series.values[kept])
