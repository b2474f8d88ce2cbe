"""One estimate of after against before, with its interval. Steps and verdicts both read it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import exp, expm1, log, log1p, sqrt

import numpy as np

from lowtide.analysis.growth import fit_trend
from lowtide.analysis.interval import Spread, half_width, measure_spread
from lowtide.analysis.model.curve import BLOCKS, Table, tabulate
from lowtide.analysis.model.lives import StartOrigin
from lowtide.analysis.model.load import STEEPEST_SLOPE
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import Flags, median, percentile, variance_around_trend
from lowtide.analysis.scales import (
    DRIFT,
    LITTLE,
    LONG_CLIMB,
    MOST,
    MOST_OF_A_DAY,
    NOISE,
    SIGNIFICANT,
    WARM_UP,
)
from lowtide.types import Floats, Ints
from lowtide.units import DAY, WEEK

LOAD_CHANGE = 0.2  # Traffic or replicas: a smaller change counts as none.


class Method(StrEnum):
    EQUAL_AGE = "equal_age"
    NO_SHARED_AGE = "settled"  # This method can prove a rise, but not a saving.
    NO_RESTART = "no_restart"  # The same processes ran on through the change.


@dataclass(frozen=True, slots=True)
class Effect:
    """An estimate of after against before. Changes are in log memory per replica."""

    method: Method
    change: float
    margin: float  # From noise, either way.
    after_bytes: float
    ages: tuple[int, int]  # The ages compared; with no restart, the time since the change.
    latest: float  # The change over the oldest quarter of them, where that differs.
    earliest: float  # The change at the youngest of them.
    grown: float = 0  # The share of memory that came with age.
    unchecked_growth: float = 0  # How much larger the old side was over its whole lives.
    # How much lower and higher the truth could be, because age or load is uncertain:
    age_doubt: tuple[float, float] = (0, 0)
    load_doubt: tuple[float, float] = (0, 0)
    load_explains: float = 0  # Taken out of `change` already.

    @property
    def low(self) -> float:
        return self.change - self.margin - self.age_doubt[0] - self.load_doubt[0]

    @property
    def high(self) -> float:
        return self.change + self.margin + self.age_doubt[1] + self.load_doubt[1]

    @property
    def before_bytes(self) -> float:
        return self.after_bytes / exp(self.change)

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


def percent(log_change: float) -> float:
    return round(100 * expm1(min(log_change, 20)), 1) + 0.0  # Adding zero turns -0.0 into 0.0.


def estimate(before: Side, after: Side) -> Effect | None:
    """Estimate the change from `before` to `after`. None if either has too few samples."""
    if not len(before) or not len(after):
        return None
    if before.model is after.model:
        ran_on = _among(after, before)
        if 2 * np.count_nonzero(ran_on) > len(after):
            before, after = before.only(_among(before, after)), after.only(ran_on)
            if before.start < after.start:
                return _in_place(before.between(0, after.start - 1), after)
            return _reversed(_in_place(after.between(0, before.start - 1), before))
        after = after.only(~ran_on)
    usual = after.only(_beyond_known_load(before, after) == 0)
    after = usual if 2 * len(usual) > len(after) else after
    found = _at_equal_age(before.only(before.dated), after.only(after.dated))
    return found or _without_shared_age(before, after)


def _among(side: Side, other: Side) -> Flags:
    """For each bin, whether its life is on the other side too."""
    is_shared = other.lives.take(other.lives.searchsorted(side.lives), mode="clip") == side.lives
    return np.asarray(is_shared[side.rows])


def _at_equal_age(before: Side, after: Side) -> Effect | None:
    if not len(before) or not len(after):
        return None
    sides, width = (before, after), max(before.model.bins.width, after.model.bins.width)
    ages = [side.model.age[side.bins] for side in sides]
    oldest = min(int(own.max()) for own in ages)
    # A start is only known to within a sample, and memory moves fastest then.
    youngest = max(width * (oldest >= 3 * width), *(int(own.min()) for own in ages))
    if youngest >= oldest:
        return None
    old, new = (
        tabulate(side, own, (youngest, oldest), width=width)
        for side, own in zip(sides, ages, strict=True)
    )
    shared = old.seen & new.seen
    if np.count_nonzero(shared) < 2:
        return None
    spreads = measure_spread(before, old.only(shared)), measure_spread(after, new.only(shared))
    gaps = spreads[1].curve / spreads[1].level - spreads[0].curve / spreads[0].level
    noise = variance_around_trend(gaps, 2)
    old_part, new_part = (
        side.only((youngest // width * width <= own) & (own < (oldest // width + 1) * width))
        for side, own in zip(sides, ages, strict=True)
    )
    found = _compare(Method.EQUAL_AGE, before, old_part, new_part, *spreads, noise)
    late = slice(len(gaps) * 3 // 4, None)
    latest = log(spreads[1].curve[late].mean() / spreads[0].curve[late].mean())
    whole = before.sizes.mean()
    return replace(
        found,
        ages=(youngest, min(old_part.oldest, new_part.oldest)),
        latest=latest
        if abs(latest - found.change) > SIGNIFICANT * sqrt(noise) + DRIFT
        else found.change,
        earliest=log(spreads[1].curve[:3].mean() / spreads[0].curve[:3].mean()),
        unchecked_growth=log(whole / spreads[0].level) * (MOST * before.oldest > oldest),
    )


def _without_shared_age(before: Side, after: Side) -> Effect | None:
    """Compare the later half of each side, widening the interval by what age could explain."""
    (old_part, old), (new_part, new) = _later_half(before), _later_half(after)
    if min(len(old.ages), len(new.ages)) < 2:
        return None
    spreads = measure_spread(old_part, old), measure_spread(new_part, new)
    noise = sum(variance_around_trend(one.curve / one.level, 1) for one in spreads)
    found = _compare(Method.NO_SHARED_AGE, before, old_part, new_part, *spreads, noise)
    # The old replicas were at least as old as they were seen to be, and may have been far older.
    as_young = after.only((old.ages[0] <= after.ages) & (after.ages <= old.ages[-1]))
    levels = after.model.level[as_young.bins]
    below = max(log(spreads[1].level) - float(levels.mean()), 0) if len(levels) else 0
    # Whatever was raising them, such as the day's traffic, may have gone on since.
    since = abs(new_part.times.mean() - old_part.times.mean())
    below += _growth_to_come(old, min(since, DAY / 2) if after.dated.any() else WEEK)
    if (above := _growth_to_come(new)) and _growth_to_come(old):
        above = max(above, -found.change)  # Both still grow, so age could explain any fall.
    first = after.only(after.ages <= max(WARM_UP * 2, after.ages.min()))
    earliest = median(after.model.level[first.bins]) - log(spreads[0].level)
    return replace(found, age_doubt=(below, above), earliest=earliest)


def _in_place(before: Side, after: Side) -> Effect | None:
    """Compare lives that ran through the change with the continuation of their earlier trend."""
    if not len(before):
        return None
    width = before.model.bins.width
    # The time of a change is seldom exact, and a bin may straddle it.
    old_end, new_start = before.end - width, after.start + width
    length = min(after.end - new_start, LONG_CLIMB)
    # What is left out at the start may be a warm-up.
    reach = min(round((old_end - before.start) * (1 - LITTLE)), max(length, DAY) * 2)
    old_part = before.between(old_end - reach, old_end)
    new_part = after.between(new_start + length // 2, new_start + length)
    if not len(old_part) or not len(new_part):
        return None
    old, new = (_table(part, part.times) for part in (old_part, new_part))
    if len(old.ages) < 3 or len(new.ages) < 2:
        return None
    old_curve, new_curve = old.typical(), new.typical()
    trend = fit_trend(old.ages, old_curve, decay=4 * reach)
    recent = slice(-max(2, min(len(old_curve), len(old_curve) * length // max(reach, 1))), None)
    level, days = old_curve[recent].mean(), (new.ages.mean() - old.ages[recent].mean()) / DAY
    # A day's steady climb would have gone on. Any other drift may have gone on, or stopped.
    rate = np.sign(trend.rate) * max(abs(trend.rate) - trend.error * (not trend.is_steady), 0)
    drift = log(max(1 + rate * days / level, 1 / 2))
    life = after.model.lives[after.lives[-1]]
    is_capped = after.model.thresholds.is_at_cap(life.values[-1], life.limit)
    goes_on = trend.is_steady and trend.length >= MOST_OF_A_DAY and not is_capped
    least, most = sorted((drift, drift * goes_on))
    moved = log(new_curve.mean() / level)
    explained = min(max(moved, least), most)
    residuals = np.append(np.diff(old_curve) / level, np.diff(new_curve) / new_curve.mean())
    variance = DRIFT**2 + np.var(residuals)
    variance += after.model.seasonality.variance(old_part.times, new_part.times)
    # Where starts are not reported, a fall may be a restart that went unseen.
    could_be_young = moved < -NOISE and life.origin is not StartOrigin.REPORTED
    regained = min(_growth_to_come(new), -moved) * (could_be_young and not goes_on)
    # Real processes also drift by a tenth or so unprompted. Only a move made at once is proof.
    just_before, just_after = (
        side.model.level[side.bins[abs(side.times - edge) <= WARM_UP + width]]
        for side, edge in ((before, before.end), (after, after.start))
    )
    sudden = (median(just_after) - median(just_before)) / ((moved - explained) or 1)
    unproven = np.clip((moved - explained) * (1 - np.clip(sudden, 0, 1)), -LITTLE / 2, LITTLE / 2)
    found = Effect(
        Method.NO_RESTART,
        change=moved - explained,
        margin=2 * sqrt(variance),
        after_bytes=float(after.model.bins.mean[new_part.bins].mean()),
        ages=(length // 2, length),
        latest=moved - explained,
        earliest=moved - explained,
        age_doubt=(
            most - explained + max(unproven, 0),
            explained - least + regained - min(unproven, 0),
        ),
    )
    return _allow_for_load(found, before, old_part, new_part)


def _reversed(found: Effect | None) -> Effect | None:
    return found and replace(
        found,
        change=-found.change,
        latest=-found.change,
        after_bytes=found.before_bytes,
        age_doubt=found.age_doubt[::-1],
        load_doubt=found.load_doubt[::-1],
    )


def _compare(
    method: Method,
    before: Side,
    old_part: Side,
    new_part: Side,
    old: Spread,
    new: Spread,
    noise: float,
) -> Effect:
    model, change = new_part.model, log(new.level / old.level)
    noise += model.seasonality.variance(old_part.times, new_part.times)
    as_measured = (model.bins.mean[new_part.bins] / new_part.sizes).mean()
    found = Effect(
        method,
        change=change,
        margin=half_width(old, new, change, noise),
        after_bytes=new.level * float(as_measured),
        ages=(int(new_part.ages.min()), new_part.oldest),
        latest=change,
        earliest=change,
        grown=max(old.grown, new.grown),
    )
    return _allow_for_load(found, before, old_part, new_part)


def _allow_for_load(found: Effect, before: Side, old_part: Side, new_part: Side) -> Effect:
    """Widen the interval by all that load could explain, and the model has not taken out."""
    load = new_part.model.load
    if load is None or before.model is not new_part.model:
        return found
    moved = float(load.logs[new_part.bins].mean() - load.logs[old_part.bins].mean())
    beyond = float(_beyond_known_load(before, new_part).mean())
    steepest = min(load.slope + 2 * load.slope_error, STEEPEST_SLOPE)
    if load.is_traffic:
        taken_out, flattest = load.slope * moved, max(load.slope - 2 * load.slope_error, 0)
        known = [slope * (moved - beyond) for slope in (flattest, steepest)]
        ends = [one + slope * beyond for one in known for slope in (0, STEEPEST_SLOPE)]
    else:
        taken_out, ends = (
            0,
            [0, (steepest + STEEPEST_SLOPE * load.growth_share * found.grown) * moved],
        )
    doubt = max(max(ends) - taken_out, 0), max(taken_out - min(ends), 0)
    return replace(found, load_doubt=doubt, load_explains=taken_out)


def _beyond_known_load(before: Side, after: Side) -> Floats:
    """How far each bin's traffic lies outside all that the old side saw."""
    load = after.model.load
    if load is None or not load.is_traffic or before.model is not after.model:
        return np.zeros(len(after))
    old, own = load.relative[before.bins], load.relative[after.bins]
    seen = percentile(old, 1) * (1 - LOAD_CHANGE), percentile(old, 99) * (1 + LOAD_CHANGE)
    return np.asarray(np.log((1 + own) / (1 + own.clip(*seen))))


def _table(side: Side, ages: Ints) -> Table:
    table = tabulate(side, ages, (ages.min(), ages.max()), BLOCKS)
    return table.only(table.seen)


def _later_half(side: Side) -> tuple[Side, Table]:
    ages = side.ages
    youngest = ages[side.edges[side.rows]]  # Of each bin's life.
    seen_for = ages - youngest
    part = side.only(2 * seen_for >= seen_for.max())
    table = _table(part, seen_for[2 * seen_for >= seen_for.max()])
    return part, replace(table, ages=table.ages + youngest.min())


def _growth_to_come(table: Table, seconds: float = WEEK) -> float:
    """The log growth that `seconds` more would add, at the curve's rate less its error."""
    trend = fit_trend(table.ages, table.typical())
    return log1p(max(trend.rate - trend.error, 0) * seconds / DAY / max(trend.last, 1))
