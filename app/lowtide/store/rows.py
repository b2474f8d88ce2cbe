"""Lists chunks and rollups, and unpacks them one at a time."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lowtide.fleet.models import Workload
from lowtide.store.buckets import Buckets
from lowtide.store.samples import Samples
from lowtide.store.sql import IF_SMALL, marks, select
from lowtide.types import Metric
from lowtide.units import DAY, HOUR

CHUNK_SAMPLES = 500_000  # Bounds how many samples are repacked to add one.
SMALL_CHUNK = 600  # Up to this many samples aggregate as fast as a rollup unpacks.
SLICE_SAMPLES = 1_000_000
SLICE_ROLLUP_ROWS = 100_000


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
        # Fetch by time range, since compaction may have split the chunk after it was listed.
        own = """AND day = %s AND metric = %s AND source_id = %s AND "first" BETWEEN %s AND %s"""
        key = (self.start // DAY, self.metric, self.source_id, self.start % DAY, self.end % DAY)
        pieces = select(workload, "store_chunk", "packed", f'{own} ORDER BY "first"', *key)
        return Samples.merge(Samples.unpack(packed)[0] for (packed,) in pieces)


class RollupRow(NamedTuple):
    day: int
    metric: str
    source_id: int
    packed: bytes | None
    chunk: ChunkRow | None = None  # The small chunk to read instead, while `packed` is empty.

    def fetched(self, workload: Workload) -> bytes:
        own = "AND day = %s AND metric = %s AND source_id = %s"
        rows = select(workload, "store_rollup", "packed", own, *self[:3])
        return bytes(rows[0][0]) if rows else b""

    def unpack(self, workload: Workload) -> Buckets:
        if self.chunk:
            return Buckets.of_samples(self.chunk.unpack(workload)).every(HOUR)
        packed = self.packed or self.fetched(workload)  # It may have been filled since.
        return Buckets.unpack(packed) if packed else Buckets.join([])


def list_chunks(
    workload: Workload, first_day: int, last_day: int, metrics: Collection[str]
) -> list[ChunkRow]:
    """List chunks in order of metric and time."""
    columns = f'metric, day, "first", source_id, "last", samples, {IF_SMALL}'
    own = f"AND day BETWEEN %s AND %s AND metric IN {marks(metrics)}"
    found = select(workload, "store_chunk", columns, own, first_day, last_day, *map(str, metrics))
    return [
        ChunkRow(source_id, metric, day * DAY + first, day * DAY + last, samples, packed)
        for metric, day, first, source_id, last, samples, packed in sorted(found)
    ]


def list_rollups(
    workload: Workload, first_day: int, last_day: int, metric: Metric
) -> list[RollupRow]:
    """List rollups, the latest first."""
    columns, own = (
        f"day, metric, source_id, {IF_SMALL}",
        "AND day BETWEEN %s AND %s AND metric = %s",
    )
    found = select(workload, "store_rollup", columns, own, first_day, last_day, metric.value)
    empty = [day for day, _, _, packed in found if packed == b""]
    chunks = list_chunks(workload, min(empty), max(empty), [metric]) if empty else []
    small = {(one.start // DAY, one.source_id): one for one in chunks if one.samples <= SMALL_CHUNK}
    return [
        RollupRow(day, name, pk, packed, small.get((day, pk)) if packed == b"" else None)
        for day, name, pk, packed in sorted(found, reverse=True)
    ]


def slice_starts(rows: Sequence[ChunkRow]) -> list[int]:
    """The times that cut chunks into slices of about `SLICE_SAMPLES`, the latest first."""
    pieces = []
    for row in rows:
        # Format 1 has a whole day in a row, however large.
        count = row.samples // SLICE_SAMPLES + 1
        seconds = (row.end - row.start) // count
        pieces += [(row.start + n * seconds, row.samples // count) for n in range(count)]
    starts, held = [], 0
    for start, samples in sorted(pieces, reverse=True)[:-1]:
        held += samples
        if held >= SLICE_SAMPLES - CHUNK_SAMPLES // 2:
            starts.append(start)
            held = 0
    return starts
