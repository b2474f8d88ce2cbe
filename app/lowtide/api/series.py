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

DEFAULT_RANGE = 30 * DAY  # That of a workload's peak.
MAX_POINTS = 500_000  # About 16 MB of JSON.
MAX_SAMPLES_READ = 2_000_000  # A step of whole hours reads rollups instead.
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
    window = Window(found, start, end)
    present = window.metrics()
    known = (one for one in (*CAP_MEASURES, *Metric) if one in present)
    metric = query.metric or next(known, Metric.WORKING_SET)
    if not query.step or query.step % HOUR:
        _check_size(int(window.buckets(metric, HOUR).count.sum()), MAX_SAMPLES_READ)
    if query.step:
        series = _by_step(window.buckets(metric, query.step), query.replica)
    else:
        series = _raw(window, metric, query.replica)
    unit = UNITS.get(metric, "bytes")
    return reply(WorkloadSeries(found.pk, metric, unit, iso(start), iso(end), query.step, series))


def _raw(window: Window, metric: Metric, replica: str | None) -> list[ReplicaSeries]:
    chosen = [one for one in window.history([metric]).series if replica in (None, one.replica)]
    _check_size(sum(len(one.times) for one in chosen), MAX_POINTS)
    return [ReplicaSeries(x.replica, x.stat, _iso(x.times), x.values.tolist()) for x in chosen]


def _by_step(buckets: Buckets, replica: str | None) -> list[ReplicaSeries]:
    chosen = [index for index, name in enumerate(buckets.names) if replica in (None, name)]
    buckets = buckets.where(np.isin(buckets.replica, chosen) & (buckets.count > 0))
    _check_size(len(buckets.times), MAX_POINTS)
    series = []
    for index, first, count in zip(
        *np.unique(buckets.replica, return_index=True, return_counts=True), strict=True
    ):
        own = buckets.where(np.arange(first, first + count))
        columns = (column.tolist() for column in (own.total // own.count, own.low, own.high))
        series.append(ReplicaSeries(buckets.names[index], Stat.MEAN, _iso(own.times), *columns))
    return series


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
