"""Gives each leak and retention its cause, from what the runtime says of itself."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.detectors.leak import describe_climb
from lowtide.analysis.eras import Eras
from lowtide.analysis.finding import Cause, DetectedFinding, FindingKind, Severity
from lowtide.analysis.growth import Growth
from lowtide.analysis.robust import median
from lowtide.analysis.runtime import wording
from lowtide.analysis.runtime.climbs import Climb, ClimbReason, settled_cause
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.runtime.part_leaks import NO_PART, Part, live_part, outside_part
from lowtide.analysis.scales import LITTLE, MOST_OF_A_DAY, NEARLY_ALL, SETTLED


class Explained(NamedTuple):
    findings: list[DetectedFinding]
    leaking: Eras | None  # Of the part that leaks now.
    parts: list[Eras]  # Live data, and what is outside the heap, where they are known.


def explain(
    inside: Inside, eras: Eras, findings: list[DetectedFinding], cuts: list[int]
) -> Explained:
    """`findings` are the leaks and retentions that memory alone shows. `cuts` are boundaries."""
    if not inside.has_metrics or not eras.growths:
        unexplained = [wording.explained(inside, one, ClimbReason.NO_METRICS) for one in findings]
        return Explained(unexplained, None, [])
    live, outside = live_part(inside, eras.growths[-1], cuts), outside_part(inside, cuts)
    leaks = [one for one in findings if one.kind is FindingKind.LEAK]
    leaks += _thread_leak(inside, eras, leaks)
    whole = [_explain_climb(inside, _era_of(eras, one), one) for one in leaks]
    found = [one for one in whole if one.cause is Cause.THREADS]
    leaking = None
    for part in sorted((live, outside), key=_pace, reverse=True):
        for leak in part.leaks:
            own = _explain_part(inside, _era_of(eras, leak), _era_of(part.eras, leak), leak)
            if own and not any(_overlaps(own, x) and not _is_second(own, x) for x in found):
                found.append(own)
                leaking = leaking or (part.eras if own.ongoing and part.eras.newest else None)
    retained = [
        wording.explained(inside, one, settled_cause(inside, _era_of(eras, one)))
        for one in findings
        if one.kind is FindingKind.RETENTION
    ]
    for one in [*whole, *retained]:
        if not any(_overlaps(one, other) for other in found):
            found.append(one)
    found = [_until_gap_closed(inside, eras, one) for one in found]
    found = _with_gap(inside, eras.growths[-1], found)
    return Explained(found, leaking, [one.eras for one in (live, outside) if one is not NO_PART])


def heap_fills_limit(inside: Inside, findings: list[DetectedFinding]) -> bool:
    """Whether a stay at the cap is only a heap at its maximum, which can take no more."""
    ongoing = [one for one in findings if one.ongoing]
    cap = next((one for one in ongoing if one.kind is FindingKind.AT_CAP), None)
    if not cap or cap.severity is Severity.URGENT or not inside.is_fully_expanded:
        return False
    is_troubled = any(one.kind in (FindingKind.LEAK, FindingKind.KILLS) for one in ongoing)
    return not is_troubled and inside.collections.last_left < NEARLY_ALL * inside.room_for_live


def _held_unused(inside: Inside, era: Growth) -> float:
    """The allocator's gap, where it is large enough to act on; else 0."""
    gap = inside.typical(era.side, inside.gap)
    least = LITTLE * inside.typical(era.side, inside.model.bins.mean)
    return gap if gap >= max(least, inside.model.thresholds.min_change) else 0


def _era_of(eras: Eras, finding: DetectedFinding) -> Growth:
    """The era that overlaps the finding most. For a leak, eras that climb are preferred."""

    def fit(era: Growth) -> tuple[bool, int]:
        shared = min(era.side.end, finding.end) - max(era.side.start, finding.start)
        return shared > 0 and era.climb is not None and finding.kind is FindingKind.LEAK, shared

    return max(eras.growths, key=fit)


def _overlaps(finding: DetectedFinding, other: DetectedFinding) -> bool:
    """Whether `other` already covers the finding. An ended one never covers an ongoing one."""
    shared = min(finding.end, other.end) - max(finding.start, other.start)
    shorter = min(finding.end - finding.start, other.end - other.start)
    return 2 * shared >= shorter and other.ongoing >= finding.ongoing


