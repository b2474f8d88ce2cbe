"""Drops samples once they are old, and what described them.

A day's age counts from the day itself or from its last write, whichever is later, so an export of
last year's incident lasts as long as today's samples.
"""

from collections.abc import Iterator, Mapping, Sequence

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Max, Min, OuterRef, QuerySet, Subquery

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Workload
from lowtide.store.models import (
    Chunk,
    DayRow,
    Replica,
    Rollup,
    StoredEvent,
    StoredRelease,
    StoredSpan,
    WorkloadRow,
)
from lowtide.units import DAY

Ranges = Sequence[tuple[int, int]]


def workloads_to_expire(
    organization: Organization,
    now: int,
    keep_raw: Mapping[int, Ranges],
    keep_charts: Mapping[int, Ranges],
) -> Iterator[Workload]:
    """Yield workloads with expired rows outside their kept ranges. Most hours there are none."""
    chunks = _expired(Chunk.of(organization), settings.RAW_DAYS, now)
    rollups = _expired(Rollup.of(organization), settings.ROLLUP_DAYS, now)

    def day(rows: QuerySet[DayRow], order: str) -> Subquery:
        return Subquery(rows.filter(workload=OuterRef("pk")).order_by(order).values("day")[:1])

    ends = [day(rows, order) for rows in (chunks, rollups) for order in ("day", "-day")]
    for pk, *days in list(Workload.of(organization).values_list("pk", *ends)):
        raw = keep_raw.get(pk, ())
        charted = [*raw, *keep_charts.get(pk, ())]
        for rows, kept, (first, last) in ((chunks, raw, days[:2]), (rollups, charted, days[2:])):
            if first is None or any(a // DAY <= first and last <= b // DAY for a, b in kept):
                continue
            if _outside(rows.filter(workload=pk), kept, "day", "day", DAY).exists():
                yield from Workload.of(organization).filter(pk=pk).only("organization")
                break


@transaction.atomic
def expire(workload: Workload, now: int, *, keep_raw: Ranges, keep_charts: Ranges) -> None:
    """Delete expired rows, leaving the workload's `first_seen` as it is.

    Everything in `keep_raw` is kept, and everything but raw samples in `keep_charts`.
    """
    workload.lock()
    chunks = _expired(Chunk.on(workload), settings.RAW_DAYS, now)
    _outside(chunks, keep_raw, "day", "day", DAY).delete()
    kept = [*keep_raw, *keep_charts]
    rollups = _expired(Rollup.on(workload), settings.ROLLUP_DAYS, now)
    _outside(rollups, kept, "day", "day", DAY).delete()
    # Limits, kills and replica names last as long as the rollups beside them.
    first_day = now // DAY - settings.ROLLUP_DAYS
    imported = Rollup.on(workload).filter(day__lt=first_day, written_day__gte=first_day)
    horizon = imported.aggregate(day=Min("day", default=first_day))["day"] * DAY
    if Rollup.on(workload).filter(day=horizon // DAY).exists():
        horizon -= DAY  # What held just before the oldest day describes its first samples.
    for rows, first, last in (
        (StoredSpan.on(workload), "start", "end"),
        (StoredEvent.on(workload), "at", "at"),
        (Replica.on(workload), "first_seen", "last_seen"),
    ):
        _outside(rows, kept, first, last).filter(**{f"{last}__lt": horizon}).delete()


def expire_releases(workload: Workload, before: int) -> None:
    StoredRelease.on(workload).filter(at__lt=before).delete()


def kept_events(workload: Workload) -> QuerySet[StoredEvent]:
    return StoredEvent.on(workload)


def last_written_day(workload: Workload) -> int:
    """The last day on which any stored chunk was written, or 0."""
    day: int = Chunk.on(workload).aggregate(day=Max("written_day", default=0))["day"]
    return day


def has_spared_samples(workload: Workload, now: int) -> bool:
    """Whether expired raw samples remain, kept for a verdict or not yet deleted."""
    return _expired(Chunk.on(workload), settings.RAW_DAYS, now).exists()


def has_raw_samples(workload: Workload, at: int) -> bool:
    """Whether the UTC day of `at` has raw samples."""
    return Chunk.on(workload).filter(day=at // DAY).exists()


def samples_have_expired(workload: Workload, start: int, end: int) -> bool:
    """Whether some day of the range has only its rollup left."""
    same = {name: OuterRef(name) for name in ("day", "metric", "source")}
    rollups = Rollup.on(workload).filter(day__range=(start // DAY, end // DAY))
    return rollups.exclude(Exists(Chunk.on(workload).filter(**same))).exists()


def _outside(
    rows: QuerySet[WorkloadRow], ranges: Ranges, first: str, last: str, unit: int = 1
) -> QuerySet[WorkloadRow]:
    """The rows whose columns `first` to `last`, in `unit` seconds, overlap none of the ranges."""
    for start, end in ranges:
        rows = rows.exclude(**{f"{first}__lte": end // unit, f"{last}__gte": start // unit})
    return rows


def _expired(rows: QuerySet[DayRow], days: int, now: int) -> QuerySet[DayRow]:
    first_kept = now // DAY - days
    return rows.filter(day__lt=first_kept, written_day__lt=first_kept)
