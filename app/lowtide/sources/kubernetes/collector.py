"""Collects from a Kubernetes cluster, which knows only the present."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from lowtide.sources.base import CollectedBatch, Collector, SourceError, packed, split_list
from lowtide.sources.kubernetes import api
from lowtide.sources.kubernetes.api import Api, Listed, NotOfferedError, Resource
from lowtide.sources.kubernetes.connection import Connection, connect
from lowtide.sources.kubernetes.histories import (
    Poll,
    Reading,
    Readings,
    build_histories,
    index_memory_targets,
)
from lowtide.sources.kubernetes.kubelet import add_rss
from lowtide.sources.kubernetes.objects import (
    Autoscaler,
    ClusterEvent,
    Controller,
    Object,
    Pod,
    PodMetrics,
)
from lowtide.sources.kubernetes.options import KubernetesOptions
from lowtide.sources.kubernetes.owners import Owners, find_owner
from lowtide.sources.kubernetes.terminations import index_probe_kills
from lowtide.sources.overrides import own_annotations
from lowtide.types import Metric

BATCH_WORKLOADS = 500
PART_NAMESPACES = 50  # Past this, the requests would cost the API server more than they save.
REQUEST_SECONDS = 65  # The API server gives up on a request after 60.


class KubernetesCollector(Collector[KubernetesOptions]):
    options_class = KubernetesOptions
    history_seconds = 0
    late_seconds = 0

    def split(self, start: int, end: int, count: int) -> list[list[str]]:
        """Split by namespace. Each namespace then costs its own set of requests."""
        if self.options.rss:  # Every part would read every kubelet.
            return []
        if not (names := split_list(self.options.namespaces)):
            with _opened(connect(self.options, self.access)) as server, suppress(NotOfferedError):
                names = [one.metadata.name for one in server.list(api.NAMESPACES, Object, "")]
            if len(names) > count * PART_NAMESPACES:
                return []
        return packed(dict.fromkeys(names, 1), count)

    def collect(self, start: int, end: int) -> Iterator[CollectedBatch]:
        connection = connect(self.options, self.access)
        with _opened(connection) as server:
            reader = _Reader(server)
            poll = reader.read(self.share or split_list(self.options.namespaces))
        if not poll.pods and not self.share:
            reader.warnings.insert(0, "No pods were found. Check the cluster and the namespaces.")
        if self.options.rss:
            reader.warnings += add_rss(poll.readings, poll.pods, connection, self.options)
        histories = build_histories(poll, self.options.cluster or self.name, self.options)
        while batch := list(islice(histories, BATCH_WORKLOADS)):
            yield CollectedBatch(batch)
        if reader.warnings:
            yield CollectedBatch(warnings=reader.warnings)
        if reader.errors:
            raise reader.errors[0]


@contextmanager
def _opened(connection: Connection) -> Iterator[Api]:
    insecure = connection.cluster.insecure_skip_tls_verify
    with connection.client(insecure=insecure, max_seconds=REQUEST_SECONDS) as client:
        yield Api(client, connection.cluster)


@dataclass
class _Reader:
    """Reads one poll's lists, and notes what fails so that the rest is still delivered."""

    server: Api
    warnings: list[str] = field(default_factory=list)
    errors: list[SourceError] = field(default_factory=list)
    refused: list[tuple[Resource, str]] = field(default_factory=list)  # With the namespace.

    def read(self, namespaces: list[str]) -> Poll:
        # The order matters: a pod's owner and its kill event exist by the time that it is seen.
        pods, readable = self._pods(namespaces or [""])
        metrics = self._list(api.POD_METRICS, PodMetrics, readable)
        guessed = "Owners are inferred from names."
        replica_sets = self._list(api.REPLICA_SETS, Object, readable, guessed)
        jobs = self._list(api.JOBS, Object, readable, guessed)
        events = self._list(api.KILLING_EVENTS, ClusterEvent, readable, "Failed probes go unnamed.")
        scalers = self._list(api.AUTOSCALERS, Autoscaler, readable, "Autoscalers are unknown.")
        # A role limited to some namespaces cannot list namespaces, so that needs no warning.
        loss = "" if namespaces else "Namespace labels are not read."
        labelled = self._list(api.NAMESPACES, Object, [""], loss) or []
        owners = {
            "ReplicaSet": {one.id: one for one in replica_sets or []},
            "Job": {one.id: one for one in jobs or []},
        }
        # A Deployment's annotations are copied to its ReplicaSet, which shows that there are some.
        seen = (*pods, *labelled, *(replica_sets or []), *(jobs or []))
        in_use = any(own_annotations(one.metadata.annotations) for one in seen)
        return Poll(
            at=int(time.time()),
            pods=pods,
            readings=_index_readings(metrics or []),
            owners=owners,
            probe_kills=None if events is None else index_probe_kills(events),
            memory_targets=index_memory_targets(scalers) if scalers is not None else None,
            unknown_scaling={where for what, where in self.refused if what is api.AUTOSCALERS},
            namespaces={one.metadata.name: one for one in labelled},
            workloads=self._workloads(pods, owners, in_use, everywhere=not namespaces),
        )

    def _workloads(
        self, pods: list[Pod], owners: Owners, in_use: bool, *, everywhere: bool
    ) -> Owners:
        """No failure here fails the poll. A refusal matters only where annotations are in use."""
        wanted = {
            (find_owner(pod, owners)[0], "" if everywhere else pod.metadata.namespace)
            for pod in pods
        }
        found: dict[str, dict[tuple[str, str], Object]] = {}
        for kind, namespace in sorted(wanted):
            if kind not in api.WORKLOADS or any(error.retry_after for error in self.errors):
                continue
            try:
                listed = self.server.list(api.WORKLOADS[kind], Controller, namespace)
                found.setdefault(kind, {}).update({one.id: one for one in listed})
            except SourceError as error:
                if error.retry_after:
                    self.errors.append(error)
                elif in_use or not isinstance(error, NotOfferedError):
                    self.warnings.append(f"Annotations on {kind}s are not read. {error}")
        return found

    def _pods(self, namespaces: list[str]) -> tuple[list[Pod], list[str]]:
        """The pods, and the namespaces in which they may be listed."""
        pods, readable = [], []
        for namespace in namespaces:
            try:
                pods += self.server.list(api.PODS, Pod, namespace)
                readable.append(namespace)
            except NotOfferedError as error:
                self.errors.append(error)
        if not readable:
            raise self.errors[0]
        return pods, readable

    def _list(
        self,
        resource: Resource,
        model: type[Listed],
        namespaces: list[str],
        loss: str | None = None,
    ) -> list[Listed] | None:
        """The objects, or None on failure. With `loss`, a refusal only adds that as a warning."""
        if any(error.retry_after for error in self.errors):
            return None
        found: list[Listed] = []
        for namespace in namespaces:
            try:
                found += self.server.list(resource, model, namespace)
            except SourceError as error:
                if loss is not None and isinstance(error, NotOfferedError):
                    self.refused.append((resource, namespace))
                    self.warnings += [f"{loss} {error}"] if loss else []
                    continue
                self.errors.append(error)
                return None
        return found


def _index_readings(metrics: Iterable[PodMetrics]) -> Readings:
    readings: Readings = {}
    for pod in metrics:
        for container in pod.containers:
            usage = container.usage
            if pod.timestamp and usage.memory:  # Zero means that it has not been measured.
                values = {Metric.WORKING_SET: usage.memory, Metric.CPU: usage.cpu}
                readings[*pod.id, container.name] = {
                    metric: Reading(pod.timestamp, value)
                    for metric, value in values.items()
                    if value is not None
                }
    return readings
