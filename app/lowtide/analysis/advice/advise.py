"""The request and limit that a workload should have, or why there is no advice."""

from collections.abc import Mapping, Sequence

import numpy as np

from lowtide.analysis.advice.allocation import Allocation, paid_bytes
from lowtide.analysis.advice.allocator_gap import allocator_gap
from lowtide.analysis.advice.decision import cuts_the_limit, decide
from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.model import Action, Advice, AllocatorGap, Saving
from lowtide.analysis.advice.past_cuts import with_past_cut
from lowtide.analysis.advice.policy import DEFAULT_RULES, Rules
from lowtide.analysis.advice.resizing import Proposal
from lowtide.analysis.advice.sizing import fit, limit_floors, request_floors
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.advice.window import OLD_ENOUGH, is_month_end, oldest_age
from lowtide.analysis.detect import Detection
from lowtide.analysis.finding import Cause, DetectedFinding, FindingKind
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.measures import best_measure, largest_possible
from lowtide.types import CAP_MEASURES, History, Platform
from lowtide.units import HOUR, LAST_TIME, format_bytes, format_duration, iso, parse_time, plural

GOOD_COVERAGE = 0.85  # With less, a whole day of the week may be missing.
WARMED_UP = 2 * HOUR  # By this age most of a warm-up has happened, and little of a leak.
AFTER_FIX_FACTOR = 1.3  # Over young replicas' peak: headroom, and the busy hours that they missed.


def advise(
    raw: History,
    detection: Detection,
    rules: Rules = DEFAULT_RULES,
    *,
    previous: Advice | None = None,
    earlier_peaks: Mapping[int, int] | None = None,
    peaks_since: int = LAST_TIME,
) -> Advice:
    """Advice from the last five weeks or so of samples.

    `earlier_peaks` maps the start of older UTC days to their peaks. They count from `peaks_since`,
    if a silence makes that earlier than usual. `previous` keeps sizes steady, and remembers a cut
    or a fix from before the history.
    """
    history = detection.checked(raw)
    measure = best_measure(history, CAP_MEASURES)
    whole = Usage.of(history, measure) if measure else None
    if whole is None:
        return Advice(action=Action.WAIT, summary="Wait for memory samples.", policy=rules.policy)
    largest = max(largest_possible(history), whole.peak)
    peaks = {day: peak for day, peak in (earlier_peaks or {}).items() if peak <= largest}
    fixed_at = parse_time(previous.fixed_at) if previous and previous.fixed_at else 0
    evidence = Evidence(history, detection, rules, whole, peaks, fixed_at, peaks_since)
    usage, current, platform = evidence.usage, evidence.current, history.profile.platform
    advised = (
        (previous.recommended_limit_bytes, previous.recommended_request_bytes) if previous else ()
    )
    decision = decide(
        evidence, Allocation(*advised), previous.recommended_heap_bytes if previous else None
    )
    age = oldest_age(detection.lives, usage.start)
    reasons = [*_basis(evidence), *decision.reasons, _age_sentence(age, usage)]
    if decision.action is Action.CUT and not any(map(is_month_end, [*whole.peaks_by_day, *peaks])):
        reasons.append("No month end has been seen. Check whether it does more work then.")
    if faulty := history.impossible:
        reasons.append(f"Left out as impossibly large: {plural(faulty, 'reading')}.")
    sizes, gap = decision.sizes, allocator_gap(evidence)
    request = sizes.request_bytes if evidence.catalog.has_requests else paid_bytes(sizes)
    advice = Advice(
        action=decision.action,
        summary=decision.summary,
        changes=decision.changes,
        reasons=tuple(reasons),
        warnings=(*decision.warnings, *_cautions(evidence, decision)),
        policy=rules.policy,
        platform=platform,
        saving=Saving.BILL if platform is Platform.CONSUMPTION else Saving.CAPACITY,
        current_limit_bytes=current.limit_bytes,
        current_request_bytes=current.request_bytes,
        current_cpu_millicores=current.cpu_millicores,
        recommended_limit_bytes=sizes.limit_bytes or None,
        recommended_request_bytes=request or None,
        recommended_cpu_millicores=sizes.cpu_millicores,
        current_heap_bytes=evidence.heap.largest or None,
        recommended_heap_bytes=decision.heap,
        heap_flags=decision.heap_flags,
        allocator_gap=gap,
        reclaimable_bytes=_reclaimable(evidence, decision),
        possible_after_fix_bytes=_possible_after_fix(evidence, decision, gap),
        average_replicas=round(usage.average_replicas, 6),
        measure=usage.measure,
        based_on_start=iso(usage.start),
        based_on_end=iso(usage.end),
        fixed_at=iso(evidence.fixed_at) if evidence.fixed_at else None,
        peak_bytes=evidence.peak,
        oldest_age_seconds=age,
        coverage_percent=round(100 * usage.coverage, 1),
    )
    return with_past_cut(advice, evidence, previous)


