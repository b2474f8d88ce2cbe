"""Fleet-wide changes and incidents under the fleet's chart. Those close in time share a mark."""

from collections import defaultdict
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from lowtide.changes.rollouts import rollouts_between
from lowtide.fleet.annotations import annotations_of, overlapping
from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.types import WorkloadKey
from lowtide.units import HOUR
from lowtide.web.common.access import PageRequest
from lowtide.web.fleet.charts_view import workload_url

SLOTS = 24  # Across the chart, so that each mark can be hit on a phone too.
LISTED = 6  # Of a slot's incidents, the newest.
MOST_CHANGES = 200

Item = dict[str, Any]


def marks(request: PageRequest, workloads: QuerySet[Workload], start: int, end: int) -> Item:
    annotations = overlapping(annotations_of(request.organization), start, end)
    changes = annotations.filter(fleet_wide=True).exclude(kind=AnnotationKind.INCIDENT)
    items = [_fleet_wide(request, one) for one in changes.order_by("-start")[:MOST_CHANGES]]
    items += [
        {"start": one.start, "end": one.end, "title": str(one), "url": one.get_absolute_url()}
        for one in rollouts_between(request.organization, start, end, workloads)[-MOST_CHANGES:]
    ]
    slots = defaultdict(list)
    for item in sorted(items, key=lambda item: -item["start"]):
        slots[_slot(item["start"], start, end)].append(item)
    incidents = annotations.filter(kind=AnnotationKind.INCIDENT)
    return {
        "changes": [{"count": len(own), "items": own} for own in slots.values()],
        **_incidents(request, incidents, workloads, start, end),
    }


def _incidents(
    request: PageRequest,
    incidents: QuerySet[Annotation],
    workloads: QuerySet[Workload],
    start: int,
    end: int,
) -> Item:
    coverage = Coverage.of(request.organization).filter(
        annotation__in=incidents.values("pk"), workload__in=workloads.values("pk")
    )
    covered = list(coverage.values_list("annotation", "annotation__start", "workload"))
    starts = {pk: at for pk, at, _ in covered}
    starts |= dict(incidents.filter(fleet_wide=True).values_list("pk", "start"))
    slots = defaultdict(list)
    for pk in sorted(starts, key=lambda pk: (-starts[pk], pk)):
        slots[_slot(starts[pk], start, end)].append(pk)
    listed = incidents.defer("text").in_bulk([pk for own in slots.values() for pk in own[:LISTED]])
    under = defaultdict(list)
    for pk, _, workload in covered:
        under[pk].append(workload)
    named = workloads.only(*WorkloadKey._fields).in_bulk(
        {under[pk][0] for pk in listed if under[pk]}
    )

    def item(incident: Annotation) -> Item:
        if not (own := under[incident.pk]) or own[0] not in named:
            return _fleet_wide(request, incident)
        if incident.automatic:
            url = reverse("incident", args=[request.organization.slug, own[0], incident.start])
        else:
            margin = max(HOUR, (last := incident.end or incident.start) - incident.start)
            url = workload_url(request, own[0], incident.start - margin, last + margin)
        whose = named[own[0]].key.title + (f" and {len(own) - 1} more" if own[1:] else "")
        return {"start": incident.start, "title": f"{whose}: {incident}", "url": url}

    return {
        "incidents": [
            {"count": len(own), "items": [item(listed[pk]) for pk in own[:LISTED] if pk in listed]}
            for own in slots.values()
        ],
        "incident_workloads": len({workload for *_, workload in covered}),
    }


def _fleet_wide(request: PageRequest, annotation: Annotation) -> Item:
    """A change links to its verdicts. Others have no page but their form."""
    slug, url = request.organization.slug, None
    if annotation.is_change:
        query = {"q": annotation.title, "kind": annotation.kind, "all": "1"}
        url = reverse("changes", args=[slug], query=request.filters | query)
    elif request.membership.can_edit:
        url = reverse("annotation", args=[slug, annotation.pk])
    return {"start": annotation.start, "end": annotation.end, "title": str(annotation), "url": url}


def _slot(time: int, start: int, end: int) -> int:
    return max(time - start, 0) * SLOTS // (end - start + 1)
