"""Did a change work? Before against after, at equal age and load."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lowtide.analysis.detect import Detection, detect
from lowtide.analysis.effect import Method, estimate, percent
from lowtide.analysis.finding import FindingKind
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.model.lives import StartOrigin
from lowtide.analysis.model.releases import ROLLOUT_LENGTH
from lowtide.analysis.model.restarts import infer_restarts
from lowtide.analysis.model.side import Side, TimeWindow, check_window
from lowtide.analysis.scales import SETTLED
from lowtide.analysis.sides import LONGEST_SIDE, Cut, Sides, Timeline
from lowtide.analysis.thresholds import DEFAULTS, Thresholds
from lowtide.analysis.verdicts.assemble import (
    assemble,
    estimate_windows,
    with_words,
    without_memory,
)
from lowtide.analysis.verdicts.result import Caveat, ComparisonResult, Verdict, Wait, WarningKind
from lowtide.analysis.verdicts.warnings import percent_change
from lowtide.types import History
from lowtide.units import DAY, LAST_TIME, InputError, iso

NAMES = "Before", "After"


def compare_change(
    history: History,
    at: int,
    *,
    boundaries: Iterable[int] = (),
    before: TimeWindow | None = None,
    after: TimeWindow | None = None,
    thresholds: Thresholds = DEFAULTS,
    allocator_change: bool = False,
) -> ComparisonResult:
    """Judge one change. See `ChangeJudge` for the arguments, and for judging many."""
    judge = ChangeJudge(history, boundaries=boundaries, thresholds=thresholds)
    return judge.compare(at, before=before, after=after, allocator_change=allocator_change)


class ChangeJudge:
    """Judges any number of changes to one workload, from one model.

    `boundaries` are the times of allocator and config changes, which no side reaches across. They
    may include the change being judged. Routine deploys are not boundaries. `detection` saves
    the work of detecting again, where the caller has run it with the same arguments.
    """

    def __init__(
        self,
        history: History,
        *,
        boundaries: Iterable[int] = (),
        thresholds: Thresholds = DEFAULTS,
        detection: Detection | None = None,
    ) -> None:
        self._history, self._boundaries, self._thresholds = history, tuple(boundaries), thresholds
        self._found = detection or detect(history, thresholds, self._boundaries)

    def compare(
        self,
        at: int,
        *,
        before: TimeWindow | None = None,
        after: TimeWindow | None = None,
        allocator_change: bool = False,
    ) -> ComparisonResult:
        """`before` and `after` set a side by hand, in place of pooling."""
        found = self._found
        if found.timeline and _hides_a_restart(found.timeline, at):
            found = detect(self._history, self._thresholds, self._boundaries, mark=at)
        if (timeline := found.timeline) is None or found.inside is None:
            return without_memory(self._history.key, NAMES, iso(at))
        sides = timeline.sides(timeline.cut(at))
        sick = None if before else _outliers_past(found, timeline, sides)
        if sick:
            sides = replace(sides, before=sick, effect=estimate(sick, sides.after))
        if before or after:
            sides = _by_hand(timeline, sides, at, before, after)
        now, last = timeline.model.ends, _closes_at(timeline, sides, after)
        result = assemble(
            NAMES,
            sides.before,
            sides.after,
            sides.effect,
            insides=(found.inside, found.inside),
            ageing=now <= last + timeline.tolerance,
            warnings=list(_warnings(timeline, sides, allocator_change)),
            at=iso(at),
            raw_change_percent=_raw_change(timeline, sides, before, after),
            set_by_hand=[
                name.lower() for name, own in zip(NAMES, (before, after), strict=True) if own
            ],
            final=now >= last + DAY,  # By then, late samples and the shifts near its end are known.
        )
        if sick:
            return with_words(_undecided(result, Wait.CONTROL))
        return with_words(
            _offer_rollout(timeline, sides.cut, _watch(found, timeline, sides.cut, result, after))
        )


def _hides_a_restart(timeline: Timeline, at: int) -> bool:
    """Whether weaker evidence, which is enough at a known change, shows a restart at `at`."""
    if timeline.cut(at).release is not None:
        return False
    running = [life for life in timeline.model.lives if life.first_seen < at <= life.end]
    restarted = (
        len(infer_restarts(life.times, life.values, life.limits, at))
        for life in running
        if life.origin is not StartOrigin.REPORTED
    )
    return 2 * sum(map(bool, restarted)) > len(running)


def _by_hand(
    timeline: Timeline, sides: Sides, at: int, before: TimeWindow | None, after: TimeWindow | None
) -> Sides:
    wholes = sides.cut.earlier(timeline.whole), sides.cut.later(timeline.whole)
    chosen = [sides.before, sides.after]
    for index, window in enumerate((before, after)):
        if window is None:
            continue
        chosen[index] = own = wholes[index].between(*check_window(window))
        every = timeline.whole.between(*window)
        if len(every) and (not len(own) or 2 * (own.end - own.start) < every.end - every.start):
            name, other = NAMES[index].lower(), NAMES[1 - index].lower()
            raise InputError(f"The {name} window lies {other} the change, which is at {iso(at)}.")
    return Sides(sides.cut, chosen[0], chosen[1], estimate_windows(chosen[0], chosen[1], wholes))


def _outliers_past(found: Detection, timeline: Timeline, sides: Sides) -> Side | None:
    """The replaced replicas' time as outliers, if the change replaced only outliers."""
    at, model, reach = sides.cut.at, timeline.model, timeline.tolerance
    if sides.cut.release is None or not sides.effect or not sides.after.runs_beside(sides.before):
        return None
    since = {
        one.replica: one.start
        for one in found.findings
        if one.kind is FindingKind.OUTLIER and one.start < at <= one.end + reach
    }
    replaced = sides.before.of_lives(np.abs(model.deaths - at) <= reach)
    names = {model.lives[life].replica for life in replaced.lives.tolist()}
    return (
        replaced.between(min(since.values()), at + reach) if names and names <= set(since) else None
    )


