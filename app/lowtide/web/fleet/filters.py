"""Which workloads the Fleet page is about, so that its charts and its table agree."""

from django.db.models import Q, QuerySet

from lowtide.fleet.models import Workload
from lowtide.types import Runtime
from lowtide.web.common.access import NONE, PageRequest

# Each parameter with its column. The team and the environment are chosen in the header.
COLUMNS = {
    "team": "team",
    "environment": "environment",
    "cluster": "scope",
    "namespace": "namespace",
    "runtime": "summary__runtime",
}


def chosen_workloads(request: PageRequest) -> QuerySet[Workload]:
    """Retired ones too."""
    workloads = Workload.of(request.organization)
    for name, column in COLUMNS.items():
        if (value := request.GET.get(name)) == NONE:
            workloads = workloads.filter(Q((column, "")) | Q((column, None)))
        elif value:
            workloads = workloads.filter(Q((column, value)))
    return workloads


def chosen(request: PageRequest) -> dict[str, str]:
    return {name: request.GET[name] for name in COLUMNS if request.GET.get(name)}


def place_choices(request: PageRequest) -> list[dict[str, object]]:
    """The lists of clusters, namespaces and runtimes that have something to choose."""
    given, workloads = chosen(request), Workload.of(request.organization)
    places = set(workloads.values_list("scope", "namespace").distinct())
    cluster = given.get("cluster")
    values = {
        "cluster": {scope for scope, _ in places},
        "namespace": {own for scope, own in places if cluster in (None, scope or NONE)},
        "runtime": {"", *Runtime},
    }
    lists: list[dict[str, object]] = []
    for name, own in values.items():
        offered = {value or NONE for value in own} | ({given[name]} if name in given else set())
        if len(offered) > 1 or name in given:
            choices = [(value, label(name, value)) for value in sorted(offered, key=_none_last)]
            lists.append({"name": name, "choices": choices, "chosen": given.get(name)})
    return lists


def label(name: str, value: str) -> str:
    if value in ("", NONE):
        return "Unknown runtime" if name == "runtime" else f"No {name}"
    return Runtime(value).label if name == "runtime" and value in list(Runtime) else value


def _none_last(value: str) -> tuple[bool, str]:
    return value == NONE, value
