"""The installation that benchmarks.scale measures. Django must be started before it is imported."""

# mypy: allow-untyped-calls

import multiprocessing
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from django.apps import apps
from django.db import connection

from benchmarks.scale_fleet import JOBS, REPLICAS, WORKLOADS, history_of, polled
from benchmarks.scale_shapes import SHAPES, daemon_set
from lowtide.accounts.models import Organization
from lowtide.fleet.models import SourceKind, Workload
from lowtide.ingest.intake import receive, source_named
from lowtide.jobs import queue
from lowtide.store.compaction import compact
from lowtide.types import Event, EventKind, History, WorkloadKey
from lowtide.units import DAY, HOUR, MINUTE
from tests.support.programs import listening, running

Figures = dict[str, Any]
BATCH = 500  # Workloads that a poll stores at once.


class Site:
    def __init__(self, lowtide: Any, organization: Organization) -> None:
        self.lowtide, self.organization, self.clusters = lowtide, organization, 1
        self.source = source_named(organization, SourceKind.PROMETHEUS, "metrics")
        self.workloads = Workload.of(organization)
        self.plain = self.workloads.filter(name__startswith="service-")
        self.clock = queue.now() // MINUTE * MINUTE - HOUR // 2  # Polled up to here.
        self._coming: list[History] = []  # What the first cluster's polls will see.

    @property
    def containers(self) -> int:
        """Of the plain services."""
        return self.clusters * WORKLOADS * REPLICAS

    def load(self) -> Figures:
        """The first cluster, through the normal intake."""
        end = self.clock + 3 * HOUR
        for build in (*(partial(history_of, n) for n in range(WORKLOADS + JOBS)), *SHAPES):
            history = build(end)
            past = polled(history, 0, self.clock)
            compact(self.workloads.get(pk=receive(self.source, [past])[0]))
            coming = polled(history, self.clock, end)
            # Copies, since a slice would keep all 30 days in memory.
            coming.series = [
                replace(one, times=one.times.copy(), values=one.values.copy())
                for one in coming.series
            ]
            self._coming.append(coming)
        return {}

    def load_daemon_set(self) -> Figures:
        for part in daemon_set(self.clock - DAY, self.clock):
            (pk,) = receive(self.source, [part])
        compact(self.workloads.get(pk=pk))
        return {}

    def multiply(self, clusters: int) -> Figures:
        """Copy the stored samples into further clusters, which is quicker than loading them."""
        originals = [self.workloads.get(**one.key._asdict()) for one in self._coming]
        for number in range(self.clusters, clusters):
            ids = receive(self.source, [History(_in(one.key, number)) for one in self._coming])
            for model in apps.get_app_config("store").get_models():
                _copy_rows(model, [one.pk for one in originals], ids)
            fields = ("first_seen", "last_seen", "team", "profile")
            for original, pk in zip(originals, ids, strict=True):
                self.workloads.filter(pk=pk).update(**{n: getattr(original, n) for n in fields})
        self.clusters = clusters
        self.poll()  # A workload's first poll is news, which the later ones should not be.
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
            cursor.execute("SELECT pg_database_size(current_database())")
            size = cursor.fetchone()[0]
        return {"workloads": self.workloads.count(), "database_mb": round(size / 1e6)}

    def poll(self, until: int | None = None, killed: Collection[WorkloadKey] = ()) -> float:
        """Store the next minute, or all up to a time. Returns the seconds that it took."""
        start, self.clock = self.clock, until or self.clock + MINUTE
        seen = [polled(history, start, self.clock) for history in self._coming]
        fleet = [
            replace(one, key=_in(one.key, number))
            for number in range(self.clusters)
            for one in seen
            if one.series
        ]
        for one in (one for one in fleet if one.key in killed):
            one.events = [Event(self.clock - 5, EventKind.OOM_KILL, one.series[0].replica)]
        began = time.perf_counter()
        for first in range(0, len(fleet), BATCH):
            receive(self.source, fleet[first : first + BATCH])
        return time.perf_counter() - began

    def serving(self, process: str) -> Any:
        return running(
            [*self.lowtide.command, "serve", "--only", process],
            lambda: process != "web" or listening(self.lowtide.port),
            env=self.lowtide.environment | {"LOWTIDE_WORKER_PROCESSES": "1"},
        )


@contextmanager
def in_background(step: Callable[[], object]) -> Iterator[None]:
    def repeat() -> None:
        while True:
            step()

    connection.close()  # The child must not share it.
    process = multiprocessing.get_context("fork").Process(target=repeat)
    process.start()
    try:
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def percentiles(seconds: list[float]) -> Figures:
    median, p95 = np.percentile(seconds, (50, 95)) * 1000
    return {"count": len(seconds), "median_ms": round(median), "p95_ms": round(p95)}


def _in(key: WorkloadKey, cluster: int) -> WorkloadKey:
    return key._replace(scope=f"cluster-{cluster}")


def _copy_rows(model: Any, originals: list[int], copies: list[int]) -> None:
    table, skipped = model._meta.db_table, ("id", "workload_id", None)
    columns = ", ".join(
        f'"{one.column}"' for one in model._meta.fields if one.column not in skipped
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} (workload_id, {columns}) SELECT copy, {columns} FROM {table}"
            " JOIN unnest(%s::bigint[], %s::bigint[]) AS ids (original, copy)"
            " ON workload_id = original WHERE workload_id = ANY(%s::bigint[])",
            [originals, copies, originals],
        )
