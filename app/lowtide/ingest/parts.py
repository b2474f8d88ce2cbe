"""A large source's scan is read in parts, each a job of its own, so that workers share it.

The scan is recorded when its last part is stored, as if one worker had read it all.
"""

from dataclasses import asdict
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from lowtide.fleet.models import ScanPart, Source
from lowtide.ingest import watermark
from lowtide.ingest.scans import Scan, ScanResult, merged
from lowtide.jobs import queue
from lowtide.jobs.dispatch import BACKFILL_QUEUE
from lowtide.jobs.models import JobKind

PART_REPLICAS = 2500  # About five seconds of a poll.
SLICE_FACTOR = 4  # Backfill gets smaller parts, since a poll may be waiting for the worker.
MAX_PARTS = 100


def parts_wanted(source: Source, scan: Scan) -> int:
    count = -(-source.replicas // PART_REPLICAS)
    return min(count * SLICE_FACTOR if scan.backfill and count > 1 else count, MAX_PARTS)


def parts_of(source: Source) -> QuerySet[ScanPart]:
    return ScanPart.of(source.organization_id).filter(source=source)


def scan_of(part: ScanPart) -> Scan:
    return Scan(part.start, part.end, part.backfill, part.revision)


@transaction.atomic
def assign_parts(source: Source, scan: Scan, shares: list[Any]) -> None:
    own = {"organization_id": source.organization_id, "source": source, **asdict(scan)}
    parts = [ScanPart(**own, share=msgspec.to_builtins(share)) for share in shares]
    parts_of(source).bulk_create(parts)
    request_unread(source)


def request_unread(source: Source) -> set[bool]:
    """Queue each unread part, in case its job was lost. Returns the parts' `backfill` flags."""
    unread = dict(parts_of(source).filter(result__isnull=True).values_list("pk", "backfill"))
    for backfill in set(unread.values()):
        due = {pk: queue.now() for pk in unread if unread[pk] == backfill}
        queue_name = BACKFILL_QUEUE if backfill else JobKind.COLLECT
        queue.request(source.organization_id, JobKind.PART, due, queue_name)
    return set(unread.values())


@transaction.atomic
def finish_part(part: ScanPart, result: ScanResult) -> None:
    source = part.source
    with watermark.locked(source):  # Otherwise two parts could each see the other as unfinished.
        together = parts_of(source).filter(backfill=part.backfill)
        is_wanted = together.filter(pk=part.pk).update(result=asdict(result))
    results = list(together.order_by("pk").values_list("result", flat=True))
    if is_wanted and None not in results:
        watermark.record(source, scan_of(part), merged(msgspec.convert(results, list[ScanResult])))
        together.delete()
        queue.request(source.organization_id, JobKind.COLLECT, {source.pk: queue.now()})


def drop_parts(source: Source) -> None:
    """Delete a source's parts, waiting for running ones. The caller must hold its collect job."""
    for part in parts_of(source).defer("share"):
        with queue.held(
            source.organization_id, JobKind.PART, part.pk, JobKind.COLLECT, again=False
        ):
            part.delete()
