"""A workload's history in eras, within which releases grew alike; and the newest release's rate."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lowtide.analysis.growth import Growth, Trend, measure_growth
from lowtide.analysis.model.jumps import without_jumps
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import Flags, median
from lowtide.analysis.scales import MOST, WARM_UP
from lowtide.analysis.sides import Timeline
from lowtide.units import DAY


@dataclass(frozen=True, slots=True)
class Eras:
    growths: list[Growth]  # Oldest first, leaving out those with too few samples.
    newest: Growth | None  # The newest release alone, from an hour of data up.

    @property
    def precedent(self) -> Growth | None:
        """An era whose earlier releases gained about as much as the newest has, at those ages."""
        if (newest := self.newest) is None:
            return None
        alike = (
            era
            for era in reversed(self.growths)
            if era.side.start < newest.side.start
            and era.gain_over(newest.now) > MOST * newest.gain_over(newest.now)
        )
        return next(alike, None)

    @property
    def is_warming_up(self) -> bool:
        """Whether the newest release is young, and climbs as others did that then levelled off."""
        earlier, newest = self.precedent, self.newest
        return bool(
            earlier
            and newest
            and not earlier.goes_on
            and earlier.now.youngest > newest.now.youngest
        )


def measure_eras(timeline: Timeline, kept: Flags | None = None) -> Eras:
    """Split the history at level and rate shifts, and measure each era. `kept` masks the bins."""
    model, shifts, whole = timeline.model, timeline.shifts, timeline.whole
    cohort = model.bins.cohort
    walls = sorted({0, *shifts.levels, *shifts.rates, int(cohort.max()) + 1})
    whole = whole if kept is None else whole.only(kept)
    cohort = cohort[whole.bins]
    eras = [whole.only((first <= cohort) & (cohort < stop)) for first, stop in pairwise(walls)]

    def growth_of(side: Side) -> Growth | None:
        if not len(side):
            return None
        jumps = [one for one in shifts.jumps if one.lasts and side.start < one.at <= side.end]
        return measure_growth(side, without_jumps(model, jumps) if jumps else None)

    growths = list(map(growth_of, eras))
    release = eras[-1].of_lives(model.is_newest)
    newest = growths[-1] if len(release) == len(eras[-1]) else growth_of(release)
    if newest and release.end - release.start + 2 * model.interval < WARM_UP:
        newest = None
    return Eras([one for one in growths if one], newest)


def last_level(side: Side) -> tuple[float, int, int]:
    """The bytes, age and limit of the largest replica among those that ran last."""
    model = side.model
    end = min(side.end, model.ends - model.skew)
    last = side.lives[model.deaths[side.lives] >= end - model.bins.width]
    levels = [median(model.bins.mean[model.bins.of(life)][-3:]) for life in last.tolist()]
    life = model.lives[last[np.argmax(levels)]]
    return max(levels), life.end - life.start, life.limit


def seconds_to_limit(side: Side, trend: Trend) -> float | None:
    """Seconds until the limit is reached. None without a limit, or without clear growth."""
    level, _, limit = last_level(side)
    return max(0, (limit - level) / trend.rate * DAY) if limit and trend.interval[0] > 0 else None
