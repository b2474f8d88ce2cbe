"""The fleet page: what needs attention first. Also finds a workload by one of its replicas."""

from collections import defaultdict

from django.core.paginator import Paginator
from django.db.models import Case, Count, Exists, F, Max, OuterRef, Q, QuerySet, Subquery, When
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse

from lowtide.analysis.finding import FindingKind
from lowtide.findings.models import URGENCY, Finding, Summary, needs_attention
from lowtide.fleet.models import Source, Workload
from lowtide.sources.pod_names import guess_owner
from lowtide.store.replicas import Sighting, find_replica
from lowtide.units import HOUR, iso
from lowtide.web.common.access import PageRequest, page

PAGE_SIZE = 50
_SHARE = F("summary__share_percent").desc(nulls_last=True)
SORTS = {
    "attention": [F("urgency").desc(nulls_last=True), _SHARE],
    "name": [F("name").asc()],
    "memory": [F("summary__current_bytes").desc(nulls_last=True)],
    "peak": [F("summary__peak_bytes").desc(nulls_last=True)],
    "share": [_SHARE],
}
SHOWS = {
    "": ("All workloads", Q(retired=False)),
    "attention": ("Needing attention", Q(retired=False, urgency__gte=2)),
    "quiet": ("Quiet", Q(retired=False, urgency=None)),
    "retired": ("Retired", Q(retired=True)),
}


@page()
def fleet(request: PageRequest) -> HttpResponse:
    search, show = request.GET.get("q", "").strip(), request.GET.get("show", "")
    findings = Finding.of(request.organization).filter(needs_attention())
    worst = findings.filter(workload=OuterRef("pk")).values("workload").annotate(rank=Max(URGENCY))
    # The condition spares the quiet ones a subquery each.
    urgency = Case(When(pk__in=findings.values("workload"), then=Subquery(worst.values("rank"))))
    workloads = request.workloads.alias(urgency=urgency)
    rows: QuerySet[Workload] = workloads.filter(SHOWS.get(show, SHOWS[""])[1])
    if kind := request.GET.get("kind"):
        rows = rows.filter(pk__in=findings.filter(kind=kind).values("workload"))
    if search:
        rows = _matching(rows, search)
        if not rows.exists() and (found := _sightings(request.workloads, request, search)):
            if len(found) == 1:
                return redirect(_sighting_url(request, found[0], search))
            rows = workloads.filter(pk__in=[sighting.workload_id for sighting in found])
    sort = request.GET.get("sort", "")
    order = [column.copy() for column in SORTS.get(sort.removeprefix("-"), SORTS["attention"])]
    if sort.startswith("-"):
        order[0].descending = not order[0].descending
    ids = rows.order_by(*order, "name", "pk").values_list("pk", flat=True)
    shown = Paginator(ids, PAGE_SIZE).get_page(request.GET.get("page"))
    loaded = request.workloads.select_related("summary").defer(
        "profile", "summary__document", "summary__deploys"
    )
    by_id = loaded.in_bulk(list(shown))
    by_workload = defaultdict(list)
    for finding in findings.filter(workload__in=by_id).order_by(-URGENCY, "-end"):
        by_workload[finding.workload_id].append(finding)
    live = request.workloads.filter(retired=False)
    troubled = findings.filter(workload__in=live).values_list("severity")
    summaries = Summary.of(request.organization).filter(workload=OuterRef("pk"))
    context = {
        "page": shown,
        "rows": [(by_id[pk], by_workload[pk]) for pk in shown if pk in by_id],
        "counts": live.aggregate(
            all=Count("pk"),
            waiting=Count("pk", filter=Q(last_seen=None) & ~Exists(summaries)),
            simulated=Count("pk", filter=Q(simulated=True)),
        ),
        "troubled": dict(troubled.annotate(Count("workload", distinct=True))),
        "has_sources": Source.of(request.organization).filter(deleted=False).exists(),
        "shows": [(value, label) for value, (label, _) in SHOWS.items()],
        "kinds": [(kind.value, Finding(kind=kind).label) for kind in FindingKind],
        "sort": sort or "attention",
    }
    return render(request, "fleet/fleet.html", context)


@page()
def pod(request: PageRequest, cluster: str, namespace: str, name: str) -> HttpResponse:
    """A stable address for alerts to link to."""
    # By alias, since each source has its own name for the cluster.
    among = request.workloads.filter(aliases__scope=cluster, namespace=namespace)
    if container := request.GET.get("container"):
        among = among.filter(container=container)
    if not (found := _sightings(among, request, name)):
        raise Http404
    return redirect(_sighting_url(request, found[0], name))


def _matching(workloads: QuerySet[Workload], search: str) -> QuerySet[Workload]:
    columns = ("scope", "namespace", "name", "container", "team", "environment")
    for word in search.replace("/", " ").split()[:10]:
        anywhere = (Q(**{f"{column}__icontains": word}) for column in columns)
        workloads = workloads.filter(Q(*anywhere, _connector=Q.OR))
    return workloads


def _sightings(among: QuerySet[Workload], request: PageRequest, name: str) -> list[Sighting]:
    if found := find_replica(request.organization, name.rpartition("/")[2], among):
        return found
    # A replica that is too new to be in the index still has its owner in its name.
    owners = among.filter(name__in=[guess_owner(name).name, name.partition("--")[0]])
    return [Sighting(pk, 0, 0) for pk in owners.order_by("pk").values_list("pk", flat=True)]


def _sighting_url(request: PageRequest, sighting: Sighting, name: str) -> str:
    query = {"replica": name.rpartition("/")[2], "range": "6h"}
    if sighting.end:
        margin = max(HOUR, (sighting.end - sighting.start) // 20)
        del query["range"]
        query |= {"start": iso(max(0, sighting.start - margin)), "end": iso(sighting.end + margin)}
    return reverse("workload", args=[request.organization.slug, sighting.workload_id], query=query)


urlpatterns = [
    path("", fleet, name="fleet"),
    path("pods/<cluster>/<namespace>/<name>", pod, name="pod"),
]
