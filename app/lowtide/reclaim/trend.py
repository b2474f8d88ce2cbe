"""How the amounts have moved: the trend, and why this week's figure differs from last week's."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.reclaim.models import Tally
from lowtide.reclaim.totals import COUNTED, OUT_OF_DATE, Ledger, LedgerLine
from lowtide.reclaim.wording import gib
from lowtide.units import DAY, HOUR, MIB, WEEK, to_datetime

TREND_WEEKS = 12
KEPT_SECONDS = 15 * WEEK
NEAR_SECONDS = 2 * DAY  # A tally further than this from a time says little about it.
VISIBLE_BYTES = 6 * MIB  # Less is shown as 0.00 GiB.


class TallyEntry(NamedTuple):
    workload_id: int
    team: str
    environment: str
    reserved_bytes: int
    reclaimable_bytes: int


class Point(NamedTuple):
    at: int
    reclaimable_bytes: int
    reclaimed_bytes: int
    replayed: bool = False

    @property
    def moment(self) -> datetime:
        return to_datetime(self.at)


@dataclass(frozen=True, slots=True)
class TrendChange:
    """From `before` to `after`, in reclaimable bytes. The parts account for all of it."""

    before: int
    after: int
    newly_found: int = 0
    acted_on: int = 0
    no_longer_monitored: int = 0
    set_aside: int = 0  # Snoozed, declined or excluded.
    withdrawn: int = 0  # It needs more than it did, or runs fewer replicas.

    @property
    def headline(self) -> str:
        moved = self.after - self.before
        if abs(moved) < VISIBLE_BYTES:
            return "The same as last week"
        return f"{'Up' if moved > 0 else 'Down'} {gib(abs(moved))} since last week"

    @property
    def causes(self) -> str:
        sizes = {
            "acted on": self.acted_on,
            "newly found": self.newly_found,
            "no longer monitored": self.no_longer_monitored,
            "set aside": self.set_aside,
            "no longer advised": self.withdrawn,
        }
        parts = [f"{gib(size)} {name}" for name, size in sizes.items() if size >= VISIBLE_BYTES]
        return ", ".join(parts + ["nothing acted on"] * (self.acted_on < VISIBLE_BYTES))


def tally_of(ledger: Ledger) -> Tally:
    """Build an unsaved tally of what counts in the ledger."""
    entries = [
        TallyEntry(line.workload_id, line.team, line.environment, line.reserved_bytes, size)
        for line in ledger.lines
        if (size := line.counted_bytes("reclaimable"))
    ]
    sums: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
    for line in ledger.lines:
        sums[line.team, line.environment][0] += line.counted_bytes("reclaimable")
        sums[line.team, line.environment][1] += line.counted_bytes("reclaimed")
    return Tally(entries=entries, sums=[[*group, *sizes] for group, sizes in sums.items()])


def record(organization: Organization, at: int, tally: Tally) -> None:
    """Store a tally, unless that time has one already: an email may have quoted it."""
    tally.organization, tally.at = organization, at
    Tally.of(organization).bulk_create([tally], ignore_conflicts=True)


def record_today(organization: Organization) -> None:
    now, tallies = queue.now(), Tally.of(organization)
    tallies.filter(at__lt=now - KEPT_SECONDS).delete()
    if not tallies.filter(at__gt=now - DAY + HOUR).exists():
        ledger = Ledger(organization, Workload.of(organization))
        if ledger.lines:
            record(organization, now, tally_of(ledger))


def remove_from_tallies(organization_id: int, ids: set[int]) -> None:
    """Remove workloads from past tallies, so that one stored by mistake leaves the trend."""
    tallies = Tally.of(organization_id)
    for tally in tallies.iterator(5):
        if gone := [TallyEntry(*row) for row in tally.entries if row[0] in ids]:
            sums = {(row[0], row[1]): row for row in tally.sums}
            for entry in gone:
                if row := sums.get((entry.team, entry.environment)):
                    row[2] -= entry.reclaimable_bytes
            entries = [row for row in tally.entries if row[0] not in ids]
            tallies.filter(pk=tally.pk).update(entries=entries, sums=tally.sums)


def tally_near(organization: Organization, at: int) -> Tally | None:
    near = Tally.of(organization).filter(at__range=(at - NEAR_SECONDS, at + NEAR_SECONDS))
    times = list(near.values_list("at", flat=True))
    return near.get(at=min(times, key=lambda time: abs(time - at))) if times else None


def earlier_weeks(organization: Organization, filters: Mapping[str, str], now: int) -> list[Point]:
    """A point for each earlier week that has a tally, oldest first."""
    recent = Tally.of(organization).filter(at__lte=now - WEEK // 2).defer("entries")
    points: dict[int, Point] = {}
    for tally in sorted(recent, key=lambda one: abs((now - one.at + WEEK // 2) % WEEK - WEEK // 2)):
        rows = [row for row in tally.sums if _within(filters, *row[:2])]
        point = Point(tally.at, sum(row[2] for row in rows), sum(row[3] for row in rows))
        points.setdefault(round((now - tally.at) / WEEK), point._replace(replayed=tally.replayed))
    return sorted(point for weeks_ago, point in points.items() if weeks_ago <= TREND_WEEKS)


def change_since(earlier: Tally, ledger: Ledger, filters: Mapping[str, str]) -> TrendChange:
    """`ledger` is of the workloads within `filters`."""
    entries = (TallyEntry(*row) for row in earlier.entries)
    before = {one.workload_id: one for one in entries if _within(filters, *one[1:3])}
    lines = {line.workload_id: line for line in ledger.lines}
    parts: Counter[str] = Counter()
    for pk in before.keys() | lines.keys():
        was = before[pk].reclaimable_bytes if pk in before else 0
        is_now = lines[pk].counted_bytes("reclaimable") if pk in lines else 0
        parts.update(before=was, after=is_now)
        if is_now > was:
            parts["newly_found"] += is_now - was
        elif is_now < was:
            parts[_why_less(before[pk], lines.get(pk))] += was - is_now
    return TrendChange(parts.pop("before", 0), parts.pop("after", 0), **parts)


def _why_less(entry: TallyEntry, line: LedgerLine | None) -> str:
    if line is None or line.status in OUT_OF_DATE:
        return "no_longer_monitored"
    if 0 < line.reserved_bytes < entry.reserved_bytes:
        return "acted_on"
    return "withdrawn" if line.status in COUNTED else "set_aside"


def _within(filters: Mapping[str, str], team: str, environment: str) -> bool:
    return filters.items() <= {"team": team, "environment": environment}.items()
