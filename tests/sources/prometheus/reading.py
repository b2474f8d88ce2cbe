"""Runs the collector, and puts its batches together."""

from dataclasses import dataclass, field

from lowtide.sources.base import Access
from lowtide.sources.prometheus.collector import PrometheusCollector
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.runtimes.joiner import described
from lowtide.types import History, Metric
from lowtide.units import HOUR, MIB, MINUTE
from tests.support.scripted import in_parts

T0 = 1_760_004_000  # 10:00 UTC, long before any test runs.
END = T0 + HOUR
TIMES = range(T0, END + 1, 30)
SINCE_BEFORE = range(T0 - HOUR, END + 1, 30)
LOOPBACK = Access(private_addresses=True)


def at(minutes):
    return T0 + round(minutes * MINUTE)


def during(first, last):
    return range(at(first), at(last) + 1, 30)


def place(namespace, pod, container="app", **labels):
    return {"namespace": namespace, "pod": pod, "container": container, **labels}


@dataclass
class Fleet:
    histories: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)

    def add(self, batch):
        self.warnings += batch.warnings
        for part in batch.histories:
            whole = self.histories.setdefault(part.key, History(part.key, profile=part.profile))
            if part.profile.runtime or part.profile.allocator or part.profile.may_be_jvm:
                whole.profile = described(whole.profile, part.profile)
            whole.declared = part.declared or whole.declared
            for name in ("series", "spans", "events", "releases"):
                getattr(whole, name).extend(getattr(part, name))

    def all(self, **key):
        return [
            history
            for found, history in sorted(self.histories.items())
            if key.items() <= found._asdict().items()
        ]

    def one(self, **key):
        (history,) = self.all(**key)
        return history


def collect(url, start=T0, end=END, *, access=LOOPBACK, into=None, **options):
    fleet = into or Fleet()
    collector = PrometheusCollector("main", PrometheusOptions(url=url, **options), access)
    for batch in collector.collect(start, end):
        fleet.add(batch)
    return fleet


def collect_in_parts(url, start=T0, end=END, count=5):
    fleet, collector = Fleet(), PrometheusCollector("main", PrometheusOptions(url=url), LOOPBACK)
    for batch in in_parts(collector, start, end, count):
        fleet.add(batch)
    return fleet


def contents(fleet):
    """All that was read, in a form to compare."""
    return set(fleet.warnings), {
        key: (one.profile, sorted(one.spans), one.events, [samples(one, each) for each in Metric])
        for key, one in fleet.histories.items()
    }


def samples(history, metric=Metric.WORKING_SET):
    """Every replica, time and value, with any that came twice left in."""
    return sorted(
        (series.replica, time, value)
        for series in history.series
        if series.metric is metric
        for time, value in zip(series.times.tolist(), series.values.tolist(), strict=True)
    )


def mebibytes(history, metric=Metric.WORKING_SET):
    """The values by time, for a workload of one replica."""
    return {time: value / MIB for _, time, value in samples(history, metric)}
