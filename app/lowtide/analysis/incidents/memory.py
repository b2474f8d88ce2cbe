"""Classifies an OOM kill from the process's last memory readings."""

from lowtide.analysis.incidents.facts import BACK_OFF
from lowtide.analysis.incidents.model import Explanation, Facts, KillCause
from lowtide.analysis.incidents.shapes import (
    CLIMB_ENDS_ABOVE,
    SHORTEST_CLIMB,
    FinalClimb,
    find_climb,
    find_live_climb,
    scrape_interval,
    stay_above,
)
from lowtide.analysis.scales import MOST
from lowtide.types import NO_LIMIT, Metric, Series
from lowtide.units import DAY, HOUR, MINUTE, format_bytes, format_duration, format_rate, format_size

START_UP = 5 * MINUTE
SLOW = 30 * MINUTE  # A shorter climb is one piece of work.
SPARSE = 6 * MINUTE  # Between readings this far apart, a climb and a spike look alike.
MOSTLY_CACHE = 0.75  # RSS under this share of the limit did not fill it.

_MAKE_ROOM = "Unless it leaks, raise the limit, or shrink a cache, a heap or the number of workers."
_FIND_THE_SPIKE = "Look in its logs for the request or job that it had just begun."


def explain_memory(facts: Facts, run: Series | None, rss: Series | None, cap: float) -> Explanation:
    """Classify a kill. `cap` is the share of the limit above which a replica counts as at cap."""
    limit, at = facts.limit_bytes, facts.event.at
    if limit == NO_LIMIT:
        return Explanation(
            KillCause.NODE_PRESSURE,
            f"It had no limit of its own, so the node or its pod ran out of memory.{seen(facts)}",
            "Request what it really uses, and set a limit so that it cannot fill the node.",
        )
    if young := _youth(facts):
        return Explanation(
            KillCause.START_UP,
            f"{young}{seen(facts)}",
            "Raise the limit above what it needs to start, or have it load less at once.",
        )
    if run is None:
        return cannot_tell("there are no readings of this process")
    if not limit:
        step = "Give Lowtide the limit, from kube-state-metrics or with the samples."
        return cannot_tell("its limit is not known", seen(facts), step)
    silence, interval = at - int(run.times[-1]), scrape_interval(run)
    if silence > max(SPARSE, min(2 * (interval or 0), HOUR)):
        return cannot_tell(f"its readings stop {format_duration(silence)} before", seen(facts))
    if found := _near_limit(facts, run, rss, limit, cap):
        return found
    if interval is None:
        return cannot_tell("there is only one reading of this process", seen(facts))
    if interval > SPARSE:
        reason = f"readings {format_duration(interval)} apart cannot tell a climb from a spike"
        return cannot_tell(reason, seen(facts), "Sample memory every minute or more often.")
    if run.metric in (Metric.RSS, Metric.PSS):
        doubt = f" {run.metric.label} leaves out tmpfs and kernel memory, which the limit counts."
    else:
        doubt = " If its node ran out of memory instead, the node's kernel log says so."
    return Explanation(
        KillCause.SPIKE,
        f"{seen(facts).strip()} To reach the limit it took "
        f"{format_bytes(limit - int(run.values[-1]))} more, which no scrape saw.{doubt}",
        f"{_FIND_THE_SPIKE} Cap that work's size, or raise the limit: the true peak is unknown.",
    )


def explain_live_data(facts: Facts, live: Series) -> Explanation | None:
    """A leak inside a pre-touched or fully expanded heap does not move the working set."""
    climb, at = find_live_climb(live, facts.limit_bytes or 0), facts.event.at
    if not climb or live.times[-1] - climb.start < max(SLOW, MOST * (at - climb.start)):
        return None  # Too brief for a leak, or its readings stop long before the kill.
    return _slow_climb(facts, climb, "Its live data")


def cannot_tell(reason: str, known: str = "", next_step: str = "") -> Explanation:
    next_step = next_step or "Read the logs of the stopped container, and the pod's events."
    return Explanation(KillCause.UNKNOWN, f"Cannot tell, because {reason}.{known}", next_step)


