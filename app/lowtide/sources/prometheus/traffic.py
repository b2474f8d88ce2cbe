"""Each workload's requests, from whichever well-known counter it has."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from lowtide.sources.prometheus import recipients, shards
from lowtide.sources.prometheus.api import Api
from lowtide.sources.prometheus.counters import COPY_LABELS, COUNTERS, INGRESS, TARGET_LABELS
from lowtide.sources.prometheus.dialects import scope_of
from lowtide.sources.prometheus.machines import pod_of
from lowtide.sources.prometheus.recipients import NONE, Place, Recipients, Workloads
from lowtide.sources.prometheus.rows import Row, group, merge, total
from lowtide.types import Metric, Series, Stat, WorkloadKey
from lowtide.units import HOUR, MINUTE

TIMEOUT = 20  # Seconds for a query, so that a slow one does not put off the next poll.
WINDOW = 5 * MINUTE
# Counters are chosen by what there was at fixed times, so that every poll makes the same choice.
CHOICE_PERIOD = 6 * HOUR

_RANK = "lowtide_counter"  # A label for the place in COUNTERS.
_LAST_RESORT = COUNTERS.index(INGRESS)

Counted = dict[WorkloadKey, dict[int, list[Row]]]  # By rank.


class Traffic:
    def __init__(
        self, api: Api, cluster_label: str, scope: str, known: Recipients, within: list[str]
    ) -> None:
        """`within` holds matchers; a series is read if any of them selects it."""
        self._api, self._cluster_label, self._default_scope = api, cluster_label, scope
        self._known, self._within = known, within
        self._by_cluster = api.by_cluster(cluster_label)
        self._in_use = cache(self._read_in_use)

    def read(self, start: int, end: int) -> Iterator[dict[WorkloadKey, Series]]:
        """Yield one time slice at a time. A failure raises: a partial sum looks like low load."""
        length = max(shards.LOOK_BACK, shards.SHARD_SAMPLES // max(1, len(self._known)) * MINUTE)
        while start <= end:
            chosen_at = start - start % CHOICE_PERIOD
            last = min(end, start + length - 1, chosen_at + CHOICE_PERIOD - 1)
            yield self._slice(start, last, chosen_at)
            start = last + 1

    def _slice(self, start: int, end: int, chosen_at: int) -> dict[WorkloadKey, Series]:
        # VictoriaMetrics' rate() keeps a pod that is gone at full speed, beside its successor.
        rows = self._counters(f"increase({{}}[{WINDOW}s])", f"*1000/{WINDOW}", start, end)
        counted = self._count(rows)
        for key, row in self._through_ingress(rows, start, end):
            counted[key][_LAST_RESORT] = [row]
        series = {}
        for key, ranks in counted.items():
            earlier = self._in_use(chosen_at), self._in_use(chosen_at - CHOICE_PERIOD)
            # While the chosen counter is away there is a gap, and no other stands in.
            best = min([rank for one in earlier for rank in one.get(key, ())] or ranks)
            if best in ranks and len((row := _add_up(ranks[best])).times):
                series[key] = Series("", Metric.REQUESTS, row.times, row.values, Stat.MEAN)
        return series

    def _read_in_use(self, at: int) -> Counted:
        """The counters above zero at `at`. Libraries also export counters that are never used."""
        return self._count(self._counters(f"last_over_time({{}}[{WINDOW}s])", ">0", at, at))

    def _counters(self, function: str, then: str, start: int, end: int) -> list[Row]:
        """All in one query. Each metric has its own selector, as Azure demands."""

        def query(pods: str) -> str:
            parts = []
            for rank, (metric, matchers, labels) in enumerate(COUNTERS):
                by = ",".join([self._by_cluster, TARGET_LABELS, COPY_LABELS, labels])
                value = function.format(shards.selector(metric, matchers, pods))
                parts.append(f'label_replace(sum by({by})({value}){then},"{_RANK}","{rank}","","")')
            return " or ".join(parts)

        return self._ask(query, start, end)

    def _count(self, rows: Iterable[Row]) -> Counted:
        counted: Counted = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if (rank := int(row.label(_RANK))) != _LAST_RESORT:
                for key in self._workloads(row):
                    counted[key][rank].append(row)
        return counted

    def _workloads(self, row: Row) -> Workloads:
        scope, (namespace, pod) = self._scope(row), _target(row)
        destination = row.label("destination_workload_namespace"), row.label("destination_workload")
        if named := self._known.of_name(scope, *destination):
            return named
        if destination[0] not in ("", "unknown", namespace):
            return NONE  # A proxy that serves another namespace.
        if row.label("exported_job") and not row.label("k8s_pod_name"):
            return NONE  # The target is a collector or a gateway, which only passes it on.
        if pod:
            return self._known.of_pod(scope, namespace, pod)
        return self._known.of_job(scope, namespace, row.label("job"))

    def _through_ingress(
        self, rows: list[Row], start: int, end: int
    ) -> Iterator[tuple[WorkloadKey, Row]]:
        """A service's name proves nothing, so its endpoints must all be one workload's."""
        services = group((row for row in rows if row.label(_RANK) == str(_LAST_RESORT)), self._via)
        if not services:
            return
        endpoints = self._ask(self._endpoints, start, end)
        behind = self._known.behind((self._scope(row), row) for row in endpoints)
        own: dict[WorkloadKey, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        shared: set[tuple[WorkloadKey, int]] = set()
        for service, same in services.items():
            for time, value in _add_up(same).points():
                backends = behind[service][time]
                for key in NONE.union(*backends):
                    own[key][time] += value
                    if len(backends) > 1:
                        shared.add((key, time))
        for key, values in own.items():
            kept = sorted(point for point in values.items() if (key, point[0]) not in shared)
            yield key, Row({}, *np.array(kept, np.int64).reshape(-1, 2).T.copy())

    def _endpoints(self, pods: str) -> str:
        by = f"{self._by_cluster},{recipients.ENDPOINT_LABELS}"
        return " or ".join(
            f"max by({by})(last_over_time({shards.selector(metric, pods)}[{WINDOW}s]))"
            for metric in recipients.ENDPOINT_METRICS
        )

    def _ask(self, query: Callable[[str], str], start: int, end: int) -> list[Row]:
        def read(matchers: str) -> list[Row]:
            return self._api.steps(query(matchers), start, end, MINUTE)

        rows: dict[frozenset[tuple[str, str]], Row] = {}
        for within in self._within:
            for row in shards.all_by_pods(self._api, read, within):
                rows.setdefault(frozenset(row.labels.items()), row)
        return list(rows.values())

    def _scope(self, row: Row) -> str:
        return scope_of(row.labels, self._cluster_label, self._known.scopes) or self._default_scope

    def _via(self, row: Row) -> Place:
        """Where the scrape has labels of these names, they are the controller's."""
        namespace = row.label("exported_namespace", "namespace")
        return self._scope(row), namespace, row.label("exported_service", "service")


def _target(row: Row) -> tuple[str, str]:
    """OpenTelemetry's labels come first, as the others may be its collector's."""
    if pod := row.label("k8s_pod_name"):
        return row.label("k8s_namespace_name", "namespace"), pod
    return pod_of(row)


def _add_up(rows: list[Row]) -> Row:
    """Sum the rows, counting each pod or process once however often it is scraped."""

    def pod(row: Row) -> str:
        return row.label("controller_pod") or _target(row)[1]

    def part(row: Row) -> tuple[str, str]:
        return pod(row) or row.label("instance"), row.label("destination_workload")

    # Series with no pod, beside those with one, are a federated or recorded copy of them.
    views = group(rows, lambda row: bool(pod(row))).values()
    return merge([total([merge(same) for same in group(view, part).values()]) for view in views])
