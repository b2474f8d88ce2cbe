"""The comparison page: one annotation on one workload, before against after."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.analysis.model.side import TimeWindow
from lowtide.analysis.verdicts.request import ComparisonRequest
from lowtide.changes.models import Comparison, Share
from lowtide.changes.move_mark import is_shared, move_mark
from lowtide.changes.variants import trials, variants_path
from lowtide.changes.verdicts import comparison_for, judge_now
from lowtide.fleet.annotations import annotations_on, save_annotation
from lowtide.fleet.models import CHANGE_KINDS, Annotation, AnnotationKind, Workload
from lowtide.units import InputError, parse_time
from lowtide.web.changes.report import change_report, side_window
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.forms import TimeField

SIDES = ("before", "after")


class WindowsForm(forms.Form):
    # The form posts back the ranges it showed, since an automatic side may have grown since.
    before_start = TimeField(label="Before, from", required=False, show_hidden_initial=True)
    before_end = TimeField(label="Before, until", required=False, show_hidden_initial=True)
    after_start = TimeField(label="After, from", required=False, show_hidden_initial=True)
    after_end = TimeField(label="After, until", required=False, show_hidden_initial=True)

    def windows(self, comparison: Comparison) -> dict[str, TimeWindow]:
        """Return the sides set by hand. A side that the user did not change keeps its setting."""
        current, windows = _shown_windows(comparison), {}
        for side in SIDES:
            names = (f"{side}_start", f"{side}_end")
            start, end = (self.cleaned_data[name] for name in names)
            if (start is None) != (end is None):
                raise InputError(f"Give both ends of the {side} window, or neither.")
            is_edited = set(names) & set(self.changed_data) and (start, end) != current[side]
            if start is not None and (is_edited or side in comparison.windows):
                windows[side] = (start, end)
        before, after = map(windows.get, SIDES)
        return ComparisonRequest(
            workload=None, at=comparison.at, before=before, after=after
        ).windows


@page()
def comparison_page(request: PageRequest, annotation_id: int, workload_id: int) -> HttpResponse:
    try:
        comparison = _comparison(request, annotation_id, workload_id)
    except Http404:
        if not Annotation.of(request.organization).filter(pk=annotation_id).exists():
            raise
        messages.info(request, "That annotation was deleted, or does not cover the workload.")
        return redirect("changes", request.organization.slug)
    initial = {
        f"{side}_{edge}": time
        for side, window in _shown_windows(comparison).items()
        for edge, time in zip(("start", "end"), window, strict=True)
    }
    form = WindowsForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            windows = {} if "reset" in request.POST else form.windows(comparison)
            judge_now(comparison.annotation, comparison.workload, windows)
            return redirect(comparison)
        except InputError as error:
            form.add_error(None, str(error))
    report = change_report(comparison)
    if "export" in request.GET:
        return report.export(request.GET["export"])
    tried = trials(comparison.workload) if comparison.annotation.end else []
    nearby = comparison.details.nearby_rollout_at
    context = {
        "nearby_rollout": nearby and parse_time(nearby),
        "is_mark_shared": nearby and is_shared(comparison),
        "comparison": comparison,
        "form": form,
        "share": Share.of(request.organization).filter(comparison=comparison).first(),
        "rollout": comparison.rollout,
        "trials_url": any(one.start == comparison.at for one in tried)
        and variants_path(request.organization, comparison.workload, tried),
    }
    return render(request, "changes/comparison.html", context | report.context())


@page()
@require_POST
def share(request: PageRequest, annotation_id: int, workload_id: int) -> HttpResponse:
    comparison = _comparison(request, annotation_id, workload_id)
    defaults = {"organization": request.organization, "author": request.user.email}
    Share.of(request.organization).get_or_create(comparison=comparison, defaults=defaults)
    return redirect(comparison)


@page()
@require_POST
def move_to_rollout(request: PageRequest, annotation_id: int, workload_id: int) -> HttpResponse:
    comparison = _comparison(request, annotation_id, workload_id)
    if not (nearby := comparison.details.nearby_rollout_at):
        messages.info(request, "There is no rollout nearby to move it to.")
        return redirect(comparison)
    moved = move_mark(comparison, parse_time(nearby))
    messages.success(request, f"“{moved}” is now marked at the rollout of {comparison.workload}.")
    return redirect(comparison_for(moved, comparison.workload))


@page()
@require_POST
def compare_deploy(request: PageRequest, pk: int) -> HttpResponse:
    """Annotate a deploy that only the detector has seen, and open its comparison."""
    workload = get_object_or_404(Workload.of(request.organization), pk=pk)
    at = parse_time(request.POST.get("at", ""))
    annotation = annotations_on(workload).filter(kind__in=CHANGE_KINDS, start=at).first()
    if not annotation:
        annotation = Annotation(
            organization=request.organization,
            kind=AnnotationKind.DEPLOY,
            start=at,
            author=request.user.email,
        )
        save_annotation(annotation, [workload])
        messages.success(request, "Marked as a deploy. Edit it to say what changed.")
    return redirect("comparison", request.organization.slug, annotation.pk, workload.pk)


def _comparison(request: PageRequest, annotation_id: int, workload_id: int) -> Comparison:
    workloads = Workload.of(request.organization).select_related("summary")
    workload = get_object_or_404(workloads.defer("summary__document"), pk=workload_id)
    annotation = get_object_or_404(annotations_on(workload), pk=annotation_id)
    comparison = comparison_for(annotation, workload)
    comparison.workload, comparison.annotation = workload, annotation
    return comparison


def _shown_windows(comparison: Comparison) -> dict[str, tuple[int | None, ...]]:
    return {
        side: tuple(comparison.windows.get(side) or side_window(getattr(comparison.details, side)))
        for side in SIDES
    }


urlpatterns = [
    path("changes/<int:annotation_id>/<int:workload_id>/", comparison_page, name="comparison"),
    path("changes/<int:annotation_id>/<int:workload_id>/share", share, name="comparison-share"),
    path("changes/<int:annotation_id>/<int:workload_id>/move", move_to_rollout, name="mark-move"),
    path("workloads/<int:pk>/compare", compare_deploy, name="compare-deploy"),
]
