"""A source's job: poll the present, then fill in one slice of what is missing.

One job does both, so that two runs of a source never overlap.
"""

from collections.abc import Callable

from django.db import DatabaseError

from lowtide.fleet.models import Source
from lowtide.ingest import rules, watermark
from lowtide.ingest.collectors import collector_for
from lowtide.ingest.intake import name_fault, receive
from lowtide.ingest.overrides import mistakes_in
from lowtide.ingest.scans import Scan, ScanResult, run_scan
from lowtide.jobs import queue
from lowtide.jobs.dispatch import BACKFILL_QUEUE
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError
from lowtide.types import History
from lowtide.units import MINUTE, iso

RELAY_SILENCE_SECONDS = 5 * MINUTE  # It checks in at least once a minute.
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
    scan = watermark.due_scan(source)
    if scan and not scan.backfill:
        watermark.record(source, scan, read(source, scan))
        scan = watermark.due_scan(source, just_polled=True)
    if scan and scan.backfill:
        watermark.record(source, scan, read(source, scan))
    if watermark.next_backfill(source) < source.poll_after:
        _again(source, max(queue.now(), source.backfill_after), BACKFILL_QUEUE)
    else:
        _again(source, source.poll_after)


def read(source: Source, scan: Scan) -> ScanResult:
    """Store what the source has, a batch at a time."""
    try:
        collector = collector_for(source)
    except SourceError as error:
        return ScanResult().fail(error)
    admitted = rules.admits(source.include, source.exclude)

    def store_batch(histories: list[History]) -> list[str]:
        warnings = store(source, histories, scan.backfill)
        queue.make_way()
        return warnings

    return run_scan(collector, scan, admitted, store_batch, DatabaseError)


def note_lost_read(source: Source) -> None:
    with watermark.locked(source):
        watermark.note_failure(source, ScanResult(error=WORKER_DIED, retry=True))


def store(
    source: Source,
    histories: list[History],
    backfill: bool,
    fault_of: Callable[[History], str | None] = name_fault,
) -> list[str]:
    """One odd workload does not hold back the rest. Returns a warning for each."""
    checked = [(one, fault_of(one)) for one in histories]
    sound = [one for one, fault in checked if not fault]
    receive(source, sound, backfill=backfill)
    return [f"Left out: {fault}" for _, fault in checked if fault] + mistakes_in(sound)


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
