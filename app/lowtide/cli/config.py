"""`lowtide config`: an organization's set-up as one YAML file."""

import json
from pathlib import Path
from typing import BinaryIO

import click

from lowtide.cli.stored import ensure_organization, org_option, organization_named, start


@click.group()
def command() -> None:
    """Keep sources, channels and settings in a YAML file."""


@command.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@org_option
@click.option("--create-org", is_flag=True, help="Make the organization if there is none so named.")
def apply(file: BinaryIO, dry_run: bool, org: str | None, create_org: bool) -> None:
    """Make the set-up match FILE, or - for standard input. A mistake changes nothing."""
    start()
    from django.db import transaction

    from lowtide.configuration.document import MAX_FILE_BYTES, Document
    from lowtide.configuration.file import apply
    from lowtide.configuration.plan import summary

    document = Document(Path(getattr(file, "name", "-")), file.read(MAX_FILE_BYTES + 1))
    with transaction.atomic():
        is_new = bool(org and create_org and ensure_organization(org))
        steps = apply(organization_named(org), document, dry_run=dry_run)
        transaction.set_rollback(dry_run)
    for line in [f"+ organization {org}"] * is_new + steps:
        click.echo(line)
    if not steps:
        click.echo("No changes.")
    elif dry_run:
        click.echo(f"Plan: {summary(steps)}. This was a dry run.")
    else:
        click.echo(f"Applied: {summary(steps)}.")


@command.command()
@org_option
def export(org: str | None) -> None:
    """Print the set-up as YAML, with a reference in place of each secret."""
    organization = organization_named(org)
    from lowtide.configuration.file import export

    click.echo(export(organization), nl=False)


@command.command()
def schema() -> None:
    """Print the file's JSON schema, for an editor or a check in CI."""
    start()
    from lowtide.configuration.file import schema

    click.echo(json.dumps(schema(), indent=1, ensure_ascii=False))
