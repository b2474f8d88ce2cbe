"""Which workloads another tool's labels and tags are about."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from lowtide.accounts.models import Organization
from lowtide.api.lookup import AmbiguousError
from lowtide.changes.workload_names import WorkloadNames
from lowtide.fleet.models import Workload
from lowtide.store.replicas import find_replica

OWNER_LABELS = ("workload", "deployment", "statefulset", "daemonset", "cronjob")
APP_LABELS = ("app", "application", "app_kubernetes_io_name", "service", "service_name")
# These often name the exporter and not the subject, so they come last.
WEAK_LABELS = ("container", "job", "instance")
PLACE_FIELDS = {
    "cluster": "scope",
    "scope": "scope",
    "env": "environment",
    "environment": "environment",
}


def is_own_alert(name: str) -> bool:
    """Lowtide's own alert must not become an incident, which would explain away its own finding."""
    return name.startswith("Lowtide")


class Matcher:
    """Raises AmbiguousError where the labels leave several apps of one name."""

    def __init__(self, organization: Organization) -> None:
        self._organization = organization
        self._workloads = Workload.of(organization)

    @cached_property
    def _names(self) -> WorkloadNames:
        return WorkloadNames(self._organization)

    @cached_property
    def _known_places(self) -> set[tuple[str, str]]:
        return {
            (field, place.casefold())
            for field in set(PLACE_FIELDS.values())
            for place in self._workloads.values_list(field, flat=True).distinct()
        }

    def by_labels(self, labels: Mapping[str, str]) -> list[Workload]:
        """Match by the most reliable label.

        If it names an unknown workload, weaker ones are not tried.
        """
        if owner := next(filter(None, map(labels.get, OWNER_LABELS)), None):
            return self.by_names([owner], labels)
        if pod := labels.get("pod"):
            seen = find_replica(self._organization, pod, self._workloads)
            if found := self._narrowed(pod, {one.workload_id for one in seen}, labels):
                return found
            # A pod is named after its owner, with one or two suffixes.
            names = [pod.rsplit("-", cuts)[0] for cuts in range(3)]
            names += filter(None, map(labels.get, APP_LABELS[:3]))
        elif node := labels.get("node"):
            # Its service and job are the exporter's. A host may be watched under the node's name.
            names = [*filter(None, map(labels.get, APP_LABELS[:3])), node]
        else:
            names = list(filter(None, map(labels.get, (*APP_LABELS, *WEAK_LABELS))))
        return next(filter(None, (self.by_names([name], labels) for name in names)), [])

    def by_names(
        self, names: Iterable[str], labels: Mapping[str, str], places: Iterable[str] = ()
    ) -> list[Workload]:
        """`places` may each be a cluster, a namespace or an environment."""
        container = labels.get("container", "")
        return [
            workload
            for name in dict.fromkeys(names)
            for workload in self._narrowed(name, self._called(name, container), labels, places)
        ]

    def _called(self, name: str, container: str) -> set[int]:
        return self._names.fitting(name) | self._names.fitting(f"{name}/{container}")

    def _narrowed(
        self, name: str, ids: set[int], labels: Mapping[str, str], places: Iterable[str] = ()
    ) -> list[Workload]:
        found = self._not_elsewhere(list(self._workloads.filter(pk__in=ids)), labels)
        for place in filter(None, (*map(labels.get, ("namespace", *PLACE_FIELDS)), *places)):
            found = [one for one in found if place.casefold() in _places_of(one)] or found
        found = [one for one in found if labels.get(one.kind.lower()) == one.name] or found
        found = [one for one in found if one.container == labels.get("container")] or found
        found = [one for one in found if not one.retired] or found
        if len(found) < 2:
            return found
        kept = self._names.without_sidecars({one.pk for one in found})
        if not self._names.are_one_app({one.pk for one in found}):
            raise AmbiguousError(name, kept, self._names, "Add its namespace or cluster, or name")
        return [one for one in found if one.pk in kept]

    def _not_elsewhere(self, found: list[Workload], labels: Mapping[str, str]) -> list[Workload]:
        """Drop workloads of another kind or namespace, or of another place that we know."""
        if kinds := {kind for kind in OWNER_LABELS[1:] if labels.get(kind)}:
            found = [x for x in found if x.kind.lower() not in set(OWNER_LABELS) - kinds]
        if namespace := labels.get("namespace"):
            found = [one for one in found if one.namespace in ("", namespace)]
        for label, field in PLACE_FIELDS.items():
            if (place := labels.get(label, "").casefold()) and (field, place) in self._known_places:
                found = [x for x in found if not getattr(x, field) or place in _places_of(x)]
        return found


def _places_of(workload: Workload) -> set[str]:
    return {
        place.casefold() for place in (workload.scope, workload.namespace, workload.environment)
    }
