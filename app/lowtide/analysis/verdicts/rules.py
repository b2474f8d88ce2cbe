"""From an effect to a verdict."""

from dataclasses import replace
from math import log

from lowtide.analysis.effect import Effect, Method, percent
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.scales import LITTLE, WARM_UP
from lowtide.analysis.sides import GLARING_PERCENT
from lowtide.analysis.thresholds import DEFAULTS, Thresholds
from lowtide.analysis.verdicts.result import Verdict, Wait


def decide(
    found: Effect, old_age: int, thresholds: Thresholds, *, ageing: bool
) -> tuple[Verdict, Wait | None]:
    """`old_age` is how long the old side lived, and `ageing` whether older ages may yet be seen."""
    verdict, wait = _decide(found, old_age, thresholds, ageing)
    if found.method is Method.NO_SHARED_AGE and verdict is not Verdict.REGRESSED:
        return Verdict.TOO_EARLY, Wait.SHARED_AGE
    if wait is Wait.PRECISION and sum(found.load_doubt) > found.margin:
        return verdict, Wait.LOAD
    return verdict, wait


def in_total(found: Effect, old_replicas: float, new_replicas: float) -> Effect:
    """Convert a per-replica effect into the effect on the total, with no correction for load."""
    shift = found.load_explains + log(new_replicas / old_replicas)
    return replace(
        found, change=found.change + shift, latest=found.latest + shift, load_doubt=(0, 0)
    )


def smallest_percent(thresholds: Thresholds, level: float) -> float:
    """The smallest change worth a verdict: the step thresholds if overridden, or else 5%."""
    is_set = thresholds.step_percent != DEFAULTS.step_percent
    least = thresholds.min_change * (thresholds.min_change != DEFAULTS.min_change)
    return max(thresholds.step_percent if is_set else SMALLEST_EFFECT_PERCENT, 100 * least / level)


def _decide(
    found: Effect, old_age: int, thresholds: Thresholds, ageing: bool
) -> tuple[Verdict, Wait | None]:
    change, low, high, latest = map(percent, (found.change, found.low, found.high, found.latest))
    smallest, checked = smallest_percent(thresholds, found.before_bytes), found.ages[1]
    if found.method is Method.NO_RESTART:
        if checked < WARM_UP / 2:  # Any burst can move a running process for this long.
            return Verdict.TOO_EARLY, Wait.PRECISION
    elif checked < min(WARM_UP, LITTLE * old_age) and (ageing or abs(change) <= GLARING_PERCENT):
        return Verdict.TOO_EARLY, Wait.WARM_UP

    if abs(change) >= smallest and (low > 0 or high < 0):
        lasting = latest if change > 0 else -latest
        # A saving that is shrinking may be no more than a slower warm-up.
        needed = min(change / 2, smallest) if change > 0 else -change * (1 - LITTLE / 2)
        if ageing and checked < old_age / 2 and lasting < needed:
            return Verdict.TOO_EARLY, Wait.TREND
        return Verdict.REGRESSED if change > 0 else Verdict.IMPROVED, None

    if max(-low, high) > smallest:
        return Verdict.TOO_EARLY, Wait.PRECISION
    if abs(latest) > smallest:
        return Verdict.TOO_EARLY, Wait.TREND
    if ageing and percent(found.unchecked_growth) > smallest:
        return Verdict.TOO_EARLY, Wait.OLDER_AGES
    return Verdict.NO_CHANGE, None
