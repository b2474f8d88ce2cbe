"""Create, edit and delete polled sources, and build their collectors."""

import re
from typing import Any

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import transaction
from pydantic import ValidationError

from lowtide.fleet.models import Source
from lowtide.ingest import rules, watermark
from lowtide.ingest.kinds import collector_class
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.sources.base import Access, Collector, SourceError, SourceOptions
from lowtide.units import DAY

EARLIER = " (earlier settings)"
_SUBJECT = re.compile(r"(url|query|label|cluster|measure|tenant|context)$")
_CHOSEN = ("encrypted_options", "operator", "relay_digest", "include", "exclude", "paused")


def collector_for(source: Source) -> Collector[Any]:
    if source.relayed:  # A relayed source has empty options, which mean the server's identity.
        raise SourceError("Only its relay can reach this source.", retry=False)
    collector = collector_class(source.kind)
    try:
        options = collector.options_class.model_validate(source.options)
    except (InvalidToken, ValidationError):
        raise SourceError(
            "The stored settings cannot be read, most likely because the secret key changed. Put"
            " the old key in LOWTIDE_OLD_SECRET_KEYS, or edit the source and enter them again.",
            retry=False,
        ) from None
    private = source.operator or settings.ALLOW_PRIVATE_ADDRESSES
    return collector(source.name, options, Access(source.operator, private))


@transaction.atomic
def start_collecting(
    source: Source, history_days: int | None = None, *, read_again: bool = False
) -> None:
    """Save a new or changed source, and poll it at once.

    History is backfilled for a new source, and again if the edit may bring in more data.
    """
    if source.pk:
        _change(source, history_days, read_again)
    else:
        source.history_days, source.watermark = history_days, queue.now()
        watermark.request_full_backfill(source)
        source.save()
    queue.request(source.organization_id, JobKind.COLLECT, {source.pk: queue.now()})
    queue.retry_now(
        Job.of(source.organization_id).filter(kind=JobKind.COLLECT, subject_id=source.pk)
    )


def _change(source: Source, history_days: int | None, read_again: bool) -> None:
    chosen = {name: getattr(source, name) for name in _CHOSEN}
    connection, new_rules = _connection(source), (source.include, source.exclude)
    with watermark.locked(source):
        if source.deleted:
            return
        read_again |= connection != (before := _connection(source))
        if source.newest_sample and _subject(connection) != _subject(before) and before:
            _set_samples_aside(source)
        read_again |= rules.may_admit_more(new_rules, (source.include, source.exclude))
        if history_days is not None:
            usual = collector_class(source.kind).history_seconds // DAY
            asked = usual if source.history_days is None else source.history_days
            read_again |= history_days > asked
            source.history_days = history_days
        if read_again or any(getattr(source, name) != value for name, value in chosen.items()):
            source.revision += 1
        for name, value in chosen.items():
            setattr(source, name, value)
        source.poll_after = source.backfill_after = 0
        if read_again:
            watermark.request_full_backfill(source)


def _subject(connection: SourceOptions | str | None) -> object:
    """The options that decide which data is read, leaving out credentials."""
    if isinstance(connection, SourceOptions):
        return {name: value for name, value in connection if _SUBJECT.search(name)}
    return connection


def _set_samples_aside(source: Source) -> None:
    """Leave old samples under a deleted source, so new ones win and either can be purged."""
    Source.of(source.organization_id).filter(pk=source.pk).update(
        name=(source.name + EARLIER)[:100], deleted=True, managed=False, encrypted_options=""
    )
    source.pk = source.newest_sample = None


def _connection(source: Source) -> SourceOptions | str | None:
    """The validated options, so that a form and a command with equal settings compare equal."""
    if source.relayed:
        return source.relay_digest
    try:
        return collector_class(source.kind).options_class.model_validate(source.options)
    except (InvalidToken, ValidationError):
        return None


def delete_source(source: Source) -> None:
    """Forget its credentials and stop collecting. Its workloads and their history stay."""
    source.refuse_if_managed()
    source.deleted, source.encrypted_options = True, ""
    source.save(update_fields=["deleted", "encrypted_options", "managed"])
