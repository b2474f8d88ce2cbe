"""`lowtide serve`: the web server, the worker and the scheduler."""

import os
import socket
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from lowtide.cli.stored import data_folder, organization_named, sole_use_of_data_folder, start
from lowtide.config.port import DEFAULT_PORT, save_port
from lowtide.config.supervisor import Supervisor, supervised
from lowtide.units import InputError

if TYPE_CHECKING:
    from lowtide.accounts.models import Organization

PROCESSES = ("web", "worker", "scheduler")
LOOPBACK = "127.0.0.1"
port_option = click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=DEFAULT_PORT,
    envvar="LOWTIDE_PORT",
    show_default=True,
)


@click.command()
@port_option
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@click.option("--only", type=click.Choice(PROCESSES), help="Run just this, as a container would.")
@click.option("--org", metavar="SLUG", help="The organization that the printed link opens.")
def command(port: int, host: str, only: str | None, org: str | None) -> None:
    """Start the web server, worker and scheduler. Ctrl-C stops them."""
    if only:
        source = click.get_current_context().get_parameter_source("port")
        if only == "web" or source is not ParameterSource.DEFAULT:
            os.environ["LOWTIDE_PORT"] = str(port)
        start()
        if only == "web":
            save_port(data_folder(), port)
        from lowtide.config.processes import ENVIRONMENT, commands

        arguments = [sys.executable, "-P", "-m", *commands(host)[only]]
        os.execve(sys.executable, arguments, os.environ | ENVIRONMENT)

    def first_organization(supervisor: Supervisor) -> "Organization":
        from lowtide.accounts.models import Organization

        first = Organization.objects.order_by("pk").first()
        return first if first and not org else organization_named(org)

    serve(host, port, first_organization)


def serve(host: str, port: int, prepare: Callable[[Supervisor], "Organization"]) -> None:
    """`prepare` runs while the processes start, and names the organization to open."""
    os.environ["LOWTIDE_PORT"] = str(port)
    way_out = "Stop that one, or give this one another LOWTIDE_DATA_DIR."
    with sole_use_of_data_folder(f"on port {port}", way_out), supervised() as supervisor:
        _check_port(host, port)
        save_port(data_folder(), port)
        click.echo("Preparing the database…", err=True)
        start()
        from django.conf import settings
        from django.db import connection

        from lowtide.accounts.links import local_owner, sign_in_link
        from lowtide.config.processes import ENVIRONMENT, commands

        click.echo("Starting the web server, worker and scheduler…", err=True)
        for name, arguments in commands(host).items():
            supervisor.start(name, arguments, **ENVIRONMENT)
        organization = prepare(supervisor)
        wait_until_serving(supervisor, host, port)
        click.echo(f"Lowtide is running, with its files in {settings.DATA_DIR}.", err=True)
        if settings.PRODUCTION:  # The output goes to a log, so print no sign-in link.
            click.echo(settings.SITE_URL)
        else:
            click.echo("Ctrl-C stops it. This link signs you in once:", err=True)
            click.echo(sign_in_link(local_owner(organization), organization))
        connection.close()
        supervisor.wait()


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on {host}:{port} ({reason}). Try --port.") from None


def wait_until_serving(supervisor: Supervisor, host: str, port: int) -> None:
    while not _answers(LOOPBACK if host == "0.0.0.0" else host, port):
        supervisor.check()
        time.sleep(0.1)


def _answers(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", "/healthz")
        return bool(connection.getresponse().status)
    except OSError:
        return False
    finally:
        connection.close()
