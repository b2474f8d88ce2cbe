"""Records simulated processes as a source would have reported them."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from lowtide.types import (
    MEASURES,
    Event,
    EventKind,
    Floats,
    History,
    Ints,
    Metric,
    Platform,
    Profile,
    Release,
    Series,
    Span,
    Stat,
    WorkloadKey,
)
from lowtide.units import DAY, HOUR, MIB, MINUTE

STEP = 5 * MINUTE
JEMALLOC = {"LD_PRELOAD": "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"}
# Values are given in MiB, cores, requests a second and seconds, and stored in each metric's unit.
_SCALES = {Metric.CPU: 1e6, Metric.REQUESTS: 1e3, Metric.LATENCY: 1e6}
_NODES = 12  # In each cluster.
_NAME_LETTERS = list("bcdfghjklmnpqrstvwxz2456789")  # Those that Kubernetes draws from.


class Note(NamedTuple):
    """An annotation that a person would have added."""

    at: int
    kind: Literal["deploy", "allocator", "config", "incident", "note"]
    title: str
    end: int | None = None


@dataclass(frozen=True, slots=True)
class DemoWorkload:
    history: History
    notes: list[Note] = field(default_factory=list)
    moments: dict[str, int] = field(default_factory=dict)  # Named times in its story.


class Size(NamedTuple):
    limit_mib: int
    request_mib: int | None = None
    cpu_millicores: int | None = None


@dataclass(frozen=True, slots=True)
class Run:
    """The sample times of one life, and the raw material for its values."""

    replica: str
    times: Ints
    hours: Floats  # Age.
    load: Floats  # The workload's traffic: 1 on a weekday afternoon, about 0.2 at night.
    rng: np.random.Generator

    def rise(self, hours: float) -> Floats:
        """A curve from 0 towards 1, two thirds of the way after `hours`."""
        return 1 - np.exp(-self.hours / hours)

    def drift(self, hours: float) -> Floats:
        """Noise of about ±1 that takes `hours` to change."""
        return _drift(self.rng, self.times, hours)

    def noise(self) -> Floats:
        """Noise of about ±1, at every scale from one sample to a few hours."""
        jitter = self.rng.standard_normal(len(self.times))
        return 0.5 * jitter + 0.7 * self.drift(0.5) + 0.7 * self.drift(4)

    def bursts(self, per_day: float) -> Floats:
        """Zero but for short spikes of about 1, which come with traffic."""
        count = len(self.times)
        hit = self.rng.random(count) < 2 * self.load * per_day * STEP / DAY
        spikes = hit * self.rng.uniform(0.3, 1.3, count)
        return np.convolve(np.append(spikes, 0), (1, 0.4, 0.15))[:count]

    def teeth(self, hours: float) -> Floats:
        """A sawtooth from 0 to 1, which resets about every `hours` and faster under load."""
        pace = (0.6 + 0.8 * self.load) * (1 + 0.1 * self.drift(hours))
        return np.cumsum(pace) * STEP / (hours * HOUR) % 1


class Recorder:
    """One workload from `start` to `end`. Each life belongs to the latest deploy."""

    def __init__(self, key: WorkloadKey, profile: Profile, start: int, end: int, seed: int):
        self.rng = np.random.default_rng([seed, zlib.crc32("/".join(key).encode())])
        self.times = np.arange(-(-start // STEP) * STEP, end + 1, STEP, dtype=np.int64)
        self._history = History(key, profile=profile)
        self._load = _traffic(self.rng, self.times)
        self._parts: dict[tuple[str, Metric, Stat], list[tuple[Ints, Floats]]] = defaultdict(list)
        self._size = Size(0)
        self._is_container_app = key.kind == "ContainerApp"

    def deploy(
        self,
        at: int,
        size: Size,
        settings: Mapping[str, str] | None = None,
        *,
        image: str | None = None,
    ) -> None:
        name, releases = self._history.key.name, self._history.releases
        built = f"registry.example.com/{name}:{self.rng.integers(2**24, 2**28):x}"
        self._size, suffix = size, self._letters(9)
        releases.append(
            Release(
                key=f"{name}--{suffix[:7]}" if self._is_container_app else f"{name}-{suffix}",
                at=at,
                image=image or built,
                limit_bytes=size.limit_mib * MIB,
                request_bytes=size.request_mib and size.request_mib * MIB,
                settings=settings or {},
            )
        )

    @property
    def image(self) -> str | None:
        return self._history.releases[-1].image

    def new_replica(self) -> str:
        key = self._history.releases[-1].key
        template = f"-{zlib.crc32(key.encode()):010}" if self._is_container_app else ""
        return f"{key}{template}-{self._letters(5)}"

    def run(self, replica: str, started_at: int, until: int) -> Run:
        """A life, sampled after its start and up to `until`."""
        run = self._slice(replica, started_at, until)
        if len(run.times):
            release = self._history.releases[-1]
            sizes = release.limit_bytes, release.request_bytes, self._size.cpu_millicores
            first, last = int(run.times[0]), int(run.times[-1])
            span = Span(replica, first, last, *sizes, started_at, release.key, self._node(replica))
            self._history.spans.append(span)
        return run

    def whole(self) -> Run:
        """The whole window, for traffic and latency."""
        return self._slice("", int(self.times[0]) - 1, int(self.times[-1]))

    def record(self, run: Run, metric: Metric, values: Floats, stat: Stat = Stat.POINT) -> None:
        if (read := ~np.isnan(values)).any():
            self._parts[run.replica, metric, stat].append((run.times[read], values[read]))

    def event(self, at: int, kind: EventKind, replica: str, detail: str) -> None:
        self._history.events.append(Event(at, kind, replica, detail))

    def finish(self) -> History:
        for (replica, metric, stat), parts in self._parts.items():
            times, values = (np.concatenate(column) for column in zip(*parts, strict=True))
            values = (values * _SCALES.get(metric, MIB)).astype(np.int64)
            if metric in MEASURES:
                values -= values % 4096  # The kernel counts pages.
            self._history.series.append(Series(replica, metric, times, values, stat))
        return self._history

    def _slice(self, replica: str, after: int, until: int) -> Run:
        part = slice(*np.searchsorted(self.times, (after, until), side="right"))
        times = self.times[part]
        return Run(replica, times, (times - after) / HOUR, self._load[part], self.rng)

    def _node(self, replica: str) -> str | None:
        if self._history.profile.platform is not Platform.KUBERNETES:
            return None
        return f"{self._history.key.scope}-node-{zlib.crc32(replica.encode()) % _NODES}"

    def _letters(self, count: int) -> str:
        return "".join(self.rng.choice(_NAME_LETTERS, count))


def midnight(end: int, days_ago: int) -> int:
    return (end // DAY - days_ago) * DAY


def _drift(rng: np.random.Generator, times: Ints, hours: float) -> Floats:
    position = (times - times[:1]) / (hours * HOUR) + rng.random()
    knots = np.arange(int(position.max(initial=0)) + 2)
    return np.interp(position, knots, rng.standard_normal(len(knots)))


def _traffic(rng: np.random.Generator, times: Ints) -> Floats:
    hour = times % DAY / HOUR - rng.uniform(-1, 1)
    day = np.exp(-(((hour - 10.5) / 3) ** 2)) * 0.7 + np.exp(-(((hour - 15.5) / 3.6) ** 2)) * 0.8
    weekend = (times // DAY + 3) % 7 >= 5  # The epoch was a Thursday.
    busy = day * np.where(weekend, 0.55, 1) * (1 + 0.08 * _drift(rng, times, 9))
    return (0.18 + 0.9 * busy) * (1 + 0.05 * _drift(rng, times, 0.4))
