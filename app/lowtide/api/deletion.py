"""Imports and sources, and taking samples back out."""

from dataclasses import dataclass
from typing import Annotated

from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import Field

from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.fields import Id, IsoTime, iso_or_none
from lowtide.api.replies import Page, Paging
from lowtide.api.scopes import Scope
from lowtide.fleet.models import Source, SourceKind
from lowtide.imports.listing import ImportItem, import_item
from lowtide.imports.models import imports_of
from lowtide.pipeline.deletion import delete_source_and_samples, request_purge
from lowtide.pipeline.handlers import purge_if_quick
from lowtide.web.middleware.audit import describe

router = Router(tags=["Imports and sources"])
may_delete = BearerToken(Scope.DELETE)
_DONE_OR_BEGUN = {204: None, 202: None}


@dataclass(slots=True)
class SourceItem:
    id: int
    name: str
    kind: str
    deleted: Annotated[bool, Field(description="A deleted one is listed while it has samples.")]
    workloads: int
    newest_sample: IsoTime | None


@router.get("/imports", response=Page[ImportItem])
def list_imports(request: ApiRequest, filters: Query[Paging]) -> HttpResponse:
    """Imported files, the newest first."""
    imports = imports_of(request.auth.organization)
    return filters.page(
        request, [import_item(one) for one in imports[filters.rows]], imports.count()
    )


@router.delete("/imports/{id}", response=_DONE_OR_BEGUN, auth=may_delete)
def delete_import(request: ApiRequest, id: Id) -> HttpResponse:
    """With its samples, and the workloads that it leaves empty. 202 if a job is still at it."""
    source = get_object_or_404(imports_of(request.auth.organization), pk=id)
    delete_source_and_samples(source)
    return HttpResponse(status=204 if purge_if_quick(source) else 202)


@router.get("/sources", response=Page[SourceItem])
def list_sources(request: ApiRequest, filters: Query[Paging]) -> HttpResponse:
    """Where samples come from, but for imports."""
    sources = Source.of(request.auth.organization).exclude(kind=SourceKind.FILE).order_by("pk")
    counted = sources.annotate(count=Count("aliases__workload", distinct=True))
    shown = counted.filter(Q(deleted=False) | Q(count__gt=0))
    items = [
        SourceItem(
            one.pk, one.name, one.kind, one.deleted, one.count, iso_or_none(one.newest_sample)
        )
        for one in shown[filters.rows]
    ]
    return filters.page(request, items, shown.count())


@router.delete("/sources/{id}/samples", response=_DONE_OR_BEGUN, auth=may_delete)
def delete_samples(request: ApiRequest, id: Id) -> HttpResponse:
    """With the workloads that they leave empty. The source stays. 202 if a job is still at it."""
    sources = Source.of(request.auth.organization).exclude(kind=SourceKind.FILE)
    source = get_object_or_404(sources, pk=id)
    describe(f"Deleted the samples of the source “{source}”")
    request_purge(source)
    return HttpResponse(status=204 if purge_if_quick(source) else 202)
