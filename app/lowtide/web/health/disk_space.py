"""Whether there is room to write, found without taking a lock that writers need."""

import errno
import os
from pathlib import Path
from tempfile import TemporaryFile

from django.conf import settings
from django.db import ProgrammingError, connection, transaction

from lowtide.units import MIB

ROOM_BYTES = MIB // 4  # The size of an ordinary push.


def check_disk_space() -> None:
    """Raise the error that a write would raise if the disk is full."""
    if connection.vendor == "postgresql":
        _write_in_data_folder(0)
        _write_in_postgresql()
        return
    database = Path(connection.settings_dict["NAME"])
    _write_in_data_folder(max(one.stat().st_size for one in (database, _log_of(database))))
    most, used, free, size = map(
        _pragma, ("max_page_count", "page_count", "freelist_count", "page_size")
    )
    if (most - used + free) * size < ROOM_BYTES:
        raise OSError(errno.EFBIG, "The database is at its max_page_count")


def _log_of(database: Path) -> Path:
    log = Path(f"{database}-wal")
    return log if log.exists() else database


def _write_in_data_folder(offset: int) -> None:
    """Write at an offset of the database's size, to hit any file size limit. The file is sparse."""
    with TemporaryFile(dir=settings.DATA_DIR) as file:
        file.seek(offset)
        file.write(os.urandom(ROOM_BYTES))


def _write_in_postgresql() -> None:
    """A temporary table takes its pages from the disk at once, and leaves nothing to vacuum."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("CREATE TEMP TABLE IF NOT EXISTS room (n int) ON COMMIT DELETE ROWS")
            cursor.execute("INSERT INTO room SELECT generate_series(1, 2000)")
    except ProgrammingError:  # The role may not make one, which is no outage.
        return


def _pragma(name: str) -> int:
    with connection.cursor() as cursor:
        return int(cursor.execute(f"PRAGMA {name}").fetchone()[0])
