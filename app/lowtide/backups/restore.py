"""Puts a backup in place of the database: all of it, or nothing."""

import gzip
import json
import secrets
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import IO, Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.apps.registry import Apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

from lowtide.accounts.encryption import decrypt
from lowtide.backups.layout import LEFT_OUT, ROWS_AT_ONCE, VERSION, tables
from lowtide.units import InputError

_DAMAGED = "This is not a whole Lowtide backup. Nothing was changed."


def restore_backup(file: IO[bytes], *, check_key: bool = True) -> int:
    """Load a backup into the schema that made it, then migrate. Returns the number of rows."""
    if file.seekable():  # Check the gzip first, so that a damaged file fails quickly.
        start = file.tell()
        deque(_lines(file, parse=len), maxlen=0)
        file.seek(start)
    lines = _lines(file)
    header: Any = next(lines, None)
    migrations = _checked_migrations(header)
    if check_key:
        _check_key(header["key_check"])
    # SQLite can alter tables in a transaction only if foreign keys were turned off before it.
    with connection.constraint_checks_disabled(), transaction.atomic():
        models = tables(_make_empty_tables(migrations))
        try:
            count = _load(lines, models)
        finally:  # Only the checksum at the end tells a damaged file from a row that does not fit.
            deque(lines, maxlen=0)
        connection.check_constraints()
        _execute(connection.ops.sequence_reset_sql(no_style(), list(models.values())))
    call_command("migrate", verbosity=0, skip_checks=True)
    _execute(["ANALYZE"])
    return count


def _lines(file: IO[bytes], parse: Callable[[bytes], Any] = json.loads) -> Iterator[Any]:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as zipped:
            yield from map(parse, zipped)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise InputError(_DAMAGED) from error


def _checked_migrations(header: Any) -> list[tuple[str, str]]:
    if not isinstance(header, dict) or "lowtide_backup" not in header:
        raise InputError(_DAMAGED)
    migrations = [(app, name) for app, name in header.get("migrations", [])]
    known = MigrationLoader(None).disk_migrations
    is_readable = header["lowtide_backup"] in range(1, VERSION + 1)
    if not (is_readable and all(one in known for one in migrations)):
        raise InputError("A newer Lowtide made this backup. Upgrade this one first.")
    return migrations


def _check_key(key_check: str) -> None:
    try:
        decrypt(key_check)
    except InvalidToken:
        raise InputError(
            "The backup was made under another secret key, which its credentials and links need."
            " Put it in LOWTIDE_OLD_SECRET_KEYS; the embedded default keeps it in the file"
            " secret-key of its data folder. If it is lost, pass --without-key."
        ) from None


def _make_empty_tables(migrations: list[tuple[str, str]]) -> Apps:
    ours = [*_table_names(apps), MigrationRecorder.Migration._meta.db_table]
    cascade = " CASCADE" if connection.vendor == "postgresql" else ""
    _execute([f"DROP TABLE IF EXISTS {connection.ops.quote_name(name)}{cascade}" for name in ours])
    then: Apps = MigrationExecutor(connection).migrate(migrations).apps
    # The backup holds any rows that migrations make.
    _execute(connection.ops.sql_flush(no_style(), _table_names(then)))
    return then


def _table_names(registry: Apps) -> list[str]:
    return [model._meta.db_table for model in tables(registry).values()]


def _load(lines: Iterator[Any], models: dict[str, type[Model]]) -> int:
    read = loaded = 0
    heading: dict[str, Any] = {}
    for are_rows, group in groupby(lines, lambda line: isinstance(line, list)):
        if not are_rows:
            *_, heading = group
            continue
        while rows := list(islice(group, ROWS_AT_ONCE)):
            read += len(rows)
            if heading["table"] in LEFT_OUT:
                continue
            for position in map(heading["columns"].index, heading.get("encrypted", [])):
                for row in rows:
                    row[position] = _decrypted_or_new(row[position])
            _insert(models[heading["table"]], heading["columns"], rows)
            loaded += len(rows)
    if heading.get("rows") != read:
        raise InputError(_DAMAGED)
    return loaded


def _decrypted_or_new(encrypted: str) -> str:
    """Without the key, a shared or unsubscribe link gets a new address."""
    try:
        return decrypt(encrypted)
    except InvalidToken:
        return secrets.token_urlsafe(24)


def _insert(model: type[Model], columns: list[str], rows: list[list[Any]]) -> None:
    """Insert with raw SQL, since the ORM would stamp each row with today's date."""
    by_name = {field.attname: field for field in model._meta.local_concrete_fields}
    fields = [by_name[name] for name in columns]
    values = [
        [
            field.get_db_prep_save(field.to_python(value), connection)
            for field, value in zip(fields, row, strict=True)
        ]
        for row in rows
    ]
    quote, table = connection.ops.quote_name, model._meta.db_table
    names, marks = ", ".join(quote(str(one.column)) for one in fields), ["%s"] * len(fields)
    try:
        with connection.cursor() as cursor:
            statement = f"INSERT INTO {quote(table)} ({names}) VALUES ({', '.join(marks)})"
            cursor.executemany(statement, values)
    except DataError as error:  # SQLite takes any length, and NULs.
        raise InputError(f"A row of {table} does not fit ({error}). Nothing was changed.") from None


def _execute(statements: list[str]) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
