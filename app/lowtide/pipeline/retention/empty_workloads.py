"""Deletes the workloads of which nothing is left, such as last year's preview environments."""

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from lowtide.accounts.models import Organization, Owned
from lowtide.alerts.models import Alert
from lowtide.changes.models import EVENTFUL_VERDICTS, Comparison, Member, Share
from lowtide.findings.models import SHOWN, Finding, ThreadEntry, ThresholdOverrides
from lowtide.fleet.models import Coverage, Workload
from lowtide.jobs import queue
from lowtide.pipeline.deletion import delete_some
from lowtide.reclaim.models import StoredAdvice
from lowtide.snapshots.models import AppliedRemedy, Snapshot
from lowtide.store.presence import without_samples
from lowtide.units import DAY, to_datetime

WORKLOADS_AT_ONCE = 50
# What keeps a workload: all that a person made or 0.1.0 stored, and results that have not expired.
_KEPT: list[tuple[type[Owned], str, Q]] = [
    (Coverage, "workload", Q(annotation__automatic=False) | Q(annotation__edited=True)),
    (Coverage, "workload", Q(annotation__never_expires=True)),
    (Finding, "workload", SHOWN),
    (ThreadEntry, "finding__workload", Q()),
    (ThresholdOverrides, "workload", Q()),
    (StoredAdvice, "workload", ~Q(decision="") | Q(reclaimed_bytes__gt=0)),
    (Snapshot, "workload", Q()),
    (AppliedRemedy, "workload", Q()),
    (Comparison, "workload", Q(verdict__in=EVENTFUL_VERDICTS) | ~Q(windows={})),
    (Share, "comparison__workload", Q()),
    (Member, "workload", Q()),
    (Alert, "workload", Q(resolved=False)),
]


def delete_empty_workloads(organization: Organization, now: int) -> None:
    empty = _empty(organization, now)
    ids = list(empty.values_list("pk", flat=True))
    for first in range(0, len(ids), WORKLOADS_AT_ONCE):
        delete_some(organization.pk, ids[first : first + WORKLOADS_AT_ONCE], empty)
        queue.yield_to_urgent()


def _empty(organization: Organization, now: int) -> QuerySet[Workload]:
    """Return the retired or never measured workloads with no samples, and nothing in _KEPT."""
    unmeasured = Q(last_seen=None, created_at__lt=to_datetime(now - settings.RAW_DAYS * DAY))
    workloads = without_samples(Workload.of(organization).filter(Q(retired=True) | unmeasured), now)
    for model, path, condition in _KEPT:
        kept = model.of(organization).filter(condition, **{path: OuterRef("pk")})
        workloads = workloads.exclude(Exists(kept))
    return workloads
