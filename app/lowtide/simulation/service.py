"""An ordinary service of the demo fleet, from its description to its history."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from lowtide.simulation import shapes
from lowtide.simulation.processes import Process
from lowtide.simulation.recorder import DemoWorkload, Note, Recorder, Run, Size, midnight
from lowtide.types import (
    ContainerRole,
    EventKind,
    History,
    Metric,
    Platform,
    Profile,
    Runtime,
    Stat,
    WorkloadKey,
)
from lowtide.units import DAY, HOUR, MINUTE

SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
MESH_UPGRADE_DAYS_AGO = 6


class Place(NamedTuple):
    scope: str
    platform: Platform
    environment: str


class Change(NamedTuple):
    """A deploy that someone annotated, and what is different from then on."""

    days_ago: int
    kind: Literal["allocator", "config"]
    title: str
    size: Size | None = None
    process: Process | None = None
    settings: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    place: Place
    team: str
    size: Size
    level_mib: int
    shape: shapes.Shape = shapes.steady
    kind: str = "Deployment"
    replicas: int = 2
    extra_by_day: int = 0  # Replicas that an autoscaler adds in working hours.
    days: int = 21
    deploy_days: int = 4  # The usual time between deploys.
    cores: float = 0.15  # At the busiest; recorded on Container Apps, where CPU can block a cut.
    settings: Mapping[str, str] | None = None
    autoscaler_percent: int = 0
    fills_cache: bool = False
    sidecar: bool = False
    oom_kills: int = 0
    change: Change | None = None
    runtime: Runtime | None = None
    process: Process | None = None  # In place of the shape. The level is then its live data.


def record_service(service: Service, end: int, seed: int) -> Iterator[DemoWorkload]:
    """The service's workload, and its sidecar's if it has one."""
    place, change = service.place, service.change
    key = WorkloadKey(place.scope, "", "ContainerApp", service.name)
    if place.platform is Platform.KUBERNETES:
        key = WorkloadKey(place.scope, service.team, service.kind, service.name, "app")
    profile = Profile(place.platform, service.team, place.environment, service.autoscaler_percent)
    profile = replace(profile, runtime=service.runtime)
    if key.kind == "ContainerApp":
        profile = replace(profile, subscription=SUBSCRIPTION, consumption_only=False)
    recorder = Recorder(key, profile, midnight(end, service.days), end, seed)
    notes = []
    if change:
        changed_at = midnight(end, change.days_ago) + 13 * HOUR + 20 * MINUTE
        notes.append(Note(changed_at, change.kind, change.title))
    for at, until in pairwise([*_deploy_times(service, recorder, notes, end), end]):
        if change and at == notes[0].at:
            service = replace(
                service,
                size=change.size or service.size,
                process=change.process or service.process,
                settings=change.settings,
            )
        recorder.deploy(at, service.size, service.settings)
        level = service.level_mib * recorder.rng.normal(1, 0.008)
        for run in _runs(service, recorder, at, until):
            _record_life(service, recorder, run, level * recorder.rng.normal(1, 0.015))
    history = recorder.finish()
    yield DemoWorkload(history, notes, {note.kind: note.at for note in notes})
    if service.sidecar:
        yield _record_sidecar(history, end, seed)


def _deploy_times(service: Service, recorder: Recorder, notes: list[Note], end: int) -> list[int]:
    """Deploy times: in working hours, and a day or more from an annotated change."""
    rng, start = recorder.rng, int(recorder.times[0])
    days = np.arange(service.days % service.deploy_days, service.days, service.deploy_days)
    days = start // DAY + days[days > 0]
    days -= np.maximum((days + 3) % 7 - 4, 0)  # A weekend's deploy goes out on the Friday.
    times = np.unique(days) * DAY
    times += rng.integers(8 * HOUR, 17 * HOUR, len(times))
    routine = [at for at in times.tolist() if all(abs(at - note.at) > DAY for note in notes)]
    is_new = service.days < 7
    first = start + 10 * HOUR if is_new else start - int(rng.integers(8 * HOUR, 40 * HOUR))
    return sorted([first, *(at for at in routine if start < at < end), *(n.at for n in notes)])


def _runs(service: Service, recorder: Recorder, at: int, until: int) -> Iterator[Run]:
    """The lives of one release."""
    rng = recorder.rng
    days = range(at // DAY * DAY + DAY, until, DAY)
    if service.kind == "CronJob":
        for day in range(days.start - DAY, until, DAY):
            if at < (start := day + 2 * HOUR) < until:
                yield recorder.run(recorder.new_replica(), start, start + 30 * MINUTE)
        return
    for index in range(service.replicas):
        is_numbered = service.kind == "StatefulSet"
        replica = f"{service.name}-{index}" if is_numbered else recorder.new_replica()
        kills = [kill for kill in _kill_times(service, recorder) if at < kill < until and not index]
        for kill in kills:
            recorder.event(kill, EventKind.OOM_KILL, replica, "OOMKilled, exit code 137")
        for started, stopped in pairwise([at, *kills, until]):
            yield recorder.run(replica, started, stopped)
    for day in days:
        for _ in range(service.extra_by_day if (day // DAY + 3) % 7 < 5 else 0):
            start, stop = (day + int(rng.normal(hour, 0.6) * HOUR) for hour in (9, 18))
            yield recorder.run(recorder.new_replica(), start, min(stop, until))


def _kill_times(service: Service, recorder: Recorder) -> list[int]:
    """OOM kills about three days apart, each a minute after a normal sample."""
    last = int(recorder.times[-1]) + MINUTE
    return sorted(last - (5 + 69 * kill) * HOUR for kill in range(service.oom_kills))


def _record_life(service: Service, recorder: Recorder, run: Run, level_mib: float) -> None:
    inside = service.process(run, level_mib) if service.process else {}
    memory = inside.pop(Metric.RSS) if inside else level_mib * service.shape(run)
    for metric, values in inside.items():
        recorder.record(run, metric, values)
    limit = service.size.limit_mib
    if service.place.platform is not Platform.KUBERNETES:  # Azure reports no RSS.
        busy = np.clip(0.08 + 0.8 * run.load + 0.03 * run.noise(), 0.02, 1.1)
        recorder.record(run, Metric.WORKING_SET, memory, Stat.MEAN)
        recorder.record(run, Metric.WORKING_SET, memory * 1.02, Stat.MAX)
        recorder.record(run, Metric.CPU, service.cores * busy, Stat.MEAN)
        return
    cache = level_mib * 0.05 * (run.rise(3) + 0.1 * run.drift(6))
    if service.fills_cache:
        cache = (limit * (0.975 - 0.012 * run.teeth(3)) - memory) * run.rise(1.2)
    recorder.record(run, Metric.WORKING_SET, memory + cache)
    recorder.record(run, Metric.RSS, memory)
    if service.kind == "StatefulSet":
        hourly = replace(run, times=run.times[::12])
        recorder.record(hourly, Metric.CACHE, np.maximum(cache, 0)[::12])


def _record_sidecar(pods: History, end: int, seed: int) -> DemoWorkload:
    """A mesh's proxy. Pods that start after the mesh's upgrade get the new one, which is larger."""
    start = min(span.start for span in pods.spans)
    profile = replace(pods.profile, role=ContainerRole.INJECTED, runtime=None)
    recorder = Recorder(pods.key._replace(container="istio-proxy"), profile, start, end, seed)
    for release in pods.releases:
        is_upgraded = release.at > midnight(end, MESH_UPGRADE_DAYS_AGO)
        version, level_mib = ("1.23.2", 95) if is_upgraded else ("1.22.4", 62)
        recorder.deploy(release.at, Size(512, 128, 100), image=f"istio/proxyv2:{version}")
        for span in (span for span in pods.spans if span.release == release.key):
            run = recorder.run(span.replica, span.started_at or release.at, span.end)
            recorder.record(run, Metric.WORKING_SET, level_mib * shapes.daily(run))
    return DemoWorkload(recorder.finish())
