"""Saving and deleting a channel, without leaving a page open where it used to point."""

from contextlib import suppress

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.alerts.models import Channel, ChannelKind, Message, Notice
from lowtide.alerts.outbox import post_items, retry_waiting
from lowtide.alerts.paging import firing
from lowtide.alerts.wording import as_resolved
from lowtide.delivery import Outcome


def channels_of(organization: Organization | int) -> QuerySet[Channel]:
    """`Channel.of` also has deleted pagers that are still sending their last resolutions."""
    return Channel.of(organization).filter(deleted=False)


@transaction.atomic
def save_channel(channel: Channel) -> None:
    old = _locked(channel)
    if old and old.is_pager and _has_moved(old, channel):
        _resolve_all(old, "The channel was pointed elsewhere.")
    channel.save()
    retry_waiting(channel)


@transaction.atomic
def delete_channel(channel: Channel) -> None:
    old = _locked(channel)
    if old and old.is_pager:
        _resolve_all(old, "The channel was deleted.")
    channel.delete()


def _locked(channel: Channel) -> Channel | None:
    rows = Channel.of(channel.organization_id).filter(pk=channel.pk)
    return rows.select_for_update(no_key=True).first()


def _has_moved(old: Channel, new: Channel) -> bool:
    with suppress(InvalidToken):  # The old values cannot be decrypted, and are being re-entered.
        if old.kind == ChannelKind.PAGERDUTY:
            return (old.url, old.secret) != (new.url, new.secret)
        return not old.shares_alertmanager(new)
    return False


def _resolve_all(old: Channel, reason: str) -> None:
    """A hidden copy of the channel sends the resolutions, with the usual retries."""
    organization_id = old.organization_id
    waiting = Message.of(organization_id).filter(channel=old, outcome=Outcome.WAITING)
    ends = [item for one in waiting for item in one.items if item["status"] == "resolved"]
    ends += [
        one if one["status"] == "resolved" else as_resolved(one, reason) for one in firing(old)
    ]
    waiting.update(outcome=Outcome.FAILED, error=reason)
    Notice.of(organization_id).filter(channel=old).update(told=False, identity=None)
    if ends:
        old.pk, old.deleted, old.managed, old.references = None, True, False, None
        old.save(force_insert=True)
        post_items(old, ends)
        retry_waiting(old)
