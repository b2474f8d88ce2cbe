"""Puts a channel's pending notices into one message."""

from django.db import transaction
from django.db.models import QuerySet

from lowtide.alerts.models import Alert, Channel, ChannelKind, Message, Notice
from lowtide.alerts.wording import Item, item_for, title_of
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.units import MINUTE, InputError

GROUP_SECONDS = MINUTE  # One poll's worth: a bad node or a shared library hits many at once.
SPACING_SECONDS = 5 * MINUTE  # Between a channel's messages, while a burst goes on.
MAX_ITEMS = 500  # Keeps a webhook's body to a few hundred kilobytes. The rest go in the next.
TEST_SECONDS = 10  # Between a test and the message before it, so that a double click sends one.


def ask_channels(organization_id: int, alerts: QuerySet[Alert]) -> None:
    """Have those channels run that have pending notices of these alerts."""
    notices = Notice.of(organization_id).filter(alert__in=alerts)
    earliest = queue.now() + GROUP_SECONDS
    if due := {
        notice.channel_id: max(earliest, notice.channel.gathered_at + SPACING_SECONDS)
        for notice in _pending(notices.select_related("channel"))
    }:
        queue.request(organization_id, JobKind.ALERT, due)


@transaction.atomic
def gather(channel: Channel) -> int | None:
    """Returns when to call again, if something has to wait."""
    now, organization_id = queue.now(), channel.organization_id
    row = Channel.of(organization_id).filter(pk=channel.pk)
    channel.refresh_from_db(from_queryset=row.select_for_update(no_key=True))
    notices = Notice.of(organization_id).filter(channel=channel)
    notices.filter(told=False, alert__resolved=True).delete()
    pending = _pending(notices.select_related("alert__workload").order_by("pk"))
    if not pending:
        return None
    if now < channel.gathered_at + SPACING_SECONDS:
        return channel.gathered_at + SPACING_SECONDS
    taken = pending[:MAX_ITEMS]
    items = [item_for(notice) for notice in taken]
    _post(channel, title_of(items), items)
    notices.filter(folded_into__in=taken).delete()
    notices.filter(pk__in=[notice.pk for notice in taken if notice.told]).delete()
    notices.filter(pk__in=[notice.pk for notice in taken]).update(told=True)
    row.update(gathered_at=now)
    return now + SPACING_SECONDS if len(pending) > MAX_ITEMS else None


@transaction.atomic
def send_test(channel: Channel) -> None:
    now, organization_id = queue.now(), channel.organization_id
    messages = Message.of(organization_id).filter(channel=channel)
    if messages.filter(created_at__gt=now - TEST_SECONDS).exists():
        raise InputError(f"A message went to {channel} a moment ago. See the log.")
    _post(channel, "A test from Lowtide: alerts will arrive here", [])
    hurry(channel)


def hurry(channel: Channel) -> None:
    """Try what is waiting now, as after its address was fixed."""
    now, organization_id = queue.now(), channel.organization_id
    Message.of(organization_id).filter(channel=channel, due_at__gt=now).update(due_at=now)
    queue.request(organization_id, JobKind.ALERT, {channel.pk: now})


def _pending(notices: QuerySet[Notice]) -> list[Notice]:
    """A muted alert waits, in case it outlasts its snooze. Whoever was told hears the end."""
    untold = notices.filter(told=False, held=False, alert__resolves_at=None).select_related(
        "alert__finding"
    )
    loud = [one for one in untold if not (one.alert.finding and one.alert.finding.muted)]
    return [*loud, *notices.filter(told=True, alert__resolved=True)]


def _post(channel: Channel, title: str, items: list[Item]) -> None:
    now = queue.now()
    for recipient in channel.recipients if channel.kind == ChannelKind.EMAIL else [""]:
        Message(
            organization_id=channel.organization_id,
            channel=channel,
            recipient=recipient,
            title=title,
            items=items,
            created_at=now,
            due_at=now,
        ).save()
