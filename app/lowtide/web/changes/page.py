"""The fleet's changes, each with its verdict."""

from collections.abc import Iterable
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import EVENTFUL, Comparison, Rollout, live_comparisons
from lowtide.changes.progress import Progress, progress
from lowtide.changes.rollouts import listed_rollouts
from lowtide.exports.rollouts import ExportedRollout
from lowtide.fleet.models import CHANGE_KINDS
from lowtide.reports.rollouts import describe
from lowtide.web.changes.relabelling import relabel
from lowtide.web.common.access import PageRequest, page

PAGE_SIZE = 50
LATEST_ROLLOUTS = 8  # Above the list. The rest are on their own tab.
WORST_FIRST = (
    Verdict.REGRESSED,
    Verdict.RELAPSED,
    Verdict.IMPROVED,
    Verdict.NO_CHANGE,
    Verdict.TOO_EARLY,
)


@page()
def changes_page(request: PageRequest) -> HttpResponse:
    given = request.GET
    rows = live_comparisons(request.organization)
    if request.filters:
        rows = rows.filter(workload__in=request.workloads)
    for word in given.get("q", "").split()[:10]:
        named = request.workloads.filter(Q(name__icontains=word) | Q(namespace__icontains=word))
        rows = rows.filter(Q(workload__in=named) | Q(annotation__title__icontains=word))
    if kind := given.get("kind"):
        rows = rows.filter(annotation__kind=kind)
    counted = rows.values("verdict").annotate(
        all=Count("pk"), eventful=Count("pk", filter=EVENTFUL)
    )
    counts = {one["verdict"]: one for one in counted}
    total, folded = sum(one["all"] for one in counts.values()), 0
    rollouts: list[Rollout] = []
    if verdict := given.get("verdict"):
        rows, total = rows.filter(verdict=verdict), counts.get(verdict, {}).get("all", 0)
    elif not given.get("all"):
        folded = total - sum(one["eventful"] for one in counts.values())
        rows, total = rows.filter(EVENTFUL), total - folded
        if not (given.get("q", "").strip() or kind):
            rollouts = _latest_rollouts(request)
    if rollouts:
        rows = rows.exclude(member__rollout__in=rollouts, member__removed=False)
        total = rows.count()
    shown = comparisons_page(request, rows.order_by("-at", "-pk"), total)
    context = {
        "page": shown,
        "rollouts": rollout_rows(request, rollouts[:LATEST_ROLLOUTS] if shown.number == 1 else []),
        "more_rollouts": len(rollouts[LATEST_ROLLOUTS:]),
        "folded": folded,
        "counts": [(one, counts.get(one, {}).get("all", 0)) for one in WORST_FIRST],
        "kinds": [(kind.value, kind.label) for kind in CHANGE_KINDS],
    }
    return render(request, "changes/changes.html", context)


def _latest_rollouts(request: PageRequest) -> list[Rollout]:
    """Return the rollouts that have begun. Each replaces its members' rows in the list."""
    rollouts = listed_rollouts(request.organization, request.workloads)
    return list(rollouts.filter(Q(latest__isnull=False), dismissed=False))


def rollout_rows(
    request: PageRequest, rollouts: Iterable[Rollout]
) -> list[tuple[Progress, ExportedRollout]]:
    parts = progress(rollouts, request.workloads)
    return list(zip(parts, describe(parts), strict=True))


def comparisons_page(
    request: PageRequest, rows: QuerySet[Comparison], count: int
) -> Page[Comparison]:
    """Ids are sorted first, so that only the wide rows of one page are read."""
    shown: Page[Any] = Paginator(range(count), PAGE_SIZE).get_page(request.GET.get("page"))
    first = (shown.number - 1) * PAGE_SIZE
    ids = list(rows.values_list("pk", flat=True)[first : first + PAGE_SIZE])
    whole = Comparison.of(request.organization).select_related(
        "workload", "annotation", "member__rollout"
    )
    by_id = whole.in_bulk(ids)
    shown.object_list = [by_id[pk] for pk in ids if pk in by_id]
    return shown


urlpatterns = [
    path("changes/", changes_page, name="changes"),
    path("annotations/relabel", relabel, name="annotation-relabel"),
]
