"""`at_cap`: replicas stay close to their limit."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.lives import Life, sampling_interval
from lowtide.analysis.model.measures import cache_free_levels
from lowtide.analysis.robust import median, runs
from lowtide.analysis.scales import NEAR_LIMIT, PASSING, SETTLED
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import Event, Metric, Series, limits_at
from lowtide.units import DAY, HOUR, MINUTE, format_bytes, format_duration, how_often, plural

LONGEST_DIP = 20 * MINUTE  # A collection or a quick restart does not end a stay.
CACHE_BELOW = 0.75  # With RSS under this share of the working set, the rest is page cache.
KILL_FALL = 0.2  # A fall of this share from near the limit looks like a worker that was killed.


@dataclass(frozen=True, slots=True)
class _Stay:
    """One life's time at the cap."""

    start: int
    end: int
    replica: str
    level: float
    limit: int
    in_passing: bool  # The stay was only the last hours before a restart.


@dataclass(slots=True)
class _Plateau:
    start: int
    end: int
    seconds: int = 0  # For which at least one replica was at the cap.
    stays: list[_Stay] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class CapContext:
    """What else is known of the workload, to judge a plateau by."""

    rss: dict[str, Series]
    kills: list[Event]
    deploys: list[int]
    fixes: list[int]  # The times of steps down.
    leaks: list[DetectedFinding]


def find_plateaus(
    lives: list[Life], measure: Metric, thresholds: Thresholds, context: CapContext
) -> list[DetectedFinding]:
    interval, newest = sampling_interval(lives), max(life.end for life in lives)
    stays = [stay for life in lives for stay in _stays(life, thresholds, interval, newest)]
    stays = [stay for stay in stays if not _is_cache(stay, context.rss.get(stay.replica))]
    stays = [stay for stay in stays if not _is_only_leak(stay, context.leaks)]
    plateaus: list[_Plateau] = []
    for stay in sorted(stays, key=lambda stay: (stay.start, stay.end, stay.level)):
        if not plateaus or not _lasts_until(plateaus[-1], stay.start, lives, context.fixes):
            plateaus.append(_Plateau(stay.start, stay.start))
        plateau = plateaus[-1]
        plateau.seconds += max(0, stay.end - max(stay.start, plateau.end))
        plateau.end = max(plateau.end, stay.end)
        plateau.stays.append(stay)
    return [_describe(one, one is plateaus[-1], lives, measure, context) for one in plateaus]


def is_full_of_cache(history: Indexed, thresholds: Thresholds) -> bool:
    """Whether the newest reading is at the cap only through page cache."""
    if not (sets := history.samples(Metric.WORKING_SET)):
        return False
    last = (sets[number] for number in np.flatnonzero(sets.ends == sets.ends.max()).tolist())
    newest = max(last, key=lambda one: one.values[-1])
    spans = history.spans_by_replica().get(newest.replica, [])
    cap = limits_at(spans, newest.times[-1:])[0] * (thresholds.cap_percent / 100)
    if not 0 < cap <= newest.values[-1]:
        return False
    rss = cache_free_levels(history, Metric.WORKING_SET).get(newest.replica)
    return bool(rss and rss.values[-1] < CACHE_BELOW * newest.values[-1])


def _stays(life: Life, thresholds: Thresholds, interval: int, newest: int) -> Iterator[_Stay]:
    capped = np.flatnonzero(
        (life.values >= life.limits * (thresholds.cap_percent / 100)) & (life.limits > 0)
    )
    if len(capped) < 2:
        return
    times = life.times[capped]
    for run in runs(times, max(LONGEST_DIP, 1.5 * interval)):
        start, end, own = int(times[run.start]), int(times[run.stop - 1]), capped[run]
        long_enough = end - start + interval >= thresholds.cap_minutes * MINUTE and len(own) > 1
        if long_enough and 2 * len(own) > own[-1] - own[0] + 1:  # Fewer are spikes.
            limit = int(life.limits[own[-1]])
            level = median(life.values[own] / life.limits[own]) * limit
            in_passing = end == life.end < newest - interval and end - start < min(
                SETTLED, (end - life.start) / 4
            )
            yield _Stay(start, end, life.replica, level, limit, in_passing)


def _is_only_leak(stay: _Stay, leaks: list[DetectedFinding]) -> bool:
    """Growth that ends in a restart is no plateau."""
    return stay.in_passing and any(leak.start <= stay.start <= leak.end + DAY for leak in leaks)


def _is_cache(stay: _Stay, rss: Series | None) -> bool:
    if rss is None:
        return False
    during = rss.values[slice(*np.searchsorted(rss.times, (stay.start, stay.end + 1)))]
    return median(during) < CACHE_BELOW * stay.level


