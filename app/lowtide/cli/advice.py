"""`lowtide advice`: the advice to act on, listed or written into a checkout."""

from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from lowtide.analysis.advice.model import Advice
from lowtide.cli.remote import get_all, server_options
from lowtide.cli.stored import detect_all, org_option, organization_named
from lowtide.patches.checkout.description import describe, describe_unwritten
from lowtide.patches.checkout.writer import write_advice
from lowtide.patches.target import Target
from lowtide.types import ContainerRole, WorkloadKey
from lowtide.units import InputError


class _Item(NamedTuple):
    target: Target
    team: str
    status: str
    is_exported: bool


@click.command()
@click.option(
    "--write",
    "folder",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Edit the sizes and heap flags in this checkout, and print a pull request's description.",
)
@click.option("--dry-run", is_flag=True, help="With --write, print it but change no file.")
@click.option("--team", help="Only this team's workloads.")
@click.option("--scope", help="The checkout is for this cluster alone.")
@click.option("--accepted", is_flag=True, help="Only advice that someone has accepted.")
@server_options(required=False)
@org_option
def command(
    folder: Path | None,
    dry_run: bool,
    team: str | None,
    scope: str | None,
    accepted: bool,
    url: str | None,
    token: str | None,
    org: str | None,
) -> None:
    """List the cuts and raises to act on, or write them into a Git checkout.

    The advice is the server's with --url, and otherwise what is stored here. Manifests and
    Kustomize are found by themselves. In Helm values, mark each workload's block:

    \b
        resources: # lowtide: SCOPE/NAMESPACE/NAME/CONTAINER
    """
    documents = get_all(url, token or "", "advice") if url else _stored(org)
    fleet = [item for item in map(_item, documents) if item.status != "retired"]
    _check_known("--scope", scope, {item.target.key.scope for item in fleet})
    _check_known("--team", team, {item.team for item in fleet})
    statuses = ("accepted",) if accepted else ("open", "accepted")
    chosen = [
        x
        for x in fleet
        if x.target.has_changes and team in (None, x.team) and scope in (None, x.target.key.scope)
    ]
    targets = [x.target for x in chosen if x.is_exported and x.status in statuses]
    left_out = [x.status for x in chosen if x.status not in statuses]
    left_out += ["small" for x in chosen if x.status in statuses and not x.is_exported]
    if folder is None:
        click.echo(describe_unwritten(targets, left_out))
        return
    outcome = write_advice(
        folder, targets, [item.target for item in fleet], scope=scope, dry_run=dry_run
    )
    click.echo(describe(outcome, left_out))


def _stored(org: str | None) -> Any:
    organization = organization_named(org)
    from lowtide.api.reclaim import advice_items
    from lowtide.fleet.models import Workload
    from lowtide.reclaim.models import StoredAdvice
    from lowtide.reclaim.totals import Ledger

    # After an upgrade with no server running, advice has yet to pass today's safety check.
    unchecked = StoredAdvice.of(organization).exclude(document__has_key="changes")
    detect_all(organization, list(unchecked.values_list("workload", flat=True)))
    ledger = Ledger(organization, Workload.of(organization))
    return msgspec.to_builtins(advice_items(organization, ledger, ledger.ranked(ledger.lines)))


def _item(document: dict[str, Any]) -> _Item:
    try:
        key = WorkloadKey(*(document[part] for part in WorkloadKey._fields))
        role = document["container_role"] and ContainerRole(document["container_role"])
        advice = msgspec.convert(document, Advice)
        target = Target(key, advice, role, document["environment"], document["url"])
        return _Item(target, document["team"], document["status"], document["exported"])
    except (KeyError, ValueError, TypeError):
        raise InputError("The server runs another version of Lowtide. Use the same one.") from None


def _check_known(flag: str, value: str | None, known: set[str]) -> None:
    if value is not None and value not in known:
        names = ", ".join(sorted(filter(None, known))[:20]) or "there are none"
        raise InputError(f"{flag}: no workload is in {value!r}. Choose from: {names}.")
