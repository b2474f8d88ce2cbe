"""Keeps a pager's open alerts in sync with what is firing. Chat channels only get changes."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.db.models import QuerySet

from lowtide.alerts.models import Alert, Channel, Notice
from lowtide.alerts.outbox import post_items
from lowtide.alerts.pager_payloads import labels_of
from lowtide.alerts.wording import AlertItem, as_resolved, item_for
from lowtide.analysis.finding import Severity
from lowtide.jobs import queue
from lowtide.units import MINUTE

ROUND_SECONDS = MINUTE  # How soon a snooze takes effect, and a restarted Alertmanager is refilled.
_NOT_ROUTED = "It no longer goes to this channel."

Labels = frozenset[tuple[str, str]]


def unseen(channel: Channel, alerts: QuerySet[Alert]) -> list[Alert]:
    """Return the live alerts that are routed to the channel and have no notice for it yet."""
    live = alerts.filter(resolved=False, live_until__gt=queue.now()).select_related("workload")
    known = Notice.of(channel.organization_id).filter(channel=channel).values("alert")
    return [alert for alert in live.exclude(pk__in=known) if channel.takes(alert)]


@transaction.atomic
def reconcile(channel: Channel) -> int | None:
    """Queue triggers for new alerts and resolutions for ended ones. Returns when to call again."""
    channel.lock()
    for alert in unseen(channel, Alert.of(channel.organization_id)):
        Notice(organization_id=channel.organization_id, channel=channel, alert=alert).save()
    rows = _notices(channel)
    # Urgent ones first: they go out first, and take the place of their warnings.
    notices = sorted(rows, key=lambda one: (one.alert.severity != Severity.URGENT, one.pk))
    ended, begun, urgent = [], [], set()
    for notice in notices:
        alert = notice.alert
        problem = (alert.workload_id, alert.kind)
        silence = "It turned urgent." if problem in urgent else _silence(channel, notice)
        if silence is None and (notice.told or _may_begin(alert)):
            if alert.severity == Severity.URGENT:
                urgent.add(problem)
            if notice.again or not notice.told:
                notice.identity = notice.identity or _new_identity(notice)
                rows.filter(pk=notice.pk).update(told=True, again=False, identity=notice.identity)
                begun.append(_paged(notice))
                rows.filter(folded_into=notice).delete()
        elif notice.told:
            rows.filter(pk=notice.pk).update(told=False, again=False, identity=None)
            item = _paged(notice)
            ended.append(item if alert.resolved else as_resolved(item, silence or ""))
        if alert.resolved or silence == _NOT_ROUTED:
            rows.filter(pk=notice.pk).delete()
    post_items(channel, [*ended, *begun])  # A new alert may have the labels of one that ended.
    return queue.now() + ROUND_SECONDS if notices else None


def firing(channel: Channel) -> list[AlertItem]:
    """Return the alerts sent to the channel and not yet resolved there, with their current text."""
    return [_paged(notice) for notice in _notices(channel).filter(told=True)]


def without_shared_ends(channel: Channel, items: Sequence[AlertItem]) -> Sequence[AlertItem]:
    """Drop the resolutions of alerts that another channel still fires at the same Alertmanager.

    Alertmanager identifies an alert by its labels, so one resolution would end both.
    """
    if all(item["status"] == "firing" for item in items):
        return items
    others = Channel.of(channel.organization_id).filter(kind=channel.kind).exclude(pk=channel.pk)
    held = set[Labels]()
    for other in others:
        with suppress(InvalidToken):
            if channel.shares_alertmanager(other):
                held.update(map(label_set, firing(other)))
    return [one for one in items if one["status"] == "firing" or label_set(one) not in held]


def label_set(item: AlertItem) -> Labels:
    return frozenset(item["labels"].items())


def _notices(channel: Channel) -> QuerySet[Notice]:
    notices = Notice.of(channel.organization_id).filter(channel=channel)
    related = notices.select_related("organization", "alert__workload", "alert__finding")
    return related.defer("alert__finding__evidence", "alert__workload__profile")


def _silence(channel: Channel, notice: Notice) -> str | None:
    """Return why the notice must not page, or None if it may."""
    alert = notice.alert
    if alert.resolved:
        return ""
    if not channel.takes(alert):
        return _NOT_ROUTED
    if notice.held or (alert.finding and alert.finding.muted):
        return "Someone snoozed it, or marked it as expected."
    if alert.pages_until and alert.pages_until <= queue.now():
        return "" if alert.resolves_at else "It is no longer urgent, or its source was deleted."
    return None


def _may_begin(alert: Alert) -> bool:
    is_current = alert.is_regression or alert.live_until > queue.now()
    return is_current and alert.resolves_at is None


def _new_identity(notice: Notice) -> dict[str, object]:
    # Random, so that no two installs, or an old address and a new one, end each other's incidents.
    return {"dedup_key": f"lowtide-{uuid.uuid4().hex}", "labels": labels_of(notice)}


def _paged(notice: Notice) -> AlertItem:
    return cast(AlertItem, {**item_for(notice), **(notice.identity or {})})
