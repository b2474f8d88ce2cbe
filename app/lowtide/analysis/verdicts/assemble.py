"""Puts a comparison together from two sides and their effect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lowtide.analysis.effect import LOAD_CHANGE, Effect, Method, estimate, percent
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import median, percentile
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import DEEP_FALL
from lowtide.analysis.verdicts.figures import at_other_hours, no_data, summarize
from lowtide.analysis.verdicts.moved import with_what_moved
from lowtide.analysis.verdicts.result import Caveat, ComparisonResult, Verdict, Wait, WarningKind
from lowtide.analysis.verdicts.rules import decide, in_total
from lowtide.analysis.verdicts.sentences import lead_sentence, still_needed
from lowtide.analysis.verdicts.warnings import caveats, percent_change
from lowtide.types import WorkloadKey


def estimate_windows(before: Side, after: Side, wholes: tuple[Side, Side]) -> Effect | None:
    """Estimate the effect between two windows, reading back to a shared age if they lack one.

    `wholes` are the sides with no windows.
    """
    found = estimate(before, after)
    if found is None or found.method is Method.NO_RESTART:
        return found
    youngest, oldest = found.ages
    shorter = min(np.ptp(before.ages), np.ptp(after.ages))
    if found.method is Method.EQUAL_AGE and 2 * (oldest - youngest) >= shorter:
        return found
    old, new = (
        whole.only(np.isin(whole.life, side.lives)).between(0, side.end)
        for side, whole in zip((before, after), wholes, strict=True)
    )
    longer = (old, after) if before.ages.min() > after.ages.min() else (before, new)
    wider = estimate(*longer)
    is_alike = all(map(_level_is_unchanged, (before, after), longer))
    return wider if wider and wider.method is Method.EQUAL_AGE and is_alike else found


def _level_is_unchanged(window: Side, whole: Side) -> bool:
    """Whether the replicas' early hours represent the window: not so if they have since jumped."""
    unaged = whole.model.level - whole.model.aging
    young = whole.bins[whole.ages <= whole.ages.min() + np.ptp(window.ages)]
    return abs(median(unaged[window.bins]) - median(unaged[young])) < DEEP_FALL


def assemble(
    names: tuple[str, str],
    before: Side,
    after: Side,
    found: Effect | None,
    *,
    insides: tuple[Inside, Inside],
    ageing: bool,
    warnings: Sequence[Caveat] = (),
    **fields: Any,
) -> ComparisonResult:
    """Build the result. `fields` are passed to it: `at` is set for a change, None for variants."""
    old, new = summarize(names[0], before, after), summarize(names[1], after, before)
    key, side_by_side = after.model.history.key, bool(found) and after.runs_beside(before)
    result = ComparisonResult(
        workload=key.name,
        container=key.container or None,
        verdict=Verdict.TOO_EARLY,
        sentence="",
        waiting_for=Wait.SAMPLES,
        measure=after.model.measure,
        cpu_change_percent=percent_change(old.figures.cpu_cores, new.figures.cpu_cores),
        warnings=[],
        before=old,
        after=new,
        **fields,
    )
    if found:
        is_resized = result.at is not None and not side_by_side and _is_resized(result, before)
        result = _with_effect(result, found, before, ageing=ageing, is_resized=is_resized)
        result = with_what_moved(result, (before, after), insides)
    fell, other_hours = result.verdict is Verdict.IMPROVED, at_other_hours(before, after)
    warnings = [
        one
        for one in (*caveats(result, memory_fell=fell, other_hours=other_hours), *warnings)
        # Side by side they share the load, however many replicas each has.
        if not (side_by_side and one.kind is WarningKind.REPLICAS_CHANGED)
    ]
    return with_words(replace(result, warnings=warnings))


def without_memory(
    key: WorkloadKey, names: tuple[str, str], at: str | None = None
) -> ComparisonResult:
    return with_words(
        ComparisonResult(
            workload=key.name,
            container=key.container or None,
            verdict=Verdict.TOO_EARLY,
            sentence="",
            waiting_for=Wait.SAMPLES,
            at=at,
            measure=None,
            final=False,
            warnings=[],
            before=no_data(names[0]),
            after=no_data(names[1]),
        )
    )


def with_words(result: ComparisonResult) -> ComparisonResult:
    return replace(result, sentence=lead_sentence(result), still_needed=still_needed(result))


def _is_resized(result: ComparisonResult, before: Side) -> bool:
    """Whether the replica count left its usual range, and traffic did not take it there."""
    old, new, count = (
        result.before.figures,
        result.after.figures,
        result.after.figures.replicas or 1,
    )
    moved = count / (old.replicas or 1) - 1
    traffic = (percent_change(old.requests_per_second, new.requests_per_second) or 0) / 100
    is_new = abs(moved) >= LOAD_CHANGE and not (
        percentile(before.replica_counts, 5) <= count <= percentile(before.replica_counts, 95)
    )
    return is_new and traffic / moved < 1 / 2


def _with_effect(
    result: ComparisonResult, found: Effect, before: Side, *, ageing: bool, is_resized: bool
) -> ComparisonResult:
    new_count = result.after.figures.replicas or 1
    old_count = (result.before.figures.replicas or 1) if is_resized else new_count
    old_bytes, new_bytes, each = found.before_bytes, found.after_bytes, None
    if is_resized:
        old_bytes /= np.exp(found.load_explains)
    # Replicas that grew as they became fewer, or the reverse, are judged by their total.
    measured = replace(found, change=found.change + found.load_explains, load_doubt=(0, 0))
    if measured.is_clear and measured.change * (new_count - old_count) < 0:
        found, each = in_total(found, old_count, new_count), percent(measured.change)
    verdict, wait = decide(found, before.oldest, before.model.thresholds, ageing=ageing)
    load = before.model.load
    result = replace(result, verdict=verdict, waiting_for=wait, method=found.method)
    if wait is Wait.SHARED_AGE:
        return result  # Any figure would be taken for a saving.
    is_called = verdict in (Verdict.IMPROVED, Verdict.REGRESSED)
    return replace(
        result,
        before_bytes=round(old_bytes),
        after_bytes=round(new_bytes),
        change_percent=percent(found.change),
        interval_percent=[percent(found.low), percent(found.high)],
        per_replica_percent=each,
        latest_change_percent=None if found.latest == found.change else percent(found.latest),
        load=load.metric if load else None,
        ages_checked_seconds=list(found.ages),
        worth_bytes=round(old_bytes * old_count - new_bytes * new_count) if is_called else None,
    )
