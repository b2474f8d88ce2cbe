"""`leak`: memory keeps rising with age. Gives the rate, and the time to the limit."""

from typing import NamedTuple

import numpy as np

from lowtide.analysis.eras import Eras, last_level, seconds_to_limit
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.growth import Growth, Trend
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import count_distinct
from lowtide.analysis.scales import (
    DEEP_FALL,
    LITTLE,
    LONG_CLIMB,
    MOST,
    MOST_OF_A_DAY,
    NOISE,
    PASSING,
    SETTLED,
)
from lowtide.types import Metric
from lowtide.units import DAY, HOUR, WEEK, format_bytes, format_duration, format_rate, format_time

UNKNOWN_WAIT = 2 * WEEK  # For the next deploy, where none has been seen or it is overdue.
FAR_OFF = 90 * DAY  # A straight line says little beyond this.
FIX_THE_LEAK = "Fix its leak, and until then restart it in time. More memory only delays a kill."


class _Climb(NamedTuple):
    era: Growth
    trend: Trend

    @property
    def has_stopped(self) -> bool:
        """Whether the climb stopped by itself, and not because the limit held it back."""
        return self.trend is not self.era.now and not reaches_cap(self.era)

    @property
    def start(self) -> int:
        return self.era.side.start + round(max(self.era.onset - self.era.ages[0], 0))

    @property
    def end(self) -> int:
        side = self.era.side
        left = (self.era.ages[-1] - self.trend.oldest) * self.has_stopped
        return max(side.end - round(left), self.start)


def find_leaks(model: Model, eras: Eras) -> list[DetectedFinding]:
    """One finding for each run of leaking eras. An era that is too short to tell continues it."""
    findings, episode = [], list[_Climb]()
    for index, era in enumerate(eras.growths):
        largest = max(eras.growths, key=lambda one: len(one.side))
        beside = [one for one in (eras.growths[max(index - 1, 0)], largest) if one is not era]
        if era.climb and _is_leak(model, era, era.climb, beside) and not _fills(era, eras):
            episode.append(_Climb(era, era.climb))
            is_over = episode[-1].has_stopped
        else:
            is_over = bool(episode) and _has_ended(episode[-1].trend, era)
        if is_over:
            findings.append(_describe(model, episode, ongoing=False))
            episode = []
    if episode:
        # Use the newest release's rate once it is precise enough, and its era's until then.
        newest, known = eras.newest, episode[-1].trend
        if newest and newest.now is not known:
            now = newest.now
            is_precise = now.is_steady and now.error <= max(known.error, LITTLE * now.rate / 2)
            if is_precise or (now.interval[0] > known.rate and not eras.precedent):
                episode.append(_Climb(newest, now))
        findings.append(_describe(model, episode, ongoing=True))
    return findings


def describe_climb(era: Growth) -> DetectedFinding:
    """Describe an era as an ongoing leak, when other evidence than its curve has shown one."""
    return _describe(era.side.model, [_Climb(era, era.now)], ongoing=True)


def _has_ended(climb: Trend, later: Growth) -> bool:
    """Whether a later era is clearly slower, or ran as long and seems far slower."""
    ran_as_long = np.ptp(later.ages) >= max(climb.length, LONG_CLIMB)
    is_slower = later.now.interval[1] < MOST * climb.rate
    return bool(is_slower or (ran_as_long and later.now.rate < climb.rate / 2))


def _is_leak(model: Model, era: Growth, climb: Trend, beside: list[Growth]) -> bool:
    # A leak is a shrinking share of its own level, so a long life needs only a week's gain.
    slowest = (climb.last - climb.gain) * model.thresholds.leak_percent_per_day / 100
    slowest *= min(1, WEEK / climb.length)
    gained = climb.rate * (climb.oldest - max(era.onset, era.ages[0])) / DAY
    if climb.rate < slowest or gained < model.thresholds.min_change:
        return False
    first = era.side.bins[0]
    if np.exp(model.level[first]) - np.exp(era.levels[first]) > gained:
        return False  # It has not yet made up for a step down.
    if reaches_cap(era):
        # A short way back to the cap after a restart only regains a plateau.
        had_room = not model.thresholds.is_at_cap(climb.last - climb.gain, last_level(era.side)[2])
        is_far = climb is era.now and climb.gain >= DEEP_FALL * climb.last
        return had_room and (is_far or climb.length >= PASSING)
    return not _ends_by_design(era) and not any(_is_usual(model, era, climb, one) for one in beside)


