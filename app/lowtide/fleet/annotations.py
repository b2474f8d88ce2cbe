"""Read and edit annotations. An edit queues a refresh of the workloads that it covers."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Q, QuerySet

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Annotation, Coverage, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind


def annotations_of(organization: Organization | int) -> QuerySet[Annotation]:
    return Annotation.of(organization).filter(deleted=False)


def annotations_on(workload: Workload) -> QuerySet[Annotation]:
    covering = Coverage.of(workload.organization_id).filter(workload=workload)
    annotations = annotations_of(workload.organization_id)
    # A union of ids, since an OR would scan all of the organization's annotations.
    ids = covering.values("annotation").union(annotations.filter(fleet_wide=True).values("pk"))
    return annotations.filter(pk__in=ids).order_by("start", "pk")


def overlapping(annotations: QuerySet[Annotation], start: int, end: int) -> QuerySet[Annotation]:
    return annotations.filter(Q(start__gte=start) | Q(end__gte=start), start__lte=end)


def workloads_under(annotation: Annotation) -> QuerySet[Workload]:
    workloads = Workload.of(annotation.organization_id)
    return workloads if annotation.fleet_wide else workloads.filter(annotations=annotation)


@transaction.atomic
def save_annotation(annotation: Annotation, workloads: Iterable[Workload] | None = None) -> None:
    """Save a user's annotation, edit or deletion. With no `workloads`, coverage is unchanged."""
    organization_id = annotation.organization_id
    stored = Annotation.of(organization_id).filter(pk=annotation.pk).first()
    affected = _judged_under(stored) if stored else set()
    annotation.edited = stored is not None
    annotation.save()
    if workloads is not None:
        own = Workload.of(organization_id).filter(pk__in=[workload.pk for workload in workloads])
        annotation.workloads.set(own, through_defaults={"organization_id": organization_id})
    affected |= _judged_under(annotation)
    queue.request(organization_id, JobKind.DETECT, dict.fromkeys(affected, queue.now()))


def _judged_under(annotation: Annotation) -> set[int]:
    if annotation.fleet_wide and not annotation.is_change:
        return set()  # A fleet-wide note or incident must not refresh every workload.
    return set(workloads_under(annotation).values_list("pk", flat=True))
