"""`step`: the level per replica moves, at equal age, and stays."""

from math import exp

import numpy as np

from lowtide.analysis.effect import Effect, Method, percent
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.jumps import Jump
from lowtide.analysis.model.seasonality import could_be_first_weekend
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import median
from lowtide.analysis.scales import DEEP_FALL, NOISE, PASSING
from lowtide.analysis.sides import Cut, Sides, Timeline
from lowtide.analysis.verdicts.sentences import BASIS, figure_with_interval
from lowtide.units import format_bytes

Step = tuple[Sides, Effect]


def find_steps(timeline: Timeline) -> list[Step]:
    """The shifts that are large, clear and held, oldest first."""
    jumps = (Cut(jump.at) for jump in timeline.shifts.jumps if jump.lasts)
    cuts = sorted([*timeline.shifted, *jumps], key=lambda cut: cut.at)
    return [
        (sides, sides.effect)
        for sides in map(timeline.sides, cuts)
        if sides.effect and _is_step(timeline, sides, sides.effect)
    ]


def describe_steps(model: Model, steps: list[Step]) -> list[DetectedFinding]:
    walls = [model.begins, *(sides.cut.at for sides, _ in steps), model.ends + 1]
    return [_describe(model, *near) for near in zip(walls, steps, walls[2:], strict=False)]


def _is_step(timeline: Timeline, sides: Sides, effect: Effect) -> bool:
    model, at = timeline.model, sides.cut.at
    if sides.cut.release is None:
        is_shallow = exp(-abs(effect.change)) > 1 - DEEP_FALL
        if is_shallow and could_be_first_weekend(at, effect.change > 0, model.begins, model.ends):
            return False
    else:
        lasted = min(side.end - side.start for side in (sides.before, sides.after)) + model.interval
        is_undone = any(_is_undone(model, jump, at, effect) for jump in timeline.shifts.jumps)
        # What shows only at some ages, in a release or two, may be a job that they ran into.
        is_passing = 2 * effect.earliest / (effect.change or 1) < 1 and any(
            model.begins < side.start
            and side.end < min(side.start + PASSING, model.ends)
            and np.ptp(model.bins.cohort[side.bins]) < 2
            for side in (sides.before, sides.after)
        )
        if is_undone or is_passing or lasted < model.hold:
            return False
    is_large = model.thresholds.is_step(effect.before_bytes, effect.after_bytes)
    return is_large and max(effect.low, -effect.high) > NOISE / 2


def _is_undone(model: Model, jump: Jump, at: int, effect: Effect) -> bool:
    """Whether a deploy only undid a jump inside the previous processes, which is no step."""
    since = max((deploy for deploy in model.deploys if deploy < at), default=0)
    return since <= jump.at < at and jump.is_undone_by(effect.change)


def _describe(model: Model, since: int, step: Step, until: int) -> DetectedFinding:
    (sides, effect), bins = step, model.bins
    at, change = sides.cut.at, effect.after_bytes - effect.before_bytes
    last_before = int(bins.time[bins.time < at].max(initial=model.begins))
    first, last = max(since, last_before - round(model.hold)), min(until, at + round(model.hold))
    before, after = (
        median(bins.mean[(start <= bins.time) & (bins.time < end)])
        for start, end in ((first, at), (at, last))
    )
    in_place = sides.cut.release is None
    if in_place or not (after - before) * change > 0:
        # With no restart there is one figure; and the hours around a restart can mislead.
        before, after = effect.before_bytes, effect.after_bytes
    figure = figure_with_interval(*map(percent, (effect.change, effect.low, effect.high)))
    sizes = f"from {format_bytes(before)} to {format_bytes(after)} per replica"
    if in_place:
        sentence = f"{sizes} with no restart: {figure}."
        suspect = "a feature flag, a setting or a change in traffic"
    else:
        doubt = " Part of it may be age." * (effect.method is Method.NO_SHARED_AGE and change < 0)
        sentence = f"at a deploy: {figure} {BASIS[effect.method]}; raw, {sizes}.{doubt}"
        suspect = "what that deploy changed"
    return DetectedFinding(
        kind=FindingKind.STEP,
        start=at,
        end=at,
        replica=None,
        delta_bytes=round(after - before),
        measure=model.measure,
        severity=Severity.WARNING if change > 0 else Severity.INFO,
        ongoing=until > model.ends and model.ends - at <= PASSING,
        sentence=f"{'Rose' if change > 0 else 'Fell'} {sentence}",
        next_step=(
            f"Look at {suspect}, and check that the limit still leaves room."
            if change > 0
            else "Compare before and after; if the saving holds, the limit can come down."
        ),
        evidence={
            "before_bytes": round(before),
            "after_bytes": round(after),
            "equal_age_bytes": round(change),
            "equal_age_percent": percent(effect.change),
            "in_place": in_place,
            "line": [
                [first, round(before)],
                [at, round(before)],
                [at, round(after)],
                [min(last, model.ends), round(after)],
            ],
        },
    )
