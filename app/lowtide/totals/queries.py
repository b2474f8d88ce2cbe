"""Totals over time, read from blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import psycopg
from django.db import connection
from django.db.models import QuerySet
from numpy.typing import NDArray

from lowtide.totals.blocks import COLUMNS, FINEST, FINEST_KEPT, LENGTH, STEPS, ZEROS, unpack
from lowtide.totals.members import SummedWorkloads
from lowtide.totals.models import Block
from lowtide.types import Floats, Ints
from lowtide.units import DAY, InputError

MOST_TIMES = 200  # Exceeded only when the step is already a day.
LONGEST_RANGE = 1000 * DAY


@dataclass(frozen=True)
class Grid:
    """The rising starts of intervals of one length."""

    step: int
    times: Ints

    @classmethod
    def of(
        cls, members: SummedWorkloads, start: int | None, end: int | None, seconds: int
    ) -> "Grid":
        """Cover the part of a range that has totals, by default the newest `seconds`."""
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


def sums_by_group(members: SummedWorkloads, groups: Ints, grid: Grid, columns: list[int]) -> Floats:
    """By column, group and time. `groups` has each workload's number, from 0.

    The first and the last interval are the means of the part that has been collected.
    """
    step, times = grid.step, grid.times
    sums = np.zeros((len(columns), groups.max(initial=-1) + 1, len(times)))
    if not len(times):
        return sums
    ends = np.minimum(times + step, members.edge)
    first_weights = (ends[0] - times[0]) / np.maximum(
        ends[0] - np.maximum(times[0], members.counted_from), 1
    )
    starts = times - times % (step * LENGTH)
    for start in np.unique(starts).tolist():
        own = np.flatnonzero(starts == start)
        wanted = (times[own] - start) // step
        for into, (whose, means) in zip(sums, _read(members, step, start, columns), strict=True):
            if start == starts[0]:
                means[:, wanted[0]] *= first_weights[whose]
            order = np.argsort(groups[whose], kind="stable")
            numbers, firsts = np.unique(groups[whose][order], return_index=True)
            ordered = means.T[wanted][:, order]
            into[np.ix_(numbers, own)] = np.add.reduceat(ordered, firsts, axis=1, dtype=float).T
    # Extend each workload's newest totals to the edge, or those refreshed earlier would drop out.
    own = np.flatnonzero(members.held_until > members.until)
    since, until, held = members.until[own], members.held_until[own], members.held[columns][:, own]
    for index in np.flatnonzero(ends > since.min(initial=members.edge)):
        seconds = np.maximum(np.minimum(ends[index], until) - np.maximum(times[index], since), 0)
        shares = seconds / step * (1 if index else first_weights[own])
        for into, latest in zip(sums, held, strict=True):
            into[:, index] += np.bincount(groups[own], latest * shares, len(into))
    sums[:, :, -1] *= step / (ends[-1] - times[-1])
    return sums


def known(sizes: Floats) -> list[int | None]:
    """Round sizes to bytes. Zero means no samples, so it becomes None."""
    return [round(size) or None for size in sizes.tolist()]


def _read(
    members: SummedWorkloads, step: int, start: int, columns: list[int]
) -> Iterator[tuple[Ints, NDArray[np.float32]]]:
    """For each column, the members that have any of it in one block, and their means."""
    blocks = Block.of(members.organization).filter(step=step, start=start)
    chosen = blocks.filter(workload__in=members.chosen.values("pk"))
    found = chosen.values_list("workload", *(COLUMNS[column] for column in columns))
    positions = members.positions
    rows = [row for row in _in_binary(found) if row[0] in positions]
    whose = np.array([positions[row[0]] for row in rows], np.int64)
    for column in range(1, len(columns) + 1):
        packed = [row[column] for row in rows]
        is_filled = [one != ZEROS for one in packed]
        yield whose[np.array(is_filled, bool)], unpack(compress(packed, is_filled))


def _in_binary(rows: QuerySet[Block, tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Django has PostgreSQL send bytes as hexadecimal text, which takes half as long again."""
    if connection.vendor != "postgresql":
        return list(rows)
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(*rows.query.sql_with_params(), binary=True).fetchall()
