"""A FastAPI service at its 1 GiB cap on Container Apps, fixed twice. Day 0 is 6 April 2026."""

from itertools import pairwise

import numpy as np

from lowtide.simulation.recorder import STEP, DemoWorkload, Note, Recorder, Run, Size, midnight
from lowtide.types import EventKind, Floats, Ints, Metric, Platform, Profile, Stat, WorkloadKey
from lowtide.units import DAY, HOUR, MINUTE

_DAYS = 38
_REPLICAS = 2
_INCIDENT = 15 * DAY + 6 * HOUR + 28 * MINUTE
_WORKER_CHANGE = 15 * DAY + 17 * HOUR
_JEMALLOC = 30 * DAY + 22 * HOUR
_ROUTINE_DEPLOYS = [int(day * DAY) for day in (-4.4, 2.56, 7.6, 10.58)]
_KILLS_BEFORE, _KILLS_AT_INCIDENT, _KILLS_AFTER = 67, 4, 3
# Days since the worker change against MiB, drawn through the published daily means.
_CREEP = np.array(
    [
        (0, 388), (0.05, 404), (0.29, 420), (0.5, 478), (0.8, 506), (1.3, 532), (1.9, 566),
        (2.7, 574), (2.9, 596), (4.7, 604), (5, 622), (7.7, 630), (7.9, 646), (10.6, 652),
        (10.9, 664), (13.3, 674), (13.8, 694), (14.15, 806), (14.4, 876), (14.8, 894),
        (15, 888), (15.1, 834), (15.3, 832),
    ]
)  # fmt: skip
_JEMALLOC_MIB = 437  # The published 458 MB.


def api_at_cap(end: int, seed: int = 0) -> DemoWorkload:
    """Case 1: 15 days at the cap, fewer workers, a relapse, then jemalloc.

    Moments: start, incident, worker_change, relapse, jemalloc, first_morning.
    """
    origin = midnight(end, _DAYS)
    key = WorkloadKey("rg-prod-westeurope", "", "ContainerApp", "public-api")
    profile = Profile(Platform.CONSUMPTION, "platform", "production")
    recorder = Recorder(key, profile, origin, end, seed)
    kills = origin + _kill_times(recorder.rng)
    victims = recorder.rng.integers(_REPLICAS, size=len(kills))
    levels: list[tuple[Run, Floats]] = []
    for at, until in pairwise([*_ROUTINE_DEPLOYS, _WORKER_CHANGE, _JEMALLOC, end - origin]):
        # Both fixes were in the Dockerfile, so nothing but the image tells them apart.
        recorder.deploy(origin + at, Size(1024, 1024, 500))
        for index in range(_REPLICAS):
            replica = recorder.new_replica()
            own = kills[(victims == index) & (kills > origin + at) & (kills < origin + until)]
            for kill in own.tolist():
                recorder.event(kill, EventKind.PROBE_KILL, replica, "Liveness probe timed out")
            for started, stopped in pairwise([origin + at, *own.tolist(), origin + until]):
                run = recorder.run(replica, started, stopped)
                levels.append((run, _memory(run, origin, at)))
                calm = 0.03 + 0.02 * run.load + 0.004 * run.noise() + 0.1 * run.bursts(5)
                cpu = np.where(_during(run.times, own), 0.97, np.abs(calm)) * 0.5
                recorder.record(run, Metric.CPU, cpu, Stat.MEAN)
    _record_memory(recorder, levels, origin)
    _record_traffic(recorder, kills, origin + _INCIDENT)
    moments = {
        "start": origin,
        "incident": origin + _INCIDENT,
        "worker_change": origin + _WORKER_CHANGE,
        "relapse": origin + 29 * DAY,
        "jemalloc": origin + _JEMALLOC,
        "first_morning": origin + _JEMALLOC + 10 * HOUR,
    }
    incident = "Origin health at 84%: CPU throttling, then failed probes"
    notes = [
        Note(moments["incident"], "incident", incident, moments["incident"] + 32 * MINUTE),
        Note(moments["worker_change"], "config", "Four gunicorn workers become one uvicorn"),
        Note(moments["jemalloc"], "allocator", "jemalloc by LD_PRELOAD"),
    ]
    return DemoWorkload(recorder.finish(), notes, moments)


