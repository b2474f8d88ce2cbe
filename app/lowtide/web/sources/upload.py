"""Uploading an exported file: first what it would do, then the import. And the list of imports."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from lowtide.accounts.models import Role
from lowtide.analysis.model.measures import shown_measure
from lowtide.imports.apply import store_import
from lowtide.imports.models import imports_of
from lowtide.imports.plan import ImportPlan, period_of, plan_import
from lowtide.pipeline.handlers import purge_if_quick
from lowtide.sources.files.errors import UnclearError
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.read import merge, read_file
from lowtide.types import History, Metric
from lowtide.units import InputError, plural
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import OptionsForm
from lowtide.web.common.uploads import naming_fields, read_upload
from lowtide.web.middleware.audit import describe

PREVIEW_ROWS = 20
IMPORTS_A_PAGE = 50


class UploadForm(OptionsForm[FileOptions]):
    file = forms.FileField(
        help_text="Lowtide's plain CSV, an export from Grafana, Prometheus, Azure Monitor or"
        " Heroku, or a log of docker stats, kubectl top, ps or top. Excel and gzip work too."
    )
    scope = forms.CharField(
        required=False,
        max_length=255,
        help_text="A cluster or environment, such as staging, for a file that names none. It keeps"
        " workloads of one name apart.",
    )

    def __init__(self, request: PageRequest) -> None:
        sent = (request.POST, request.FILES) if request.method == "POST" else ()
        super().__init__(FileOptions, *sent)
        self.folded = {option.name for option in self.described} - {"timezone"}
        # An empty zone also means UTC, but then a file that shows summer time prompts a question.
        zone = timezone.get_current_timezone_name()
        self.initial = {
            "timezone": zone * ("UTC" not in zone),
            "replace": request.GET.get("replace"),
        }
        self.fields["timezone"].help_text = (
            "Of times that name none; UTC if empty. Grafana exports in your browser's zone, which"
            " is offered here. A server's log is more often in UTC."
        )
        if (imports := imports_of(request.organization)).exists():
            field = forms.ModelChoiceField(imports, required=False, empty_label="Nothing")
            field.label_from_instance = lambda one: f"Import {one.pk} ({one})"  # type: ignore
            self.fields["replace"] = field


@page(see=Role.EDITOR)
def upload(request: PageRequest) -> HttpResponse:
    form = UploadForm(request)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        try:
            given, file = form.cleaned_data, form.cleaned_data["file"]
            reading = read_upload(file, partial(read_file, options=form.options, name=file.name))
            plan = plan_import(
                request.organization,
                {reading.name: reading.digest},
                form.options,
                merge([reading]),
                scope=given["scope"],
                replace=given["replace"].pk if given.get("replace") else None,
            )
            if "preview" not in request.POST:
                return _import(request, plan)
            context |= {
                "reading": reading,
                "notes": [naming_fields(note) for note in [*reading.notes, *plan.notes]],
                "count": len(plan.histories),
                "rows": [_row(plan, history) for history in plan.histories[:PREVIEW_ROWS]],
            }
        except InputError as error:
            form.add_error(None, naming_fields(str(error)))
            context["unclear"] = error if isinstance(error, UnclearError) else None
    template = "upload_preview" if "preview" in request.POST else "upload"
    return render(request, f"sources/{template}.html", context)


@page()
def imports_page(request: PageRequest) -> HttpResponse:
    imports = Paginator(imports_of(request.organization), IMPORTS_A_PAGE)
    shown = imports.get_page(request.GET.get("page"))
    return render(request, "sources/imports.html", {"page": shown})


def _import(request: PageRequest, plan: ImportPlan) -> HttpResponse:
    source, ids = store_import(plan, request.user.email)
    describe(f"Imported “{source}”")
    for replaced in plan.replaces:
        purge_if_quick(replaced)
    scope = f", under the scope “{plan.scope}”" * bool(plan.scope)
    messages.success(request, f"Imported {plural(len(ids), 'workload')}{scope}.")
    return go(request, "workload", *ids) if len(ids) == 1 else go(request, "fleet")


def _row(plan: ImportPlan, history: History) -> dict[str, Any]:
    measure = shown_measure(history) or Metric.MEMORY
    series = history.peaks(measure).values()
    newest = max(history.spans, key=lambda span: span.end, default=None)
    return {
        "key": history.key,
        "measure": measure.label,
        "replicas": len(series),
        "period": period_of(history),
        "peak": max(int(one.values.max()) for one in series),
        "limit": newest.limit_bytes or None if newest else None,
        "effect": plan.effect_on(history.key),
    }


urlpatterns = [
    path("sources/upload", upload, name="upload"),
    path("sources/imports/", imports_page, name="imports"),
]
