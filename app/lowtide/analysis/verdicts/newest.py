"""Where each young replica stands now. An estimate is a mean over ages and replicas, in which a
climb of the last minutes, or one sick replica, is lost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lowtide.analysis.detectors.at_cap import CACHE_BELOW
from lowtide.analysis.model.lives import Life, sampling_interval
from lowtide.analysis.model.measures import best_measure, cache_free_levels
from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.model.samples import within
from lowtide.analysis.robust import median
from lowtide.analysis.scales import LITTLE, NEARLY_ALL, NOISE
from lowtide.types import CAP_MEASURES, Floats, History
from lowtide.units import HOUR, MINUTE

NEWEST = 2 * MINUTE  # More than one scrape, so that one low reading hides nothing.
HOLD = 10 * MINUTE  # What is over sooner may be a burst, or a collection that came late.


class Standing(NamedTuple):
    """One young replica's gap, in log memory, to the median baseline replica at the same age."""

    replica: str
    gap: float  # Of the newest samples.
    held: float  # The smallest gap over the last HOLD, measured from the baseline's peaks.
    is_above_most: bool  # Above the median baseline replica's peaks at about that age.
    is_above_all: bool


def standings(
    old: list[Life], new: list[Life], logs: Callable[[Life], Floats], by_load: float
) -> list[Standing]:
    """The standing of each running replica, highest first. `logs` gives a life's log memory."""
    curves = [(life.ages, logs(life)) for life in old]
    oldest, end = max(life.ages[-1] for life in old), max(life.end for life in new)
    running = end - NEWEST - sampling_interval(new)
    found = []
    for life in {life.replica: life for life in new if life.end >= running}.values():
        part = within(life.times, life.end - HOLD, life.end)
        ages, own = life.ages[part], logs(life)[part] - by_load
        age = min(ages[-1], oldest)
        peers = [curve for curve in curves if curve[0][-1] >= age - HOLD]
        usual = np.median([np.interp(ages, *curve) for curve in peers], axis=0)
        # Two sawteeth are seldom in step, and a warm-up may come sooner on another node.
        reach = max(HOLD, LITTLE * age)
        near = [values[abs(at - age) <= reach] for at, values in peers]
        tops = np.array([np.percentile(one, 90) for one in near if len(one)])
        is_newest = ages >= ages[-1] - NEWEST
        gap, level = float((own - usual)[is_newest].max()), own[is_newest].max() - NOISE
        held = float(own.min() - median(tops)) if len(own) > 2 else 0
        found.append(Standing(life.replica, gap, held, level > median(tops), level > tops.max()))
    return sorted(found, key=lambda one: -one.gap)


def extra_climb(
    old: list[Life], new: list[Life], logs: Callable[[Life], Floats]
) -> tuple[float, float]:
    """How much faster the new replicas climb at equal age, and the standard error of that.

    Both are in log memory an hour. Pods differ far less in slope than in level, so this shows a
    leak long before the gap itself does.
    """
    ages = max(new, key=lambda life: life.ages[-1]).ages
    ages = ages[ages >= ages[-1] / 10]  # Start-up is too steep to line up.
    if len(ages) < 4:
        return 0, 0
    before, after = (
        np.mean([np.interp(ages, life.ages, logs(life)) for life in _full_length(side)], axis=0)
        for side in (old, new)
    )
    (slope, _), covariance = np.polyfit(ages / HOUR, after - before, 1, cov=True)
    return float(slope), float(np.sqrt(covariance[0, 0]))


def start_rise(old: list[Life], logs: Callable[[Life], Floats]) -> float:
    """How much larger the baseline's latest starts were than its average one, in log memory.

    If its data has grown since it was deployed, any release would start larger today.
    """
    lives = _full_length(old)
    levels = np.array([median(logs(life)[len(life.times) // 2 :]) for life in lives])
    starts = np.array([life.start for life in lives])
    found = median(levels[starts >= starts.max() - ROLLOUT_PAUSE]) - float(levels.mean())
    return found if found > NOISE else 0


def _full_length(lives: list[Life]) -> list[Life]:
    """The lives that were seen to nearly the oldest age among them."""
    oldest = max(life.end - life.start for life in lives)
    return [life for life in lives if life.end - life.start >= NEARLY_ALL * oldest]


def swing(lives: list[Life], percentile: int) -> float:
    """How far a percentile lies above the median in a typical life, in log memory."""
    return median(np.log([np.percentile(x.values, percentile) / median(x.values) for x in lives]))


def rise(lives: list[Life], start: int) -> float:
    """How far a typical life has been above its median since `start`, or in the last quarter
    of that time, in log memory. A job on the hour raises every replica, whatever its age."""
    rises = [
        max(since.mean(), since[len(since) * 3 // 4 :].mean()) / median(life.values)
        for life in lives
        if len(since := life.values[life.times >= start])
    ]
    found = median(np.log(rises))
    return found if found > NOISE else 0


def peaks(history: History, lives: list[Life]) -> dict[str, tuple[int, int]]:
    """Each replica's bytes and limit when it was nearest to its limit, not counting page cache."""
    if not (measure := best_measure(history, CAP_MEASURES)):
        return {}
    highs, without_cache = history.peaks(measure), cache_free_levels(history, measure)
    found: dict[str, tuple[int, int]] = {}
    for life in (life for life in lives if life.replica in highs):
        series = highs[life.replica]
        sizes = np.interp(life.times, series.times, series.values)
        if rss := without_cache.get(life.replica):
            own = np.interp(life.times, rss.times, rss.values)
            sizes = np.where(own < CACHE_BELOW * sizes, own, sizes)
        shares = sizes / np.where(life.limits > 0, life.limits, np.inf)
        size, limit = found.setdefault(life.replica, (0, 0))
        if shares[at := shares.argmax()] > size / (limit or 1):
            found[life.replica] = int(sizes[at]), int(life.limits[at])
    return found
