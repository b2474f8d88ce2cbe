"""Choosing workloads by team, environment, place or runtime, on pages and in the API."""

from collections.abc import Mapping

from django.db.models import Q, QuerySet

from lowtide.fleet.models import Workload

NONE = "-"  # In a URL, selects the workloads that have no team, no namespace and so on.
COLUMNS = {
    "team": "team",
    "environment": "environment",
    "cluster": "scope",
    "namespace": "namespace",
    "runtime": "summary__runtime",
}


def as_stored(labels: Mapping[str, str | None]) -> dict[str, str]:
    """The filters that were given, with NONE turned into the empty string."""
    return {name: "" if value == NONE else value for name, value in labels.items() if value}


def with_labels(
    workloads: QuerySet[Workload], labels: Mapping[str, str | None]
) -> QuerySet[Workload]:
    for name, value in as_stored(labels).items():
        is_equal = Q((COLUMNS[name], value))
        is_unanalyzed = Q(summary=None) if name == "runtime" and not value else Q()
        workloads = workloads.filter(is_equal | is_unanalyzed)
    return workloads
