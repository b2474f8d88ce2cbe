"""Lowtide's annotations, where kube-state-metrics is told to export them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lowtide.sources.base import SourceError
from lowtide.sources.overrides import AnnotatedPod, of_newest_template, own_annotations
from lowtide.sources.prometheus.replicas import Replica
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import Shard
from lowtide.types import ENDING_KINDS, Declared, History, Level, WorkloadKey
from lowtide.units import MINUTE

_MARK = "lowtide_kind"  # A label for the part of the query that a row answers.
_NAME_LABELS = {
    kind: "job_name" if kind == "Job" else kind.lower()
    for kind in ("Namespace", "Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")
}
# kube-state-metrics adds _conflictN when two annotations map to the same label name.
_EXPORTED = re.compile(r"annotation_(lowtide\w+?)(?:_conflict\d+)?")

Objects = dict[tuple[str, str, str], dict[str, str]]  # By kind, namespace and name.


class Annotations:
    """The annotations of one shard's workloads, as of its newest sample."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._pods: dict[WorkloadKey, dict[str, tuple[str, int]]] = {}

    def note(self, replicas: Iterable[Replica]) -> Iterator[Replica]:
        for replica in replicas:
            pods = self._pods.setdefault(replica.key, {})
            if replica.rows or replica.key.kind in ENDING_KINDS:  # Skips evicted pods.
                template = replica.releases[-1][1] if replica.releases else replica.name
                pods[replica.name] = template, replica.created_at or min(replica.starts, default=0)
            yield replica

    def add_to(self, histories: list[History]) -> None:
        """Add annotations to the histories, in one query. A failure is only a warning."""
        ends = [span.end for history in histories for span in history.spans]
        at = min(max(ends, default=self._shard.end) + MINUTE, self._shard.end)
        try:
            objects = self._read(at) if histories else {}
        except SourceError as error:
            self._shard.api.warnings.append(f"Annotations could not be read. {error}")
            return
        for history in histories if objects else ():
            history.declared = Declared(self._levels(history.key, objects), at)

    def _levels(self, key: WorkloadKey, objects: Objects) -> dict[Level, dict[str, str]]:
        def of(kind: str, name: str) -> dict[str, str] | None:
            return objects.get((kind, key.namespace, name))

        pods = self._pods[key]
        levels = {
            Level.NAMESPACE: of("Namespace", key.namespace),
            Level.WORKLOAD: None if key.kind == "Pod" else of(key.kind, key.name),
            Level.POD: of_newest_template(
                AnnotatedPod(*pods[name], found)
                for name in pods
                if (found := of("Pod", name)) is not None
            ),
        }
        if key.kind == "CronJob":
            newest = max(pods, key=lambda name: (pods[name][1], name))
            run = newest.removeprefix(f"{key.name}-").partition("-")[0]
            levels[Level.JOB] = of("Job", f"{key.name}-{run}")
        return {level: found for level, found in levels.items() if found is not None}

    def _read(self, at: int) -> Objects:
        shard = replace(self._shard, api=self._shard.api.apart())
        rows = shard.instant(
            " or ".join(
                f"label_replace(timestamp({shard.select(f'kube_{kind.lower()}_annotations')}),"
                f'"{_MARK}","{kind}","","")'
                for kind in _NAME_LABELS
            ),
            at,
        )
        if shard.api.partial:
            raise SourceError("Prometheus gave only part of its data.", retry=True)
        return {name: _current(same) for name, same in group(rows, _object_of).items()}


def _object_of(row: Row) -> tuple[str, str, str]:
    kind = row.label(_MARK)
    return kind, row.label("namespace"), row.label(_NAME_LABELS.get(kind, ""))


def _current(rows: list[Row]) -> dict[str, str]:
    """An edit starts a new series. Two exporters may each be allowed different annotations."""
    oldest_first = sorted(rows, key=lambda row: row.values[-1])
    newest = {(row.label("job"), row.label("instance")): row for row in oldest_first}
    return own_annotations(
        {
            match[1].replace("lowtide_io_", "lowtide.io/").replace("_", "-"): value
            for row in sorted(newest.values(), key=lambda row: row.values[-1])
            for label, value in row.labels.items()
            if (match := _EXPORTED.fullmatch(label))
        }
    )
