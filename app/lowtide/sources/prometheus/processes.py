"""Which of the measured replicas a scraped process is, or runs in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lowtide.sources.prometheus.dialects import scope_of
from lowtide.sources.prometheus.machines import process_of
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.prometheus.replicas import Replica
from lowtide.sources.prometheus.rows import Row
from lowtide.sources.runtimes.containers import Container
from lowtide.sources.runtimes.joiner import Measured, Whereabouts, pod_named
from lowtide.types import MEASURES


class Processes:
    def __init__(self, options: PrometheusOptions, scope: str) -> None:
        self._options, self._default_scope = options, scope
        self.last_seen: dict[Measured, int] = {}
        self.scopes: set[str] = set()
        self._pods: dict[tuple[str, ...], dict[Measured, Container]] = defaultdict(dict)
        self._plain: dict[tuple[str, ...], set[Measured]] = defaultdict(set)
        self._docker: dict[tuple[str, str], set[Measured]] = defaultdict(set)

    def note(self, replicas: Iterable[Replica]) -> Iterator[Replica]:
        """Index the replicas while yielding them unchanged."""
        for replica in replicas:
            rows = [x for metric in MEASURES for x in replica.rows.get(metric, ()) if len(x.times)]
            if rows and replica.key.kind != "Host":
                self._note(replica, rows)
            yield replica

    def _note(self, replica: Replica, rows: list[Row]) -> None:
        key = replica.key
        one = Measured(key, replica.name)
        self.scopes.add(key.scope)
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

    def locate(self, labels: dict[str, str]) -> Whereabouts:
        scope = scope_of(labels, self._options.cluster_label, self.scopes) or self._default_scope
        namespace, pod, container = pod_named(labels)
        # OpenTelemetry's operator names an instance namespace.pod.container.
        space, _, rest = labels.get("exported_instance", labels.get("instance", "")).partition(".")
        own_pod, _, own_container = rest.rpartition(".")
        # Ruby's exporter may serve the processes of many pods, and gives each one's host name.
        host = labels.get("hostname", pod)
        for place, label in (
            ((scope, space, own_pod), own_container),
            ((scope, namespace, host), container if host == pod else ""),
            ((scope, namespace, pod), container),
        ):
            if place[2] and place in self._pods:
                return Whereabouts(self._pods[place], label)
        return Whereabouts(itself=() if "exported_job" in labels else self._outside(scope, labels))

    def _outside(self, scope: str, labels: dict[str, str]) -> set[Measured]:
        """The process itself, and the Docker container whose name the scrape used, if just one."""
        target = Row.of(labels)
        namespace, job, name = process_of(target)
        places = ((scope, namespace, one) for one in (name, name.rpartition("/")[0]))
        plain = next(filter(None, map(self._plain.get, places)), set())
        # The workloads of a user's own query need not be named for their job.
        found = {one for one in plain if self._options.memory_query or one.key.name == job}
        host = target.label("instance").rpartition(":")[0]
        named = target.label("container", "container_name").lstrip("/") or host
        docker = self._docker.get((scope, named), set())
        return found | docker if len(docker) == 1 and not namespace else found
