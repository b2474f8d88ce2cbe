"""Uploading annotations in a CSV or a workbook, and taking an import back."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from lowtide.accounts.models import Role
from lowtide.changes.annotation_import import delete_import, earlier_imports, import_annotations
from lowtide.fleet.models import AnnotationKind
from lowtide.sources.files.annotations import read_annotations
from lowtide.sources.files.errors import PlacedError
from lowtide.sources.files.options import FileOptions
from lowtide.units import MIB, InputError, plural
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import OptionsForm
from lowtide.web.common.uploads import naming_fields, read_upload
from lowtide.web.middleware.audit import describe

MAX_BYTES = 32 * MIB


class ImportForm(OptionsForm[FileOptions]):
    file = forms.FileField(label="CSV or Excel file")
    kind = forms.ChoiceField(label="Kind, where a line names none", choices=AnnotationKind.choices)

    def __init__(self, *args: Any) -> None:
        super().__init__(FileOptions, *args, initial={"timezone": timezone.get_current_timezone()})
        for option in self.described:
            if option.name not in ("timezone", "date_order"):
                del self.fields[option.name]


@page(see=Role.EDITOR)
def import_page(request: PageRequest) -> HttpResponse:
    if name := request.POST.get("delete", "").replace("\0", ""):
        count = delete_import(request.organization, name)
        deleted = f"Deleted an import of {plural(count, 'annotation')}"
        describe(deleted)
        messages.success(request, f"{deleted}.")
        return go(request, "annotation-import")
    form = ImportForm(*((request.POST, request.FILES) if request.method == "POST" else ()))
    if form.is_valid():
        try:
            messages.success(request, _import(request, form))
            return go(request, "changes")
        except InputError as error:
            reason = f"{',' if isinstance(error, PlacedError) else ':'} {naming_fields(str(error))}"
            form.add_error(None, f"Nothing was imported. {form.cleaned_data['file'].name}{reason}")
    context = {"form": form, "imports": earlier_imports(request.organization)}
    return render(request, "annotations/import.html", context)


def _import(request: PageRequest, form: ImportForm) -> str:
    upload = form.cleaned_data["file"]
    if upload.size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES // MIB} MiB. Split it into several files.")
    rows = read_upload(upload, partial(read_annotations, options=form.options))
    kind, author = form.cleaned_data["kind"], request.user.email
    done = import_annotations(request.organization, rows, kind, author)
    skipped = f" and skipped {done.skipped:,} already there" if done.skipped else ""
    filled = f" Filled in {plural(done.filled, 'annotation')}." if done.filled else ""
    return (
        f"Imported {plural(done.made, 'annotation')}{skipped}.{filled} Verdicts follow in a moment."
    )


urlpatterns = [path("changes/import", import_page, name="annotation-import")]
