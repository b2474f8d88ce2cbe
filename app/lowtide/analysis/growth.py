"""One growth rate, with its interval: the Theil–Sen slope of a side's curve by age."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import exp, hypot, sqrt

import numpy as np

from lowtide.analysis.model.curve import BLOCKS, tabulate
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import (
    count_distinct,
    deviation,
    median,
    pairs,
    theil_sen,
    variance_around_trend,
    variance_of_mean,
)
from lowtide.analysis.scales import (
    DRIFT,
    LITTLE,
    LONG_CLIMB,
    MOST,
    MOST_OF_A_DAY,
    NEARLY_ALL,
    NOISE,
    PASSING,
    SETTLED,
    SIGNIFICANT,
)
from lowtide.types import Floats, Ints
from lowtide.units import DAY

FEWEST_BLOCKS = 6  # Two for each third of a curve.
SHORTEST_RAMP_SEARCH = 2 * MOST_OF_A_DAY  # In less, a climb that begins or ends may be the day's.


@dataclass(frozen=True, slots=True)
class Trend:
    """A straight line through a curve. Rates are bytes a day."""

    youngest: float  # The ages that it covers, in seconds.
    oldest: float
    last: float  # Bytes at its end.
    rate: float
    error: float
    is_steady: bool  # It rises by more than noise, all the way, and does not slow like a warm-up.

    @property
    def length(self) -> float:
        return self.oldest - self.youngest

    @property
    def gain(self) -> float:
        return self.rate * self.length / DAY

    @property
    def interval(self) -> tuple[float, float]:
        return self.rate - 2 * self.error, self.rate + 2 * self.error


@dataclass(frozen=True, slots=True)
class Growth:
    side: Side
    ages: Floats  # The curve, in bytes by age.
    curve: Floats
    levels: Floats  # The log memory of each of the model's bins, from which the curve was drawn.
    now: Trend  # At the oldest ages.
    climb: Trend | None  # A steady climb: either `now`, or an earlier one that has stopped.
    onset: float = 0  # The age at which the climb began, if memory was level until then.

    def bytes_at(self, age: float) -> float:
        """On the latest trend from where that begins, and on the curve before."""
        if age < self.now.youngest:
            return float(np.interp(age, self.ages, self.curve))
        return self.now.last - self.now.rate * max(self.now.oldest - age, 0) / DAY

    def gain_over(self, other: Trend) -> float:
        """The bytes that this curve gained over the ages that `other` covers."""
        return float(np.diff(np.interp((other.youngest, other.oldest), self.ages, self.curve))[0])

    @property
    def goes_on(self) -> bool:
        """Whether memory still grows at over half its overall pace, steadily or not."""
        overall = (self.curve[-1] - self.curve[1]) / (self.ages[-1] - self.ages[1]) * DAY
        return bool(self.now.interval[0] > 0 and 2 * self.now.rate > overall)


class _Curves:
    """A side's curves by age. `levels` stands in for the model's."""

    def __init__(self, side: Side, levels: Floats | None = None) -> None:
        # Growth that follows traffic is straight by work done. The scale stays that of the clock.
        work = side.model.work_age[side.bins]
        work = (work * ((side.ages.sum() + 1) / (work.sum() + 1))).astype(np.int64)
        is_usual = work <= _oldest_of_most(side, work)
        self._most, self._work = side.only(is_usual), work[is_usual]
        self._sizes = self._most.sizes if levels is None else np.exp(levels[self._most.bins])
        self.youngest, self.oldest = int(self._work.min()), int(self._work.max())

    def draw(self, youngest: float, oldest: float, blocks: int) -> tuple[Floats, Floats]:
        span = max(youngest, self.youngest), min(oldest, self.oldest)
        table = tabulate(self._most, self._work, span, blocks, self._sizes)
        if np.count_nonzero(table.seen) < FEWEST_BLOCKS:
            return table.ages[:0], table.ages[:0]
        return (table := table.only(table.seen)).ages, table.typical()

    def trend(self, youngest: float = 0, oldest: float = np.inf) -> Trend | None:
        ages, curve = self.draw(youngest, oldest, BLOCKS)
        if not len(ages):
            return None
        # Few lives may reach the last third, and those that ran side by side count once.
        third, bins, work = (ages[-1] - ages[0]) / 3, self._most.model.bins, self._work
        late = bins.slot[self._most.bins[(ages[-1] - third <= work) & (work <= oldest)]]
        return _steadiest(ages, curve, max(1, count_distinct(late) * bins.width / third))


def measure_growth(side: Side, levels: Floats | None = None) -> Growth | None:
    """None if there are too few samples. `levels` stands in for the model's."""
    if not len(side):
        return None
    return _growth(side, _Curves(side, levels), side.model.level if levels is None else levels)


def growth_now(side: Side) -> Trend | None:
    """The `now` of `measure_growth`, which for young lives needs no curve of its own."""
    curves = _Curves(side)
    if curves.oldest - curves.youngest < SHORTEST_RAMP_SEARCH:
        return curves.trend()
    growth = _growth(side, curves, side.model.level)
    return growth.now if growth else None


def _growth(side: Side, curves: _Curves, levels: Floats) -> Growth | None:
    trend = curves.trend
    if (now := trend()) is None:
        return None
    ages, curve = curves.draw(0, np.inf, 2 * BLOCKS)
    if ramp := _ramp(ages, curve):
        climb, since = trend(*ramp), trend(ramp[1])
        is_long = ramp[1] - ramp[0] >= LONG_CLIMB - ages[1] + ages[0]
        if (
            is_long
            and climb
            and since
            and climb.is_steady
            and since.interval[1] < MOST * climb.rate
        ):
            return Growth(side, ages, curve, levels, since, climb, ramp[0])
        if (late := trend(ramp[0])) and late.is_steady:
            return Growth(side, ages, curve, levels, late, late, ramp[0])
    return Growth(side, ages, curve, levels, now, now if now.is_steady else None)


