"""The delivery loop of alerts and of the weekly email: claim, attempt, record, back off."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from django.db import models
from django.db.models import F, QuerySet

from lowtide.accounts.mail import ServerUnavailableError
from lowtide.accounts.models import Owned
from lowtide.jobs import queue
from lowtide.sources.base import SourceError
from lowtide.units import DAY, MINUTE

ATTEMPT_SECONDS = 5 * MINUTE  # Longer than an attempt's timeouts, so only a dead worker exceeds it.


class Outcome(models.TextChoices):
    WAITING = "waiting"
    SENT = "sent"
    FAILED = "failed"  # An alert that was refused, or that waited too long.
    REFUSED = "refused"
    ABANDONED = "abandoned"
    CANCELLED = "cancelled"  # The recipient left before it could be sent.


class Outgoing(Owned):
    outcome = models.CharField(max_length=20, choices=Outcome, default=Outcome.WAITING)
    attempts = models.IntegerField(default=0)
    due_at = models.BigIntegerField()  # The time of the next attempt.
    error = models.TextField(blank=True)

    class Meta:
        abstract = True


Row = TypeVar("Row", bound=Outgoing)


def send_due(
    rows: QuerySet[Row],
    send: Callable[[Row], str | None],
    recipient: Callable[[Row], Hashable],
    refused: Outcome,
    longest_wait: int = DAY,
) -> int | None:
    """Attempts the rows in their order. Returns when to call again, if any still waits.

    `send` raises SourceError, or returns what went wrong although the message arrived. A
    recipient's later rows wait for an earlier one, so that no alert's end precedes its start.
    """
    waiting, held_until = rows.filter(outcome=Outcome.WAITING), dict[Hashable, int]()
    for one in waiting.all():
        if recipient(one) in held_until:
            continue
        row = waiting.filter(pk=one.pk)
        claim = {"attempts": F("attempts") + 1, "due_at": queue.now() + ATTEMPT_SECONDS}
        if row.filter(due_at__lte=queue.now()).update(**claim):
            try:
                problem = send(one)
            except SourceError as error:
                wait = min(queue.backoff_seconds(one.attempts), longest_wait)
                due_at = queue.now() + max(wait, error.retry_after or 0)
                outcome = Outcome.WAITING if error.retry else refused
                row.update(outcome=outcome, error=str(error), due_at=due_at)
                # Postpone the other rows too, or each would wait for the same timeout in turn.
                if error.retry and isinstance(error, ServerUnavailableError):
                    waiting.filter(due_at__lte=queue.now()).update(error=str(error), due_at=due_at)
            else:
                row.update(outcome=Outcome.SENT, error=problem or "")
        if (again := row.values_list("due_at", flat=True).first()) is not None:
            held_until[recipient(one)] = again
    return min(held_until.values(), default=None)
