"""A source's job: poll the present, then fill in one slice of what is missing.

A small source is read by that one job. A large one's scans are handed out in parts.
"""

from collections.abc import Callable

from django.db import DatabaseError

from lowtide.fleet.models import ScanPart, Source
from lowtide.ingest import parts, rules, watermark
from lowtide.ingest.aliases import WorkloadCapError, separate_subscriptions
from lowtide.ingest.collectors import collector_for
from lowtide.ingest.intake import name_fault, receive
from lowtide.ingest.overrides import mistakes_in
from lowtide.ingest.scans import Scan, ScanResult, noting_failure, run_scan
from lowtide.jobs import queue
from lowtide.jobs.dispatch import BACKFILL_QUEUE
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError
from lowtide.types import History
from lowtide.units import MINUTE, iso

RELAY_SILENCE_SECONDS = 5 * MINUTE  # A relay checks in at least once a minute.
WORKER_DIED = (
    "A worker died while reading it. If that recurs, it runs out of memory or time: give workers"
    " more memory, or narrow the source."
)


def collect_due(source: Source) -> None:
    if source.paused or source.deleted:
        return
    if source.relayed:
        _watch_relay(source)
        return
    under_way = parts.request_unread(source)
    source.refresh_from_db()  # A last part may just have moved its watermark.
    for backfill in sorted({False, True} - under_way):
        scan = watermark.due_scan(source, just_polled=backfill)
        if scan and scan.backfill == backfill and begin_scan(source, scan):
            under_way.add(backfill)
    # The last part of a scan asks for this job again.
    poll_at = queue.now() + MINUTE if False in under_way else source.poll_after
    if True not in under_way and watermark.next_backfill(source) < poll_at:
        _again(source, max(queue.now(), source.backfill_after), BACKFILL_QUEUE)
    else:
        _again(source, poll_at)


def begin_scan(source: Source, scan: Scan) -> bool:
    """Read the scan here, or queue it in parts. Returns True if it was queued."""
    planning, shares = ScanResult(), []
    if (count := parts.parts_wanted(source, scan)) > 1:
        with noting_failure(planning, DatabaseError):
            shares = collector_for(source).split(scan.start, scan.end, count)
    if len(shares) > 1:
        parts.assign_parts(source, scan, shares)
    else:
        watermark.record(source, scan, planning if planning.error else read(source, scan))
    return len(shares) > 1


def collect_part(part: ScanPart) -> None:
    source = part.source
    if source.paused or source.deleted or source.revision != part.revision:
        parts.parts_of(source).filter(backfill=part.backfill, revision=part.revision).delete()
        _again(source, queue.now())
    elif part.result is None:
        parts.finish_part(part, read(source, parts.scan_of(part), part.share))


def read(source: Source, scan: Scan, share: object = None) -> ScanResult:
    """Store what the source has, a batch at a time."""
    try:
        collector = collector_for(source)
    except SourceError as error:
        return ScanResult().fail(error)
    collector.share = share
    admitted = rules.admits(source.include, source.exclude)

    def store_batch(histories: list[History]) -> list[str]:
        warnings = store(source, histories, scan.backfill)
        queue.yield_to_urgent()
        return warnings

    return run_scan(collector, scan, admitted, store_batch, DatabaseError)


def note_lost_read(source: Source) -> None:
    """Record that a worker died. It may have run out of memory, so retry in more parts."""
    with watermark.locked(source):
        watermark.note_failure(source, ScanResult(error=WORKER_DIED, retry=True))
        most = parts.MAX_PARTS * parts.PART_REPLICAS
        source.replicas = min(2 * max(source.replicas, parts.PART_REPLICAS), most)


def note_lost_part(part: ScanPart) -> None:
    """Record a dead worker's part as failed, so that the scan can end and the next begin."""
    parts.finish_part(part, ScanResult(error=WORKER_DIED, retry=True))


def store(
    source: Source,
    histories: list[History],
    backfill: bool,
    fault_of: Callable[[History], str | None] = name_fault,
) -> list[str]:
    """Store the valid histories that fit under the workload cap. Returns warnings."""
    checked = [(one, fault_of(one)) for one in histories]
    sound = separate_subscriptions(source, [one for one, fault in checked if not fault])
    warnings = [f"Left out: {fault}" for _, fault in checked if fault]
    try:
        receive(source, sound, backfill=backfill)
    except WorkloadCapError as error:
        refused = set(error.new[error.room :])
        rest = [one for one in sound if one.key not in refused]
        return [str(error), *warnings, *store(source, rest, backfill)]
    return warnings + mistakes_in(sound)


def _watch_relay(source: Source) -> None:
    """The server never polls a relay's source, and only notices when the relay falls silent."""
    now = queue.now()
    with watermark.locked(source):
        if silent := now >= source.relay_seen_at + RELAY_SILENCE_SECONDS:
            source.error = (
                f"Its relay was last heard from at {iso(source.relay_seen_at)}. Check that it is"
                " running, and read its log."
            )
            source.failures, source.empty, source.poll_after = source.failures + 1, False, 0
    _again(source, (now if silent else source.relay_seen_at) + RELAY_SILENCE_SECONDS)


def _again(source: Source, due_at: int, queue_name: str | None = None) -> None:
    queue.request(source.organization_id, JobKind.COLLECT, {source.pk: due_at}, queue_name)
