"""Turns what was scraped of each replica into its series, spans and releases."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from lowtide.sources.prometheus.copies import RUNTIME_LABELS, as_one_scrape
from lowtide.sources.prometheus.rows import LARGEST_VALUE, Row, merge
from lowtide.types import (
    MEASURES,
    NO_LIMIT,
    Event,
    History,
    Ints,
    Metric,
    Profile,
    Release,
    Series,
    Span,
    Stat,
    WorkloadKey,
)
from lowtide.units import MINUTE

START_JITTER = 2  # Seconds. Start times are worked out from the boot time, which wobbles.
SCRAPE_SKEW = 90  # Seconds by which two series that were both there may begin apart.
REPORT_LAG = 3 * MINUTE  # A change first seen this soon after a start came with that start.

Value = TypeVar("Value", int, str)
Changes = list[tuple[int, Value]]  # The end of the minute in which each value was first seen.


@dataclass
class Replica:
    key: WorkloadKey
    name: str
    profile: Profile
    rows: dict[Metric, list[Row]] = field(default_factory=dict)
    has_runtime_labels: bool = False
    starts: list[int] = field(default_factory=list)
    limits: Changes[int] = field(default_factory=list)
    requests: Changes[int] = field(default_factory=list)
    cpu_millicores: Changes[int] = field(default_factory=list)
    images: Changes[str] = field(default_factory=list)
    releases: Changes[str] = field(default_factory=list)
    nodes: Changes[str] = field(default_factory=list)
    released_at: int | None = None  # When the pod was made, if its release cannot have changed.
    created_at: int | None = None  # Of the pod.
    events: list[Event] = field(default_factory=list)


class _Run(NamedTuple):
    """The samples of one container, from its start to the start of the next of that name."""

    first: int
    last: int
    rows: dict[Metric, Row]
    image: str


def points(rows: Iterable[Row]) -> Changes[int]:
    return sorted(point for row in rows for point in row.points())


def limits(rows: Iterable[Row]) -> Changes[int]:
    return [(at, NO_LIMIT if size >= LARGEST_VALUE else size) for at, size in points(rows)]


def labelled(rows: Iterable[Row], *names: str) -> Changes[str]:
    """The changes of a fact that is kept in a label of a series whose value is 1."""
    seen = ((at, row.label(*names)) for row in rows for at, value in row.points() if value)
    return sorted(change for change in seen if change[1])


def distinct(rows: Iterable[Row]) -> list[int]:
    """The times that a series holds as its values."""
    return sorted({value for row in rows for value in row.values.tolist() if value})


def value_at(changes: Changes[Value], time: int) -> Value | None:
    """The first value stands in for the time before it was scraped."""
    index = bisect_right(changes, time, key=lambda change: change[0])
    return changes[max(0, index - 1)][1] if changes else None


def build_histories(replicas: Iterable[Replica], start: int, end: int) -> list[History]:
    histories: dict[WorkloadKey, History] = {}
    for replica in replicas:
        history = histories.setdefault(replica.key, History(replica.key, profile=replica.profile))
        if runs := _runs(replica):
            _add_samples(history, replica, runs, start, end)
        history.events += [event for event in replica.events if start <= event.at <= end]
        # One pod that kube-state-metrics has yet to describe says nothing of what it can show.
        if len(replica.profile.blind_spots or ()) < len(history.profile.blind_spots or ()):
            history.profile = replica.profile
    for history in histories.values():
        oldest_last = sorted(history.releases, key=lambda release: -release.at)
        history.releases = list({release.key: release for release in oldest_last}.values())
    return [history for history in histories.values() if history.series or history.events]


def _add_samples(
    history: History, replica: Replica, runs: list[_Run], start: int, end: int
) -> None:
    measured = []
    for metric in replica.rows:
        pieces = [run.rows[metric] for run in runs if metric in run.rows]
        if pieces and len((row := merge(pieces).between(start, end)).times):
            stat = Stat.POINT if metric in MEASURES else Stat.MEAN
            history.series.append(Series(replica.name, metric, row.times, row.values, stat))
            measured += [row.times] if metric in MEASURES else []
    if measured:
        _add_spans(history, replica, runs, np.unique(np.concatenate(measured)))


def _runs(replica: Replica) -> list[_Run]:
    """cAdvisor goes on reporting a dead container, so each is cut off where the next begins."""
    containers: dict[str, dict[Metric, list[Row]]] = {}
    usage = as_one_scrape(replica.rows) if replica.has_runtime_labels else replica.rows
    for metric, rows in usage.items():
        for row in rows:
            identity = row.label(*RUNTIME_LABELS) if replica.has_runtime_labels else ""
            containers.setdefault(identity, {}).setdefault(metric, []).append(row)
    runs = [run for rows in containers.values() if (run := _run(rows, replica))]
    # Of two that were both there from the beginning, the one that lasts is the newer.
    beginning = min((run.first for run in runs), default=0) + SCRAPE_SKEW
    runs.sort(key=lambda run: (max(run.first, beginning), run.last, run.first))
    for index, (old, new) in enumerate(pairwise(runs.copy())):
        takeover = max((at for at in replica.starts if old.first < at <= new.first), default=None)
        runs[index] = old._replace(last=min(old.last, (takeover or new.first) - 1))
    # Rates outlive their series too.
    return [
        run._replace(rows={m: row.between(run.first, run.last) for m, row in run.rows.items()})
        for run in runs
        if run.first <= run.last
    ]


def _run(copies: dict[Metric, list[Row]], replica: Replica) -> _Run | None:
    rows = {metric: merge(same) for metric, same in copies.items()}
    scraped = [row for metric, row in rows.items() if metric in MEASURES and metric != Metric.CACHE]
    if not scraped:
        return None
    first = min(int(row.times[0]) for row in scraped)
    last = max(int(row.times[-1]) for row in scraped)
    return _Run(first, last, rows, scraped[0].label("image") if replica.has_runtime_labels else "")


def _starts(replica: Replica, runs: list[_Run]) -> list[int]:
    """The reported starts, and the first sample of each new container that has none."""
    reported = sorted(replica.starts)
    starts = reported[:1] + [at for before, at in pairwise(reported) if at - before > START_JITTER]
    for old, new in pairwise(runs):
        unreported = not any(old.first < at <= new.first + START_JITTER for at in starts)
        if unreported and new.first - old.first > START_JITTER:
            starts.append(new.first)
    return sorted(starts)


def _settle(changes: Changes[Value], starts: list[int]) -> Changes[Value]:
    """Move each change to the start that brought it, or else to the beginning of its minute."""
    settled: Changes[Value] = []
    for seen, value in changes:
        if not settled or settled[-1][1] != value:
            latest = starts[: bisect_right(starts, seen)][-1:]
            at = latest[0] if latest and seen - latest[0] <= REPORT_LAG else seen - MINUTE + 1
            settled.append((max(at, settled[-1][0]) if settled else at, value))
    return settled


def _add_spans(history: History, replica: Replica, runs: list[_Run], times: Ints) -> None:
    starts = _starts(replica, runs)
    sizes = [
        _settle(one, starts) for one in (replica.limits, replica.requests, replica.cpu_millicores)
    ]
    images, releases = _settle(replica.images, starts), _settle(replica.releases, starts)
    nodes = _settle(replica.nodes, starts)
    run_images = [(run.first, run.image) for run in runs]
    changed = [at for changes in sizes for at, _ in changes[1:]]
    changed += [at for at, _ in images[1:] + releases[1:] + nodes[1:]]
    edges = sorted({0, len(times), *times.searchsorted([*starts, *changed]).tolist()})
    for first, after in pairwise(edges):
        start, end = int(times[first]), int(times[after - 1])
        limit, request, cpu = (value_at(changes, start) for changes in sizes)
        started_at = starts[index - 1] if (index := bisect_right(starts, start)) else None
        declared, running = value_at(images, start), value_at(run_images, start)
        # The image that cAdvisor names keeps its spelling while kube-state-metrics is away.
        key = value_at(releases, start) or running or declared
        said = (limit, request, cpu, started_at, key, value_at(nodes, start))
        history.spans.append(Span(replica.name, start, end, *said))
        if key:
            at, image = replica.released_at or started_at or start, declared or running or None
            history.releases.append(
                Release(key, at, image, limit_bytes=limit, request_bytes=request)
            )
