"""A workload's samples, raw or summed up by step."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from lowtide.api.access import ApiRequest
from lowtide.api.fields import IsoTime, Name, Time, WorkloadName
from lowtide.api.lookup import find_workload
from lowtide.api.replies import ApiError, reply
from lowtide.jobs import queue
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window, newest_time
from lowtide.types import CAP_MEASURES, Ints, Metric, Stat
from lowtide.units import DAY, HOUR, InputError, iso

DEFAULT_RANGE = 30 * DAY  # The period over which a workload's peak is taken.
MAX_POINTS = 500_000  # About 16 MB of JSON.
MAX_SAMPLES_READ = 2_000_000  # A step of whole hours reads rollups instead.
MAX_SAMPLES_SCANNED = 50_000_000  # Of all replicas, to pick out one.
UNITS = {
    Metric.CPU: "millionths of a core",
    Metric.THROTTLING: "throttled periods per thousand",
    Metric.REQUESTS: "requests per thousand seconds",
    Metric.LATENCY: "microseconds",
    Metric.THREADS: "threads",
}

router = Router(tags=["Series"])


class SeriesQuery(BaseModel):
    metric: Metric | None = Field(None, description="By default, the one held against the limit.")
    start: Time | None = Field(None, description="Included. By default, 30 days before `end`.")
    end: Time | None = Field(None, description="Included. By default, the newest sample.")
    step: int | None = Field(
        None,
        ge=1,
        le=366 * DAY,
        description="In seconds. Without it, raw samples. Whole hours outlive the raw samples.",
    )
    replica: Name | None = None


@dataclass(slots=True)
class ReplicaSeries:
    """The lists run in step. A time with no sample is left out."""

    replica: str
    stat: Stat
    times: list[IsoTime]
    values: Annotated[list[int], Field(description="With a step, the mean of each interval.")]
    minima: Annotated[list[int] | None, Field(description="Only with a step.")] = None
    maxima: Annotated[list[int] | None, Field(description="Only with a step.")] = None


@dataclass(slots=True)
class WorkloadSeries:
    workload_id: int
    metric: Metric
    unit: str
    start: IsoTime
    end: IsoTime
    step: int | None
    series: list[ReplicaSeries]


@router.get("/workloads/{path:workload}/series", response=WorkloadSeries)
def get_series(
    request: ApiRequest, workload: WorkloadName, query: Query[SeriesQuery]
) -> HttpResponse:
    """One metric of a workload, given by id or name: each replica, up to 500,000 points."""
    found = find_workload(request.auth.organization, workload)
    end = query.end
    if end is None:
        end = max(newest_time(found) or queue.now(), query.start or 0)
    start = max(end - DEFAULT_RANGE, 0) if query.start is None else query.start
    if start > end:
        raise InputError("The end is before the start.")
    everyone = Window(found, start, end)
    window = everyone if query.replica is None else everyone.at(start, end, {query.replica})
    present = everyone.metrics()
    known = (one for one in (*CAP_MEASURES, *Metric) if one in present)
    metric = query.metric or next(known, Metric.WORKING_SET)
    if not query.step or query.step % HOUR:
        if window is not everyone:
            _check_size(_samples_in(everyone, metric), MAX_SAMPLES_SCANNED)
        _check_size(_samples_in(window, metric), MAX_SAMPLES_READ)
    series = _by_step(window, metric, query.step) if query.step else _raw(window, metric)
    unit = UNITS.get(metric, "bytes")
    return reply(WorkloadSeries(found.pk, metric, unit, iso(start), iso(end), query.step, series))


def _samples_in(window: Window, metric: Metric) -> int:
    """Estimate the window's sample count from rollups, prorating partial hours."""
    hours = window.pooled(metric, HOUR)
    seconds = np.minimum(hours.times + HOUR, window.end + 1) - np.maximum(hours.times, window.start)
    return int((hours.count * seconds).sum() // HOUR)


def _raw(window: Window, metric: Metric) -> list[ReplicaSeries]:
    chosen = window.series(metric)
    _check_size(sum(len(one.times) for one in chosen), MAX_POINTS)
    return [ReplicaSeries(x.replica, x.stat, _iso(x.times), x.values.tolist()) for x in chosen]


def _by_step(window: Window, metric: Metric, step: int) -> list[ReplicaSeries]:
    parts, points = [], 0
    for part in window.slices(metric, step):
        points += int(np.count_nonzero(part.count))
        parts += [part.where(part.count > 0)] if points <= MAX_POINTS else []
    _check_size(points, MAX_POINTS)
    rows = Buckets.join(parts).every(step)
    times, columns = _iso(rows.times), [one.tolist() for one in (rows.means, rows.low, rows.high)]
    return [
        ReplicaSeries(
            rows.names[rows.replica[a]], Stat.MEAN, times[a:b], *(x[a:b] for x in columns)
        )
        for a, b in rows.runs()
    ]


def _check_size(count: int, most: int) -> None:
    if count > most:
        raise ApiError(
            422,
            f"That range has {count:,} points, and the limit is {most:,}."
            " Shorten it, or ask for a step of whole hours, such as step=3600.",
            "range_too_large",
        )


def _iso(times: Ints) -> list[str]:
    texts: list[str] = np.datetime_as_string(times.astype("datetime64[s]"), timezone="UTC").tolist()
    return texts
