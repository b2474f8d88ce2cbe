"""How far a measured change may be from the truth, in log memory.

Neighbouring samples are not independent, so the evidence is in how releases and lives differ.
There are seldom enough of either to measure that, so every plausible pair of spreads is weighed
by a prior and by what was seen, and the interval comes from the mixture.
"""

from dataclasses import dataclass

import numpy as np

from lowtide.analysis.distributions import normal_within
from lowtide.analysis.model.curve import Table
from lowtide.analysis.model.side import Side
from lowtide.analysis.scales import DEEP_FALL, NOISE
from lowtide.types import Floats

SMALLEST_EFFECT_PERCENT = 5  # Less is not worth acting on.
CONFIDENCE = 0.9  # The usual level for showing that two things are alike.
CONFIDENCE_TO_CALL = 0.98  # Every deploy is judged, so one false call in twenty would be too many.
LIFE_SPREAD = 0.011  # Lives of one release differ by about this, and by more as they grow.
UNEVENTFUL_SHARE = 0.9  # The share of changes that leave memory as it was.

_RELEASE, _LIFE = (x.ravel() for x in np.meshgrid(*[np.geomspace(1 / 500, 1 / 2, 20)] * 2))
_RELEASE_PRIOR = -np.log1p(
    (_RELEASE / 0.035) ** 6
)  # Any spread up to this is as likely as another.
_SQUARES, _LOG_LIFE = np.array([_RELEASE, _LIFE]) ** 2, np.log(_LIFE)
_WIDTHS = np.linspace(0, 1, 40)


@dataclass(frozen=True, slots=True)
class Spread:
    """A side's curve, and how its releases and lives lie around it."""

    curve: Floats  # Bytes at each age, for the average release.
    scores: Floats  # The log of each release's level. The next two run in step.
    weights: Floats  # Below one for a release that was seen only briefly.
    lives: Floats  # In whole lives' worth.
    life_squares: float  # Squared log distances of lives from their release...
    life_freedom: int  # ...and how many of them are independent.

    @property
    def level(self) -> float:
        return float(self.curve.mean())

    @property
    def grown(self) -> float:
        """The share of the level that came with age."""
        return max(1 - float(self.curve[0]) / self.level, 0)


def measure_spread(side: Side, table: Table) -> Spread:
    model, (curve, factors) = side.model, table.fit()
    cohorts = model.bins.cohort[model.bins.firsts[table.lives]]
    groups = model.releases[table.lives] if model.release_keys else cohorts
    groups = groups - groups.min()
    release = (np.bincount(groups) > 0).cumsum()[groups] - 1
    coverage = np.isfinite(table.cells).sum(axis=1) / len(table.ages)
    lives = np.bincount(release, coverage).astype(np.float64)
    levels = np.bincount(release, coverage * factors) / lives
    longest = np.zeros(len(lives))
    np.maximum.at(longest, release, coverage)
    weights = np.minimum(2 * longest / longest.mean(), 1)
    return Spread(
        curve=curve * np.exp(weights @ np.log(levels) / weights.sum()),
        scores=np.log(levels),
        weights=weights,
        lives=lives,
        life_squares=float(coverage @ np.log(factors / levels[release]) ** 2),
        life_freedom=len(factors) - len(lives),
    )


def half_width(before: Spread, after: Spread, change: float, other_variance: float) -> float:
    usual = LIFE_SPREAD + NOISE / 2 * max(before.grown, after.grown)
    belief = _RELEASE_PRIOR - (_LOG_LIFE - np.log(usual)) ** 2 / 2
    variance = np.full(len(belief), other_variance)
    for side in (before, after):
        likelihood, side_variance = _weigh(side)
        belief += likelihood
        variance += side_variance

    # The change is evidence too: two releases that agree closely are unlikely to be noisy ones.
    fluke = min(abs(change), 2 * NOISE)
    weights = np.exp(belief - belief.max()) * (
        UNEVENTFUL_SHARE * _density(fluke, variance)
        + (1 - UNEVENTFUL_SHARE) * _density(fluke, variance + DEEP_FALL**2)
    )
    errors = np.sqrt(variance)
    widths = errors.min() * (3 * errors.max() / errors.min()) ** _WIDTHS
    likely = weights > weights.max() / 10_000
    held = normal_within(widths[:, None] / errors[likely]) @ weights[likely] / weights[likely].sum()
    could_be_called = abs(round(100 * float(np.expm1(change)), 1)) >= SMALLEST_EFFECT_PERCENT
    return float(np.interp(CONFIDENCE_TO_CALL if could_be_called else CONFIDENCE, held, widths))


def _weigh(side: Spread) -> tuple[Floats, Floats]:
    """For each pair of spreads, a side's log likelihood and the variance of its level."""
    variances = np.array([1 / side.weights, 1 / side.lives]).T @ _SQUARES  # A row for each release.
    precision, scores = 1 / variances, side.scores - side.scores[0]
    total, first, second = np.array([np.ones(len(scores)), scores, scores**2]) @ precision
    releases = np.log(variances).sum(axis=0) + second - first**2 / total + np.log(total)
    lives = 2 * side.life_freedom * _LOG_LIFE + side.life_squares / _SQUARES[1]
    return -(releases + lives) / 2, (side.weights / side.weights.sum()) ** 2 @ variances


def _density(value: float, variance: Floats) -> Floats:
    return np.exp(-(value**2) / (2 * variance)) / np.sqrt(variance)