def _closes_at(timeline: Timeline, sides: Sides, after: TimeWindow | None) -> int:
    """When the after side ends."""
    if after or len(sides.after):
        return after[1] if after else sides.after.end
    following = timeline.neighbours(sides.cut, timeline.boundaries)[1]
    return following.at if following else LAST_TIME


def _raw_change(
    timeline: Timeline, sides: Sides, before: TimeWindow | None, after: TimeWindow | None
) -> float | None:
    """What a dashboard shows of the hours on each side, if the windows hold those."""
    at, whole = sides.cut.at, timeline.whole
    old = Side.during(timeline.model, at - SETTLED, at - 1).between(*before or whole.window)
    new = Side.during(timeline.model, at, at + SETTLED).between(*after or whole.window)
    old, new = (old, new) if len(old) and len(new) else (sides.before, sides.after)
    return percent_change(old.mean(), new.mean())


def _watch(
    found: Detection,
    timeline: Timeline,
    cut: Cut,
    result: ComparisonResult,
    after: TimeWindow | None,
) -> ComparisonResult:
    """Add the matching step's size, and turn an improvement into `relapsed` if it was lost."""
    own = [
        one
        for one in found.findings
        if one.kind in (FindingKind.STEP, FindingKind.RELAPSE)
        and timeline.is_same(timeline.cut(one.evidence.get("dropped_at", one.start)), cut)
    ]
    if own and own[0].kind is FindingKind.STEP and result.change_percent is not None:
        result = replace(result, step_percent=own[0].evidence["equal_age_percent"])
    if result.verdict is not Verdict.IMPROVED:
        return result
    now, following = timeline.model.ends, timeline.neighbours(cut, timeline.boundaries)[1]
    until = min(following.at if following else LAST_TIME, cut.at + LONGEST_SIDE)
    until = after[1] if after else until
    result = replace(result, final=result.final and now >= until + DAY)
    relapse = next((one for one in own if one.kind is FindingKind.RELAPSE), None)
    # A relapse is dated only to within hours, so the next change may have caused a late one.
    if relapse and relapse.start + ROLLOUT_LENGTH < until:
        return replace(
            result, verdict=Verdict.RELAPSED, relapsed_at=iso(relapse.start), worth_bytes=None
        )
    return result


def _offer_rollout(timeline: Timeline, cut: Cut, result: ComparisonResult) -> ComparisonResult:
    if (rollout := timeline.meant_rollout(cut)) is None:
        return result
    result = replace(result, nearby_rollout_at=iso(rollout.at))
    effect = timeline.sides(rollout).effect
    is_harmless = effect and effect.method is Method.EQUAL_AGE and not effect.is_clear
    if is_harmless and not any(timeline.is_same(rollout, one) for one in timeline.shifted):
        return result
    return _undecided(result, Wait.ROLLOUT)


def _undecided(result: ComparisonResult, wait: Wait) -> ComparisonResult:
    figures = ("before_bytes", "after_bytes", "change_percent", "interval_percent", "worth_bytes")
    blank: dict[str, Any] = dict.fromkeys(
        (
            *figures,
            "latest_change_percent",
            "step_percent",
            "relapsed_at",
            "live_change_percent",
            "what_moved",
        )
    )
    warnings = [one for one in result.warnings if one.kind is not WarningKind.ACTIVATION_UNVERIFIED]
    return replace(result, verdict=Verdict.TOO_EARLY, waiting_for=wait, warnings=warnings, **blank)


def _warnings(timeline: Timeline, sides: Sides, allocator_change: bool) -> Iterator[Caveat]:
    if rollback := timeline.rollbacks.get(sides.cut):
        sentence = f"It was rolled back at {iso(rollback.at)}, where the after side ends."
        yield Caveat(WarningKind.ROLLED_BACK, sentence)
    if (effect := sides.effect) is None:
        return
    if sides.after.runs_beside(sides.before):
        sentence = "Some replicas do not have the change, so it is judged on those that do."
        yield Caveat(WarningKind.PARTIAL_ROLLOUT, sentence)
    is_unmoved = abs(percent(effect.change)) < SMALLEST_EFFECT_PERCENT
    if allocator_change and is_unmoved and effect.method is not Method.NO_SHARED_AGE:
        sentence = (
            "No change seen; activation unverified. A setting that never reached the process "
            "looks just like this: check with `lowtide diagnose` before giving up on it."
        )
        yield Caveat(WarningKind.ACTIVATION_UNVERIFIED, sentence)
