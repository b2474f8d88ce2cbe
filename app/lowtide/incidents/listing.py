"""The fleet's incidents: each automatic annotation, with what its first kill was found to be."""

from typing import NamedTuple

from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.analysis.incidents.model import Facts
from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.incidents.explanations import decode
from lowtide.incidents.incident import first_kill_at
from lowtide.incidents.models import ExplainedKill
from lowtide.types import Event


class Row(NamedTuple):
    annotation: Annotation
    workload: Workload
    label: str | None
    facts: Facts | None


def marked_incidents(organization: Organization, among: QuerySet[Workload]) -> QuerySet[Coverage]:
    """The automatic incident annotations of these workloads, newest first."""
    marked = Coverage.of(organization).filter(
        workload__in=among,
        annotation__kind=AnnotationKind.INCIDENT,
        annotation__automatic=True,
        annotation__deleted=False,
    )
    return marked.select_related("annotation", "workload").order_by("-annotation__start", "pk")


def incident_rows(organization: Organization, marked: list[Coverage]) -> list[Row]:
    keys = [(one.workload_id, first_kill_at(one.annotation)) for one in marked]
    stored = ExplainedKill.of(organization).filter(
        workload__in={pk for pk, _ in keys}, at__in={at for _, at in keys}
    )
    firsts = {(row.workload_id, row.at): row for row in stored.order_by("-replica")}
    return [
        Row(one.annotation, one.workload, *((row.label, decode(row)[0]) if row else (None, None)))
        for one, row in zip(marked, map(firsts.get, keys), strict=True)
    ]


def labels_of(workload: Workload, events: list[Event]) -> dict[Event, str | None]:
    rows = ExplainedKill.of(workload.organization_id).filter(
        workload=workload, at__in={event.at for event in events}
    )
    labels = {(at, name): label for at, name, label in rows.values_list("at", "replica", "label")}
    return {event: labels.get((event.at, event.replica)) for event in events}
