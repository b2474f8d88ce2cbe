import time
from collections import Counter
from dataclasses import dataclass, field

from django.db.models import QuerySet

from lowtide.changes.models import Rollout, live_comparisons
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, Coverage, Workload
from lowtide.ingest.rules import admits
from lowtide.types import WorkloadKey


@dataclass(slots=True)
class Progress:
    """A workload that switched more than once counts by its latest switch."""

    verdicts: Counter[str] = field(default_factory=Counter)
    worth_bytes: int = 0
    latest: int | None = None

    @property
    def switched(self) -> int:
        return self.verdicts.total()

    @property
    def tally(self) -> list[tuple[str, int]]:
        return self.verdicts.most_common()


def progress(rollouts: list[Rollout], workloads: QuerySet[Workload]) -> list[Progress]:
    if not rollouts:
        return []
    judged = live_comparisons(rollouts[0].organization_id).filter(
        annotation__switch__rollout__in=rollouts, workload__in=workloads, at__lte=time.time()
    )
    rows = judged.order_by("at").values_list(
        "annotation__switch__rollout", "workload", "at", "verdict", "worth_bytes"
    )
    totals = {rollout.pk: Progress() for rollout in rollouts}
    for rollout_id, _, at, verdict, worth in {row[:2]: row for row in rows}.values():
        total = totals[rollout_id]
        total.verdicts[verdict] += 1
        total.worth_bytes += worth or 0
        total.latest = max(total.latest or 0, at)
    return list(totals.values())


def not_switched(rollout: Rollout, workloads: QuerySet[Workload]) -> list[int]:
    """The ids of the running workloads that it is meant for and has not reached, in their order."""
    made = annotations_of(rollout.organization_id).filter(
        switch__rollout=rollout, kind__in=CHANGE_KINDS, start__lte=time.time()
    )
    if made.filter(fleet_wide=True).exists():
        return []
    covered = Coverage.of(rollout.organization_id).filter(annotation__in=made)
    waiting = workloads.filter(retired=False).exclude(pk__in=covered.values("workload"))
    is_target = admits(rollout.targets, "")
    rows = waiting.values_list("pk", *WorkloadKey._fields)
    return [pk for pk, *key in rows if is_target(WorkloadKey(*key))]
