"""Puts one app's metrics, revisions and kills together."""

from collections.abc import Iterable, Mapping

import numpy as np

from lowtide.sources.azure.apps import App, Revision, Size
from lowtide.sources.azure.replies import AppMetrics
from lowtide.sources.azure.restarts import restart_times
from lowtide.types import Event, EventKind, History, Ints, Metric, Series, Span, WorkloadKey
from lowtide.units import MINUTE

COUNTED_SECONDS = 3 * MINUTE  # RestartCount rises within this long of the logged end.


def measured_history(key: WorkloadKey, metrics: AppMetrics, start: int, end: int) -> History:
    """Keep only the minutes that have a memory sample: Azure pads the others with zeros."""
    alive = {replica: one.times for replica, one in metrics.memory.items()}
    if alive:
        alive[""] = np.concatenate(list(alive.values()))
    series = [_only_at(one, alive[one.replica]) for one in metrics.series if one.replica in alive]
    return History(key, series).between(start, end)


def spans(
    app: App, history: History, metrics: AppMetrics, revisions: Mapping[str, Revision]
) -> list[Span]:
    """A revision never changes, so a replica has one size. A purged revision's is unknown."""
    sizes = {app.latest_revision: app.latest_size} if app.settled_at else {}
    sizes |= {name: revision.size for name, revision in revisions.items()}
    found = []
    for replica, one in history.levels(Metric.WORKING_SET).items():
        name = metrics.revisions.get(replica)
        limit, cpu = sizes.get(name or "", Size())
        first, last = int(one.times[0]), int(one.times[-1])
        found.append(Span(replica, first, last, limit, limit, cpu, release=name))
    return found


def events(
    metrics: AppMetrics,
    replicas: Iterable[str],
    kills: Mapping[str, list[Event]],
    start: int,
    restarts_until: int,
) -> list[Event]:
    """The logged ends of this app's replicas, and the restarts that no log explains.

    Logs are matched by replica, since apps of one name may share a workspace.
    """
    memory = metrics.memory
    found = [kill for replica in replicas for kill in kills.get(replica, [])]
    for replica, counts in metrics.restart_counts.items():
        if not any(counts.values()):
            continue
        one = memory.get(replica)
        by_minute = dict(zip(one.times.tolist(), one.values.tolist(), strict=True)) if one else {}
        found += [
            Event(at, EventKind.RESTART, replica)
            for at in restart_times(counts, by_minute, start)
            if at <= restarts_until
            and all(abs(kill.at - at) > COUNTED_SECONDS for kill in kills.get(replica, []))
        ]
    return found


def _only_at(series: Series, times: Ints) -> Series:
    if np.array_equal(series.times, times):
        return series
    kept = np.isin(series.times, times)
    times, values = series.times[kept], series.values[kept]
    return Series(series.replica, series.metric, times, values, series.stat)
