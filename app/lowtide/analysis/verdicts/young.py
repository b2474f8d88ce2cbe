"""Replicas that are minutes or hours old, against a baseline that may have run for weeks.

The estimate is `effect.estimate`. A whole workload's model would give it too little to work on:
its bins are as long as a canary's life, and it shares traffic out evenly, which a mesh does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lowtide.analysis.effect import LOAD_CHANGE, Effect, Method, estimate
from lowtide.analysis.model.bins import bin_lives
from lowtide.analysis.model.lives import Life, sampling_interval
from lowtide.analysis.model.load import STEEPEST_SLOPE
from lowtide.analysis.model.samples import within
from lowtide.analysis.model.side import Side
from lowtide.analysis.model.workload import Model, fit_lives
from lowtide.analysis.robust import median
from lowtide.analysis.scales import LONG_CLIMB, MOST_OF_A_DAY, WARM_UP
from lowtide.analysis.thresholds import Thresholds
from lowtide.analysis.verdicts.newest import (
    HOLD,
    Standing,
    extra_climb,
    peaks,
    rise,
    standings,
    start_rise,
    swing,
)
from lowtide.types import Floats, History, Metric, Series

OLDEST_YOUNG = MOST_OF_A_DAY  # From here on, the whole model knows the daily pattern better.
RECENT = LONG_CLIMB  # How much baseline history is used to fit memory against load.
IDLE_CPU = 5000  # Five millicores. Probes and scrapes alone can take so much.


@dataclass(frozen=True, slots=True)
class Young:
    effect: Effect
    measure: Metric
    end: int  # Of the young replicas' samples.
    # Load per replica, as a share of the baseline's at that age or now, whichever is lower.
    load_share: float | None = None
    is_less_busy: bool = False  # Than the baseline was at that age.
    # How much of the gap's widening came with load: as the baseline shows, and at most.
    widened_by_load: tuple[float, float] = (0, 0)
    standings: Sequence[Standing] = ()  # At equal age only.
    extra_climb: tuple[float, float] = (0, 0)  # At equal age only: see `newest.extra_climb`.
    # How far the baseline itself has risen, which is not the canary's fault.
    baseline_rise: float = 0
    tooth: float = 0  # The height of the baseline's sawtooth, or of its noise.
    burst: float = 0  # How much of the standings load or a workload-wide burst could explain.
    # The bytes and limit of each replica at its peak: the baseline's, and the young ones'.
    peaks: tuple[dict[str, tuple[int, int]], dict[str, tuple[int, int]]] = ({}, {})


@dataclass(frozen=True, slots=True)
class Replicas:
    history: History  # The whole workload's, as is `everyone`.
    everyone: list[Life]
    lives: list[Life]


def estimate_young(
    baseline: Replicas, young: Replicas, measure: Metric, thresholds: Thresholds
) -> Young | None:
    """Compare young replicas with the baseline's first minutes. None with too few samples."""
    start, end = min(life.start for life in young.lives), max(life.end for life in young.lives)
    age = max(life.end - life.start for life in young.lives)
    dated = (life for life in baseline.lives if life.started_at is not None)
    youth = [part for life in dated for part in _between(life, life.start, life.start + age)]
    beside, lately, recent = (
        [part for life in baseline.lives for part in _between(life, since, end)]
        for since in (start, start - WARM_UP, end - RECENT)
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
        def busy(pick: Callable[[Floats], float]) -> tuple[float, float, float]:
            sides = (baseline, old), (baseline, beside), (young, young.lives)
            then, now, own = (_typical_load(*side, metric, pick) for side in sides)
            return now if np.isnan(then) else then, now, own

        then, now, own = busy(_settled)
        is_idle = metric is Metric.CPU and max(then, now, own) < IDLE_CPU
        if is_idle or not usual.load:
            found = _estimate(old, young.lives, usual)
            share = 1 if is_idle or now == 0 else None
            return Young(found, measure, end, share) if found else None
        mean, load = float(np.concatenate(loads).mean()), usual.load

        def moves(then: float, now: float, own: float) -> Floats:
            """Log changes from the baseline's early load to the canary's, and to its own now."""
            return np.asarray(np.log((mean + np.array([own, now])) / (mean + then)))

        def shared(moves: Floats) -> float:
            """A release can move CPU and memory together, so CPU corrects only for what the
            baseline has done too."""
            return float(moves[0] if metric is Metric.REQUESTS else sorted((0, *moves))[1])

        moved = moves(then, now, own)
        taken_out = load.slope * shared(moved)
        if not (found := _estimate(old, young.lives, usual, taken_out)):
            return None
        flattest = max(load.slope - 2 * load.slope_error, 0)
        steepest = min(load.slope + 2 * load.slope_error, STEEPEST_SLOPE)
        # All of a warm-up may come with work done, as when a cache fills.
        with_warm_up = min(steepest + STEEPEST_SLOPE * found.grown, STEEPEST_SLOPE)
        ends = flattest * shared(moved), with_warm_up * moved[0]
        doubt = max(max(ends) - taken_out, 0), max(taken_out - min(ends), 0)
        rose = moves(*busy(_late)) - moves(*busy(median))
        last = moves(then, now, busy(_newest)[2])[0]
        return Young(
            replace(found, load_doubt=doubt, load_explains=taken_out),
            measure,
            end,
            load_share=own / min(then, now) if min(then, now) else 1,
            is_less_busy=own < (1 - LOAD_CHANGE) * then,
            widened_by_load=(load.slope * max(shared(rose), 0), steepest * max(rose[0], 0)),
            burst=with_warm_up * max(last - moved[0], 0),
        )

    def logs(life: Life) -> Floats:
        return np.log(life.values) - (0 if usual.load else usual.seasonality.at(life.times))

    found = against(youth) if youth else None
    if not found or found.effect.method is not Method.EQUAL_AGE:
        return against(beside)
    return replace(
        found,
        standings=standings(youth, young.lives, logs, found.effect.load_explains),
        extra_climb=extra_climb(youth, young.lives, logs),
        baseline_rise=max(rise(lately, start), start_rise(youth, logs)),
        burst=found.burst + swing(beside, 100),
        tooth=2 * swing(lately, 90),
        peaks=(peaks(baseline.history, [*youth, *beside]), peaks(young.history, young.lives)),
    )


def _estimate(old: list[Life], new: list[Life], usual: Model, by_load: float = 0) -> Effect | None:
    """Estimate on a model of only these lives. Known load replaces the daily pattern."""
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


def _load_metric(baseline: Replicas, young: Replicas, beside: list[Life]) -> Metric | None:
    """Choose the load metric. Requests are per workload, so two releases of one must use CPU."""
    is_apart = baseline.history is not young.history
    for metric in (Metric.REQUESTS, Metric.CPU) if is_apart else (Metric.CPU,):
        sides = (baseline, beside), (young, young.lives)
        loads = [_typical_load(*side, metric, _settled) for side in sides]
        # A worker that serves no requests may still be busy.
        if not np.isnan(loads).any() and (any(loads) or metric is Metric.CPU):
            return metric
    return None


def _typical_load(
    side: Replicas, lives: list[Life], metric: Metric | None, pick: Callable[[Floats], float]
) -> float:
    """The median load per replica, without new replicas whose CPU is still start-up work."""
    least = min(HOLD, max(life.ages[-1] for life in lives) / 2)
    loads = (_load(side, life, metric) for life in lives if life.ages[-1] >= least)
    return median(np.array([pick(load) for load in loads if len(load)]))


def _settled(values: Floats) -> float:
    """The mean over the later half, which start-up is mostly not in."""
    return float(values[len(values) // 2 :].mean())


def _late(values: Floats) -> float:
    """The mean over the last quarter, which is the part that `Effect.latest` covers."""
    return float(values[len(values) * 3 // 4 :].mean())


def _newest(values: Floats) -> float:
    return float(values[-3:].mean())


def _load(side: Replicas, life: Life, metric: Metric | None) -> Floats:
    """The load at each of the life's samples, or empty if it was not measured then."""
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
    if not len(times := life.times[part := within(life.times, start, end)]):
        return []
    return [replace(life, times=times, values=life.values[part], limits=life.limits[part])]
