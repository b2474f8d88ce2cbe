"""Writes the tables as of one moment, while Lowtide keeps running."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from django.apps import apps
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from lowtide.accounts.encryption import encrypt
from lowtide.backups.layout import ENCRYPTED, LEFT_OUT, ROWS_AT_ONCE, VERSION, tables
from lowtide.units import InputError


def write_backup(file: IO[bytes]) -> int:
    """Returns the number of rows."""
    # The samples are compressed already, so the quickest level does nearly as well as the best.
    with gzip.GzipFile("", "wb", 1, file) as zipped, _snapshot():

        def write(line: Any) -> None:
            zipped.write(json.dumps(line, separators=(",", ":"), default=_text).encode() + b"\n")

        write({"lowtide_backup": VERSION, "migrations": _migrations(), "key_check": encrypt("")})
        count = 0
        for label, model in tables(apps).items():
            if label in LEFT_OUT:
                continue
            columns = [field.attname for field in model._meta.local_concrete_fields]
            secret = ENCRYPTED.get(label, [])
            write({"table": label, "columns": columns, "encrypted": secret})
            for row in model._base_manager.order_by().values_list(*columns).iterator(ROWS_AT_ONCE):
                cells = zip(columns, row, strict=True)
                write([encrypt(value) if name in secret else value for name, value in cells])
                count += 1
        write({"rows": count})
    return count


def _migrations() -> list[tuple[str, str]]:
    loader = MigrationLoader(connection)
    leaves: list[tuple[str, str]] = loader.graph.leaf_nodes()
    newest = dict(leaves)
    if any(name > newest.get(app, name) for app, name in loader.applied_migrations):
        raise InputError("A newer Lowtide has upgraded this database. Back it up with that one.")
    return leaves


@contextmanager
def _snapshot() -> Iterator[None]:
    """One read transaction that does not block writers."""
    if connection.vendor == "postgresql":
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield
        return
    connection.cursor().execute("BEGIN DEFERRED")  # `atomic` would take the one write lock.
    try:
        yield
    finally:
        connection.rollback()


def _text(value: object) -> str:
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
