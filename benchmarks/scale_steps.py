"""The steps of benchmarks.scale. Django must be started before this is imported."""

# mypy: allow-untyped-calls

import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from typing import Any

import numpy as np
import psutil
from django.apps import apps
from django.db import connection
from django.test import Client
from playwright.sync_api import sync_playwright

from benchmarks.scale_fleet import (
    FLEET_VIEWS,
    JOBS,
    REPLICAS,
    WORKLOADS,
    history_of,
    key_of,
    next_minute,
)
from lowtide.accounts.links import local_owner, sign_in_link
from lowtide.accounts.models import Organization
from lowtide.api.models import create_token
from lowtide.findings.models import Finding
from lowtide.fleet.models import Annotation, SourceKind, Workload
from lowtide.ingest.intake import receive, source_named
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.refresh import refresh
from lowtide.reclaim.models import StoredAdvice
from lowtide.store.compaction import compact
from lowtide.types import History
from lowtide.units import DAY, MINUTE
from tests.support.browser import launch
from tests.support.programs import listening, running

POLLS, READERS, READING_SECONDS, ROUND_SECONDS = 20, 10, 15, 5 * MINUTE
STORE_TABLES = ("Chunk", "Rollup", "Replica", "StoredSpan", "StoredRelease")
SAMPLE_TABLES = tuple(f"store.{name}" for name in STORE_TABLES)
# Copied in place of the samples, they spare the round of 10,000.
RESULT_TABLES = ("store.Replica", "findings.Summary", "findings.Finding", "reclaim.StoredAdvice")
Figures = dict[str, Any]


