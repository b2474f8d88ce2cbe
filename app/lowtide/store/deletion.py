"""Takes one source's samples out of a workload that others feed too."""

from collections.abc import Iterator
from itertools import islice

from django.db import transaction

from lowtide.fleet.models import Workload
from lowtide.store.buckets import Buckets
from lowtide.store.compaction import compact, replica_times, store_replicas
from lowtide.store.models import Chunk, Replica, Rollup, StoredEvent, StoredRelease, StoredSpan
from lowtide.store.rows import list_chunks
from lowtide.types import MEASURES
from lowtide.units import DAY, LAST_TIME

SIGHTINGS_AT_ONCE = 200_000


@transaction.atomic
def delete_samples(workload: Workload, source_id: int) -> set[int]:
    """Delete a source's samples, and return the days (since the epoch) to analyze again.

    Days left with rollups but no raw samples are omitted, since they cannot be analyzed.
    """
    compact(workload)
    own = {"source": source_id}
    days = set(Rollup.on(workload).filter(**own).values_list("day", flat=True))
    days |= {
        at // DAY for at in StoredEvent.on(workload).filter(**own).values_list("at", flat=True)
    }
    for table in (Rollup, Chunk, StoredSpan, StoredEvent):
        table.on(workload).filter(**own).delete()
    for release in StoredRelease.on(workload):
        if release.keys.pop(str(source_id), None) is None:
            continue
        days.add(release.at // DAY)
        if release.keys:
            release.save(update_fields=["keys"])
        else:
            release.delete()
    Replica.on(workload).delete()
    workload.first_seen = workload.last_seen = None
    workload.save(update_fields=["first_seen", "last_seen"])
    sightings = _remaining(workload)
    while some := list(islice(sightings, SIGHTINGS_AT_ONCE)):
        store_replicas(workload, some)
    summed, raw = (set(one.on(workload).values_list("day", flat=True)) for one in (Rollup, Chunk))
    return days - (summed - raw)


def _remaining(workload: Workload) -> Iterator[tuple[str, int, int]]:
    """Yield when each replica was seen, using hourly rollups where raw samples have expired."""
    for row in list_chunks(workload, 0, LAST_TIME // DAY, MEASURES):
        yield from replica_times(row.unpack(workload))
    raw = Chunk.on(workload).filter(metric__in=MEASURES).values("day")
    expired = Rollup.on(workload).filter(metric__in=MEASURES).exclude(day__in=raw)
    for packed in expired.values_list("packed", flat=True).iterator(5):
        hourly = Buckets.unpack(packed)
        replica, times = hourly.replica.tolist(), hourly.times.tolist()
        yield from ((hourly.names[replica[a]], times[a], times[b - 1]) for a, b in hourly.runs())
