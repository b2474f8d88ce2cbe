"""Whether one container of a canary may go on: pass, fail or inconclusive, and why.

A controller asks every minute, so that chance gets many tries. Unlike `lowtide gate`, which is
asked once, a failure therefore needs the whole interval to lie past the tolerance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from lowtide.analysis.detectors.kills import crash_loops
from lowtide.analysis.distributions import poisson_at_least
from lowtide.analysis.effect import Method, percent
from lowtide.analysis.interval import CONFIDENCE_TO_CALL
from lowtide.analysis.scales import DRIFT, MOST, NEARLY_ALL, NOISE, WARM_UP
from lowtide.analysis.thresholds import Thresholds
from lowtide.analysis.verdicts.newest import HOLD
from lowtide.analysis.verdicts.sentences import BASIS
from lowtide.analysis.verdicts.young import OLDEST_YOUNG, Young
from lowtide.types import KILL_KINDS, OUT_OF_MEMORY, Event, EventKind
from lowtide.units import (
    HOUR,
    MINUTE,
    format_bytes,
    format_duration,
    format_interval,
    format_percent,
    plural,
)

START_UP = 10 * MINUTE  # Until then, a slow node or a cold cache can make equal pods differ.
LEAST_LOAD_SHARE = 1 / 2  # With less work, what leaks on each request may not show.


class CanaryResult(StrEnum):
    """From best to worst."""

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"


class Reason(StrEnum):
    WITHIN_TOLERANCE = "within_tolerance"
    LARGER = "larger"
    GROWS = "grows"
    OUT_OF_MEMORY = "out_of_memory"
    CRASH_LOOP = "crash_loop"
    KILLED = "killed"
    AT_CAP = "at_cap"
    OUTLIER = "outlier"
    UNKNOWN_WORKLOAD = "unknown_workload"
    AMBIGUOUS_WORKLOAD = "ambiguous_workload"
    NO_CANARY = "no_canary"
    NO_STABLE = "no_stable"
    STALE = "stale"
    TOO_YOUNG = "too_young"
    TOO_OLD = "too_old"
    NO_SHARED_AGE = "no_shared_age"
    LOAD = "load"
    UNCERTAIN = "uncertain"


class Judgement(NamedTuple):
    result: CanaryResult
    reason: Reason
    sentence: str


@dataclass(frozen=True, slots=True)
class Rule:
    tolerance_percent: float = 10  # Releases that changed nothing differ by several percent.
    min_minutes: int = 20
    assume_equal_load: bool = False


class Exits(NamedTuple):
    events: list[Event]
    pod_seconds: int  # The total running time in which the events occurred.


def inconclusive(reason: Reason, sentence: str) -> Judgement:
    return Judgement(CanaryResult.INCONCLUSIVE, reason, sentence)


def judge_exits(
    canary: Exits, stable: Sequence[Exits], thresholds: Thresholds
) -> tuple[Judgement, Event] | None:
    """Judge OOM kills and crash loops against the stable pods' worst rate in any period given.

    Also returns the last exit that counted.
    """

    def ooms(events: list[Event]) -> list[Event]:
        return [one for one in events if one.kind in OUT_OF_MEMORY]

    def loops(events: list[Event]) -> list[Event]:
        ends = [one._replace(kind=EventKind.RESTART) for one in events]
        return crash_loops(ends, thresholds.crash_loop_restarts)

    found = None
    faults: tuple[tuple[Callable[[list[Event]], list[Event]], Reason, str], ...] = (
        (ooms, Reason.OUT_OF_MEMORY, "ran out of memory: {}"),
        (loops, Reason.CRASH_LOOP, "is in CrashLoopBackOff, with {}"),
    )
    for pick, reason, words in faults:
        if not (count := len(own := pick(canary.events))):
            continue
        last = max(own)
        rate = max((len(pick(one.events)) / one.pod_seconds for one in stable), default=0)
        noun = "restart" if reason is Reason.CRASH_LOOP else "kill"
        sentence = f"The canary {words.format(plural(count, noun))}."
        if poisson_at_least(count, rate * canary.pod_seconds) < 1 - CONFIDENCE_TO_CALL:
            return Judgement(CanaryResult.FAIL, reason, sentence), last
        found = found or (inconclusive(reason, f"{sentence} The stable pods do so too."), last)
    kills = [one for one in canary.events if one.kind in KILL_KINDS or one.may_be_oom_kill]
    if kills and not found:
        sentence = f"{kills[-1].replica}: {kills[-1].kind.label}. Memory may have been the cause."
        return inconclusive(Reason.KILLED, sentence), kills[-1]
    return found


def judge_memory(young: Young | None, age: int, rule: Rule, thresholds: Thresholds) -> Judgement:
    """Judge the canary's memory. `age` is the greatest age at which a canary pod was sampled."""
    needed = rule.min_minutes * MINUTE
    too_young = inconclusive(
        Reason.TOO_YOUNG,
        f"The canary has been seen for {format_duration(age)} of {format_duration(needed)}.",
    )
    if age < min(needed, START_UP) or (age < needed and not young):
        return too_young
    if not young:
        if age >= OLDEST_YOUNG:
            sentence = f"The canary is over {format_duration(OLDEST_YOUNG)} old. Compare by hand."
            return inconclusive(Reason.TOO_OLD, sentence)
        sentence = "Too few samples, or none from the canary's start with stable pods beside it."
        return inconclusive(Reason.NO_SHARED_AGE, sentence)

    found = young.effect
    # A tenth of a small sidecar is nothing to roll back for.
    allowed = max(rule.tolerance_percent, 100 * thresholds.min_change / found.before_bytes)
    allowed = round(allowed, 1)
    interval = _interval(percent(found.low), percent(found.high), allowed)
    said = f"Memory is {format_percent(percent(found.change))} ({interval}) {BASIS[found.method]}"
    tolerance = f"the tolerance of {allowed:g}%"
    widening, checked = found.latest - found.change, found.ages[1]
    is_equal_age = found.method is Method.EQUAL_AGE
    is_past_start_up = checked >= min(needed, START_UP) if is_equal_age else age >= needed
    # Growth of the gap is measured within the same pods, so pod-to-pod variation cancels out.
    luck = max(found.earliest, 0) + NOISE + found.load_doubt[0]
    if is_past_start_up and percent(found.low + min(widening, 0) - young.baseline_rise) >= allowed:
        return Judgement(CanaryResult.FAIL, Reason.LARGER, f"{said}, past {tolerance}.")
    grown_to = max(found.low + widening, found.latest - luck) - young.baseline_rise
    has_grown = widening > 0 and found.latest > young.tooth
    if is_past_start_up and has_grown and percent(grown_to) > allowed:
        sentence = f"{said} and has grown to {format_percent(percent(found.latest))}"
        return Judgement(CanaryResult.FAIL, Reason.GROWS, f"{sentence}, past {tolerance}.")
    held = sorted(one.held for one in young.standings)
    most_held = held[(len(held) - 1) // 2] if held and age >= START_UP + HOLD else 0
    if percent(most_held - luck - young.burst) > allowed:
        sentence = f"{said}, and {format_percent(percent(most_held))} or more for the last "
        sentence += f"{format_duration(HOLD)}, past {tolerance}."
        return Judgement(CanaryResult.FAIL, Reason.GROWS, sentence)
    if age < needed:
        return too_young
    if not is_equal_age or checked < NEARLY_ALL * age or 2 * found.ages[0] > checked:
        sentence = f"The stable pods' first {format_duration(age)} are not stored, and a young pod "
        return inconclusive(Reason.NO_SHARED_AGE, sentence + "is often smaller. Restart one.")
    if by_pod := _judge_pods(young, allowed, said, thresholds):
        return by_pod
    if young.load_share is None and not rule.assume_equal_load:
        sentence = f"{said}, but with no CPU or request rates the canary may be idle. "
        return inconclusive(Reason.LOAD, sentence + "Collect them, or set assume_equal_load.")
    if young.load_share is not None and young.load_share < LEAST_LOAD_SHARE:
        sentence = f"{said}, but a canary pod has {young.load_share:.0%} of a stable pod's load."
        return inconclusive(Reason.LOAD, sentence + " Give it more traffic.")

    def will_exceed_tolerance(by_load: float) -> bool:
        # `latest` is centred 3/8 of the ages after `change`. A new leak is within any tolerance.
        in_an_hour = (widening - by_load) * (1 + WARM_UP / (checked * 3 / 8))
        is_past = percent(found.high + in_an_hour) > allowed >= percent(found.change)
        return widening - by_load > DRIFT and is_past

    known, at_most = young.widened_by_load
    if will_exceed_tolerance(max(known, at_most)):
        return inconclusive(Reason.GROWS, f"{said}, and the gap widens with age.")
    if will_exceed_tolerance(known):
        return inconclusive(Reason.LOAD, f"{said}. The gap widens, but load has risen too.")
    if percent(found.high) <= allowed:
        # A slow leak is still within the tolerance after 20 minutes. Only its slope shows it.
        rate, error = young.extra_climb
        rate -= known * HOUR / (checked * 3 / 8)
        if rate > 0 and percent(rate + error) > MOST * allowed:
            sentence = f"{said}, but it is climbing faster than the stable pods did at that age."
            return inconclusive(Reason.GROWS, sentence)
        return Judgement(CanaryResult.PASS, Reason.WITHIN_TOLERANCE, f"{said}, within {tolerance}.")
    if young.is_less_busy and percent(found.high - found.load_doubt[1]) <= allowed:
        sentence = f"{said}, but less load than the stable pods had at that age could hide a rise."
        return inconclusive(Reason.LOAD, sentence)
    if percent(found.low) >= allowed:
        doubt = "the gap narrows with age" if widening < 0 else "that may be start-up"
        doubt = "the stable pods have risen too" if young.baseline_rise else doubt
        return inconclusive(Reason.UNCERTAIN, f"{said}, past {tolerance}, but {doubt}.")
    sentence = f"{said}: a rise past {tolerance} is neither shown nor ruled out."
    return inconclusive(Reason.UNCERTAIN, sentence)


def _judge_pods(
    young: Young, allowed: float, said: str, thresholds: Thresholds
) -> Judgement | None:
    """Find pods that are at the cap or past the tolerance, even if the mean is within it."""
    stable, canary = (
        {pod: peak for pod, peak in side.items() if thresholds.is_at_cap(*peak)}
        for side in young.peaks
    )
    # One stable pod among many at the cap is no excuse for a whole canary.
    if len(canary) * len(young.peaks[0]) > 2 * len(stable) * len(young.peaks[1]):
        pod, (size, limit) = max(canary.items(), key=lambda item: item[1][0] / item[1][1])
        sentence = f"{pod} peaked at {size / limit:.0%} of its {format_bytes(limit)} limit, and "
        sentence += "most of the stable pods" if stable else "the stable pods"
        return inconclusive(Reason.AT_CAP, f"{sentence} are not at the cap.")
    past = [one for one in young.standings if percent(one.gap) > allowed and one.is_above_most]
    if 2 * len(past) > len(young.standings):
        if percent(young.effect.change) > allowed:
            return None  # The mean says so itself.
        sentence = f"{said}, but {_past(past[len(past) // 2].gap, allowed)} in the newest samples."
        return inconclusive(Reason.GROWS, sentence)
    if apart := next((one for one in past if one.is_above_all), None):
        sentence = f"{said}, but {apart.replica} is at {_past(apart.gap, allowed)}, above every "
        return inconclusive(Reason.OUTLIER, sentence + "stable pod of that age.")
    return None


def _interval(low: float, high: float, allowed: float) -> str:
    """Format the interval, with a decimal if rounding would move an end across the tolerance."""
    if all(abs(end - allowed) >= 1 for end in (low, high)):
        return format_interval(low, high)
    return f"{low:+g} to {high:+g}".replace("-", "−")


def _past(gap: float, allowed: float) -> str:
    size = percent(gap)
    return f"+{size:g}%" if size - allowed < 1 else format_percent(size)
