"""`lowtide agent`. Keep NumPy and Django out of its imports: it runs beside what it watches."""

import re
import signal
import socket
import time

import click
import psutil

from lowtide.cli.remote import check_address, server_options
from lowtide.diagnosis.agent.outbox import Outbox
from lowtide.diagnosis.agent.watcher import Group, Watcher
from lowtide.diagnosis.sampler import require_linux
from lowtide.units import HOUR, InputError, parse_size, plural

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


@click.command()
@server_options(required=True)
@click.option("--pid", "pids", type=int, multiple=True, help="A process to watch, with children.")
@click.option("--name", "names", multiple=True, help="Its workload: one per --pid, or one for all.")
@click.option(
    "--match",
    "matches",
    multiple=True,
    metavar="NAME=REGEX",
    help="Watch the processes whose command line matches, through restarts.",
)
@click.option("--scope", help="Hosts of one scope share workloads.  [default: the host's name]")
@click.option("--limit", metavar="SIZE", help="Each replica's memory limit, such as 512Mi.")
@click.option(
    "--interval", type=click.IntRange(1, HOUR), default=15, show_default=True, help="In seconds."
)
@click.option("--once", is_flag=True, help="Push one reading and exit.")
def command(
    url: str,
    token: str,
    pids: tuple[int, ...],
    names: tuple[str, ...],
    matches: tuple[str, ...],
    scope: str | None,
    limit: str | None,
    interval: int,
    once: bool,
) -> None:
    """Push the RSS and PSS of local processes to a server, keeping them through outages."""
    require_linux()
    groups = [*_by_pid(pids, names), *map(_by_pattern, matches)]
    if not groups:
        raise InputError("Choose processes with --pid N --name NAME, or --match NAME=REGEX.")
    check_address(url, token := token.strip())
    limit_bytes = parse_size(limit) if limit else None
    outbox = Outbox(url, token, scope or socket.gethostname(), limit_bytes, _say)
    _run(Watcher(groups), outbox, interval, once=once)
    if outbox.waiting:
        raise click.ClickException(f"{plural(outbox.waiting, 'reading')} could not be sent.")


def _run(watcher: Watcher, outbox: Outbox, interval: int, *, once: bool) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # Handled between rounds only.
    announced = None
    while watcher.has_work():
        due = time.monotonic() + interval
        readings = watcher.read()
        if len(readings) != announced:
            _say(f"Watching {plural(announced := len(readings), 'replica')}.")
        outbox.add(int(time.time()), readings)
        outbox.send()
        if once:
            return
        if signal.sigtimedwait(_STOP_SIGNALS, max(0, due - time.monotonic())):
            break
    outbox.send()


def _by_pid(pids: tuple[int, ...], names: tuple[str, ...]) -> list[Group]:
    if len(names) == 1 and pids:
        names *= len(pids)
    if names and len(names) != len(pids):
        raise InputError("Give one --name for each --pid, or one for all.")
    groups = []
    for index, pid in enumerate(pids):
        try:
            process = psutil.Process(pid)
            groups.append(Group(names[index] if names else process.name(), process))
        except (psutil.Error, ValueError, OverflowError):
            raise InputError(f"There is no process {pid}.") from None
    return groups


def _by_pattern(text: str) -> Group:
    name, _, pattern = text.partition("=")
    if not (name and pattern):
        raise InputError(f"{text!r} is not NAME=REGEX, such as web=gunicorn.")
    try:
        return Group(name, re.compile(pattern))
    except re.error as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}.") from None


def _say(message: str) -> None:
    click.echo(message, err=True)
