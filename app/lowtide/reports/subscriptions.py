"""Saving subscriptions, and making their reports: each week, or on request."""

from collections.abc import Collection

from django.conf import settings
from django.db import transaction

from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.totals import Ledger
from lowtide.reclaim.trend import record, tally_near, tally_of
from lowtide.reports.build import build_report
from lowtide.reports.message import new_message_id
from lowtide.reports.models import Delivery, Recipient, Report, Subscription
from lowtide.reports.schedule import last_week_end, next_week_end
from lowtide.reports.week import Week
from lowtide.units import MINUTE, WEEK, InputError

SEND_NOW_SECONDS = MINUTE  # Between two reports of one subscription, so a double click sends one.
_EDITABLE = ("name", "weekday", "hour", "zone", "team", "environment", "due_at")


@transaction.atomic
def save_subscription(subscription: Subscription, addresses: Collection[str]) -> None:
    organization_id, now = subscription.organization_id, queue.now()
    stored = Subscription.of(organization_id).select_for_update().filter(pk=subscription.pk).first()
    subscription.reported_until = stored.reported_until if stored else None
    is_pending = stored and stored.due_at <= now  # An edit during an outage must not lose a week.
    subscription.due_at = (
        stored.due_at if stored and is_pending else next_week_end(subscription, now)
    )
    subscription.save(update_fields=_EDITABLE if stored else None)
    recipients = Recipient.of(organization_id).filter(subscription=subscription)
    recipients.exclude(address__in=addresses).update(listed=False)
    for address in addresses:
        recipients.update_or_create(
            organization_id=organization_id,
            subscription=subscription,
            address=address,
            defaults={"listed": True},
        )
    queue.request(organization_id, JobKind.REPORT, {subscription.pk: subscription.due_at})


def report_if_due(subscription: Subscription) -> None:
    """After downtime, one report covers all the weeks that were missed."""
    organization, now = subscription.organization, queue.now()
    subscriptions = Subscription.of(organization).filter(pk=subscription.pk)
    if subscription.due_at <= now:
        end = max(last_week_end(subscription, now), subscription.due_at)
        start = subscription.reported_until or last_week_end(subscription, subscription.due_at - 1)
        report = _build(subscription, start, end)
        tally = tally_of(Ledger(organization, Workload.of(organization)))
        subscription.reported_until = end
        # Whoever moves the due time owns the week, and the report commits with that claim.
        with transaction.atomic():
            unclaimed = subscriptions.filter(due_at=subscription.due_at)
            if unclaimed.update(reported_until=end, due_at=next_week_end(subscription, now)):
                record(organization, end, tally)
                _publish(report)
    queue.request(organization.pk, JobKind.REPORT, dict(subscriptions.values_list("pk", "due_at")))


def preview(subscription: Subscription) -> Report:
    """Build a report of the last seven days."""
    now = queue.now()
    return _build(subscription, now - WEEK, now)


def send_now(subscription: Subscription) -> Report:
    """An extra email, which leaves the schedule as it is."""
    report = preview(subscription)
    organization_id = subscription.organization_id
    with transaction.atomic():
        Subscription.of(organization_id).select_for_update().get(pk=subscription.pk)
        reports = Report.of(organization_id).filter(subscription=subscription)
        if reports.filter(end__gt=report.end - SEND_NOW_SECONDS).exists():
            raise InputError("This email was made less than a minute ago. See the archive.")
        _publish(report)
    return report


def _build(subscription: Subscription, start: int, end: int) -> Report:
    organization = subscription.organization
    week = Week(organization, start, end, subscription.zone, _as_spelt(subscription))
    ledger = Ledger(organization, week.workloads)
    report = build_report(week, ledger, tally_near(organization, start))
    report.subscription, report.name = subscription, subscription.name
    return report


def _as_spelt(subscription: Subscription) -> dict[str, str]:
    """Return the filters in the workloads' letter case, which a config file may not use."""
    filters = subscription.filters
    for name, value in filters.items():
        alike = Workload.of(subscription.organization_id).filter(**{f"{name}__iexact": value})
        spellings = set(alike.values_list(name, flat=True).distinct())
        filters[name] = value if value in spellings else min(spellings, default=value)
    return filters


def _publish(report: Report) -> None:
    report.save()
    if not settings.SMTP_CONFIGURED:
        return
    organization_id, now = report.organization_id, queue.now()
    recipients = Recipient.of(organization_id).filter(subscription=report.subscription)
    Delivery.of(organization_id).bulk_create(
        Delivery(
            organization_id=organization_id,
            report=report,
            recipient=recipient,
            address=recipient.address,
            message_id=new_message_id(),
            due_at=now,
        )
        for recipient in recipients.filter(listed=True, unsubscribed=False).order_by("pk")
    )
    queue.request(organization_id, JobKind.DELIVER, {report.pk: now})
