"""The `lowtide` command. Each subcommand is imported only when it runs, to keep --help quick."""

from importlib import import_module
from typing import Any

import click

from lowtide.units import InputError

COMMANDS = {
    "analyze": "Find memory trouble in exported files. Needs no set-up.",
    "compare": "Say whether a change worked, from a file.",
    "gate": "Fail a pipeline if a change made memory worse, or it grows.",
    "diagnose": "Show where a process's memory is, and the likely cause.",
    "trial": "Run a program under each allocator and compare them.",
    "agent": "Push the memory of local processes to a server.",
    "relay": "Collect beside a private cluster, and push to a server.",
    "annotate": "Mark a deploy or an incident on a server.",
    "demo": "Start everything, with the demo fleet loaded.",
    "serve": "Start the web server, worker and scheduler.",
    "config": "Apply or export the set-up as a YAML file.",
    "source": "Add, list and delete sources.",
    "collect": "Collect from the sources, detect, then return.",
    "import": "Store exported files, detect, then return.",
    "imports": "List or delete what was imported.",
    "workload": "Delete a workload.",
    "findings": "List the stored findings.",
    "advice": "List the advice, or write it into a Git checkout.",
    "report": "Write the weekly email to a file.",
    "token": "Manage API tokens.",
    "user": "Add, list and disable people.",
    "key": "Rotate the secret key.",
    "backup": "Write the whole database to a file.",
    "restore": "Load a backup, into SQLite or PostgreSQL.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"lowtide.cli.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lowtide")
def main() -> None:
    """Finds container memory trouble, says whether a fix worked, and reports what to reclaim."""
