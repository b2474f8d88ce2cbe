"""The regressions of a workload that call for an alert."""

import math
import time
from collections.abc import Iterator

from django.urls import reverse

from lowtide.alerts.problems import Problem
from lowtide.analysis.finding import FindingKind
from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import Comparison, live_comparisons
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import URGENCY, Finding
from lowtide.fleet.models import Workload
from lowtide.units import DAY, to_time

UNDONE_RATIO = 1.05  # Within a verdict's smallest effect of where it was before the regression.


def regressions_of(workload: Workload) -> Iterator[Problem]:
    """Return the regressions that no later change has undone.

    Muting its step mutes a regression.
    """
    findings = Finding.of(workload.organization_id).filter(workload=workload, withdrawn=False)
    steps = list(findings.filter(kind=FindingKind.STEP).order_by(-URGENCY, "-end"))
    rows = (
        live_comparisons(workload.organization_id)
        .filter(workload=workload, verdict__in=(Verdict.REGRESSED, Verdict.IMPROVED))
        .select_related("annotation")
        .defer("result", "basis")
        .order_by("pk")
    )
    changes: list[Comparison] = []
    for row in rows:  # A deploy and a note about its contents are one change.
        if all(abs(row.at - other.at) > NEAR_SECONDS for other in changes):
            changes.append(row)
    for row in changes:
        later = [1 + (one.change_percent or 0) / 100 for one in changes if one.at > row.at]
        left = (1 + (row.change_percent or 0) / 100) * math.prod(later)
        if row.verdict == Verdict.REGRESSED and not (later and left < UNDONE_RATIO):
            # A change that was marked long after it was made is history. So is an old verdict
            # that other thresholds or a newer method corrected, which keeps its `decided_at`.
            marked_after = to_time(row.annotation.created_at) - row.at
            ids = [row.annotation_id, workload.pk]
            yield Problem(
                key=f"regression:{row.annotation_id}",
                label="Regression",
                text=f"After “{row.annotation}”: {row.sentence}",
                path=reverse("comparison", args=[workload.organization.slug, *ids]),
                finding=next((s for s in steps if abs(s.start - row.at) <= NEAR_SECONDS), None),
                may_be_news=max(marked_after, time.time() - row.decided_at) <= DAY,
            )
