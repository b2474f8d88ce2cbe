"""Making a call with chosen ids, and seeing what it did."""

import re
from string import Formatter
from urllib.parse import urlsplit

from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.db.models import F

from lowtide.accounts.models import Organization, Owned
from tests.isolation.calls import Upload
from tests.support.populated import owned_models

_PLACE = re.compile(r"\{(\w+)\}")


def places(call):
    """The name of each id in the call, in order."""
    return _PLACE.findall(call.path) + _PLACE.findall(repr(call.body))


def places_in_path(call):
    return sum(bool(name) for _, name, _, _ in Formatter().parse(urlsplit(call.path).path))


class Visit:
    """`ids` has a value for each of the call's places. Whatever it writes is undone."""

    def __init__(self, client, root, call, ids, watched=None):
        self._ids, self.wrote, self.logged = iter(ids), False, False
        self.url = root + self._fill(call.path)
        self.touched = []
        cache.clear()  # Or the walk would run into the rate limits.
        before = watched and watched.rows
        with transaction.atomic(), connection.execute_wrapper(self._note_writes):
            self.response = self._send(client, call.method, self._fill(call.body))
            if (self.wrote or self.logged) and watched:
                now = rows_of(watched.organization)
                self.touched = [name for name in now if now[name] != before[name]] + crossings()
            transaction.set_rollback(True)
        self.status = self.response.status_code
        flashed = [str(one) for one in getattr(self.response.wsgi_request, "_messages", ())]
        client.cookies.pop("messages", None)
        self.content = self.response.getvalue()
        self.text = f"{self.content.decode(errors='replace')} {self.response.headers} {flashed}"

    def _send(self, client, method, body):
        if self.url.startswith("/api/") and method != "GET":
            return getattr(client, method.lower())(self.url, body, "application/json")
        return getattr(client, method.lower())(self.url, body)

    def _note_writes(self, execute, sql, *rest):
        start = sql.lstrip()[:60]
        if start.startswith(("INSERT", "UPDATE", "DELETE")) and "used_at" not in start:
            is_entry = "accounts_auditentry" in start
            self.logged |= is_entry
            self.wrote |= not is_entry
        return execute(sql, *rest)

    def _fill(self, value):
        match value:
            case Upload():
                return SimpleUploadedFile("upload.csv", value)
            case str():
                return _PLACE.sub(lambda _: str(next(self._ids)), value)
            case list():
                return [self._fill(one) for one in value]
            case dict():
                return {name: self._fill(one) for name, one in value.items()}
        return value


def rows_of(organization):
    tables = {model.__name__: model.of(organization) for model in owned_models()}
    tables["Organization"] = Organization.objects.filter(pk=organization.pk)
    return {name: list(rows.order_by("pk").values_list()) for name, rows in tables.items()}


def crossings():
    """The fields by which some row refers to another organization's."""
    return [
        str(field)
        for model in owned_models()
        for field in model._meta.fields
        if field.related_model and issubclass(field.related_model, Owned)
        if model.unscoped.filter(**{f"{field.name}__isnull": False})
        .exclude(**{f"{field.name}__organization": F("organization")})
        .exists()
    ]
