"""The one check in front of every cut and every all-clear: what was not seen is not fine.

Patches are made only from the changes of advice that has passed it.
"""

from itertools import pairwise

from lowtide.analysis.advice.allocation import Allocation, limits_when
from lowtide.analysis.advice.evidence import PEAK_MEMORY, Evidence
from lowtide.analysis.advice.model import Action
from lowtide.analysis.advice.obstacles import (
    KILL_MEMORY,
    NEAR_CAP_SHARE,
    Obstacle,
    recent_events,
    recent_findings,
    wait,
)
from lowtide.analysis.advice.unfinished_growth import unfinished_growth
from lowtide.analysis.finding import FindingKind
from lowtide.analysis.model.measures import ENOUGH_COVERAGE, are_alike, replica_hours
from lowtide.analysis.model.samples import MetricSamples
from lowtide.analysis.runtime.wording import uncollected
from lowtide.analysis.scales import DEEP_FALL
from lowtide.types import BlindSpot, ContainerRole, Event, EventKind, History, Platform, Stat
from lowtide.units import HOUR, format_bytes, format_size, how_often, iso

LONGEST_INTERVAL = 3 * HOUR  # Samples further apart can miss the top of a daily pattern.
UNSEEN_KILL_SHARE = 0.7  # Of the limit: from here, a burst between two samples can reach it.


def check(evidence: Evidence, advised: Allocation) -> Obstacle | None:
    """Why the workload cannot be said to be safe at these sizes, if it cannot."""
    current = evidence.current
    lowers_limit = (advised.limit_bytes or 0) < (current.limit_bytes or 0)
    lowers_request = (advised.request_bytes or 0) < (current.request_bytes or 0)
    obstacle = _unseen_kills(evidence) or _unseen_peaks(evidence) or _still_growing(evidence)
    if lowers_limit or lowers_request:
        obstacle = obstacle or _recently_capped(evidence) or _unseen_scaling(evidence)
    if lowers_limit:
        obstacle = obstacle or _unseen_cache(evidence) or _unseen_request(evidence)
    return obstacle


def fatal_limit(evidence: Evidence) -> int:
    """The largest limit that a kill has shown too small, or 0. An OOM kill counts while stored."""
    since = evidence.usage.end - PEAK_MEMORY
    kills = [event for event in evidence.events if event.kind is EventKind.OOM_KILL]
    kills += [event for event in _possible_kills(evidence) if event.at >= since]
    limits = limits_when(evidence.history, kills)
    return max((evidence.limit if limit is None else limit for limit in limits), default=0)


def _possible_kills(evidence: Evidence) -> list[Event]:
    """Exits that may have been OOM kills. With no kill reasons, any restart in place counts."""
    events = [event for event in evidence.events if event.may_be_oom_kill]
    if evidence.cannot_see(BlindSpot.KILL_REASONS):
        for replica, spans in evidence.history.spans_by_replica().items():
            events += [
                Event(old.end, EventKind.RESTART, replica)
                for old, new in pairwise(spans)
                if (new.started_at or 0) > old.start >= evidence.fixed_at
                and (old.release, old.limit_bytes) == (new.release, new.limit_bytes)
            ]
    return events


def _unseen_kills(evidence: Evidence) -> Obstacle | None:
    usage = evidence.usage
    if any(event.kind is EventKind.EVICTION for event in recent_events(evidence)):
        return wait("It was recently evicted.")
    since = usage.watched_since(KILL_MEMORY)
    if times := [one.at for one in _possible_kills(evidence) if one.at >= since]:
        return wait(
            f"It was killed or failed {how_often(len(times))}, last on "
            f"{iso(max(times))[:10]}, and nothing rules out an OOM kill."
        )
    if evidence.cannot_see(BlindSpot.KILLS):
        reason = "Samples miss the moment of a kill. The source's page names the missing metrics."
        return Obstacle(Action.WAIT, "Leave it: its source cannot show OOM kills.", reason)
    if usage.peak >= evidence.limit * UNSEEN_KILL_SHARE > 0:
        for one in recent_findings(evidence):
            if one.kind is FindingKind.SAWTOOTH and (one.delta_bytes or 0) > DEEP_FALL * usage.peak:
                reason = "It keeps falling from near its limit, as it would if it were killed."
                return Obstacle(Action.WAIT, "Rule out OOM kills before changing its size.", reason)
    return None


