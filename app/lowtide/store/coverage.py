"""What the store holds from one source, for each of its workloads."""

from typing import NamedTuple

from django.db.models import Exists, OuterRef

from lowtide.fleet.models import Alias, Source
from lowtide.store.models import Rollup, StoredEvent, StoredSpan
from lowtide.types import MEASURES, RUNTIME_METRICS, EventKind, Metric
from lowtide.units import DAY


class Delivered(NamedTuple):
    kind: str
    blind_spots: tuple[str, ...] | None
    starts: bool
    limits: bool
    requests: bool
    heaps: bool
    traffic: bool


def delivered(source: Source) -> list[Delivered]:
    """List what the source sent in about each workload's last day, without unpacking rows."""
    organization_id, since = source.organization_id, OuterRef("workload__last_seen") - DAY
    own = {"source": source, "workload": OuterRef("workload")}
    rollups = Rollup.of(organization_id).filter(**own, day__gte=since / DAY)
    spans = StoredSpan.of(organization_id).filter(**own, end__gte=since)
    aliases = Alias.of(organization_id).filter(
        Exists(rollups.filter(metric__in=MEASURES)), source=source, workload__retired=False
    )
    rows = aliases.annotate(
        starts=Exists(spans.exclude(started_at=None)),
        limits=Exists(spans.exclude(limit_bytes=None)),
        requests=Exists(spans.exclude(request_bytes=None)),
        heaps=Exists(rollups.filter(metric__in=set(RUNTIME_METRICS) - {Metric.THREADS})),
        traffic=Exists(rollups.filter(metric=Metric.REQUESTS)),
    )
    return [
        Delivered(kind, None if spots is None else tuple(spots), *rest)
        for kind, spots, *rest in rows.values_list(*Delivered._fields)
    ]


def oom_killed_kinds(source: Source) -> set[str]:
    """The kinds of workload for which the source has reported an OOM kill."""
    kills = StoredEvent.of(source.organization_id).filter(source=source, kind=EventKind.OOM_KILL)
    return set(kills.values_list("workload__kind", flat=True).distinct())
