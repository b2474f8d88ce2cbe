"""Collect in the current process, holding the same job lease as a worker would."""

from collections.abc import Iterator

from lowtide.fleet.models import Source
from lowtide.ingest import watermark
from lowtide.ingest.kinds import collector_class
from lowtide.ingest.polling import read
from lowtide.ingest.scans import Scan, ScanResult
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError


def collect_now(source: Source, start: int | None, end: int | None) -> Iterator[None]:
    """Read a range or, with no times, all that is missing. Yields after each slice."""
    with queue.held(source.organization_id, JobKind.COLLECT, source.pk, again=True):
        source.refresh_from_db()
        yield from _missing(source) if start is end is None else _range(source, start, end)


def _missing(source: Source) -> Iterator[None]:
    scan: Scan | None = watermark.poll_scan(source, queue.now())
    while scan and not source.deleted:
        result = read(source, scan)
        watermark.record(source, scan, result)
        if result.error:
            message = source.backfill_error if scan.backfill else ""
            raise SourceError(message or result.error, retry=True)
        yield
        scan = watermark.backfill_scan(source)


def _range(source: Source, start: int | None, end: int | None) -> Iterator[None]:
    kept = collector_class(source.kind).history_seconds
    end = queue.now() if end is None else min(end, queue.now())
    start = max(0, end - (kept or 1)) if start is None else start
    step = watermark.SLICE_SECONDS if kept else end - start
    results = []
    # Oldest first, so that each workload ends up with its newest profile.
    for first in range(start, end, step):
        results.append(result := read(source, Scan(first, min(first + step, end))))
        if result.error:
            with watermark.locked(source):
                watermark.note_failure(source, result)
            raise SourceError(result.error, retry=True)
        yield
    # Keep only the warnings of every slice: one empty day is no fault of the source.
    warnings = [text for text in result.warnings if all(text in one.warnings for one in results)]
    found, excluded = any(one.found for one in results), any(one.excluded for one in results)
    with watermark.locked(source):
        if found or source.newest_sample is None:
            watermark.note_answer(source, ScanResult(found, excluded, warnings))
    source.warnings = warnings
