"""The workload that a pod belongs to."""

from collections.abc import Mapping

from lowtide.sources.kubernetes.objects import Object, Pod
from lowtide.sources.pod_names import cron_job_of

# The label that holds the release's key, and the kind of owner that sets it on a ReplicaSet.
TEMPLATE_HASHES = {"rollouts-pod-template-hash": "Rollout", "pod-template-hash": "Deployment"}

Owners = Mapping[str, Mapping[tuple[str, str], Object]]  # By kind, then namespace and name.


def find_owner(pod: Pod, owners: Owners) -> tuple[str, str]:
    """The owner's kind and name. For a ReplicaSet or Job, its own controller is the owner."""
    owner = pod.metadata.controller
    if owner is None or owner.kind == "Node":  # A node owns its static pods.
        return "Pod", pod.metadata.name
    if listed := owners.get(owner.kind, {}).get((pod.metadata.namespace, owner.name)):
        owner = listed.metadata.controller or owner
        return owner.kind, owner.name
    return _from_name(pod, owner.kind, owner.name)


def _from_name(pod: Pod, kind: str, name: str) -> tuple[str, str]:
    """For an owner that is deleted or may not be listed."""
    stem, _, suffix = name.rpartition("-")
    if kind == "ReplicaSet":
        for label, parent_kind in TEMPLATE_HASHES.items():
            if pod.metadata.labels.get(label) == suffix:
                return parent_kind, stem
    if kind == "Job" and (cron_job := cron_job_of(name)):
        return "CronJob", cron_job
    return kind, name
