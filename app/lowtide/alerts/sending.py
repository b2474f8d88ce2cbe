"""A channel's job: queue messages for new notices, then send what is waiting, in order."""

from django.db.models import QuerySet

from lowtide.alerts.batching import batch_notices
from lowtide.alerts.models import Channel, ChannelKind, Message
from lowtide.alerts.outbox import batches
from lowtide.alerts.paging import ROUND_SECONDS, firing, label_set, reconcile
from lowtide.alerts.transports import transmit, transmit_items
from lowtide.delivery import Outcome, send_due
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError
from lowtide.units import DAY, MINUTE, WEEK

GIVE_UP_SECONDS = DAY  # By then an alert is stale, and the web pages and weekly email show it.
DELETED_SECONDS = WEEK  # A deleted pager's credentials are kept no longer than this.
REPEAT_END_SECONDS = 5 * MINUTE  # As Alertmanager asks of its clients, in case it has restarted.


def send_alerts(channel: Channel) -> None:
    log = Message.of(channel.organization_id).filter(channel=channel)
    waiting, due = log.filter(outcome=Outcome.WAITING), []
    if not channel.deleted:
        due.append(reconcile(channel) if channel.is_pager else batch_notices(channel))
    _give_up(channel, waiting)
    held_until = send_due(
        waiting.select_related("organization").order_by("pk"),
        lambda message: _send(channel, message),
        recipient=lambda message: message.recipient,
        refused=Outcome.FAILED,
        longest_wait=ROUND_SECONDS if channel.is_pager and not channel.deleted else DAY,
    )
    if channel.deleted and not held_until:
        channel.delete()
    elif channel.kind == ChannelKind.ALERTMANAGER and not held_until:
        due.append(_resend(channel, log))
    if again := min(filter(None, [*due, held_until]), default=None):
        queue.request(channel.organization_id, JobKind.ALERT, {channel.pk: again})


def _give_up(channel: Channel, waiting: QuerySet[Message]) -> None:
    """Give up on old messages, except a live channel's resolutions and pages that still fire."""
    if channel.deleted:
        waiting.filter(created_at__lte=queue.now() - DELETED_SECONDS).delete()
    elif old := list(waiting.filter(created_at__lte=queue.now() - GIVE_UP_SECONDS)):
        keys = {item["dedup_key"] for item in firing(channel)} if channel.is_pager else set()
        for message in old:
            if not any(
                x["status"] == "resolved" or x.get("dedup_key") in keys for x in message.items
            ):
                waiting.filter(pk=message.pk).update(outcome=Outcome.FAILED)


def _send(channel: Channel, message: Message) -> str:
    problem = ""
    try:
        problem = transmit(channel, message)
    except SourceError as error:
        problem = str(error)
        error.retry &= bool(message.items)  # Whoever sent a test is waiting for its result.
        raise
    finally:
        if channel.kind == ChannelKind.ALERTMANAGER:
            Channel.of(channel.organization_id).filter(pk=channel.pk).update(last_error=problem)
    return problem


def _resend(channel: Channel, log: QuerySet[Message]) -> int | None:
    """Repeat firing alerts, which Alertmanager keeps only in memory and expires. Not logged."""
    now = queue.now()
    recent = log.filter(created_at__gt=now - REPEAT_END_SECONDS, outcome=Outcome.SENT)
    ended = [item for one in recent for item in one.items if item["status"] == "resolved"]
    # Keyed by labels, so that a repeated resolution does not end a newer alert.
    items = {label_set(item): item for item in [*ended, *firing(channel)]}
    if not items:
        return None
    if now < channel.gathered_at + ROUND_SECONDS:
        return channel.gathered_at + ROUND_SECONDS
    problem = ""
    for some in batches(list(items.values())):
        try:
            problem = transmit_items(channel, some) or problem
        except SourceError as error:
            problem = str(error)
            if error.retry:
                break
    row = Channel.of(channel.organization_id).filter(pk=channel.pk)
    row.update(gathered_at=now, last_error=problem)
    return now + ROUND_SECONDS
