"""Adds messages to a channel's log, from where its job sends them."""

from lowtide.alerts.models import Channel, ChannelKind, Message
from lowtide.alerts.wording import AlertItem, title_of
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind

MAX_ITEMS = 500  # Keeps a request's body to a few hundred kilobytes.


def post_items(channel: Channel, items: list[AlertItem]) -> None:
    """Queue messages. PagerDuty takes one event a request, so each gets its own message."""
    for some in batches(items, 1 if channel.kind == ChannelKind.PAGERDUTY else MAX_ITEMS):
        post(channel, title_of(some), some)


def batches(items: list[AlertItem], size: int = MAX_ITEMS) -> list[list[AlertItem]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def post(channel: Channel, title: str, items: list[AlertItem]) -> list[Message]:
    now = queue.now()
    return [
        Message.unscoped.create(
            organization_id=channel.organization_id,
            channel=channel,
            recipient=recipient,
            title=title,
            items=items,
            created_at=now,
            due_at=now,
        )
        for recipient in (channel.recipients if channel.kind == ChannelKind.EMAIL else [""])
    ]


def retry_waiting(channel: Channel) -> None:
    """Try what is waiting now, as after its address was fixed."""
    now, organization_id = queue.now(), channel.organization_id
    Message.of(organization_id).filter(channel=channel, due_at__gt=now).update(due_at=now)
    queue.request(organization_id, JobKind.ALERT, {channel.pk: now})
