"""Simulates one workload whose truth is known, to measure findings and verdicts against."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lowtide.types import Floats, History, Ints, Metric, Series, Span, WorkloadKey
from lowtide.units import DAY, HOUR, MIB, MINUTE, WEEK

MONDAY = 1_775_433_600  # 6 April 2026, 00:00 UTC.
DRIFT_SECONDS = 6 * HOUR  # How long a slow random move lasts.


@dataclass(frozen=True, slots=True)
class Change:
    """Memory is multiplied by `factor` from `day` on."""

    day: float
    factor: float
    in_place: bool = False  # Otherwise a deploy brings it.


@dataclass(frozen=True, slots=True)
class Scenario:
    """A workload. Shares are of its level, and the defaults make a plain, healthy one."""

    days: float = 14
    interval: int = MINUTE
    start: int = MONDAY
    replicas: int = 3
    level_mib: float = 400
    limit_mib: float | None = None

    deploy_hours: float | None = None  # The mean time between routine deploys.
    deploy_jitter: float = 0.4  # Each wait differs from the mean by up to this share.
    keeps_names: bool = False
    reports_starts: bool = False  # With their releases, as Kubernetes does.
    extra_replicas: int = 0  # Added by an autoscaler for the busy hours of each day.
    gaps: int = 0  # Outages of collection, of up to six hours each.

    noise: float = 0.005  # From sample to sample.
    drift: float = 0.005  # Slow random moves within a life.
    life_noise: float = 0.015  # Between lives of one release.
    release_noise: float = 0.015  # Between releases that change nothing.

    cold_share: float = 0.6  # Where a life begins.
    warm_up_minutes: float = 10  # The time constant of the climb from there.
    daily: float = 0  # The daily swing either side of the level.
    weekend: float = 0  # How much lower weekends are.
    utc_offset_hours: int = 0
    batch: float = 0  # What a batch job adds while it runs.
    batch_every_hours: float = 24
    batch_minutes: float = 60
    sawtooth: float = 0  # The height of each tooth.
    sawtooth_minutes: float = 10

    change: Change | None = None
    leak_per_day: float = 0
    outlier: Change | None = None  # Strikes the first replica of each release.
    cap_days: tuple[float, float] | None = None  # Between these, it presses against its limit.


class Simulation(NamedTuple):
    history: History
    deploys: list[int]
    changed_at: int | None
    outliers: set[str]  # The names of the replicas that the scenario's outlier struck.


def simulate(scenario: Scenario, seed: int = 0) -> Simulation:
    random = np.random.default_rng(seed)
    end = _time(scenario, scenario.days)
    clock = np.arange(scenario.start, end, scenario.interval)
    for gap in random.uniform(scenario.start, end, scenario.gaps):
        clock = clock[(clock < gap) | (clock > gap + random.uniform(0.3, 6) * HOUR)]
    starts = _release_starts(scenario, random)
    phase = int(random.integers(DAY))
    history = History(WorkloadKey(name="simulated"))
    limit = None if scenario.limit_mib is None else int(scenario.limit_mib * MIB)
    parts: dict[str, list[tuple[Ints, Ints]]] = {}
    outliers = set()
    for release, (first, last) in enumerate(pairwise([*starts, end])):
        level = scenario.level_mib * MIB * np.exp(random.normal(0, scenario.release_noise))
        for place, born, died in _lives(scenario, first, last):
            times = clock[slice(*np.searchsorted(clock, (born, died)))]
            if not len(times):
                continue
            keeps_name = scenario.keeps_names and place < scenario.replicas
            name = f"pod-{place}" if keeps_name else f"pod-{born:x}-{place}"
            values = level * _age_shape(scenario, times - born, random)
            values *= _load(scenario, times, phase) * _changed(scenario, times, first)
            if scenario.outlier and place == 0 and died > _time(scenario, scenario.outlier.day):
                values[times >= _time(scenario, scenario.outlier.day)] *= scenario.outlier.factor
                outliers.add(name)
            if limit:
                values = _capped(scenario, times, values, limit / level, limit, random)
            parts.setdefault(name, []).append((times, values.astype(np.int64)))
            span = Span(name, int(times[0]), int(times[-1]), limit)
            if scenario.reports_starts:
                span = span._replace(started_at=born, release=f"release-{release}")
            history.spans.append(span)
    for name, lives in parts.items():
        history.series.append(Series(name, Metric.MEMORY, *np.concatenate(lives, axis=1)))
    changed_at = _time(scenario, scenario.change.day) if scenario.change else None
    return Simulation(history, starts[1:], changed_at, outliers)


def _time(scenario: Scenario, day: float) -> int:
    return scenario.start + round(day * DAY)


def _release_starts(scenario: Scenario, random: np.random.Generator) -> list[int]:
    """The first release began before the data does."""
    wait = (scenario.deploy_hours or 72) * HOUR
    starts = [scenario.start - int(random.uniform(0.1, 0.9) * wait)]
    while scenario.deploy_hours and starts[-1] < _time(scenario, scenario.days):
        jitter = random.uniform(-scenario.deploy_jitter, scenario.deploy_jitter)
        starts.append(starts[-1] + int(wait * (1 + jitter)))
    deploys = [at for at in starts if scenario.start < at < _time(scenario, scenario.days)]
    if scenario.change and not scenario.change.in_place:
        changed_at = _time(scenario, scenario.change.day)
        deploys = sorted([changed_at, *(at for at in deploys if abs(at - changed_at) > wait / 3)])
    return [max(at for at in starts if at <= scenario.start), *deploys]


def _lives(scenario: Scenario, first: int, last: int) -> Iterator[tuple[int, int, int]]:
    """The place, birth and death of each life of one release. A rollout takes a few minutes."""
    for place in range(scenario.replicas):
        delay = place * 5 * MINUTE // scenario.replicas
        yield place, first + delay, last + delay
    for midnight in range(first - first % DAY - DAY, last + DAY, DAY):
        noon = midnight + (12 - scenario.utc_offset_hours) * HOUR
        for extra in range(scenario.extra_replicas):
            reach = 5 * HOUR * (scenario.extra_replicas - extra) // scenario.extra_replicas
            born, died = max(first, noon - reach), min(last, noon + 2 * HOUR + reach)
            if born < died:
                yield scenario.replicas + extra, born, died


def _age_shape(scenario: Scenario, ages: Ints, random: np.random.Generator) -> Floats:
    """Warm-up, leak, sawtooth and noise: all that belongs to one life."""
    warm = 1 - (1 - scenario.cold_share) * np.exp(-ages / (scenario.warm_up_minutes * MINUTE))
    period = scenario.sawtooth_minutes * MINUTE * random.uniform(0.9, 1.1)
    shape = warm + scenario.leak_per_day * ages / DAY + scenario.sawtooth * (ages / period % 1)
    kept = np.exp(-scenario.interval / DRIFT_SECONDS)
    drift = _autoregressive(random.normal(size=len(ages)), kept)
    noise = random.normal(random.normal(0, scenario.life_noise), scenario.noise, len(ages))
    return np.asarray(shape * np.exp(noise + scenario.drift * drift))


def _autoregressive(shocks: Floats, kept: float) -> Floats:
    """AR(1) noise with coefficient `kept`. Each pass doubles how far back it reaches."""
    values, lag = shocks * np.sqrt(1 - kept**2), 1
    while lag < len(values):
        values[lag:] += kept**lag * values[:-lag]
        lag *= 2
    return np.asarray(values)


def _load(scenario: Scenario, times: Ints, phase: int) -> Floats:
    """Daily and weekly patterns and batch jobs, which all replicas share."""
    local = times + scenario.utc_offset_hours * HOUR - MONDAY
    daily = 1 + scenario.daily * np.cos(2 * np.pi * (local - 14 * HOUR) / DAY)
    weekly = 1 - scenario.weekend * (local % WEEK >= 5 * DAY)
    running = (local + phase) % (
        scenario.batch_every_hours * HOUR
    ) < scenario.batch_minutes * MINUTE
    return np.asarray(daily * weekly + scenario.batch * running)


def _changed(scenario: Scenario, times: Ints, released_at: int) -> Floats | float:
    if not scenario.change:
        return 1.0
    since = times if scenario.change.in_place else released_at
    return np.where(since >= _time(scenario, scenario.change.day), scenario.change.factor, 1.0)


def _capped(
    scenario: Scenario,
    times: Ints,
    values: Floats,
    headroom: float,
    limit: int,
    random: np.random.Generator,
) -> Floats:
    """Raise demand above the limit on the scenario's days, and hold memory just below it."""
    if scenario.cap_days:
        first, last = (_time(scenario, day) for day in scenario.cap_days)
        values = np.where((first <= times) & (times < last), values * headroom * 1.1, values)
    return np.minimum(values, limit * random.normal(0.97, 0.01, len(times)))
