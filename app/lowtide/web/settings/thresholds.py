"""Detection thresholds for the organization, and a workload's own settings."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from lowtide.analysis.thresholds import Thresholds
from lowtide.findings.models import ThresholdOverrides
from lowtide.findings.thresholds import override_thresholds, thresholds_for
from lowtide.fleet.models import Source, Workload
from lowtide.ingest.overrides import overrides_of
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import OptionsForm


@page()
def thresholds(request: PageRequest, pk: int | None = None) -> HttpResponse:
    organization = request.organization
    workload = get_object_or_404(Workload.of(organization), pk=pk) if pk else None
    stored = ThresholdOverrides.of(organization).filter(workload=workload).first()
    data: Any = request.POST or None
    form = OptionsForm(Thresholds, data, initial=stored.values if stored else {})
    for name, inherited in thresholds_for(organization) if workload else Thresholds():
        form.fields[name].widget.attrs["placeholder"] = f"{inherited:g}"
    managed = stored and stored.managed
    form.lock(Thresholds.model_fields if managed else [])
    if workload:
        sources = Source.of(organization).filter(aliases__workload=workload).distinct()
        if len(sources) > 1:
            form.fields["preferred_source"] = forms.ModelChoiceField(
                sources, required=False, empty_label="Automatic", initial=workload.preferred_source
            )
        _lock_overridden(form, workload)
    if not form.is_valid():
        context = {"form": form, "workload": workload, "managed": managed}
        return render(request, "settings/thresholds.html", context)
    if workload:
        workload.preferred_source = form.cleaned_data.get("preferred_source")
        workload.save(update_fields=["preferred_source"])
    override_thresholds(organization, workload, form.given)
    messages.success(request, "Saved. Findings and verdicts will be up to date in a moment.")
    return go(request, "workload", pk) if pk else go(request, "thresholds")


def _lock_overridden(form: OptionsForm[Thresholds], workload: Workload) -> None:
    """Lock the fields that Kubernetes annotations override, keeping the values set on the page."""
    edited = {}
    for name, override in overrides_of(workload).settings.items():
        if field := form.fields.get(name):
            if form.data.get(name) and field.has_changed(form.initial.get(name), form.data[name]):
                edited[name] = override.origin
            field.disabled = True
            field.widget = _Overridden({"placeholder": f"{override.value:g}"})
            field.help_text = f"Set by the {override.origin}."
    for name, origin in edited.items():
        form.add_error(name, f"Nothing was saved. Change the {origin} instead.")


class _Overridden(forms.NumberInput):
    def format_value(self, value: Any) -> None:
        return None


urlpatterns = [
    path("settings/thresholds", thresholds, name="thresholds"),
    path("workloads/<int:pk>/settings", thresholds, name="workload-settings"),
]
