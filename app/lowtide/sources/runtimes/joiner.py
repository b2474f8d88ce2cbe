"""Attach scraped runtime metrics to the replicas whose memory was measured."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from lowtide.sources.runtimes import reports
from lowtide.sources.runtimes.containers import Container, possible_owners
from lowtide.sources.runtimes.reports import WORKER_LABELS, RuntimeReport, Track
from lowtide.sources.runtimes.terms import Library, Term
from lowtide.types import History, Profile, Runtime, WorkloadKey
from lowtide.units import plural

# Namespace, pod and container. The process's own come first, as the scrape's may be a collector's.
_OWN_LABELS = (
    ("k8s_namespace_name", "k8s_pod_name", "k8s_container_name"),
    ("exported_namespace", "exported_pod", "exported_container"),
)
_SCRAPE_LABELS = (
    ("namespace", "pod", "container"),
    ("kubernetes_namespace", "kubernetes_pod_name", "kubernetes_container_name"),
    ("namespace", "pod_name", "container_name"),
)
# Series that agree in these are of one process, as one scrape saw it.
LABELS = (
    *dict.fromkeys(label for labels in _OWN_LABELS + _SCRAPE_LABELS for label in labels),
    *("job", "instance", "exported_job", "exported_instance", "hostname", *WORKER_LABELS),
)
_GRACE = 90  # Seconds by which a replica's last reading may follow its last sample of memory.

Target = tuple[tuple[str, str], ...]  # Labels and their values, in order.


class Measured(NamedTuple):
    key: WorkloadKey
    replica: str

    @property
    def title(self) -> str:
        return "/".join(filter(None, (self.key.namespace, self.replica or self.key.name)))


class Whereabouts(NamedTuple):
    pod: Mapping[Measured, Container] = {}
    container: str = ""  # The container that the labels name.
    itself: Collection[Measured] = ()  # Outside a pod.


def pod_named(labels: Mapping[str, str]) -> tuple[str, str, str]:
    """The namespace, pod and container in a series' labels."""
    # With an exported job, the target is a collector or a gateway, which only passes it on.
    for space, pod, container in _OWN_LABELS + _SCRAPE_LABELS * ("exported_job" not in labels):
        if name := labels.get(pod):
            is_scraped = name == labels.get("pod", labels.get("kubernetes_pod_name"))
            namespace = labels.get(space) or labels.get("namespace", "")
            return (
                namespace,
                name,
                labels.get(container) or labels.get("container", "") * is_scraped,
            )
    return "", "", ""


def described(profile: Profile, found: Profile) -> Profile:
    """A workload's profile, with what its runtime metrics show."""
    return replace(
        profile,
        runtime=found.runtime,
        allocator=found.allocator or profile.allocator,
        may_be_jvm=found.may_be_jvm,
    )


class Joiner:
    def __init__(
        self, locate: Callable[[dict[str, str]], Whereabouts], last_seen: Mapping[Measured, int]
    ) -> None:
        self._locate, self._last_seen = locate, last_seen
        self._unclear: set[str] = set()
        self._may_be_jvm: set[WorkloadKey] = set()

    @property
    def warnings(self) -> list[str]:
        if not self._unclear:
            return []
        return [
            f"The runtime metrics of {plural(len(self._unclear), 'replica')}, such as "
            f"{min(self._unclear)}, were left out: they could be of more than one container or "
            "runtime. Have the scrape set a container label."
        ]

    def histories(
        self, targets: Mapping[Target, Mapping[Term, Track]], start: int, end: int, step: int = 0
    ) -> list[History]:
        """Histories with only series and runtime profile fields. See `add_up` for `step`."""
        histories: dict[WorkloadKey, History] = {}
        placed = self._place(targets)
        # The replica that was seen last names the workload's runtime.
        for one in sorted(placed, key=lambda one: (self._last_seen[one], one)):
            found = [reports.add_up(workers, step) for workers in placed[one].values()]
            if len(runtimes := reports.runtimes_in(found)) > 1:
                self._leave_out([one], runtimes)
                found, runtimes = [x for x in found if not x.library.runtime], set()
            history = histories.setdefault(one.key, History(one.key))
            last = min(end, self._last_seen[one] + _GRACE)
            history.series += reports.series_of(one.replica, found, start, last)
            if runtimes:
                history.profile = Profile(runtime=runtimes.pop(), may_be_jvm=False)
            elif allocators := [x.library.allocator for x in found if x.library.allocator]:
                history.profile = Profile(allocator=allocators[0])
        for key in self._may_be_jvm:
            history = histories.setdefault(key, History(key))
            history.profile = replace(history.profile, may_be_jvm=True)
        return [one for one in histories.values() if one.series or one.profile != Profile()]

    def _leave_out(self, candidates: list[Measured], runtimes: set[Runtime]) -> None:
        self._unclear.add(candidates[0].title)
        if Runtime.JVM in runtimes:
            self._may_be_jvm.update(one.key for one in candidates)

    def _place(
        self, targets: Mapping[Target, Mapping[Term, Track]]
    ) -> dict[Measured, dict[tuple[Target, Library], list[RuntimeReport]]]:
        """Each replica's reports, with those of one scrape's workers together."""
        located = []
        claims: dict[tuple[object, ...], set[str]] = defaultdict(set)
        for target in sorted(targets):
            where = self._locate(labels := dict(target))
            # Discovery by annotation scrapes one address once for each container of the pod.
            address = labels.get("instance", target), labels.get("k8s_container_name")
            claimed = claims[next(iter(where.pod), None), labels.get("job"), *address]
            claimed.add(where.container)
            if where.pod or where.itself:
                located.append((target, where, claimed))
        placed: dict[Measured, dict[tuple[Target, Library], list[RuntimeReport]]] = defaultdict(
            dict
        )
        for target, where, claimed in located:
            scrape = tuple(pair for pair in target if pair[0] not in WORKER_LABELS)
            label = where.container if len(claimed) == 1 else ""
            for report in reports.read_process(targets[target]):
                for one in self._owners(report, where, label):
                    placed[one].setdefault((scrape, report.library), []).append(report)
        return placed

    def _owners(
        self, report: RuntimeReport, where: Whereabouts, label: str
    ) -> Collection[Measured]:
        if not where.pod:
            is_of_another = report.library.program and report.library.relayed
            return () if is_of_another else where.itself
        fitting = possible_owners(report, label, list(where.pod.values()))
        owners = [one for one, container in where.pod.items() if container in fitting]
        if len(owners) > 1:
            self._leave_out(owners, reports.runtimes_in([report]))
            return ()
        return owners