def _fills(era: Growth, eras: Eras) -> bool:
    """Whether other releases also climb like this and then stop, as when a cache fills."""
    climb, side = era.climb, era.side
    if climb is None or climb is era.now or era.onset or reaches_cap(era):
        return False
    outlived = side.model.releases[side.life[side.ages > climb.oldest]]
    return len(np.unique(outlived)) > 1 or any(
        other is not era and not other.goes_on and 2 * other.gain_over(climb) > climb.gain
        for other in eras.growths
    )


def reaches_cap(era: Growth) -> bool:
    return bool(era.side.model.ends_at_cap[era.side.lives].any())


def _ends_by_design(era: Growth) -> bool:
    """Short climbs that come again and again are recycled workers, jobs or mere warm-ups."""
    side, model, length = era.side, era.side.model, era.ages[-1] - era.ages[0]
    running = count_distinct(model.bins.slot[side.bins]) * model.bins.width
    if length >= MOST_OF_A_DAY or running < 2 * length:
        return False
    names = {model.lives[number].replica for number in side.lives.tolist()}
    is_job = running < MOST * (side.end - side.start)
    is_small = length < SETTLED and era.now.gain < LITTLE * era.now.last
    return is_small or is_job or len(side.lives) >= 3 * len(names)


def _is_usual(model: Model, era: Growth, climb: Trend, other: Growth) -> bool:
    """Whether other releases, which did not leak, climbed as far at these ages or held as much."""
    if reaches_cap(other) or (other.now.is_steady and not _ends_by_design(other)):
        return False
    is_spent = other.now.is_steady or other.now.interval[1] < climb.rate
    is_spent &= len(other.side) >= len(era.side)
    if is_spent and other.climb in (None, other.now) and 2 * other.gain_over(climb) > climb.gain:
        return True
    stayed = other.now.length >= min(model.hold, climb.length) / 2
    is_level = (
        stayed
        and other.now.rate + other.now.error < climb.rate / 2
        and other.side.start < era.side.start <= other.side.end + PASSING
    )
    return is_level and climb.last <= other.now.last * (1 + NOISE)


