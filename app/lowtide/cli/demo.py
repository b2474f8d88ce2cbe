"""`lowtide demo`: `serve`, with a simulated fleet to look at."""

import sys
import time
from typing import TYPE_CHECKING

import click

from lowtide.cli.serve import LOOPBACK, PROCESSES, port_option, serve, wait_until_serving
from lowtide.cli.stored import detect_all, organization_named
from lowtide.config.supervisor import Supervisor

if TYPE_CHECKING:
    from lowtide.accounts.models import Organization

TOKEN_NAME = "The demo’s agent"
FIRST_PUSH_SECONDS = 15


@click.command()
@port_option
@click.option("--org", metavar="SLUG", help="Load the demo fleet into this organization.")
def command(port: int, org: str | None) -> None:
    """Start everything, with the demo fleet loaded. A second run keeps the data."""

    def load(supervisor: Supervisor) -> "Organization":
        from lowtide.pipeline.demo import demo_organization, load_demo
        from lowtide.pipeline.hindsight import request_hindsight

        organization = organization_named(org) if org else demo_organization()
        click.echo("Loading the simulated fleet…", err=True)
        detect_all(organization, load_demo(organization, int(time.time())))
        request_hindsight(organization)
        _watch_ourselves(supervisor, organization, port)
        return organization

    serve(LOOPBACK, port, load)


def _watch_ourselves(supervisor: Supervisor, organization: "Organization", port: int) -> None:
    """Run the agent on the three processes, so that some of the fleet is live."""
    from django.conf import settings

    from lowtide.api.models import Token, create_token
    from lowtide.api.scopes import Scope
    from lowtide.fleet.models import Source, SourceKind

    if sys.platform != "linux" or settings.HTTPS:  # With HTTPS, plain HTTP is only redirected.
        return
    Token.of(organization).filter(name=TOKEN_NAME, author="").delete()
    environment = {
        "LOWTIDE_URL": f"http://{LOOPBACK}:{port}",
        "LOWTIDE_TOKEN": create_token(organization, TOKEN_NAME, [Scope.PUSH]),
        "no_proxy": LOOPBACK,
    }
    arguments = ["lowtide", "agent", "--scope=this-machine"]
    for name in PROCESSES:
        arguments += [f"--pid={supervisor.children[name].pid}", f"--name=lowtide-{name}"]
    wait_until_serving(supervisor, LOOPBACK, port)
    started = int(time.time())
    supervisor.start("agent", arguments, **environment)
    # Until its first push, a source from an earlier run would be shown as stale.
    pushed = Source.of(organization).filter(kind=SourceKind.PUSH, newest_sample__gte=started)
    while not pushed.exists() and time.time() < started + FIRST_PUSH_SECONDS:
        supervisor.check()
        time.sleep(0.1)
