"""Choosing the workloads under an annotation, by searching for them."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from lowtide.accounts.models import Role
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.suggestions import MOST_SUGGESTIONS
from lowtide.web.fleet.pod_names import parse_pod
from lowtide.web.fleet.search import best_matches, search_pod


@page(see=Role.EDITOR)
def choices(request: PageRequest) -> HttpResponse:
    context = found(request, request.GET.get("q", ""))
    return render(request, "annotations/found.html", context)


def found(request: PageRequest, search: str) -> dict[str, Any]:
    """Search workloads by name and place, falling back to a pod's name."""
    if not (search := search.replace("\0", "").strip()):
        return {}
    workloads = list(best_matches(request.organization, search)[: MOST_SUGGESTIONS + 1])
    if not workloads and (pod := parse_pod(search)):
        workloads = [one.workload for one in search_pod(request, pod, thorough=False).found]
    return {
        "search": search,
        "found": workloads[:MOST_SUGGESTIONS],
        "has_more": len(workloads) > MOST_SUGGESTIONS,
    }
