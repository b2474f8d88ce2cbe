"""`lowtide restore`: a backup becomes the database, on SQLite or PostgreSQL alike."""

from typing import IO

import click

from lowtide.cli.stored import sole_use_of_data_folder, start
from lowtide.units import InputError, plural


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Discard what the database holds now.")
@click.option("--without-key", is_flag=True, help="The secret key is lost: go on without it.")
def command(file: IO[bytes], replace: bool, without_key: bool) -> None:
    """Load a backup from FILE, or with - from stdin. Stop Lowtide first."""
    if replace:
        lock = sole_use_of_data_folder("restoring a backup", "Stop it before you restore.")
        click.get_current_context().with_resource(lock)
    start()
    from lowtide.accounts.models import Organization
    from lowtide.backups.restore import restore_backup

    if not replace and (held := Organization.objects.count()):
        raise InputError(
            f"The database holds {plural(held, 'organization')}. Pass --replace to discard that."
        )
    count = restore_backup(file, check_key=not without_key)
    click.echo(f"Restored {plural(count, 'row')}. Everyone must sign in again.", err=True)
    if without_key:
        click.echo("Edit each source and alert channel to enter its secrets again.", err=True)
        click.echo("Shared links and unsubscribe links may have new addresses.", err=True)
