"""`lowtide workload`: deletes a workload."""

import click

from lowtide.cli.deletion import confirm, yes_option
from lowtide.cli.stored import org_option, organization_named
from lowtide.units import InputError


@click.group()
def command() -> None:
    """Delete a workload."""


@command.command()
@click.argument("name")
@yes_option
@org_option
def delete(name: str, yes: bool, org: str | None) -> None:
    """Delete a workload and all that is stored of it. NAME is an id, api or shop/api."""
    organization = organization_named(org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.api.lookup import find_workload
    from lowtide.api.replies import ApiError
    from lowtide.fleet.models import Workload
    from lowtide.pipeline.deletion import Loss, delete_workloads

    try:
        workload = find_workload(organization, name)
    except ApiError as error:
        raise InputError(error.message) from None
    title = " / ".join(filter(None, (workload.place, str(workload))))
    loss = Loss(organization.pk, Workload.of(organization).filter(pk=workload.pk))
    live = ", ".join(one.name for one in workload.live_sources())
    confirm(f"Delete {title}? {loss.sentence}", yes)
    delete_workloads(organization.pk, [workload.pk])
    record(organization, OPERATOR, f"Deleted the workload “{workload}”")
    returns = f" It returns if {live} reports it again." if live else ""
    click.echo(f"Deleted {title}.{returns}", err=True)
