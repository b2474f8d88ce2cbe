"""Pushed samples: a batch is checked whole, then stored whole."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from lowtide.accounts.models import Organization
from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.fields import EXAMPLE_NAME, Input, Name, Time, dated_example, up_to
from lowtide.api.replies import ApiError, reply
from lowtide.api.scopes import Scope
from lowtide.fleet.models import Source, SourceKind
from lowtide.ingest.aliases import WorkloadCapError
from lowtide.ingest.intake import MOST_AHEAD, receive, source_named
from lowtide.ingest.polling import store
from lowtide.jobs import queue
from lowtide.sources.exits import exit_event
from lowtide.store.merging import merge_spans
from lowtide.store.replicas import replicas_seen_since
from lowtide.types import (
    Event,
    History,
    Metric,
    Platform,
    Profile,
    Runtime,
    Series,
    Span,
    Stat,
    WorkloadKey,
    tidy,
)
from lowtide.units import DAY, MINUTE, InputError, iso
from lowtide.web.middleware.audit import unchanged

MAX_SAMPLES = 250_000  # In a batch: a month of five replicas, by the minute.
MAX_BATCH_REPLICAS = 30_000
MAX_SOURCES = 100  # A source is a line on the Sources page, not a name for each host.
LARGEST_VALUE = 2**50  # A pebibyte.
EARLIEST = 946_684_800  # The year 2000. Anything before it is a clock that was never set.
START_SLACK = MINUTE  # A start is worked out from the boot time, which drifts.
MACHINE_KINDS = ("Process", "Host")

Value = Annotated[float, Field(ge=0, le=LARGEST_VALUE, strict=True)]

router = Router(tags=["Samples"], auth=BearerToken(Scope.PUSH))


class PushedSeries(Input):
    metric: Metric = Metric.MEMORY
    """`memory` is for a measure that is not known. Sizes are in bytes, `cpu` in millionths of a
    core, `latency` in microseconds, and `requests` per thousand seconds. `threads` is a count. A
    `heap_live` or `heap_max` of 0 is not yet known, and is left out."""
    stat: Stat = Stat.POINT
    times: list[Time] = Field(fail_fast=True)
    """In any order."""
    values: list[Value] = Field(fail_fast=True)
    """One for each time."""


class PushedExit(Input):
    """A kill or a crash. Sending it again is harmless."""

    at: Time
    reason: Name = ""
    """`OOMKilled`, `Evicted` or `ProbeFailure`. With any other, the exit code decides."""
    exit_code: Annotated[int, Field(ge=-(2**31), lt=2**32, strict=True)] | None = None


class PushedReplica(Input):
    """One run of a replica. After a restart or a resize, list the replica again."""

    name: Name = ""
    """Empty for `requests` and `latency`, which belong to the whole workload."""
    started_at: Time | None = None
    """When the process started. Verdicts compare at equal age, so give it if you can."""
    limit_bytes: Value | None = None
    """0 is no limit, and null is unknown."""
    request_bytes: Value | None = None
    release: Name | None = None
    """Such as an image tag. A canary can be chosen by it."""
    node: Name | None = None
    """The machine that it runs on."""
    series: list[PushedSeries] = Field(fail_fast=True)
    exits: list[PushedExit] = Field(default=[], fail_fast=True)


class PushedWorkload(Input):
    """Scope, namespace, kind, name and container together identify it. It is made on first use."""

    name: Annotated[Name, Field(min_length=1)]
    scope: Name = ""
    """A cluster, resource group or host."""
    namespace: Name = ""
    kind: Name = ""
    container: Name = ""
    team: Name | None = None
    environment: Name | None = None
    allocator: Name | None = None
    """The one that is really loaded."""
    runtime: Runtime | None = None
    replicas: list[PushedReplica] = Field(fail_fast=True)


def _example_batch(now: int) -> dict[str, Any]:
    times, values = [iso(now - MINUTE), now], [412_000_000, 415_000_000]
    series = {"metric": "rss", "times": times, "values": values}
    replica = {"name": "pod-0", "limit_bytes": 2**30, "series": [series]}
    return {"source": EXAMPLE_NAME, "workloads": [{"name": EXAMPLE_NAME, "replicas": [replica]}]}


class Batch(Input):
    """After trying the example, delete its source and samples on the Sources page."""

    model_config = dated_example(_example_batch)

    source: Annotated[str, up_to(100), Field(min_length=1)] = "api"
    """Its name on the Sources page."""
    workloads: list[PushedWorkload] = Field(fail_fast=True)


@dataclass(slots=True)
class Receipt:
    samples: Annotated[int, Field(description="Stored, with repeats in the batch counted once.")]
    workloads: Annotated[list[int], Field(description="The id of each, in the batch's order.")]


@router.post("/samples", response=Receipt)
def push_samples(request: ApiRequest, body: Batch) -> HttpResponse:
    """Store up to 250,000 samples: all of them, or none.

    But past the organization's limit on workloads, those that fit are stored before the 422.
    Sending a batch again is harmless. For one series and time, a later batch replaces an earlier
    one; within a batch, the larger value wins.
    """
    organization = request.auth.organization
    _check_size(body)
    keys = [
        WorkloadKey(*(getattr(one, part) for part in WorkloadKey._fields)) for one in body.workloads
    ]
    grouped = defaultdict(list)
    for key, workload in zip(keys, body.workloads, strict=True):
        grouped[key].append(workload)
    histories = [_history(key, parts) for key, parts in grouped.items()]
    if not histories:
        unchanged()
        return reply(Receipt(0, []))
    check_replicas(organization, {one.replica for history in histories for one in history.series})
    try:
        with transaction.atomic():
            stored = receive(_source(organization, body.source), histories)
    except WorkloadCapError as error:
        refused = set(error.new[error.room :])
        if fitting := [history for history in histories if history.key not in refused]:
            store(_source(organization, body.source), fitting, backfill=False)
            raise InputError(f"{error} The batch's other workloads were stored.") from None
        raise
    ids = dict(zip(grouped, stored, strict=True))
    count = sum(len(one.times) for history in histories for one in history.series)
    return reply(Receipt(count, [ids[key] for key in keys]))


def _history(key: WorkloadKey, parts: list[PushedWorkload]) -> History:
    pieces: defaultdict[tuple[str, Metric, Stat], list[PushedSeries]] = defaultdict(list)
    spans, events = [], []
    for replica in (replica for part in parts for replica in part.replicas):
        try:
            spans += _spans(replica)
            events += _events(replica)
        except InputError as error:
            raise InputError(f"{key.name}, replica {replica.name!r}: {error}") from None
        for one in replica.series:
            if one.times:
                pieces[replica.name, one.metric, one.stat].append(one)
    series = []
    for (name, metric, stat), group in pieces.items():
        times = np.array([time for one in group for time in one.times], np.int64)
        values = np.array([round(value) for one in group for value in one.values], np.int64)
        if metric in (Metric.HEAP_LIVE, Metric.HEAP_MAX, Metric.HEAP_OLD_MAX):
            times, values = times[values > 0], values[values > 0]
        series.append(Series(name, metric, *tidy(times, values), stat))
    last = parts[-1]
    profile = Profile(
        platform=Platform.HOST if key.kind in MACHINE_KINDS else None,
        team=last.team,
        environment=last.environment,
        allocator=last.allocator,
        runtime=last.runtime,
    )
    return History(key, series, merge_spans(spans), events, profile=profile)


def _spans(replica: PushedReplica) -> list[Span]:
    """Check a replica's times, and return its span if the push describes the replica."""
    for one in replica.series:
        if len(one.times) != len(one.values):
            raise InputError(f"{one.metric} has {len(one.times)} times, {len(one.values)} values.")
    if not (filled := [one.times for one in replica.series if one.times]):
        return []
    first, last = min(map(min, filled)), max(map(max, filled))
    check_times(first if replica.started_at is None else min(first, replica.started_at), last)
    if (replica.started_at or 0) > first + START_SLACK:
        raise InputError("started_at is after its first sample. After a restart, list it again.")
    sizes = (replica.limit_bytes, replica.request_bytes)
    limit, request = (None if size is None else round(size) for size in sizes)
    said = (limit, request, None, replica.started_at, replica.release, replica.node or None)
    return [Span(replica.name, first, last, *said)] if set(said) != {None} else []


