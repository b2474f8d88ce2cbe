"""Keeps a pager in step with what is firing now. A chat channel only hears of changes."""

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
    """Those that are live, and that it takes but has no notice of."""
    live = alerts.filter(resolved=False, live_until__gt=queue.now()).select_related("workload")
    known = Notice.of(channel.organization_id).filter(channel=channel).values("alert")
    return [alert for alert in live.exclude(pk__in=known) if channel.takes(alert)]


@transaction.atomic
def reconcile(channel: Channel) -> int | None:
    """Posts what has begun and ended. Returns when to call again."""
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
    """What it has been told and not the end of, in today's words."""
    return [_paged(notice) for notice in _notices(channel).filter(told=True)]


def without_shared_ends(channel: Channel, items: Sequence[AlertItem]) -> Sequence[AlertItem]:
    """An Alertmanager knows an alert by its labels, so an end would also end another channel's."""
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
    """Why it must not page, or None if it may."""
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
