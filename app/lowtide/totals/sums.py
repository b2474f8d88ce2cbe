"""Sums one workload's readings over its replicas, weighted by time."""

import numpy as np

from lowtide.analysis.model.lives import SHORTEST_GAP
from lowtide.ingest.retirement import GONE_SECONDS
from lowtide.totals.blocks import REQUESTED, UNSEEN, USED, Means
from lowtide.totals.readings import Readings
from lowtide.types import Floats, Ints

Gaps = tuple[Ints, Ints]  # Their starts and ends.
READINGS_AT_ONCE = 5000  # One sparse reading can cover hundreds of intervals.
NO_GAPS: Gaps = (np.empty(0, np.int64), np.empty(0, np.int64))


def outages(readings: Readings) -> Gaps:
    """Find gaps in samples that a replica outlived, or after which the workload soon returned."""
    order = np.argsort(readings.start, kind="stable")
    starts, ends = np.maximum.accumulate(readings.end[order])[:-1], readings.start[order][1:]
    found = np.flatnonzero(ends - starts > SHORTEST_GAP)
    starts, ends = starts[found], ends[found]
    firsts = np.flatnonzero(np.diff(readings.replica, prepend=-1))
    born, died = np.sort(readings.start[firsts]), np.sort(readings.end[firsts - 1])
    ran_on = born.searchsorted(starts) > died.searchsorted(ends)
    kept = ran_on | (ends - starts <= GONE_SECONDS)
    return starts[kept], ends[kept]


def add_up(readings: Readings, gaps: Gaps, into: Means) -> Means:
    """Fill `into` with sums over replicas. Means skip outages, and requests last through them."""
    rows, sums = (
        np.flatnonzero(readings.end > into.start),
        np.zeros_like(into.values[:UNSEEN], float),
    )
    for first in range(0, len(rows), READINGS_AT_ONCE):
        some = Readings(*(column[rows[first : first + READINGS_AT_ONCE]] for column in readings))
        sums += _integrals(into, some.start, some.end, _amounts(some))
    (missed,) = _integrals(into, *gaps, [np.ones(len(gaps[0]))])
    seen = into.step - missed
    into.values[:UNSEEN] = sums / np.maximum(seen, 1)
    last_seen = np.maximum.accumulate(np.where(sums[USED] > 0, np.arange(len(seen)), 0))
    into.values[UNSEEN] = np.where(seen > 0, 0, into.values[USED, last_seen])
    into.values[REQUESTED, seen == 0] = into.values[REQUESTED, last_seen[seen == 0]]
    return into


def mean_between(readings: Readings, start: int, end: int) -> list[float]:
    """Return the mean totals over a range, in the order of COLUMNS."""
    readings = Readings(*(column[readings.end > start] for column in readings))
    seconds = np.minimum(readings.end, end) - np.maximum(readings.start, start)
    return [float(amount @ seconds) / (end - start) for amount in _amounts(readings)]


def _amounts(readings: Readings) -> list[Floats]:
    used, requested = readings.used.astype(float), readings.requested.astype(float)
    return [used, requested, used * (requested == 0), np.ones(len(used))]


def _integrals(grid: Means, start: Ints, end: Ints, amounts: list[Floats]) -> Floats:
    """Each amount times the seconds for which it held, in each of the grid's intervals."""
    step, count = grid.step, grid.values.shape[1]
    start, end = (np.clip(times - grid.start, 0, count * step) for times in (start, end))
    first = start // step
    pieces = np.where(end > start, (end - 1) // step - first + 1, 0)
    whose = np.repeat(np.arange(len(start)), pieces)
    index = np.arange(len(whose)) + (first + pieces - pieces.cumsum())[whose]
    seconds = np.minimum(end[whose], (index + 1) * step) - np.maximum(start[whose], index * step)
    return np.array([np.bincount(index, one[whose] * seconds, count) for one in amounts], float)
