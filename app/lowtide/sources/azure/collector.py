"""Collects Azure Container Apps."""

import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import msgspec

from lowtide.sources.azure import histories, java, jobs
from lowtide.sources.azure.apps import App, Revision, discover_apps, read_revisions, workload_keys
from lowtide.sources.azure.clients import Clients, RefusedError
from lowtide.sources.azure.environments import Environment, read_environment
from lowtide.sources.azure.kills import read_kills
from lowtide.sources.azure.metrics import (
    JOB_QUERIES,
    REPLICAS,
    TRAFFIC,
    MetricsReader,
    Readings,
    batches,
)
from lowtide.sources.azure.options import AzureOptions, split_list
from lowtide.sources.azure.replies import EXECUTIONS, AppId, AppMetrics
from lowtide.sources.azure.restarts import LOOKBACK_SECONDS
from lowtide.sources.azure.transport import ThrottledError
from lowtide.sources.base import CollectedBatch, Collector, SourceError
from lowtide.sources.runtimes.reports import ExportedSeries
from lowtide.types import BlindSpot, History, Runtime, WorkloadKey
from lowtide.units import DAY, MINUTE

RETENTION_SECONDS = 93 * DAY
LOG_DELAY_SECONDS = 8 * MINUTE  # A restart waits this long for the log row that explains it.
SETTLE_SECONDS = 10 * MINUTE  # From a change to an app until its revision is surely listed.
REFRESHED_APPS = 50  # Unchanged apps whose revisions a poll reads anyway, taking turns.
JAVA_ROUND_SECONDS = 10 * MINUTE  # Well under the time that each poll reads again.
PARALLEL_BATCHES = 4  # Hides Azure's latency, and bounds the replies held at once.


