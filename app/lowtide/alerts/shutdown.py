"""Resolves an organization's pages just before it is deleted, since no job can do so after."""

from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from lowtide.accounts.models import Organization
from lowtide.alerts.channels import channels_of, delete_channel
from lowtide.alerts.models import PAGER_KINDS, Channel, Message
from lowtide.alerts.transports import post_to_pager
from lowtide.delivery import Outcome
from lowtide.sources.base import SourceError

SEND_SECONDS = 20  # With one last attempt's timeout, this stays under a proxy's 60 seconds.
MOST_THREADS = 16


def close_pagers(organization: Organization) -> list[tuple[Channel, int]]:
    """Delete the pagers and try each resolution once. Returns each pager's count of failures."""
    for channel in channels_of(organization).filter(kind__in=PAGER_KINDS):
        delete_channel(channel)
    queued: dict[Channel, list[Message]] = {}
    waiting = Message.of(organization).filter(channel__deleted=True, outcome=Outcome.WAITING)
    for message in waiting.select_related("channel").order_by("pk"):
        queued.setdefault(message.channel, []).append(message)
    deadline = monotonic() + SEND_SECONDS
    with ThreadPoolExecutor(MOST_THREADS) as pool:  # So that a dead receiver holds up no other.
        counts = pool.map(lambda channel: _send(channel, queued[channel], deadline), queued)
    return [(channel, count) for channel, count in zip(queued, counts, strict=True) if count]


def _send(channel: Channel, messages: list[Message], deadline: float) -> int:
    """Returns how many pages are left open."""
    left = sum(len(message.items) for message in messages)
    for message in messages:
        if monotonic() >= deadline:
            break
        try:
            post_to_pager(channel, message.items)
            left -= len(message.items)
        except SourceError as error:
            if error.retry:  # The receiver is at fault, so the other messages would fail too.
                break
    return left
