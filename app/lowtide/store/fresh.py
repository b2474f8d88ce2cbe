"""Writes land as one packed row per workload, and wait there for compaction."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from django.db import connection, transaction

from lowtide.fleet.models import Source, Workload
from lowtide.store import codec
from lowtide.store.samples import Samples, cuts
from lowtide.store.sql import IF_SMALL, marks, select
from lowtide.types import Event, EventKind, History, Release, Span
from lowtide.units import LAST_TIME

MAX_WEIGHT = 2_000_000  # The most to unpack at once, counted in samples of 16 bytes.
MAX_ROWS = 500
ROW_SAMPLES = 500_000  # A larger write becomes several rows.
SERIES_WEIGHT, SPAN_WEIGHT = 5, 20

# For a poll of thousands of workloads, this takes half the time of `bulk_create`.
_INSERT = """
    INSERT INTO store_fresh (organization_id, source_id, workload_id, start, "end", weight, packed)
    VALUES (%s, %s, %s, %s, %s, %s, %s)
"""
_COLUMNS = 'weight, id, source_id, start, "end"'


class Write(NamedTuple):
    pk: int
    source_id: int
    start: int
    end: int
    samples: Samples
    spans: list[Span]
    events: list[Event]
    releases: list[Release]


def write(source: Source, histories: Iterable[tuple[int, History]]) -> None:
    """Store each (workload id, history). Writing anything again is harmless."""
    rows, owner = [], (source.organization_id, source.pk)
    for workload_id, history in histories:
        samples = Samples.of(history.series)
        if edges := cuts([samples], ROW_SAMPLES):
            for start, stop in pairwise([0, *edges]):
                piece = samples.between(start, stop - 1)
                rows.append((*owner, workload_id, *_row(piece, History(history.key))))
            samples = samples.between(edges[-1], LAST_TIME)
        if samples.keys or history.spans or history.events or history.releases:
            rows.append((*owner, workload_id, *_row(samples, history)))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(_INSERT, rows)


def oldest(workload: Workload) -> tuple[list[Write], bool]:
    """Return as many of the oldest writes as fit in memory, and whether there are more."""
    listed, fitting = _list(workload)
    return _unpack(workload, listed[:fitting]), fitting < len(listed)


def between(workload: Workload, start: int, end: int) -> list[Write] | None:
    """The writes that reach into the range, oldest first. None if they do not fit in memory."""
    listed, fitting = _list(workload, 'AND "end" >= %s AND start <= %s', start, end)
    return None if fitting < len(listed) else _unpack(workload, listed)


def _list(workload: Workload, where: str = "", *params: int) -> tuple[list[tuple[Any, ...]], int]:
    rest = f"{where} ORDER BY id LIMIT {MAX_ROWS + 1}"
    listed = select(workload, "store_fresh", f"{_COLUMNS}, {IF_SMALL}", rest, *params)
    weights = list(accumulate(row[0] for row in listed[:MAX_ROWS]))
    return listed, max(bisect_right(weights, MAX_WEIGHT), 1)


def _unpack(workload: Workload, listed: list[tuple[Any, ...]]) -> list[Write]:
    # Large rows are listed without their data. Refetch all, in case some were just compacted.
    if any(row[-1] is None for row in listed):
        ids = [row[1] for row in listed]
        rest = f"AND id IN {marks(ids)} ORDER BY id"
        listed = select(workload, "store_fresh", f"{_COLUMNS}, packed", rest, *ids)
    return [_unpacked(*row[1:]) for row in listed]


def _row(samples: Samples, history: History) -> tuple[int, int, int, bytes]:
    times = [
        *((int(samples.times.min()), int(samples.times.max())) if samples.keys else ()),
        *(time for span in history.spans for time in (span.start, span.end)),
        *(event.at for event in history.events),
    ] or [release.at for release in history.releases]
    extras = codec.pack_list([history.spans, history.events, history.releases], 2000)
    weight = len(samples) + SERIES_WEIGHT * len(samples.keys)
    weight += SPAN_WEIGHT * (len(history.spans) + len(history.events))
    return min(times), max(times), weight, samples.pack_quickly(extras)


def _unpacked(pk: int, source_id: int, start: int, end: int, packed: codec.Packed) -> Write:
    samples, extras = Samples.unpack(packed)
    spans, events, releases = extras if packed[0] == 1 else codec.unpack_list(extras)
    return Write(
        pk,
        source_id,
        start,
        end,
        samples,
        [Span(*span) for span in spans],
        [Event(at, EventKind(kind), replica, detail) for at, kind, replica, detail in events],
        [Release(**release) for release in releases],
    )


def oldest_waiting(workload: Workload) -> int | None:
    """The earliest time in the writes that have not been compacted."""
    oldest: int | None = select(workload, "store_fresh", "min(start)")[0][0]
    return oldest