def _lasts_until(plateau: _Plateau, time: int, lives: list[Life], fixes: list[int]) -> bool:
    """Whether no evidence between the plateau's end and `time` shows that it is over."""
    if time <= plateau.end:
        return True
    if bisect_left(fixes, time) > bisect_left(fixes, plateau.end - LONGEST_DIP):
        return False
    if time - plateau.end <= DAY:  # A cap that is reached every day is one plateau.
        return True
    seen: set[int] = set()
    for life in lives:
        if life.end > plateau.end and life.first_seen < time:
            between = life.times[slice(*np.searchsorted(life.times, (plateau.end, time)))]
            watched = np.minimum(np.diff(between), 2 * HOUR).sum()  # A gap shows nothing.
            if watched > (PASSING if life.first_seen >= plateau.end - DAY else DAY):
                return False
            seen.update(np.unique(between // HOUR).tolist())
    return len(seen) * HOUR <= 2 * PASSING  # However many deploys come between.


def _suspected_kills(plateau: _Plateau, lives: list[Life], deploys: list[int]) -> int:
    """Sharp falls from the limit: a worker or a whole replica was probably killed."""
    count, replicas = 0, {stay.replica for stay in plateau.stays}
    previous: dict[str, Life] = {}
    for life in (life for life in lives if life.replica in replicas):
        earlier = previous.get(life.replica, life)
        previous[life.replica] = life
        before = np.append(earlier.values[-1] * (earlier is not life), life.values[:-1])
        fell = (before >= NEAR_LIMIT * life.limits) & (life.values <= (1 - KILL_FALL) * before)
        for time in life.times[fell & (life.limits > 0)].tolist():
            at_deploy = bisect_right(deploys, time) > bisect_left(deploys, time - LONGEST_DIP)
            count += plateau.start < time <= plateau.end + LONGEST_DIP and not at_deploy
    return count


def _describe(
    plateau: _Plateau, is_last: bool, lives: list[Life], measure: Metric, context: CapContext
) -> DetectedFinding:
    start, end, limit = plateau.start, plateau.end, plateau.stays[-1].limit
    lengths = [stay.end - stay.start for stay in plateau.stays]
    share = float(np.average([stay.level / stay.limit for stay in plateau.stays], weights=lengths))
    until = min([end + LONGEST_DIP, *(fix for fix in context.fixes if fix >= end)])
    kills = sum(start <= kill.at <= until for kill in context.kills)
    suspected = 0 if kills else _suspected_kills(plateau, lives, context.deploys)
    evidence = {
        "percent_of_limit": round(100 * share, 1),
        "limit_bytes": limit,
        "seconds_at_cap": plateau.seconds,
        "replicas": len({stay.replica for stay in plateau.stays}),
        "kills": kills,
        "suspected_kills": suspected,
        "line": [[start, round(share * limit)], [end, round(share * limit)]],
    }
    if kills or suspected:
        next_step = "Raise the limit or run fewer workers now, then find what holds the memory."
    elif measure is Metric.WORKING_SET and not context.rss:
        next_step = (
            "Without RSS the cause is unknown: rule out page cache before raising the limit."
        )
    else:
        next_step = "One burst could get it killed: raise the limit, or find what holds the memory."
    newest = max(lives, key=lambda life: life.end)
    same_room = 0 < newest.limits[-1] <= limit
    return DetectedFinding(
        kind=FindingKind.AT_CAP,
        start=start,
        end=end,
        replica=None,
        delta_bytes=None,
        measure=measure,
        severity=Severity.URGENT if kills or suspected else Severity.WARNING,
        ongoing=bool(is_last and same_room)
        and _lasts_until(plateau, newest.end, lives, context.fixes),
        sentence=plateau_sentence(evidence, end - start),
        next_step=next_step,
        evidence=evidence,
    )


def plateau_sentence(evidence: dict[str, Any], length: int) -> str:
    limit, seconds = format_bytes(evidence["limit_bytes"]), evidence["seconds_at_cap"]
    sentence = f"At {evidence['percent_of_limit']:.0f}% of its {limit} limit for "
    if 2 * seconds < length:
        sentence += f"{format_duration(seconds)} in all, over "
    sentence += format_duration(length if length < 2 * DAY else length // DAY * DAY)
    if kills := evidence["kills"]:
        sentence += f"; killed {how_often(kills)}"
    elif suspected := evidence["suspected_kills"]:
        sentence += f"; {plural(suspected, 'suspected OOM kill')}"
    return f"{sentence}."
