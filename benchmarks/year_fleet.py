"""The small fleet of the simulated year. Any stretch of it comes out the same however it is cut."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np

from lowtide.types import (
    Event,
    EventKind,
    Floats,
    History,
    Metric,
    Platform,
    Profile,
    Release,
    Runtime,
    Series,
    Span,
    WorkloadKey,
)
from lowtide.units import DAY, HOUR, MIB, MINUTE, to_datetime

START = 1767571200  # Monday 2026-01-05, 00:00 UTC.
INTERVAL = 20 * MINUTE
END = 2000  # In days, like every other time here.
DEPLOY_HOUR = 10 / 24
Memory = Callable[[Floats, Floats, int], Floats | float]  # MiB by day, age and day of its deploy.


@dataclass(frozen=True)
class Shape:
    name: str
    memory: Memory
    deploys: Sequence[int] = (0,)
    limit: Callable[[int], int] = lambda _: 2048  # MiB, by the day of its deploy.
    silent: tuple[int, int] = (END, END)
    kills: Sequence[int] = ()  # Each in the last minutes of that day, so that it arrives as news.
    jemalloc_from: int = END
    kind: str = "Deployment"
    runs_for: float = END
    profile: Profile = field(default_factory=lambda: Profile(Platform.KUBERNETES, "shop"))

    def history(self, first: float, last: float) -> History:
        history = History(WorkloadKey("prod", "shop", self.kind, self.name, "app"))
        history.profile = self.profile
        for deploy, following in pairwise([*self.deploys, END]):
            born = deploy + DEPLOY_HOUR
            until = min(following + DEPLOY_HOUR, born + self.runs_for, last)
            if until > max(born, first):
                self._add_release(history, deploy, max(born, first), until)
        return history

    def _add_release(self, history: History, deploy: int, first: float, last: float) -> None:
        times = np.arange(at(first), at(last), INTERVAL)
        times = times[(times < at(self.silent[0])) | (times >= at(self.silent[1]))]
        if not len(times):
            return
        born, limit = at(deploy + DEPLOY_HOUR), self.limit(deploy) * MIB
        key = "job" if self.kind == "CronJob" else f"v{deploy}"
        settings = {"LD_PRELOAD": "libjemalloc.so.2"} if deploy >= self.jemalloc_from else {}
        history.releases.append(
            Release(key, born, f"{self.name}:{key}", None, None, limit, limit, settings)
        )
        mib = self.memory((times - START) / DAY, (times - born) / DAY, deploy)
        for index in range(1 if self.kind == "CronJob" else 2):
            replica = f"{self.name}-{deploy}-{index}"
            seed = zlib.crc32(replica.encode())
            noise = np.sin(times * 12.9898 + seed) * 43758.5453 % 1 - 0.5
            level = mib * (1 + (seed % 100 - 50) / 10_000)  # Replicas land a little apart.
            values = np.minimum(level * (1 + 0.01 * noise) * MIB, limit).astype(np.int64)
            metrics = {Metric.WORKING_SET: values}
            if self.profile.runtime:
                metrics |= {
                    Metric.HEAP_LIVE: values - 400 * MIB,
                    Metric.HEAP_COMMITTED: values - 150 * MIB,
                    Metric.HEAP_MAX: np.full(len(times), limit * 3 // 4),
                }
            history.series += [Series(replica, name, times, own) for name, own in metrics.items()]
            held = int(times[0]), int(times[-1])
            history.spans.append(Span(replica, *held, limit, limit, None, born, key))
        moments = (at(day + 1) - 30 * MINUTE for day in self.kills)
        history.events += [
            Event(moment, EventKind.OOM_KILL, replica, "The kernel killed a process")
            for moment in moments
            if times[0] <= moment <= times[-1]
        ]


def at(day: float) -> int:
    return START + round(day * DAY / MINUTE) * MINUTE


def every(days: int, first: int = 0) -> range:
    return range(first, END, days)


def _monthly(day: Floats, date: int) -> Floats:
    """1 in the first two hours of that date of each month."""
    dates = {one: to_datetime(at(one)).day for one in set(day.astype(int).tolist())}
    return np.array([dates[int(one)] == date and one % 1 < 2 * HOUR / DAY for one in day], float)


def _daily_deploys(day: Floats, age: Floats, deploy: int) -> Floats:
    """A regression on day 50, and an allocator change that works on day 120."""
    level = 500 * (1.3 if deploy >= 50 else 1) * (0.7 if deploy >= 120 else 1)
    return level * (1 - 0.2 * np.exp(-24 * age)) * (1 + 0.03 * np.sin(2 * np.pi * day))


JVM = Profile(Platform.KUBERNETES, "shop", runtime=Runtime.JVM)
SERVICES = [
    # Its advice is applied on day 42.
    Shape("steady", lambda *_: 300, every(14), lambda deploy: 2048 if deploy < 42 else 384),
    Shape(
        "leak-fixed",
        lambda day, age, deploy: 600 + 40 * age * (21 <= deploy < 70) + 200 * (day >= 200),
        every(7),
        profile=JVM,
    ),
    # One process all year. Its leak is an ever smaller share of what it has piled up.
    Shape("leak-unfixed", lambda _, age, __: 400 + 3 * age, limit=lambda _: 4096),
    Shape("daily-deploys", _daily_deploys, every(1), jemalloc_from=120),
    Shape(
        "at-cap",
        lambda day, *_: np.where((day >= 30) & (day < 100), 1010.0, 600.0),
        every(10),
        lambda deploy: 1024 if deploy < 100 else 1536,
        kills=(33, 34, 37),
    ),
    # It goes silent for six weeks, and comes back just after a peak.
    Shape(
        "monthly-peak",
        lambda day, *_: 300 + 500 * _monthly(day, 15),
        every(14),
        lambda _: 1024,
        silent=(120, 163),
    ),
    Shape("nightly", lambda *_: 200, every(1), kind="CronJob", runs_for=2 / 24),
    Shape("stopped", lambda _, age, __: 300 + 15 * age, silent=(40, END), kills=(5,)),
]
OLD_IMPORT = Shape("old-import", lambda _, age, __: 300 + 30 * age, (-300,), silent=(-285, END))


def previews() -> Iterator[Shape]:
    """One a month, which is deployed twice and gone in three days."""
    for born in count(3, 30):
        yield Shape(f"preview-{born}", lambda *_: 150, (born, born + 1), silent=(born + 3, END))
