"""Moves a workload's fresh rows into daily chunks, rollups, spans, events and releases."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from django.db import transaction

from lowtide.fleet.models import Workload
from lowtide.store import fresh, rows
from lowtide.store.buckets import Buckets
from lowtide.store.merging import merge_spans
from lowtide.store.models import Chunk
from lowtide.store.releases import record_releases
from lowtide.store.rows import ChunkRow, RollupRow, list_chunks
from lowtide.store.samples import Samples, cuts
from lowtide.store.sql import MAX_PARAMS, delete, insert, marks, quoted, select
from lowtide.types import MEASURES, Event, Span
from lowtide.units import DAY, HOUR

_DAY_COLUMNS = ("source_id", "day", "metric", "written_day", "packed")
_REPLACE_CHUNK = """(workload_id, day, "first", metric, source_id) DO UPDATE SET
    written_day = excluded.written_day, packed = excluded.packed, samples = excluded.samples,
    "last" = excluded."last"
"""
_REPLACE_ROLLUP = """(workload_id, day, metric, source_id, organization_id) DO UPDATE SET
    written_day = excluded.written_day, packed = excluded.packed, peak = excluded.peak
"""
_WIDEN_REPLICA = """(workload_id, name, organization_id) DO UPDATE SET
    first_seen = CASE WHEN excluded.first_seen < store_replica.first_seen
        THEN excluded.first_seen ELSE store_replica.first_seen END,
    last_seen = CASE WHEN excluded.last_seen > store_replica.last_seen
        THEN excluded.last_seen ELSE store_replica.last_seen END
"""


def compact(workload: Workload) -> None:
    """Compact all fresh rows, and update the workload's `first_seen` and `last_seen`."""
    while _compact_some(workload):
        pass


@transaction.atomic
def _compact_some(workload: Workload) -> bool:
    """Compact one batch, and return whether more remain. Batches bound memory and lock time."""
    workload.lock()
    batch, has_more = fresh.oldest(workload)
    by_source: defaultdict[int, list[fresh.Write]] = defaultdict(list)
    for write in batch:
        by_source[write.source_id].append(write)
    for source_id, writes in by_source.items():
        if samples := Samples.merge(write.samples for write in writes):
            _store_samples(workload, source_id, samples)
            store_replicas(workload, replica_times(samples))
        _store_spans(workload, source_id, [span for write in writes for span in write.spans])
        _store_events(workload, source_id, [event for write in writes for event in write.events])
        if reports := [(source_id, write.releases) for write in writes if write.releases]:
            record_releases(workload, reports)
    delete(workload, "store_fresh", [write.pk for write in batch])
    return has_more


