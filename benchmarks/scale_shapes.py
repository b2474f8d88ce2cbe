"""The workloads that cost the most, which the scale benchmark adds to its plain services."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.scale_fleet import DAYS, PAGE, REPLICAS, Rollout, build_history, rollouts_every
from lowtide.types import History, Metric, Runtime, Series, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE, WEEK

PREVIEWS, RUNTIMES = 20, 10
DAEMON_SET_REPLICAS, DAEMON_SET_SECONDS = 2000, 15


def cron_job(end: int) -> History:
    """It starts every minute, and each run is seen twice."""
    starts = range(end - DAYS * DAY, end, MINUTE)
    runs = (Rollout("job", born, min(born + 2 * MINUTE, end), 1) for born in starts)
    return build_history(_key("CronJob", "every-minute"), 1001, end, runs)


def frequent_deploys(end: int) -> History:
    rollouts = rollouts_every(DAY // 50, end - DAYS * DAY, end, REPLICAS)
    return build_history(_key("Deployment", "fifty-deploys"), 1002, end, rollouts)


def preview(number: int, end: int) -> History:
    """A pull request's environment, deployed a few times and gone within three days."""
    born = end - (number + 1) * DAYS * DAY // PREVIEWS
    gone = min(born + (number % 3 + 1) * DAY, end)
    key = _key("Deployment", "web")._replace(namespace=f"preview-{number}")
    return build_history(key, 1100 + 10 * number, end, rollouts_every(8 * HOUR, born, gone, 1))


def with_runtime(number: int, end: int) -> History:
    """A JVM or a Go service that exports its heap, with garbage collected every 20 minutes."""
    rollouts = rollouts_every(2 * WEEK, end - DAYS * DAY - number * DAY, end, REPLICAS)
    key = _key("Deployment", f"runtime-{number}")
    history = build_history(key, 1400 + 10 * number, end, rollouts)
    is_jvm, rng = number % 2 == 0, np.random.default_rng(number)
    history.profile = replace(history.profile, runtime=Runtime.JVM if is_jvm else Runtime.GO)
    for rss in list(history.levels(Metric.RSS).values()):
        minutes = rss.times // MINUTE + rng.integers(20)
        committed = np.maximum.accumulate(rss.values * 6 // 10) // (8 * MIB) * (8 * MIB)
        left = np.median(committed) * rng.normal(0.4, 0.005, len(minutes) // 20 + 2)
        live = left[(minutes - minutes[0] // 20 * 20) // 20].astype(np.int64)
        inside = {
            Metric.HEAP_USED: live + (committed - live) * (minutes % 20) // 24,
            Metric.HEAP_LIVE: live,
            Metric.HEAP_COMMITTED: committed,
            Metric.NON_HEAP: rss.values // 8 // MIB * MIB,
            Metric.THREADS: 40 + rng.poisson(4, len(minutes)),
        }
        if is_jvm:
            inside[Metric.HEAP_MAX] = np.full(len(minutes), GIB)
            inside[Metric.BUFFERS] = 4 * MIB + rng.poisson(9, len(minutes)) * PAGE
        history.series += [Series(rss.replica, name, rss.times, inside[name]) for name in inside]
    return history


def daemon_set(start: int, end: int, replicas: int = DAEMON_SET_REPLICAS) -> Iterator[History]:
    """A quarter of an hour at a time, since a day of it is 35 million samples."""
    key, rollout = _key("DaemonSet", "node-agent"), Rollout("agent", start - WEEK, end, replicas)
    for first in range(start, end, 15 * MINUTE):
        seconds = min(15 * MINUTE, end - first)
        part = [rollout._replace(until=first + seconds)]
        yield build_history(key, 1003, first + seconds, part, seconds, DAEMON_SET_SECONDS)


SHAPES: list[Callable[[int], History]] = [
    cron_job,
    frequent_deploys,
    *(partial(preview, number) for number in range(PREVIEWS)),
    *(partial(with_runtime, number) for number in range(RUNTIMES)),
]


def _key(kind: str, name: str) -> WorkloadKey:
    return WorkloadKey("cluster-0", "platform", kind, name, "app")
