"""Puts each request that changed an organization in its audit log, whichever view served it.

A change is an API call that succeeds, or a form that redirects with no complaint. A view that
does otherwise says so, with `describe` or `unchanged`. Nothing of a request's body or query is
kept: only its path, and the name of the row that it touched.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.contrib import messages
from django.db.models import Model
from django.db.models.signals import post_save, pre_delete
from django.http import HttpRequest, HttpResponse

from lowtide.accounts import audit
from lowtide.accounts.models import Owned
from lowtide.web.middleware.audit_wording import wording

Handler = Callable[[HttpRequest], HttpResponse]


@dataclass
class _Change:
    made: bool | None = None  # Set by `describe` or `unchanged`.
    subject: str = ""
    text: str = ""


_change: ContextVar[_Change | None] = ContextVar("change", default=None)


def describe(text: str = "") -> None:
    """Record that the view changed something, optionally with its own text for the audit log."""
    if change := _change.get():
        change.text, change.made = text, True


def unchanged() -> None:
    """Record that the view succeeded without changing anything."""
    if change := _change.get():
        change.made = False


def _note_subject(instance: Model, **_: Any) -> None:
    if (change := _change.get()) and not change.subject:
        change.subject = str(instance)[:200]


# Only for rows that have a name: a listener makes Django load each row that it deletes.
for model in apps.get_models():
    if issubclass(model, Owned) and model.__str__ is not Model.__str__:
        post_save.connect(_note_subject, model)
        pre_delete.connect(_note_subject, model)


def audit_changes(get_response: Handler) -> Handler:
    """Middleware that writes the audit entry and sets `request.changed`."""

    def respond(request: Any) -> HttpResponse:
        if request.method in ("GET", "HEAD", "OPTIONS"):
            return get_response(request)
        earlier_messages = len(_flashed(request))
        before = _change.set(change := _Change())
        try:
            response = get_response(request)
        finally:
            _change.reset(before)
        if change.made is None and response.status_code in (302, 303):
            said = _flashed(request)[earlier_messages:]
            change.made = all(one.level == messages.SUCCESS for one in said)
        elif change.made is None:
            change.made = request.path_info.startswith("/api/")
        request.changed = change.made and response.status_code < 400
        if request.changed:
            _record(request, change)
        return response

    return respond


def _flashed(request: HttpRequest) -> list[Any]:
    """Read the flash messages without consuming them."""
    storage: Any = messages.get_messages(request)
    flashed, storage.used = list(storage), False
    return flashed


def _record(request: Any, change: _Change) -> None:
    """The actor is the token in `request.auth` for the API, and the signed-in user for pages."""
    if not (text := change.text or wording(request, change.subject)):
        return
    if token := getattr(request, "auth", None):
        actor = f"The token “{token}”"
        audit.record(token.organization, actor, text, request, path=request.path, fold=True)
    elif (organization := getattr(request, "organization", None)) and organization.pk:
        audit.record(organization, request.user.email, text, request, path=request.path)
