"""Samples aggregated per replica and interval, for hourly rollups and charts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, pairwise

import numpy as np
from numpy.typing import NDArray

from lowtide.store import codec, columns
from lowtide.store.samples import TIME_BITS, Samples, joined
from lowtide.types import History, Ints, WorkloadKey

_TOO_LARGE = 2.0**63 * (1 - 1e-9)  # The largest int64, less a margin for float rounding.


@dataclass(frozen=True)
class Buckets:
    """Columns with a row for each replica and interval that has samples."""

    names: list[str]  # Sorted.
    replica: Ints  # An index into `names`.
    times: Ints  # The interval's start.
    low: Ints
    high: Ints
    total: Ints  # Holds Python integers (dtype object) where int64 would overflow.
    count: Ints

    @classmethod
    def of_samples(cls, samples: Samples) -> "Buckets":
        """Make a row for each sample of one metric.

        A separate series of maxima gets a count of 0, so that it does not affect the mean.
        """
        names = [key[0] for key in samples.keys]
        if len(set(names)) == len(names):
            replica, values = np.arange(len(names)).repeat(samples.lengths), samples.values
            return cls(names, replica, samples.times, values, values, values, np.ones_like(values))
        history, metric = History(WorkloadKey(), samples.series()), samples.keys[0][1]
        levels, peaks = history.levels(metric), history.peaks(metric)
        names = list(levels)
        parts = [(index, levels[name], 1) for index, name in enumerate(names)]
        parts += [(i, peaks[n], 0) for i, n in enumerate(names) if peaks[n] is not levels[n]]
        lengths = [len(one.times) for _, one, _ in parts]
        replica = np.repeat(np.array([index for index, _, _ in parts], np.int64), lengths)
        count = np.repeat(np.array([weight for _, _, weight in parts], np.int64), lengths)
        times = joined([one.times for _, one, _ in parts])
        values = joined([one.values for _, one, _ in parts])
        return cls(names, replica, times, values, values, values * count, count)

    @classmethod
    def join(cls, parts: Sequence["Buckets"]) -> "Buckets":
        if len(parts) == 1:
            return parts[0]
        names = sorted(dict.fromkeys(chain.from_iterable(part.names for part in parts)))
        index = dict(zip(names, range(len(names)), strict=True)).__getitem__
        replica = [
            part.replica
            if part.names == names
            else np.fromiter(map(index, part.names), np.int64)[part.replica]
            for part in parts
        ]
        rest = zip(*(part.columns[1:] for part in parts), strict=True) if parts else [()] * 5
        return cls(names, joined(replica), *map(joined, rest))

    @classmethod
    def unpack(cls, packed: codec.Packed) -> "Buckets":
        names, arrays = codec.unpack(packed)
        if packed[0] == 1:
            return cls(names, *arrays)._unwrapped()
        lengths, times, count, low, spread, above, *wraps = arrays
        total = low * count + above
        if wraps:
            total = total.astype(object) + (wraps[0].astype(object) << 64)
        replica = np.arange(len(lengths)).repeat(lengths)
        return cls(codec.unpack_list(names), replica, times, low, low + spread, total, count)

    def pack(self) -> bytes:
        """Rows must be in order of replica."""
        total, wraps = self.total, []
        if total.dtype == object:
            wraps = [((total + 2**63) >> 64).astype(np.int64)]
            total = ((total + 2**63) % 2**64 - 2**63).astype(np.int64)
        packed = [
            columns.counts(np.bincount(self.replica, minlength=len(self.names))),
            columns.times(self.times),
            columns.counts(self.count),
            *map(columns.sizes, (self.low, self.high - self.low, total - self.low * self.count)),
            *map(columns.counts, wraps),
        ]
        return codec.pack(codec.pack_list(self.names), packed)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def columns(self) -> tuple[Ints, ...]:
        return self.replica, self.times, self.low, self.high, self.total, self.count

    @property
    def cells(self) -> Ints:
        """A number for each row that orders rows by replica, then time."""
        return (self.replica << TIME_BITS) + self.times

    @property
    def means(self) -> Ints:
        return np.asarray(self.total // self.count, np.int64)

    def runs(self) -> list[tuple[int, int]]:
        """For each replica, its first row and the row after its last."""
        return list(pairwise([*_starts(self.replica).tolist(), len(self)]))

    def where(self, rows: NDArray[np.bool_] | Ints) -> "Buckets":
        if rows.dtype == bool and rows.all():
            return self
        return Buckets(self.names, *[column[rows] for column in self.columns])

    def between(self, start: int, end: int) -> "Buckets":
        return self.where((self.times >= start) & (self.times <= end))

    def of(self, replicas: Collection[str]) -> "Buckets":
        return self.where(np.array([name in replicas for name in self.names], bool)[self.replica])

    def trimmed(self) -> "Buckets":
        """Drop the names that have no row."""
        has_rows = np.bincount(self.replica, minlength=len(self.names)) > 0
        if has_rows.all():
            return self
        names = list(compress(self.names, has_rows.tolist()))
        return Buckets(names, (has_rows.cumsum() - 1)[self.replica], *self.columns[1:])

    def every(self, seconds: int) -> "Buckets":
        """Aggregate into intervals of this length, in order of replica and time."""
        return self.regroup(self.replica, self.times // seconds * seconds)

    def pooled(self, times: Ints, name: str = "") -> "Buckets":
        """Aggregate all replicas as one, grouped by the time given for each row."""
        return Buckets([name], *self.regroup(np.zeros_like(self.replica), times).columns)

    def regroup(self, replica: Ints, times: Ints) -> "Buckets":
        if not len(times):
            return self
        rows = Buckets(self.names, replica, times, *self.columns[2:])
        cells = rows.cells
        if (cells[1:] < cells[:-1]).any():
            order = cells.argsort(kind="stable")
            rows, cells = rows.where(order), cells[order]
        if len(starts := _starts(cells)) == len(cells):
            return rows
        high, count = np.maximum.reduceat(rows.high, starts), np.add.reduceat(rows.count, starts)
        may_overflow = (high * count.astype(float)).max() >= _TOO_LARGE
        total = np.add.reduceat(rows.total.astype(object) if may_overflow else rows.total, starts)
        low = np.minimum.reduceat(rows.low, starts)
        return Buckets(
            self.names, rows.replica[starts], rows.times[starts], low, high, total, count
        )

    def or_stored(self, stored: "Buckets") -> "Buckets":
        """Merge with a stored rollup, whose hour wins if it has more samples (since expired)."""
        both = Buckets.join([stored, self])
        cells = both.cells
        order = cells.argsort(kind="stable")
        twice = np.flatnonzero(cells[order[1:]] == cells[order[:-1]])
        is_new_better = both.count[order[twice + 1]] >= both.count[order[twice]]
        return both.where(np.delete(order, twice + 1 - is_new_better))

    def _unwrapped(self) -> "Buckets":
        """Repair sums that overflowed in format 1, choosing the candidate nearest the midrange."""
        if (self.high * self.count.astype(float)).max(initial=0) < _TOO_LARGE:
            return self
        low, high, total, count = (column.astype(object) for column in self.columns[2:])
        wraps = ((low + high) * count // 2 - total + 2**63) >> 64
        return replace(self, total=total + (wraps << 64))


def _starts(numbers: Ints) -> Ints:
    """Where each run of equal numbers begins."""
    is_new = np.ones(len(numbers), bool)
    np.not_equal(numbers[1:], numbers[:-1], out=is_new[1:])
    return is_new.nonzero()[0]