def _store_samples(workload: Workload, source_id: int, samples: Samples) -> None:
    today = int(time.time()) // DAY
    for metric, own in samples.by_metric().items():
        for day in np.unique(own.times // DAY).tolist():
            new = own.between(day * DAY, day * DAY + DAY - 1)
            old = [
                one
                for one in list_chunks(workload, day, day, [metric])
                if one.source_id == source_id
            ]
            key = (source_id, day, metric.value, today)
            hourly = _store_chunks(workload, key, old, new)
            if stored := RollupRow(day, metric.value, source_id, None).fetched(workload):
                hourly = hourly.or_stored(Buckets.unpack(stored))
            is_small = not stored and len(new) + sum(one.samples for one in old) <= rows.SMALL_CHUNK
            summed = [(*key, b"" if is_small else hourly.pack(), int(hourly.high.max()))]
            insert(workload, "store_rollup", (*_DAY_COLUMNS, "peak"), summed, _REPLACE_ROLLUP)


def _store_chunks(
    workload: Workload, key: tuple[int, int, str, int], old: list[ChunkRow], new: Samples
) -> Buckets:
    """Add a day's new samples, and return the hours that the chunks read cover in full."""
    source_id, day, metric, today = key
    midnight = day * DAY
    since, until = int(new.times.min()) // HOUR * HOUR, (int(new.times.max()) // HOUR + 1) * HOUR
    hours: Buckets | None = None
    read: list[int] = []
    for start, stop, stored in _stretches(old, midnight):
        if stop <= since or start >= until:
            continue
        read += start, stop
        parts = [stored.unpack(workload)] if stored else []
        parts.append(added := new.between(start, stop - 1))
        for first, after in pairwise([start, *cuts(parts, rows.CHUNK_SAMPLES), stop]):
            chunk = Samples.merge(part.between(first, after - 1) for part in parts)
            if added:
                edges = first - midnight, int(chunk.times.max()) - midnight
                row = (*key, chunk.pack(), len(chunk), *edges)
                columns = (*_DAY_COLUMNS, "samples", "first", "last")
                insert(workload, "store_chunk", columns, [row], _REPLACE_CHUNK)
            own = Buckets.of_samples(chunk).every(HOUR)
            hours = Buckets.join([hours, own]).every(HOUR) if hours else own
    if len(old) > 1:  # All chunks of a day must expire together.
        whole = Chunk.on(workload).filter(source=source_id, day=day, metric=metric)
        whole.exclude(written_day=today).update(written_day=today)
    return (hours or Buckets.join([])).between(read[0], read[-1] - HOUR)


def _stretches(old: list[ChunkRow], midnight: int) -> Iterator[tuple[int, int, ChunkRow | None]]:
    """The start and stop of each chunk's share of the day."""
    if not old:
        return iter([(midnight, midnight + DAY, None)])
    starts = [row.start for row in old]
    return zip(starts, [*starts[1:], midnight + DAY], old, strict=True)


def replica_times(samples: Samples) -> Iterator[tuple[str, int, int]]:
    """The name, first time and last time of each series of memory."""
    firsts, lasts = samples.times[samples.firsts].tolist(), samples.times[samples.lasts].tolist()
    for (name, metric, _), first, last in zip(samples.keys, firsts, lasts, strict=True):
        if metric in MEASURES:
            yield name, first, last


def store_replicas(workload: Workload, sightings: Iterable[tuple[str, int, int]]) -> None:
    seen: dict[str, tuple[int, int]] = {}
    for name, first, last in sightings:
        earlier = seen.get(name, (first, last))
        seen[name] = min(first, earlier[0]), max(last, earlier[1])
    if not seen:
        return
    replicas = [(name, *times) for name, times in seen.items()]
    insert(workload, "store_replica", ("name", "first_seen", "last_seen"), replicas, _WIDEN_REPLICA)
    times = [time for own in seen.values() for time in own]
    times += [time for time in (workload.first_seen, workload.last_seen) if time is not None]
    workload.first_seen, workload.last_seen = min(times), max(times)
    workload.save(update_fields=["first_seen", "last_seen"])


def _store_spans(workload: Workload, source_id: int, spans: list[Span]) -> None:
    if not spans:
        return
    start, end = min(span.start for span in spans), max(span.end for span in spans)
    nearby = 'AND source_id = %s AND "end" >= %s AND start <= %s'
    columns, names = quoted(("id", *Span._fields)), {span.replica for span in spans}
    params: list[int | str] = [source_id, start - HOUR, end + HOUR]
    if len(names) <= MAX_PARAMS:  # Filter by name, since a late write can make the range very wide.
        nearby, params = f"{nearby} AND replica IN {marks(names)}", [*params, *names]
    found = select(workload, "store_storedspan", columns, nearby, *params)
    stored = {Span(*row): pk for pk, *row in found if row[0] in names}
    merged = dict.fromkeys(merge_spans([*stored, *spans]))
    delete(workload, "store_storedspan", [pk for span, pk in stored.items() if span not in merged])
    new = [(source_id, *span) for span in merged if span not in stored]
    insert(workload, "store_storedspan", ("source_id", *Span._fields), new)


def _store_events(workload: Workload, source_id: int, events: list[Event]) -> None:
    new = [(source_id, *event) for event in dict.fromkeys(events)]
    insert(workload, "store_storedevent", ("source_id", *Event._fields), new, "DO NOTHING")
