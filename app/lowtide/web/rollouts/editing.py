"""Planning, splitting, dismissing, sharing and deleting a rollout."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.changes import membership
from lowtide.changes.models import Rollout, Share
from lowtide.changes.rollouts import named_rollouts, pattern_for, plan_rollout
from lowtide.fleet.models import Workload
from lowtide.ingest import rules
from lowtide.types import WorkloadKey
from lowtide.units import InputError, plural
from lowtide.web.changes.page import PAGE_SIZE
from lowtide.web.changes.relabelling import ids_in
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
        others = named_rollouts(self.instance.organization_id).exclude(pk=self.instance.pk)
        if name != self.instance.name:
            if others.filter(name__iexact=name).exists():
                raise forms.ValidationError("Another rollout has this name.")
            self.instance.renamed = True
        self.instance.edited = True
        return name


class PlanForm(RolloutForm):
    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())


@page(see=Role.EDITOR)
def new_rollout(request: PageRequest) -> HttpResponse:
    ids = ids_in(request.GET.getlist("workload"))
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
@require_POST
def split(request: PageRequest, pk: int) -> HttpResponse:
    """Take the ticked workloads out, move them to another rollout, or put them back."""
    rollout, action = _rollout(request, pk), request.POST.get("action", "remove")
    members = rollout.members.filter(workload__in=ids_in(request.POST.getlist("workload")))
    members = members.filter(removed=action == "restore")
    count = members.values("workload").distinct().count()
    ticked, name = plural(count, "workload"), request.POST.get("name", "")
    try:
        if not count:
            raise InputError("Tick the workloads first.")
        if action == "move":
            other = membership.split(rollout, members, name)
            messages.success(request, f"Moved {ticked} to “{other}”.")
        else:
            membership.place(members, rollout, removed=action != "restore")
            verb = "Put back" if action == "restore" else "Took out"
            messages.success(request, f"{verb} {ticked}.")
    except InputError as error:
        messages.error(request, str(error))
    return go(request, "rollout", rollout.pk)


@page()
@require_POST
def dismiss(request: PageRequest, pk: int) -> HttpResponse:
    rollout = _rollout(request, pk)
    membership.set_dismissed(rollout, "restore" not in request.POST)
    return go(request, "rollout", rollout.pk)


@page()
@require_POST
def share(request: PageRequest, pk: int) -> HttpResponse:
    rollout = _rollout(request, pk)
    defaults = {"organization": request.organization, "author": request.user.email}
    Share.of(request.organization).get_or_create(rollout=rollout, defaults=defaults)
    membership.mark_edited(rollout)
    return redirect(rollout)


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    rollout = _rollout(request, pk)
    membership.delete_rollout(rollout)
    if origin := rollout.split_from:
        messages.success(request, f"The workloads of “{rollout}” are back in this rollout.")
        return redirect(origin)
    messages.success(request, f"Deleted “{rollout}”. Its changes and their verdicts are kept.")
    return go(request, "rollouts")


def _rollout(request: PageRequest, pk: int) -> Rollout:
    return get_object_or_404(Rollout.of(request.organization), pk=pk)


urlpatterns = [
    path("changes/rollouts/new", new_rollout, name="rollout-new"),
    path("changes/rollouts/<int:pk>/split", split, name="rollout-split"),
    path("changes/rollouts/<int:pk>/dismiss", dismiss, name="rollout-dismiss"),
    path("changes/rollouts/<int:pk>/share", share, name="rollout-share"),
    path("changes/rollouts/<int:pk>/delete", delete, name="rollout-delete"),
]
