"""Find the workloads that are autoscaled on memory, from kube-state-metrics."""

from collections.abc import Collection

from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import Shard
from lowtide.types import SCALABLE_KINDS, WorkloadKey

_HPA = "horizontalpodautoscaler"

Name = tuple[str, str]  # A namespace, and a name in it.


class Autoscalers:
    """Managed keep-lists drop what an autoscaler scales and on what, but keep its name."""

    def __init__(self, shard: Shard, workloads: Collection[Name]) -> None:
        def read(metric: str, *labels: str) -> dict[Name, list[Row]]:
            rows = shard.ever(f"kube_{_HPA}_{metric}", ", ".join(["namespace", _HPA, *labels]))
            return group(rows, lambda row: (row.label("namespace"), row.label(_HPA)))

        described = read("info", "scaletargetref_kind", "scaletargetref_name")
        self._metrics = read("spec_target_metric", "metric_name", "metric_target_type")
        self._scalers: dict[tuple[str, str, str], list[Name]] = {}
        for (namespace, name), rows in described.items():
            for row in rows:
                scaled = row.label("scaletargetref_kind").lower(), row.label("scaletargetref_name")
                self._scalers.setdefault((namespace, *scaled), []).append((namespace, name))
        self.exist = bool(self._metrics)
        self._guessed: dict[Name, list[Name]] = {}
        for scaler in {*read("spec_max_replicas"), *self._metrics} - described.keys():
            for workload in _named_after(scaler, workloads):
                self._guessed.setdefault(workload, []).append(scaler)

    def memory_targets(self, key: WorkloadKey) -> dict[str, int] | None:
        """The lowest memory target of each type. None if an autoscaler's metrics are unknown."""
        scalers = self._scalers.get((key.namespace, key.kind.lower(), key.name), [])
        if not scalers and key.kind in SCALABLE_KINDS:
            scalers = self._guessed.get((key.namespace, key.name), [])
        if not all(scaler in self._metrics for scaler in scalers):
            return None
        rows = [row for scaler in scalers for row in self._metrics[scaler]]
        on_memory = (row for row in rows if row.label("metric_name") == "memory")
        highest_first = sorted(on_memory, key=lambda row: -row.values[-1])
        return {row.label("metric_target_type"): int(row.values[-1]) for row in highest_first}


def _named_after(scaler: Name, workloads: Collection[Name]) -> list[Name]:
    """The workloads that an HPA such as `api-hpa` is named after, or else all in its namespace."""
    namespace, name = scaler
    nearby = [workload for workload in workloads if workload[0] == namespace]
    named = [workload for workload in nearby if f"-{workload[1]}-" in f"-{name}-"]
    # `api-worker-hpa` is not named after `api`.
    return [
        one for one in named if not any(one != other and one[1] in other[1] for other in named)
    ] or nearby
