"""Finds each cluster's pods, and the dialects in which the server holds them."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from lowtide.sources.pod_names import guess_owner
from lowtide.sources.prometheus import cadvisor
from lowtide.sources.prometheus.api import Api
from lowtide.sources.prometheus.dialects import (
    CADVISOR,
    K8S_CLUSTER,
    KUBE_STATE,
    KUBELETSTATS,
    OTEL_CLUSTER,
    Dialect,
)
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import (
    LOOK_BACK,
    any_of,
    by_pods,
    equals,
    in_cluster,
    selector,
)

_MARK = "lowtide_dialect"  # A label for the part of a query that a row answers.
_PLACE = ("namespace", "pod", "container")
_EXPORTABLE = (*_PLACE, "node")
_MEMORY = (*CADVISOR, *KUBELETSTATS)
_REQUESTS = 'kube_pod_container_resource_requests{resource="memory"}'
_LIMITS = 'kube_pod_container_resource_limits{resource="memory"}'
_RESTARTS = "kube_pod_container_status_restarts_total{}"
# Several, since a keep-list may have dropped any.
_STATE_SIGNS = (_REQUESTS, _LIMITS, _RESTARTS, "kube_pod_owner{}", "kube_pod_info{}")


class Cluster(NamedTuple):
    name: str
    dialects: tuple[Dialect, ...]  # Best first.
    counts: list[Row]  # The samples of each pod.


def find_clusters(api: Api, label: str, start: int, end: int) -> list[Cluster]:
    """Find every cluster that has pods, in at most two queries."""
    start -= LOOK_BACK
    rows = by_pods(lambda pods: api.over(partial(_count_samples, label, pods), start, end))
    if not rows:
        return []
    signs = api.over(partial(_find_state, api.by_cluster(label)), start, end)
    places = group(_without_copies(rows, label), lambda row: _cluster_of(row, label))
    clusters: dict[str, Cluster] = {}
    for (own, otel), found in sorted(places.items()):
        where = in_cluster(api, label, own)
        # With several clusters that only OpenTelemetry names, an unnamed series could be of any.
        names = [otel] + [""] * (sum(place[0] == own for place in places) == 1)
        of_state = ",".join([where, any_of(OTEL_CLUSTER, names)]) if otel else where
        marks = {
            row.label(_MARK)
            for row in signs
            if row.label(label) == own and (not otel or row.label(OTEL_CLUSTER) in names)
        }
        of_otel = where if own else f"{where},{equals(OTEL_CLUSTER, otel)}"
        memory = list(_memory_dialects(found, where, of_otel))
        dialects = (*(one for one, _ in memory), *(one.where(of_state) for one in _state(marks)))
        counts = [dialect.read(row) for dialect, same in memory for row in same]
        known = clusters.get(own or otel, Cluster(own or otel, (), []))
        clusters[known.name] = Cluster(known.name, known.dialects + dialects, known.counts + counts)
        api.warnings += _namesakes(known.name, found)
    return list(clusters.values())


def _count_samples(label: str, pods: str, window: str) -> str:
    def count(dialect: Dialect) -> str | None:
        own = [f"exported_{name}" for name in _PLACE] if dialect in CADVISOR else [OTEL_CLUSTER]
        by = ",".join([label, "project_id,location,namespace,pod", *own])
        return dialect.translate(
            " or ".join(
                f"sum by({by})(count_over_time({selector(*one, pods)}{window}))"
                for one in cadvisor.selectors(cadvisor.IN_PODS)
            )
        )

    return " or ".join(_marked(count(one), rank) for rank, one in enumerate(_MEMORY))


def _find_state(label: str, window: str) -> str:
    """Where kube-state-metrics is scraped as usual, this matches no series."""

    def count(selectors: Iterable[str]) -> str:
        by = f"{label},{OTEL_CLUSTER}"
        return " or ".join(f"count by({by})(last_over_time({one}{window}))" for one in selectors)

    parts = [
        _marked(KUBE_STATE.where(f'exported_{name}!=""').translate(count(_STATE_SIGNS)), name)
        for name in _EXPORTABLE
    ]
    parts += [
        _marked(one.translate(count([_REQUESTS, _LIMITS])), rank)
        for rank, one in enumerate(K8S_CLUSTER)
    ]
    return " or ".join([*parts, _marked(K8S_CLUSTER[0].translate(count([_RESTARTS])), "restarts")])


def _marked(query: str | None, mark: int | str) -> str:
    return f'label_replace({query},"{_MARK}","{mark}","","")'


def _dialect(row: Row) -> Dialect:
    return _MEMORY[int(row.label(_MARK))]


def _cluster_of(row: Row, label: str) -> tuple[str, str]:
    """A row's cluster label and, for OpenTelemetry series without one, k8s_cluster_name."""
    own = row.label(label)
    return own, "" if own or _dialect(row) in CADVISOR else row.label(OTEL_CLUSTER)


def _without_copies(rows: list[Row], label: str) -> list[Row]:
    """Drop an OpenTelemetry cluster that shares a pod with cAdvisor's unlabelled series."""
    named = [row for row in rows if _cluster_of(row, label)[1]]
    unnamed = {
        row.label("exported_pod", "pod") for row in rows if _cluster_of(row, label) == ("", "")
    }
    copies = {
        row.label(OTEL_CLUSTER)
        for row in named
        if (pod := row.label("k8s_pod_name")) in unnamed and guess_owner(pod).release
    }
    return [row for row in rows if _cluster_of(row, label)[1] not in copies]


def _memory_dialects(
    rows: list[Row], of_cadvisor: str, of_otel: str
) -> Iterator[tuple[Dialect, list[Row]]]:
    for rank, same in sorted(group(rows, lambda row: int(row.label(_MARK))).items()):
        if (dialect := _MEMORY[rank]) not in CADVISOR:
            yield dialect.where(of_otel), same
            continue
        exported = [name for name in _PLACE if any(f"exported_{name}" in x.labels for x in same)]
        parts = group(same, lambda row: any(f"exported_{x}" in row.labels for x in _PLACE))
        if renamed := parts.get(True, []):
            yield dialect.where(of_cadvisor).exporting(exported), renamed
        # A node's own cgroups have no pod, so they get that of the scrape's target.
        targets = {row.label("pod") for row in renamed if row.label("exported_pod")}
        if plain := [row for row in parts.get(False, ()) if row.label("pod") not in targets]:
            yield dialect.where(of_cadvisor).not_exporting(exported), plain


def _state(marks: set[str]) -> Iterator[Dialect]:
    if exported := marks.intersection(_EXPORTABLE):
        yield KUBE_STATE.exporting(exported)
    yield KUBE_STATE.not_exporting(exported)
    sized = [one for rank, one in enumerate(K8S_CLUSTER) if str(rank) in marks]
    yield from sized or K8S_CLUSTER[: "restarts" in marks]


def _namesakes(name: str, rows: list[Row]) -> list[str]:
    """Warn if one cluster name occurs in several Google projects or locations."""
    homes = {(row.label("project_id"), row.label("location")) for row in rows}
    if len(found := sorted("/".join(home) for home in homes if all(home))) < 2:
        return []
    return [
        f"Clusters named {name} in {found[0]} and {found[1]} are read as one. Set the cluster "
        "label to one that tells them apart, such as location or project_id."
    ]
