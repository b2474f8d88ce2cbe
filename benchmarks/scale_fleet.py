"""The fleet of the scale benchmarks: 200 workloads of five replicas, and two of short jobs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lowtide.types import (
    History,
    Ints,
    Metric,
    Platform,
    Profile,
    Release,
    Series,
    Span,
    WorkloadKey,
)
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE, WEEK

WORKLOADS, JOBS, REPLICAS, DAYS = 200, 2, 5, 30
JOB_EVERY, JOB_MINUTES = 6 * MINUTE, 10  # Two such workloads start 20 jobs an hour.
METRICS = (Metric.WORKING_SET, Metric.RSS, Metric.CPU)
PAGE = 4096


class Rollout(NamedTuple):
    release: str
    born: int
    until: int
    replicas: int


def key_of(number: int) -> WorkloadKey:
    kind = "Deployment" if number < WORKLOADS else "CronJob"
    return WorkloadKey("cluster-0", f"team-{number % 20}", kind, f"service-{number}", "app")


def history_of(number: int, end: int, replicas: int = REPLICAS) -> History:
    """Thirty days of one-minute samples. A tenth deploy daily, and the rest every two weeks."""
    if number >= WORKLOADS:
        starts = range(end - DAYS * DAY, end, JOB_EVERY)
        runs = (Rollout("job", born, min(born + JOB_MINUTES * MINUTE, end), 1) for born in starts)
        return build_history(key_of(number), number, end, runs)
    period = DAY if number % 10 == 0 else 2 * WEEK
    first = end - DAYS * DAY - number * 97 * MINUTE % period
    return build_history(key_of(number), number, end, rollouts_every(period, first, end, replicas))


def rollouts_every(period: int, first: int, end: int, replicas: int) -> Iterator[Rollout]:
    for born in range(first, end, period):
        yield Rollout(f"{born:x}", born, min(born + period, end), replicas)


def build_history(
    key: WorkloadKey,
    seed: int,
    end: int,
    rollouts: Iterable[Rollout],
    seconds: int = DAYS * DAY,
    interval: int = MINUTE,
) -> History:
    """The `seconds` up to `end`. A tenth sit at their limit, so that there are findings to show."""
    rng = np.random.default_rng(seed)
    history = History(key, profile=Profile(Platform.KUBERNETES, key.namespace))
    level = rng.uniform(150, 900) * MIB
    limit = int(1.06 * level) + 24 * MIB if seed % 10 == 5 else 2 * GIB
    if seconds < DAYS * DAY:  # A part of a longer history has noise of its own.
        rng = np.random.default_rng((seed, end))
    for release, born, until, count in rollouts:
        times = np.arange(max(born, end - seconds) + interval, until + 1, interval)
        for index in range(count if len(times) else 0):
            replica = f"{key.name}-{born:x}-{index}"
            rss = _memory(rng, level, times, born)
            cpu = rng.gamma(8, 25, len(times)).astype(np.int64) * 1000
            for metric, values in zip(METRICS, (rss + 20 * MIB, rss, cpu), strict=True):
                history.series.append(Series(replica, metric, times, values))
            held = (int(times[0]), int(times[-1]))
            history.spans.append(Span(replica, *held, limit, limit // 2, 500, born, release))
        if not history.releases or history.releases[-1].key != release:
            history.releases.append(Release(release, born, f"service:{release}"))
    return history


def polled(history: History, start: int, end: int) -> History:
    """What a poll gives of the time after `start`, up to `end`."""
    part = history.between(start + 1, end)
    part.spans = [
        span._replace(start=max(span.start, start + 1), end=min(span.end, end))
        for span in part.spans
        if span.end > start
    ]
    running = {span.release for span in part.spans}
    part.releases = [one for one in history.releases if one.key in running]
    return part


def _memory(rng: np.random.Generator, level: float, times: Ints, born: int) -> Ints:
    """Warm-up, a daily cycle and a page-aligned walk that keeps returning to them."""
    warm = 1 - 0.4 * np.exp((born - times) / HOUR)
    cycle = 1 + 0.05 * np.sin(times * (2 * np.pi / DAY))
    steps = np.cumsum(rng.normal(0, 40 * PAGE, len(times) + 120))
    pages: Ints = ((level * warm * cycle + steps[120:] - steps[:-120]) // PAGE).astype(np.int64)
    return pages * PAGE
