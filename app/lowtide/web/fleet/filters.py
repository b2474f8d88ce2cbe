"""Which workloads the Fleet page is about, so that its charts and its table agree."""

from django.db.models import QuerySet

from lowtide.fleet.labels import COLUMNS, NONE, with_labels
from lowtide.fleet.models import Workload
from lowtide.types import Runtime
from lowtide.web.common.access import PageRequest
from lowtide.web.common.suggestions import suggestions_url


def chosen_workloads(request: PageRequest) -> QuerySet[Workload]:
    """Return the workloads that match the page's filters, including retired ones."""
    return with_labels(Workload.of(request.organization), chosen(request))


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
            url = suggestions_url(request.organization, name, offered)
            listed = [] if url else sorted(offered, key=_none_last)
            choices = [(value, label(name, value)) for value in listed]
            lists.append({"name": name, "choices": choices, "chosen": given.get(name), "url": url})
    return lists


def label(name: str, value: str) -> str:
    if value in ("", NONE):
        return "Unknown runtime" if name == "runtime" else f"No {name}"
    return Runtime(value).label if name == "runtime" and value in list(Runtime) else value


def _none_last(value: str) -> tuple[bool, str]:
    return value == NONE, value
