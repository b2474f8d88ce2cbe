"""Runtime metrics in files, which are joined to the memory in any of the files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lowtide.sources.files.labels import read_tags
from lowtide.sources.runtimes.containers import Container
from lowtide.sources.runtimes.joiner import (
    LABELS,
    Joiner,
    Measured,
    Target,
    Whereabouts,
    described,
    pod_named,
)
from lowtide.sources.runtimes.reports import TERMS, ExportedSeries, tracks_of
from lowtide.types import MEASURES, History, Metric
from lowtide.units import LAST_TIME

_FAMILY = re.compile(
    r"(jvm|java|go|nodejs|v8js|dotnet|system_runtime|process_runtime|python|ruby|jemalloc)_", re.I
)
_NAMING_LABELS = ("cluster", "workload", "deployment", "app", "application", "service", "replica")


def is_of_a_runtime(name: str) -> bool:
    """Whether a metric is a runtime's own, such as heap use, and not RSS or the working set."""
    is_measure = read_tags({"__name__": name}).quantity in (Metric.RSS, Metric.WORKING_SET)
    return name.lower() in TERMS or (bool(_FAMILY.match(name)) and not is_measure)


def join_runtimes(
    histories: list[History], exported: Iterable[ExportedSeries]
) -> tuple[list[History], list[str]]:
    """The histories with their runtime metrics, and notes on those that were left out."""
    series: dict[Target, list[ExportedSeries]] = defaultdict(list)
    for one in exported:
        names = sorted(one.labels.keys() & {*LABELS, *_NAMING_LABELS})
        series[tuple((name, one.labels[name]) for name in names if one.labels[name])].append(one)
    if not series:
        return histories, []
    known = _Replicas(histories)
    joiner = Joiner(known.locate, known.last_seen)
    targets = {target: tracks_of(same) for target, same in series.items()}
    found = {one.key: one for one in joiner.histories(targets, 0, LAST_TIME)}
    joined = [
        replace(
            one,
            series=one.series + found[one.key].series,
            profile=described(one.profile, found[one.key].profile),
        )
        if one.key in found
        else one
        for one in histories
    ]
    unmatched = "Some runtime metrics match no replica's memory. Export both by pod or instance."
    return joined, joiner.warnings + [unmatched] * known.missed


class _Replicas:
    def __init__(self, histories: list[History]) -> None:
        self.missed = False
        self.last_seen: dict[Measured, int] = {}
        self._named: dict[str, dict[Measured, Container]] = defaultdict(dict)
        for history in histories:
            for series in (one for one in history.series if one.metric in MEASURES):
                one = Measured(history.key, series.replica)
                self.last_seen[one] = max(self.last_seen.get(one, 0), int(series.times[-1]))
                before = self._named[series.replica].get(one)
                peak = max(int(series.values.max()), before.peak_bytes if before else 0)
                self._named[series.replica][one] = Container(history.key.container, "", peak)

    def locate(self, labels: Mapping[str, str]) -> Whereabouts:
        key, replica = read_tags(labels).identity("")
        namespace, pod, container = pod_named(labels)
        namespace = namespace or key.namespace
        found = {
            one: container
            for one, container in self._named.get(pod or replica, {}).items()
            if _agree(one.key.scope, key.scope) and _agree(one.key.namespace, namespace)
        }
        if len({one.key._replace(container="") for one in found}) > 1 or not (pod or replica):
            found = {one: own for one, own in found.items() if _agree(one.key.name, key.name)}
        if len({one.key._replace(container="") for one in found}) != 1:
            self.missed = True
            return Whereabouts()
        return Whereabouts(found, container or key.container)


def _agree(one: str, other: str) -> bool:
    return one == other or not (one and other)
