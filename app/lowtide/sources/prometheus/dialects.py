"""Other names for the metrics and labels of cAdvisor and kube-state-metrics.

Queries are written with those two's own names. A dialect respells a query, and names the labels of
its reply back, so that nothing else knows of the difference.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from lowtide.sources.prometheus.rows import Row

OTEL_CLUSTER = "k8s_cluster_name"
OTEL_OWNERS = {  # The outermost first.
    "CronJob": "k8s_cronjob_name",
    "Deployment": "k8s_deployment_name",
    "StatefulSet": "k8s_statefulset_name",
    "DaemonSet": "k8s_daemonset_name",
    "Job": "k8s_job_name",
    "ReplicaSet": "k8s_replicaset_name",
}
_OTEL_LABELS = {
    "namespace": "k8s_namespace_name",
    "pod": "k8s_pod_name",
    "container": "k8s_container_name",
    "uid": "k8s_pod_uid",
    "node": "k8s_node_name",
    "image": "container_image_name,container_image_tag",
    "job_name": "k8s_job_name",
    "horizontalpodautoscaler": "k8s_hpa_name",
    "reason": "k8s_container_status_last_terminated_reason",
}
# Text, which is left alone; a metric, with any resource that it selects; or another word.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<metric>\w+\{(?:resource="\w+",?)?)|\w+')


@dataclass(frozen=True)
class Dialect:
    family: str = ""  # The prefix of the dialect's metrics, unless it lists its `metrics`.
    metrics: Mapping[str, str] = field(default_factory=dict)  # Each up to its first matchers.
    labels: Mapping[str, str] = field(default_factory=dict)
    matchers: str = ""  # These tell its series from others of the same name.

    def where(self, *matchers: str) -> "Dialect":
        return replace(self, matchers=",".join(filter(None, (self.matchers, *matchers))))

    def exporting(self, labels: Iterable[str]) -> "Dialect":
        """Without honor_labels, a scrape renames the labels that its target has too."""
        return replace(self, labels={label: f"exported_{label}" for label in labels})

    def not_exporting(self, labels: Iterable[str]) -> "Dialect":
        return self.where(*(f'exported_{label}=""' for label in sorted(labels)))

    def translate(self, query: str) -> str | None:
        """The query in this dialect, or None if the dialect lacks one of its metrics."""
        wanted = (token["metric"] for token in _TOKEN.finditer(query) if token["metric"])
        if not all(map(self._metric, wanted)):
            return None
        return _TOKEN.sub(self._respell, query)

    def read(self, row: Row) -> Row:
        if not self.labels:
            return row
        labels = dict(row.labels)
        for ours, theirs in self.labels.items():
            labels[ours] = ":".join(filter(None, map(row.labels.get, theirs.split(","))))
        return row._replace(labels={name: value for name, value in labels.items() if value})

    def _metric(self, opening: str) -> str | None:
        if self.metrics:
            return self.metrics.get(opening.rstrip("{,"))
        return opening if opening.startswith(self.family) else None

    def _respell(self, token: re.Match[str]) -> str:
        if not token["metric"]:
            return self.labels.get(token[0], token[0])
        opening = self._metric(token[0]) or ""
        opening += "{" if "{" not in opening else "" if opening[-1] in "{," else ","
        return f"{opening}{self.matchers}," if self.matchers else opening


def scope_of(labels: Mapping[str, str], cluster_label: str, known: Collection[str]) -> str:
    """The cluster label or else OpenTelemetry's, if memory was found under that name."""
    named = labels.get(OTEL_CLUSTER, "")
    return labels.get(cluster_label) or (named if named in known else "")


def _kubeletstats(prefix: str, size: str, seconds: str) -> Dialect:
    metrics = {
        "container_memory_working_set_bytes": f"{prefix}_memory_working_set{size}",
        "container_memory_rss": f"{prefix}_memory_rss{size}",
        "container_cpu_usage_seconds_total": f"{prefix}_cpu_time{seconds}",
    }
    # Two of its names are cAdvisor's too.
    return Dialect("", metrics, _OTEL_LABELS, 'k8s_container_name!="",image=""')


def _k8s_cluster(size: str) -> Dialect:
    resources, status = "kube_pod_container_resource", "kube_pod_container_status"
    metrics = {
        f'{resources}_limits{{resource="memory"': f"k8s_container_memory_limit{size}",
        f'{resources}_requests{{resource="memory"': f"k8s_container_memory_request{size}",
        f'{resources}_requests{{resource="cpu"': "k8s_container_cpu_request",
        f"{status}_restarts_total": "k8s_container_restarts",
        f"{status}_last_terminated_reason": f'k8s_container_restarts{{{_OTEL_LABELS["reason"]}!=""',
        "kube_pod_container_info": "k8s_container_ready",
        "kube_job_status_failed": "k8s_job_failed_pods",
        "kube_horizontalpodautoscaler_spec_max_replicas": "k8s_hpa_max_replicas",
    }
    return Dialect("", metrics, _OTEL_LABELS)


# An OpenTelemetry collector that scrapes cAdvisor may add its own labels to cAdvisor's.
CADVISOR = (
    Dialect("container_", matchers='k8s_container_name=""'),
    Dialect("container_", matchers='k8s_container_name!="",image!=""'),
)
KUBELETSTATS = tuple(
    _kubeletstats(prefix, *units)
    for prefix in ("container", "k8s_container")
    for units in (("_bytes", "_seconds_total"), ("", ""))
)
KUBE_STATE = Dialect("kube_")
K8S_CLUSTER = (_k8s_cluster("_bytes"), _k8s_cluster(""))
