"""Finds steps of like size that lie closer in time than a busy fleet gives by chance.

A scan statistic: from each step, windows of several lengths and bands of size are tried. The like
steps outside a window give the rate, and the window's share of the fleet's deploys and working
hours says how many it should hold.
"""

from collections.abc import Collection, Sequence
from itertools import product
from math import log
from typing import NamedTuple

import numpy as np

from lowtide.analysis.distributions import binomial_at_least
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, WEEK

FEWEST = 3  # Apps in a group. Two often step together by coincidence.
WINDOWS = np.array([HOUR, 4 * HOUR, DAY, 3 * DAY, WEEK, 2 * WEEK])
BANDS = (log(1.25), log(1.6))  # Like sizes are within these factors of the first step's.
TRIES_A_STEP = 3  # Counted besides the distinct windows that hold enough steps.
EXCESS = 3  # Times what chance gives. With less, too many of its members would be bystanders.
FALSE_GROUPS = 0.05  # Expected by chance in each direction, in all the history scanned.
# A short history proves no step rare. One more like step is taken to lie in this much more of it.
PRIOR_DEPLOYS, PRIOR_WORKLOAD_SECONDS = 30, 30 * WEEK
WORKDAY, WORKWEEK = 8 * HOUR, 40 * HOUR
RUSH = 0.75  # Where no deploys show how busy a day was, it may be this share above the usual.
LATE_SECONDS = 4 * DAY  # A late member follows the others within a long weekend.
LATE_CHANCE = 0.5  # It joins while chance would put fewer like steps than this in the gap.
# LATE_CHANCE for an outlier: a step that is far from the others in time, or unlike them in size.
OUTLIER_CHANCE = 0.1
LOOSE_BAND = 2 * max(BANDS)


class Step(NamedTuple):
    at: int
    change: float  # In log memory.
    change_bytes: float  # Per replica.
    app: str
    at_deploy: bool = True
    workload: int | None = None


class Activity:
    """When the fleet had a chance to step: its deploys, and each workload's first and last time."""

    def __init__(self, deploys: Sequence[int], spans: Sequence[tuple[int, int]]) -> None:
        self._deploys = np.sort(np.array(deploys, np.int64))
        self._firsts, self._lasts = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
        self._seconds = int((self._lasts - self._firsts).sum())

    def odds(self, start: int, ends: Ints, at_deploy: float, explained: int = 0) -> Floats:
        """The odds of a step lying inside each window rather than outside it.

        `at_deploy` is the share of steps made at a deploy. `explained` deploys are not counted.
        """
        first = np.searchsorted(self._deploys, start)
        deploys = np.searchsorted(self._deploys, ends, "right") - first
        by_deploy = np.maximum(deploys - explained, 0) / (
            len(self._deploys) - deploys + PRIOR_DEPLOYS
        )
        # In no known time zone, so each window is taken to hold all the working hours that it can.
        weeks, rest = np.divmod(ends - start, WEEK)
        days = rest // DAY * WORKDAY + np.minimum(rest % DAY, WORKDAY)
        seconds = (weeks * WORKWEEK + np.minimum(days, WORKWEEK)) * WEEK / WORKWEEK
        running = np.searchsorted(self._firsts, ends, "right") - np.searchsorted(self._lasts, start)
        inside = seconds * running
        rush = 1 + RUSH / np.sqrt(np.maximum((ends - start) / DAY, 1))
        by_clock = rush * inside / (np.maximum(self._seconds - inside, 0) + PRIOR_WORKLOAD_SECONDS)
        odds: Floats = at_deploy * by_deploy + (1 - at_deploy) * by_clock
        return odds


def find_clusters(steps: Sequence[Step], activity: Activity) -> list[list[int]]:
    """The indexes of each cluster's steps."""
    clusters = []
    for sign in (1, -1):
        units = _by_app(steps, [n for n, step in enumerate(steps) if step.change * sign > 0])
        while len(units) >= FEWEST:
            scan = _Scan([steps[unit[0]] for unit in units], activity)
            if not (found := scan.best()):
                break
            clusters.append(_once_each(steps, [index for n in sorted(found) for index in units[n]]))
            units = [unit for n, unit in enumerate(units) if n not in found]
    return clusters


def _once_each(steps: Sequence[Step], indexes: list[int]) -> list[int]:
    """Keep one step for each workload: the one nearest in time to the others."""
    middle = float(np.median([steps[n].at for n in indexes]))
    furthest_first = sorted(indexes, key=lambda n: -abs(steps[n].at - middle))
    nearest = {steps[n].workload: n for n in furthest_first}
    return [n for n in indexes if steps[n].workload is None or nearest[steps[n].workload] == n]


def _by_app(steps: Sequence[Step], indexes: list[int]) -> list[list[int]]:
    """Group one app's similar steps across environments, oldest first. A group counts once."""
    units: list[list[int]] = []
    latest: dict[str, list[int]] = {}
    for index in sorted(indexes, key=lambda n: steps[n].at):
        step, unit = steps[index], latest.get(steps[index].app)
        if unit and _is_next_place(step, [steps[n] for n in unit]):
            unit.append(index)
        else:
            latest[step.app] = [index]
            units.append(latest[step.app])
    return units


