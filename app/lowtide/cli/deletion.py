"""What the deleting commands share. Each says what will be deleted, and asks first."""

import sys
from typing import TYPE_CHECKING

import click

from lowtide.cli.stored import detect_all, org_option, organization_named
from lowtide.units import InputError

if TYPE_CHECKING:
    from lowtide.fleet.models import Source

yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


@click.command()
@click.argument("name")
@click.option("--samples", is_flag=True, help="Delete its samples too.")
@click.option("--samples-only", is_flag=True, help="Delete its samples, and keep the source.")
@yes_option
@org_option
def delete_source(name: str, samples: bool, samples_only: bool, yes: bool, org: str | None) -> None:
    """Stop collecting from a source, or delete what it collected. NAME may be its id."""
    organization = organization_named(org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.fleet.models import Source, SourceKind
    from lowtide.ingest import collectors
    from lowtide.pipeline.deletion import loss_of

    sources = Source.of(organization).exclude(kind=SourceKind.FILE).order_by("pk")
    sources = sources.exclude(deleted=True, aliases=None)
    if not (samples or samples_only):
        sources = sources.filter(deleted=False)
    found = [one for one in sources if one.name == name] or [
        one for one in sources if str(one.pk) == name
    ]
    if len(found) != 1:
        choices = (f"{one} (id {one.pk}{', deleted' * one.deleted})" for one in found or sources)
        raise InputError(f"Name one source: {', '.join(choices) or 'there are none'}.")
    (source,) = found
    what = f"the source “{source}”"
    if not (samples or samples_only):
        confirm(f"Delete {what}? Its workloads and their history stay.", yes)
    else:
        what = f"the samples of {what}" if samples_only else f"{what} and its samples"
        confirm(f"Delete {what}? {loss_of(source).sentence}", yes)
    if not samples_only:
        collectors.delete_source(source)
    if samples or samples_only:
        purge_and_detect(source)
    record(organization, OPERATOR, f"Deleted {what}")
    click.echo(f"Deleted {what}.", err=True)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} Give --yes to go ahead.")
    click.confirm(question, abort=True, err=True)


def purge_and_detect(source: "Source") -> None:
    from lowtide.fleet.models import Workload
    from lowtide.pipeline.handlers import purge_now

    fed = set(source.aliases.values_list("workload", flat=True))
    purge_now(source)
    left = Workload.of(source.organization_id).values_list("pk", flat=True)
    detect_all(source.organization, fed.intersection(left))
