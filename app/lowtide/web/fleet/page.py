"""The Fleet page: its charts, and then a table with what needs attention first."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path

from lowtide.analysis.finding import FindingKind, Severity
from lowtide.findings.models import Finding, needs_attention
from lowtide.fleet.labels import NONE
from lowtide.fleet.models import Source, Workload
from lowtide.jobs import queue
from lowtide.totals.members import SummedWorkloads
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.reuse import shared
from lowtide.web.fleet import table
from lowtide.web.fleet.filters import chosen, chosen_workloads, label, place_choices
from lowtide.web.fleet.groups import Group, groups_of
from lowtide.web.fleet.pod_names import parse_pod
from lowtide.web.fleet.rows import SORTS, Rows
from lowtide.web.fleet.search import matching, open_choice, search_pod

PAGE_SIZE = 50
GROUPS_TO_A_PAGE = 20
FEWEST_IN_A_GROUP = 3
SHOWS = {
    "": "All workloads",
    "attention": "Needing attention",
    "muted": "Snoozed or expected",
    "quiet": "Quiet",
    "old": "With old data",
    "retired": "Retired",
}
GROUPS = ("team", "namespace", "cluster", "runtime")


@page()
def fleet(request: PageRequest) -> HttpResponse:
    if isinstance(content := _content(request), HttpResponse):
        return content
    return render(request, "fleet/fleet.html", {"content": content})


@shared
def _content(request: PageRequest) -> str | HttpResponse:
    """Render the page's content, or redirect if the search matches exactly one pod."""
    given, within = request.GET, chosen_workloads(request)
    search, show, kind = given.get("q", "").strip(), given.get("show", ""), given.get("kind", "")
    context: dict[str, Any] = {"search": search}
    workloads = within.filter(retired=show == "retired")
    if search:
        workloads = matching(workloads, search)
        has_matches = workloads.exists()
        if pod := parse_pod(search):
            result = context["result"] = search_pod(request, pod, thorough=not has_matches)
            # A pod that has no owner is a workload of its own name.
            if (choice := result.only) and not workloads.exclude(kind="Pod").exists():
                return open_choice(request, result, choice)
        if not has_matches:
            others = matching(Workload.of(request.organization), search)
            context["outside"] = others.filter(retired=False).count()
            context["retired"] = others.filter(retired=True).count()

    by = given["group"] if given.get("group") in GROUPS else ""
    sort = given["sort"] if given.get("sort", "").removeprefix("-") in SORTS else "attention"
    rows = Rows(request.organization, workloads, by, sort, queue.now())
    apps, counts = rows.apps(show, kind), rows.counts()
    shown = rows.findings.filter(Q(kind=kind) | ~Q(severity=Severity.INFO) | ~needs_attention())
    if by:
        members = SummedWorkloads.of(request.organization, workloads, by)
        context |= _in_groups(request, rows, groups_of(rows, apps, members, sort), by, shown)
    else:
        paged = Paginator(apps, PAGE_SIZE).get_page(given.get("page"))
        lines = table.lines_of(request, rows.in_full(list(paged)), shown)
        context |= {"page": paged, "apps": lines}
    context |= {
        "counts": counts | {"apps": len(apps), "sidecars": sum(map(len, apps)) - len(apps)},
        "is_empty": not (counts["all"] or Workload.of(request.organization).exists()),
        "is_narrowed": show in ("attention", "muted", "quiet", "old") or bool(kind),
        "is_filtered": bool(chosen(request) or show or kind),
        "places": place_choices(request),
        "shows": list(SHOWS.items()),
        "kinds": [(one.value, one.label) for one in FindingKind],
        "groupings": [(name, f"By {name}") for name in GROUPS],
        "headings": table.headings(sort),
    }
    if context["is_empty"]:
        context["has_sources"] = Source.of(request.organization).filter(deleted=False).exists()
    return render_to_string("fleet/content.html", context, request)


def _in_groups(
    request: PageRequest, rows: Rows, groups: list[Group], by: str, findings: QuerySet[Finding]
) -> dict[str, Any]:
    """Each group shows its first rows, so that many subtotals can be compared on one page."""
    paged = Paginator(groups, GROUPS_TO_A_PAGE).get_page(request.GET.get("page"))
    most = max(FEWEST_IN_A_GROUP, PAGE_SIZE // max(len(paged), 1))
    apps = rows.in_full([app for group in paged for app in group.apps[:most]])
    lines = {own[0]["pk"]: own for own in table.lines_of(request, apps, findings)}
    sections = []
    for group in paged:
        query = request.GET.copy()
        query[by] = group.value or NONE
        for name in ("group", "page"):
            query.pop(name, None)
        sections.append(
            {
                "group": group,
                "name": label(by, group.value),
                "url": f"?{query.urlencode()}#workloads",
                "apps": [lines[app[0].pk] for app in group.apps[:most]],
                "more": max(len(group.apps) - most, 0),
            }
        )
    return {"page": paged, "sections": sections}


urlpatterns = [path("", fleet, name="fleet")]
