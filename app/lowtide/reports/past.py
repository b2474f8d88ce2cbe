"""The report for any week, with no subscription: what `lowtide report` writes."""

from django.db.models import Max, QuerySet

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.reclaim.replay import moved_on, replay, replayed_tally
from lowtide.reclaim.totals import Ledger
from lowtide.reclaim.trend import tally_near
from lowtide.reports.build import build_report
from lowtide.reports.models import Report
from lowtide.reports.week import Week
from lowtide.units import DAY, plural

# A replay takes as long as the analysis did, and a report should take seconds.
MOST_REPLAYED_SAMPLES = 8_000_000
SAMPLES_PER_WORKLOAD = 10_000  # A workload's fixed cost, counted in samples.


def latest_week_end(organization: Organization) -> int:
    """Now, or the newest sample where that is over a day old, as with an old export."""
    now = queue.now()
    newest: int | None = Workload.of(organization).aggregate(at=Max("last_seen"))["at"]
    return newest if newest and abs(now - newest) > DAY else now


def report_until(week: Week) -> Report:
    """Build a past week's report, with the advice that the samples up to its end give."""
    workloads = week.workloads.filter(first_seen__lte=week.end)
    replayed, notes = None, []
    if _can_replay(workloads, week.end):
        replayed = replay(workloads, week.end)
        if count := sum(advice.measure is None for advice in replayed.advice.values()):
            notes.append(f"That week’s samples of {plural(count, 'workload')} are no longer kept.")
    else:
        count = moved_on(workloads, week.end).count()
        notes.append(f"The amounts for {plural(count, 'workload')} rest on later samples too.")
    advice = replayed.advice if replayed else None
    ledger = Ledger(week.organization, workloads, at=week.end, replayed=advice)
    earlier = tally_near(week.organization, week.start)
    had_data = workloads.filter(first_seen__lte=week.start).exists()
    if not earlier and had_data and _can_replay(workloads, week.start):
        earlier = replayed_tally(week.organization, workloads, week.start)
    return build_report(week, ledger, earlier, replayed, notes)


def _can_replay(workloads: QuerySet[Workload], at: int) -> bool:
    counts = moved_on(workloads, at).values_list("summary__document__samples", flat=True)
    return sum(SAMPLES_PER_WORKLOAD + (count or 0) for count in counts) <= MOST_REPLAYED_SAMPLES
