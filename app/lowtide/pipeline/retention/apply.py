"""Applies retention to an organization, sparing the evidence of comparisons."""

from django.conf import settings

from lowtide.accounts.deletion import delete_in_batches
from lowtide.accounts.models import AuditEntry, Organization
from lowtide.analysis.sides import LONGEST_SIDE
from lowtide.changes.basis import needed_ranges, ranges_charted, ranges_still_read
from lowtide.changes.models import standing_comparisons
from lowtide.findings.models import SHOWN, Finding
from lowtide.incidents.models import ExplainedKill
from lowtide.jobs import queue
from lowtide.pipeline.retention.history import expire_history
from lowtide.reports.models import Delivery, Recipient, Report
from lowtide.store.retention import expire, kept_events, workloads_to_expire
from lowtide.totals.updates import expire_totals
from lowtide.units import DAY, to_datetime


def apply_retention(organization: Organization, now: int) -> None:
    """Delete expired data, one workload to a transaction, so that no writer waits for long."""
    if settings.HISTORY_DAYS:
        expire_history(organization, now - settings.HISTORY_DAYS * DAY)
    _expire_samples(organization, now)
    # A withdrawn finding is kept in case it returns, which it cannot once its samples are gone.
    cutoff = now - settings.RAW_DAYS * DAY
    unshown = Finding.of(organization).exclude(SHOWN).filter(thread=None)
    delete_in_batches(unshown.filter(end__lt=cutoff, detected_at__lt=to_datetime(cutoff)))
    delete_in_batches(AuditEntry.of(organization).filter(at__lt=now - settings.AUDIT_DAYS * DAY))
    emails = Report.of(organization).filter(end__lt=now - settings.EMAIL_DAYS * DAY)
    delete_in_batches(emails.only("pk"))  # `only` avoids loading the charts and CSV.
    written_to = Delivery.of(organization).exclude(recipient=None).values("recipient")
    delete_in_batches(
        Recipient.of(organization).filter(subscription=None).exclude(pk__in=written_to)
    )


def _expire_samples(organization: Organization, now: int) -> None:
    standing = standing_comparisons(organization)
    old = standing.filter(at__lt=now - settings.ROLLUP_DAYS * DAY + LONGEST_SIDE)
    spared = ranges_still_read(standing, now), ranges_charted(old)
    for workload in workloads_to_expire(organization, now, *spared):
        # Read again, since a verdict may have come while the others were done.
        charted = ranges_charted(standing.filter(workload=workload)).get(workload.pk, [])
        expire(workload, now, keep_raw=needed_ranges(workload, now), keep_charts=charted)
        expire_totals(workload)
        explained = ExplainedKill.of(organization).filter(workload=workload)
        explained.filter(at__lt=now - settings.ROLLUP_DAYS * DAY).exclude(
            at__in=kept_events(workload).values("at")
        ).delete()
        queue.yield_to_urgent()
