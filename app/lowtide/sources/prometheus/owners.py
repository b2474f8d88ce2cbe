"""What kube-state-metrics says of the workloads behind pods: their owners and labels."""

from collections.abc import Iterable

from lowtide.sources.pod_names import Owner, cron_job_of, guess_owner
from lowtide.sources.prometheus.autoscalers import Name
from lowtide.sources.prometheus.dialects import OTEL_OWNERS
from lowtide.sources.prometheus.nodes import Usage
from lowtide.sources.prometheus.options import PrometheusOptions, label_names
from lowtide.sources.prometheus.replicas import Changes, labelled
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import Shard
from lowtide.types import SCALABLE_KINDS, Metric, Platform, Profile, WorkloadKey

# Azure's managed Prometheus does not keep letter case.
_KINDS = {
    kind.lower(): kind
    for kind in (
        "CronJob",
        "DaemonSet",
        "Deployment",
        "Job",
        "Node",
        "ReplicaSet",
        "Rollout",
        "StatefulSet",
    )
}
_REVISION = "label_controller_revision_hash"


class Owners:
    """Pods' owners and labels, read over the whole shard so that a deleted pod keeps its owner."""

    def __init__(self, shard: Shard, options: PrometheusOptions, usage: Usage) -> None:
        self._labelled = {
            place[:2]: owner
            for place, own in usage.items()
            for row in own.get(Metric.WORKING_SET) or own.get(Metric.RSS, [])
            if (owner := _from_labels(row))
        }
        whole = shard.all_pods()
        self._pods = _controllers(shard, "kube_pod_owner", "pod")
        self._parents = {
            "ReplicaSet": _controllers(whole, "kube_replicaset_owner", "replicaset"),
            "Job": _controllers(whole, "kube_job_owner", "job_name"),
        }
        self._team = [f"label_{name}" for name in label_names(options.team_labels)]
        self._environment = [f"label_{name}" for name in label_names(options.environment_labels)]
        wanted = ", ".join(["namespace", _REVISION, *self._team, *self._environment])
        self._labels = group(
            shard.changes("kube_pod_labels", f"pod, {wanted}")
            + whole.changes("kube_namespace_labels", wanted),
            lambda row: (row.label("namespace"), row.label("pod")),
        )

    def lacks(self, pod: Name) -> bool:
        """Whether other pods' owners are known, but not this one's."""
        return bool(self._pods) and pod not in self._pods and pod not in self._labelled

    def of(self, pod: Name) -> Owner:
        namespace, name = pod
        owner = self._pods.get(pod) or self._labelled.get(pod) or self._from_name(pod)
        if owner.kind in ("", "Node"):  # A node owns its static pods.
            return Owner("Pod", name)
        parent = self._parents.get(owner.kind, {}).get((namespace, owner.name))
        stem, _, suffix = owner.name.rpartition("-")
        if parent and not parent.kind:
            return owner
        if owner.kind == "ReplicaSet" and (parent or stem):
            return (parent or Owner("Deployment", stem))._replace(release=suffix)
        if owner.kind == "Job" and (cron_job := cron_job_of(owner.name)):
            return parent or Owner("CronJob", cron_job)
        return parent or owner

    def scalable(self, pods: Iterable[Name]) -> set[Name]:
        """The owners of these pods, and of ReplicaSets that are scaled to zero."""
        owners = [(pod[0], self.of(pod)) for pod in pods]
        owners += [(name[0], owner) for name, owner in self._parents["ReplicaSet"].items()]
        return {(where, owner.name) for where, owner in owners if owner.kind in SCALABLE_KINDS}

    def job_of(self, pod: Name) -> str:
        owner = self._pods.get(pod)
        return owner.name if owner else pod[1].rpartition("-")[0]

    def revisions(self, pod: Name) -> Changes[str]:
        return labelled(self._labels.get(pod, ()), _REVISION)

    def profile(self, key: WorkloadKey, pod: str) -> Profile:
        places = [self._labels.get((key.namespace, name), []) for name in (pod, "")]
        team, environment = (
            next((found[-1][1] for rows in places if (found := labelled(rows, *names))), None)
            for names in (self._team, self._environment)
        )
        return Profile(Platform.KUBERNETES, team, environment)

    def _from_name(self, pod: Name) -> Owner:
        """A pod that came and went between two scrapes may still be named for a known owner."""
        namespace, name = pod
        stem = name.rpartition("-")[0]
        known = (kind for kind, parents in self._parents.items() if (namespace, stem) in parents)
        return next((Owner(kind, stem) for kind in known), None) or guess_owner(name)


def _from_labels(row: Row) -> Owner | None:
    """OpenTelemetry's k8sattributes processor puts the owner on each series."""
    for kind, label in OTEL_OWNERS.items():
        if name := row.labels.get(label):
            pod = row.label("pod")
            template = pod.removeprefix(f"{name}-").rpartition("-")[0]
            release = guess_owner(pod).release or template or None
            return Owner(kind, name, release if kind == "Deployment" else None)
    return None


def _controllers(shard: Shard, metric: str, label: str) -> dict[Name, Owner]:
    by = f"namespace, {label}, owner_kind, owner_name"
    owners = {}
    rows = shard.ever(metric, by, 'owner_is_controller!="false"')
    for row in sorted(rows, key=lambda row: row.label("owner_kind")):  # Any owner beats <none>.
        kind = row.label("owner_kind").replace("<none>", "")
        owner = Owner(_KINDS.get(kind.lower(), kind), row.label("owner_name"))
        owners[row.label("namespace"), row.label(label)] = owner
    return owners
