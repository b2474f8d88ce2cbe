"""The Reclaim page, its exports, and the settings behind its figures."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from lowtide.analysis.advice.model import Action
from lowtide.patches.wording import instruction
from lowtide.reclaim.cautions import cautions
from lowtide.reclaim.exclusions import matches
from lowtide.reclaim.export import ledger_csv, ledger_patches
from lowtide.reclaim.gaps import gap_rows, gaps_sentence, ranked_gaps
from lowtide.reclaim.models import StoredAdvice, StoredPreferences
from lowtide.reclaim.predictions import predicted_changes, score
from lowtide.reclaim.preferences import Preferences, save_preferences
from lowtide.reclaim.totals import COUNTED, Ledger, LedgerLine, Status
from lowtide.reclaim.track_record import track_record
from lowtide.reclaim.trend import Point, change_since, earlier_weeks, tally_near
from lowtide.units import WEEK
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import OptionsForm

PAGE_SIZE = 50
MAX_GROUPS = 100
ALLOCATOR_ROWS = 5  # On Reclaim itself. The rest have a page of their own.
# Each list's title, and the amount that it shows.
LISTS = {
    "": ("Reclaimable now", "reclaimable"),
    "fix": ("Possible after a fix", "possible_after_fix"),
    "reclaimed": ("Already reclaimed", "reclaimed"),
    "raise": ("Needs more, or a fix", ""),
    "waiting": ("Waiting", ""),
    "aside": ("Not counted", "reclaimable"),
}
GROUPS: dict[str, Callable[[LedgerLine], str]] = {
    "team": lambda line: line.team,
    "namespace": lambda line: line.key.namespace,
    "source": lambda line: line.source,
}


@page()
def reclaim(request: PageRequest) -> HttpResponse:
    organization, ledger = request.organization, Ledger(request.organization, request.workloads)
    show = next((name for name in LISTS if name == request.GET.get("show")), "")
    by = next((name for name in GROUPS if name == request.GET.get("by")), "team")
    totals, lists, amount = ledger.totals(), _lists(ledger), LISTS[show][1]
    shown = Paginator(lists[show], PAGE_SIZE).get_page(request.GET.get("page"))
    killed = ledger.killed_after_cut()
    stored = StoredAdvice.of(organization).in_bulk(
        [line.workload_id for line in (*shown, *killed[:PAGE_SIZE])], field_name="workload_id"
    )
    shared, own = cautions({x.workload_id: stored[x.workload_id].advice for x in shown}, ledger.at)
    earlier, groups = tally_near(organization, ledger.at - WEEK), ledger.totals_by(GROUPS[by])
    points = earlier_weeks(organization, request.labels, ledger.at)
    points.append(Point(ledger.at, totals.reclaimable.bytes, totals.reclaimed.bytes))
    context = {
        "ledger": ledger,
        "totals": totals,
        "change": change_since(earlier, ledger, request.labels) if earlier else None,
        "killed": [(line, stored[line.workload_id]) for line in killed[:PAGE_SIZE]],
        "silent": sum(line.status is Status.SILENT for line in ledger.lines),
        "outdated": sum(line.status is Status.OUTDATED for line in ledger.lines),
        "track_record": track_record(ledger),
        "trend": _bars(points),
        "replayed": any(point.replayed for point in points),
        "by": by,
        "groupings": GROUPS,
        "groups": groups[:MAX_GROUPS],
        "more_groups": len(groups[MAX_GROUPS:]),
        "show": show,
        "amount": amount,
        "lists": [(name, title, len(lists[name])) for name, (title, _) in LISTS.items()],
        "page": shown,
        "rows": [
            _row(ledger, x, stored[x.workload_id], amount) | {"warnings": own[x.workload_id]}
            for x in shown
        ],
        "shared_warnings": shared,
        "trivial": 0 if show else totals.reclaimable.workloads - len(lists[""]),
        **_allocators(request, ledger, ALLOCATOR_ROWS),
    }
    return render(request, "reclaim/reclaim.html", context)


@page()
def allocators(request: PageRequest) -> HttpResponse:
    ledger = Ledger(request.organization, request.workloads)
    context = _allocators(request, ledger, PAGE_SIZE, request.GET.get("page", ""))
    return render(request, "reclaim/allocators.html", context | {"ledger": ledger})


def _allocators(
    request: PageRequest, ledger: Ledger, size: int, number: str = ""
) -> dict[str, Any]:
    lines, changes = ranked_gaps(ledger), predicted_changes(request.organization, request.workloads)
    shown = Paginator(lines, size).get_page(number)
    return {
        "gap_page": shown,
        "gaps": gap_rows(ledger, list(shown)),
        "gaps_sentence": gaps_sentence(lines),
        "results": changes[:size],
        "result_count": changes.count(),
        "score": score(changes),
    }


@page()
def export_csv(request: PageRequest) -> HttpResponse:
    content = ledger_csv(Ledger(request.organization, request.workloads))
    return download(content, "text/csv; charset=utf-8", "lowtide-reclaim.csv")


@page()
def export_patches(request: PageRequest) -> HttpResponse:
    statuses = [Status.ACCEPTED] if request.GET.get("only") == "accepted" else COUNTED
    content = ledger_patches(Ledger(request.organization, request.workloads), statuses)
    return download(content.encode(), "application/yaml", "lowtide-memory.yaml")


@page()
def preferences(request: PageRequest) -> HttpResponse:
    stored = StoredPreferences.of(request.organization).first()
    form = OptionsForm(Preferences, request.POST or None, initial=stored.values if stored else {})
    form.lock((stored and stored.managed) or [])
    if not form.is_valid() or "preview" in request.POST:
        typed = (form["exclusions"].value() or "") if "exclusions" not in form.errors else ""
        context = {"form": form, "matches": matches(request.organization, typed)}
        template = "exclusions" if "preview" in request.POST else "reclaim"
        return render(request, f"settings/{template}.html", context)
    save_preferences(request.organization, form.given)
    messages.success(request, "Saved. A new policy takes a moment to reach every workload.")
    return go(request, "reclaim-settings")


def download(content: bytes, content_type: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return HttpResponse(content, content_type, headers=headers)


def _lists(ledger: Ledger) -> dict[str, list[LedgerLine]]:
    counted = sorted((x for x in ledger.lines if x.status in COUNTED), key=lambda x: x.key)
    return {
        "": ledger.opportunities(),
        "fix": ledger.opportunities("possible_after_fix"),
        "reclaimed": ledger.opportunities("reclaimed"),
        "raise": [x for x in counted if x.action in (Action.RAISE, Action.FIX_FIRST)],
        "waiting": [x for x in counted if x.action == Action.WAIT],
        "aside": ledger.ranked(x for x in ledger.lines if x.status not in COUNTED),
    }


def _row(ledger: Ledger, line: LedgerLine, stored: StoredAdvice, amount: str) -> dict[str, Any]:
    row: dict[str, Any] = {"line": line, "stored": stored, "advice": stored.advice}
    row["instruction"] = instruction(stored.advice)
    if amount and (size := getattr(line, f"{amount}_bytes")):
        row |= {"bytes": size, "monthly": ledger.monthly(line, amount)}
    return row


def _bars(points: list[Point]) -> list[tuple[Point, str, str]]:
    """Pair each point with the heights of its two bars, in percent."""
    top = max(1, *(max(point.reclaimable_bytes, point.reclaimed_bytes) for point in points)) / 100
    return [
        (x, f"{x.reclaimable_bytes / top:.1f}", f"{x.reclaimed_bytes / top:.1f}") for x in points
    ]


urlpatterns = [
    path("reclaim/", reclaim, name="reclaim"),
    path("reclaim/allocators", allocators, name="allocators"),
    path("reclaim/export.csv", export_csv, name="reclaim-csv"),
    path("reclaim/export.yaml", export_patches, name="reclaim-patches"),
    path("settings/reclaim", preferences, name="reclaim-settings"),
]
