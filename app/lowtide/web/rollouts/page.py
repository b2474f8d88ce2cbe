"""Named rollouts: the list, and one rollout across its workloads."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.changes.models import Rollout, live_comparisons
from lowtide.changes.expecting import not_switched, progress
from lowtide.changes.rollouts import pattern_for, plan_rollout
from lowtide.fleet.models import AnnotationKind, Workload
from lowtide.ingest import rules
from lowtide.reclaim.predictions import predicted_changes, score
from lowtide.types import WorkloadKey
from lowtide.web.changes.page import PAGE_SIZE, comparisons_page
from lowtide.web.common.access import PageRequest, go, page


class RolloutForm(forms.ModelForm[Rollout]):
    class Meta:
        model = Rollout
        fields = ["name", "targets"]
        labels = {"targets": "Meant for"}
        help_texts = {"targets": f"{rules.HELP} Leave it empty for the whole fleet."}
        widgets = {"targets": forms.Textarea({"rows": 3})}

    def clean_name(self) -> str:
        name = " ".join(self.cleaned_data["name"].split())
        others = Rollout.of(self.instance.organization_id).exclude(pk=self.instance.pk)
        if others.filter(name__iexact=name).exists():
            raise forms.ValidationError("Another rollout has this name.")
        return name


class PlanForm(RolloutForm):
    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())


@page(see=Role.EDITOR)
def new_rollout(request: PageRequest) -> HttpResponse:
    ids = [int(pk) for pk in request.GET.getlist("workload") if pk.isdecimal() and len(pk) < 19]
    chosen = Workload.of(request.organization).filter(pk__in=ids[:PAGE_SIZE])
    keys = sorted(chosen.values_list(*WorkloadKey._fields))
    targets = "\n".join(pattern_for(WorkloadKey(*key)) for key in keys)
    form = PlanForm(request.POST or None, initial={"targets": targets})
    form.fields["name"].widget.attrs |= {"list": "rollouts", "placeholder": "jemalloc"}
    form.fields["name"].help_text = "The name of an existing rollout adds these workloads to it."
    if form.is_valid():
        return redirect(plan_rollout(request.organization, **form.cleaned_data))
    return render(request, "rollouts/new.html", {"form": form})


@page()
def rollouts_page(request: PageRequest) -> HttpResponse:
    rollouts = Rollout.of(request.organization).order_by("-pk")
    shown = Paginator(rollouts, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = zip(shown, progress(list(shown), request.workloads), strict=True)
    return render(request, "rollouts/rollouts.html", {"page": shown, "rows": list(rows)})


@page()
def rollout_page(request: PageRequest, pk: int) -> HttpResponse:
    rollouts = Rollout.of(request.organization)
    rollout = get_object_or_404(rollouts, pk=pk)
    form = RolloutForm(request.POST or None, instance=rollouts.get(pk=pk))
    if form.is_valid():
        return redirect(form.save())
    rows = live_comparisons(request.organization).filter(annotation__switch__rollout=rollout)
    if request.filters:
        rows = rows.filter(workload__in=request.workloads)
    largest = request.workloads.order_by(F("summary__current_bytes").desc(nulls_last=True), "pk")
    waiting = not_switched(rollout, largest)
    listed = largest.filter(pk__in=waiting[:PAGE_SIZE]).select_related("summary", "advice")
    listed = listed.defer("summary__document", "advice__document")
    unnamed = live_comparisons(request.organization).filter(
        workload__in=waiting[:PAGE_SIZE],
        annotation__kind=AnnotationKind.ALLOCATOR,
        annotation__switch=None,
    )
    unnamed = unnamed.select_related("annotation").defer("result", "basis").order_by("at")
    latest = {one.workload_id: one.annotation for one in unnamed}
    results = predicted_changes(request.organization, request.workloads)
    results = results.filter(annotation__switch__rollout=rollout)
    context = {
        "rollout": rollout,
        "form": form,
        "page": comparisons_page(request, rows.order_by("-at", "-pk"), rows.count()),
        "progress": progress([rollout], request.workloads)[0],
        "waiting": [(workload, latest.get(workload.pk)) for workload in listed],
        "results": results[:PAGE_SIZE],
        "result_count": results.count(),
        "score": score(results),
        "waiting_count": len(waiting),
    }
    return render(request, "rollouts/rollout.html", context)


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    rollout = get_object_or_404(Rollout.of(request.organization), pk=pk)
    rollout.delete()
    messages.success(request, f"Deleted “{rollout}”. Its changes and their verdicts are kept.")
    return go(request, "rollouts")


urlpatterns = [
    path("changes/rollouts/", rollouts_page, name="rollouts"),
    path("changes/rollouts/new", new_rollout, name="rollout-new"),
    path("changes/rollouts/<int:pk>/", rollout_page, name="rollout"),
    path("changes/rollouts/<int:pk>/delete", delete, name="rollout-delete"),
]