def _events(replica: PushedReplica) -> list[Event]:
    for one in replica.exits:
        check_times(one.at, one.at)
    return [exit_event(one.at, replica.name, one.reason, one.exit_code) for one in replica.exits]


def check_times(first: int, last: int) -> None:
    if last > queue.now() + MOST_AHEAD:
        raise InputError(f"{iso(last)} is in the future. Check the clock and the time zone.")
    if first < EARLIEST:
        raise InputError(f"{iso(first)} is before the year 2000. Check the clock.")


def _check_size(batch: Batch) -> None:
    replicas = [replica for workload in batch.workloads for replica in workload.replicas]
    samples = sum(len(one.times) for replica in replicas for one in replica.series)
    samples += sum(len(replica.exits) for replica in replicas)
    if samples > MAX_SAMPLES or max(len(batch.workloads), len(replicas)) > MAX_BATCH_REPLICAS:
        most = f"{MAX_SAMPLES:,} samples of {MAX_BATCH_REPLICAS:,} replicas"
        raise ApiError(413, f"A batch can hold {most}. Send it in parts.")


def check_replicas(organization: Organization, names: set[str]) -> None:
    """Stops a sender that makes up a name for each sample, but not the replicas already known."""
    recent = replicas_seen_since(organization, queue.now() - DAY)
    count = cache.get_or_set(f"api:replicas:{organization.pk}", recent.count, MINUTE) or 0
    if count + len(names) > settings.MAX_REPLICAS:
        new = names - set(recent.filter(name__in=names).values_list("name", flat=True))
        if new and count + len(new) > settings.MAX_REPLICAS:
            raise InputError(
                f"An organization can report {settings.MAX_REPLICAS:,} replicas a day. Keep their"
                " names steady, or have the operator raise LOWTIDE_MAX_REPLICAS."
            )


def _source(organization: Organization, name: str) -> Source:
    source = source_named(organization, SourceKind.PUSH, name)
    pushing = Source.of(organization).filter(kind=SourceKind.PUSH, deleted=False)
    if source.newest_sample is None and pushing.count() > MAX_SOURCES:
        raise InputError(f"There can be {MAX_SOURCES} pushing sources. Senders may share one.")
    return source
