"""Totals over time, read from blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lowtide.totals.blocks import COLUMNS, FINEST, FINEST_KEPT, LENGTH, STEPS, unpack
from lowtide.totals.members import Members
from lowtide.totals.models import Block
from lowtide.types import Floats, Ints
from lowtide.units import DAY, InputError

MOST_TIMES = 300  # Unless even days are more.
LONGEST_RANGE = 1000 * DAY


@dataclass(frozen=True)
class Grid:
    """The starts of equal intervals."""

    step: int
    times: Ints

    @classmethod
    def of(cls, members: Members, start: int | None, end: int | None, seconds: int) -> "Grid":
        """The part of a range that has totals. It is by default `seconds` up to the newest."""
        if start is not None and end is not None and start > end:
            raise InputError("The end is before the start.")
        if not members.workloads:
            return cls(FINEST, np.empty(0, np.int64))
        end = members.edge - 1 if end is None else min(end, members.edge - 1)
        start = max(end - seconds if start is None else start, int(members.counted_from.max()))
        if end - start > LONGEST_RANGE:
            raise InputError(f"A range can be up to {LONGEST_RANGE // DAY:,} days long.")
        steps = STEPS if start >= members.edge - FINEST_KEPT else STEPS[1:]
        step = next((one for one in steps if end - start <= one * MOST_TIMES), STEPS[-1])
        return cls(step, np.arange(start - start % step, end + 1 if start <= end else 0, step))


def means_of_each(
    members: Members, step: int, times: Ints, columns: Sequence[int]
) -> Iterator[Floats]:
    """By column, workload and time, for one block's part of the rising `times` after another.

    The first and the last interval are the means of the part that has been collected.
    """
    for start in np.unique(times - times % (step * LENGTH)).tolist():
        own = times[(times >= start) & (times < start + step * LENGTH)]
        means = _read(members, step, start, columns)[:, :, (own - start) // step]
        ends = np.minimum(own + step, members.edge)
        if len(behind := np.flatnonzero((members.until < ends[-1]) & members.now.any(axis=0))):
            seconds = np.maximum(ends - np.maximum(own, members.until[behind, None]), 0)
            means[:, behind] += members.now[columns][:, behind, None] * (seconds / step)
        for index in np.flatnonzero((own < members.counted_from.max()) | (ends < own + step)):
            collected = ends[index] - np.maximum(own[index], members.counted_from)
            means[:, :, index] *= step / np.maximum(collected, 1)
        yield means


def sums_by_group(members: Members, groups: Ints, grid: Grid, columns: Sequence[int]) -> Floats:
    """By column, group and time. `groups` has each workload's, numbered from 0 with none missed."""
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    parts = [
        np.add.reduceat(means[:, order], firsts, axis=1)
        for means in means_of_each(members, grid.step, grid.times, columns)
    ]
    return np.concatenate([np.empty((len(columns), len(firsts), 0)), *parts], axis=2)


def known(sizes: Floats) -> list[int | None]:
    """No samples add up to zero, which is no size."""
    return [size or None for size in np.rint(sizes).astype(np.int64).tolist()]


def _read(members: Members, step: int, start: int, columns: Sequence[int]) -> Floats:
    blocks = Block.of(members.organization).filter(step=step, start=start)
    chosen = blocks.filter(workload__in=members.chosen.values("pk"))
    rows = list(chosen.values_list("workload", *(COLUMNS[column] for column in columns)))
    means = np.zeros((len(columns), len(members.ids), LENGTH))
    if rows:
        ids, *packed = zip(*rows, strict=True)
        is_member = np.isin(ids, members.ids)
        index = members.ids.searchsorted(ids)[is_member]
        for column, values in zip(means, packed, strict=True):
            column[index] = unpack(values)[is_member]
    return means
