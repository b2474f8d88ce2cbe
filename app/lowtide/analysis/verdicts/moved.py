"""Which part of the process a change moved, by the same estimate as the whole."""

from collections.abc import Callable
from dataclasses import replace
from math import expm1

from lowtide.analysis.effect import Effect, Method, estimate, percent
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.model.side import Side
from lowtide.analysis.model.workload import Model
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import LITTLE
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict
from lowtide.types import Floats, Metric
from lowtide.units import capitalized, format_percent


def with_what_moved(
    result: ComparisonResult, sides: tuple[Side, Side], insides: tuple[Inside, Inside]
) -> ComparisonResult:
    """Add which part of the process moved. `insides` holds each side's runtime metrics."""
    if result.change_percent is None or not all(one.has_metrics for one in insides):
        return result
    live = _effect(sides, [one.live_model for one in insides])
    if live is None or live.method is Method.NO_SHARED_AGE or result.per_replica_percent:
        return result
    change, moved = percent(live.change), _bytes(live)
    has_moved = live.is_clear and abs(change) >= SMALLEST_EFFECT_PERCENT
    whole = (result.after_bytes or 0) - (result.before_bytes or 0)
    if result.verdict not in (Verdict.IMPROVED, Verdict.REGRESSED):
        thresholds = sides[1].model.thresholds
        if not has_moved or not thresholds.is_step(live.before_bytes, live.after_bytes):
            return result
        why = "the heap" if insides[1].has_own_heap else "the allocator"
        why += " had room for it" if moved > 0 else " keeps what was freed"
    elif has_moved and moved / whole >= LITTLE:
        why = f"the program itself holds {'more' if whole > 0 else 'less'}"
    elif max(expm1(live.high) * whole, expm1(live.low) * whole) * live.before_bytes < whole**2 / 2:
        why = _holder(sides, insides, whole)
    else:
        return result
    measure = sides[1].model.measure.label
    said = f"{capitalized(measure)} {format_percent(result.change_percent)}, live data "
    said += format_percent(change) if has_moved else "unchanged"
    return replace(result, live_change_percent=change, what_moved=f"{said}: {why}.")


def _holder(sides: tuple[Side, Side], insides: tuple[Inside, Inside], whole: float) -> str:
    def explains(part: Callable[[Inside], Floats]) -> bool:
        models = {one: one.model.with_sizes(part(one)) for one in set(insides)}
        effect = _effect(sides, [models[one] for one in insides])
        return effect is not None and _bytes(effect) / whole >= 1 / 2

    if explains(lambda one: one.gap + one.at(Metric.ALLOCATOR_USED)):
        return "the allocator keeps more" if whole > 0 else "the allocator gave it back"
    if explains(lambda one: one.at(Metric.HEAP_COMMITTED)):
        return f"the heap is {'larger' if whole > 0 else 'smaller'}"
    if explains(lambda one: one.most_used):
        return f"{'more' if whole > 0 else 'less'} of the heap is touched"
    part = "what malloc holds" if insides[1].readings.by_malloc else "the heap"
    return f"the difference is outside {part}"


def _bytes(effect: Effect) -> float:
    return effect.after_bytes - effect.before_bytes


def _effect(sides: tuple[Side, Side], models: list[Model]) -> Effect | None:
    """The effect on one part of the process, given a model of that part for each side."""
    pairs = zip(sides, models, strict=True)
    parts = (Side(model, side.bins, side.window) for side, model in pairs)
    return estimate(*(part.only(part.model.bins.mean[part.bins] > 1) for part in parts))