def _kill_times(rng: np.random.Generator) -> Ints:
    """Kill times, in daytime bursts, since each kill sends its load to the other replica."""
    storms = np.repeat(np.arange(6, 15), 2) * DAY + np.tile([9 * HOUR, 17 * HOUR], 9)
    storms += rng.integers(0, 3 * HOUR, len(storms))
    slots = (storms[:, None] + np.arange(6) * 7 * MINUTE).ravel()
    before = rng.choice(slots, _KILLS_BEFORE - _KILLS_AT_INCIDENT, replace=False)
    incident = _INCIDENT + MINUTE + np.arange(_KILLS_AT_INCIDENT) * 7 * MINUTE
    # Soon after the change, so that the replicas which relapse are old ones.
    after = _WORKER_CHANGE + 12 * MINUTE + np.arange(_KILLS_AFTER) * 7 * MINUTE
    return np.sort(np.concatenate([before, incident, after]))


def _during(times: Ints, kills: Ints) -> Ints:
    """Whether each sample holds a kill."""
    return np.isin(times, -(-kills // STEP) * STEP).astype(np.int64)


def _memory(run: Run, origin: int, deployed: int) -> Floats:
    days = (run.times - origin - deployed) / DAY
    cycle = run.load - 0.5
    if deployed == _JEMALLOC:
        level = _JEMALLOC_MIB + 6 + 22 * cycle + 3 * run.noise() + 16 * run.bursts(8)
    elif deployed == _WORKER_CHANGE:
        level = np.interp(days, *_CREEP.T) + 12 * cycle + 3 * run.noise() + 14 * run.bursts(8)
    else:
        level = 1034 - 165 * np.exp(-days / 1.05) + 14 * cycle + 5 * run.noise()
        level += 16 * run.bursts(8)
    # After a kill, the requests that queued up fill the workers again within minutes.
    return level * (0.8 + 0.2 * run.rise(0.1))


def _record_memory(recorder: Recorder, levels: list[tuple[Run, Floats]], origin: int) -> None:
    """Means, and maxima whose bursts are scaled to reach each day's published peak."""
    times = np.concatenate([run.times for run, _ in levels]) - origin
    means = np.concatenate([level for _, level in levels])
    bursts = 0.5 + recorder.rng.exponential(size=len(times))
    period = times // DAY + (times > _WORKER_CHANGE) + (times > _JEMALLOC)
    peaks = [
        *recorder.rng.uniform(1086, 1100, 16),
        457,
        *(580, 622, 661, 676, 683, 702, 698, 724, 719, 731, 748, 742, 760),
        *(957, 977),
        *recorder.rng.uniform(505, 535, _DAYS - 29),
    ]
    scales = np.full(len(peaks), np.inf)
    np.minimum.at(scales, period, (np.array(peaks)[period] - means) / bursts)
    maxima = means + bursts * np.maximum(scales[period], 0)
    ends = np.cumsum([len(level) for _, level in levels])
    for (run, level), peak in zip(levels, np.split(maxima, ends[:-1]), strict=True):
        recorder.record(run, Metric.WORKING_SET, level, Stat.MEAN)
        recorder.record(run, Metric.WORKING_SET, peak, Stat.MAX)


def _record_traffic(recorder: Recorder, kills: Ints, incident: int) -> None:
    run = recorder.whole()
    latency = 0.09 * np.exp(0.15 * run.noise()) + 2.5 * _during(run.times, kills)
    latency[np.searchsorted(run.times, incident)] = 36
    recorder.record(run, Metric.REQUESTS, 14 * run.load, Stat.MEAN)
    recorder.record(run, Metric.LATENCY, latency, Stat.MEAN)
