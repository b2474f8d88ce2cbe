"""Which workloads the Fleet page is about, so that its charts and its table agree."""

from django.db.models import QuerySet

from lowtide.fleet.models import Workload
from lowtide.web.common.access import PageRequest

# Each parameter with its column. The team and the environment are chosen in the header.
COLUMNS = {"cluster": "scope", "namespace": "namespace", "runtime": "summary__runtime"}


def chosen_workloads(request: PageRequest) -> QuerySet[Workload]:
    """Retired ones too."""
    given = {column: request.GET[name] for name, column in COLUMNS.items() if request.GET.get(name)}
    return request.workloads.filter(**given)
