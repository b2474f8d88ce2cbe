"""Finds workloads that have no stored samples."""

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from lowtide.fleet.models import Workload
from lowtide.store.models import Chunk, Fresh, Rollup, StoredEvent
from lowtide.units import DAY


def without_samples(workloads: QuerySet[Workload], now: int) -> QuerySet[Workload]:
    """Filter to workloads with no samples and no unexpired events.

    Events count because a container may die before its first sample.
    """
    events = StoredEvent.unscoped.filter(at__gte=now - settings.ROLLUP_DAYS * DAY)
    for rows in (Rollup.unscoped.all(), Chunk.unscoped.all(), Fresh.unscoped.all(), events):
        workloads = workloads.exclude(Exists(rows.filter(workload=OuterRef("pk"))))
    return workloads
