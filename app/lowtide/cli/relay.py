"""`lowtide relay`. Keep Django out of its imports: it runs where there is no database."""

import hashlib
import json
import signal
from contextlib import closing
from functools import partial
from typing import Any, cast

import click

from lowtide.cli.remote import check_address, server_options
from lowtide.cli.source import KIND_NAMES, KINDS, checked_options, source_options
from lowtide.ingest import rules
from lowtide.ingest.kinds import collector_class
from lowtide.options import options_of
from lowtide.relay.loop import Relay
from lowtide.relay.messages import Kind, Sender, Settings
from lowtide.relay.server import Server, ServerError
from lowtide.sources.base import Access
from lowtide.units import InputError


@click.group()
@server_options(required=False)  # If required, a subcommand's --help would ask for them.
def command(url: str | None, token: str | None) -> None:
    """Collect beside a private cluster, and push to a server.

    Lowtide's --url and --token go before the kind, and the source's own after it.
    """


def _add_kind(kind: str) -> None:
    @command.command(kind, help=f"Read {KIND_NAMES[kind]}, and push its samples to Lowtide.")
    @source_options(kind)
    @click.option("--once", is_flag=True, help="Poll, fill in what is missing, and exit.")
    def relay_source(
        name: str,
        history_days: int | None,
        include: tuple[str, ...],
        exclude: tuple[str, ...],
        once: bool,
        **flags: Any,
    ) -> None:
        server, options = _server(), checked_options(kind, flags)
        access = Access(operator=True, private_addresses=True)
        collector = collector_class(kind)(name, KINDS[kind].model_validate(options), access)
        secrets = {option.name for option in options_of(KINDS[kind]) if option.secret}
        public = sorted(item for item in options.items() if item[1] and item[0] not in secrets)
        digest = hashlib.sha256(json.dumps([public, include, exclude]).encode()).hexdigest()
        relay = Relay(
            server,
            Sender(cast("Kind", kind), name),
            Settings(digest, history_days),
            collector,
            rules.admits("\n".join(include), "\n".join(exclude)),
            partial(click.echo, err=True),
        )
        with closing(server.client):
            _run(relay, once)


def _server() -> Server:
    group = click.get_current_context().parent
    url, token = (group.params[name] if group else None for name in ("url", "token"))
    if not (url and token):
        raise InputError(
            "Name the Lowtide server in LOWTIDE_URL and LOWTIDE_TOKEN, or before the kind:"
            " lowtide relay --url URL --token TOKEN prometheus …"
        )
    check_address(url, token := token.strip())
    return Server(url, token)


def _run(relay: Relay, once: bool) -> None:
    # Interrupting a scan loses nothing: the server asks for it again.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not relay.run(once=once):
            raise SystemExit(1)
    except KeyboardInterrupt:
        relay.flush()
        if once:
            raise
    except ServerError as error:
        raise InputError(str(error)) from None
    finally:
        signal.signal(signal.SIGTERM, before)


for _kind in KINDS:
    _add_kind(_kind)
