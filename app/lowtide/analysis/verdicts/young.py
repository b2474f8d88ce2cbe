"""Replicas that are minutes or hours old, against a baseline that may have run for weeks.

The estimate is `effect.estimate`. A whole workload's model would give it too little to work on:
its bins are as long as a canary's life, and it shares traffic out evenly, which a mesh does not.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from lowtide.analysis.effect import Effect, Method, estimate
from lowtide.analysis.model.bins import bin_lives
from lowtide.analysis.model.lives import Life, sampling_interval
from lowtide.analysis.model.load import STEEPEST_SLOPE, Load
from lowtide.analysis.model.side import Side, within
from lowtide.analysis.model.workload import Model, fit_lives
from lowtide.analysis.robust import median
from lowtide.analysis.scales import LONG_CLIMB, MOST_OF_A_DAY, WARM_UP
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import Floats, History, Metric, Series

OLDEST_YOUNG = MOST_OF_A_DAY  # From here on, the whole model knows the daily pattern better.
RECENT = LONG_CLIMB  # So much of the baseline teaches how its memory follows load.


@dataclass(frozen=True, slots=True)
class Young:
    effect: Effect
    measure: Metric
    end: int  # Of the young replicas' samples.
    # Load per replica as a share of the baseline's: then or now, whichever was less busy.
    load_share: float | None


@dataclass(frozen=True, slots=True)
class Replicas:
    history: History  # The whole workload's, as is `everyone`.
    everyone: list[Life]
    lives: list[Life]


def estimate_young(
    baseline: Replicas, young: Replicas, measure: Metric, thresholds: Thresholds
) -> Young | None:
    """None if there are too few samples."""
    start, end = min(life.start for life in young.lives), max(life.end for life in young.lives)
    age = max(life.end - life.start for life in young.lives)
    dated = (life for life in baseline.lives if life.started_at is not None)
    youth = [part for life in dated for part in _between(life, life.start, life.start + age)]
    beside, recent = (
        [part for life in baseline.lives for part in _between(life, since, end)]
        for since in (start, end - RECENT)
    )
    if not beside:
        return None
    metric = _load_metric(baseline, young, beside)
    loads = [_load(baseline, life, metric) for life in recent]
    series = [
        Series(str(number), Metric.CPU, life.times, load.astype(np.int64))
        for number, (life, load) in enumerate(zip(recent, loads, strict=True))
        if len(load)
    ]
    named = [replace(life, replica=str(number)) for number, life in enumerate(recent)]
    usual = fit_lives(History(baseline.history.key, series), measure, thresholds, named)

    def against(old: list[Life]) -> Young | None:
        if not usual.load:
            found = _estimate(old, young.lives, usual)
            return Young(found, measure, end, None) if found else None
        mean = float(np.concatenate(loads).mean())
        then, now = (_settled_load(baseline, lives, metric) / mean for lives in (old, beside))
        then = now if np.isnan(then) else then
        own = _settled_load(young, young.lives, metric) / mean
        moved, both_moved = (log((1 + one) / (1 + then)) for one in (own, now))
        # A release can move CPU and memory together, so CPU corrects only for what the baseline
        # has done too.
        shared = moved if metric is Metric.REQUESTS else sorted((0, both_moved, moved))[1]
        if not (found := _estimate(old, young.lives, usual, usual.load.slope * shared)):
            return None
        share = own / min(then, now) if min(then, now) else 1
        return Young(_with_load_doubt(found, usual.load, moved, shared), measure, end, share)

    at_equal_age = against(youth) if youth else None
    if at_equal_age and at_equal_age.effect.method is Method.EQUAL_AGE:
        return at_equal_age
    return against(beside)


def _estimate(old: list[Life], new: list[Life], usual: Model, by_load: float = 0) -> Effect | None:
    """On a model of these lives alone. Where load is known, it stands for the hour of the day."""
    lives = sorted([*old, *new], key=lambda life: life.start)
    interval = max(sampling_interval(old), sampling_interval(new), 1)
    bins, pattern = bin_lives(lives, interval), usual.seasonality
    if usual.load:
        pattern = replace(
            pattern,
            daily=0 * pattern.daily,
            covariance=0 * pattern.covariance,
            weekend=0 * pattern.weekend,
        )
    is_new = np.array([life in new for life in lives])
    level = np.log(bins.mean) - pattern.at(bins.time) - by_load * is_new[bins.life]
    whole = Side.whole(
        replace(
            usual,
            lives=lives,
            interval=interval,
            bins=bins,
            load=None,
            seasonality=pattern,
            age=bins.age,
            work_age=bins.age,
            level=level,
            aging=0 * level,
        )
    )
    return estimate(whole.of_lives(~is_new), whole.of_lives(is_new))


def _with_load_doubt(found: Effect, load: Load, moved: float, shared: float) -> Effect:
    """Widen the interval by all that load could explain, beyond what `shared` has taken out."""
    flattest = max(load.slope - 2 * load.slope_error, 0)
    # All of a warm-up may come with work done, as when a cache fills.
    steepest = min(load.slope + 2 * load.slope_error + STEEPEST_SLOPE * found.grown, STEEPEST_SLOPE)
    taken_out, ends = load.slope * shared, (flattest * shared, steepest * moved)
    doubt = max(max(ends) - taken_out, 0), max(taken_out - min(ends), 0)
    return replace(found, load_doubt=doubt, load_explains=taken_out)


def _load_metric(baseline: Replicas, young: Replicas, beside: list[Life]) -> Metric | None:
    """Requests are counted by workload, so within one they do not say who served them."""
    is_apart = baseline.history is not young.history
    for metric in (Metric.REQUESTS, Metric.CPU) if is_apart else (Metric.CPU,):
        loads = _settled_load(baseline, beside, metric), _settled_load(young, young.lives, metric)
        if not np.isnan(loads).any():
            return metric
    return None


def _settled_load(side: Replicas, lives: list[Life], metric: Metric | None) -> float:
    """The mean over the later half of each life, which start-up's CPU is mostly not in."""
    loads = [load for life in lives if len(load := _load(side, life, metric))]
    return median(np.array([load[len(load) // 2 :].mean() for load in loads]))


def _load(side: Replicas, life: Life, metric: Metric | None) -> Floats:
    """At each of the life's samples, or empty if it was not measured then."""
    name = "" if metric is Metric.REQUESTS else life.replica
    own = [one for one in side.history.series if one.replica == name and one.metric is metric]
    if not own or not metric:
        return np.empty(0)
    series = History(side.history.key, own).levels(metric)[name]
    part = within(series.times, max(life.start, life.times[0] - WARM_UP), life.end)
    if part.start == part.stop or 2 * series.times[part][-1] < life.times[0] + life.end:
        return np.empty(0)
    load = np.interp(life.times, series.times[part], series.values[part])
    if metric is Metric.REQUESTS:
        starts, ends = np.sort([(one.times[0], one.end) for one in side.everyone], axis=0).T
        load /= starts.searchsorted(life.times, "right") - ends.searchsorted(life.times)
    return np.asarray(load)


def _between(life: Life, start: int, end: int) -> list[Life]:
    part = within(life.times, start, end)
    cut = replace(life, times=life.times[part], values=life.values[part], limits=life.limits[part])
    return [cut] if len(cut.times) else []
