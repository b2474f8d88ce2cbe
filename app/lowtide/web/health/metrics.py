"""Gauges for Prometheus. All are read from the database, so any web process gives the same."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Count, Min
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from lowtide.accounts.models import Organization
from lowtide.findings.models import Finding, needs_attention
from lowtide.fleet.models import LIVE_KINDS, Source, Workload
from lowtide.jobs import queue
from lowtide.jobs.dispatch import QUEUES
from lowtide.jobs.models import Job
from lowtide.reclaim.totals import totals


class StoredMetrics(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = queue.now()
        yield from _sources(now)
        yield from _queues(now)
        yield from _fleets()


def _sources(now: int) -> Iterator[GaugeMetricFamily]:
    live = Source.unscoped.filter(deleted=False, paused=False, kind__in=LIVE_KINDS).select_related(
        "organization"
    )
    polled = [one for one in live if one.polled]
    for name, meaning, values in (
        (
            "collector_lag_seconds",
            "Time since the last poll that succeeded.",
            {one: now - (one.watermark or now) for one in polled},
        ),
        (
            "collector_failures",
            "Polls that have failed in a row.",
            {one: one.failures for one in polled},
        ),
        (
            "collector_backlog_seconds",
            "History that is still to be filled in.",
            {one: sum(end - start for start, end in one.backlog) for one in polled},
        ),
        (
            "newest_sample_age_seconds",
            "Age of a source's newest sample.",
            {one: now - one.newest_sample for one in live if one.newest_sample},
        ),
    ):
        rows = [(one.organization.slug, one.kind, one.name, value) for one, value in values.items()]
        yield _gauge(name, meaning, ["organization", "kind", "source"], rows)


def _queues(now: int) -> Iterator[GaugeMetricFamily]:
    due = queue.runnable().values_list("queue").annotate(Count("pk"), Min("due_at"))
    depths = {name: count for name, count, _ in due}
    waits = {name: now - (oldest or now) for name, _, oldest in due}
    failing = dict(Job.unscoped.filter(failures__gt=0).values_list("queue").annotate(Count("pk")))
    for name, meaning, values in (
        ("queue_depth", "Jobs that are due and that no worker has taken.", depths),
        ("queue_overdue_seconds", "How long ago the oldest of them was due.", waits),
        ("queue_failing_jobs", "Jobs whose last run raised an error or lost its worker.", failing),
    ):
        rows = [(one, values.get(one, 0)) for one in QUEUES if one != "dispatch"]
        yield _gauge(name, meaning, ["queue"], rows)


def _fleets() -> Iterator[GaugeMetricFamily]:
    findings = Finding.unscoped.filter(needs_attention(), workload__retired=False)
    yield _gauge(
        "findings",
        "Open findings that are neither snoozed nor expected.",
        ["organization", "kind", "severity"],
        findings.values_list("organization__slug", "kind", "severity").annotate(Count("pk")),
    )
    yield _gauge(
        "reclaimable_bytes",
        "Memory that current advice would give back.",
        ["organization"],
        (
            (one.slug, totals(one, Workload.of(one)).reclaimable.bytes)
            for one in Organization.objects.all()
        ),
    )


def _gauge(
    name: str, meaning: str, labels: list[str], rows: Iterable[tuple[Any, ...]]
) -> GaugeMetricFamily:
    """Each row is the labels' values, then the number."""
    gauge = GaugeMetricFamily(f"lowtide_{name}", meaning, labels=labels)
    for *label_values, number in rows:
        gauge.add_metric(label_values, number)
    return gauge
