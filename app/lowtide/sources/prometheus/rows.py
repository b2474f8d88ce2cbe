"""The series that a query returns."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from lowtide.types import Ints, Metric, tidy

LARGEST_VALUE = 2**62  # What a cgroup reports for "no limit" is above this.

Key = TypeVar("Key", bound=Hashable)


class Row(NamedTuple):
    """One series of a reply, with its values rounded."""

    labels: dict[str, str]
    times: Ints
    values: Ints

    @classmethod
    def of(cls, labels: dict[str, str]) -> "Row":
        return cls(labels, np.empty(0, np.int64), np.empty(0, np.int64))

    def label(self, *names: str) -> str:
        """The first of these labels that is set."""
        return next(filter(None, map(self.labels.get, names)), "")

    def points(self) -> list[tuple[int, int]]:
        return list(zip(self.times.tolist(), self.values.tolist(), strict=True))

    def between(self, start: int, end: int) -> "Row":
        first, last = self.times.searchsorted((start, end + 1))
        return Row(self.labels, self.times[first:last], self.values[first:last])


def merge(rows: list[Row]) -> Row:
    """One series from pieces or copies of it. Copies are never added up."""
    times = np.concatenate([row.times for row in rows])
    return Row(rows[0].labels, *tidy(times, np.concatenate([row.values for row in rows])))


def total(rows: list[Row]) -> Row:
    """The sum at each time, of the series that have a value then."""
    times, index = np.unique(np.concatenate([row.times for row in rows]), return_inverse=True)
    sums = np.bincount(index, np.concatenate([row.values for row in rows]))
    return Row({}, times, np.minimum(sums, LARGEST_VALUE).astype(np.int64))


def group(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def group_usage(
    usage: dict[Metric, list[Row]], key: Callable[[Row], Key]
) -> dict[Key, dict[Metric, list[Row]]]:
    groups: dict[Key, dict[Metric, list[Row]]] = {}
    for metric, rows in usage.items():
        for found, same in group(rows, key).items():
            groups.setdefault(found, {})[metric] = same
    return groups
