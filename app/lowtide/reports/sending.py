"""Hands a report to the mail server, once for each recipient."""

from django.conf import settings

from lowtide.accounts.mail import send_message
from lowtide.delivery import Outcome, send_due
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reports.message import compose
from lowtide.reports.models import Delivery, Recipient, Report
from lowtide.units import WEEK


def deliver(report: Report) -> None:
    waiting = Delivery.of(report.organization_id).filter(report=report, outcome=Outcome.WAITING)
    wanted = Recipient.of(report.organization_id).filter(listed=True, unsubscribed=False)
    waiting.exclude(recipient__in=wanted.exclude(subscription=None)).update(
        outcome=Outcome.CANCELLED
    )
    if queue.now() >= report.end + WEEK or not settings.SMTP_CONFIGURED:
        waiting.update(outcome=Outcome.ABANDONED)  # The next email takes its place.
    if due_at := send_due(
        waiting.select_related("recipient").order_by("attempts", "pk"),
        lambda one: send_message(compose(report, one.message_id, one.recipient), one.address),
        recipient=lambda one: one.pk,
        refused=Outcome.REFUSED,
    ):
        queue.request(report.organization_id, JobKind.DELIVER, {report.pk: due_at})
