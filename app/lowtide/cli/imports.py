"""`lowtide imports`: lists and deletes what `lowtide import` and the upload page stored."""

import json
from dataclasses import asdict

import click

from lowtide.cli.deletion import confirm, purge_and_detect, yes_option
from lowtide.cli.stored import org_option, organization_named
from lowtide.units import InputError, plural


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@org_option
@click.pass_context
def command(context: click.Context, as_json: bool, org: str | None) -> None:
    """List the imports, the newest first: id, files, scope, workloads and period."""
    if context.invoked_subcommand:
        context.obj = org
        return
    organization = organization_named(org)
    from lowtide.imports.listing import import_item
    from lowtide.imports.models import imports_of

    items = [import_item(one) for one in imports_of(organization)]
    if as_json:
        click.echo(json.dumps({"imports": [asdict(one) for one in items]}, indent=2))
        return
    for one in items:
        period = f"{one.start} to {one.end}" if one.start else ""
        count = plural(one.workloads, "workload")
        click.echo("\t".join([str(one.id), one.name, one.scope or "-", count, period]))
    if not items:
        click.echo("Nothing has been imported.", err=True)


@command.command()
@click.argument("id", type=click.IntRange(1, 2**63 - 1))
@yes_option
@org_option
@click.pass_obj
def delete(group_org: str | None, id: int, yes: bool, org: str | None) -> None:
    """Delete an import's samples, and the workloads that it leaves empty."""
    organization = organization_named(org or group_org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.imports.models import imports_of
    from lowtide.pipeline.deletion import delete_source_and_samples, loss_of

    if not (source := imports_of(organization).filter(pk=id).first()):
        raise InputError(f"There is no import {id}. `lowtide imports` gives their ids.")
    confirm(f"Delete the import of {source}? {loss_of(source).sentence}", yes)
    delete_source_and_samples(source)
    record(organization, OPERATOR, f"Deleted the import “{source}”")
    purge_and_detect(source)
    click.echo(f"Deleted the import of {source}.", err=True)
