"""Turns samples into stretches of time, so that sums do not depend on when each was scraped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.lives import SHORTEST_GAP, sampling_interval
from lowtide.analysis.model.samples import MetricSamples
from lowtide.store.buckets import Buckets
from lowtide.totals.blocks import FINEST, FINEST_KEPT, LENGTH
from lowtide.types import JOB_KINDS, History, Ints, Span
from lowtide.units import HOUR, MINUTE

ONE_SIZE_KINDS = ("ContainerApp", "Dyno")  # What is allocated is both request and limit.
_NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])


class Readings(NamedTuple):
    """Each holds from `start` to just before `end`. They are in order of replica and time."""

    replica: Ints
    start: Ints
    end: Ints
    used: Ints
    requested: Ints  # 0 where there is none, or it is unknown.


def usual_interval(series: MetricSamples, kind: str) -> int:
    if kind in JOB_KINDS or series.counts.max() > 1:
        return max(sampling_interval(series), 1)
    # Samples so far apart that each is of another replica.
    starts: Ints = np.unique(series.starts)
    apart = np.diff(starts)
    return int(np.median(apart[apart >= MINUTE])) if (apart >= MINUTE).any() else MINUTE


def of_samples(history: History, series: MetricSamples) -> tuple[Readings, int]:
    """Turn samples into readings, and return the newest scrape interval too.

    A sample lasts until the next one, or for one interval if a gap follows.
    """
    usual, spans = usual_interval(series, history.key.kind), history.spans_by_replica()
    firsts, lasts = series.starts, series.ends
    oldest, latest, latest_start = firsts.min(), lasts.max(), firsts.max()
    tail = series[lasts.argmax()].times[-len(_NEIGHBOURS) :]
    newest = int(_seconds_held(np.zeros_like(tail), tail, usual)[-1])
    until = int(latest) + min(newest, MINUTE)
    # Replicas are scraped in turn, so all of the first and the last round reach the edge.
    # So does one that missed the last, unless another has taken its place.
    may_run = (latest - lasts <= max(1.5 * newest, MINUTE)) & (lasts >= latest_start)
    is_service = history.key.kind not in JOB_KINDS
    runs_to_end = is_service & ((latest - lasts < newest) | may_run)
    runs_from_start = is_service & (firsts < oldest + min(newest, SHORTEST_GAP))
    parts = []
    for own, edges, times, used in series.batches:
        replica = np.arange(own.stop - own.start).repeat(np.diff(edges))
        start, end = times.copy(), np.minimum(times + _seconds_held(replica, times, usual), until)
        end[edges[1:][runs_to_end[own]] - 1] = until
        start[edges[:-1][runs_from_start[own]]] = oldest
        requested = _requests(history.key.kind, spans, series.replicas[own], replica, times)
        parts.append(_shortened(Readings(replica + own.start, start, end, used, requested), until))
    return Readings(*map(np.concatenate, zip(*parts, strict=True))), newest


def _seconds_held(replica: Ints, times: Ints, usual: int) -> Ints:
    is_last = np.diff(replica, append=-1) != 0
    apart = np.where(is_last, 0, np.diff(times, append=0))
    # The interval is that of the samples around, since an hourly import may precede live polls.
    doubtful = np.flatnonzero(is_last | (apart > SHORTEST_GAP))
    wanted = doubtful[:, None] + _NEIGHBOURS
    around = wanted.clip(0, len(times) - 1)
    is_own = (replica[around] == replica[doubtful, None]) & (around == wanted)
    nearby = np.sort(np.where(is_own, apart[around], 0), axis=1)
    count = (nearby > 0).sum(axis=1)
    interval = np.where(count > 1, nearby[np.arange(len(doubtful)), -1 - count // 2], usual)
    is_gap = is_last[doubtful] | (apart[doubtful] > 3 * interval)
    apart[doubtful[is_gap]] = interval[is_gap]
    return apart


def _shortened(readings: Readings, until: int) -> Readings:
    """Merge readings that lie within one stored interval, which makes all later sums quick."""
    replica, start, end, used, requested = readings
    is_recent = start >= until - FINEST_KEPT - LENGTH * FINEST - HOUR
    boundary = np.where(is_recent, start // FINEST * FINEST + FINEST, start // HOUR * HOUR + HOUR)
    # A replica's last one stays as it is, since it is also its latest.
    goes_on = (end[:-1] == start[1:]) & (replica[:-1] == replica[1:])
    joins = goes_on & np.append(goes_on[1:], False) & (end[1:] <= boundary[:-1])
    firsts = np.flatnonzero(np.append(True, ~joins | (requested[:-1] != requested[1:])))
    ends = end[np.append(firsts[1:], 0) - 1]
    means = np.add.reduceat(used * (end - start).astype(float), firsts) / (ends - start[firsts])
    return Readings(
        replica[firsts], start[firsts], ends, means.round().astype(np.int64), requested[firsts]
    )


def of_rollups(history: History, hourly: Buckets, interval: int | None) -> Readings:
    """Make readings for days with no raw samples.

    A replica's first and last hours count in part.
    """
    hourly = hourly.where(hourly.total > 0)
    apart: Ints = np.diff(hourly.cells, append=0)
    if interval is None:
        own = apart[np.diff(hourly.replica, append=-1) == 0]
        usual = int(np.median(own)) if len(own) else HOUR
        is_job = history.key.kind in JOB_KINDS
        interval = MINUTE if is_job else usual // int(hourly.count.max(initial=1))
    goes_on = apart == HOUR
    went_before = np.roll(goes_on, 1)
    seconds = np.minimum(hourly.count * interval, max(HOUR, interval))
    seconds = np.where(goes_on & went_before, HOUR, seconds)
    seconds = np.where(apart > 0, np.minimum(seconds, apart), seconds)
    start = np.where(goes_on, hourly.times + HOUR - seconds, hourly.times)
    spans, ends = history.spans_by_replica(), hourly.times + HOUR - 1
    requested = _requests(history.key.kind, spans, hourly.names, hourly.replica, ends)
    return Readings(hourly.replica, start, start + seconds, hourly.means, requested)


def _requests(
    kind: str, by_replica: dict[str, list[Span]], names: Sequence[str], replica: Ints, times: Ints
) -> Ints:
    def request(span: Span) -> int:
        return span.request_bytes or (kind in ONE_SIZE_KINDS and span.limit_bytes) or 0

    cells, sizes = [], []
    for index, name in enumerate(names):
        spans = by_replica.get(name, [])
        starts = [span.start for span in spans]
        if spans:  # A new pod's sizes are often scraped a little after its memory.
            starts[0] = max(starts[0] - SHORTEST_GAP, 0)
        cells += [(index << 33) + start for start in (0, *starts)]
        sizes += [0, *map(request, spans)]
    firsts = np.searchsorted((replica << 33) + times, cells)
    return np.repeat(np.array(sizes, np.int64), np.diff(firsts, append=len(times)))
