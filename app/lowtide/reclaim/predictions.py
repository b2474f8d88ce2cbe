"""What an allocator change was predicted to save, to stand beside its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.model import AllocatorGap
from lowtide.analysis.model.releases import ROLLOUT_LENGTH
from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import Comparison, live_comparisons
from lowtide.changes.verdicts import WorkloadJudge
from lowtide.fleet.models import AnnotationKind, Workload
from lowtide.jobs import queue
from lowtide.reclaim.models import Prediction
from lowtide.types import MEASURES, History
from lowtide.units import format_bytes, plural, storable


def store_predictions(workload: Workload, history: History, deploys: Sequence[int]) -> None:
    """Work out each allocator change's gap from the samples before it, once it has been judged.

    The result is the same whether the change was marked at once, days later or by an import.
    """
    changes = _allocator_changes(workload.organization_id).filter(workload=workload)
    rows = Prediction.of(workload.organization_id)
    for pk, at, kept_at, kept_samples in changes.values_list(
        "pk", "at", "prediction__at", "prediction__samples"
    ):
        # A mark often comes at the end of a rollout, when the gap has already closed.
        start = min([at, *(one for one in deploys if at - ROLLOUT_LENGTH <= one <= at)])
        before = history.between(0, start - 1)
        samples = sum(len(one.times) for one in before.series)
        # A prediction outlives its samples. Only a backfill or a moved annotation invalidates it.
        is_kept = kept_at is not None and abs(at - kept_at) <= ROLLOUT_LENGTH
        if is_kept and samples <= kept_samples:
            continue
        gap = _gap_in(workload, before)
        total = storable(gap.total_bytes) if gap else 0
        values = {"at": at, "samples": samples, "total_bytes": total}
        rows.update_or_create(
            organization_id=workload.organization_id,
            comparison_id=pk,
            defaults=values | {"measured": bool(gap and gap.measured)},
        )


def _gap_in(workload: Workload, before: History) -> AllocatorGap | None:
    if not before.has_any(MEASURES):
        return None
    # The stored allocator is today's, not the one before the change.
    before.profile = replace(before.profile, allocator=None)
    return advise(before, WorkloadJudge(workload, before).detection).allocator_gap


def _allocator_changes(organization: Organization | int) -> QuerySet[Comparison]:
    return live_comparisons(organization).filter(
        annotation__kind=AnnotationKind.ALLOCATOR, at__lte=queue.now()
    )


def predicted_changes(
    organization: Organization | int, workloads: QuerySet[Workload]
) -> QuerySet[Comparison]:
    """The allocator changes that had a prediction, the latest first."""
    changes = _allocator_changes(organization).filter(
        workload__in=workloads.values("pk"), prediction__total_bytes__gt=0
    )
    changes = changes.select_related("workload", "prediction", "member__rollout")
    return changes.defer("result", "basis").order_by("-at", "-pk")


class Score(NamedTuple):
    """Predicted against actual savings. Each workload counts by its latest change."""

    decided: int
    undecided: int
    predicted_bytes: int
    saved_bytes: int  # A change that moved nothing, or relapsed, saved nothing.

    @property
    def sentence(self) -> str:
        if not self.decided:
            return "No verdict is in yet."
        size = format_bytes(abs(self.saved_bytes)) if self.saved_bytes else "nothing"
        sentence = (
            f"Lowtide predicted {format_bytes(self.predicted_bytes)} for "
            f"{plural(self.decided, 'workload')}, and changing the allocator there "
            f"{'cost' if self.saved_bytes < 0 else 'saved'} {size}."
        )
        return sentence + f" No verdict yet for {self.undecided} more." * bool(self.undecided)


def score(changes: QuerySet[Comparison]) -> Score:
    rows = changes.order_by("at", "pk").values_list(
        "workload", "verdict", "prediction__total_bytes", "worth_bytes"
    )
    latest = {row[0]: row for row in rows}.values()
    decided = [row for row in latest if row[1] != Verdict.TOO_EARLY]
    predicted, saved = sum(row[2] for row in decided), sum(row[3] or 0 for row in decided)
    return Score(len(decided), len(latest) - len(decided), predicted, saved)
