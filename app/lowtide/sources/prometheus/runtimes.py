"""What each replica's runtime says of its memory, from whichever client library it has."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from lowtide.sources.prometheus import shards
from lowtide.sources.prometheus.api import Api
from lowtide.sources.prometheus.dialects import OTEL_CLUSTER
from lowtide.sources.prometheus.processes import Processes
from lowtide.sources.prometheus.rows import Row
from lowtide.sources.runtimes.joiner import LABELS, Joiner, Target
from lowtide.sources.runtimes.libraries import CONTAINER_APPS, LIBRARIES
from lowtide.sources.runtimes.reports import Track
from lowtide.sources.runtimes.terms import Term
from lowtide.types import History
from lowtide.units import HOUR, MINUTE

STEP = 5 * MINUTE
SLICE_READINGS = 125_000  # Of one metric. A library has about ten, and all are held at once.

_FUNCTIONS = {"lowest": "min_over_time", "highest": "max_over_time"}
_SCRAPED = [library for library in LIBRARIES if library is not CONTAINER_APPS]
_MARKERS = sorted({term.name for library in _SCRAPED for term in library.markers})


class Runtimes:
    def __init__(self, api: Api, cluster_label: str, known: Processes, within: list[str]) -> None:
        """`within` holds matchers; a series is read if any of them selects it."""
        self._api, self._known, self._within = api, known, within
        self._by = ",".join(dict.fromkeys([api.by_cluster(cluster_label), OTEL_CLUSTER, *LABELS]))
        self.joiner = Joiner(known.locate, known.last_seen)

    def read(self, start: int, end: int) -> Iterator[list[History]]:
        """Yield one time slice at a time. A failure raises, since a partial sum would mislead."""
        length = STEP * max(3, SLICE_READINGS // len(self._known.last_seen))
        for first in range(start + -start % STEP, end + 1, length):
            last = min(end, first + length - 1)
            targets: dict[Target, dict[Term, Track]] = defaultdict(dict)
            # From a step earlier, which tells a worker from the one that replaced it.
            for within in self._within:
                for term in self._terms_in_use(first - 2 * STEP, last, within):
                    read = partial(self._readings, term, first - STEP, last)
                    for row in shards.all_by_pods(self._api, read, within):
                        targets[tuple(sorted(row.labels.items()))][term] = row.times, row.values
            yield self.joiner.histories(targets, first, last, STEP)

    def _terms_in_use(self, start: int, end: int, within: str) -> list[Term]:
        """Find the exported terms in one query. Azure requires a selector for each metric."""

        def query(pods: str, window: str) -> str:
            return " or ".join(
                f"label_replace(count(last_over_time({shards.selector(name, pods)}{window})),"
                f'"marker","{rank}","","")'
                for rank, name in enumerate(_MARKERS)
            )

        rows = shards.all_by_pods(
            self._api, lambda pods: self._api.over(partial(query, pods), start, end), within
        )
        there = {_MARKERS[int(row.label("marker"))] for row in rows}
        used = (one for one in _SCRAPED if any(term.name in there for term in one.markers))
        return list(dict.fromkeys(term for one in used for term in one.terms))

    def _readings(self, term: Term, start: int, end: int, pods: str) -> list[Row]:
        matchers = [f"{label}=~{json.dumps(pattern)}" for label, pattern in term.where]
        matchers += [f"{label}!~{json.dumps(pattern)}" for label, pattern in term.unless]
        function = _FUNCTIONS.get(term.take, "last_over_time")
        # Just under a step, or a sample on its edge would be read twice.
        window = f"{HOUR}s" if term.take == "setting" else f"{STEP * 1000 - 1}ms"
        values = f"{function}({shards.selector(term.name, *matchers, pods)}[{window}])"
        # Any other label makes a copy, which is never added. A pool with no maximum reports -1.
        distinct = f"max by({','.join([self._by, *term.parts])})({values})"
        query = f"sum by({self._by})({distinct}>=0)" if term.parts else distinct
        return self._api.steps(query, start, end, STEP)
