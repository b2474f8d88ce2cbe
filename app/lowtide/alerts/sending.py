"""A channel's job: gather what is new, then send what is waiting, in order."""

from django.db.models import F, QuerySet

from lowtide.alerts.batching import gather
from lowtide.alerts.models import Channel, ChannelKind, Message, Outcome
from lowtide.alerts.outbox import batches
from lowtide.alerts.paging import ROUND_SECONDS, firing, label_set, reconcile
from lowtide.alerts.transports import transmit, transmit_items
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError
from lowtide.units import DAY, MINUTE, WEEK

GIVE_UP_SECONDS = DAY  # By then it is no news, and the pages and the weekly email have it.
DELETED_SECONDS = WEEK  # A deleted pager's credentials are kept no longer than this.
ATTEMPT_SECONDS = 5 * MINUTE  # Longer than one attempt's timeouts. After it, the worker has died.
REPEAT_END_SECONDS = 5 * MINUTE  # As Alertmanager asks of its clients, in case it has restarted.


def send_alerts(channel: Channel) -> None:
    log = Message.of(channel.organization_id).filter(channel=channel)
    waiting, due = log.filter(outcome=Outcome.WAITING), []
    if not channel.deleted:
        due.append(reconcile(channel) if channel.is_pager else gather(channel))
    _give_up(channel, waiting)
    # A recipient's later messages wait for an earlier one, so that no end precedes its start.
    held_until: dict[str, int] = {}
    for message in waiting.select_related("organization").order_by("pk"):
        row = waiting.filter(pk=message.pk)
        if message.recipient not in held_until:
            _attempt(channel, message, row)
            if due_at := row.values_list("due_at", flat=True).first():
                held_until[message.recipient] = due_at
    if channel.deleted and not held_until:
        channel.delete()
    elif channel.kind == ChannelKind.ALERTMANAGER and not held_until:
        due.append(_resend(channel, log))
    if again := min(filter(None, [*due, *held_until.values()]), default=None):
        queue.request(channel.organization_id, JobKind.ALERT, {channel.pk: again})


def _give_up(channel: Channel, waiting: QuerySet[Message]) -> None:
    """But not on a resolution, nor on a page that is still firing."""
    if channel.deleted:
        waiting.filter(created_at__lte=queue.now() - DELETED_SECONDS).delete()
    elif old := list(waiting.filter(created_at__lte=queue.now() - GIVE_UP_SECONDS)):
        keys = {item["dedup_key"] for item in firing(channel)} if channel.is_pager else set()
        for message in old:
            if not any(
                x["status"] == "resolved" or x.get("dedup_key") in keys for x in message.items
            ):
                waiting.filter(pk=message.pk).update(outcome=Outcome.FAILED)


def _attempt(channel: Channel, message: Message, row: QuerySet[Message]) -> None:
    claim = {"attempts": F("attempts") + 1, "due_at": queue.now() + ATTEMPT_SECONDS}
    if not row.filter(due_at__lte=queue.now()).update(**claim):
        return
    try:
        problem = transmit(channel, message)
    except SourceError as error:
        problem, wait = str(error), queue.backoff_seconds(message.attempts)
        if channel.is_pager and not channel.deleted:
            wait = min(wait, ROUND_SECONDS)
        # Whoever sent a test is waiting for its result.
        outcome = Outcome.WAITING if error.retry and message.items else Outcome.FAILED
        due_at = queue.now() + max(wait, error.retry_after or 0)
        row.update(outcome=outcome, error=problem, due_at=due_at)
    else:
        row.update(outcome=Outcome.SENT, error=problem)
    if channel.kind == ChannelKind.ALERTMANAGER:
        Channel.of(channel.organization_id).filter(pk=channel.pk).update(last_error=problem)


def _resend(channel: Channel, log: QuerySet[Message]) -> int | None:
    """Alertmanager keeps alerts only in memory, and only until they lapse. This is not logged."""
    now = queue.now()
    recent = log.filter(created_at__gt=now - REPEAT_END_SECONDS, outcome=Outcome.SENT)
    ended = [item for one in recent for item in one.items if item["status"] == "resolved"]
    # By labels, so that an end is not repeated over the alert that followed it.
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
