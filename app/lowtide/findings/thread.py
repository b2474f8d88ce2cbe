"""A finding's thread. Its response, note and responder always follow from the entries."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from lowtide.analysis.finding import Severity
from lowtide.findings.models import Action, Finding, Response, ThreadEntry
from lowtide.jobs import queue
from lowtide.units import DAY, InputError

_STATE = ("response", "snoozed_until", "note", "responder")


class Author(NamedTuple):
    name: str
    key: str  # Names can repeat, and a token can be named like a person.

    @classmethod
    def user(cls, pk: int, email: str) -> "Author":
        return cls(email, f"user {pk}")

    @classmethod
    def token(cls, pk: int, name: str) -> "Author":
        return cls(name, f"token {pk}")


@transaction.atomic
def add_entry(finding: Finding, author: Author, action: Action, text: str, days: int = 7) -> None:
    """`days` is how long a snooze lasts."""
    _lock(finding)
    text = text.strip()
    if action is Action.CLEARED and not finding.response:
        action = Action.COMMENTED
    if action is Action.COMMENTED and not text:
        return
    last = _entries(finding).last()
    # A double click, or a script that says the same on every run, makes one entry.
    is_repeat = last and (last.author_key, last.action, last.text) == (author.key, action, text)
    now = queue.now()
    ThreadEntry(
        pk=last.pk if last and is_repeat else None,
        organization_id=finding.organization_id,
        finding=finding,
        at=now,
        author=author.name,
        author_key=author.key,
        action=action,
        snoozed_until=now + days * DAY if action is Action.SNOOZED else None,
        severity=finding.severity,
        text=text,
    ).save()
    _update_state(finding)


@transaction.atomic
def edit_entry(entry: ThreadEntry, text: str) -> None:
    _lock(entry.finding)
    text = text.strip()
    if entry.action == Action.COMMENTED and not text:
        raise InputError("A comment cannot be empty. Remove it instead.")
    _entries(entry.finding).filter(pk=entry.pk).exclude(text=text).update(text=text, edited=True)
    _update_state(entry.finding)


@transaction.atomic
def remove_entry(entry: ThreadEntry) -> None:
    """Remove an entry. If it was the latest response, the previous response applies again."""
    _lock(entry.finding)
    _entries(entry.finding).filter(pk=entry.pk).delete()
    _update_state(entry.finding)
    end_snooze_if_urgent(entry.finding)


@transaction.atomic
def take_back_note(finding: Finding, author: Author) -> None:
    """Takes the text out of the author's latest entry that has any."""
    if entry := _entries(finding).filter(author_key=author.key).exclude(text="").last():
        entry.finding = finding
        if entry.action == Action.COMMENTED:
            remove_entry(entry)
        else:
            edit_entry(entry, "")


@transaction.atomic
def end_snooze_if_urgent(finding: Finding) -> None:
    """Reopen a snoozed finding that has turned urgent, unless it was urgent when snoozed."""
    _lock(finding)
    if not (finding.snoozed and finding.open and finding.severity == Severity.URGENT):
        return
    snooze = _entries(finding).filter(action=Action.SNOOZED).last()
    if snooze and snooze.severity != Severity.URGENT:
        ThreadEntry(
            organization_id=finding.organization_id,
            finding=finding,
            at=queue.now(),
            author="Lowtide",
            action=Action.REOPENED,
            severity=finding.severity,
            text=f"It turned urgent while snoozed. {finding.sentence}",
        ).save()
        _update_state(finding)


def _entries(finding: Finding) -> QuerySet[ThreadEntry]:
    return ThreadEntry.of(finding.organization_id).filter(finding=finding)


def _lock(finding: Finding) -> None:
    locked = Finding.of(finding.organization_id).select_for_update(no_key=True)
    finding.refresh_from_db(fields=[*_STATE, "severity", "open", "sentence"], from_queryset=locked)


def _update_state(finding: Finding) -> None:
    finding.response, finding.snoozed_until, finding.note, finding.responder = "", None, "", ""
    for entry in _entries(finding):
        if entry.action != Action.COMMENTED:
            finding.response = entry.action if entry.action in Response.values else ""
            finding.snoozed_until = entry.snoozed_until
        if entry.action != Action.REOPENED:
            finding.note, finding.responder = entry.text or finding.note, entry.author
    finding.save(update_fields=_STATE)
