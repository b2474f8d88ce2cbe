"""Container Apps jobs. Azure measures each execution as a whole, so that is our replica."""

from collections.abc import Mapping
from dataclasses import replace

from lowtide.sources.azure import histories
from lowtide.sources.azure.apps import APPS_API, App, Revision, Size, revision_of
from lowtide.sources.azure.clients import Clients, reading
from lowtide.sources.azure.replies import AppMetrics
from lowtide.sources.azure.restarts import LOOKBACK_SECONDS
from lowtide.sources.container_spec import comparable, digest
from lowtide.types import Event, EventKind, History, Metric, Release, Span
from lowtide.units import parse_time


def read_executions(clients: Clients, job: App) -> dict[str, Revision]:
    """A job has no revisions, so executions that ran the same thing share a release."""
    with reading(f"the executions of {job.id.name}"):
        listed = [
            revision_of(job, item["name"].lower(), parse_time(started), template)
            for item in clients.list(f"{job.id.path}/executions", APPS_API)
            if (started := item["properties"].get("startTime"))
            and (template := item["properties"].get("template"))
        ]
    releases: dict[str, Release] = {}
    executions = {}
    for own, size in sorted(listed, key=lambda one: one.release.at):
        spec = own.image, own.command_digest, own.workers, size, comparable(own).settings
        key = digest(repr(spec))
        executions[own.key] = Revision(releases.setdefault(key, replace(own, key=key)), size)
    return executions


def spans_and_releases(
    job: App, history: History, executions: Mapping[str, Revision]
) -> tuple[list[Span], list[Release]]:
    """An execution that is no longer listed has the job's size, if that has not changed since."""
    spans, releases = [], {}
    for name, one in history.levels(Metric.MEMORY).items():
        first, last = int(one.times[0]), int(one.times[-1])
        is_current = job.settled_at is not None and job.settled_at <= first
        key, size = None, job.latest_size if is_current else Size()
        if known := executions.get(name):
            key, size = known.release.key, known.size
            releases[key] = known.release
        limit, cpu = size
        spans.append(Span(name, first, last, limit, limit, cpu, release=key))
    return spans, list(releases.values())


def by_execution(kills: Mapping[str, list[Event]]) -> dict[str, list[Event]]:
    """The logs name a replica, which is <execution>-<five characters>."""
    found: dict[str, list[Event]] = {}
    for replica, events in kills.items():
        name = replica.rpartition("-")[0]
        found.setdefault(name, []).extend(event._replace(replica=name) for event in events)
    return found


def events(
    metrics: AppMetrics, kills: Mapping[str, list[Event]], start: int, until: int
) -> list[Event]:
    """A failure that no log explains counts too, since it may have been an OOM kill."""
    names = sorted({*metrics.memory, *metrics.failed_minutes})
    found = histories.events(metrics, names, kills, start, until)
    for name, minutes in metrics.failed_minutes.items():
        # Azure may keep counting a failed execution, so only its first minute is an event.
        at = min(minutes, default=0)
        is_logged = any(abs(kill.at - at) <= LOOKBACK_SECONDS for kill in kills.get(name, []))
        if start <= at <= until and not is_logged:
            found.append(Event(at, EventKind.CRASH, name, "The execution failed"))
    return found
