"""Fleet-wide changes and incidents under the fleet's chart. Those close in time share a mark."""

from collections import defaultdict
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from lowtide.changes.rollouts import rollouts_between
from lowtide.fleet.annotations import annotations_of, overlapping
from lowtide.fleet.models import Annotation, AnnotationKind
from lowtide.totals.members import SummedWorkloads
from lowtide.units import HOUR
from lowtide.web.common.access import PageRequest, url_pattern
from lowtide.web.fleet.charts.view import workload_url

SLOTS = 24  # Across the chart, so that each mark can be hit on a phone too.
LISTED = 6  # The most incidents listed for a slot, newest first.
MOST_CHANGES = 200

Item = dict[str, Any]


def marks(request: PageRequest, members: SummedWorkloads, start: int, end: int) -> Item:
    annotations = overlapping(annotations_of(request.organization), start, end)
    changes = annotations.filter(fleet_wide=True).exclude(kind=AnnotationKind.INCIDENT)
    items = [_fleet_wide(request, one) for one in changes.order_by("-start")[:MOST_CHANGES]]
    items += [
        {"start": one.start, "title": str(one), "url": one.get_absolute_url()}
        for one in rollouts_between(request.organization, start, end, members.chosen)[
            -MOST_CHANGES:
        ]
    ]
    slots = defaultdict(list)
    for item in sorted(items, key=lambda item: -item["start"]):
        slots[_slot(item["start"], start, end)].append(item)
    incidents = annotations.filter(kind=AnnotationKind.INCIDENT)
    return {
        "changes": [{"count": len(own), "items": own} for own in slots.values()],
        **_incidents(request, incidents, members, start, end),
    }


def _incidents(
    request: PageRequest,
    incidents: QuerySet[Annotation],
    members: SummedWorkloads,
    start: int,
    end: int,
) -> Item:
    workloads = {one.pk: one for one in (*members.workloads, *members.left_out)}
    rows = incidents.order_by("-start", "pk").values_list(
        "pk", "start", "end", "title", "automatic", "fleet_wide", "coverage__workload", named=True
    )
    chosen = [row for row in rows if row.fleet_wide or row.coverage__workload in workloads]
    slots: defaultdict[int, dict[int, list[Any]]] = defaultdict(dict)
    for row in chosen:  # One for each workload under an incident.
        slots[_slot(row.start, start, end)].setdefault(row.pk, []).append(row)
    incident_url = url_pattern(request, "incident", 2)

    def item(row: Any, *others: Any) -> Item:
        if row.fleet_wide:
            incident = Annotation(pk=row.pk, kind="incident", start=row.start, title=row.title)
            return _fleet_wide(request, incident)
        workload = workloads[row.coverage__workload]
        if row.automatic:
            url = incident_url.format(workload.pk, row.start)
        else:
            margin = max(HOUR, (last := row.end or row.start) - row.start)
            url = workload_url(request, workload.pk, row.start - margin, last + margin)
        whose = workload.key.title + (f" and {len(others)} more" if others else "")
        return {"start": row.start, "title": f"{whose}: {row.title or 'incident'}", "url": url}

    return {
        "incidents": [
            {"count": len(own), "items": [item(*one) for one in list(own.values())[:LISTED]]}
            for own in slots.values()
        ],
        "incident_workloads": len({row.coverage__workload for row in chosen if not row.fleet_wide}),
    }


def _fleet_wide(request: PageRequest, annotation: Annotation) -> Item:
    """A change links to its verdicts, and any other annotation to its edit form."""
    slug, url = request.organization.slug, None
    if annotation.is_change:
        query = {"q": annotation.title, "kind": annotation.kind, "all": "1"}
        url = reverse("changes", args=[slug], query=request.filters | query)
    elif request.membership.can_edit:
        url = reverse("annotation", args=[slug, annotation.pk])
    return {"start": annotation.start, "title": str(annotation), "url": url}


def _slot(time: int, start: int, end: int) -> int:
    return max(time - start, 0) * SLOTS // (end - start + 1)
