"""The queries that a user wrote: memory and its limit, traffic and latency."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from lowtide.sources.base import SourceError
from lowtide.sources.pod_names import guess_owner
from lowtide.sources.prometheus import google
from lowtide.sources.prometheus.api import Api, QueryError
from lowtide.sources.prometheus.machines import pod_of, profile_of
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.prometheus.replicas import Replica, limits
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import LOOK_BACK
from lowtide.types import History, Metric, Series, Stat, WorkloadKey
from lowtide.units import MINUTE

EXPRESSION_STEP = 15  # Seconds. As fine as scrapes commonly are, so that peaks are kept.

_SELECTOR = re.compile(r'[a-zA-Z_:][\w:]*\s*(\{([^"{}]|"([^"\\]|\\.)*")*\})?')
_NAME_LABELS = ("workload", "deployment", "statefulset", "daemonset", "service", "app", "job")


class OwnQueries:
    def __init__(self, api: Api, options: PrometheusOptions, scope: str) -> None:
        self._api, self._options, self._default_scope = api, options, scope
        self._named: dict[tuple[str, str], set[WorkloadKey]] = {}  # By label and value.

    def replicas(self, start: int, end: int) -> Iterator[Replica]:
        options = self._options
        rows = _evaluate(
            self._api, "memory", options.memory_query, start - LOOK_BACK, end, EXPRESSION_STEP
        )
        sizes = _evaluate(
            self._api, "limit", options.limit_query, start - LOOK_BACK, end, EXPRESSION_STEP
        )
        limit_rows = group(sizes, self._place)
        for (key, name), same in group(rows, self._place).items():
            # A limit may be given for a replica, for a workload, or once for all.
            places = (key, name), (key, ""), self._place(same[0]._replace(labels={}))
            found = next((limit_rows[place] for place in places if place in limit_rows), [])
            yield Replica(
                key,
                name,
                profile_of(same[0], options),
                {Metric(options.measure): same},
                has_runtime_labels=bool(same[0].label("pod") and same[0].label("container")),
                limits=limits(found),
            )

    def remember(self, histories: Iterable[History]) -> None:
        """Note the workloads to which traffic and latency may belong."""
        for history in histories:
            names = {("pod", span.replica) for span in history.spans}
            for name in (*names, ("name", history.key.name)):
                self._named.setdefault(name, set()).add(history.key)

    def load(self, metric: Metric, start: int, end: int) -> dict[WorkloadKey, Series]:
        """Requests are added up over a workload's series; latencies are averaged."""
        title, query, scale = {
            Metric.REQUESTS: ("traffic", self._options.traffic_query, 10**3),
            Metric.LATENCY: ("latency", self._options.latency_query, 10**6),
        }[metric]
        if not query or not self._named:
            return {}
        api = self._api.apart()
        rows = _evaluate(api, title, f"{scale} * ({query}\n)", start, end, MINUTE)
        self._api.warnings += api.warnings
        if api.partial:  # Part of a sum would look like a lull.
            raise SourceError("Prometheus gave only part of its data.", retry=True)
        matched: dict[WorkloadKey, list[Row]] = {}
        for row in rows:
            for key in self._workloads(row):
                matched.setdefault(key, []).append(row)
        if not matched and end - start >= MINUTE:
            self._api.warnings.append(
                f"The {title} query matched no workload. Its series need a pod label, or a "
                f"workload's name in one of: {', '.join(_NAME_LABELS)}."
            )
        return {key: _combine(metric, same) for key, same in matched.items()}

    def _workloads(self, row: Row) -> list[WorkloadKey]:
        namespace, pod = pod_of(row)
        cluster = row.label(self._options.cluster_label)
        labels = (self._options.workload_label, *_NAME_LABELS)
        for name in (("pod", pod), *(("name", row.label(label)) for label in labels)):
            candidates = self._named.get(name, ()) if name[1] else ()
            if keys := [
                key
                for key in candidates
                if namespace in ("", key.namespace)
                and cluster in ("", key.scope, google.labels_of(key.scope).get("cluster"))
            ]:
                # A name that two clusters or namespaces share is given to neither.
                return keys if len({key[:2] for key in keys}) == 1 else []
        return []

    def _place(self, row: Row) -> tuple[WorkloadKey, str]:
        scope = row.label(self._options.cluster_label) or self._default_scope
        namespace, pod = pod_of(row)
        name = row.label(self._options.workload_label)
        if pod and not name:
            kind, name, _ = guess_owner(pod)
        else:
            kind, name = "Process", name or row.label(*_NAME_LABELS) or "memory"
        key = WorkloadKey(scope, namespace, kind, name, row.label("container"))
        return key, row.label(self._options.replica_label) or pod or row.label("instance")


def _evaluate(api: Api, title: str, query: str, start: int, end: int, step: int) -> list[Row]:
    if not query:
        return []
    try:
        if _SELECTOR.fullmatch(query):
            return api.samples(query, start, end)
        return api.steps(query, start, end, step)
    except QueryError as error:
        raise QueryError(f"Fix the {title} query. {error}", retry=error.retry) from None


def _combine(metric: Metric, rows: list[Row]) -> Series:
    times, index = np.unique(np.concatenate([row.times for row in rows]), return_inverse=True)
    totals = np.bincount(index, np.concatenate([row.values for row in rows]))
    values = totals / np.bincount(index) if metric is Metric.LATENCY else totals
    return Series("", metric, times, values.round().astype(np.int64), Stat.MEAN)
