"""Which workloads the Fleet page is about, so that its charts and its table agree."""

from django.db.models import Q, QuerySet

from lowtide.fleet.models import Workload
from lowtide.web.common.access import PageRequest

# Each parameter with its column. The team and the environment are chosen in the header.
COLUMNS = {
    "team": "team",
    "environment": "environment",
    "cluster": "scope",
    "namespace": "namespace",
    "runtime": "summary__runtime",
}
NONE = "-"  # Chooses the workloads that have no team, no namespace and so on.


def chosen_workloads(request: PageRequest) -> QuerySet[Workload]:
    """Retired ones too."""
    workloads = Workload.of(request.organization)
    for name, column in COLUMNS.items():
        if (value := request.GET.get(name)) == NONE:
            workloads = workloads.filter(Q((column, "")) | Q((column, None)))
        elif value:
            workloads = workloads.filter(Q((column, value)))
    return workloads
