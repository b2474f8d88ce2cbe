"""Recognises a locked, full or unreachable database, as opposed to a bug, and explains it."""

import errno
import sqlite3
from typing import Any

from django import db
from django.db.backends.signals import connection_created

LOCKED = "The database is locked by another writer. Try again in a moment."
FULL = "The disk is full, or refuses writes. Free some space on the server, then try again."
READ_ONLY = "The database is read-only. Try again once it takes writes."
AWAY = "The database cannot be reached. Try again in a moment."

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BY_SQLITE_MESSAGE = {  # SQLite's OperationalError also covers a mistake in a query.
    "is locked": LOCKED,
    "disk is full": FULL,
    "disk I/O error": FULL,  # As under a quota or a limit on a file's size.
    "readonly database": READ_ONLY,
    "unable to open database": AWAY,
}
_BY_SQLSTATE = {  # PostgreSQL's codes, or their classes. The first that fits counts.
    "55P03": LOCKED,
    "40": LOCKED,  # A deadlock.
    "57014": LOCKED,  # The operator's statement_timeout.
    "53100": FULL,
    "25006": READ_ONLY,
    **dict.fromkeys(("08", "53", "57", "58"), AWAY),
}


def outage(error: BaseException | None) -> str | None:
    """A sentence for the user, or None if the error is no outage."""
    reason = None
    while error:  # A failed write can fail its rollback too. The first error says why.
        reason = _reason(error) or reason
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return reason


def _reason(error: BaseException) -> str | None:
    if isinstance(error, OSError):
        return FULL if error.errno in _NO_ROOM else None
    if not isinstance(error, db.Error | sqlite3.Error):
        return None
    if state := getattr(error.__cause__, "sqlstate", None):
        return next((said for code, said in _BY_SQLSTATE.items() if state.startswith(code)), None)
    reason = next((said for text, said in _BY_SQLITE_MESSAGE.items() if text in str(error)), None)
    if reason or isinstance(error.__cause__, sqlite3.Error):
        return reason
    return AWAY if isinstance(error, db.OperationalError | db.InterfaceError) else None


def limit_lock_waits(seconds: float) -> None:
    """Set a lock timeout on this process's connections. PostgreSQL has none by default."""

    def limit(connection: Any, **_: Any) -> None:
        setting = "PRAGMA busy_timeout" if connection.vendor == "sqlite" else "SET lock_timeout"
        with connection.wrap_database_errors:
            connection.connection.execute(f"{setting} = {int(seconds * 1000)}")

    connection_created.disconnect(dispatch_uid=__name__)
    connection_created.connect(limit, weak=False, dispatch_uid=__name__)
    if db.connection.connection:
        limit(db.connection)
