"""Azure Monitor's metrics JSON as series: batch and per-resource replies, and the CLI's output."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lowtide.sources.runtimes.reports import ExportedSeries
from lowtide.types import MEASURES, History, Metric, Series, Stat, WorkloadKey, tidy
from lowtide.units import DAY, HOUR, MINUTE, InputError, iso, parse_time

WORKING_SET, CPU, RESTARTS = "WorkingSetBytes", "UsageNanoCores", "RestartCount"
REQUESTS, LATENCY = "Requests", "ResponseTime"
JOB_MEMORY, EXECUTIONS = "UsageBytes", "Executions"
APPS, JOBS = "containerApps", "jobs"  # The two types of resource under Microsoft.App.
JAVA_USED, JAVA_THREADS = "JvmMemoryUsed", "JvmThreadCount"
JAVA_POOLS = (JAVA_USED, "JvmMemoryCommitted", "JvmMemoryLimit", "JvmBufferMemoryUsage")

_APP_ID = re.compile(
    r"/subscriptions/([\w-]+)/resourcegroups/([\w.()-]+)"
    r"/providers/microsoft\.app/(containerapps|jobs)/([a-z0-9-]+)"
)
_INTERVAL = re.compile(r"P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?|(?:(\d+) days?, )?(\d+):(\d\d):00")
# What each metric becomes: the aggregation to read, and the factor from Azure's unit to ours.
_READINGS: dict[str, tuple[tuple[str, Metric, Stat, float], ...]] = {
    WORKING_SET: (
        ("average", Metric.WORKING_SET, Stat.MEAN, 1),
        ("maximum", Metric.WORKING_SET, Stat.MAX, 1),
    ),
    # Azure does not say whether it is the working set.
    JOB_MEMORY: (
        ("average", Metric.MEMORY, Stat.MEAN, 1),
        ("maximum", Metric.MEMORY, Stat.MAX, 1),
    ),
    CPU: (("average", Metric.CPU, Stat.MEAN, 1e-3),),
    REQUESTS: (("total", Metric.REQUESTS, Stat.MEAN, 1e3),),
    LATENCY: (("average", Metric.LATENCY, Stat.MEAN, 1e3),),
}
_NAMES = {
    name.lower(): name for name in (*_READINGS, RESTARTS, EXECUTIONS, *JAVA_POOLS, JAVA_THREADS)
}
_read_stamp = lru_cache(maxsize=4096)(parse_time)  # Every series repeats the same stamps.


class AppId(NamedTuple):
    """In lower case, since Azure spells one id in several ways."""

    subscription: str
    group: str
    name: str
    is_job: bool = False

    @classmethod
    def parse(cls, resource_id: str) -> "AppId":
        match = _APP_ID.match(resource_id.lower())
        if not match:
            raise InputError(f"{resource_id[:200]!r} is not the id of a container app.")
        return cls(match[1], match[2], match[4], is_job=match[3] == JOBS)

    @property
    def resource_type(self) -> str:
        return f"Microsoft.App/{JOBS if self.is_job else APPS}"

    @property
    def path(self) -> str:
        group = f"/subscriptions/{self.subscription}/resourceGroups/{self.group}"
        return f"{group}/providers/{self.resource_type}/{self.name}"

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(scope=self.group, kind="ContainerApp", name=self.name)


@dataclass
class AppMetrics:
    """One app's part of a reply. A replica is a podName, an executionName or, unsplit, empty."""

    series: list[Series] = field(default_factory=list)
    java: list[ExportedSeries] = field(default_factory=list)
    revisions: dict[str, str] = field(default_factory=dict)  # By replica.
    restart_counts: dict[str, dict[int, int]] = field(default_factory=dict)  # By replica and time.
    failed_minutes: dict[str, set[int]] = field(default_factory=dict)  # By a job's execution.
    failures: dict[str, str] = field(default_factory=dict)  # Azure's error code, by metric.
    most_series: int = 0  # Of any one metric. Azure cuts at `top` without saying so.

    @property
    def memory(self) -> dict[str, Series]:
        """Each replica's means: an app's working set, or what a job reports."""
        history = History(WorkloadKey(), self.series)
        return history.levels(Metric.WORKING_SET) or history.levels(Metric.MEMORY)


