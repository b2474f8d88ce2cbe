"""Finds a workload by the name of one of its pods, and says why where it cannot."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from django.contrib import messages
from django.db.models import Case, Q, QuerySet, When
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse

from lowtide.accounts.models import Organization
from lowtide.changes.workload_names import WorkloadNames
from lowtide.findings.pods import app_first, app_rank
from lowtide.fleet.labels import COLUMNS, NONE
from lowtide.fleet.models import Alias, Workload
from lowtide.jobs import queue
from lowtide.sources.pod_names import guess_owner
from lowtide.store.replicas import MAX_SIGHTINGS, Sighting, find_new_replica, find_replica
from lowtide.units import DAY, HOUR, iso
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.suggestions import MOST_SUGGESTIONS
from lowtide.web.fleet.filters import chosen, chosen_workloads
from lowtide.web.fleet.pod_names import PodName
from lowtide.web.fleet.rows import OLD_SECONDS

LONGEST_SECONDS = 45 * DAY  # A StatefulSet's pod keeps its name for years.


class Choice(NamedTuple):
    workload: Workload
    sighting: Sighting | None  # None where only its name points to this workload.
    url: str
    outside: str  # The filters that it is outside of, in words.


@dataclass(slots=True)
class SearchResult:
    pod: PodName
    found: list[Choice] = field(default_factory=list)
    # Where nothing is found:
    elsewhere: list[Choice] = field(default_factory=list)
    owners: list[Choice] = field(default_factory=list)

    @property
    def only(self) -> Choice | None:
        """The one match, if there is only one or the page's filters leave only one."""
        meant = [choice for choice in self.found if not choice.outside] or self.found
        return meant[0] if len(meant) == 1 else None


def matching(workloads: QuerySet[Workload], search: str) -> QuerySet[Workload]:
    columns = ("scope", "namespace", "name", "container", "team", "environment")
    for word in search.replace("/", " ").split()[:10]:
        anywhere = (Q(**{f"{column}__icontains": word[:255]}) for column in columns)
        workloads = workloads.filter(Q(*anywhere, _connector=Q.OR))
    return workloads


def best_matches(organization: Organization, search: str) -> QuerySet[Workload]:
    """Order matches with running workloads first, then exact names."""
    is_named = When(name__in=search.replace("/", " ").split()[:10], then=0)
    order = ("retired", Case(is_named, default=1), "name", "container", "scope", "namespace", "pk")
    return matching(Workload.of(organization), search).order_by(*order)


@page()
def workload_names(request: PageRequest) -> HttpResponse:
    """Suggest workload names for an autocomplete field."""
    matches = best_matches(request.organization, request.GET.get("q", ""))
    ids, names = matches.values_list("pk", flat=True), WorkloadNames(request.organization)
    return JsonResponse([names.path(pk) for pk in ids[:MOST_SUGGESTIONS]], safe=False)


def search_pod(request: PageRequest, pod: PodName, *, thorough: bool = True) -> SearchResult:
    """Search the whole organization. Without `thorough`, try only the indexed lookup."""
    everywhere = Workload.of(request.organization)
    among = _in_place(request, pod)
    found = find_replica(request.organization, pod.name, among)
    if len(found) == MAX_SIGHTINGS:  # So that those within the filters are not cut off.
        within = among.filter(pk__in=chosen_workloads(request))
        found = find_replica(request.organization, pod.name, within) or found
    if found or not thorough:
        return SearchResult(pod, _choices(request, pod, found))
    name = pod.name.lower()
    owners = among.filter(name__in=[guess_owner(name).name, name.partition("--")[0], name])
    found = find_new_replica(request.organization, name, owners)
    if found := found or find_replica(request.organization, pod.name, among, any_case=True):
        return SearchResult(pod, _choices(request, pod, found))
    elsewhere = find_replica(request.organization, pod.name, everywhere) if pod.place else []
    ids = owners.values_list("pk", flat=True)[:MAX_SIGHTINGS]
    return SearchResult(
        pod,
        elsewhere=_choices(request, pod, elsewhere),
        owners=_choices(request, pod, [], list(ids)),
    )


