"""The fleet's incidents, an incident's page, and its export."""

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils import timezone

from lowtide.analysis.finding import FindingKind
from lowtide.analysis.incidents.explain import exit_words
from lowtide.exports.incident import IncidentReport, incident_json, incident_markdown
from lowtide.findings.models import SHOWN, Finding
from lowtide.fleet.models import Workload
from lowtide.incidents.incident import Incident, find_incident
from lowtide.incidents.last_change import last_change
from lowtide.incidents.listing import incident_rows, labels_of, marked_incidents
from lowtide.units import HOUR, LAST_TIME, MINUTE, InputError, format_time, iso, to_datetime
from lowtide.web.common.access import PageRequest, page
from lowtide.web.incidents import links
from lowtide.web.incidents.chart import chart_of

PAGE_SIZE = 50
MOST_LISTED = 20  # In each list of related kills. A crash loop has thousands.


@page()
def incidents(request: PageRequest) -> HttpResponse:
    marked = marked_incidents(request.organization, request.workloads)
    shown = Paginator(marked, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": shown, "rows": incident_rows(request.organization, list(shown))}
    return render(request, "incidents/incidents.html", context)


@page()
def incident(request: PageRequest, pk: int, at: int) -> HttpResponse:
    workload = get_object_or_404(Workload.of(request.organization), pk=pk)
    if at >= LAST_TIME or not (found := find_incident(workload, at, request.GET.get("replica"))):
        raise Http404
    if form := request.GET.get("format"):
        return _export(found, form)
    event, burst, earlier = (
        found.event,
        found.burst_around(MOST_LISTED),
        found.earlier[:MOST_LISTED],
    )
    labels = labels_of(workload, [*burst, *earlier]) | {event: found.explanation.label}
    change = last_change(workload, found.facts)
    findings = Finding.of(request.organization).filter(workload=workload, kind=FindingKind.KILLS)
    context = {
        "workload": workload,
        "incident": found,
        "event": event,
        "facts": found.facts,
        "why": found.explanation,
        "headline": found.headline(f"{timezone.localtime(to_datetime(event.at)):%H:%M %Z}"),
        "exit_code": None if event.exit_code is None else exit_words(event.exit_code),
        "chart": chart_of(found),
        "readings": [(_lead(event.at - at), size) for at, size in found.facts.readings[::-1]],
        "burst": [(one, labels.get(one)) for one in burst],
        "earlier": [(one, labels.get(one)) for one in earlier],
        "neighbours": found.nearest_neighbours(MOST_LISTED),
        "change": change,
        "change_lead": event.at - change.at if change else None,
        "finding": findings.filter(SHOWN, start__lte=event.at, end__gte=event.at).first(),
    }
    return render(request, "incidents/incident.html", context)


def _lead(seconds: int) -> str:
    parts = (seconds // HOUR, "h"), (seconds % HOUR // MINUTE, "min"), (seconds % MINUTE, "s")
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


def _export(found: Incident, form: str) -> HttpResponse:
    if form not in ("md", "json"):
        raise InputError("The format is md or json.")
    event, change = found.event, last_change(found.workload, found.facts)
    report = IncidentReport(
        found.workload.key,
        found.workload.simulated,
        settings.SITE_URL + found.get_absolute_url(),
        found.headline(format_time(event.at)),
        found.facts,
        found.explanation,
        [
            one
            for one in found.earlier[:MOST_LISTED] + found.burst_around(MOST_LISTED)
            if one != event
        ],
        [(str(workload), one) for workload, one in found.nearest_neighbours(MOST_LISTED)],
        [(change.at, f"{change.kind}: {change.title}")] if change else [],
        found.links,
    )
    response: HttpResponse = JsonResponse(incident_json(report), json_dumps_params={"indent": 2})
    if form == "md":
        response = HttpResponse(incident_markdown(report), "text/markdown; charset=utf-8")
    name = f"incident-{found.workload.pk}-{iso(event.at).replace(':', '')}.{form}"
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response


urlpatterns = [
    path("incidents/", incidents, name="incidents"),
    path("workloads/<int:pk>/incidents/<int:at>/", incident, name="incident"),
    *links.urlpatterns,
]
