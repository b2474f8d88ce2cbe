"""What people decide about advice. A decision belongs to the advice that was on the screen."""

from typing import NamedTuple

from django.db import transaction

from lowtide.analysis.advice.model import Action
from lowtide.jobs import queue
from lowtide.reclaim.models import Decision, StoredAdvice
from lowtide.units import InputError


class AdviceIdentity(NamedTuple):
    """What tells one piece of advice from another."""

    action: str
    reserved_bytes: int
    advised_sizes: str  # The request, the limit and, where it is to change, the heap.

    @classmethod
    def of(cls, row: StoredAdvice) -> "AdviceIdentity":
        return cls(row.action, row.reserved_bytes, row.advised_sizes)

    @property
    def token(self) -> str:
        return " ".join(map(str, self))

    @property
    def outline(self) -> tuple[str, int, int]:
        """The part of the identity that survives a drift in sizes.

        Adding a heap change alters it.
        """
        return self.action, self.reserved_bytes, len(self.advised_sizes.split())


def stands(decision: str, decided: AdviceIdentity, today: AdviceIdentity) -> bool:
    """Whether a decision still applies.

    Only a snoozed or declined cut survives a drift in sizes.
    """
    may_drift = decision != Decision.ACCEPTED and today.action == Action.CUT
    return decided.outline == today.outline if may_drift else decided == today


def open_ticket(row: StoredAdvice) -> str:
    """A ticket lasts while the same thing is to be done, whatever is decided about it."""
    is_same = (row.decided_action, row.decided_reserved_bytes) == AdviceIdentity.of(row)[:2]
    return row.ticket if is_same else ""


@transaction.atomic
def decide(
    stored: StoredAdvice,
    seen: str,
    decision: Decision | None,
    decider: str,
    *,
    ticket: str | None = None,
    reason: str = "",
    snoozed_until: int | None = None,
) -> None:
    """Record a decision, or clear it with None.

    `seen` is the token of the advice that was shown.
    """
    rows = StoredAdvice.of(stored.organization_id).filter(pk=stored.pk)
    row = rows.select_for_update().get()
    if AdviceIdentity.of(row).token != seen:
        raise InputError(f"The advice has changed since that page was drawn: {row.advice.summary}")
    rows.update(
        decision=decision or "",
        decided_action=row.action,
        decided_reserved_bytes=row.reserved_bytes,
        decided_sizes=row.advised_sizes,
        decided_at=queue.now(),
        decider=decider,
        ticket=open_ticket(row) if ticket is None else ticket,
        reason=reason,
        snoozed_until=snoozed_until,
    )
