"""`lowtide import`: stores exported files."""

from pathlib import Path

import click

from lowtide.cli.deletion import confirm, purge_and_detect, yes_option
from lowtide.cli.file_options import file_options, print_notes
from lowtide.cli.stored import detect_all, org_option, organization_named
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.read import merge, read_file
from lowtide.units import iso, plural


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@file_options
@click.option("--scope", default="", help="A cluster or environment, for files that name none.")
@click.option(
    "--replace", type=int, metavar="ID", help="An import that this one takes the place of."
)
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
@yes_option
@org_option
def command(
    files: tuple[Path, ...],
    options: FileOptions,
    scope: str,
    replace: int | None,
    dry_run: bool,
    yes: bool,
    org: str | None,
) -> None:
    """Store exported files, detect, then return. If any file is bad, nothing is stored."""
    readings = [read_file(file, options) for file in files]
    histories = merge(readings)
    print_notes(readings)
    organization = organization_named(org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.imports.apply import store_import
    from lowtide.imports.plan import period_of, plan_import

    # A path may hold what is not text, and a pipe's says nothing of what came through it.
    paths = [
        str(file.absolute().parent).encode(errors="backslashreplace").decode() + "/" + one.name
        if file.is_file()
        else one.name
        for file, one in zip(files, readings, strict=True)
    ]
    digests = {path: one.digest for path, one in zip(paths, readings, strict=True)}
    plan = plan_import(organization, digests, options, histories, scope=scope, replace=replace)
    for note in plan.notes:
        click.echo(note, err=True)
    if dry_run:
        for one in plan.histories:
            title = " / ".join(filter(None, (one.key.place, one.key.title)))
            click.echo("\t".join([title, *map(iso, period_of(one)), plan.effect_on(one.key)]))
        return
    if plan.lost:
        confirm("Delete the workloads that these files lack?", yes)
    source, ids = store_import(plan, OPERATOR)
    record(organization, OPERATOR, f"Imported “{source}”")
    for replaced in plan.replaces:
        purge_and_detect(replaced)
    detect_all(organization, ids)
    count = plural(len(ids), "workload")
    click.echo(f"Imported {count}, as import {source.pk}. See `lowtide findings`.", err=True)
