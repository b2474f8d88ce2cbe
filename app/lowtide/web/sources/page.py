"""Adding sources, and seeing how they are doing."""

from django.conf import settings
from django.contrib import messages
from django.db.models import Count, QuerySet
from django.forms import model_to_dict
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.fleet.models import POLLED_KINDS, Source, SourceKind
from lowtide.imports.models import imports_of
from lowtide.ingest.blind_spots import explain_blind_spots
from lowtide.ingest.collectors import EARLIER, start_collecting
from lowtide.ingest.preview import preview
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.sources.form import RulesForm, SourceForm


@page()
def sources_page(request: PageRequest) -> HttpResponse:
    deleted = Source.of(request.organization).filter(deleted=True).exclude(aliases=None)
    context = {
        "sources": _sources(request).order_by("name"),
        "imports": imports_of(request.organization).count(),
        "deleted": deleted.exclude(kind=SourceKind.FILE).order_by("name"),
        "site_url": settings.SITE_URL,
    }
    return render(request, "sources/sources.html", context)


@page()
def source_page(request: PageRequest, pk: int) -> HttpResponse:
    source = _source(_sources(request), request, pk)
    context = {"source": source, "blind_spots": explain_blind_spots(source)}
    return render(request, "sources/source.html", context)


@page(see=Role.OWNER)
def add(request: PageRequest, kind: str) -> HttpResponse:
    if kind not in POLLED_KINDS:
        raise Http404
    return _configure(request, Source(organization=request.organization, kind=kind))


@page(see=Role.OWNER)
def edit(request: PageRequest, pk: int) -> HttpResponse:
    polled = _sources(request).filter(kind__in=POLLED_KINDS)
    source = _source(polled, request, pk)
    source.refuse_if_managed()
    return (_edit_rules if source.relayed else _configure)(request, source)


@page(see=Role.OWNER)
@require_POST
def pause(request: PageRequest, pk: int) -> HttpResponse:
    source = _source(_sources(request).filter(kind__in=POLLED_KINDS), request, pk)
    source.paused = request.POST.get("paused") == "yes"
    start_collecting(source)
    return go(request, "source", pk)


@page(see=Role.OWNER)
@require_POST
def read_again(request: PageRequest, pk: int) -> HttpResponse:
    source = _source(_sources(request).filter(kind__in=POLLED_KINDS), request, pk)
    start_collecting(source, read_again=True)
    return go(request, "source", pk)


@sensitive_post_parameters()
def _configure(request: PageRequest, source: Source) -> HttpResponse:
    form = SourceForm(source, request.POST or None)
    valid = form.is_valid()
    context = {"form": form, "source": source}
    if "preview" in request.POST:
        found = preview(form.filled_source()) if valid else None
        workloads = sorted(found.replicas.items()) if found else []
        return render(
            request, "sources/preview.html", context | {"found": found, "rows": workloads}
        )
    if not valid:
        return render(request, "sources/edit.html", context)
    earlier_id = source.pk
    start_collecting(form.filled_source(), form.cleaned_data.get("history_days"))
    if earlier_id not in (None, source.pk):
        messages.success(request, "Saved. What it read before can be deleted under Sources.")
    return go(request, "source", source.pk)


def _edit_rules(request: PageRequest, source: Source) -> HttpResponse:
    """Edit only the include and exclude rules, since the relay holds the other settings."""
    form = RulesForm(request.POST or None, initial=model_to_dict(source, RulesForm.base_fields))
    if not form.is_valid():
        return render(request, "sources/rules.html", {"form": form, "source": source})
    source.include, source.exclude = form.cleaned_data["include"], form.cleaned_data["exclude"]
    start_collecting(source)
    return go(request, "source", source.pk)


def _source(among: QuerySet[Source], request: PageRequest, pk: int) -> Source:
    """Find a source, or the row that replaced it when its settings changed."""
    old = get_object_or_404(Source.of(request.organization), pk=pk)
    if old.deleted and old.name.endswith(EARLIER):
        return get_object_or_404(among, kind=old.kind, name=old.name.removesuffix(EARLIER))
    return get_object_or_404(among, pk=pk)


def _sources(request: PageRequest) -> QuerySet[Source]:
    sources = Source.of(request.organization).filter(deleted=False).exclude(kind=SourceKind.FILE)
    return sources.annotate(workload_count=Count("aliases__workload", distinct=True))


urlpatterns = [
    path("sources/", sources_page, name="sources"),
    path("sources/new/<slug:kind>", add, name="source-new"),
    path("sources/<int:pk>/", source_page, name="source"),
    path("sources/<int:pk>/edit", edit, name="source-edit"),
    path("sources/<int:pk>/pause", pause, name="source-pause"),
    path("sources/<int:pk>/read-again", read_again, name="source-read-again"),
]