def _is_second(leak: DetectedFinding, other: DetectedFinding) -> bool:
    """Whether `leak` is in the other part of the process, and too fast to be a side effect."""
    rates = leak.evidence["bytes_per_day"], other.evidence["bytes_per_day"]
    return {leak.cause, other.cause} == {Cause.HEAP, Cause.NATIVE} and 2 * rates[0] >= rates[1]


def _pace(part: Part) -> int:
    return max((one.evidence["bytes_per_day"] for one in part.leaks[-1:]), default=0)


def _thread_leak(inside: Inside, eras: Eras, leaks: list[DetectedFinding]) -> list[DetectedFinding]:
    """A count that climbs for a day is a leak, though memory follows it only unevenly."""
    era = eras.growths[-1]
    if any(one.ongoing for one in leaks) or era.now.length < MOST_OF_A_DAY or era.now.rate <= 0:
        return []
    return [describe_climb(era)] if Climb(inside, era, era.now).threads_climb else []


def _explain_climb(inside: Inside, era: Growth, leak: DetectedFinding) -> DetectedFinding:
    climb = Climb(inside, era, era.climb or era.now)
    reason = climb.reason()
    if reason.is_leak:
        return wording.explained(inside, leak, reason, climb)
    retention = replace(
        leak,
        kind=FindingKind.RETENTION,
        severity=Severity.INFO,
        sentence="Keeps climbing with age." if leak.ongoing else "Climbed with age.",
        evidence={name: leak.evidence[name] for name in ("bytes_per_day", "lives", "line")},
    )
    if era.side.end >= inside.model.ends:  # The process still holds the memory that it gained.
        retention = replace(retention, ongoing=True, end=inside.model.ends)
    # What the allocator holds is freed, but it counts against the limit all the same.
    is_bounded = 0 < inside.largest_heap < (leak.evidence.get("limit_bytes") or np.inf)
    if leak.severity is Severity.URGENT and (reason is ClimbReason.ALLOCATOR or not is_bounded):
        retention = replace(retention, severity=Severity.WARNING, sentence=leak.sentence)
    return wording.explained(inside, retention, reason, climb)


def _explain_part(
    inside: Inside, era: Growth, part_era: Growth, leak: DetectedFinding
) -> DetectedFinding | None:
    climb = Climb(inside, era, era.climb or era.now)
    if leak.cause is Cause.HEAP:
        if not part_era.onset and climb.has_levelled(inside.live):
            return None
        reason = ClimbReason.THREADS if climb.threads_climb else ClimbReason.LIVE
        return wording.explained(inside, leak, reason, climb)
    # A heap that gives pages back leaves more outside it, with no rise in the whole.
    if 2 * era.now.interval[1] < leak.evidence["bytes_per_day"] and leak.ongoing:
        return None
    reason = ClimbReason.THREADS if climb.threads_climb else climb.outside_reason()
    return wording.explained(inside, leak, reason, climb)


def _until_gap_closed(inside: Inside, eras: Eras, finding: DetectedFinding) -> DetectedFinding:
    """The allocator's own figures show a fix within hours, long before the shape of RSS does."""
    model, side = inside.model, eras.growths[-1].side
    if finding.cause is not Cause.ALLOCATOR or not finding.ongoing:
        return finding
    era = _era_of(eras, finding).side
    new = side if era is not side else side.of_lives(model.is_newest)
    old = era.between(0, new.start - 1) if len(new) else new
    if not len(old) or new.oldest < SETTLED:
        return finding
    before, after = (median(inside.gap[one.bins[one.ages <= new.oldest]]) for one in (old, new))
    return replace(finding, ongoing=False, end=old.end) if 2 * after < before else finding


def _with_gap(inside: Inside, era: Growth, found: list[DetectedFinding]) -> list[DetectedFinding]:
    """Add a finding for a large allocator gap, even if it was not seen to grow."""
    side, gap = era.side, round(_held_unused(inside, era))
    if not gap or side.end - side.start < min(SETTLED, inside.model.hold):
        return found
    if any(one.ongoing and one.cause is Cause.ALLOCATOR for one in found):
        return found
    others = [one for one in found if not (one.ongoing and one.kind is FindingKind.RETENTION)]
    standing = DetectedFinding(
        kind=FindingKind.RETENTION,
        start=side.start,
        end=inside.model.ends,
        replica=None,
        delta_bytes=gap,
        measure=inside.model.measure,
        severity=Severity.INFO,
        ongoing=True,
        sentence="",
        next_step="",
        evidence={"lives": len(side.lives)},
    )
    return [
        *others,
        wording.explained(inside, standing, ClimbReason.ALLOCATOR),
    ]
