"""Making, editing and deleting annotations."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.changes.rollouts import LONGEST_NAME, rollout_name, set_rollout
from lowtide.fleet.annotations import annotations_of, save_annotation, workloads_under
from lowtide.fleet.models import Annotation, Workload
from lowtide.jobs import queue
from lowtide.web.annotations import picker
from lowtide.web.common.access import PageRequest, go, next_page, page
from lowtide.web.common.forms import TimeField

MOST_LISTED = 500  # Each is a field, and Django takes no form with more than 1,000.


class AnnotationForm(forms.ModelForm[Annotation]):
    start = TimeField(label="From")
    end = TimeField(label="Until", required=False, help_text="Leave empty for one moment.")
    link = forms.URLField(required=False, max_length=2000, assume_scheme="https")
    covers = forms.ModelMultipleChoiceField[Workload](None, label="Workloads", required=False)
    # Keep the workloads that are not listed.
    keep = forms.BooleanField(required=False, initial=True)
    rollout = forms.CharField(
        max_length=LONGEST_NAME,
        required=False,
        widget=forms.TextInput({"list": "rollout-choices"}),
        help_text="A name that groups this change across workloads.",
    )

    class Meta:
        model = Annotation
        fields = ["kind", "title", "start", "end", "text", "link", "fleet_wide"]
        labels = {"text": "Details", "fleet_wide": "Covers the whole fleet"}
        widgets = {"text": forms.Textarea({"rows": 3})}

    def __init__(self, request: PageRequest, *args: Any, **kwargs: Any) -> None:
        new = Annotation(organization=request.organization, author=request.user.email)
        super().__init__(*args, **{"instance": new, **kwargs})
        workloads = Workload.of(request.organization).order_by("name", "container")
        cast(forms.ModelChoiceField[Workload], self.fields["covers"]).queryset = workloads
        self.covered = workloads.none()
        if self.instance.pk and not self.instance.fleet_wide:
            self.covered = workloads.filter(annotations=self.instance)
        self.unlisted = count if (count := self.covered.count()) > MOST_LISTED else 0
        kind = cast(forms.ChoiceField, self.fields["kind"])
        kind.choices = [choice for choice in kind.widget.choices if choice[0]]

    def clean(self) -> None:
        values = self.cleaned_data
        if values.get("end") and values["end"] < values.get("start", 0):
            self.add_error("end", "This is before the start.")
        if not (self.workloads() or values.get("fleet_wide")):
            self.add_error("covers", "Choose at least one workload, or the whole fleet.")

    def ticked(self) -> list[Workload]:
        if self.is_bound:
            return list(self.cleaned_data.get("covers", ()))
        return [] if self.unlisted else list(self.covered)

    def workloads(self) -> list[Workload]:
        is_kept = self.unlisted and self.cleaned_data.get("keep")
        return [*self.ticked(), *(self.covered if is_kept else ())]


@page(see=Role.EDITOR)
def edit(request: PageRequest, pk: int | None = None) -> HttpResponse:
    known: dict[str, Any] = {"initial": {"start": queue.now()}}
    if pk:
        annotation = get_object_or_404(annotations_of(request.organization), pk=pk)
        known = {"instance": annotation, "initial": {"rollout": rollout_name(annotation)}}
    form = AnnotationForm(request, request.POST or None, **known)
    if not form.is_valid() or "find" in request.POST:
        if "find" in request.POST:  # A search, not a submission, so show no errors yet.
            form.errors.clear()
        context = {"form": form, "ticked": form.ticked(), "next": next_page(request)}
        context |= picker.found(request, request.POST.get("q", ""))
        return render(request, "annotations/edit.html", context)
    annotation = form.save(commit=False)
    save_annotation(annotation, [] if annotation.fleet_wide else form.workloads())
    set_rollout([annotation], form.cleaned_data["rollout"])
    messages.success(request, f"Saved “{annotation}”.")
    return _back(request, annotation)


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    annotation = get_object_or_404(annotations_of(request.organization), pk=pk)
    annotation.deleted = True
    save_annotation(annotation)
    messages.success(request, f"Deleted “{annotation}”.")
    return _back(request, annotation)


def _back(request: PageRequest, annotation: Annotation) -> HttpResponse:
    ids = workloads_under(annotation).values_list("pk", flat=True)[:2]
    return go(request, "workload", ids[0]) if len(ids) == 1 else go(request, "fleet")


urlpatterns = [
    path("annotations/new", edit, name="annotation-new"),
    path("annotations/workloads", picker.choices, name="annotation-workloads"),
    path("annotations/<int:pk>/", edit, name="annotation"),
    path("annotations/<int:pk>/delete", delete, name="annotation-delete"),
]
