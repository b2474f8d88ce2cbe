"""What Lowtide would have said at an earlier time, from the samples up to then."""

from typing import NamedTuple

from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.model import Advice
from lowtide.analysis.finding import DetectedFinding
from lowtide.changes.verdicts import WorkloadJudge
from lowtide.fleet.models import Workload
from lowtide.reclaim.advice import advise_workload
from lowtide.reclaim.models import Tally
from lowtide.reclaim.preferences import rules_for
from lowtide.reclaim.totals import Ledger
from lowtide.reclaim.trend import tally_of
from lowtide.store.reading import Window
from lowtide.units import DAY

CURRENT_SECONDS = DAY  # Stored advice is reused if it has seen at most this much later data.


class Replay(NamedTuple):
    advice: dict[int, Advice]
    findings: dict[int, list[DetectedFinding]]


def moved_on(workloads: QuerySet[Workload], at: int) -> QuerySet[Workload]:
    """The workloads that existed at `at`, and whose stored advice rests on later samples."""
    return workloads.filter(first_seen__lte=at, last_seen__gt=at + CURRENT_SECONDS)


def replay(workloads: QuerySet[Workload], at: int) -> Replay:
    """Analyze the workloads again as of `at`. This costs as much as a full analysis."""
    replayed = Replay({}, {})
    for workload in moved_on(workloads, at):
        history = Window(workload, end=at).history()
        detection = WorkloadJudge(workload, history).detection
        rules = rules_for(workload)
        replayed.advice[workload.pk] = advise_workload(workload, history, detection, rules)
        replayed.findings[workload.pk] = detection.findings
    return replayed


def replayed_tally(organization: Organization, workloads: QuerySet[Workload], at: int) -> Tally:
    existing = workloads.filter(first_seen__lte=at)
    tally = tally_of(Ledger(organization, existing, at=at, replayed=replay(existing, at).advice))
    tally.replayed = True
    return tally
