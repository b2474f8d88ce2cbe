"""Track which time ranges of a source are stored and which are missing, for workers and relays.

The watermark and the backlog move only after the samples are committed, and writing a sample twice
is harmless.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from lowtide.fleet.models import Source
from lowtide.ingest.kinds import collector_class
from lowtide.ingest.scans import Scan, ScanResult
from lowtide.jobs import queue
from lowtide.units import DAY, HOUR, MINUTE, iso

SLICE_SECONDS = DAY
LONGEST_POLL_SECONDS = HOUR  # After a longer outage the present comes first, and the rest waits.
NOTHING = "It answers, but with no samples. Check its settings, unless nothing is running."
ALL_EXCLUDED = "Its rules leave out everything that it sees."


@contextmanager
def locked(source: Source) -> Iterator[None]:
    """Reload the source, then save it, with no other write in between."""
    with transaction.atomic():
        rows = Source.of(source.organization_id).select_for_update(no_key=True)
        source.refresh_from_db(from_queryset=rows)
        yield
        source.save()


def poll_scan(source: Source, now: int) -> Scan:
    start = max(min(source.watermark or now, now), now - LONGEST_POLL_SECONDS)
    return Scan(start - collector_class(source.kind).late_seconds, now, False, source.revision)


def backfill_scan(source: Source) -> Scan | None:
    """The newest day of the first missing range."""
    if not source.backlog:
        return None
    first, end = source.backlog[0]
    return Scan(max(first, end - SLICE_SECONDS), end, True, source.revision)


def due_scan(source: Source, *, just_polled: bool = False) -> Scan | None:
    """A slice follows each poll, so that a slow poll does not starve the backlog."""
    now = queue.now()
    if source.paused or source.deleted:
        return None
    backfill = backfill_scan(source) if next_backfill(source) <= now else None
    if now >= source.poll_after and not (just_polled and backfill):
        return poll_scan(source, now)
    return backfill


def next_backfill(source: Source) -> float:
    return source.backfill_after if source.backlog and not source.failures else float("inf")


def record(source: Source, scan: Scan, result: ScanResult) -> None:
    """Record a scan's result, unless the source was edited or the scan is already recorded."""
    with locked(source):
        if scan == backfill_scan(source):
            _record_slice(source, scan, result)
        elif scan == poll_scan(source, scan.end):
            _record_poll(source, scan, result)


def note_failure(source: Source, result: ScanResult) -> None:
    # Even a refused credential is tried now and then: the fix may be on the other side.
    wait = queue.backoff_seconds(source.failures) if result.retry else queue.MAX_BACKOFF_SECONDS
    if result.retry and not collector_class(source.kind).history_seconds:
        wait = min(wait, MINUTE)  # The source keeps no history, so a skipped poll is lost data.
    source.poll_after = queue.now() + max(wait, min(result.retry_after, HOUR))
    source.error, source.failures, source.empty = result.error, source.failures + 1, False


def note_answer(source: Source, result: ScanResult) -> None:
    source.failures, source.empty, source.warnings = 0, not result.found, result.warnings
    if result.found:
        source.error, source.polled_at = "", queue.now()
    else:
        source.error = ALL_EXCLUDED if result.excluded else NOTHING


def request_full_backfill(source: Source) -> None:
    """Put all of its history in the backlog, from as far back as was first asked for."""
    now = queue.now()
    if (start := _history_start(source)) < now:
        source.backlog = _joined([*source.backlog, [start, now]])
        source.backfilled_seconds, source.backfill_error = 0, ""


def _history_start(source: Source) -> int:
    """Where backfill starts: as first requested, but within what the source still keeps."""
    now, kept = queue.now(), collector_class(source.kind).history_seconds
    asked = kept if source.history_days is None or not kept else source.history_days * DAY
    added = min(int(source.created_at.timestamp()), now) if source.pk else now
    return max(added - asked, now - max(asked, kept))


def _record_poll(source: Source, scan: Scan, result: ScanResult) -> None:
    if result.error:
        note_failure(source, result)
        return
    collector = collector_class(source.kind)
    if collector.history_seconds:
        missed = (source.watermark or scan.end) - collector.late_seconds
        missing = [[missed, scan.start]] if missed < scan.start else []
        if result.found:
            missing, source.unanswered = missing + source.unanswered, []
        else:
            _set_aside(source, scan)
        if missing:
            source.backlog = _joined(source.backlog + missing)
    source.watermark, source.poll_after = scan.end, scan.end + collector.poll_seconds
    # The size falls slowly, so that a source whose read killed a worker stays split for hours.
    size = max(result.replicas, source.replicas - source.replicas // 1000)
    source.replicas = 0 if source.relayed else size  # A relay never splits a scan.
    note_answer(source, result)


def _record_slice(source: Source, scan: Scan, result: ScanResult) -> None:
    """Take a slice off the backlog. A failed slice goes to the back, to be retried."""
    now = queue.now()
    (first, _), *backlog = source.backlog
    source.backlog = [[first, scan.start], *backlog] if first < scan.start else backlog
    if result.error:
        if result.retry or scan.end > now - collector_class(source.kind).history_seconds:
            source.backlog.append([scan.start, scan.end])
        backoff = queue.backoff_seconds(3 * bool(source.backfill_error))
        source.backfill_after = now + max(min(result.retry_after, HOUR), backoff)
        when = f"{iso(scan.start)} to {iso(scan.end)}"
        source.backfill_error = f"{when} could not be read. {result.error}"
        return
    if source.empty and not result.found:
        _set_aside(source, scan)
    done = source.backfilled_seconds + scan.end - scan.start
    source.backfilled_seconds, source.backfill_error = done if source.backlog else 0, ""


def _set_aside(source: Source, scan: Scan) -> None:
    """Remember an empty range, to read it again once the source has samples."""
    oldest = min(_history_start(source), scan.start)
    ranges = _joined([*source.unanswered, [scan.start, scan.end]])
    source.unanswered = [[max(start, oldest), end] for start, end in ranges if end > oldest]


def _joined(ranges: list[list[int]]) -> list[list[int]]:
    """Merge the ranges that touch or overlap, and sort them newest first."""
    joined: list[list[int]] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined[::-1]
