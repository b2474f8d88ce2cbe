"""What the commands that read exported files share."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import ValidationError

from lowtide.sources.files.options import DecimalMark, FileOptions, Measure, TimeUnit, Unit
from lowtide.sources.files.parsed_file import ParsedFile
from lowtide.sources.files.read import merge, read_file
from lowtide.types import History
from lowtide.units import InputError

_HELP = {name: field.description for name, field in FileOptions.model_fields.items()}
_FLAGS = (
    click.option("--limit", metavar="SIZE", help=_HELP["limit"]),
    click.option(
        "--unit",
        type=click.Choice(get_args(Unit), case_sensitive=False),
        metavar=f"[{'|'.join(get_args(Unit))}]",
        help=_HELP["unit"],
    ),
    click.option("--timezone", metavar="ZONE", help=_HELP["timezone"]),
    click.option("--day-first/--month-first", default=None, help=_HELP["date_order"]),
    click.option(
        "--decimal-mark", type=click.Choice(get_args(DecimalMark)), help=_HELP["decimal_mark"]
    ),
    click.option("--measure", type=click.Choice(get_args(Measure)), help=_HELP["measure"]),
    click.option("--name", metavar="NAME", help=_HELP["name"]),
    click.option("--time-column", metavar="HEADING", help=_HELP["time_column"]),
    click.option("--time-unit", type=click.Choice(get_args(TimeUnit)), help=_HELP["time_unit"]),
    click.option("--memory-column", metavar="HEADING", multiple=True, help=_HELP["memory_column"]),
)


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which receives them as `options: FileOptions`."""

    @wraps(command)
    def with_options(*args: Any, day_first: bool | None, **flags: Any) -> None:
        flags["date_order"] = {True: "day-first", False: "month-first", None: None}[day_first]
        flags["memory_column"] = ",".join(flags["memory_column"]) or None
        try:
            options = FileOptions(**{name: flags.pop(name) for name in FileOptions.model_fields})
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"--{fault['loc'][0]}: {reason}") from None
        command(*args, options=options, **flags)

    decorated: Callable[..., None] = with_options
    for flag in reversed(_FLAGS):
        decorated = flag(decorated)
    return decorated


def read_and_print_notes(
    files: Iterable[Path], options: FileOptions
) -> tuple[list[History], list[str]]:
    """The files' workloads, and what was assumed of them, which is also printed."""
    readings = [read_file(file, options) for file in files]
    histories = merge(readings)  # First, since joining files adds to their notes.
    return histories, print_notes(readings)


def print_notes(readings: Iterable[ParsedFile]) -> list[str]:
    notes = [f"{reading.name}: {note}" for reading in readings for note in reading.notes]
    for note in notes:
        click.echo(note, err=True)
    return notes
