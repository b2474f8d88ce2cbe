"""Finds whatever memory metrics a server holds, and reads them shard by shard."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import msgspec

from lowtide.sources.base import CollectedBatch, Collector, SourceError
from lowtide.sources.prometheus import docker, machines, parts, pods, traffic
from lowtide.sources.prometheus.annotations import Annotations
from lowtide.sources.prometheus.api import Api, QueryError, TooMuchError
from lowtide.sources.prometheus.clusters import find_clusters
from lowtide.sources.prometheus.connection import connect
from lowtide.sources.prometheus.dialects import Dialect
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.prometheus.own_queries import OwnQueries
from lowtide.sources.prometheus.processes import Processes
from lowtide.sources.prometheus.recipients import Recipients, whole
from lowtide.sources.prometheus.replicas import Replica, build_histories
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.runtimes import Runtimes
from lowtide.sources.prometheus.shards import (
    Selector,
    Shard,
    ShardSize,
    in_cluster,
    plan,
    sizes_of,
    survey,
)
from lowtide.sources.runtimes.joiner import described
from lowtide.types import History, Metric, Profile, Series, WorkloadKey
from lowtide.units import DAY, HOUR, MINUTE

OWN_QUERY_SLICE = 2 * HOUR  # A user's query has an unknown size, so it is read in slices.

Reader = Callable[[Shard], Iterable[Replica]]


class PrometheusCollector(Collector[PrometheusOptions]):
    options_class = PrometheusOptions
    history_seconds = 30 * DAY  # Prometheus keeps 15 days by default, VictoriaMetrics a month.
    late_seconds = 5 * MINUTE  # Covers remote write, and a kill that waits to be confirmed.

    def split(self, start: int, end: int, count: int) -> list[parts.Part]:
        options = self.options
        if options.memory_query or options.traffic_query or options.latency_query:
            return []  # A person's own query cannot be narrowed to some namespaces.
        with connect(options, self.access) as client:
            api = Api(client, is_google=options.is_google)
            clusters = find_clusters(api, options.cluster_label, start, end)
        _refuse_partial(api)
        return parts.split(clusters, count)

    def collect(self, start: int, end: int) -> Iterator[CollectedBatch]:
        part = msgspec.convert(self.share, parts.Part) if self.share else None
        with connect(self.options, self.access) as client:
            api = Api(client, is_google=self.options.is_google)
            reading = _Reading(
                api, self.options, self.options.cluster or self.name, start, end, part
            )
            found = False
            for histories in reading.histories():
                found |= bool(histories)
                warnings, api.warnings = list(dict.fromkeys(api.warnings)), []
                if histories or warnings:
                    yield CollectedBatch(histories, warnings)
        if reading.failure:
            raise reading.failure
        _refuse_partial(api)
        if not found and not part:
            yield CollectedBatch(warnings=[self._nothing_found()])

    def _nothing_found(self) -> str:
        """The warning has no times in it, so that many empty slices give a single warning."""
        if self.options.memory_query:
            return "The memory query returned nothing for the time asked. Try it in Prometheus."
        return (
            "Prometheus has no memory metrics for the time asked. Check the tenant, how long it "
            "keeps raw samples, and that it scrapes cAdvisor, kubeletstats, node_exporter or "
            f"{machines.PROCESS_MEMORY}."
        )


def _refuse_partial(api: Api) -> None:
    if api.partial:
        message = "Prometheus gave only part of its data. Check that all of its stores are up."
        raise SourceError(message, retry=True)


class _Reading:
    """One window. A query that is refused costs its own shard, and the rest are still read."""

    def __init__(
        self,
        api: Api,
        options: PrometheusOptions,
        scope: str,
        start: int,
        end: int,
        part: parts.Part | None,
    ) -> None:
        self._api, self._options, self._default_scope = api, options, scope
        self._start, self._end, self._part = start, end, part
        self._own = OwnQueries(api, options, scope)
        self._recipients = Recipients()
        self._measured = Processes(options, scope)
        for known in (self._recipients.scopes, self._measured.scopes):
            known.update(name or scope for name in (part.scopes if part else ()))
        self._profiles: dict[WorkloadKey, Profile] = {}
        self._covered: dict[str, set[tuple[str, str]]] = {}  # Each cluster's pods in cAdvisor.
        self.failure: QueryError | None = None

    def histories(self) -> Iterator[list[History]]:
        for histories in self._own_memory() if self._options.memory_query else self._discovered():
            self._own.remember(histories)
            self._profiles |= {history.key: history.profile for history in histories}
            yield histories
        for metric in (Metric.REQUESTS, Metric.LATENCY):
            try:
                for series in self._load(metric):
                    # Repeat the profile, or every poll would look like a change.
                    yield [
                        History(key, [one], profile=self._profiles[key])
                        for key, one in series.items()
                    ]
            except SourceError as error:  # Optional metrics must not fail the poll.
                what = "Traffic" if metric is Metric.REQUESTS else "Latency"
                self._api.warnings.append(f"{what} could not be read. {error}")
                yield []
        if self._profiles and self._measured.last_seen:
            yield from self._runtimes()

    def _within(self) -> list[str]:
        """Matchers for the apps' own series. A part asks only for those of its namespaces."""
        if not self._part:
            return [""]
        namespaces = {key.namespace for key in self._profiles}
        return parts.matchers_for(namespaces if self._part.pods else namespaces | {""})

    def _build(self, replicas: Iterable[Replica], start: int, end: int) -> list[History]:
        return build_histories(self._measured.note(self._recipients.note(replicas)), start, end)

    def _runtimes(self) -> Iterator[list[History]]:
        api, label = self._api.apart(traffic.TIMEOUT), self._options.cluster_label
        runtimes = Runtimes(api, label, self._measured, self._within())
        try:
            for histories in runtimes.read(self._start, self._end):
                yield [
                    replace(one, profile=described(profile, one.profile))
                    for one in histories
                    if (profile := self._profiles.get(one.key))
                ]
        except SourceError as error:
            self._api.warnings.append(f"Runtime metrics could not be read. {error}")
        self._api.warnings += runtimes.joiner.warnings
        yield []

    def _load(self, metric: Metric) -> Iterator[dict[WorkloadKey, Series]]:
        if metric is Metric.LATENCY or self._options.traffic_query:
            yield self._own.load(metric, self._start, self._end)
        elif self._profiles and self._recipients:
            api, label = self._api.apart(traffic.TIMEOUT), self._options.cluster_label
            counters = traffic.Traffic(
                api, label, self._default_scope, self._recipients, self._within()
            )
            for found in counters.read(self._start, self._end):
                yield {key: found[whole(key)] for key in self._profiles if whole(key) in found}

    def _own_memory(self) -> Iterator[list[History]]:
        for start in range(self._start, self._end + 1, OWN_QUERY_SLICE):
            end = min(self._end, start + OWN_QUERY_SLICE - 1)
            yield self._build(self._own.replicas(start, end), start, end)

    def _discovered(self) -> Iterator[list[History]]:
        if self._part and self._part.pods:
            for cluster in self._part.pods:
                yield from self._read_cluster(*cluster)
            return
        label = self._options.cluster_label
        for name, dialects, counts in find_clusters(self._api, label, self._start, self._end):
            self._covered[name] = set(map(machines.pod_of, counts))
            if not self._part:
                yield from self._read_cluster(name, dialects, sizes_of(counts))
        yield from self._read_all(self._survey(docker.SELECTORS), self._containers)
        yield from self._read_all(self._survey([(machines.HOST_MEMORY, "")]), self._hosts)
        processes = self._survey([(machines.PROCESS_MEMORY, "")], "pod")
        uncovered = (
            row
            for row in processes
            if machines.pod_of(row) not in self._covered.get(self._cluster(row), ())
        )
        yield from self._read_all(uncovered, self._processes)

    def _read_cluster(
        self, name: str, dialects: tuple[Dialect, ...], sizes: dict[str, ShardSize]
    ) -> Iterator[list[History]]:
        for shard in plan(self._api, name, dialects, sizes, self._start, self._end):
            yield from self._read_pods(shard)

    def _survey(self, selectors: list[Selector], *labels: str) -> list[Row]:
        by = ", ".join([self._api.by_cluster(self._options.cluster_label), "namespace", *labels])
        return survey(self._api, selectors, by, self._start, self._end)

    def _read_all(self, counts: Iterable[Row], reader: Reader) -> Iterator[list[History]]:
        for name, rows in sorted(group(counts, self._cluster).items()):
            as_written = Dialect().where(in_cluster(self._api, self._options.cluster_label, name))
            for shard in plan(
                self._api, name, (as_written,), sizes_of(rows), self._start, self._end
            ):
                try:
                    yield from self._read(shard, reader)
                except QueryError as error:
                    self.failure = error

    def _read(self, shard: Shard, reader: Reader) -> Iterator[list[History]]:
        halves = shard.halves()
        try:
            if not (halves and shard.is_crowded):
                yield self._build(reader(shard), shard.start, shard.end)
                return
        except TooMuchError:
            if not halves:
                raise
        for half in halves:
            yield from self._read(half, reader)

    def _cluster(self, row: Row) -> str:
        return row.label(self._options.cluster_label)

    def _scope(self, shard: Shard) -> str:
        return shard.cluster or self._default_scope

    def _read_pods(self, shard: Shard) -> list[list[History]]:
        """Annotations wait for the whole shard, whose halves may each hold some of a rollout."""
        annotations, batches = Annotations(shard), []

        def read(part: Shard) -> Iterable[Replica]:
            return annotations.note(pods.Pods(part, self._scope(part), self._options).replicas())

        try:
            for batch in self._read(shard, read):
                batches.append(batch)
        except QueryError as error:
            self.failure = error
        else:
            annotations.add_to([history for batch in batches for history in batch])
        return batches

    def _containers(self, shard: Shard) -> Iterable[Replica]:
        return docker.read_containers(shard, self._scope(shard), self._options)

    def _hosts(self, shard: Shard) -> Iterable[Replica]:
        has_pods = shard.cluster in self._covered
        return machines.read_hosts(shard, self._scope(shard), self._options, has_pods=has_pods)

    def _processes(self, shard: Shard) -> Iterable[Replica]:
        covered = self._covered.get(shard.cluster, set())
        return machines.read_processes(shard, self._scope(shard), self._options, covered)
