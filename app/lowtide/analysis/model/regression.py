"""Fits the smooth daily cycle and the curve by age together, since each can mimic the other.

The fit reads how log memory moves from one half hour to the next. That takes out each life's own
level, and leaves a step as one outlier. Where age and hour cannot be told apart, as when every
life starts at noon and lasts a day, age gets the credit: a cycle comes back down by itself.
"""

import numpy as np

from lowtide.analysis.model.bins import WIDEST_BIN, Bins
from lowtide.analysis.robust import (
    Flags,
    count_distinct,
    deviation,
    median,
    percentile,
    ratio,
    robust_regression,
)
from lowtide.analysis.scales import (
    DEEP_FALL,
    LITTLE,
    MOST_OF_A_DAY,
    NEARLY_ALL,
    NOISE,
    SETTLED,
    SIGNIFICANT,
)
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, MINUTE

HARMONICS = np.arange(1, 7)  # Cycles a day.
LEAST_SWING = 0.002  # In log memory: the daily cycle to expect of memory that never falls.
MOST_ROWS = 3000  # More lives add little to what is known of a pattern that they share.

_ANGLES = np.outer(np.arange(0, DAY, MINUTE), HARMONICS) * (2 * np.pi / DAY)
DAILY_TERMS = np.hstack([np.cos(_ANGLES), np.sin(_ANGLES)])


