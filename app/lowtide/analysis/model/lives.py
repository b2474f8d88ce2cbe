"""Splits replicas into lives, so that memory can be judged by process age."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np

from lowtide.analysis.model.indexed import indexed
from lowtide.analysis.model.releases import inferred_releases, reported_releases
from lowtide.analysis.model.restarts import infer_restarts
from lowtide.analysis.robust import median, runs
from lowtide.analysis.scales import MOST, WARM_UP
from lowtide.types import History, Ints, Metric, Series, Span, limits_at
from lowtide.units import LAST_TIME, MINUTE

LEAST_WARM_UP = 0.2  # Of the first sample: a smaller rise at first sight could be traffic.
SHORTEST_GAP = 15 * MINUTE  # A few missed scrapes are not a gap in the data.


class StartOrigin(StrEnum):
    """How the start of a life is known."""

    REPORTED = "reported"
    INFERRED = "inferred"
    UNKNOWN = "unknown"


@dataclass(slots=True, eq=False)  # Not frozen, which would triple the cost of making one.
class Life:
    replica: str
    times: Ints  # Never empty.
    values: Ints  # Above zero: a reading of zero is a missing reading.
    limits: Ints  # At each sample; 0 where there is none.
    started_at: int | None
    origin: StartOrigin
    release: int = 0  # Deploys are numbered in time order.
    release_key: str | None = None  # What the source calls it.
    first_seen: int = field(init=False)
    start: int = field(init=False)  # The start time or, where that is unknown, `first_seen`.
    end: int = field(init=False)

    def __post_init__(self) -> None:
        self.first_seen, self.end = self.times.item(0), self.times.item(-1)
        self.start = self.first_seen if self.started_at is None else self.started_at

    @property
    def limit(self) -> int:
        return self.limits.item(-1)

    @property
    def ages(self) -> Ints:
        """The age at each sample. Only a lower bound where the start is unknown."""
        return self.times - self.start


def split_lives(history: History, measure: Metric, mark: int | None = None) -> list[Life]:
    """Every life in the history, in order of start. For `mark`, see `infer_restarts`."""
    if not (levels := indexed(history).samples(measure).without_zeros()):
        return []
    spans = history.spans_by_replica()
    interval = sampling_interval(levels)
    slack = max(SHORTEST_GAP, 3 * interval)
    lives = [life for one in levels for life in _cut(one, spans.get(one.replica, []), mark)]
    if history.key.kind == "Container":
        restarts = {(event.replica, event.at + 1) for event in history.events}
        lives = [part for life in lives for part in _since_creation(life, restarts, slack, mark)]
    lives = _in_order(lives)
    if any(life.origin is StartOrigin.INFERRED for life in lives):
        lives = _date_fresh_starts(_undate_hidden_starts(lives, slack))

    starts, ends = [life.start for life in lives], [life.end for life in lives]
    keys = [_release_key(life, spans.get(life.replica, [])) for life in lives]
    if any(keys):
        numbers = reported_releases(starts, ends, keys)
    else:
        numbers = inferred_releases(np.array(starts), np.array(ends), interval).tolist()
    for life, number, key in zip(lives, numbers, keys, strict=True):
        life.release, life.release_key = number, key
    return lives


def deploy_times(lives: Sequence[Life]) -> list[int]:
    """When each release began, leaving out those that were running when the data begins."""
    begins = min((life.first_seen for life in lives), default=0)
    firsts = {life.release: life.start for life in reversed(lives)}
    return sorted(start for release, start in firsts.items() if release and start > begins)


def sampling_interval(series: Sequence[Series | Life]) -> int:
    """The usual seconds between samples."""
    some = series[:: len(series) // 50 + 1]
    strided = ((one.times, len(one.times) // 500 + 1) for one in some)
    gaps = np.concatenate([times[1::step] - times[:-1:step] for times, step in strided])
    return int(median(gaps)) if len(gaps) else MINUTE


def _in_order(lives: list[Life]) -> list[Life]:
    """Sort lives by start and end, and then by size, so that no result depends on their names."""
    when = attrgetter("start", "end")
    ordered = []
    for _, run in groupby(sorted(lives, key=when), when):
        same = list(run)
        ordered += sorted(same, key=lambda life: np.add.reduce(life.values)) if same[1:] else same
    return ordered


def _cut(series: Series, spans: list[Span], mark: int | None) -> Iterator[Life]:
    """One replica's lives. Restarts are inferred only before its first reported start."""
    times, values, limits = series.times, series.values, _limits(spans, series.times)
    if len(spans) == 1 and (start := spans[0].started_at) is not None and start <= times.item(0):
        yield Life(series.replica, times, values, limits, start, StartOrigin.REPORTED)
        return
    reported = sorted({span.started_at for span in spans if span.started_at is not None})
    cuts = dict(zip(np.searchsorted(times, reported).tolist(), reported, strict=True))
    unreported = slice(min(cuts, default=len(times)))
    inferred = infer_restarts(times[unreported], values[unreported], limits[unreported], mark)
    for first, last in pairwise(sorted({0, *inferred.tolist(), *cuts, len(times)})):
        yield Life(
            series.replica,
            times[first:last],
            values[first:last],
            limits[first:last],
            cuts.get(first, int(times[first])),
            StartOrigin.REPORTED if first in cuts else StartOrigin.INFERRED,
        )


