"""Applies retention to an organization, sparing the evidence of comparisons."""

from django.conf import settings

from lowtide.accounts.deletion import delete_in_batches
from lowtide.accounts.models import AuditEntry, Organization
from lowtide.changes.basis import Basis, needed_ranges
from lowtide.changes.models import EVENTFUL, standing_comparisons
from lowtide.findings.models import SHOWN, Finding
from lowtide.fleet.models import Workload
from lowtide.reports.models import Delivery, Recipient, Report
from lowtide.store.retention import expire, workloads_to_expire
from lowtide.totals.storing import expire_totals
from lowtide.units import DAY, to_datetime


def apply_retention(organization: Organization, now: int) -> None:
    """One workload to a transaction, so that no writer waits for long."""
    for workload in workloads_to_expire(organization, now).only("organization"):
        charted = _charted_ranges(workload)
        expire(workload, now, keep_raw=needed_ranges(workload, now), keep_charts=charted)
        expire_totals(workload)
    # A withdrawn finding is kept in case it returns, which it cannot once its samples are gone.
    cutoff = now - settings.RAW_DAYS * DAY
    unshown = Finding.of(organization).exclude(SHOWN)
    delete_in_batches(unshown.filter(end__lt=cutoff, detected_at__lt=to_datetime(cutoff)))
    delete_in_batches(AuditEntry.of(organization).filter(at__lt=now - settings.AUDIT_DAYS * DAY))
    emails = Report.of(organization).filter(end__lt=now - settings.EMAIL_DAYS * DAY)
    delete_in_batches(emails.only("pk"))  # Or each would be loaded with its charts and CSV.
    written_to = Delivery.of(organization).exclude(recipient=None).values("recipient")
    delete_in_batches(
        Recipient.of(organization).filter(subscription=None).exclude(pk__in=written_to)
    )


def _charted_ranges(workload: Workload) -> list[tuple[int, int]]:
    """The two sides of each comparison, but for routine deploys that moved nothing."""
    eventful = standing_comparisons(workload.organization_id).filter(EVENTFUL, workload=workload)
    bases = map(Basis.load, eventful.values_list("basis", flat=True))
    return [(basis.start, basis.end) for basis in bases]
