"""Pods and Jobs that failed, for where a keep-list has dropped their containers' reasons."""

from itertools import pairwise

from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import Shard


class Failures:
    def __init__(self, shard: Shard | None) -> None:
        """Pass no shard to skip the queries, where no workload runs to completion."""
        pods: list[Row] = []
        jobs: list[Row] = []
        if shard:
            pods = shard.changes("kube_pod_status_phase", "namespace, pod", 'phase=~"[Ff]ailed"')
            whole, by = shard.all_pods(), "namespace, job_name"
            # The first counts pods that were tried again too. The second is there only on failure.
            jobs = whole.changes("kube_job_status_failed", by) or whole.changes(
                "kube_job_failed", by, 'condition!~"false|unknown"'
            )
        self._pods = group(pods, lambda row: (row.label("namespace"), row.label("pod")))
        self._jobs = group(jobs, lambda row: (row.label("namespace"), row.label("job_name")))
        self.are_reported = bool(pods or jobs)

    def times(self, namespace: str, pod: str, job: str) -> list[int]:
        """The end of each minute in which the pod or its Job was seen to fail."""
        rows = self._pods.get((namespace, pod), []) + self._jobs.get((namespace, job), [])
        return sorted(at for row in rows for at in _rises(row))


def _rises(row: Row) -> list[int]:
    return [at for (_, before), (at, now) in pairwise([(0, 0), *row.points()]) if now > before]
