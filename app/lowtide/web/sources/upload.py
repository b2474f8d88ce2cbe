"""Uploading an exported file: first what was understood of it, then the import."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from lowtide.accounts.models import Role
from lowtide.analysis.model.measures import shown_measure
from lowtide.fleet.models import Workload
from lowtide.ingest.intake import import_histories
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.read import merge, read_file
from lowtide.types import History, Metric
from lowtide.units import InputError, plural
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import OptionsForm
from lowtide.web.common.uploaded import naming_fields, read_upload

PREVIEW_ROWS = 20


class UploadForm(OptionsForm[FileOptions]):
    file = forms.FileField(
        help_text="Lowtide's plain CSV, or an export from Grafana, Prometheus, Azure Monitor or"
        " Heroku; CSV, JSON, Excel or log lines, gzipped or not. What it leaves unsaid, such as the"
        " limit, unit, time zone or date order, goes under More options."
    )

    def __init__(self, *args: Any) -> None:
        super().__init__(FileOptions, *args)
        self.folded = {option.name for option in self.described}


@page(see=Role.EDITOR)
def upload(request: PageRequest) -> HttpResponse:
    form = UploadForm(*((request.POST, request.FILES) if request.method == "POST" else ()))
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        try:
            file = form.cleaned_data["file"]
            reading = read_upload(file, partial(read_file, options=form.options, name=file.name))
            histories = merge([reading])
            if "preview" not in request.POST:
                ids = import_histories(request.organization, histories)
                messages.success(request, f"Imported {plural(len(ids), 'workload')}.")
                return go(request, "workload", *ids) if len(ids) == 1 else go(request, "fleet")
            context |= {
                "reading": reading,
                "notes": [naming_fields(note) for note in reading.notes],
                "count": len(histories),
                "rows": [_row(history) for history in histories[:PREVIEW_ROWS]],
            }
        except InputError as error:
            form.add_error(None, naming_fields(str(error)))
    template = "upload_preview" if "preview" in request.POST else "upload"
    return render(request, f"sources/{template}.html", context)


def _row(history: History) -> dict[str, Any]:
    measure = shown_measure(history) or Metric.MEMORY
    series = history.peaks(measure).values()
    newest = max(history.spans, key=lambda span: span.end, default=None)
    return {
        "name": Workload(**history.key._asdict()),
        "measure": measure.label,
        "replicas": len(series),
        "start": min(int(one.times[0]) for one in series),
        "end": max(int(one.times[-1]) for one in series),
        "peak": max(int(one.values.max()) for one in series),
        "limit": newest.limit_bytes or None if newest else None,
    }


urlpatterns = [path("sources/upload", upload, name="upload")]