def _is_next_place(step: Step, earlier: list[Step]) -> bool:
    if step.workload is not None and any(one.workload == step.workload for one in earlier):
        return False
    is_alike = np.abs(_sizes([step]) - _sizes(earlier[:1])).min() <= LOOSE_BAND
    return bool(is_alike) and step.at - earlier[-1].at <= LATE_SECONDS


def _sizes(steps: Sequence[Step]) -> Floats:
    """Two rows of logarithms: of the relative sizes, and of the bytes."""
    sizes = np.abs([[one.change for one in steps], [one.change_bytes for one in steps]])
    logs: Floats = np.log(np.maximum(sizes, 1e-9))
    return logs


def _chance_of(inside: int, outside: int, odds: float) -> float:
    """The negative binomial's tail, for as many inside a window besides the first."""
    count = max(int(inside) - 1, 1)
    return binomial_at_least(count, count + int(outside) - 1, float(odds / (1 + odds)))


class _Scan:
    def __init__(self, steps: list[Step], activity: Activity) -> None:
        self._steps, self._activity, self._sizes = steps, activity, _sizes(steps)
        self._times = np.array([one.at for one in steps])
        self._at_deploy = float(np.mean([one.at_deploy for one in steps]))

    def best(self) -> set[int]:
        """The least likely cluster, if it is too unlikely for all the tries that were made."""
        found, least, tries = set[int](), 1.0, TRIES_A_STEP * len(self._steps)
        for first, start in enumerate(self._times.tolist()):
            ends, tried = start + WINDOWS, set[tuple[int, int]]()
            odds = self._activity.odds(start, ends, self._at_deploy)
            for sizes, band in product(self._sizes, BANDS):
                like = np.flatnonzero(np.abs(sizes - sizes[first]) <= band)
                begin = np.searchsorted(like, first)
                counts = np.searchsorted(self._times[like], ends, "right") - begin
                if counts[-1] < FEWEST:
                    continue
                tried.update((len(like), count) for count in counts.tolist() if count >= FEWEST)
                outside = len(like) - counts + 1
                tails = np.ones(len(counts))
                for n in np.flatnonzero(counts >= np.maximum(FEWEST, EXCESS * outside * odds)):
                    tails[n] = _chance_of(counts[n], outside[n], odds[n])
                if tails[best := int(np.argmin(tails))] < least:
                    inside = like[begin : begin + counts[best]].tolist()
                    apps = len({self._steps[n].app for n in inside})  # Each counts once.
                    tail = _chance_of(apps, outside[best], odds[best])
                    if apps >= FEWEST and tail < least:
                        least, found = tail, set(inside)
            tries += len(tried)
        if not found or least * tries >= FALSE_GROUPS:
            return set()
        return self._completed(self._core(found))

    def _core(self, found: set[int]) -> set[int]:
        """Trim the steps at either end that a window's fixed length may have swept in."""
        core = sorted(found)
        while True:
            times = self._times[core]
            early, late = times[1] - times[0], times[-1] - times[-2]
            rest, gap = (core[1:], early) if early > late else (core[:-1], late)
            if len({self._steps[n].app for n in rest}) < FEWEST or not self._is_far(gap, rest):
                return set(core)
            core = rest

    def _is_far(self, gap: int, others: Collection[int]) -> bool:
        return bool(gap > max(np.ptp(self._times[list(others)]), HOUR))

    def _completed(self, found: set[int]) -> set[int]:
        """Add the early, late and slightly dissimilar steps that chance would seldom put there."""
        own = self._sizes[:, sorted(found)]
        scale = int(np.argmin(own.std(axis=1)))
        distances = np.abs(self._sizes[scale] - np.median(own[scale]))
        band = np.clip(3 * own[scale].std(), *BANDS)
        like = set(np.flatnonzero(distances <= band).tolist()) - found
        start, end = (int(edge(self._times[sorted(found)])) for edge in (np.min, np.max))
        found = found | {n for n in like if start <= self._times[n] <= end}
        found |= self._amid(found, set(np.flatnonzero(distances <= LOOSE_BAND).tolist()) - found)
        rest = sorted(like - found)
        earlier = [n for n in reversed(rest) if self._times[n] < start]
        for edge, others in ((start, earlier), (end, rest[len(earlier) :])):
            for n in others:
                since, until = sorted((edge, int(self._times[n])))
                odds = self._activity.odds(since + 1, np.array([until + 1]), self._at_deploy)
                others_like = len(like - found) - 1
                is_doubtful = odds[0] * (others_like + 1) > LATE_CHANCE or (
                    self._is_far(until - since, found) and odds[0] * others_like > OUTLIER_CHANCE
                )
                if until - since > LATE_SECONDS or is_doubtful:
                    break
                found.add(n)
                edge = int(self._times[n])
        return found

    def _amid(self, found: set[int], others: set[int]) -> set[int]:
        """The other steps within the cluster's time span, if chance would seldom put any there."""
        times = self._times[list(found)]
        pace = int(np.ptp(times)) // (len(times) - 1)
        start, end = int(times.min()) - pace, int(times.max()) + pace
        inside = {n for n in others if start <= self._times[n] <= end}
        odds = self._activity.odds(start, np.array([end]), self._at_deploy, len(found))
        return inside if odds[0] * (len(others - inside) + 1) <= OUTLIER_CHANCE else set()
