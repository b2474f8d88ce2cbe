"""Five published investigations, as workloads that end at a given time.

The figures are the published ones; names, noise and the days between figures are invented.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowtide.simulation.api_at_cap import api_at_cap
from lowtide.simulation.recorder import (
    JEMALLOC,
    DemoWorkload,
    Note,
    Recorder,
    Run,
    Size,
    midnight,
)
from lowtide.types import EventKind, Floats, Metric, Platform, Profile, Stat, WorkloadKey
from lowtide.units import DAY, HOUR, MINUTE


def rails_restarts(end: int, seed: int = 0) -> DemoWorkload:
    """Case 2: dynos climb to 2 GB and are restarted, until jemalloc holds them near 1 GB.

    Moments: jemalloc.
    """
    origin = midnight(end, 17)
    jemalloc = origin + 7 * DAY + 14 * HOUR
    key = WorkloadKey("heroku", "", "Dyno", "storefront", "web")
    recorder = Recorder(key, Profile(None, "storefront", "production"), origin, end, seed)
    deploys = [origin, origin + 82 * HOUR, jemalloc, jemalloc + 69 * HOUR, jemalloc + 146 * HOUR]
    for at, until in pairwise([*deploys, end]):
        recorder.deploy(at, Size(2048))
        for dyno in ("web.1", "web.2"):
            if at < jemalloc:
                _climb_and_restart(recorder, dyno, at, until)
            else:
                run = recorder.run(dyno, at, until)
                level = 520 + 450 * run.rise(1.6) + 40 * run.load + 7 * run.noise()
                recorder.record(run, Metric.RSS, level + 40 * run.bursts(4))
    run = recorder.whole()
    fixed = run.times > jemalloc
    slowest = np.where(fixed, 5 + 5 * run.rng.random(len(fixed)), 30)  # The router's timeout.
    requests = np.where(fixed, 6.6, 2.5) * run.load / run.load.mean()
    recorder.record(run, Metric.REQUESTS, requests, Stat.MEAN)
    recorder.record(run, Metric.LATENCY, slowest, Stat.MAX)
    notes = [Note(jemalloc, "allocator", "jemalloc buildpack")]
    return DemoWorkload(recorder.finish(), notes, {"jemalloc": jemalloc})


def _climb_and_restart(recorder: Recorder, dyno: str, at: int, until: int) -> None:
    while at < until:
        hours = recorder.rng.uniform(4.5, 7)
        killed = at + int(hours * HOUR)
        run = recorder.run(dyno, at, min(killed, until))
        level = 520 + 300 * run.rise(0.8) + 1190 * run.hours / hours + 12 * run.noise()
        recorder.record(run, Metric.RSS, level)
        if killed < until:
            recorder.event(killed, EventKind.OOM_KILL, dyno, "R15: memory quota vastly exceeded")
        at = killed


def node_outlier(end: int, seed: int = 0) -> DemoWorkload:
    """Case 3: one pod in sixty, `realtime-17`, jumps and stays; three settings are tried on it.

    Moments: first_jump, stuck, and the starts of the variants arena_max, old_space and both.
    Each variant runs until the next, and the last until the end.
    """
    origin = midnight(end, 10)
    key = WorkloadKey("aks-prod-eu", "realtime", "StatefulSet", "realtime", "node")
    profile = Profile(Platform.KUBERNETES, "messaging", "production")
    recorder = Recorder(key, profile, origin, end, seed)
    size, sick = Size(1536, 1536, 250), "realtime-17"
    hours = {"first_jump": 34, "stuck": 87, "arena_max": 201, "old_space": 213, "both": 225}
    moments = {name: origin + hour * HOUR for name, hour in hours.items()}
    recorder.deploy(origin, size)
    for pod in (f"realtime-{index}" for index in range(60)):
        run = recorder.run(pod, origin, moments["arena_max"] if pod == sick else end)
        level = 230 + recorder.rng.normal(96, 9) * run.rise(3)
        if pod == sick:
            jumps = np.searchsorted((hours["first_jump"], 58, hours["stuck"]), run.hours)
            level = np.array([230.0, 400, 310, 640])[jumps]
        recorder.record(run, Metric.WORKING_SET, level + _collections(run))
        hourly = replace(run, times=run.times[::12])
        recorder.record(hourly, Metric.CACHE, 12 * run.rise(1)[::12])
        if pod == sick:
            _record_node_cpu(recorder, run)
    arenas, heap = {"MALLOC_ARENA_MAX": "2"}, {"NODE_OPTIONS": "--max-old-space-size=256"}
    variants = [
        ("arena_max", arenas, 576, "MALLOC_ARENA_MAX=2"),
        ("old_space", heap, 350, "--max-old-space-size=256"),
        ("both", arenas | heap, 280, "Both settings"),
    ]
    notes = []
    for name, settings, settled, title in variants:
        at = moments[name]
        until = end if name == "both" else at + 12 * HOUR
        recorder.deploy(at, size, settings, image=recorder.image)
        run = recorder.run(sick, at, until)
        level = np.where(run.hours < 0.5, 230, settled)  # A burst is replayed after half an hour.
        recorder.record(run, Metric.WORKING_SET, level + _collections(run))
        _record_node_cpu(recorder, run)
        notes.append(Note(at, "config", f"{title} on {sick}", until))
    return DemoWorkload(recorder.finish(), notes, moments)


def _collections(run: Run) -> Floats:
    return 12 * (run.teeth(0.7) - 0.5) + 10 * (run.load - 0.5) + 2 * run.noise()


def _record_node_cpu(recorder: Recorder, run: Run) -> None:
    recorder.record(run, Metric.CPU, np.minimum(0.05 * run.load + 0.07 * run.bursts(6), 0.12))


def django_preload(end: int, seed: int = 0) -> DemoWorkload:
    """Case 4: `--preload` shares the app between three workers, which `max_requests` recycles.

    Moments: preload.
    """
    origin = midnight(end, 20)
    preload = origin + 9 * DAY + 11 * HOUR
    key = WorkloadKey("aks-prod-eu", "core", "Deployment", "monolith", "gunicorn")
    profile = Profile(Platform.KUBERNETES, "core", "production")
    recorder = Recorder(key, profile, origin, end, seed)
    deploys = [preload + hours * HOUR for hours in (-260, -165, -93, 0, 76, 171)]
    for at, until in pairwise([*deploys, end]):
        recorder.deploy(at, Size(2048, 2048, 1000), JEMALLOC)
        for _ in range(3):
            run = recorder.run(recorder.new_replica(), at, until)
            own = 150 * (run.teeth(7) - 0.5) + 20 * (run.load - 0.5) + 5 * run.noise()
            pss = (900 if at >= preload else 1500) + own
            recorder.record(run, Metric.PSS, pss)
            recorder.record(run, Metric.WORKING_SET, pss + 45 * run.rise(2))
            recorder.record(run, Metric.RSS, 1560 + own)  # Shared pages, once for each worker.
    notes = [Note(preload, "config", "gunicorn --preload, with gc.freeze() before the fork")]
    return DemoWorkload(recorder.finish(), notes, {"preload": preload})


def php_host(end: int, seed: int = 0) -> DemoWorkload:
    """Case 5: a 128 GB host whose PHP-FPM workers have grown for 72 hours, and still do.

    Moments: restart.
    """
    restart = end - 72 * HOUR
    key = WorkloadKey("dc-frankfurt", "", "Host", "media-01")
    recorder = Recorder(key, Profile(Platform.HOST, "media", "production"), restart, end, seed)
    recorder.deploy(restart, Size(128 * 1024))
    run = recorder.run(key.name, restart, end)
    jobs_done = run.times // HOUR - restart // HOUR
    kept = np.cumsum(run.rng.uniform(0.5, 1.5, 73))[jobs_done]
    workers = 260 * (43 + 315 * kept / kept[-1])  # 45 to 375 MB each.
    image_job = (run.times % HOUR < 10 * MINUTE) * run.rng.uniform(1500, 3200, len(kept))
    anonymous = workers + image_job + 150 * run.noise()
    recorder.record(run, Metric.RSS, anonymous)
    recorder.record(run, Metric.WORKING_SET, anonymous + 4200 + 200 * run.drift(6))
    notes = [Note(restart, "note", "PHP-FPM restarted by hand to free memory")]
    return DemoWorkload(recorder.finish(), notes, {"restart": restart})


CASES = (api_at_cap, rails_restarts, node_outlier, django_preload, php_host)
