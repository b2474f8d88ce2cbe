"""Writes docs/commands.md from the commands themselves: `python -m tests.manual.commands`."""

import inspect
import re
from pathlib import Path

import click

from lowtide.cli.main import COMMANDS, main

PAGE = Path(__file__).parents[2] / "docs/commands.md"
REGENERATE = "python -m tests.manual.commands"
OPENING = f"""# Commands

This page holds what `lowtide COMMAND --help` prints. `{REGENERATE}` writes it.

| Command | What it does |
|---|---|"""


def reference():
    top = click.Context(main, info_name="lowtide")
    rows = [f"| [`{name}`](#lowtide-{name}) | {summary} |" for name, summary in COMMANDS.items()]
    return "\n\n".join(["\n".join([OPENING, *rows]), *subcommands(top)]) + "\n"


def subcommands(parent):
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        if not command.hidden:
            context = click.Context(command, parent, name)
            yield from section(context)
            if isinstance(command, click.Group):
                yield from subcommands(context)


def section(context):
    command, path = context.command, context.command_path
    yield f"{'##' if path.count(' ') == 1 else '###'} {path}"
    yield f"    {path} {' '.join(command.collect_usage_pieces(context))}"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_verbatim = paragraph.startswith("\b")  # Click's mark for lines that it must not wrap.
        yield f"```{paragraph[1:]}\n```" if is_verbatim else escaped(paragraph)
    if rows := [row for option in command.params if (row := option_row(option, context))]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def option_row(option, context):
    if isinstance(option, click.Argument) or not (record := option.get_help_record(context)):
        return None
    flags, meaning = (" ".join(text.split()).replace("|", r"\|") for text in record)
    return f"| `{flags}` | {escaped(meaning)} |"


def escaped(text):
    """Outside backticks, Markdown would take `*` for emphasis and `<` for a tag."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or f"\\{found[0]}", text)


if __name__ == "__main__":
    PAGE.write_text(reference())
