"""The list of rollouts, and one rollout across its workloads."""

from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from lowtide.changes.expected_workloads import expected
from lowtide.changes.models import Comparison, Origin, Rollout, Share, live_comparisons
from lowtide.changes.progress import MemberProgress, Progress, progress
from lowtide.changes.rollouts import listed_rollouts
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.reclaim.predictions import predicted_changes, score
from lowtide.reports.rollouts import describe
from lowtide.web.changes.page import PAGE_SIZE, rollout_rows
from lowtide.web.common.access import PageRequest, page
from lowtide.web.rollouts import editing
from lowtide.web.rollouts.export import export


@page()
def rollouts_page(request: PageRequest) -> HttpResponse:
    rollouts = listed_rollouts(request.organization, request.workloads)
    listed = rollouts.filter(dismissed=bool(request.GET.get("dismissed")))
    shown = Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "page": shown,
        "rollouts": rollout_rows(request, shown),
        "dismissed": rollouts.filter(dismissed=True).count(),
    }
    return render(request, "rollouts/rollouts.html", context)


@page()
def rollout_page(request: PageRequest, pk: int) -> HttpResponse:
    rollouts = Rollout.of(request.organization)
    rollout = get_object_or_404(rollouts, pk=pk)
    form = editing.RolloutForm(request.POST or None, instance=rollouts.get(pk=pk))
    if form.is_valid():
        return redirect(form.save())
    (part,) = progress([rollout], request.workloads)
    (described,) = describe([part], request.labels)
    if "export" in request.GET:
        return export(described, request.GET["export"])
    largest = request.workloads.order_by(F("summary__current_bytes").desc(nulls_last=True), "pk")
    left = expected(rollout, largest)
    results = predicted_changes(request.organization, request.workloads)
    results = results.filter(member__rollout=rollout, member__removed=False)
    shown = Paginator(part.largest_first, PAGE_SIZE).get_page(request.GET.get("page"))
    removed = rollout.members.filter(removed=True).values("workload")
    context = {
        "rollout": rollout,
        "form": form,
        "progress": part,
        "described": described,
        "page": shown,
        "rows": _rows(part, list(shown)),
        "share": Share.of(request.organization).filter(rollout=rollout).first(),
        "removed": request.workloads.filter(pk__in=removed).order_by("name"),
        "splits": rollout.splits.order_by("pk"),
        "waiting": _waiting(request, rollout, largest.filter(pk__in=left.waiting[:PAGE_SIZE])),
        "waiting_count": len(left.waiting),
        "left_out": left.left_out.most_common(),
        "reach_is_unknown": left.is_unknown,
        "unmatched": left.unmatched,
        "results": results[:PAGE_SIZE],
        "result_count": results.count(),
        "score": score(results),
    }
    return render(request, "rollouts/rollout.html", context)


def _rows(
    part: Progress, entries: list[MemberProgress]
) -> list[tuple[MemberProgress, int, float | None]]:
    """Pair each member with the bytes that it saved and its change in CPU."""
    judged = Comparison.of(part.rollout.organization_id).filter(
        member__in=[one.member for one in entries]
    )
    cpu = dict(judged.values_list("member", "cpu_change_percent"))
    return [(one, part.worth_of(one), cpu.get(one.member.pk)) for one in entries]


def _waiting(
    request: PageRequest, rollout: Rollout, workloads: QuerySet[Workload]
) -> list[tuple[Workload, Annotation | None]]:
    """Pair each workload with its latest allocator change that is in no rollout."""
    listed = workloads.select_related("summary", "advice")
    listed = listed.defer("summary__document", "advice__document")
    unnamed = live_comparisons(request.organization).filter(
        Q(member=None) | Q(member__origin=Origin.AUTOMATIC),
        workload__in=[] if rollout.automatic else list(listed),
        annotation__kind=AnnotationKind.ALLOCATOR,
    )
    unnamed = unnamed.select_related("annotation").defer("result", "basis").order_by("at")
    latest = {one.workload_id: one.annotation for one in unnamed}
    return [(workload, latest.get(workload.pk)) for workload in listed]


urlpatterns = [
    path("changes/rollouts/", rollouts_page, name="rollouts"),
    path("changes/rollouts/<int:pk>/", rollout_page, name="rollout"),
    *editing.urlpatterns,
]
