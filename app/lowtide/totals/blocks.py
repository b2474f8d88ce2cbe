"""The layout of stored totals: the same means at several steps, so that any range is few rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, MINUTE

FINEST = 10 * MINUTE
STEPS = (FINEST, HOUR, 4 * HOUR, DAY)
FINEST_KEPT = 2 * DAY  # Before a workload's newest sample.
LENGTH = 96  # Intervals in a block. A row stays under the 2 kB at which PostgreSQL compresses.
COLUMNS = ("used", "requested", "unrequested", "replicas", "unseen")
USED, REQUESTED, UNREQUESTED, REPLICAS, UNSEEN = range(len(COLUMNS))
_NUMBER = np.dtype("<f4")
ZEROS = bytes(_NUMBER.itemsize)

Packed = tuple[bytes, ...]


@dataclass(frozen=True)
class Means:
    """A row for each of COLUMNS, over a whole number of blocks. Zero stands for no samples."""

    step: int
    start: int
    values: Floats

    @classmethod
    def empty(cls, step: int, since: int, until: int) -> "Means":
        starts = block_starts(step, since, until)
        return cls(step, starts[0], np.zeros((len(COLUMNS), len(starts) * LENGTH)))

    @property
    def times(self) -> Ints:
        return self.start + self.step * np.arange(self.values.shape[1])

    def fill(self, blocks: Iterable[tuple[int, Packed]]) -> None:
        for start, packed in blocks:
            if 0 <= (first := (start - self.start) // self.step) < self.values.shape[1]:
                self.values[:, first : first + LENGTH] = unpack(packed)

    def blocks(self) -> Iterator[tuple[int, Packed]]:
        """Yield the start and packed columns of each non-empty block. A constant is one number."""
        blocks = self.values.astype(_NUMBER).reshape(len(COLUMNS), -1, LENGTH).swapaxes(0, 1)
        lengths = np.where((blocks == blocks[:, :, :1]).all(axis=2), 1, LENGTH).tolist()
        for index in np.flatnonzero(blocks.any(axis=(1, 2))).tolist():
            columns = zip(blocks[index], lengths[index], strict=True)
            packed = tuple(column[:length].tobytes() for column, length in columns)
            yield self.start + index * LENGTH * self.step, packed

    def every(self, step: int) -> "Means":
        """Resample to a longer step, averaging over the intervals that had no outage."""
        longer = Means.empty(step, self.start, int(self.times[-1]) + 1)
        index, count = (self.times - longer.start) // step, longer.values.shape[1]
        sums = np.array([np.bincount(index, column, count) for column in self.values])
        seen = step // self.step - np.bincount(index, self.values[UNSEEN] > 0, count)
        longer.values[:] = sums / np.maximum(seen, 1)
        # Requests last through outages.
        longer.values[REQUESTED] = sums[REQUESTED] * self.step / step
        longer.values[UNSEEN] = np.where(seen, 0, sums[UNSEEN] * self.step / step)
        return longer


def block_starts(step: int, since: int, until: int) -> range:
    return range(since - since % (step * LENGTH), until, step * LENGTH)


def unpack(columns: Iterable[bytes]) -> NDArray[np.float32]:
    """Decode packed columns into one array row each."""
    whole = [one * LENGTH if len(one) == _NUMBER.itemsize else one for one in columns]
    return np.frombuffer(bytearray().join(whole), _NUMBER).reshape(-1, LENGTH)
