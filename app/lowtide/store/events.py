"""Finds kills across workloads, and marks the crashes that a full heap caused."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

from django.db.models import OuterRef, Q, Subquery

from lowtide.fleet.models import Workload
from lowtide.store.merging import merge_events
from lowtide.store.models import StoredEvent, StoredSpan
from lowtide.types import KILL_KINDS, Event, EventKind
from lowtide.units import HOUR

MOST_NEIGHBOURS = 2000


def kills_on_nodes(
    workload: Workload, moments: Sequence[tuple[str, int]], within: int
) -> list[tuple[str, int, Event]]:
    """The node, workload id and event of kills near any (node, time), in the workload's cluster."""
    if not moments:
        return []
    organization_id = workload.organization_id
    spans = StoredSpan.of(organization_id).filter(
        workload=OuterRef("workload"),
        replica=OuterRef("replica"),
        start__lte=OuterRef("at"),
        end__gte=OuterRef("at") - HOUR,
    )
    near = reduce(or_, (Q(at__range=(at - within, at + within)) for _, at in moments))
    rows = (
        StoredEvent.of(organization_id)
        .filter(near, kind__in=KILL_KINDS, workload__scope=workload.scope)
        .annotate(node=Subquery(spans.exclude(node=None).order_by("-start").values("node")[:1]))
        .filter(node__in={node for node, _ in moments})
        .order_by("-at")
        .values_list("node", "workload", "source", "at", "kind", "replica", "detail")
    )
    sightings: dict[tuple[str, int], list[tuple[int, Event]]] = {}
    for node, workload_id, source_id, at, kind, replica, detail in rows[:MOST_NEIGHBOURS]:
        event = Event(at, EventKind(kind), replica, detail)
        sightings.setdefault((node, workload_id), []).append((source_id, event))
    return [(*key, event) for key, seen in sightings.items() for event in merge_events(seen)]


def mark_heap_exits(
    workload: Workload, added: Collection[Event], undone: Collection[Event]
) -> None:
    """Add or remove HEAP_FULL events beside their crashes, so that all readers see one kind."""
    rows = StoredEvent.on(workload)
    for event in undone:
        rows.filter(at=event.at, replica=event.replica, kind=EventKind.HEAP_FULL).delete()
    if added:
        wanted, times = {(one.at, one.replica) for one in added}, [one.at for one in added]
        crashes = rows.filter(kind=EventKind.CRASH, at__range=(min(times), max(times)))
        marked = [row for row in crashes if (row.at, row.replica) in wanted]
        for row in marked:
            row.kind = EventKind.HEAP_FULL
        rows.bulk_create(marked, 1000, ignore_conflicts=True)