def _describe(model: Model, episode: list[_Climb], ongoing: bool) -> DetectedFinding:
    last = episode[-1]
    side, trend = last.era.side, last.trend
    is_short = all(np.ptp(one.era.ages) < MOST_OF_A_DAY for one in episode)
    level, (_, age, limit) = last.era.now.last, last_level(side)
    watched = min(age, last.end - last.start)
    gained = min(level, trend.rate * watched / DAY)
    if last.has_stopped:
        gained = level - float(np.interp(last.era.onset, last.era.ages, last.era.curve))
    evidence = {
        "bytes_per_day": round(trend.rate),
        "interval_bytes_per_day": [round(rate) for rate in trend.interval],
        "percent_per_day": round(100 * trend.rate / max(trend.last - trend.gain, 1), 1),
        "lives": len({life for one in episode for life in one.era.side.lives.tolist()}),
        "line": _line(last, age, watched),
    }
    verb = "grows" if ongoing else "grew"
    verb = f"Live data {verb}" if model.measure is Metric.HEAP_LIVE else verb.capitalize()
    sentence = f"{verb} {format_rate(trend.rate, is_short)} with age"
    urgent, left = False, None if last.has_stopped else seconds_to_limit(side, trend)
    if left is not None:
        has_reached = any(reaches_cap(one.era) for one in episode[-2:])
        urgent = has_reached or age + left <= _likely_life(model, age)
        evidence |= {"limit_bytes": limit, "age_at_limit_seconds": round(age + left)}
        running = ongoing and side.end >= model.ends - model.skew - HOUR
        if running:
            evidence["seconds_to_limit"] = round(left)
        since = None if running and (urgent or not model.deploys) else age
        sentence += f"; {outlook(model, left, since)}"
    if last.has_stopped:
        sentence += f" for {format_duration(watched)}, {format_bytes(gained)} in all, then stopped"
    sentence += f".{_since_deploy(episode, is_short)}"
    next_step = "Take snapshots of a young and an old replica, to see what grows."
    if is_short and not reaches_cap(last.era) and side.end - episode[0].start < MOST_OF_A_DAY:
        urgent &= left is not None and left < DAY
        sentence += f" It was steady for {format_duration(watched)}, but so is a slow warm-up."
        next_step = "Keep it running for a day: a warm-up slows down, and a leak keeps its pace."
    if urgent:
        next_step = (
            "Take a snapshot to see what grows, then restart it before it reaches the limit."
        )
    return DetectedFinding(
        kind=FindingKind.LEAK,
        start=episode[0].start,
        end=model.ends if ongoing else last.end,
        replica=None,
        delta_bytes=round(gained),
        measure=model.measure,
        severity=Severity.URGENT if urgent else Severity.WARNING,
        ongoing=ongoing,
        sentence=sentence,
        next_step=next_step,
        evidence=evidence,
    )


def _line(climb: _Climb, age: int, watched: int) -> list[list[int]]:
    """The climb as one life ran it. After a restart, that life is short of the curve's end."""
    era, end = climb.era, climb.end
    if climb.has_stopped:
        oldest = int(np.argmax(era.side.ages))
        birth = era.side.times[oldest] - era.side.ages[oldest]
        ages = max(era.onset, era.ages[0]), climb.trend.oldest
        return [[round(birth + one), round(era.bytes_at(one))] for one in ages]
    level = era.bytes_at(age)
    if era.onset:
        watched = min(watched, max(age - round(era.onset), 0))
    gained = min(level, climb.trend.rate * watched / DAY)
    return [[end - watched, round(level - gained)], [end, round(level)]]


def outlook(model: Model, left: float, age: int | None = None) -> str:
    """Say when the limit will be reached: from now or, given `age`, counted from a deploy."""
    is_heap = model.limit_is_heap
    if left > FAR_OFF:
        return "a full heap is months away" if is_heap else "its limit is months away"
    event = "the heap is full" if is_heap else "it reaches its limit"
    if age is not None:
        return f"{event} {format_duration(age + left)} after a deploy"
    if left:
        return f"{event} in {format_duration(left)}"
    return event if is_heap else "it has reached its limit"


def _since_deploy(episode: list[_Climb], is_short: bool) -> str:
    """Names the deploy at which the rate last doubled or halved, or else at which it began."""
    rate, first = episode[-1].trend.rate, episode[-1]
    for earlier in reversed(episode[:-1]):
        if not rate / 2 < earlier.trend.rate < 2 * rate:
            was = format_rate(earlier.trend.rate, is_short)
            return f" Until {_deploy(first)} it grew {was}."
        first = earlier
    model, side = first.era.side.model, first.era.side
    is_from_deploy = first.start == side.start and model.births[side.lives[0]] in model.deploys
    return f" It began with {_deploy(first)}." if is_from_deploy else ""


def _deploy(climb: _Climb) -> str:
    life = climb.era.side.model.lives[climb.era.side.lives[0]]
    return f"the deploy of {format_time(life.start)}"


def _likely_life(model: Model, age: int) -> int:
    """The age that a life may well reach before a deploy ends it."""
    longest = int(np.diff([model.begins, *model.deploys]).max(initial=0))
    return longest if longest >= age else age + min(age if longest else UNKNOWN_WAIT, UNKNOWN_WAIT)
