"""`relapse`: most of an earlier drop has been given back."""

import numpy as np

from lowtide.analysis.detectors.step import Step
from lowtide.analysis.effect import Method
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.curve import BLOCKS, tabulate
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import group_medians, median, runs
from lowtide.analysis.scales import LONG_CLIMB, NEARLY_ALL, PASSING
from lowtide.analysis.sides import Timeline
from lowtide.types import Floats, Ints
from lowtide.units import format_bytes, format_duration


def find_relapses(timeline: Timeline, steps: list[Step]) -> list[DetectedFinding]:
    drops = [step for step in steps if step[1].change < 0]
    untils = [*(sides.cut.at for sides, _ in drops[1:]), timeline.model.ends + 1]
    found = (_relapse(timeline, *pair) for pair in zip(drops, untils, strict=False))
    return [one for one in found if one]


def _by_age(side: Side, ages: Ints) -> Floats:
    """The bytes that a side held at each age, or at the nearest that it reached."""
    side = side.only(side.dated)
    own = side.model.age[side.bins]
    table = tabulate(side, own, (own.min(), own.max()), 4 * BLOCKS)
    table = table.only(table.seen)
    return np.interp(ages, table.ages, table.typical())


def _relapse(timeline: Timeline, drop: Step, until: int) -> DetectedFinding | None:
    (sides, effect), model = drop, timeline.model
    at, saving = sides.cut.at, effect.before_bytes - effect.after_bytes
    later = sides.cut.later(timeline.whole).between(at, until - 1)
    if not len(later):
        return None
    held, ages = np.exp(model.level[later.bins]), model.age[later.bins]
    old = np.full(len(later), np.median(np.exp(model.level[sides.before.bins][-BLOCKS:])))
    judged = np.ones(len(later), dtype=bool)
    if effect.method is Method.EQUAL_AGE:
        old = _by_age(sides.before, ages)
        # Young replicas may have been small on both sides, and then cannot show the loss.
        young = np.minimum(ages, effect.ages[1] // 2)
        judged = _by_age(sides.before, young) - _by_age(sides.after, young) >= NEARLY_ALL * saving
        judged |= ages > effect.ages[1] // 2
    width = max(model.bins.width, round(model.hold / 2))
    block = np.maximum(later.times - at, 0) // width
    back = saving - group_medians(block[judged], (old - held)[judged], int(block.max()) + 1)
    least = max(
        saving * model.thresholds.relapse_percent / 100,
        model.thresholds.smallest_step(effect.after_bytes),
    )
    lost, seen = np.flatnonzero(back > least), np.flatnonzero(np.isfinite(back))
    for run in reversed(runs(lost, PASSING / width)):
        first, last = lost[run][[0, -1]].tolist()
        to_the_end = last >= seen[-1]
        solid = 2 * len(lost[run]) > np.count_nonzero((first <= seen) & (seen <= last))
        if solid and len(lost[run]) * width >= (model.hold if to_the_end else LONG_CLIMB):
            end = until - 1 if to_the_end else at + (last + 1) * width
            returned = median(back[lost[run]][-4:])
            share = "All" if round(returned / saving, 2) >= 1 else f"{returned / saving:.0%}"
            start, level = at + first * width, round(effect.after_bytes + returned)
            return DetectedFinding(
                kind=FindingKind.RELAPSE,
                start=start,
                end=end,
                replica=None,
                delta_bytes=round(returned),
                measure=model.measure,
                severity=Severity.WARNING,
                ongoing=end >= model.ends,
                sentence=(
                    f"{share} of a {format_bytes(saving)} drop is back. The relapse began "
                    f"{format_duration(max(start - at, width))} after the drop."
                ),
                next_step="Find what still grows. Roll back only if OOM kills or latency return.",
                evidence={
                    "dropped_at": at,
                    "drop_bytes": round(saving),
                    "percent_back": round(100 * returned / saving, 1),
                    "line": [[start, level], [end, level]],
                },
            )
    return None
