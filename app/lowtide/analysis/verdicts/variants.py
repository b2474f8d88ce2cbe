"""Variants side by side: a canary, chosen replicas, other workloads, or windows of time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lowtide.analysis.model.lives import Life, split_lives
from lowtide.analysis.model.measures import usable_measures, without_impossible
from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.model.side import Side, TimeWindow, check_window
from lowtide.analysis.model.workload import Model, fit_model
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import LITTLE
from lowtide.analysis.thresholds import DEFAULTS, Thresholds
from lowtide.analysis.verdicts.assemble import assemble, estimate_windows, without_memory
from lowtide.analysis.verdicts.result import ComparisonResult
from lowtide.analysis.verdicts.warnings import percent_change
from lowtide.analysis.verdicts.young import OLDEST_YOUNG, Replicas, Young, estimate_young
from lowtide.types import GROWTH_MEASURES, History, Metric
from lowtide.units import DAY, LAST_TIME, InputError


@dataclass(frozen=True, slots=True)
class Variant:
    """A named part of a history. Pass the whole history: ages are worked out before narrowing."""

    name: str
    history: History
    release: str | None = None  # The key of a Release.
    replicas: Collection[str] | None = None
    window: TimeWindow | None = None

    def has(self, life: Life) -> bool:
        is_named = self.replicas is None or life.replica in self.replicas
        return is_named and self.release in (None, life.release_key)


def compare_variants(
    variants: Sequence[Variant], thresholds: Thresholds = DEFAULTS, young: Young | None = None
) -> list[ComparisonResult]:
    """Compare each later variant with the first.

    `young` is the result of `compare_young`, if the caller already has it.
    """
    if len(variants) < 2:
        raise InputError("A comparison needs at least two variants.")
    if not young and len(variants) == 2:
        young = compare_young(variants[0], variants[1], thresholds)
    histories = {id(one.history): without_impossible(one.history) for one in variants}
    measure = young.measure if young else _shared_measure(list(histories.values()))
    models = {key: fit_model(history, measure, thresholds) for key, history in histories.items()}
    wholes = [
        _lives_of(model, one) if (model := models[id(one.history)]) else None for one in variants
    ]
    wholes[0] = _without(wholes[0], wholes[1:])
    sides = [
        _in_window(whole, one.window) if whole and one.window else whole
        for whole, one in zip(wholes, variants, strict=True)
    ]
    baseline, results, inside_of = _without(sides[0], sides[1:]), [], cache(Inside)
    for variant, own, whole in zip(variants[1:], sides[1:], wholes[1:], strict=True):
        names, side = (variants[0].name, variant.name), _without(own, [baseline])
        if baseline is None or side is None or whole is None or wholes[0] is None:
            results.append(without_memory(variant.history.key, names))
            continue
        is_over = all(len(one) and one.end + DAY <= one.model.ends for one in (baseline, side))
        result = assemble(
            names,
            baseline,
            side,
            young.effect if young else estimate_windows(baseline, side, (wholes[0], whole)),
            insides=(inside_of(baseline.model), inside_of(side.model)),
            ageing=variant.window is None,
            at=None,
            raw_change_percent=percent_change(baseline.mean(), side.mean()),
            final=is_over,
        )
        results.append(result)
    return results


def compare_young(
    baseline: Variant, variant: Variant, thresholds: Thresholds = DEFAULTS
) -> Young | None:
    """None unless the variant started within the last hours, and the baseline ran on beside it."""
    if baseline.window and baseline.window[0]:
        return None
    start, end = variant.window or (0, LAST_TIME)
    end = min(end, baseline.window[1]) if baseline.window else end
    distinct = {id(one.history): one.history for one in (baseline, variant)}
    histories = {key: without_impossible(one).between(0, end) for key, one in distinct.items()}
    measure = _shared_measure(list(histories.values()))
    lives = {key: split_lives(history, measure) for key, history in histories.items()}

    def replicas(one: Variant, without: Collection[Life] = ()) -> Replicas:
        everyone = lives[id(one.history)]
        own = [life for life in everyone if one.has(life) and life not in without]
        return Replicas(histories[id(one.history)], everyone, own)

    new = replicas(variant)
    old, seen = replicas(baseline, set(new.lives)), [x for x in new.lives if x.end >= start]
    fresh = [life for life in seen if life.started_at is not None and life.start >= start]
    if not old.lives or not fresh or 2 * len(fresh) < len(seen):
        return None
    first, last = fresh[0].start, max(life.end for life in fresh)
    ran_on = 2 * max(life.end for life in old.lives) > first + last
    if not ran_on or old.lives[0].start >= first or last - first >= OLDEST_YOUNG:
        return None
    return estimate_young(old, replace(new, lives=fresh), measure, thresholds)


def _shared_measure(histories: list[History]) -> Metric:
    usable = [usable_measures(history, GROWTH_MEASURES) for history in histories]
    for measure in GROWTH_MEASURES:
        if all(measure in own for own in usable if own):
            return measure
    raise InputError("The variants have no measure in common, such as RSS or working set.")


def _lives_of(model: Model, variant: Variant) -> Side:
    return Side.whole(model).of_lives(np.array([variant.has(life) for life in model.lives]))


def _in_window(whole: Side, window: TimeWindow) -> Side:
    """Narrow a side to a window, without replicas that only overlap its edge during a rollout."""
    side, model = whole.between(*check_window(window)), whole.model
    if not len(side):
        return side
    edge = min(ROLLOUT_PAUSE, LITTLE * (side.end - side.start))
    kept = side.of_lives((model.deaths > side.start + edge) & (model.births < side.end - edge))
    return kept if len(kept) else side


def _without(side: Side | None, others: Sequence[Side | None]) -> Side | None:
    """Remove from `side` what it shares with narrower sides, so a baseline excludes its canary."""
    for other in others:
        if side and other and other.model is side.model and len(other) < len(side):
            side = side.only(~np.isin(side.bins, other.bins))
    return side
