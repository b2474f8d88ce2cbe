"""Deletes old results that Lowtide wrote by itself, and that no person has touched."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from lowtide.accounts.deletion import delete_in_batches
from lowtide.accounts.models import Organization
from lowtide.alerts.models import REGRESSION, Alert
from lowtide.changes.models import Comparison, Member, Origin, Rollout
from lowtide.findings.models import Finding
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Workload
from lowtide.jobs import queue
from lowtide.snapshots.models import AppliedRemedy
from lowtide.store.retention import expire_releases
from lowtide.units import to_datetime


def expire_history(organization: Organization, before: int) -> None:
    """Delete results that both ended and were stored before `before`, so old imports are spared."""
    rollouts = Rollout.of(organization).filter(
        automatic=True, edited=False, renamed=False, dismissed=False, share=None
    )
    alerts = Alert.of(organization).filter(resolved=False, rollout=OuterRef("pk"))
    rollouts = rollouts.exclude(Exists(alerts))
    members = Member.of(organization)
    placed = members.exclude(origin=Origin.AUTOMATIC, removed=False, rollout__in=rollouts)
    annotations = _untouched_annotations(organization, before, placed)
    for workload in Workload.of(organization).filter(annotations__in=annotations).distinct():
        _delete_annotations(workload, annotations.filter(workloads=workload))
        queue.yield_to_urgent()
    findings = Finding.of(organization).filter(open=False, thread=None, response="", note="")
    findings = findings.filter(end__lt=before, detected_at__lt=to_datetime(before))
    findings = findings.filter(never_expires=False)
    delete_in_batches(findings.exclude(Exists(placed.filter(step=OuterRef("pk")))))
    emptied = members.filter(at__lt=before, comparison=None, step=None, rollout__in=rollouts)
    if ids := set(emptied.values_list("rollout", flat=True)):
        delete_in_batches(emptied)
        delete_in_batches(rollouts.filter(pk__in=ids, members=None, splits=None))


def _untouched_annotations(
    organization: Organization, before: int, placed: QuerySet[Member]
) -> QuerySet[Annotation]:
    touched = Comparison.of(organization).filter(
        Q(share__isnull=False) | ~Q(windows={}) | Exists(placed.filter(comparison=OuterRef("pk"))),
        annotation=OuterRef("pk"),
    )
    applied = AppliedRemedy.of(organization).filter(annotation=OuterRef("pk"))
    # Without its verdict, a regression that still stands would be announced as resolved.
    told = Alert.of(organization).filter(resolved=False, news=True, key__startswith=REGRESSION)
    keys = told.exclude(workload=None).values_list("key", flat=True)
    firing = [int(key.partition(":")[2]) for key in keys]
    return (
        Annotation.of(organization)
        .filter(automatic=True, edited=False, deleted=False, fleet_wide=False, never_expires=False)
        .filter(Q(end=None) | Q(end__lt=before), start__lt=before)
        .filter(created_at__lt=to_datetime(before))
        .exclude(Exists(touched) | Exists(applied) | Q(pk__in=firing))
    )


@transaction.atomic
def _delete_annotations(workload: Workload, annotations: QuerySet[Annotation]) -> None:
    """Also delete the earlier releases, or the next refresh would recreate the annotations."""
    workload.lock()
    deploys = annotations.filter(kind__in=CHANGE_KINDS, key__startswith=f"{workload.pk}:release:")
    if newest := deploys.order_by("start").last():
        expire_releases(workload, newest.start)
    delete_in_batches(annotations)