def parse_metrics(reply: Any) -> dict[AppId, AppMetrics]:
    """Read decoded JSON. Other metrics are passed over, and empty minutes stay gaps."""
    apps: dict[AppId, AppMetrics] = {}
    try:
        for resource in reply.get("values", [reply]):
            seconds = _interval_seconds(resource.get("interval") or "PT1M")
            for metric in resource["value"]:
                app = apps.setdefault(AppId.parse(metric["id"]), AppMetrics())
                if name := _NAMES.get(metric["name"]["value"].lower()):
                    _read_metric(app, name, metric, seconds)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise InputError("This is not the JSON of an Azure Monitor metrics query.") from None
    for app in apps.values():
        app.series = join_series(app.series)
    return apps


def join_series(parts: list[Series]) -> list[Series]:
    """One series for each replica, metric and stat."""
    joined: dict[tuple[str, Metric, Stat], Series] = {}
    for part in parts:
        key = (part.replica, part.metric, part.stat)
        if known := joined.get(key):
            both = tidy(np.append(known.times, part.times), np.append(known.values, part.values))
            part = Series(part.replica, part.metric, *both, part.stat)
        joined[key] = part
    return list(joined.values())


def _read_metric(app: AppMetrics, name: str, metric: Any, seconds: int) -> None:
    if (code := metric.get("errorCode") or "Success") != "Success":
        app.failures[name] = str(code)[:80]
    timeseries = metric.get("timeseries") or []
    app.most_series = max(app.most_series, len(timeseries))
    for one in timeseries:
        dimensions = {
            dimension["name"]["value"].lower(): dimension["value"].lower()
            for dimension in one.get("metadatavalues") or []
        }
        replica = dimensions.get("podname") or dimensions.get("executionname", "")
        points = one.get("data") or []
        if name == EXECUTIONS:
            failed = app.failed_minutes.setdefault(replica, set())
            if dimensions.get("state") == "failed":
                failed.update(at for at, count in _samples(points, "maximum", 1) if count)
            continue
        if name in (*JAVA_POOLS, JAVA_THREADS):
            if samples := _samples(points, "minimum" if name == JAVA_USED else "average", 1):
                app.java.append(
                    ExportedSeries(name, dimensions, *np.array(samples, np.int64).T.copy())
                )
            continue
        if revision := dimensions.get("revisionname") or _revision_in(replica):
            app.revisions[replica] = revision
        if name == RESTARTS:
            counts = _samples(points, "maximum", 1)
            app.restart_counts.setdefault(replica, {}).update(counts)
        for aggregation, kind, stat, factor in _READINGS.get(name, ()):
            samples = _samples(points, aggregation, factor / (seconds if name == REQUESTS else 1))
            if kind in MEASURES:  # Zero memory means that Azure has not filled the minute.
                samples = [sample for sample in samples if sample[1]]
            if samples:
                times, values = np.array(samples, dtype=np.int64).T.copy()
                app.series.append(Series(replica, kind, *tidy(times, values), stat))


def _samples(points: list[Any], aggregation: str, factor: float) -> list[tuple[int, int]]:
    samples = []
    for point in points:
        if (value := point.get(aggregation)) is None:
            continue
        time = _read_stamp(point["timeStamp"])
        try:
            if (number := float(value)) >= 0:
                samples.append((time, round(number * factor)))
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"The {aggregation} at {iso(time)} is {value!r:.40}, which is not a number."
            ) from None
    return samples


def _revision_in(replica: str) -> str:
    """A replica is named <revision>-<hash>-<five characters>."""
    return replica.rsplit("-", 2)[0] if "--" in replica else ""


def _interval_seconds(text: str) -> int:
    """ISO 8601, or as the CLI prints a timedelta."""
    match = _INTERVAL.fullmatch(text)
    parts = [int(part or 0) for part in match.groups()] if match else []
    seconds = sum(part * unit for part, unit in zip(parts, (DAY, HOUR, MINUTE) * 2, strict=False))
    return seconds or MINUTE
