"""Puts a channel's pending notices into one message."""

from django.db import transaction
from django.db.models import Q, QuerySet

from lowtide.alerts.channels import channels_of
from lowtide.alerts.models import PAGER_KINDS, Alert, Channel, ChannelKind, Message, Notice
from lowtide.alerts.outbox import MAX_ITEMS, post, post_items, retry_waiting
from lowtide.alerts.pager_payloads import test_item
from lowtide.alerts.paging import unseen
from lowtide.alerts.wording import as_resolved, item_for
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.units import MINUTE, InputError

GROUP_SECONDS = MINUTE  # One poll's worth: a bad node or a shared library hits many at once.
SPACING_SECONDS = 5 * MINUTE  # Between a channel's messages, while a burst goes on.
KILL_GROUP_SECONDS, KILL_SPACING_SECONDS = 30, MINUTE  # Shorter waits, once a kill is pending.
TEST_SECONDS = 10  # Between a test and the message before it, so that a double click sends one.


def wake_channels(organization_id: int, alerts: QuerySet[Alert]) -> None:
    """Schedule the job of each channel that has pending notices of these alerts."""
    notices = Notice.of(organization_id).filter(alert__in=alerts)
    now, due = queue.now(), dict[int, int]()
    for notice in _pending(notices.select_related("channel", "alert")):
        channel, wait = notice.channel, KILL_GROUP_SECONDS if _is_kill(notice) else GROUP_SECONDS
        at = now if channel.is_pager else max(now + wait, channel.gathered_at + _spacing([notice]))
        due[channel.pk] = min(at, due.get(channel.pk, at))
    pagers = channels_of(organization_id).filter(kind__in=PAGER_KINDS)
    due |= {pager.pk: now for pager in pagers if unseen(pager, alerts)}
    if due:
        queue.request(organization_id, JobKind.ALERT, due)


@transaction.atomic
def batch_notices(channel: Channel) -> int | None:
    """Returns when to call again, if something has to wait."""
    now, organization_id = queue.now(), channel.organization_id
    row = Channel.of(organization_id).filter(pk=channel.pk)
    channel.lock()
    notices = Notice.of(organization_id).filter(channel=channel)
    notices.filter(told=False, alert__resolved=True).delete()
    pending = _pending(notices.select_related("alert__workload").order_by("pk"))
    if not pending:
        return None
    if now < (allowed_at := channel.gathered_at + _spacing(pending)):
        return allowed_at
    if len(pending) > MAX_ITEMS:
        pending.sort(key=_is_kill, reverse=True)
    taken, left = pending[:MAX_ITEMS], pending[MAX_ITEMS:]
    post_items(channel, [item_for(notice) for notice in taken])
    notices.filter(folded_into__in=taken).delete()
    notices.filter(pk__in=[notice.pk for notice in taken if notice.alert.resolved]).delete()
    notices.filter(pk__in=[notice.pk for notice in taken]).update(told=True, again=False)
    row.update(gathered_at=now)
    return now + _spacing(left) if left else None


@transaction.atomic
def send_test(channel: Channel) -> None:
    now, organization_id = queue.now(), channel.organization_id
    messages = Message.of(organization_id).filter(channel=channel)
    if messages.filter(created_at__gt=now - TEST_SECONDS).exists():
        raise InputError(f"A message went to {channel} a moment ago. See the log.")
    test, *_ = post(channel, "A test from Lowtide: alerts will arrive here", [])
    if channel.kind == ChannelKind.PAGERDUTY:  # Unlike the test, its end is tried until it arrives.
        post_items(channel, [as_resolved(test_item(channel, test), "")])
    retry_waiting(channel)


def _is_kill(notice: Notice) -> bool:
    return notice.alert.last_kill_at is not None and not notice.alert.resolved


def _spacing(pending: list[Notice]) -> int:
    return KILL_SPACING_SECONDS if any(map(_is_kill, pending)) else SPACING_SECONDS


def _pending(notices: QuerySet[Notice]) -> list[Notice]:
    """Return the notices to send.

    Muted alerts wait, but a resolution always follows a sent alert.
    """
    news = notices.filter(Q(told=False) | Q(again=True), held=False, alert__resolves_at=None)
    loud = [
        one
        for one in news.select_related("alert__finding")
        if not (one.alert.finding and one.alert.finding.muted)
    ]
    return [*loud, *notices.filter(told=True, alert__resolved=True)]
