"""`lowtide token`: API tokens, from the server's command line."""

import json

import click

from lowtide.api.scopes import MAX_TOKEN_DAYS, Scope
from lowtide.cli.stored import org_option, organization_named
from lowtide.units import InputError, iso, to_time


@click.group()
def command() -> None:
    """Manage API tokens."""


@command.command()
@click.option("--name", default="Command line", show_default=True, help="What it is for.")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice([scope.value for scope in Scope]),
    multiple=True,
    help="What it may do; repeat for several.  [default: all]",
)
@click.option("--days", type=click.IntRange(1, MAX_TOKEN_DAYS), help="Until it expires.")
@org_option
def create(name: str, scopes: tuple[str, ...], days: int | None, org: str | None) -> None:
    """Print a new token, for `Authorization: Bearer`. It cannot be shown again."""
    organization = organization_named(org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.api.models import create_token

    secret = create_token(organization, name, scopes or tuple(Scope), days=days, author=OPERATOR)
    record(organization, OPERATOR, f"Made the API token “{name}”")
    click.echo(secret)


@command.command("list")
@org_option
def list_tokens(org: str | None) -> None:
    """Print the tokens as JSON, without their secrets."""
    organization = organization_named(org)
    from lowtide.api.models import Token

    tokens = [
        {
            "id": token.pk,
            "name": token.name,
            "ends_in": token.hint,
            "scopes": token.scopes,
            "created_at": iso(to_time(token.created_at)),
            "expires_at": token.expires_at and iso(token.expires_at),
            "stopped": token.stopped,
            "used_at": token.used_at and iso(token.used_at),
        }
        for token in Token.of(organization).order_by("pk")
    ]
    click.echo(json.dumps({"tokens": tokens}, indent=2))


@command.command()
@click.argument("id", type=int)
@org_option
def revoke(id: int, org: str | None) -> None:
    """Make a token stop working, at once."""
    organization = organization_named(org)
    from lowtide.accounts.audit import OPERATOR, record
    from lowtide.api.models import Token

    if not (token := Token.of(organization).filter(pk=id).first()):
        raise InputError(f"There is no token {id}. `lowtide token list` gives their ids.")
    token.delete()
    record(organization, OPERATOR, f"Revoked the API token “{token}”")