def open_choice(request: PageRequest, result: SearchResult, choice: Choice) -> HttpResponse:
    pod, workload = result.pod, choice.workload
    if not choice.sighting:
        text = f"No samples of {pod.name} have arrived. Going by its name, it is of this workload."
        messages.warning(request, text)
    if choice.outside:
        messages.info(request, f"{pod.name} is outside your filter ({choice.outside}).")
    elif others := [one.workload.place for one in result.found if one is not choice]:
        places = ", ".join(others[:3]) + " and more" * (len(others) > 3)
        messages.info(request, f"Outside your filter, there is also a {pod.name} in {places}.")
    if pod.container and pod.container != workload.container:
        messages.info(request, f"That pod has no samples of a container named {pod.container}.")
    return redirect(choice.url)


@page()
def pod_page(request: PageRequest, cluster: str, namespace: str, name: str) -> HttpResponse:
    """A stable address for alerts to link to."""
    pod = PodName(name, namespace, cluster, request.GET.get("container", ""))
    result = search_pod(request, pod)
    if choice := result.only:
        return open_choice(request, result, choice)
    if len(result.owners) == 1:  # An alert can be quicker than the next poll.
        return open_choice(request, result, result.owners[0])
    status = 200 if result.found else 404
    return render(request, "fleet/pod.html", {"result": result}, status=status)


def _in_place(request: PageRequest, pod: PodName) -> QuerySet[Workload]:
    def in_cluster(name: str) -> Q:
        """Match a cluster's name, or any source's alias for it."""
        aliases = Alias.of(request.organization).filter(scope__iexact=name)
        return Q(scope__iexact=name) | Q(pk__in=aliases.values("workload"))

    workloads = Workload.of(request.organization)
    if pod.cluster:
        workloads = workloads.filter(in_cluster(pod.cluster))
    if not pod.namespace:
        return workloads
    named = workloads.filter(namespace__iexact=pod.namespace)
    return named if pod.cluster or named.exists() else workloads.filter(in_cluster(pod.namespace))


def _choices(
    request: PageRequest, pod: PodName, sightings: list[Sighting], ids: list[int] | None = None
) -> list[Choice]:
    """Return one choice per pod (its main or requested container), the most recent first."""
    seen = {one.workload_id: one for one in reversed(sightings)}
    workloads = Workload.of(request.organization).filter(pk__in=ids or seen)
    workloads = workloads.select_related("summary").defer("summary__document")

    def rank(workload: Workload) -> tuple[bool, int, int, str]:
        peak, is_old = None, False
        if summary := getattr(workload, "summary", None):
            peak, is_old = summary.peak_bytes, (summary.sampled_at or 0) < queue.now() - OLD_SECONDS
        own = app_rank(workload.name, workload.container, workload.profile.get("role"))
        order = app_first(own, is_old, peak, workload.container)
        return workload.container != pod.container, *order

    pods = defaultdict(list)
    for workload in workloads:
        pods[workload.key._replace(container="")].append(workload)
    apps = [min(containers, key=rank) for _, containers in sorted(pods.items())]
    choices = [_choice(request, app, seen.get(app.pk)) for app in apps]
    return sorted(choices, key=_likeliest_first)


def _likeliest_first(choice: Choice) -> tuple[bool, int]:
    """Round recency to the hour, or running pods would swap places with every poll."""
    return bool(choice.outside), -(choice.sighting.end // HOUR) if choice.sighting else 0


def _choice(request: PageRequest, workload: Workload, sighting: Sighting | None) -> Choice:
    def value(name: str) -> str:
        holder = getattr(workload, "summary", None) if name == "runtime" else workload
        return getattr(holder, COLUMNS[name].removeprefix("summary__"), "") or NONE

    missed = {name: wanted for name, wanted in chosen(request).items() if value(name) != wanted}
    query = {"range": "6h"}
    if sighting:
        start = max(sighting.start, sighting.end - LONGEST_SECONDS)
        margin = max(HOUR, (sighting.end - start) // 20)
        end = min(sighting.end + margin, max(queue.now(), sighting.end))
        query = {"replica": sighting.name, "start": iso(max(0, start - margin)), "end": iso(end)}
    query |= request.filters
    outside = "; ".join(
        f"it has no {name}" if value(name) == NONE else f"its {name} is {value(name)}"
        for name in missed
    )
    url = reverse("workload", args=[request.organization.slug, workload.pk], query=query)
    return Choice(workload, sighting, url, outside)


urlpatterns = [
    path("pods/<cluster>/<namespace>/<name>", pod_page, name="pod"),
    path("workloads/names", workload_names, name="workload-names"),
]
