"""Downsamples the history of a very large workload to fit in a worker's memory."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count

import numpy as np

from lowtide.fleet.models import Workload
from lowtide.store.buckets import Buckets
from lowtide.store.rows import ChunkRow
from lowtide.store.samples import Samples
from lowtide.store.sql import select
from lowtide.types import Ints, Metric, Series, Stat
from lowtide.units import DAY, HOUR

MAX_SAMPLES = 4_000_000  # 64 MB, which analysis then needs a few times over.
MAX_SERIES = 200_000  # Each takes as much memory as 30 samples. Frequent jobs reach this.
MAX_REPLICAS = 80_000
_SEEN = "AND last_seen >= %s AND first_seen <= %s"
_STEPS = (5, 15, 60, 120, 300, 600, 900, 1800, *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)))


def steps(
    workload: Workload,
    chunks: Sequence[ChunkRow],
    start: int,
    end: int,
    replicas: Collection[str] | None,
) -> Iterator[int]:
    """The intervals whose means and maxima should fit, the shortest first. 0 is raw samples."""
    samples = sum(
        row.samples * (min(row.end, end) - max(row.start, start) + 1) / (row.end - row.start + 1)
        for row in chunks
    )
    example = max(chunks, key=lambda row: row.samples).unpack(workload)
    if replicas is not None:
        samples *= sum(key[0] in replicas for key in example.keys) / max(len(example.keys), 1)
    if samples <= MAX_SAMPLES or not example:
        yield 0
    longest = max(example.series(), key=lambda one: len(one.times), default=None)
    interval = np.median(np.diff(longest.times)) if longest and len(longest.times) > 1 else HOUR
    # A source with separate means and maxima already has two samples for each time.
    each = 2 / len({key[2] for key in example.keys} or {Stat.POINT})
    for step in chain(_STEPS, count(DAY, DAY)):
        if step >= each * interval * samples / MAX_SAMPLES:
            yield step


def latest_start(workload: Workload, start: int, end: int, series_each: int) -> int:
    """Move `start` forward until few enough replicas remain, keeping at least the last hour."""
    most = min(MAX_SERIES // series_each, MAX_REPLICAS)
    rest = f"{_SEEN} ORDER BY last_seen DESC LIMIT 1 OFFSET {most}"
    left_out = select(workload, "store_replica", "last_seen", rest, start, end)
    last_hour = min(end, workload.last_seen or end) - HOUR
    return max([start, *(min(at + 1, last_hour) for (at,) in left_out)])


def first_times(workload: Workload, start: int, end: int) -> dict[str, int]:
    seen = select(workload, "store_replica", "name, first_seen", _SEEN, start, end)
    return {name: max(at, start) for name, at in seen}


def whole(slices: Iterable[Samples], room: int) -> list[Series] | None:
    """Join the slices unchanged, or return None if they have more than `room` samples."""
    parts = []
    for part in slices:
        if (room := room - len(part)) < 0:
            return None
        parts.append(part)
    return Samples.merge(parts[::-1]).series()


def thinned(
    metric: Metric,
    slices: Iterable[Buckets],
    latest: Samples,
    firsts: Mapping[str, int],
    step: int,
    room: int,
) -> list[Series] | None:
    """Return each interval's mean and maximum, or None if they exceed `room` samples.

    Each is dated to the interval's start, or the replica's first sample if later. The `latest`
    reading of each replica is appended, so that the history ends where the samples do.
    """
    means, maxima = [], []
    for part in slices:
        rows = part.where(part.count > 0).trimmed()
        if (room := room - 2 * len(rows)) < 0:
            return None
        born = np.array([firsts.get(name, 0) for name in rows.names], np.int64)[rows.replica]
        times = np.where(born < rows.times + step, np.maximum(rows.times, born), rows.times)
        means.append(_as_samples(rows, metric, times, rows.means))
        maxima.append(_as_samples(rows, metric, times, rows.high))
    last = Buckets.of_samples(latest).every(1)
    last = last.where((np.diff(last.replica, append=-1) != 0) & (last.count > 0))
    born = np.array([firsts.get(name, 0) for name in last.names], np.int64)[last.replica]
    last = last.where((last.times % step > 0) & (last.times > born)).trimmed()
    mean = Samples.merge([*means[::-1], _as_samples(last, metric, last.times, last.means)])
    high = Samples.merge([*maxima[::-1], _as_samples(last, metric, last.times, last.high)])
    keys = tuple((name, metric, Stat.MAX) for name, _, _ in mean.keys)
    return mean.series() + Samples(keys, mean.lengths, mean.times, high.values).series()


def _as_samples(rows: Buckets, metric: Metric, times: Ints, values: Ints) -> Samples:
    keys = tuple((name, metric, Stat.MEAN) for name in rows.names)
    return Samples(keys, np.bincount(rows.replica, minlength=len(keys)), times, values)
