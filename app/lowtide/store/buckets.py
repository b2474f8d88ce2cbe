"""Samples summed up per replica and interval: the hourly rollups, and what charts draw."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lowtide.store import codec
from lowtide.types import History, Ints, Metric, Series, WorkloadKey


@dataclass(frozen=True)
class Buckets:
    """Columns with a row for each replica and interval that has samples."""

    names: list[str]
    replica: Ints  # An index into `names`.
    times: Ints  # The interval's start.
    low: Ints
    high: Ints
    total: Ints
    count: Ints

    @classmethod
    def of_series(cls, series: list[Series], metric: Metric) -> "Buckets":
        """A row for each sample, unsorted. Maxima, where they are apart, count only as highs."""
        history = History(WorkloadKey(), series)
        levels, peaks = history.levels(metric), history.peaks(metric)
        names = list(levels)
        parts = [(index, levels[name], 1) for index, name in enumerate(names)]
        parts += [(i, peaks[n], 0) for i, n in enumerate(names) if peaks[n] is not levels[n]]
        lengths = [len(one.times) for _, one, _ in parts]
        replica = np.repeat(np.array([index for index, _, _ in parts], np.int64), lengths)
        count = np.repeat(np.array([weight for _, _, weight in parts], np.int64), lengths)
        times = _joined([one.times for _, one, _ in parts])
        values = _joined([one.values for _, one, _ in parts])
        return cls(names, replica, times, values, values, values * count, count)

    @classmethod
    def join(cls, parts: Sequence["Buckets"]) -> "Buckets":
        names = sorted({name for part in parts for name in part.names})
        index = {name: position for position, name in enumerate(names)}
        replica = [
            np.array([index[name] for name in part.names], np.int64)[part.replica] for part in parts
        ]
        columns = (_joined([part.columns[n] for part in parts]) for n in range(1, 6))
        return cls(names, _joined(replica), *columns)

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Buckets":
        names, columns = codec.unpack(packed)
        return cls(names, *columns)

    def pack(self) -> bytes:
        return codec.pack(self.names, self.columns)

    @property
    def columns(self) -> tuple[Ints, ...]:
        return self.replica, self.times, self.low, self.high, self.total, self.count

    @property
    def cells(self) -> Ints:
        """A number for each row that orders rows by replica, then time."""
        return (self.replica << 33) + self.times

    def runs(self) -> list[tuple[int, int]]:
        """For each replica, its first row and the row after its last."""
        firsts = np.flatnonzero(np.diff(self.replica, prepend=-1)).tolist()
        return list(pairwise([*firsts, len(self.times)]))

    def where(self, rows: NDArray[np.bool_] | Ints) -> "Buckets":
        return Buckets(self.names, *(column[rows] for column in self.columns))

    def of(self, replicas: Collection[str]) -> "Buckets":
        return self.where(np.array([name in replicas for name in self.names], bool)[self.replica])

    def every(self, seconds: int) -> "Buckets":
        """Summed up into intervals of this length, in order of replica and time."""
        return self.regroup(self.replica, self.times - self.times % seconds)

    def pooled(self, times: Ints) -> "Buckets":
        """All replicas together, summed up by the time given for each row."""
        return self.regroup(np.zeros_like(self.replica), times)

    def regroup(self, replica: Ints, times: Ints) -> "Buckets":
        if not len(times):
            return self
        rows = Buckets(self.names, replica, times, *self.columns[2:])
        rows = rows.where(np.argsort(rows.cells, kind="stable"))
        starts = np.flatnonzero(np.diff(rows.cells, prepend=-1))
        return Buckets(
            self.names,
            rows.replica[starts],
            rows.times[starts],
            np.minimum.reduceat(rows.low, starts),
            np.maximum.reduceat(rows.high, starts),
            np.add.reduceat(rows.total, starts),
            np.add.reduceat(rows.count, starts),
        )


def _joined(arrays: list[Ints]) -> Ints:
    return np.concatenate(arrays) if arrays else np.empty(0, np.int64)
