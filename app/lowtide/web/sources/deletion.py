"""Deleting an import, a source, its samples or a workload, after a page that says what goes."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from lowtide.accounts.models import Role
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.imports.models import imports_of
from lowtide.ingest.collectors import delete_source
from lowtide.pipeline import deletion
from lowtide.pipeline.handlers import purge_if_quick
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.middleware.audit import describe


@page(see=Role.EDITOR)
def delete_import(request: PageRequest, pk: int) -> HttpResponse:
    source = get_object_or_404(imports_of(request.organization), pk=pk)
    if request.method != "POST":
        return _ask(request, f"the import of {source}", deletion.loss_of(source))
    deletion.delete_source_and_samples(source)
    _purge(request, source)
    return go(request, "imports")


@page(see=Role.OWNER)
def delete(request: PageRequest, pk: int) -> HttpResponse:
    sources = Source.of(request.organization).exclude(kind=SourceKind.FILE)
    source = get_object_or_404(sources, pk=pk)
    if request.method != "POST":
        only_samples = source.deleted or source.managed
        what = f"the samples of {source}" if only_samples else f"{source}, or its samples"
        return _ask(request, what, deletion.loss_of(source), source=source)
    choice = request.POST.get("delete")
    if choice == "samples":
        describe(f"Deleted the samples of the source “{source}”")
        deletion.request_purge(source)
        _purge(request, source)
    elif choice == "both":
        describe(f"Deleted the source “{source}” and its samples")
        deletion.delete_source_and_samples(source)
        _purge(request, source)
    else:
        delete_source(source)
        messages.success(request, f"Deleted {source}. Its workloads and their history stay.")
    return go(request, "sources")


@page(see=Role.OWNER)
def delete_workload(request: PageRequest, pk: int) -> HttpResponse:
    chosen = Workload.of(request.organization).filter(pk=pk)
    workload = get_object_or_404(chosen)
    if request.method != "POST":
        live = workload.live_sources()
        return _ask(
            request,
            f"the workload {workload}",
            deletion.Loss(workload.organization_id, chosen),
            live=live,
            workload=workload,
        )
    describe(f"Deleted the workload “{workload}”")
    deletion.delete_workloads(request.organization.pk, [pk])
    messages.success(request, f"Deleted {workload}.")
    return go(request, "fleet")


def _ask(request: PageRequest, what: str, loss: deletion.Loss, **more: object) -> HttpResponse:
    return render(request, "sources/delete.html", {"what": what, "loss": loss, **more})


def _purge(request: PageRequest, source: Source) -> None:
    verb = "Deleted" if purge_if_quick(source) else "Deleting, in the background,"
    messages.success(request, f"{verb} the samples of {source}.")


urlpatterns = [
    path("sources/imports/<int:pk>/delete", delete_import, name="import-delete"),
    path("sources/<int:pk>/delete", delete, name="source-delete"),
    path("workloads/<int:pk>/delete", delete_workload, name="workload-delete"),
]
