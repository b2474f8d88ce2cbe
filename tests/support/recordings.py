"""Recordings of real processes, put in a real Prometheus and collected from it."""

import csv
import gzip
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

from lowtide.sources.base import Access
from lowtide.sources.prometheus.collector import PrometheusCollector
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.store.merging import merge_series, merge_spans
from lowtide.types import History
from tests.support.prometheus import backfilled

NAMESPACE, CONTAINER = "recorded", "app"


class Recordings:
    """A folder with series.csv.gz and truth.csv. `truth` has each workload's row."""

    def __init__(self, folder):
        with (folder / "truth.csv").open() as file:
            self.truth = {row["workload"]: row for row in csv.DictReader(file)}
        self._series = defaultdict(list)
        with gzip.open(folder / "series.csv.gz", "rt") as file:
            rows = csv.reader(file)
            next(rows)
            for time, workload, pod, metric, labels, value in rows:
                self._series[workload, pod, metric, labels].append(f"{value} {time}\n")
        edges = [int(x[edge].split()[1]) for x in self._series.values() for edge in (0, -1)]
        self.start, self.end = min(edges), max(edges)

    def lines(self):
        """cAdvisor's series as it labels them, and the rest as a PodMonitor would."""
        for (workload, pod, metric, own), points in self._series.items():
            labels = f'namespace="{NAMESPACE}",pod="{pod}",container="{CONTAINER}"'
            if metric.startswith("container_"):
                labels += f',job="kubelet",id="/kubepods/{pod}",image="{workload}:1"'
            else:
                labels += f',job="{workload}",instance="{pod}:8080"{"," if own else ""}{own}'
            yield "".join(f"{metric}{{{labels}}} {point}" for point in points)
            if metric == "container_memory_working_set_bytes":
                times = [point.split()[1] for point in points]
                for name, value in (
                    ("spec_memory_limit_bytes", self.truth[workload]["limit_bytes"]),
                    ("start_time_seconds", times[0]),
                ):
                    yield "".join(f"container_{name}{{{labels}}} {value} {at}\n" for at in times)

    @contextmanager
    def served(self):
        """The URL of a Prometheus that holds them."""
        with backfilled(self) as url:
            yield url

    def collected(self):
        """One history for each workload, by name."""
        with self.served() as url:
            return collect_whole(url, self.start, self.end)


def collect_whole(url, start, end):
    """Each workload's batches, joined as the store would, by name."""
    options, access = PrometheusOptions(url=url), Access(private_addresses=True)
    parts = defaultdict(list)
    for batch in PrometheusCollector("main", options, access).collect(start, end):
        for history in batch.histories:
            parts[history.key].append(history)
    return {key.name: _joined(same) for key, same in parts.items()}


def _joined(parts):
    runtimes = [one.profile.runtime for one in parts if one.profile.runtime]
    releases = {release.key: release for one in reversed(parts) for release in one.releases}
    return History(
        parts[0].key,
        merge_series(series for one in parts for series in one.series),
        merge_spans(span for one in parts for span in one.spans),
        [event for one in parts for event in one.events],
        list(releases.values()),
        replace(parts[0].profile, runtime=runtimes[-1] if runtimes else None),
    )
