"""A rollout's members and their pooled verdict. Pages, alerts, mail and exports all read this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.db.models import F, QuerySet

from lowtide.analysis.effect import Method
from lowtide.analysis.rollouts.pooling import Estimate, Pooled, pool
from lowtide.analysis.verdicts.result import Verdict, Wait
from lowtide.changes.models import Comparison, Member, Rollout
from lowtide.changes.rollbacks import rolled_back
from lowtide.changes.rollouts import members_of
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload
from lowtide.units import capitalized


@dataclass(frozen=True, slots=True)
class MemberProgress:
    member: Member
    annotation_id: int | None
    title: str
    estimate: Estimate
    rolled_back: bool = False

    @property
    def workload(self) -> Workload:
        return self.member.workload

    @property
    def label(self) -> str:
        return self.estimate.verdict.label(final=self.estimate.final)


@dataclass(frozen=True)
class Progress:
    """A workload that switched more than once counts by its latest switch."""

    rollout: Rollout
    entries: list[MemberProgress]  # The oldest first.

    @cached_property
    def pooled(self) -> Pooled:
        origin = self.rollout.split_from or self.rollout
        return pool([one.estimate for one in self.entries], selected=origin.by_step)

    @property
    def switched(self) -> int:
        return len(self.entries)

    @property
    def rolled_back(self) -> int:
        return sum(one.rolled_back for one in self.entries)

    @cached_property
    def worth_bytes(self) -> int:
        """The bytes still saved across replicas; negative for a regression."""
        return sum(map(self.worth_of, self.entries))

    def worth_of(self, entry: MemberProgress) -> int:
        return 0 if entry.rolled_back else -self.pooled.counted_bytes(entry.estimate)

    @property
    def summary(self) -> str:
        return capitalized(self.pooled.summary(-self.worth_bytes, self.rolled_back))

    @property
    def sentence(self) -> str:
        return f"{self.rollout}: {self.pooled.summary(-self.worth_bytes, self.rolled_back)}"

    @property
    def tally(self) -> list[tuple[Verdict, int]]:
        return self.pooled.counts.most_common()

    @property
    def start(self) -> int | None:
        return self.entries[0].member.at if self.entries else None

    @property
    def end(self) -> int | None:
        return self.entries[-1].member.at if self.entries else None

    @property
    def largest_first(self) -> list[MemberProgress]:
        return sorted(self.entries, key=lambda one: (-abs(self.worth_of(one)), str(one.workload)))


def progress(
    rollouts: Iterable[Rollout],
    workloads: QuerySet[Workload] | None = None,
    until: int | None = None,
) -> list[Progress]:
    """Each rollout's progress among `workloads`, in a fixed number of queries."""
    if not (listed := list(rollouts)):
        return []
    organization = listed[0].organization_id
    members = members_of(organization).filter(rollout__in=listed)
    if workloads is not None:
        members = members.filter(workload__in=workloads.values("pk"))
    if until is not None:
        members = members.filter(at__lte=until)
    judged = estimates_of(Comparison.of(organization).filter(pk__in=members.values("comparison")))
    steps = Finding.of(organization).filter(pk__in=members.values("step"))
    stepped = {
        pk: _of_step(evidence, replicas)
        for pk, evidence, replicas in steps.values_list(
            "pk", "evidence", "workload__summary__replicas"
        )
    }
    entries: dict[int, dict[int, MemberProgress]] = {one.pk: {} for one in listed}
    rows = members.select_related("workload").annotate(
        annotation_id=F("comparison__annotation"), title=F("comparison__annotation__title")
    )
    for member in rows.order_by("at", "pk"):
        if estimate := judged.get(member.comparison_id or 0) or stepped.get(member.step_id or 0):
            own = entries[member.rollout_id]
            own.pop(member.workload_id, None)
            own[member.workload_id] = MemberProgress(
                member, member.annotation_id, member.title or "", estimate
            )
    percents = {
        x.member: x.estimate.change_percent for own in entries.values() for x in own.values()
    }
    for undone in rolled_back(listed, percents, until):
        own = entries[undone.rollout_id]
        own[undone.workload_id] = replace(own[undone.workload_id], rolled_back=True)
    return [Progress(one, list(entries[one.pk].values())) for one in listed]


def estimates_of(comparisons: QuerySet[Comparison]) -> dict[int, Estimate]:
    rows = comparisons.values(
        *("pk", "verdict", "final", "change_percent", "worth_bytes"),
        interval=F("result__interval_percent"),
        wait=F("result__waiting_for"),
        method=F("result__method"),
        ages=F("result__ages_checked_seconds"),
        old_age=F("result__before__oldest_age_seconds"),
        after_bytes=F("result__after_bytes"),
        replicas=F("result__after__figures__replicas"),
    )
    return {row["pk"]: _of_verdict(row) for row in rows}


def _of_verdict(row: Any) -> Estimate:
    verdict, change = Verdict(row["verdict"]), row["change_percent"]
    added, poolable, young = -(row["worth_bytes"] or 0), True, False
    if verdict is Verdict.TOO_EARLY and change is not None:
        after = (row["after_bytes"] or 0) * (row["replicas"] or 1)
        added = round(after * change / max(100 + change, 0.1))  # A change can round to −100%.
        poolable = row["wait"] == Wait.PRECISION and row["method"] != Method.NO_RESTART
        young = not row["final"] and 2 * (row["ages"] or [0])[-1] < (row["old_age"] or 0)
    return Estimate(verdict, row["final"], change, row["interval"], added, poolable, young)


def _of_step(evidence: dict[str, Any], replicas: int | None) -> Estimate:
    size = evidence.get("equal_age_bytes", 0)
    verdict = Verdict.REGRESSED if size > 0 else Verdict.IMPROVED
    return Estimate(verdict, True, evidence.get("equal_age_percent"), None, size * (replicas or 1))
