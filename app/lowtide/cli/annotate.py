"""`lowtide annotate`: mark a deploy on a server, from a pipeline."""

import json
import uuid

import click

from lowtide.cli.remote import post, server_options
from lowtide.units import InputError, parse_time

KINDS = ("deploy", "allocator", "config", "incident", "note")


@click.command()
@click.argument("title", default="")
@server_options(required=True)
@click.option(
    "--workload",
    "-w",
    "workloads",
    metavar="NAME",
    multiple=True,
    help="The workload that it covers, by name or id. Repeat for several.",
)
@click.option("--fleet", is_flag=True, help="Cover every workload.")
@click.option(
    "--kind", type=click.Choice(KINDS), default="deploy", show_default=True, help="What happened."
)
@click.option("--at", metavar="TIME", help="ISO 8601 or epoch seconds.  [default: now]")
@click.option("--until", metavar="TIME", help="The end, for a range of time.")
@click.option("--text", help="A longer description.")
@click.option("--link", metavar="URL", help="A page to link to, such as the pipeline's run.")
@click.option("--author", help="Who did it.  [default: the token's name]")
@click.option("--key", help="Running again with the same key makes no second annotation.")
@click.option("--rollout", metavar="NAME", help="Groups one change across workloads.")
def command(
    url: str,
    token: str,
    workloads: tuple[str, ...],
    fleet: bool,
    at: str | None,
    until: str | None,
    key: str | None,
    **described: str | None,
) -> None:
    """Mark a deploy or an incident on a server, and print the annotation as JSON.

    For example: lowtide annotate --workload api v2.4.1

    A name that fits several workloads is refused, with how to name each, such as shop/api.
    """
    if bool(workloads) == fleet:
        raise InputError("Say what it covers: either --workload NAME or --fleet.")
    body = {
        "workloads": workloads or None,
        "start": at and parse_time(at),
        "end": until and parse_time(until),
        "key": key or str(uuid.uuid4()),  # Without a key, a retry could make a duplicate.
        **described,
    }
    given = {name: value for name, value in body.items() if value is not None}
    click.echo(json.dumps(post(url, token, "annotations", given)))
