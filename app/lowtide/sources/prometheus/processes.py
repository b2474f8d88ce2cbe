"""Which of the measured replicas a scraped process is, or runs in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lowtide.sources.prometheus.machines import process_of
from lowtide.sources.prometheus.replicas import Replica
from lowtide.sources.prometheus.rows import Row
from lowtide.sources.runtimes.containers import Container
from lowtide.types import MEASURES, WorkloadKey

# Namespace, pod and container. The process's own come first, as the scrape's may be a collector's.
_POD_LABELS = (
    ("k8s_namespace_name", "k8s_pod_name", "k8s_container_name"),
    ("exported_namespace", "exported_pod", "exported_container"),
    ("namespace", "pod", "container"),
    ("kubernetes_namespace", "kubernetes_pod_name", "kubernetes_container_name"),
    ("namespace", "pod_name", "container_name"),
)
LABELS = (*dict.fromkeys(x for labels in _POD_LABELS for x in labels), "exported_job", "hostname")


class Measured(NamedTuple):
    key: WorkloadKey
    replica: str


class Processes:
    def __init__(self, *, any_job: bool) -> None:
        """Workloads from a user's own query need not be named for their job, hence `any_job`."""
        self._any_job = any_job
        self.last_seen: dict[Measured, int] = {}
        self._pods: dict[tuple[str, ...], dict[Measured, Container]] = defaultdict(dict)
        self._plain: dict[tuple[str, ...], set[Measured]] = defaultdict(set)
        self._docker: dict[tuple[str, str], set[Measured]] = defaultdict(set)

    def note(self, replicas: Iterable[Replica]) -> Iterator[Replica]:
        """Pass them on."""
        for replica in replicas:
            rows = [x for metric in MEASURES for x in replica.rows.get(metric, ()) if len(x.times)]
            if rows and replica.key.kind != "Host":
                self._note(replica, rows)
            yield replica

    def _note(self, replica: Replica, rows: list[Row]) -> None:
        key = replica.key
        one = Measured(key, replica.name)
        self.last_seen[one] = max(self.last_seen.get(one, 0), *(int(x.times[-1]) for x in rows))
        if key.kind == "Process" and not key.container:
            self._plain[key.scope, key.namespace, replica.name].add(one)
        elif key.kind == "Container":
            for name in (key.name, replica.name.partition("@")[0]):
                self._docker[key.scope, name].add(one)
        else:
            pod = self._pods[key.scope, key.namespace, replica.name]
            peaks = [int(row.values.max()) for row in rows]
            peak = max(*peaks, pod[one].peak_bytes if one in pod else 0)
            image = replica.images[-1][1] if replica.images else rows[0].label("image")
            pod[one] = Container(key.container, image, peak)

    def pod(self, scope: str, target: Row) -> tuple[Mapping[Measured, Container], str]:
        """The containers of the target's pod, and the one that its labels name."""
        namespace = target.label("namespace", "kubernetes_namespace")
        # Ruby's exporter may serve the processes of many pods, and gives each one's host name.
        host = target.label("hostname")
        if host != target.label("pod") and (scope, namespace, host) in self._pods:
            return self._pods[scope, namespace, host], ""
        for index, (space, pod, container) in enumerate(_POD_LABELS):
            is_the_scrapes = index >= 2
            if is_the_scrapes and target.label("exported_job"):
                break  # The target is a collector or a gateway, which only passes it on.
            if name := target.label(pod):
                is_scraped_itself = is_the_scrapes or name == target.label("pod")
                label = target.label(container, *["container"] * is_scraped_itself)
                return self._pods.get((scope, target.label(space) or namespace, name), {}), label
        return {}, ""

    def outside_pods(self, scope: str, target: Row) -> set[Measured]:
        """The process itself, and the Docker container whose name the scrape used, if just one."""
        if target.label("exported_job"):
            return set()
        namespace, job, name = process_of(target)
        places = ((scope, namespace, one) for one in (name, name.rpartition("/")[0]))
        plain = next(filter(None, map(self._plain.get, places)), set())
        found = {one for one in plain if self._any_job or one.key.name == job}
        host = target.label("instance").rpartition(":")[0]
        named = target.label("container", "container_name").lstrip("/") or host
        docker = self._docker.get((scope, named), set())
        return found | docker if len(docker) == 1 and not namespace else found