def _unseen_peaks(evidence: Evidence) -> Obstacle | None:
    usage = evidence.usage
    if usage.misses_a_pattern or usage.interval > LONGEST_INTERVAL:
        reason = "Some hour of the day or day of the week has no samples, and may be its busiest."
        return Obstacle(Action.WAIT, "Wait for samples from all of the week.", reason)
    series = evidence.history.series_of(usage.measure)
    if all(one.stat is not Stat.MEAN for one in series):
        return None
    every = evidence.history.samples(usage.measure)
    peaks = History(evidence.history.key, [one for one in series if one.stat is not Stat.MEAN])
    seen = MetricSamples(peaks.peaks(usage.measure).values())
    if seen and are_alike([every, seen]):
        return None
    if len(replica_hours(seen)) >= ENOUGH_COVERAGE * len(replica_hours(every)):
        return None
    reason = "Only averages were collected, and it is the brief peaks that kill."
    return Obstacle(Action.WAIT, "Collect its maximum too, or its raw samples.", reason)


def _still_growing(evidence: Evidence) -> Obstacle | None:
    """Wait while memory still grows, even if too slowly for a leak finding."""
    if rate := evidence.heap.inside.collections.uncollected_rate:
        summary = "Leave it as it is until its heap has been collected."
        return Obstacle(Action.WAIT, summary, uncollected(rate))
    if not (rate := unfinished_growth(evidence)):
        return None
    reason = f"It has been gaining {format_bytes(rate)} a day, so its peak may be still to come."
    return Obstacle(Action.WAIT, "Leave it as it is until its memory levels off.", reason)


def _recently_capped(evidence: Evidence) -> Obstacle | None:
    """Wait if memory recently reached an earlier, smaller limit, which hid its true peak."""
    if not any(0 < limit < evidence.limit for limit in evidence.history.limits):
        return None
    usage = evidence.usage
    series, since = {one.replica: one for one in usage.replicas}, usage.watched_since(KILL_MEMORY)
    for span in () if evidence.is_page_cache else evidence.history.spans:
        limit, one = span.limit_bytes or 0, series.get(span.replica)
        if one and 0 < limit < evidence.limit and span.end >= since:
            first, last = one.times.searchsorted((span.start, span.end + 1))
            if one.values[first:last].max(initial=0) >= limit * NEAR_CAP_SHARE:
                return wait(f"It recently reached an earlier limit of {format_size(limit)}.")
    return None


def _unseen_scaling(evidence: Evidence) -> Obstacle | None:
    if evidence.cannot_see(BlindSpot.AUTOSCALERS):
        reason = (
            "If it scales on memory, a smaller request adds replicas. The source's page names "
            "what is missing."
        )
        return Obstacle(Action.WAIT, "Leave it: its autoscaler's target is unknown.", reason)
    profile = evidence.history.profile
    if profile.autoscaler_percent and profile.shares_pod:
        reason = "The target is for all of its containers together, so a cut could add replicas."
        return Obstacle(Action.WAIT, "Leave it: its pod is scaled on memory.", reason)
    if profile.platform is Platform.CONSUMPTION and evidence.busy_millicores is None:
        reason = "Less memory comes with less CPU on Container Apps, and its CPU use is unknown."
        return Obstacle(Action.WAIT, "Wait for CPU samples.", reason)
    return None


def _unseen_request(evidence: Evidence) -> Obstacle | None:
    if (
        evidence.history.profile.role is not ContainerRole.INJECTED
        or evidence.current.request_bytes
    ):
        return None
    reason = "Injectors request far less than the limit, so lowering that would free nothing."
    return Obstacle(Action.WAIT, "Leave its limit: its request is unknown.", reason)


def _unseen_cache(evidence: Evidence) -> Obstacle | None:
    history = evidence.history
    is_stateful = history.key.kind == "StatefulSet" and history.profile.platform is not None
    if not is_stateful or evidence.peak_with_cache is not None:
        return None
    reason = (
        "A StatefulSet may serve from page cache, which its limit bounds and its working set "
        "leaves out. Collect container_memory_cache from Prometheus, or cut requests alone."
    )
    return Obstacle(Action.WAIT, "Leave its limit: its page cache is not collected.", reason)
