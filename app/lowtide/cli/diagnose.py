"""`lowtide diagnose`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from lowtide.cli.diagnose_output import print_diagnosis
from lowtide.diagnosis.capture import capture_live
from lowtide.diagnosis.diagnose import diagnose
from lowtide.diagnosis.reading import MAX_BYTES
from lowtide.diagnosis.remedies import PLATFORMS, allocator_in, remedies_for
from lowtide.units import InputError


@click.command()
@click.argument("targets", nargs=-1, metavar="[FILE|PID]...")
@click.option("--pid", "pids", type=int, multiple=True, help="A live process, with its children.")
@click.option(
    "--platform", type=click.Choice(PLATFORMS), help="Print remedies in full, for this platform."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    targets: tuple[str, ...], pids: tuple[int, ...], platform: str | None, as_json: bool
) -> None:
    """Show where a process's memory is, and the likely cause.

    A file may hold smaps, smaps_rollup, pmap, /proc/PID/status, an allocator's statistics, jcmd's
    VM.native_memory or GC.heap_info, Go's MemStats, Node's process.memoryUsage(), a cgroup's
    memory.stat or `kubectl describe pod`. `-` is standard input. Give the earlier snapshot first.
    A number that names no file is a live process.
    """
    if not targets and not pids:
        raise InputError("Give files to read, or the PID of a live process.")
    live = [_live(pid) for pid in pids]
    diagnosis = diagnose(file for files in (map(_read, targets), live) for file in files)
    remedies = remedies_for(
        [cause.kind for cause in diagnosis.causes],
        runtime=diagnosis.runtime,
        platform=platform,
        allocator=allocator_in(diagnosis),
        diagnosis=diagnosis,
    )
    if as_json:
        click.echo(json.dumps({**asdict(diagnosis), "remedies": list(map(asdict, remedies))}))
    else:
        print_diagnosis(diagnosis, remedies, in_full=platform is not None)


def _live(pid: int) -> tuple[str, bytes]:
    return f"pid {pid}", capture_live(pid)


def _read(target: str) -> tuple[str, bytes]:
    if target == "-":
        return "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        if target.isdecimal() and not Path(target).exists():
            return _live(int(target))
        with Path(target).open("rb") as file:
            return click.format_filename(target), file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{click.format_filename(target)}: {error.strerror}.") from None
