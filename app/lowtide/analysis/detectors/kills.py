"""`kills`: OOM kills, other kills, evictions and crash loops, as a source reports them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import KILL_KINDS, LOW_ON_MEMORY, Event, EventKind, Metric, Span
from lowtide.units import DAY, HOUR, WEEK, capitalized, format_duration, how_often, plural

QUIET_TIME = 2 * DAY  # This long without a kill ends a finding, unless its kills recur.
RECURS_WITHIN = WEEK + DAY  # A kill this soon after the last is the same trouble: a weekly job.
CADENCE_MEMORY = 3 * WEEK  # Older pauses say little about when the next kill is due.
LONGEST_QUIET_TIME = 15 * DAY  # Long enough for two weekly kills to be missed.
_PHRASES = {
    EventKind.OOM_KILL: "OOMKilled",
    EventKind.HEAP_FULL: "out of heap",
    EventKind.EVICTION: "Evicted",
    EventKind.PROBE_KILL: "killed after a failed probe",
    EventKind.KILL: "killed (exit 137)",
}


@dataclass
class _Episode:
    events: list[Event]
    # The end and length of each pause of over a day.
    pauses: list[tuple[int, int]] = field(default_factory=list)

    @property
    def quiet_time(self) -> int:
        """How long without a kill ends the episode: twice its longest recent pause."""
        since = self.events[-1].at - CADENCE_MEMORY
        recent = self.pauses[bisect_left(self.pauses, (since, 0)) :]
        return min(max([QUIET_TIME, *(2 * pause for _, pause in recent)]), LONGEST_QUIET_TIME)


def kill_events(events: list[Event]) -> list[Event]:
    """Each kill once, oldest first."""
    return [event for event in _distinct(events) if event.kind in KILL_KINDS]


def find_kills(
    events: list[Event],
    thresholds: Thresholds,
    measure: Metric,
    ends: int,
    fixes: list[int],
    spans: Sequence[Span] = (),
) -> list[DetectedFinding]:
    """A finding for each episode. A step down, at one of `fixes`, begins a new one.

    After a step down or a raise, the next kill is no longer waited for.
    """
    counted = sorted(kill_events(events) + crash_loops(events, thresholds.crash_loop_restarts))
    episodes = _episodes(counted, sorted(fixes))
    findings = []
    for episode in episodes:
        last = episode.events[-1]
        is_open = episode is episodes[-1] and ends - last.at <= episode.quiet_time
        if is_open and ends - last.at > QUIET_TIME:
            is_open = max(fixes, default=0) < last.at and not _was_raised(last, spans)
        finding = _describe(episode, measure, is_open)
        if is_open and last.kind in (EventKind.OOM_KILL, EventKind.EVICTION):
            size = "request" if last.kind is EventKind.EVICTION else "limit"
            if _was_raised(last, spans):
                step = f"Its {size} has been raised since. Find what takes the memory."
                finding = replace(finding, next_step=step)
        findings.append(finding)
    return findings


def crash_loops(events: list[Event], restarts: int) -> list[Event]:
    """The crashes and restarts that were among `restarts` or more in an hour on one replica."""
    by_replica = defaultdict(list)
    for event in _distinct(events):
        if event.kind not in KILL_KINDS:
            by_replica[event.replica].append(event)
    looping = set()
    for own in by_replica.values():
        for first in range(len(own) - restarts + 1):
            if own[first + restarts - 1].at - own[first].at <= HOUR:
                looping.update(own[first : first + restarts])
    return list(looping)


def _distinct(events: list[Event]) -> list[Event]:
    return sorted({event[:3]: event for event in sorted(events)}.values())


def _episodes(events: list[Event], fixes: list[int]) -> list[_Episode]:
    episodes = [_Episode([event]) for event in events[:1]]
    for event in events[1:]:
        episode = episodes[-1]
        last = episode.events[-1].at
        is_fixed = bisect_left(fixes, last) != bisect_left(fixes, event.at)
        if is_fixed or event.at - last > max(RECURS_WITHIN, episode.quiet_time):
            episodes.append(_Episode([event]))
            continue
        episode.events.append(event)
        if event.at - last > QUIET_TIME // 2:
            episode.pauses.append((event.at, event.at - last))
    return episodes


def _was_raised(kill: Event, spans: Sequence[Span]) -> bool:
    """Whether the request (after an eviction) or the limit (after other kills) has been raised."""
    own = [span for span in spans if span.replica == kill.replica and span.start < kill.at]
    if not own:
        return False
    then, now = max(own, key=lambda span: span.start), max(spans, key=lambda span: span.end)
    if kill.kind is EventKind.EVICTION:
        return then.request_bytes is not None and (now.request_bytes or 0) > then.request_bytes
    if not then.limit_bytes or now.limit_bytes is None:
        return False
    return not 0 < now.limit_bytes <= then.limit_bytes


def _describe(episode: _Episode, measure: Metric, is_open: bool) -> DetectedFinding:
    events = episode.events
    start, end = events[0].at, events[-1].at
    counts = Counter(event.kind for event in events)
    parts = [
        f"{phrase} {how_often(counts[kind])}" for kind, phrase in _PHRASES.items() if counts[kind]
    ]
    if looping := counts[EventKind.CRASH] + counts[EventKind.RESTART]:
        parts.append(f"in CrashLoopBackOff with {plural(looping, 'restart')}")
    sentence = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    if end > start:
        sentence += f" over {format_duration(end - start)}"
    is_confirmed = counts[EventKind.OOM_KILL] + counts[EventKind.HEAP_FULL]
    if not is_confirmed and counts[EventKind.KILL] + counts[EventKind.PROBE_KILL]:
        sentence += "; no OOM is confirmed"
    if is_open and episode.quiet_time > QUIET_TIME + DAY // 2:
        sentence += ". It keeps coming back, so this stays open until it is fixed or "
        sentence += f"quiet for {format_duration(episode.quiet_time)}"
    return DetectedFinding(
        kind=FindingKind.KILLS,
        start=start,
        end=end,
        replica=None,
        delta_bytes=None,
        measure=measure,
        severity=Severity.URGENT,
        ongoing=is_open,
        sentence=f"{capitalized(sentence)}.",
        next_step=_next_step(events, counts),
        evidence={
            "count": len(events),
            "replicas": len({event.replica for event in events}),
            **{kind.value: count for kind, count in counts.items()},
        },
    )


def _next_step(events: list[Event], counts: Counter[EventKind]) -> str:
    if counts[EventKind.OOM_KILL]:
        return "Raise the limit to stop the kills, then find what takes the memory."
    if counts[EventKind.HEAP_FULL]:
        return "Its heap was full: raise the heap with the limit, then find what fills it."
    if any(event.detail == LOW_ON_MEMORY for event in events):
        return "Raise the request to what it really uses, so that its node keeps room for it."
    if counts[EventKind.EVICTION]:
        return "Read the pod's status for what ran short. If it was memory, raise the request."
    if counts[EventKind.PROBE_KILL]:
        return "Check CPU throttling and the probe's timeout, and how near memory was to the limit."
    return "Read the logs of the stopped container; the cause may not be memory."
