"""What each replica's runtime says of its memory, from whichever client library it has."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from lowtide.sources.base import SourceError
from lowtide.sources.prometheus import processes, shards
from lowtide.sources.prometheus.api import Api
from lowtide.sources.prometheus.processes import Measured, Processes
from lowtide.sources.prometheus.replicas import SCRAPE_SKEW
from lowtide.sources.prometheus.rows import Row
from lowtide.sources.runtimes import reports
from lowtide.sources.runtimes.containers import possible_owners
from lowtide.sources.runtimes.libraries import LIBRARIES
from lowtide.sources.runtimes.reports import WORKER_LABELS, Report, Track
from lowtide.sources.runtimes.terms import Library, Term
from lowtide.types import History, Profile, WorkloadKey
from lowtide.units import HOUR, MINUTE, plural

STEP = 5 * MINUTE
_MARKERS = sorted({term.name for library in LIBRARIES for term in library.markers})

Labels = tuple[tuple[str, str], ...]


class Runtimes:
    def __init__(self, api: Api, cluster_label: str, scope: str, known: Processes) -> None:
        self._api, self._cluster_label, self._default_scope = api, cluster_label, scope
        self._known = known
        self._by = ",".join([cluster_label, *processes.LABELS, "job,instance", *WORKER_LABELS])
        self._unplaced: set[str] = set()

    def read(self, start: int, end: int) -> Iterator[list[History]]:
        """A slice of time at once. Any failure ends it, since part of a sum would mislead."""
        steps = max(12, shards.SHARD_SAMPLES // 4 // max(1, len(self._known.last_seen)))
        for first in range(start + -start % STEP, end + 1, steps * STEP):
            yield self._slice(first, min(end, first + steps * STEP - 1))

    @property
    def warnings(self) -> list[str]:
        if not self._unplaced:
            return []
        return [
            f"The runtime metrics of {plural(len(self._unplaced), 'replica')}, such as "
            f"{min(self._unplaced)}, were left out: they could be of more than one container or "
            "runtime. Have the scrape set a container label."
        ]

    def _slice(self, start: int, end: int) -> list[History]:
        targets: dict[Labels, dict[Term, Track]] = defaultdict(dict)
        for term in self._terms_in_use(start, end):
            # From a step earlier, which tells a worker from the one that replaced it.
            read = partial(self._api.steps, start=start - STEP, end=end, step=STEP)
            for row in self._ask(partial(self._query, term), read):
                targets[tuple(sorted(row.labels.items()))][term] = row.times, row.values
        histories: dict[WorkloadKey, History] = {}
        placed = self._place(targets)
        # The replica that was seen last names the workload's runtime.
        for one in sorted(placed, key=lambda one: (self._known.last_seen[one], one)):
            found = [reports.add_up(workers, STEP) for workers in placed[one].values()]
            if len(runtimes := reports.runtimes_in(found)) > 1:
                self._unplaced.add(_title(one))
                found, runtimes = [x for x in found if not x.library.runtime], set()
            history = histories.setdefault(one.key, History(one.key))
            last = min(end, self._known.last_seen[one] + SCRAPE_SKEW)
            history.series += reports.series_of(one.replica, found, start, last)
            if runtimes:
                history.profile = Profile(runtime=runtimes.pop())
        return [one for one in histories.values() if one.series or one.profile.runtime]

    def _terms_in_use(self, start: int, end: int) -> list[Term]:
        """Each metric has its own selector, as Azure demands."""

        def query(pods: str, window: str) -> str:
            return " or ".join(
                f"label_replace(count(last_over_time({shards.selector(name, pods)}{window})),"
                f'"marker","{rank}","","")'
                for rank, name in enumerate(_MARKERS)
            )

        rows = self._ask(
            lambda pods: pods, lambda pods: self._api.over(partial(query, pods), start - STEP, end)
        )
        there = {_MARKERS[int(row.label("marker"))] for row in rows}
        used = (one for one in LIBRARIES if any(term.name in there for term in one.markers))
        return list(dict.fromkeys(term for one in used for term in one.terms))

    def _query(self, term: Term, pods: str) -> str:
        matchers = [f"{label}=~{json.dumps(pattern)}" for label, pattern in term.where]
        matchers += [f"{label}!~{json.dumps(pattern)}" for label, pattern in term.unless]
        function = "min_over_time" if term.take == "lowest" else "last_over_time"
        # Just under a step, or a sample on its edge would be read twice.
        window = f"{HOUR}s" if term.take == "setting" else f"{STEP * 1000 - 1}ms"
        values = f"{function}({shards.selector(term.name, *matchers, pods)}[{window}])"
        # Any other label makes a copy, which is never added. A pool with no maximum reports -1.
        distinct = f"max by({','.join([self._by, *term.parts])})({values})"
        return f"sum by({self._by})({distinct}>=0)" if term.parts else distinct

    def _ask(self, query: Callable[[str], str], read: Callable[[str], list[Row]]) -> list[Row]:
        rows = shards.by_pods(lambda pods: read(query(pods)))
        if self._api.partial:
            raise SourceError("Prometheus gave only part of its data.", retry=True)
        return rows

    def _place(
        self, targets: dict[Labels, dict[Term, Track]]
    ) -> dict[Measured, dict[tuple[Labels, Library], list[Report]]]:
        """Each replica's reports, with those of one scrape's workers together."""
        found = []
        claims: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for labels, tracks in sorted(targets.items()):
            target = Row(dict(labels), *next(iter(tracks.values())))
            scope = target.label(self._cluster_label) or self._default_scope
            pod, container = self._known.pod(scope, target)
            address = (*map(_title, list(pod)[:1]), target.label("job"), target.label("instance"))
            claims[address].add(container)
            found.append((target, tracks, scope, pod, container, claims[address]))
        placed: dict[Measured, dict[tuple[Labels, Library], list[Report]]] = defaultdict(dict)
        for target, tracks, scope, pod, container, claimed in found:
            scrape = tuple(x for x in target.labels.items() if x[0] not in WORKER_LABELS)
            # Discovery by annotation scrapes one address once for each container of the pod.
            is_copied = len(claimed) > 1 and not target.label("k8s_container_name")
            outside = set() if pod else self._known.outside_pods(scope, target)
            for report in reports.read_process(tracks) if pod or outside else ():
                owners = set() if report.library.program and report.library.relayed else outside
                if pod:
                    fit = possible_owners(report, "" if is_copied else container, [*pod.values()])
                    owners = {one for one, own in pod.items() if own in fit}
                    if len(owners) > 1:
                        self._unplaced.add(_title(owners.pop()))
                        continue
                for one in owners:
                    placed[one].setdefault((scrape, report.library), []).append(report)
        return placed


def _title(one: Measured) -> str:
    return "/".join(filter(None, (one.key.namespace, one.replica)))
