"""Asks Azure Monitor for metrics: in batches where the role allows, and never cut short."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from typing import Any, NamedTuple

from lowtide.sources.azure.apps import App
from lowtide.sources.azure.clients import Clients, RefusedError, reading
from lowtide.sources.azure.replies import (
    CPU,
    EXECUTIONS,
    JOB_MEMORY,
    LATENCY,
    REQUESTS,
    RESTARTS,
    WORKING_SET,
    AppId,
    AppMetrics,
    join_series,
    parse_metrics,
)
from lowtide.sources.base import SourceError
from lowtide.sources.http import ReplyTooLargeError
from lowtide.units import MINUTE, iso, to_datetime

MAX_BATCH_APPS = 50  # Azure's limit.
BATCH_APP_MINUTES = 6000  # With five replicas to an app, a reply of about 7 MB.
METRICS_API = "2024-02-01"
TOP = 2000  # Series of one metric and app: two revisions at Azure's most replicas.


class Query(NamedTuple):
    """Metrics that share their dimensions. Asking for one that a metric lacks is an error."""

    names: tuple[str, ...]
    aggregations: tuple[str, ...]
    filter: str | None = None
    step: int = MINUTE


REPLICAS = Query(
    (WORKING_SET, CPU, RESTARTS), ("Average", "Maximum"), "revisionName eq '*' and podName eq '*'"
)
TRAFFIC = Query((REQUESTS, LATENCY), ("Average", "Total"))
JOB_QUERIES = (
    Query((JOB_MEMORY, CPU, RESTARTS), ("Average", "Maximum"), "executionName eq '*'"),
    Query((EXECUTIONS,), ("Maximum",), "executionName eq '*' and state eq '*'"),
)


@dataclass
class Readings:
    apps: dict[AppId, AppMetrics] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    errors: list[SourceError] = field(default_factory=list)


def batches(apps: list[App], seconds: int) -> Iterator[list[App]]:
    """Apps of one subscription, region and type, fewer for a longer window."""
    size = max(1, min(MAX_BATCH_APPS, BATCH_APP_MINUTES * MINUTE // seconds))
    for _, group in groupby(sorted(apps, key=_place), key=_place):
        together = list(group)
        for first in range(0, len(together), size):
            yield together[first : first + size]


class MetricsReader:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._without_batch: set[str] = set()  # Subscriptions.

    def read(self, apps: list[App], query: Query, start: int, stop: int, into: Readings) -> None:
        """Add the minutes from `start` until before `stop`, for one of `batches`."""
        subscription = apps[0].id.subscription
        if subscription not in self._without_batch:
            try:
                return self._read_whole(apps, query, start, stop, into, batch=True)
            except RefusedError as error:
                if error.retry:
                    raise
                # Otherwise one app may be at fault, perhaps deleted a moment ago.
                if error.status in (401, 403):
                    self._without_batch.add(subscription)
                    into.warnings.append(
                        f"Metrics in subscription {subscription} are read app by app, which is "
                        "slower. For batches, give the identity Monitoring Reader on the whole "
                        "subscription, and register the Microsoft.Insights provider there."
                    )
        for app in apps:
            try:
                self._read_whole([app], query, start, stop, into, batch=False)
            except RefusedError as error:
                if query is TRAFFIC and not error.retry:
                    into.warnings.append(str(error))
                elif error.status != 404:
                    into.errors.append(error)
        return None

    def _read_whole(
        self, apps: list[App], query: Query, start: int, stop: int, into: Readings, *, batch: bool
    ) -> None:
        """Halve the window for as long as a reply is too large, or may have been cut at TOP."""
        middle = start + (stop - start) // (2 * query.step) * query.step
        again = []
        try:
            found = self._fetch(apps, query, start, stop, batch=batch)
        except ReplyTooLargeError:
            if middle == start:
                raise
            again = apps
        else:
            for app in apps:
                metrics = found.get(app.id) or AppMetrics(failures={query.names[0]: "no answer"})
                if metrics.most_series >= TOP and middle > start:
                    again.append(app)
                else:
                    _add(into, app.id, metrics)
        if again:
            self._read_whole(again, query, start, middle, into, batch=batch)
            self._read_whole(again, query, middle, stop, into, batch=batch)

    def _fetch(
        self, apps: list[App], query: Query, start: int, stop: int, *, batch: bool
    ) -> dict[AppId, AppMetrics]:
        replies = []

        def keep_json(response: Any, *_: Any) -> dict[str, list[None]]:
            """The SDK's result objects are slow to build, and drop the errors inside a 200."""
            response.http_response.read()
            replies.append(response.http_response.json())
            return {"values": []}

        top = TOP if query.filter else None
        with reading(f"the metrics of {apps[0].id.name}"):
            if batch:
                self._clients.batch_metrics(apps[0].region).query_resources(
                    resource_ids=[app.id.path for app in apps],
                    metric_namespace=apps[0].id.resource_type,
                    metric_names=query.names,
                    timespan=(to_datetime(start), to_datetime(stop)),
                    granularity=timedelta(seconds=query.step),
                    aggregations=query.aggregations,
                    filter=query.filter,
                    max_results=top,
                    stream=True,
                    cls=keep_json,
                )
                return parse_metrics(replies[0])
            parameters: dict[str, object] = {
                "api-version": METRICS_API,
                "metricnamespace": apps[0].id.resource_type,
                "metricnames": ",".join(query.names),
                "timespan": f"{iso(start)}/{iso(stop)}",
                "interval": f"PT{query.step // MINUTE}M",
                "aggregation": ",".join(query.aggregations),
                "$filter": query.filter,
                "top": top,
            }
            path = f"{apps[0].id.path}/providers/Microsoft.Insights/metrics"
            return parse_metrics(self._clients.get(path, parameters))


def _place(app: App) -> tuple[str, str, bool]:
    return app.id.subscription, app.region, app.id.is_job


def _add(readings: Readings, id: AppId, more: AppMetrics) -> None:
    known = readings.apps.setdefault(id, AppMetrics())
    known.series = join_series(known.series + more.series)
    known.java += more.java
    known.revisions |= more.revisions
    for replica, counts in more.restart_counts.items():
        known.restart_counts.setdefault(replica, {}).update(counts)
    for execution, minutes in more.failed_minutes.items():
        known.failed_minutes.setdefault(execution, set()).update(minutes)
    if more.most_series >= TOP and more.java:
        more.failures |= dict.fromkeys((one.name for one in more.java), "too many series")
    elif more.most_series >= TOP:
        readings.warnings.append(f"{id.name} ran {TOP:,} replicas or more; the rest are missing.")
    known.failures |= more.failures
    for name, code in more.failures.items():
        message = f"Azure did not give {name} for {id.name} ({code})."
        # Retrying cannot fix an invalid query, and would delay the memory samples.
        if name not in (WORKING_SET, JOB_MEMORY) and code.startswith(("Invalid", "BadRequest")):
            readings.warnings.append(message)
        else:
            readings.errors.append(SourceError(f"{message} Lowtide will try again.", retry=True))
