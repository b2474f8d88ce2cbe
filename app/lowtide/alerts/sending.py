"""A channel's job: gather what is new, then send what is waiting, in order."""

from django.db.models import F, QuerySet

from lowtide.alerts.batching import gather
from lowtide.alerts.models import Channel, Message, Outcome
from lowtide.alerts.transports import transmit
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.sources.base import SourceError
from lowtide.units import DAY, MINUTE

GIVE_UP_SECONDS = DAY  # By then it is no alert, and the pages and the weekly email have it.
ATTEMPT_SECONDS = 5 * MINUTE  # Longer than one attempt's timeouts. After it, the worker has died.


def send_alerts(channel: Channel) -> None:
    gather_at = gather(channel)
    waiting = Message.of(channel.organization_id).filter(channel=channel, outcome=Outcome.WAITING)
    waiting.filter(created_at__lte=queue.now() - GIVE_UP_SECONDS).update(outcome=Outcome.FAILED)
    # A recipient's later messages wait for an earlier one, so that no end precedes its start.
    held_until: dict[str, int] = {}
    for message in waiting.select_related("organization").order_by("pk"):
        row = waiting.filter(pk=message.pk)
        if message.recipient not in held_until:
            _attempt(channel, message, row)
            if due_at := row.values_list("due_at", flat=True).first():
                held_until[message.recipient] = due_at
    if again := min(filter(None, [gather_at, *held_until.values()]), default=None):
        queue.request(channel.organization_id, JobKind.ALERT, {channel.pk: again})


def _attempt(channel: Channel, message: Message, row: QuerySet[Message]) -> None:
    claim = {"attempts": F("attempts") + 1, "due_at": queue.now() + ATTEMPT_SECONDS}
    if not row.filter(due_at__lte=queue.now()).update(**claim):
        return
    try:
        transmit(channel, message)
    except SourceError as error:
        wait = max(queue.backoff_seconds(message.attempts), error.retry_after or 0)
        # Whoever sent a test is waiting for its result.
        outcome = Outcome.WAITING if error.retry and message.items else Outcome.FAILED
        row.update(outcome=outcome, error=str(error), due_at=queue.now() + wait)
    else:
        row.update(outcome=Outcome.SENT, error="")