def _since_creation(
    life: Life, restarts: set[tuple[str, int]], slack: int, mark: int | None
) -> list[Life]:
    """Docker's start time survives restarts. Unless one was seen then, it may hide others."""
    if life.origin is not StartOrigin.REPORTED or (life.replica, life.start) in restarts:
        return [life]
    inferred = infer_restarts(life.times, life.values, life.limits, mark).tolist()
    parts = [
        Life(
            life.replica,
            life.times[first:last],
            life.values[first:last],
            life.limits[first:last],
            int(life.times[first]),
            StartOrigin.INFERRED,
        )
        for first, last in pairwise(sorted({0, *inferred, len(life.times)}))
    ]
    if life.times[0] - life.start <= slack:
        parts[0] = replace(parts[0], started_at=life.start, origin=StartOrigin.REPORTED)
    return parts


def _limits(spans: list[Span], times: Ints) -> Ints:
    """Most replicas have one limit throughout, which then takes no memory."""
    is_mixed = len(spans) > 1 and len({span.limit_bytes for span in spans}) > 1
    if is_mixed or (spans and spans[0].start > times.item(0)):
        return limits_at(spans, times)
    return constant(spans[0].limit_bytes or 0 if spans else 0, len(times))


def constant(value: int, count: int) -> Ints:
    return _endless(value)[:count]


@lru_cache(maxsize=256)
def _endless(value: int) -> Ints:
    return np.broadcast_to(np.int64(value), LAST_TIME)  # No life has more than a sample a second.


def _undate_hidden_starts(lives: list[Life], slack: int) -> list[Life]:
    """A life that first shows as the data begins, or as it resumes, may be of any age."""
    watched = np.array(
        sorted(
            (life.times[run.start], life.times[run.stop - 1])
            for life in lives
            for run in runs(life.times, slack)
        )
    )
    unwatched = watched[1:, 0] - np.maximum.accumulate(watched[:-1, 1])
    resumes = watched[np.append(True, unwatched > slack), 0]
    firsts = np.array([life.first_seen for life in lives])
    hidden = firsts - resumes[np.searchsorted(resumes, firsts, side="right") - 1] <= slack / 3
    return [
        replace(life, started_at=None, origin=StartOrigin.UNKNOWN)
        if is_hidden and life.origin is StartOrigin.INFERRED
        else life
        for life, is_hidden in zip(lives, hidden, strict=True)
    ]


def _date_fresh_starts(lives: list[Life]) -> list[Life]:
    """Date the unknown starts of lives that begin as known lives do."""
    known = [life for life in lives if life.started_at == life.times[0]][:8]
    births = np.array([life.values[0] for life in known])
    # How far above the known lives' first samples one may lie, by the timing of the scrape.
    luck = median(np.array([np.ptp(life.values[:2]) + np.ptp(births) / 2 for life in known]))

    def is_fresh(life: Life) -> bool:
        if not _floor(life) > (1 + LEAST_WARM_UP) * life.values[0]:
            return False
        if life.values[0] <= (1 + LEAST_WARM_UP) * median(births):
            return bool(life.values[0] <= median(births) + luck)
        return _begins_cold(life) and (not known or any(map(_begins_cold, known)))

    return [
        replace(life, started_at=life.start, origin=StartOrigin.INFERRED)
        if life.started_at is None and is_fresh(life)
        else life
        for life in lives
    ]


def _floor(life: Life) -> float:
    """A life's 5th percentile after its first eighth, or 0 with too few samples."""
    some = life.values[:: len(life.values) // 200 + 1]
    return float(np.sort(some[len(some) // 8 :])[len(some) // 20]) if len(some) >= 8 else 0


def _begins_cold(life: Life) -> bool:
    """Whether a life looks newly started: it climbs steeply at once, and soon levels off."""
    reach, first = min(WARM_UP, (life.end - life.start) // 8), life.values[0]
    ages = np.array([reach // 4, reach])
    soon, warm = life.values[life.times.searchsorted(life.start + ages)] - first
    return bool(
        soon > (1 - MOST) * warm
        and min(warm, _floor(life) - first) > MOST * (median(life.values) - first) > 0
    )


def _release_key(life: Life, spans: list[Span]) -> str | None:
    for span in reversed(spans):
        if span.release and span.start <= life.end:
            return span.release
    return None