def seen(facts: Facts) -> str:
    """A sentence on the last reading, with a leading space; empty if there is no reading."""
    if not (last := facts.last):
        return ""
    limit, silence = facts.limit_bytes, facts.event.at - last.at
    share = f", {last.bytes / limit:.0%} of its {format_size(limit)} limit" if limit else ""
    when = f", {format_duration(silence)} before the end," if silence else ""
    return f" Its last reading{when} was {format_bytes(last.bytes)}{share}."


def _youth(facts: Facts) -> str | None:
    if facts.age is not None:
        return (
            f"It had run for only {format_duration(facts.age)}." if facts.age <= START_UP else None
        )
    if facts.previous_at and (pause := facts.event.at - facts.previous_at) <= BACK_OFF:
        return f"Its last container had ended only {format_duration(pause)} before."
    return None


def _near_limit(
    facts: Facts, run: Series, rss: Series | None, limit: int, cap: float
) -> Explanation | None:
    level = int(run.values[-3:].max())
    if level < min(cap, CLIMB_ENDS_ABOVE) * limit:
        return None
    if rss and run.metric is not Metric.RSS and run.times[-1] - rss.times[-1] <= SPARSE:
        if (resident := int(rss.values[-3:].max())) < min(MOSTLY_CACHE * limit, level - limit / 5):
            return cannot_tell(
                f"RSS was only {format_bytes(resident)}, and the rest may be page cache, which the "
                "kernel frees, or tmpfs, which it cannot",
                seen(facts),
                "Check for files in a memory-backed volume. If there are none, it was a spike.",
            )
        if not find_climb(run, limit) and (climb := find_climb(rss, limit)):
            return _slow_climb(facts, climb, "RSS")  # Page cache filled the rest all along.
    if climb := find_climb(run, limit):
        return _slow_climb(facts, climb, "It")
    if level < cap * limit:
        return None
    since = stay_above(run, cap * limit)
    if run.times[-1] - since >= SHORTEST_CLIMB:
        return Explanation(
            KillCause.AT_CAP,
            f"It had been above {cap:.0%} of its limit for "
            f"{format_duration(facts.event.at - since)}, so any burst was enough.{seen(facts)}",
            _MAKE_ROOM,
            since=since,
        )
    before = run.times < since
    if not before.any() or since - run.times[before][-1] > SPARSE:
        return cannot_tell("too few readings show how it came to its limit", seen(facts))
    recent = before & (run.times >= since - SHORTEST_CLIMB)
    low = int(run.values[recent].min())
    if level - low < (1 - CLIMB_ENDS_ABOVE) * limit / 2:
        return Explanation(
            KillCause.AT_CAP,
            f"It ran close to its limit, so a small burst was enough.{seen(facts)}",
            _MAKE_ROOM,
        )
    began = int(run.times[recent & (run.values <= low + (level - low) / 10)][-1])
    return _fast_rise(facts, began, low)


def _fast_rise(facts: Facts, began: int, low: int) -> Explanation:
    return Explanation(
        KillCause.FAST_RISE,
        f"It rose from {format_bytes(low)} in its last "
        f"{format_duration(facts.event.at - began)}.{seen(facts)}",
        f"{_FIND_THE_SPIKE} Cap that work's size, or raise the limit.",
        since=began,
    )


def _slow_climb(facts: Facts, climb: FinalClimb, what: str) -> Explanation:
    length = facts.event.at - climb.start
    if length < SLOW:
        return _fast_rise(facts, climb.start, climb.low)
    return Explanation(
        KillCause.SLOW_CLIMB,
        f"{what} climbed from {format_bytes(climb.low)} for {format_duration(length)}, by about "
        f"{format_rate(climb.per_day, hourly=length < DAY)}.{seen(facts)}",
        "Profile a replica that has run for a while. If it leaks, a higher limit only delays this.",
        since=climb.start,
    )