class AzureCollector(Collector[AzureOptions]):
    options_class = AzureOptions
    history_seconds = RETENTION_SECONDS
    late_seconds = 15 * MINUTE  # Metrics settle within a few minutes; logs can take longer.

    def split(self, start: int, end: int, count: int) -> list["_Share"]:
        """The apps are listed once, and each part gets whole batches of them."""
        with closing(Clients(self.options, self.access)) as clients:
            whole = _discover(clients, self.options, end)
        targets = {target.app.id: target for target in whole.targets}
        apps = [target.app for target in whole.targets]
        ready = list(batches(apps, end - start + LOOKBACK_SECONDS))
        size = -(-len(ready) // count) or 1
        groups = (chain(*ready[first : first + size]) for first in range(0, len(ready), size))
        return [replace(whole, targets=[targets[app.id] for app in group]) for group in groups]

    def collect(self, start: int, end: int) -> Iterator[CollectedBatch]:
        now = int(time.time())
        start = max(start, now - RETENTION_SECONDS + LOOKBACK_SECONDS + 2 * MINUTE)
        if start <= end:
            with closing(Clients(self.options, self.access)) as clients:
                given = self.share and msgspec.convert(self.share, _Share)
                share = given or _discover(clients, self.options, end)
                yield from _Poll(clients, self.options, share, start, end, now).run()


class _Target(NamedTuple):
    app: App
    key: WorkloadKey
    environment: Environment
    refreshed: bool  # This poll reads the app's revisions even if it has not changed.


@dataclass
class _Share:
    targets: list[_Target]
    warnings: list[str]


def _discover(clients: Clients, options: AzureOptions, end: int) -> _Share:
    apps, warnings = discover_apps(clients, options)
    keys = workload_keys(apps, options.namespace)
    turns = -(-len(apps) // REFRESHED_APPS) or 1
    refreshed = {app.id for app in apps[end // MINUTE % turns :: turns]}
    ids = sorted({app.environment_id for app in apps})
    environments = {id: read_environment(clients, id) for id in ids}
    targets = [
        _Target(app, keys[app.id], environments[app.environment_id], app.id in refreshed)
        for app in apps
    ]
    return _Share(targets, warnings)


class _Poll:
    def __init__(
        self, clients: Clients, options: AzureOptions, share: _Share, start: int, end: int, now: int
    ) -> None:
        self._clients, self._start, self._end = clients, start, end
        self._now = now
        self._reader = MetricsReader(clients)
        self._apps, self._warnings = [one.app for one in share.targets], share.warnings
        self._keys = {one.app.id: one.key for one in share.targets}
        self._refreshed = {one.app.id for one in share.targets if one.refreshed}

        self._environments = {one.app.id: one.environment for one in share.targets}
        self._named_workspaces = split_list(options.workspaces)
        found = {one.workspace for one in self._environments.values()} - {""}
        self._kills = read_kills(clients, self._named_workspaces, found, start, end)
        # Scheduled jobs of one name have equal execution names, so only the environment differs.
        self._job_kills = {
            one: jobs.by_execution(self._kills.within(one))
            for one in {own for id, own in self._environments.items() if id.is_job}
        }
        self._errors = list(self._kills.errors)

    def _has_logs(self, app: App) -> bool:
        if workspace := self._environments[app.id].workspace:
            return workspace not in self._kills.unreadable
        return bool(self._named_workspaces)

    def _restarts_until(self, app: App) -> int:
        """Hold recent restarts back until their logs arrive, or one exit would count twice."""
        if self._kills.errors:
            return 0
        return self._now - LOG_DELAY_SECONDS if self._has_logs(app) else self._end

    def run(self) -> Iterator[CollectedBatch]:
        if warnings := self._warnings + self._kills.warnings:
            yield CollectedBatch(warnings=warnings)
        waiting = list(batches(self._apps, self._end - self._start + LOOKBACK_SECONDS))
        with ThreadPoolExecutor(PARALLEL_BATCHES) as pool:
            for first in range(0, len(waiting), PARALLEL_BATCHES):
                wave = list(pool.map(self._read, waiting[first : first + PARALLEL_BATCHES]))
                for batch, errors in wave:
                    self._errors += errors
                    yield batch
                if any(isinstance(error, ThrottledError) for _, found in wave for error in found):
                    break
        if self._errors:
            raise max(self._errors, key=lambda error: (error.retry_after or 0, error.retry))

    def _read(self, apps: list[App]) -> tuple[CollectedBatch, list[SourceError]]:
        readings = Readings()
        batch = CollectedBatch(warnings=readings.warnings)
        first = self._start // MINUTE * MINUTE
        stop = (self._end // MINUTE + 2) * MINUTE  # A restart is judged by the next minute too.
        try:
            for query in JOB_QUERIES if apps[0].id.is_job else [REPLICAS]:
                self._reader.read(apps, query, first - LOOKBACK_SECONDS, stop, readings)
            self._read_traffic(apps, first, stop, readings)
            inside = self._read_java(apps, readings) if self._is_java_turn(apps) else {}
            for app in apps:
                if app.id in readings.apps and (history := self._history(app, readings)):
                    if series := java.runtime_series(inside.get(app.id, []), history):
                        history.series += series
                        history.profile = replace(history.profile, runtime=Runtime.JVM)
                    batch.histories.append(history)
        except SourceError as error:
            readings.errors.append(error)
        return batch, readings.errors

    def _read_traffic(self, apps: list[App], first: int, stop: int, readings: Readings) -> None:
        running = {id for id, metrics in readings.apps.items() if metrics.series}
        if serving := [app for app in apps if app.has_ingress and app.id in running]:
            try:
                self._reader.read(serving, TRAFFIC, first, stop, readings)
            except SourceError as error:  # Memory is worth having without it.
                readings.errors.append(error)

    def _is_java_turn(self, apps: list[App]) -> bool:
        """Java metrics would triple a poll's cost, so in routine polls the batches take turns."""
        polled = self._start + AzureCollector.late_seconds
        if not self._now - JAVA_ROUND_SECONDS < polled < self._end:
            return True
        offset = zlib.crc32(apps[0].id.path.encode())
        before, after = ((at + offset) // JAVA_ROUND_SECONDS for at in (polled, self._end))
        return before != after

    def _read_java(self, apps: list[App], readings: Readings) -> dict[AppId, list[ExportedSeries]]:
        """A failure is only a warning, so that it does not hold memory back."""
        running = {id for id, metrics in readings.apps.items() if metrics.series}
        asked = [app for app in apps if app.has_java_metrics and app.id in running]
        first, stop = (at // java.STEP * java.STEP for at in (self._start, self._end + MINUTE))
        own = Readings()
        try:
            for query in java.QUERIES if asked and first < stop else ():
                self._reader.read(asked, query, first, stop, own)
        except SourceError as error:
            own.errors.append(error)
        readings.errors += [error for error in own.errors if isinstance(error, ThrottledError)]
        for fault in (*own.warnings, *own.errors):
            readings.warnings.append(f"Java metrics could not be read. {fault}")
        return {  # Part of a sum would mislead.
            id: [one for one in metrics.java if one.name not in metrics.failures]
            for id, metrics in own.apps.items()
        }

    def _history(self, app: App, readings: Readings) -> History | None:
        metrics = readings.apps[app.id]
        history = histories.measured_history(self._keys[app.id], metrics, self._start, self._end)
        blind_spots = () if self._has_logs(app) else (BlindSpot.KILL_REASONS,)
        history.profile = replace(app.profile, blind_spots=blind_spots)
        history.declared = app.declared
        try:
            (self._describe_job if app.id.is_job else self._describe_app)(app, metrics, history)
        except RefusedError as error:  # Samples without their limits would be judged wrongly.
            if error.status != 404:
                readings.errors.append(error)
            return None
        history.events = [event for event in history.events if self._start <= event.at <= self._end]
        return history if history.series or history.events or history.releases else None

    def _describe_app(self, app: App, metrics: AppMetrics, history: History) -> None:
        revisions = self._revisions(app, metrics)
        history.spans = histories.spans(app, history, metrics, revisions)
        history.releases = [revision.release for revision in revisions.values()]
        until = self._restarts_until(app)
        history.events = histories.events(
            metrics, metrics.revisions, self._kills.by_replica, self._start, until
        )

    def _describe_job(self, job: App, metrics: AppMetrics, history: History) -> None:
        executions = jobs.read_executions(self._clients, job) if history.series else {}
        history.spans, history.releases = jobs.spans_and_releases(job, history, executions)
        kills = self._job_kills[self._environments[job.id]]
        history.events = jobs.events(metrics, kills, self._start, self._restarts_until(job))
        if EXECUTIONS in metrics.failures:
            history.profile = replace(history.profile, blind_spots=(BlindSpot.KILLS,))

    def _revisions(self, app: App, metrics: AppMetrics) -> dict[str, Revision]:
        """Read revisions only if they may have changed: each list costs a rate-limited request."""
        running = set(metrics.revisions.values())
        changed = app.settled_at is None or app.settled_at >= self._start - SETTLE_SECONDS
        refresh = running and app.id in self._refreshed
        if app.created_at <= self._end and (changed or refresh or running - {app.latest_revision}):
            return read_revisions(self._clients, app, running, self._start, self._end)
        return {}
