"""Reasons not to size a workload from its peak, such as leaks, kills or too little history."""

from typing import NamedTuple

from lowtide.analysis.advice.allocation import is_same_size, limits_when
from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.model import Action
from lowtide.analysis.advice.usage import LEAST_RUNS
from lowtide.analysis.finding import DetectedFinding, FindingKind
from lowtide.analysis.scales import NEARLY_ALL
from lowtide.types import Event, EventKind
from lowtide.units import DAY, HOUR, WEEK, format_duration, format_size, how_often, iso, plural

KILL_MEMORY = 2 * WEEK  # A weekly job that killed it gets two chances to do so again.
NEAR_CAP_SHARE = 0.9  # Of the limit: a slightly larger peak would be a kill.
SEEN_SHARE = 0.75  # Of the policy's days must have data, so that an outage or two is no bar.
STALE_AFTER = 3 * WEEK  # Older data says too little about what runs today.
MOST_OVER_LIMIT = 4  # Heroku lets a dyno reach twice its quota. Nothing allows four times.
LENGTH_SLACK = 12 * HOUR  # An export of "the last 7 days" is often a little short of them.


class Obstacle(NamedTuple):
    action: Action
    summary: str
    reason: str
    at: int = 0  # When the trouble that calls for a raise was last seen.
    is_heap: bool = False  # It is the heap that is too small.


def find_obstacle(evidence: Evidence) -> Obstacle | None:
    """The most serious obstacle, if there is any."""
    recent, days = recent_findings(evidence), evidence.rules.policy.margins.days
    leaks = [one for one in recent if one.kind is FindingKind.LEAK]
    if leak := next((one for one in leaks if one.ongoing), None):
        reason = f"{leak.sentence} Any limit only sets the time of the next kill."
        return Obstacle(Action.FIX_FIRST, "Fix the leak before changing its size.", reason)
    limits = evidence.history.limits
    if limits and all(limits) and evidence.usage.peak > MOST_OVER_LIMIT * max(limits):
        reason = "It has readings of many times its limit, which no platform allows."
        return Obstacle(Action.WAIT, "Check the units of its memory and its limit.", reason)
    if obstacle := _oom_kills(evidence) or _full_heap(evidence) or _cap(evidence, recent):
        return obstacle
    if leaks or any(one.kind is FindingKind.KILLS for one in recent):
        trouble = "leaking" if leaks else "being killed"
        return wait(f"It was {trouble} in the last {plural(days, 'day')}.")
    return _short_history(evidence) or _mixed_sizes(evidence)


def recent_findings(evidence: Evidence) -> list[DetectedFinding]:
    usage = evidence.usage
    since = max(usage.start, usage.watched_since(evidence.rules.policy.margins.days * DAY))
    return [one for one in evidence.detection.findings if one.ongoing or one.end >= since]


def recent_events(evidence: Evidence) -> list[Event]:
    since = evidence.usage.watched_since(KILL_MEMORY)
    return [event for event in evidence.events if event.at >= since]


def wait(reason: str) -> Obstacle:
    return Obstacle(Action.WAIT, "Leave it as it is until it has run without trouble.", reason)


def _oom_kills(evidence: Evidence) -> Obstacle | None:
    kills = [event for event in recent_events(evidence) if event.kind is EventKind.OOM_KILL]
    if not kills:
        return None
    reason = (
        f"{plural(len(kills), 'OOM kill')}, the last on {iso(kills[-1].at)[:10]}. "
        "Samples miss the moment of a kill, so its true peak is unknown."
    )
    limits = limits_when(evidence.history, kills)
    return _raise_or_wait(evidence, kills[-1].at, max(one or 0 for one in limits), reason)


def _full_heap(evidence: Evidence) -> Obstacle | None:
    heap = evidence.heap
    exits = [event for event in recent_events(evidence) if event.kind is EventKind.HEAP_FULL]
    if exits:
        reason = f"It ran out of heap {how_often(len(exits))}, last on {iso(exits[-1].at)[:10]}."
        if heap.has_grown_since(exits[-1].at):
            return wait(f"{reason} Its heap has been raised since.")
    elif heap.inside.collections.last_left >= NEARLY_ALL * heap.inside.room_for_live > 0:
        reason = "Collections leave less than a fifth of its heap free."
    else:
        return None
    return Obstacle(Action.RAISE, "Raise its heap.", reason, is_heap=True)


def _cap(evidence: Evidence, recent: list[DetectedFinding]) -> Obstacle | None:
    caps = [one for one in recent if one.kind is FindingKind.AT_CAP]
    if not caps or evidence.is_page_cache:
        return None
    cap, usage = max(caps, key=lambda one: one.end), evidence.usage
    reason = f"{cap.sentence} At a cap, the demand is unknown."
    since = usage.peak_between(cap.end + HOUR, usage.end)
    comes_back = (
        sum(one.kind is cap.kind and one.end >= usage.start for one in evidence.detection.findings)
        > 1
    )
    if not (cap.ongoing or comes_back) and since < evidence.limit * NEAR_CAP_SHARE:
        return wait(reason)
    return _raise_or_wait(evidence, cap.end, cap.evidence["limit_bytes"], reason)


def _raise_or_wait(evidence: Evidence, at: int, limit_then: int, reason: str) -> Obstacle:
    """Raise, unless someone has done so since the trouble."""
    if 0 < limit_then < evidence.limit * NEAR_CAP_SHARE:
        return wait(f"{reason} Its limit has since been raised from {format_size(limit_then)}.")
    return (
        Obstacle(Action.RAISE, "Raise its limit.", reason, at) if evidence.limit else wait(reason)
    )


def _mixed_sizes(evidence: Evidence) -> Obstacle | None:
    """Wait while replicas have different sizes, as they do during a rollout."""
    since = evidence.usage.watched_since(HOUR + evidence.usage.skew)
    live = [span for span in evidence.history.spans if span.end >= since]
    for sizes in ([span.limit_bytes for span in live], [span.request_bytes for span in live]):
        if (known := sorted(filter(None, sizes))) and not is_same_size(known[0], known[-1]):
            reason = (
                f"In the last hour they had {format_size(known[0])} to {format_size(known[-1])}."
            )
            return Obstacle(Action.WAIT, "Wait until its replicas are all of one size.", reason)
    return None


def _short_history(evidence: Evidence) -> Obstacle | None:
    usage, days = evidence.usage, evidence.rules.policy.margins.days
    seen, needed = usage.seen(usage.end - STALE_AFTER), days * DAY * SEEN_SHARE
    if usage.is_intermittent:
        seen, needed = usage.seen(), LEAST_RUNS * DAY
    if usage.length >= days * DAY - LENGTH_SLACK and seen >= needed:
        return None
    reason = f"Advice needs {days} days of recent data, and it has {format_duration(seen)}."
    return Obstacle(Action.WAIT, "Wait for more history.", reason)
