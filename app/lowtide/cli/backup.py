"""`lowtide backup`: the whole database in one file."""

import os
import sys
import tempfile
from pathlib import Path

import click

from lowtide.cli.stored import start
from lowtide.units import InputError, plural


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def command(file: Path) -> None:
    """Write every organization's data to FILE, or with - to stdout. Lowtide can keep running."""
    start()
    from django.conf import settings

    from lowtide.accounts.models import Organization
    from lowtide.backups.dump import write_backup

    if not Organization.objects.exists():
        where = f"in {settings.DATA_DIR}" if settings.EMBEDDED else "at DATABASE_URL"
        raise InputError(f"There is nothing to back up {where}.")
    count = write_backup(sys.stdout.buffer) if str(file) == "-" else _write_whole(file)
    key_file = settings.DATA_DIR / "secret-key"
    is_local = key_file.exists() and key_file.read_text() == settings.SECRET_KEY
    key = key_file if is_local else "LOWTIDE_SECRET_KEY"
    click.echo(
        f"Saved {plural(count, 'row')}. A restore also needs {key}: keep it apart.", err=True
    )


def _write_whole(file: Path) -> int:
    """Write the backup atomically and with mode 0600, so a failure keeps the previous one."""
    from lowtide.backups.dump import write_backup

    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.touch(0o600)
            with draft.open("wb") as output:
                count = write_backup(output)
                output.flush()
                os.fsync(output.fileno())
            draft.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    return count
