"""Many series end to end in two arrays, so that thousands of short ones cost little."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lowtide.store import codec, columns
from lowtide.types import Ints, Metric, Series, Stat

TIME_BITS = 33  # Sort keys are (series index << TIME_BITS) + time.
_LONG_SERIES = 100  # Samples. Longer ones are quicker to copy one by one than through an index.
Key = tuple[str, Metric, Stat]


@dataclass(frozen=True, slots=True)
class Samples:
    """Each series has at least one sample, and its times rise."""

    keys: tuple[Key, ...]
    lengths: Ints
    times: Ints
    values: Ints

    @classmethod
    def of(cls, series: Iterable[Series]) -> "Samples":
        series = [one for one in series if len(one.times)]
        return cls(
            tuple([(one.replica, one.metric, one.stat) for one in series]),
            np.array([len(one.times) for one in series], np.int64),
            joined([one.times for one in series]),
            joined([one.values for one in series]),
        )

    @classmethod
    def merge(cls, parts: Iterable["Samples"]) -> "Samples":
        """Merge parts, given oldest write first, and sort by key. Later writes win ties in time."""
        parts = [part for part in parts if part.keys]
        if not parts:
            return cls.of([])
        lists = {id(part.keys): part.keys for part in parts}  # Polls and days often share one.
        keys = tuple(sorted(dict.fromkeys(chain.from_iterable(lists.values()))))
        if len(parts) == 1 and keys == parts[0].keys:
            return parts[0]
        number = dict(zip(keys, range(len(keys)), strict=True)).__getitem__
        numbers = {at: np.fromiter(map(number, own), np.int64) for at, own in lists.items()}
        owners = joined([numbers[id(part.keys)] for part in parts])
        times, values = _gathered(parts, owners.argsort(kind="stable"))
        lengths = np.bincount(owners, joined([part.lengths for part in parts])).astype(np.int64)
        falls = times[1:] <= times[:-1]
        falls[lengths.cumsum()[:-1] - 1] = False
        if not falls.any():
            return cls(keys, lengths, times, values)
        cells = (np.arange(len(keys)) << TIME_BITS).repeat(lengths) + times
        order = cells.argsort(kind="stable")
        latest = order[np.diff(cells[order], append=-1) != 0]
        return cls(keys, np.bincount(cells[latest] >> TIME_BITS), times[latest], values[latest])

    @classmethod
    def unpack(cls, packed: codec.Packed) -> tuple["Samples", Any]:
        """Return the samples and the extras that were packed with them."""
        (names, extras), arrays = codec.unpack(packed)
        if packed[0] > 1:
            return cls(_keys(names), *arrays), extras
        keys = msgspec.convert([name[:3] for name in names], tuple[Key, ...])
        return cls(keys, np.array([name[3] for name in names], np.int64), *arrays), extras

    def pack(self) -> bytes:
        packed = [
            columns.counts(self.lengths),
            columns.times(self.times),
            columns.readings(self.values),
        ]
        return codec.pack([codec.pack_list(self.keys), None], packed)

    def pack_quickly(self, extras: Any) -> bytes:
        packed = [columns.quick(one) for one in (self.lengths, self.times, self.values)]
        return codec.pack([codec.pack_list(self.keys, 2000), extras], packed)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def firsts(self) -> Ints:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @property
    def lasts(self) -> Ints:
        return np.asarray(self.lengths.cumsum() - 1)

    def series(self) -> list[Series]:
        times, values = self.times, self.values
        bounds = pairwise([0, *self.lengths.cumsum().tolist()])
        return [
            Series(replica, metric, times[first:stop], values[first:stop], stat)
            for (replica, metric, stat), (first, stop) in zip(self.keys, bounds, strict=True)
        ]

    def where(self, rows: NDArray[np.bool_]) -> "Samples":
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        lengths = np.diff(kept.searchsorted(self.lengths.cumsum()), prepend=0)
        keys = self.keys if lengths.all() else tuple(compress(self.keys, lengths.tolist()))
        return Samples(keys, lengths[lengths > 0], self.times[kept], self.values[kept])

    def between(self, start: int, end: int) -> "Samples":
        if not self.keys or (start <= self.times.min() and self.times.max() <= end):
            return self
        return self.where((self.times >= start) & (self.times <= end))

    def by_metric(self) -> dict[Metric, "Samples"]:
        numbers: dict[Metric, int] = {}
        own = [numbers.setdefault(key[1], len(numbers)) for key in self.keys]
        owners = np.array(own, np.int8).repeat(self.lengths)
        return {metric: self.where(owners == number) for metric, number in numbers.items()}

    def only(self, is_wanted: Callable[[Key], bool]) -> "Samples":
        wanted = list(map(is_wanted, self.keys))
        return self if all(wanted) else self.where(np.array(wanted).repeat(self.lengths))


def cuts(parts: Sequence[Samples], most: int) -> list[int]:
    """The times at which to begin a new piece, so that each has about `most` samples or fewer."""
    total = sum(map(len, parts))
    if total <= most:
        return []
    stride = total // (10 * most) + 1
    times = np.sort(joined([part.times[::stride] for part in parts]))
    every = max(most // stride, 1)
    return sorted(set(times[every::every].tolist()) - {int(times[0])})


def joined(arrays: Sequence[Ints]) -> Ints:
    return np.concatenate(arrays) if arrays else np.empty(0, np.int64)


@lru_cache(maxsize=4)
def _keys(packed: bytes) -> tuple[Key, ...]:
    keys: tuple[Key, ...] = codec.unpack_list(packed, tuple[Key, ...])
    return keys


def _gathered(parts: list[Samples], order: Ints) -> tuple[Ints, Ints]:
    """The times and values of all the parts' series, in that order."""
    if sum(map(len, parts)) > _LONG_SERIES * len(order):
        pieces = [
            (part, slice(*bounds))
            for part in parts
            for bounds in pairwise([0, *part.lengths.cumsum().tolist()])
        ]
        pieces = [pieces[number] for number in order.tolist()]
        return (
            joined([part.times[rows] for part, rows in pieces]),
            joined([part.values[rows] for part, rows in pieces]),
        )
    lengths = joined([part.lengths for part in parts])
    index = (lengths.cumsum()[order] - lengths[order].cumsum()).repeat(lengths[order])
    index += np.arange(len(index))
    return (
        joined([part.times for part in parts])[index],
        joined([part.values for part in parts])[index],
    )