def fit_trend(ages: Floats, curve: Floats, lives: float = 1, decay: float = np.inf) -> Trend:
    """Fit a Theil–Sen line. `lives` is how many independent lives the curve stands for.

    `decay` is the time constant of the quickest slowing that still counts as steady.
    """
    slope, residuals = theil_sen(ages, curve)
    length, level = float(ages[-1] - ages[0]), median(curve)
    scatter = deviation(residuals)
    noise = sqrt(12 * variance_of_mean(residuals.clip(-2 * scatter, 2 * scatter), 2))
    error = hypot(noise, DRIFT * level / sqrt(lives))
    is_steady = slope * length >= SIGNIFICANT * error
    if is_steady:
        # Medians of parts, so that one step or burst cannot make all of them rise.
        early, late = _rises(ages, curve, 3)
        pace = exp(-length / 3 / decay)
        is_short = length < MOST_OF_A_DAY
        slack = min(noise, sqrt(12 * variance_around_trend(curve, 2))) / length / MOST
        is_steady = late + slack >= pace * early
        is_steady &= min(_rises(ages, curve, 4)) >= slope * (1 / 2 if is_short else 1 - NEARLY_ALL)
    edge = length / (len(ages) - 1) / 2  # Each point stands for the middle of a block.
    last = float(curve[-1] - residuals[-1] + slope * edge)
    span = float(ages[0] - edge), float(ages[-1] + edge)
    return Trend(*span, last, slope * DAY, error / length * DAY, bool(is_steady))


def _oldest_of_most(side: Side, ages: Ints) -> int:
    """The oldest age that half of the replicas reach. A lone survivor may be sick or misdated."""
    bins = side.model.bins
    slots = bins.slot[side.bins]
    running = np.bincount(slots - slots.min(), bins.resident[side.bins])
    oldest = np.sort(ages[side.edges[1:] - 1])
    most = int(median(running[running > 0]) + 1) // 2 if running.any() else 0
    return int(oldest[-min(max(most, 1), len(oldest))])


def _steadiest(ages: Floats, curve: Floats, lives: float) -> Trend:
    """The trend of the whole curve if that is steady, or else of the part after warm-up."""
    # Days of growth may slow somewhat and still be a leak. A run of hours must be nearly straight.
    length = float(ages[-1] - ages[0])
    decay = min(max(MOST * DAY, length / 2), length / MOST)
    if median(curve[-3:]) > 2 * median(curve[len(curve) // 4 :][:3]):
        decay = length / 2  # No warm-up doubles so late.
    found = whole = fit_trend(ages, curve, lives, decay)
    quarter = len(ages) // 4
    for first in (quarter, 2 * quarter) if len(ages) >= 2 * FEWEST_BLOCKS else ():
        if found.is_steady:
            break
        found = fit_trend(ages[first:], curve[first:], lives, decay)
        held = max(median(curve[:quarter]), median(curve[first - quarter : first]))
        if found.interval[0] > 0 and found.last - held < (1 - LITTLE) * found.gain:
            found = whole  # It only recovers from a fall.
        elif found.is_steady and length < LONG_CLIMB:
            # So soon, a slower tail may be the end of a ratchet, and a quicker one the day's load.
            usual = (found.last - held) / (found.oldest - ages[quarter // 2]) * DAY
            is_like = min(found.rate, usual) > (1 - LITTLE) * max(found.rate, usual)
            found = replace(found, is_steady=first == quarter and bool(is_like))
    if not found.is_steady and length > PASSING:
        # A restart that went unseen leaves one sharp fall in a climb.
        moves = np.diff(curve)
        fall = np.argmin(moves[1:] + moves[:-1])
        moves[fall : fall + 2] = median(moves)
        unbroken = np.append(0, np.cumsum(moves))
        whole = fit_trend(ages, unbroken - unbroken[-1] + curve[-1], lives, decay)
        if whole.is_steady and np.mean(moves > 0) >= NEARLY_ALL and 0 < fall < len(moves) - quarter:
            return whole
    return found


def _rises(ages: Floats, curve: Floats, parts: int) -> list[float]:
    edges = pairwise(len(ages) * part // parts for part in range(parts + 1))
    points = [(median(ages[a:b]), median(curve[a:b])) for a, b in edges]
    return [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(points)]


def _ramp(ages: Floats, curve: Floats) -> tuple[float, float] | None:
    """The ages between which memory climbed, if level-climb-level fits far better than a line."""
    if ages[-1] - ages[0] < SHORTEST_RAMP_SEARCH or np.ptp(curve[1:]) < NOISE * curve[-1]:
        return None
    ages, curve = ages[1:], curve[1:] - curve[1:].mean()  # The first holds the start-up.
    first, last = pairs(len(ages))
    # A ramp is the difference of two hinges, so the hinges' products give every ramp's fit.
    hinges = np.maximum(ages - ages[:, None], 0)
    hinges -= hinges.mean(axis=1, keepdims=True)
    rises, products = hinges @ curve, hinges @ hinges.T
    squares = products[first, first] + products[last, last] - 2 * products[first, last]
    misfits = curve @ curve - np.maximum(rises[first] - rises[last], 0) ** 2 / squares
    best, line = int(np.argmin(misfits)), misfits[len(ages) - 2]
    youngest, oldest = float(ages[first[best]]), float(ages[last[best]])
    if misfits[best] >= LITTLE * line or oldest - youngest < 2 * SETTLED:
        return None
    return youngest * (first[best] > 0), oldest
