"""Lists chunks and rollups, and goes through them a bounded slice of time after another."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import BinaryField
from django.db.models.expressions import RawSQL

from lowtide.fleet.models import Workload
from lowtide.store.buckets import Buckets
from lowtide.store.models import Chunk, Rollup
from lowtide.store.samples import Samples
from lowtide.types import Metric
from lowtide.units import DAY, HOUR

CHUNK_SAMPLES = 500_000  # At most so many are packed again to add one.
SMALL_CHUNK = 600  # Samples. So few are summed up as quickly as their rollup would be unpacked.
SLICE_SAMPLES = 1_000_000
SLICE_ROLLUP_ROWS = 100_000
# Small rows come with their listing, which saves a query. Large ones are fetched one at a time.
IF_SMALL = RawSQL("CASE WHEN length(packed) <= 50000 THEN packed END", (), BinaryField())


class ChunkRow(NamedTuple):
    source_id: int
    metric: str
    start: int
    end: int
    samples: int
    packed: bytes | None

    def unpack(self, workload: Workload) -> Samples:
        if self.packed is not None:
            return Samples.unpack(self.packed)[0]
        # By its times, since a compaction may have split it since it was listed.
        rows = Chunk.on(workload).filter(
            day=self.start // DAY,
            metric=self.metric,
            source=self.source_id,
            first__range=(self.start % DAY, self.end % DAY),
        )
        pieces = rows.order_by("first").values_list("packed", flat=True)
        return Samples.merge(Samples.unpack(packed)[0] for packed in pieces)


def list_chunks(workload: Workload, **filters: Any) -> list[ChunkRow]:
    """In order of metric and time."""
    rows = Chunk.on(workload).filter(**filters)
    found = rows.values_list("source", "metric", "day", "first", "last", "samples", IF_SMALL)
    listed = [
        ChunkRow(source_id, metric, day * DAY + first, day * DAY + last, samples, packed)
        for source_id, metric, day, first, last, samples, packed in found
    ]
    return sorted(listed, key=lambda row: (row.metric, row.start))


def slice_starts(rows: Sequence[ChunkRow]) -> list[int]:
    """Where to cut them into slices of about `SLICE_SAMPLES`, the latest first."""
    pieces = []
    for row in rows:
        count = (
            row.samples // SLICE_SAMPLES + 1
        )  # Format 1 has a whole day in a row, however large.
        seconds = (row.end - row.start) // count
        pieces += [(row.start + n * seconds, row.samples // count) for n in range(count)]
    starts, held = [], 0
    for start, samples in sorted(pieces, reverse=True)[:-1]:
        held += samples
        if held >= SLICE_SAMPLES - CHUNK_SAMPLES // 2:
            starts.append(start)
            held = 0
    return starts


def rollup_days(
    workload: Workload, metric: Metric, first: int, last: int
) -> Iterator[tuple[int, list[tuple[int, Buckets]]]]:
    """Each day, the latest first, with each source's id and hours."""
    rows = Rollup.on(workload).filter(metric=metric, day__range=(first, last))
    days: dict[int, list[tuple[int, bytes | None]]] = {}
    for day, source_id, packed in rows.values_list("day", "source", IF_SMALL):
        days.setdefault(day, []).append((source_id, packed))
    unfilled = {day for day, own in days.items() for _, packed in own if packed == b""}
    listed = list_chunks(workload, metric=metric, day__in=unfilled) if unfilled else []
    chunks = {(row.start // DAY, row.source_id): row for row in listed}

    def hours(day: int, source_id: int, packed: bytes | None) -> Buckets:
        if packed == b"" and (chunk := chunks.get((day, source_id))):
            return Buckets.of_samples(chunk.unpack(workload)).every(HOUR)
        if not packed:
            packed = rows.filter(day=day, source=source_id).values_list("packed", flat=True).first()
        return Buckets.unpack(packed) if packed else Buckets.join([])

    for day in sorted(days, reverse=True):
        yield day, [(source_id, hours(day, source_id, packed)) for source_id, packed in days[day]]


def insert(
    workload: Workload,
    table: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    on_conflict: str = "",
) -> None:
    """Several times quicker than `bulk_create`, for one row or for thousands."""
    names = ", ".join(f'"{name}"' for name in ("organization_id", "workload_id", *columns))
    marks = ", ".join(["%s"] * (len(columns) + 2))
    clause = on_conflict and f"ON CONFLICT {on_conflict}"
    if owned := [(workload.organization_id, workload.pk, *row) for row in rows]:
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks}) {clause}", owned)