def _reclaimable(evidence: Evidence, decision: Proposal) -> int | None:
    before, after = paid_bytes(evidence.current), paid_bytes(decision.sizes)
    if not 0 < after <= before or decision.action is Action.RAISE:
        return None
    return round((before - after) * evidence.usage.average_replicas)


def _possible_after_fix(
    evidence: Evidence, decision: Proposal, gap: AllocatorGap | None
) -> int | None:
    """The further saving if old replicas stayed as small as young ones."""
    if not any(map(_is_fixable, evidence.detection.findings)):
        return None
    young = _young_peak(evidence.detection.lives, evidence.usage.start)
    floors = limit_floors if cuts_the_limit(evidence) else request_floors
    fixed, _ = fit(evidence, young * AFTER_FIX_FACTOR, floors(evidence, young))
    before = paid_bytes(evidence.current)
    spare = min(before, paid_bytes(decision.sizes) or before) - fixed
    if not young or spare <= 0:
        return None
    if gap and decision.action is not Action.FIX_FIRST:
        return gap.total_bytes
    return round(spare * evidence.usage.average_replicas)


def _is_fixable(finding: DetectedFinding) -> bool:
    is_retained = finding.kind is FindingKind.RETENTION and finding.cause in (None, Cause.ALLOCATOR)
    return finding.ongoing and (is_retained or finding.kind is FindingKind.LEAK)


def _young_peak(lives: Sequence[Life], since: int) -> int:
    early = [life.values[life.ages <= WARMED_UP] for life in lives if life.end >= since]
    peaks = [values.max() for values in early if len(values)]
    return int(np.median(peaks)) if peaks else 0


def _basis(evidence: Evidence) -> list[str]:
    usage = evidence.usage
    since = f", since its drop on {iso(usage.start)[:10]}" if usage is not evidence.whole else ""
    sentences = [
        f"Its {usage.measure.label} peaked at {format_bytes(usage.peak)} "
        f"in the last {format_duration(usage.length)}{since}."
    ]
    if evidence.peak > usage.peak:
        higher = {
            evidence.month_end_peak: "A month end like an earlier one would take it to {}.",
            evidence.expired_peak: "Before that, it reached {}.",
            evidence.other_peak: "In another measure, it reached {}.",
            evidence.peak_with_cache: "With its page cache, which counts as in use, it reached {}.",
        }
        sentences.append(higher[evidence.peak].format(format_bytes(evidence.peak)))
    return sentences


def _age_sentence(age: int, usage: Usage) -> str:
    sentence = f"The oldest replica was seen to run for {format_duration(age)}."
    if age < min(usage.length - HOUR, OLD_ENOUGH) and not usage.is_intermittent:
        sentence += " A deploy freeze could expose growth beyond that age."
    return sentence


def _cautions(evidence: Evidence, decision: Proposal) -> list[str]:
    """What to know before applying a cut that has passed the safety check."""
    if decision.action is not Action.CUT:
        return []
    profile, catalog = evidence.history.profile, evidence.catalog
    containers, coverage = profile.containers or (), evidence.usage.coverage
    checks = [
        (
            coverage < GOOD_COVERAGE and not evidence.whole.is_intermittent,
            f"Only {coverage:.0%} of the time has data, so a peak may have been missed.",
        ),
        (
            catalog.has_requests and evidence.current.request_bytes is None,
            "Its request is unknown. This frees memory only if the request follows the limit.",
        ),
        (
            catalog.is_paired and not profile.platform,
            "Its plan is unknown. On Consumption, each 0.5 GiB less is 0.25 vCPU less.",
        ),
        (
            len(containers) > 1,
            f"The size is for {', '.join(containers)} together; their split is unknown.",
        ),
    ]
    return [warning for applies, warning in checks if applies]