class Bench:
    def __init__(self, lowtide: Any, organization: Organization) -> None:
        self.lowtide, self.organization, self.copies = lowtide, organization, 1
        self.source = source_named(organization, SourceKind.PROMETHEUS, "metrics")
        self.workloads = Workload.of(organization)
        self.jobs = Job.of(organization).filter(kind=JobKind.DETECT)
        self.clock = queue.now() // MINUTE * MINUTE - 3 * POLLS * MINUTE
        self.latest: list[History] = []

    @property
    def containers(self) -> int:
        return self.copies * WORKLOADS * REPLICAS

    def load(self) -> Figures:
        for number in range(WORKLOADS + JOBS):
            history = history_of(number, self.clock)
            compact(self.workloads.get(pk=receive(self.source, [history])[0]))
            self.latest.append(next_minute(history, self.clock))
        return {}

    def multiply(self, copies: int, tables: tuple[str, ...] = SAMPLE_TABLES) -> Figures:
        """Copy the stored rows into further clusters, which is much quicker than loading them."""
        originals = [self.workloads.get(**one.key._asdict()).pk for one in self.latest]
        for copy in range(self.copies, copies):
            empty = [History(key_of(number, copy)) for number in range(len(originals))]
            ids = receive(self.source, empty)
            for name in (*tables, "totals.Block", "totals.Latest"):
                _copy_rows(apps.get_model(name), originals, ids)
            for original, pk in zip(originals, ids, strict=True):
                seen = self.workloads.values("first_seen", "last_seen", "team", "profile")
                self.workloads.filter(pk=pk).update(**seen.get(pk=original))
        self.copies = copies
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("SELECT pg_database_size(current_database())")
            return {"database_mb": round(cursor.fetchone()[0] / 1e6)}

    def full_round(self, workers: int = 2) -> Figures:
        """Every workload from nothing: findings, advice, and a verdict on each deploy."""
        Annotation.of(self.organization).delete()
        Finding.of(self.organization).delete()
        StoredAdvice.of(self.organization).delete()
        figures = self._round(list(self.workloads.values_list("pk", flat=True)), workers)
        return figures | {"findings": Finding.of(self.organization).count()}

    def routine_round(self) -> Figures:
        """The workloads that the polls have made due in the next five minutes."""
        self.jobs.delete()
        self.poll()
        due = self.jobs.filter(due_at__lt=queue.now() + ROUND_SECONDS)
        return self._round(list(due.values_list("subject_id", flat=True)), workers=2)

    def poll(self) -> float:
        self.clock += MINUTE
        minute = [next_minute(history, self.clock) for history in self.latest]
        fleet = [
            replace(history, key=key_of(number, copy))
            for copy in range(self.copies)
            for number, history in enumerate(minute)
        ]
        began = time.perf_counter()
        receive(self.source, fleet)
        return time.perf_counter() - began

    def polls(self) -> Figures:
        self.poll()  # The first of a new cluster also stores each workload's profile.
        ids = list(self.workloads.values_list("pk", flat=True))
        with _in_background(lambda: compact(self.workloads.get(pk=random.choice(ids)))):
            return _percentiles([self.poll() for _ in range(POLLS)])

    def pages(self) -> Figures:
        headers = self._headers()
        root = f"/o/{self.organization.slug}/"
        ids = self.workloads.values_list("pk", flat=True)
        charts = [f"{root}workloads/{pk}/chart?range=30d" for pk in ids]

        def read(paths: list[str], pause: float) -> list[float]:
            took, deadline = [], time.monotonic() + READING_SECONDS
            while time.monotonic() < deadline:
                time.sleep(random.uniform(0, 2 * pause))
                took.append(self._timed(random.choice(paths), headers))
            return took

        def readers(paths: list[str], pause: float) -> Figures:
            with ThreadPoolExecutor(READERS) as pool:
                each = pool.map(read, [paths] * READERS, [pause] * READERS)
                return _percentiles([one for reader in each for one in reader])

        # Polls come four times as often as they really do, so that every run meets one.
        with (
            self._serving("web"),
            self._serving("worker"),
            self._serving("scheduler"),
            _in_background(lambda: (self.poll(), time.sleep(READING_SECONDS))),
        ):
            readers([root, charts[0]], 1)  # While the processes start.
            return {
                f"{name}, {pause} s apart": readers(paths, pause)
                for name, paths in (("fleet", [root]), ("chart", charts))
                for pause in (0, 1)
            }

    def fleet_views(self) -> Figures:
        """Each part of the Fleet page for one reader, while every workload awaits a refresh."""
        self.poll()
        headers = self._headers()
        headers["Authorization"] = f"Bearer {create_token(self.organization, 'benchmark')}"
        paths = [f"/o/{self.organization.slug}/{view}" for view in FLEET_VIEWS]
        with self._serving("web"):
            return {
                path: _percentiles([self._timed(path, headers) for _ in range(24)][4:])
                for path in (*paths, "/api/v1/fleet/series?by=team")
            }

    def weekly_report(self) -> Figures:
        began = time.monotonic()
        self.lowtide.run("report", "--output", "weekly.eml")
        return {"seconds": round(time.monotonic() - began, 1)}

    def wide_chart(self) -> Figures:
        """From asking for the page to the drawn chart, in Chromium."""
        history = history_of(1, self.clock, replicas=500)
        history.key = history.key._replace(name="wide")
        for start in range(self.clock - 30 * DAY, self.clock, DAY):
            (pk,) = receive(self.source, [history.between(start + 1, start + DAY)])
            compact(workload := self.workloads.get(pk=pk))
        del history
        began = time.monotonic()
        refresh(workload)
        figures: Figures = {"detection_seconds": round(time.monotonic() - began, 1)}
        link = sign_in_link(local_owner(self.organization), self.organization)
        paths = {"5": self.workloads.order_by("pk")[1].get_absolute_url()}
        paths["500"] = workload.get_absolute_url()
        with self._serving("web"), sync_playwright() as playwright:
            page = launch(playwright).new_page()
            page.goto(link)
            for name, path in paths.items():
                took = []
                for _ in range(6):
                    began = time.perf_counter()
                    page.goto(f"{self.lowtide.url}{path}?range=30d")
                    page.wait_for_function(
                        "() => document.querySelector('.chart[aria-busy=false]')"
                    )
                    took.append(time.perf_counter() - began)
                figures[f"{name} replicas"] = _percentiles(took[1:])
        return figures

    def _headers(self) -> dict[str, str]:
        client = Client()
        client.force_login(local_owner(self.organization))
        return {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}

    def _timed(self, path: str, headers: dict[str, str]) -> float:
        with closing(HTTPConnection("127.0.0.1", self.lowtide.port)) as browser:
            began = time.perf_counter()
            browser.request("GET", path, headers=headers)
            reply = browser.getresponse()
            assert reply.read()
            assert reply.status == 200
            return time.perf_counter() - began

    def _round(self, ids: list[int], workers: int) -> Figures:
        self.jobs.delete()
        with ExitStack() as stack:
            started = [stack.enter_context(self._serving("worker")) for _ in range(workers)]
            stack.enter_context(self._serving("scheduler"))
            time.sleep(8)  # Starting up is no part of a round.
            began, largest = time.monotonic(), 0
            queue.request(self.organization.pk, JobKind.DETECT, dict.fromkeys(ids, queue.now()))
            while self.jobs.exists():
                assert not self.jobs.filter(failures__gt=0).exists()
                children = [c for one in started for c in psutil.Process(one.pid).children()]
                with suppress(psutil.NoSuchProcess):  # One that grew too large is replaced.
                    largest = max([largest, *(child.memory_info().rss for child in children)])
                time.sleep(0.25)
            seconds = round(time.monotonic() - began, 1)
        return {"workloads": len(ids), "seconds": seconds, "worker_mb": round(largest / 1e6)}

    def _serving(self, process: str) -> Any:
        return running(
            [*self.lowtide.command, "serve", "--only", process],
            lambda: process != "web" or listening(self.lowtide.port),
            env=self.lowtide.environment | {"LOWTIDE_WORKER_PROCESSES": "1"},
        )


def _copy_rows(model: Any, originals: list[int], copies: list[int]) -> None:
    table, skipped = model._meta.db_table, ("id", "workload_id", None)
    columns = ", ".join(
        f'"{one.column}"' for one in model._meta.fields if one.column not in skipped
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} (workload_id, {columns}) SELECT copy, {columns} FROM {table}"
            " JOIN unnest(%s::bigint[], %s::bigint[]) AS ids (original, copy)"
            " ON workload_id = original",
            [originals, copies],
        )


@contextmanager
def _in_background(step: Callable[[], object]) -> Iterator[None]:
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


def _percentiles(seconds: list[float]) -> Figures:
    median, p95 = np.percentile(seconds, (50, 95)) * 1000
    return {"count": len(seconds), "median_ms": round(median), "p95_ms": round(p95)}