def minute_of_day(times: Ints) -> Ints:
    return (times - times // DAY * DAY) // MINUTE  # Several times quicker than a remainder.


def daily_terms(times: Ints) -> Floats:
    return DAILY_TERMS.take(minute_of_day(times), axis=0)


class Regression:
    """Regresses moves between half-hourly means of lives that began together."""

    def __init__(self, bins: Bins, ages: Ints) -> None:
        self.step = step = int(max(bins.width, min(2 * WIDEST_BIN, median(bins.age) // 2)))
        firsts = bins.firsts[:-1]
        is_apart = np.diff((bins.time - bins.age)[firsts], prepend=0) > step // 2
        group = np.cumsum(is_apart | (np.diff(bins.dated[firsts] * 1, prepend=0) != 0))[bins.life]
        keys = group * 2**32 + bins.time // step
        self.ages, self.dated, self.used = ages, bins.dated, bins.resident & (bins.age >= step)
        rows, self.row = np.unique(keys[self.used], return_inverse=True)
        if (stride := len(rows) // MOST_ROWS + 1) > 1 and group[-1] > 2 * stride:
            self.used &= group % stride == 0
            rows, self.row = np.unique(keys[self.used], return_inverse=True)
        self.groups, self.counts = rows >> 32, np.bincount(self.row)
        self.times, self.age = self.means(bins.time), self.means(ages)
        dated = self.means(bins.dated)
        self.knots = step * 2.0 ** np.arange(np.log2(min(ages.max(), DAY) / step + 1) + 1)
        self._design(dated, step)

    def _design(self, dated: Floats, step: int) -> None:
        # Until nearly every hour has been seen, the cycle stays as unknown as the prior has it.
        hour, times = max(step, HOUR), self.times.astype(np.int64)
        is_seen = count_distinct(times % DAY // hour) * hour >= MOST_OF_A_DAY
        # A harmonic also stays unknown if nearly all lives begin at one phase of it and see it only
        # once, as the third does with a deploy every eight hours. Without the first, all do.
        phases = np.exp(2j * np.pi * np.outer(self.times - self.age, HARMONICS) / DAY)
        is_first_turn = np.outer(self.age, HARMONICS) < DAY + SETTLED
        is_apart = abs((phases * is_first_turn).sum(axis=0)) <= NEARLY_ALL * len(times)
        by_age, known = np.minimum(self.age[:, None] / self.knots[1:], 1), dated[:, None]
        # Lives of unknown age get a curve of their own, and say nothing about the next lives.
        terms = [
            daily_terms(times) * np.tile(is_apart & is_apart[0] & is_seen, 2),
            by_age * known,
            *([] if self.dated.all() else [by_age * (1 - known)]),
        ]
        links = (np.diff(self.groups) > 0) * np.where(dated[1:] * dated[:-1], NOISE, 100)
        # Moves over hours keep the noise of the short ones from adding up.
        far, further = (rows[::2] for rows in self._pairs(SETTLED - step))
        # With few lives to outvote it, though, they would pass a step off as the curve.
        is_shared = count_distinct(self.groups[dated > 0]) > 2
        kept = (self.age[far] >= self.knots[-1]) | (dated[far] > 0) & is_shared
        far, further = far[kept], further[kept]
        near = np.arange(len(links))
        self.first, self.second = np.append(near, far), np.append(near + 1, further)
        self.noise = np.append(links, np.full(len(far), LEAST_SWING))
        self.design = (design := np.hstack(terms))[self.second] - design[self.first]

    def solve(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """The daily cycle, its covariance, and each bin's aging: a curve, then a steady rate."""
        count = DAILY_TERMS.shape[1]
        if len(self.design) < 2:
            return np.zeros(len(DAILY_TERMS)), np.zeros((count, count)), np.zeros(len(logs))
        means = self.means(logs)
        rate = self._steady_rate(means)
        means -= rate * np.maximum(self.age - self.knots[-1], 0)
        # The cycle to expect is as deep as memory is seen to come down, steps and noise aside.
        moves = np.diff(means, prepend=0)
        noise = deviation(moves)
        gradual = np.cumsum(moves * (np.abs(moves) < max(NOISE, SIGNIFICANT * noise)))
        swing = LEAST_SWING + np.clip(self.fall(gradual, SETTLED) - 2 * noise, 0, DEEP_FALL) / 2
        prior = np.append(np.tile(swing / HARMONICS, 2), np.ones(self.design.shape[1] - count))
        moves = means[self.second] - means[self.first]
        weights, covariance = robust_regression(self.design, moves, prior, self.noise)
        curves = weights[count:].reshape(-1, len(self.knots) - 1)
        curves = curves @ np.minimum(self.knots / self.knots[1:, None], 1)
        hidden = 0 if self.dated.all() else min(DAY, median(self.ages)) * ~self.dated
        aging = np.interp(self.ages + hidden, self.knots, curves[0])
        if not self.dated.all():
            own = np.interp(self.ages[~self.dated], self.knots, curves[1])
            aging[~self.dated] = own - own.mean() + aging[~self.dated].mean()
        aging += rate * np.maximum(self.ages - self.knots[-1], 0)
        return DAILY_TERMS @ weights[:count], covariance[:count, :count], aging

    def _steady_rate(self, means: Floats) -> float:
        """The usual day-to-day gain in log memory per second, at ages past the end of the curve."""
        first, second = self._pairs(DAY)
        is_old = self.age[second] > self.knots[-1]
        first, second = first[is_old], second[is_old]
        # In a few days of data, most of those pairs span the same step.
        moves = np.diff(means, prepend=0) * (np.diff(self.groups, prepend=-1) == 0)
        largest = np.argmax(np.abs(moves))
        step = moves[largest] * ((first < largest) & (largest <= second))
        gains, seconds = means[second] - means[first], self.age[second] - self.age[first]
        rates = [median(ratio(gains - known, seconds)) for known in (0, step)]
        return float(np.nan_to_num(min(rates, key=abs)))

    def fall(self, means: Floats, seconds: int) -> float:
        """How far memory falls by itself within `seconds`, on the worst few occasions of a day."""
        rows = np.bincount(self.groups).max(initial=0)
        lag = self.step * max(1, min(seconds // self.step, rows // 3))
        first, second = self._pairs(lag)
        falls = np.append(means[first] - means[second], 0)
        return max(percentile(falls, 100 - 100 * min(lag / DAY, 1) / 3), 0) * max(seconds / lag, 1)

    def contradicts(self, pattern: Floats, logs: Floats) -> bool:
        """Whether lives ran through the pattern's falls, or its rises, and never moved with it."""
        first, second = self._pairs(DAY)
        due, seen = (means[first] - means[second] for means in map(self.means, (pattern, logs)))
        is_warm = self.age[first] >= SETTLED
        return any(
            edge.sum() * self.step >= SETTLED and np.all(seen[edge] / due[edge] < LITTLE)
            for edge in (is_warm & (sign * due > np.ptp(pattern) / 2) for sign in (1, -1))
        )

    def means(self, values: Floats | Ints | Flags) -> Floats:
        return np.asarray(np.bincount(self.row, values[self.used]) / self.counts)

    def _pairs(self, seconds: int) -> tuple[Ints, Ints]:
        """The pairs of rows in one group that lie `seconds` apart."""
        lag = max(seconds // self.step, 1)
        first = np.flatnonzero(self.groups[lag:] == self.groups[:-lag])
        return first, first + lag
