"""The remedies panel, and "I applied this"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django import forms
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from lowtide.accounts.models import Role
from lowtide.diagnosis.libraries import RUNTIMES
from lowtide.diagnosis.model import Diagnosis
from lowtide.diagnosis.remedies import PLATFORMS, remedies_for, remedy_by_id
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Workload
from lowtide.jobs import queue
from lowtide.snapshots.allocators import Loaded
from lowtide.snapshots.capture import container_app_of, platform_of
from lowtide.snapshots.evidence import advised_heap, kinds_to_remedy, runtime_and_allocator
from lowtide.snapshots.models import AppliedRemedy
from lowtide.snapshots.remedies import mark_applied
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.forms import TimeField

RECENT_CHANGES = 8


def remedies_panel(
    workload: Workload,
    findings: list[Finding],
    diagnosis: Diagnosis | None,
    loaded: Loaded | None,
    query: Mapping[str, Any],
) -> dict[str, Any]:
    """The viewer may override the runtime and platform, if detection missed them or is wrong."""
    runtime, allocator = runtime_and_allocator(workload, diagnosis, loaded)
    said, platform = query.get("runtime"), query.get("platform")
    platform = platform if platform in PLATFORMS else platform_of(workload)
    stored = getattr(workload, "advice", None)
    advice, app = stored.advice if stored else None, container_app_of(workload)
    if said in RUNTIMES and said != runtime:
        # The advised heap flags are for the detected runtime, so drop them.
        runtime, advice = said, replace(advice, heap_flags=()) if advice else None
    remedies = remedies_for(
        kinds_to_remedy(findings, diagnosis, loaded, advice),
        runtime=runtime,
        platform=platform,
        allocator=allocator,
        app=app,
        advised_heap=advised_heap(advice, platform, app),
        diagnosis=diagnosis,
    )
    rows = AppliedRemedy.of(workload.organization_id).filter(
        workload=workload, annotation__in=annotations_on(workload)
    )
    applied = {row.remedy: row.annotation for row in rows.select_related("annotation")}
    return {
        "remedies": [(remedy, applied.get(remedy.id)) for remedy in remedies],
        "caused": [finding for finding in findings if finding.cause],
        "gap": advice.allocator_gap if advice and any(r.trial for r in remedies) else None,
        "runtime": runtime,
        "runtimes": [(name, name) for name in RUNTIMES],
        "platforms": [(name, name) for name in PLATFORMS],
    }


class AppliedForm(forms.Form):
    at = TimeField(label="Time", required=False, help_text="When the first replica restarted.")

    def __init__(self, changes: dict[str, Annotation | int], data: QueryDict | None) -> None:
        super().__init__(data, initial={"at": queue.now()})
        self.changes = changes
        self.fields["change"] = forms.ChoiceField(
            choices=[(key, key) for key in changes], required=False
        )

    def clean(self) -> None:
        values = self.cleaned_data
        if not self.errors and not values["change"]:
            if values["at"] is None:
                self.add_error("at", "Choose a deploy, or give the time.")
            elif values["at"] > queue.now() + NEAR_SECONDS:
                self.add_error("at", "This is in the future. Mark it once it has gone out.")

    @property
    def carried_by(self) -> Annotation | int:
        at: int = self.cleaned_data["at"]
        return self.changes.get(self.cleaned_data["change"], at)


@page(see=Role.EDITOR)
def applied(request: PageRequest, pk: int, remedy_id: str) -> HttpResponse:
    workload = get_object_or_404(Workload.of(request.organization), pk=pk)
    if not (remedy := remedy_by_id(remedy_id)):
        raise Http404
    changes = _recent_changes(workload)
    form = AppliedForm(changes, request.POST or None)
    if not form.is_valid():
        context = {"workload": workload, "remedy": remedy, "form": form, "changes": changes}
        return render(request, "snapshots/applied.html", context)
    annotation = mark_applied(workload, remedy, form.carried_by, request.user.email)
    return redirect("comparison", request.organization.slug, annotation.pk, workload.pk)


def _recent_changes(workload: Workload) -> dict[str, Annotation | int]:
    """The newest first. A deploy that only the samples show is given by its time."""
    changes = annotations_on(workload).filter(kind__in=CHANGE_KINDS, fleet_wide=False)
    marked = list(changes.reverse()[:RECENT_CHANGES])
    summary = getattr(workload, "summary", None)
    found: list[tuple[int, str, Annotation | int]] = [(a.start, str(a.pk), a) for a in marked]
    for at in summary.deploys if summary else []:
        if all(abs(at - one.start) > NEAR_SECONDS for one in marked):
            found.append((at, f"at-{at}", at))
    return {key: change for _, key, change in sorted(found, reverse=True)[:RECENT_CHANGES]}


urlpatterns = [
    path("workloads/<int:pk>/remedies/<slug:remedy_id>/applied", applied, name="remedy-applied"),
]
