"""Reads an organization's verdicts and steps as the changes that grouping takes."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Count, Max, Min
from django.utils import timezone

from lowtide.analysis.finding import FindingKind
from lowtide.analysis.rollouts.differences import ReleaseDifference
from lowtide.analysis.rollouts.grouping import WorkloadChange, app_of
from lowtide.analysis.rollouts.pooling import CALLED, log_change
from lowtide.analysis.rollouts.scan import FEWEST, Activity, Step
from lowtide.changes.differences import is_sidecar
from lowtide.changes.models import Comparison, Difference, live_comparisons
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.units import DAY

REACH_SECONDS = 60 * DAY  # Older changes keep the rollouts that they have.


class FleetHistory:
    def __init__(self, organization_id: int) -> None:
        self._organization = organization_id
        self._judged = live_comparisons(organization_id).filter(at__lte=queue.now())
        self._steps = Finding.of(organization_id).filter(kind=FindingKind.STEP, withdrawn=False)
        self.since = self._reach()
        self._judged = self._judged.filter(at__gte=self.since)
        self.by_workload: defaultdict[int, list[WorkloadChange]] = defaultdict(list)
        self._names: dict[int, tuple[str, bool]] = {}
        self._deploys: dict[int, list[int]] = {}
        spans = []
        rows = Workload.of(organization_id).filter(last_seen__gte=self.since)
        for pk, name, container, role, first, last, deploys in rows.values_list(
            "pk",
            "name",
            "container",
            "profile__role",
            "first_seen",
            "last_seen",
            "summary__deploys",
        ):
            self._names[pk] = name, is_sidecar(container, role)
            self._deploys[pk] = [at for at in deploys or () if at >= self.since]
            spans.append((max(first or 0, self.since), last or 0))
        self._read_verdicts()
        self._read_steps()
        self.changes = [one for own in self.by_workload.values() for one in own]
        self.activity = Activity([at for own in self._deploys.values() for at in own], spans)

    def near(self, workload: int, at: int, reach: int = NEAR_SECONDS) -> list[WorkloadChange]:
        """A workload's changes within `reach` of a time, nearest first."""
        found = (one for one in self.by_workload.get(workload, ()) if abs(one.at - at) <= reach)
        return sorted(found, key=lambda one: abs(one.at - at))

    def _reach(self) -> int:
        """How far back to read: 60 days before the newest change, or before any just imported."""
        yesterday = timezone.now() - timedelta(days=1)
        judged = Comparison.of(self._organization).filter(at__lte=queue.now())
        edges = [
            judged.aggregate(at=Max("at")),
            self._steps.aggregate(at=Max("start")),
        ]
        newest = max(one["at"] or 0 for one in edges)
        edges = [
            judged.filter(annotation__created_at__gte=yesterday).aggregate(at=Min("at")),
            self._steps.filter(detected_at__gte=yesterday).aggregate(at=Min("start")),
        ]
        return int(min(newest, *(one["at"] or newest for one in edges))) - REACH_SECONDS

    def _read_verdicts(self) -> None:
        changes = {}
        for pk, workload, at, verdict in self._judged.order_by("at", "pk").values_list(
            "pk", "workload", "at", "verdict"
        ):
            if workload in self._names:
                changes[pk] = self._add(workload, at)
                changes[pk].comparison, changes[pk].verdict = pk, verdict
                # A change that restarted nothing was a chance to step as well.
                if all(abs(at - deploy) > NEAR_SECONDS for deploy in self._deploys[workload]):
                    self._deploys[workload].append(at)
        differences = Difference.of(self._organization).filter(comparison__at__gte=self.since)
        shared = differences.values("key").annotate(count=Count("pk")).filter(count__gte=FEWEST)
        for pk, key, *difference in differences.filter(key__in=shared.values("key")).values_list(
            "comparison", "key", *ReleaseDifference._fields
        ):
            if pk in changes:
                changes[pk].differences[key] = ReleaseDifference(*difference)
        for pk, percent, after, title, automatic in self._judged.filter(
            verdict__in=CALLED
        ).values_list(
            "pk",
            "change_percent",
            "result__after_bytes",
            "annotation__title",
            "annotation__automatic",
        ):
            if (change := changes.get(pk)) and percent and after:
                change.title = "" if automatic else title
                change.step = _step(change, percent, after * percent / max(100 + percent, 1), True)

    def _read_steps(self) -> None:
        for pk, workload, at, evidence in self._steps.filter(start__gte=self.since).values_list(
            "pk", "workload", "start", "evidence"
        ):
            if workload not in self._names or "equal_age_percent" not in evidence:
                continue
            marked = [one for one in self.near(workload, at) if one.comparison and not one.finding]
            size = evidence["equal_age_percent"], evidence["equal_age_bytes"]
            for change in marked or [self._add(workload, at)]:
                change.finding = pk
                at_deploy = bool(marked) or not evidence.get("in_place")
                change.step = change.step or _step(change, *size, at_deploy)

    def _add(self, workload: int, at: int) -> WorkloadChange:
        name, sidecar = self._names[workload]
        self.by_workload[workload].append(change := WorkloadChange(workload, name, at, sidecar))
        return change


def _step(change: WorkloadChange, percent: float, size: float, at_deploy: bool) -> Step:
    app = app_of(change.name)
    return Step(change.at, log_change(percent), size, app, at_deploy, change.workload)
