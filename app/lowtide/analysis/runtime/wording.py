"""A cause in words, and what to do about it."""

from dataclasses import replace

from lowtide.analysis.finding import Cause, DetectedFinding, FindingKind, Severity
from lowtide.analysis.runtime.climbs import Climb, ClimbReason
from lowtide.analysis.runtime.inside import Inside
from lowtide.types import Metric, Runtime
from lowtide.units import format_bytes, format_rate

_CAUSES = {
    ClimbReason.LIVE: Cause.HEAP,
    ClimbReason.THREADS: Cause.THREADS,
    ClimbReason.NATIVE: Cause.NATIVE,
    ClimbReason.ALLOCATOR: Cause.ALLOCATOR,
    ClimbReason.EXPANSION: Cause.HEAP,
    ClimbReason.CACHE: Cause.CACHE,
    ClimbReason.POOL: Cause.CACHE,
}
_NEXT_STEPS = {
    ClimbReason.LIVE: "Compare heap profiles of a young and an old replica. No allocator helps.",
    ClimbReason.THREADS: "Take a thread dump, and see where most of them wait.",
    ClimbReason.NATIVE: "Look for buffers that are never released, and at its native libraries.",
    ClimbReason.MAYBE_CACHE: "Collect its RSS, or take a snapshot, to rule out page cache.",
    ClimbReason.ALLOCATOR: "Run an allocator trial. That gap is the most that it could save.",
    ClimbReason.EXPANSION: "Nothing is wrong. A smaller heap would give the memory back.",
    ClimbReason.CACHE: "Nothing is wrong.",
    ClimbReason.POOL: "Nothing is wrong.",
    ClimbReason.UNCOLLECTED: "Force a full collection on one replica, and see what it leaves.",
}
_PARTS = {
    Metric.BUFFERS: "in buffers",
    Metric.NON_HEAP: "in classes, compiled code or stacks",
    Metric.ALLOCATOR_USED: "in blocks from malloc that are never freed",
}


def explained(
    inside: Inside, finding: DetectedFinding, reason: ClimbReason, climb: Climb | None = None
) -> DetectedFinding:
    if reason is ClimbReason.ALLOCATOR and (
        gap := round(inside.gap_until(finding.start, finding.end))
    ):
        finding = replace(finding, evidence=finding.evidence | {"gap_bytes": gap})
    sentence = f"{finding.sentence} {_why(inside, finding, reason, climb)}".strip()
    return replace(
        finding,
        cause=_CAUSES.get(reason),
        sentence=sentence,
        next_step=_next_step(inside, finding, reason),
    )


def _why(inside: Inside, finding: DetectedFinding, reason: ClimbReason, climb: Climb | None) -> str:
    match reason:
        case ClimbReason.LIVE:
            return "Live data grows with it." * (finding.measure is not Metric.HEAP_LIVE)
        case ClimbReason.THREADS if climb and climb.threads:
            noun = "goroutines" if inside.runtime is Runtime.GO else "threads"
            return f"It gains {climb.threads.rate:,.0f} {noun} a day."
        case ClimbReason.NATIVE if climb and climb.named_part:
            return f"The growth is outside the heap, {_PARTS[climb.named_part]}."
        case ClimbReason.NATIVE:
            return "The growth is outside the heap."
        case ClimbReason.MAYBE_CACHE:
            return "The growth is outside the heap, and without RSS it could be page cache."
        case ClimbReason.ALLOCATOR:
            gap = finding.evidence.get("gap_bytes")
            amount = f"an average of {format_bytes(gap)}" if gap else "memory"
            return f"The allocator holds {amount} that the program has freed."
        case ClimbReason.EXPANSION:
            return "Live data is level: the heap has grown, and keeps what it took."
        case ClimbReason.CACHE:
            return "Live data grew too and then levelled off, as a cache that fills does."
        case ClimbReason.POOL:
            return "Its threads or buffers grew too and then levelled off, as a pool does."
        case ClimbReason.UNCOLLECTED:
            return (
                "The heap is filling, and too few old collections have been seen to tell garbage "
                "from a leak."
            )
        case ClimbReason.UNCLEAR:
            return "Live data is too uneven so far to show the cause."
        case ClimbReason.BEYOND_METRICS if inside.readings.by_malloc:
            return "Malloc's statistics do not show the cause: this memory is mapped around it."
        case ClimbReason.BEYOND_METRICS:
            return "It is not the heap. Only the allocator's statistics can show if it is in use."
    return f"The cause is unknown without {_missing(inside)}."


def _missing(inside: Inside) -> str:
    if inside.model.history.key.kind == "Host":
        return "the memory of each of its processes"
    if inside.runtime is None:
        return "metrics from its heap or its allocator"
    return "its heap's metrics" if inside.has_own_heap else "its allocator's statistics"


def _next_step(inside: Inside, finding: DetectedFinding, reason: ClimbReason) -> str:
    step = _NEXT_STEPS.get(reason)
    if reason is ClimbReason.THREADS and inside.runtime is Runtime.GO:
        step = "Take a goroutine profile, and see where most of them wait."
    if reason is ClimbReason.ALLOCATOR and inside.model.history.profile.has_built_in_allocator:
        step = "Its allocator is built in: see the program's settings for giving memory back."
    if finding.kind is FindingKind.LEAK:
        if not step or "warm-up" in finding.sentence:
            return finding.next_step
        return step + " Restart it before it runs out." * (finding.severity is Severity.URGENT)
    if reason is ClimbReason.EXPANSION and finding.severity is not Severity.INFO:
        return "Set a largest heap that fits in its limit."
    if step or not inside.has_own_heap or reason is ClimbReason.BEYOND_METRICS:
        return step or finding.next_step
    return "See what collections leave: a heap that expands looks like this, and is harmless."


def uncollected(rate: float) -> str:
    return (
        f"Its old generation gains {format_rate(rate)}, and has been collected too seldom to tell "
        "garbage from a leak. Force a full collection (jcmd PID GC.run) on three days to find out."
    )
