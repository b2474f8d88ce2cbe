"""`lowtide trial`."""

import json
import signal
from dataclasses import asdict
from pathlib import Path

import click

from lowtide.cli.trial_chart import save_chart
from lowtide.cli.trial_output import print_trial
from lowtide.diagnosis.sampler import require_linux
from lowtide.diagnosis.trial.run import TrialPlan
from lowtide.diagnosis.trial.trial import run_trial
from lowtide.diagnosis.trial.variants import BUILT_IN, choose_variants
from lowtide.units import DAY, InputError

DEFAULT_DURATION_SECONDS = 60  # So that a server, which never ends, still gives a result.
_SECONDS = click.FloatRange(0, 7 * DAY)


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--allocators", default=",".join(BUILT_IN), help="The built-in variants to run.")
@click.option(
    "--variant",
    "own",
    multiple=True,
    metavar="'NAME:VAR=VALUE ...'",
    help="A variant of your own. May be repeated.",
)
@click.option("--repeats", type=click.IntRange(1, 100), default=3, help="Runs of each variant.")
@click.option(
    "--duration",
    type=click.FloatRange(0, 7 * DAY, min_open=True),
    help=f"Stop the program, or the load, after this many seconds.  "
    f"[default: {DEFAULT_DURATION_SECONDS}; none with --load]",
)
@click.option("--load", metavar="SHELL-COMMAND", help="Run this against the program in each run.")
@click.option("--warmup", type=_SECONDS, default=2, help="Seconds before the load.")
@click.option("--settle", type=_SECONDS, default=5, help="Seconds after the load.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="A .png or .svg.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    program: tuple[str, ...],
    allocators: str,
    own: tuple[str, ...],
    repeats: int,
    duration: float | None,
    load: str | None,
    warmup: float,
    settle: float,
    chart: Path | None,
    as_json: bool,
) -> None:
    """Run COMMAND under each allocator, several times, and say which holds least memory.

    Exits 1 if the program failed under every variant.
    """
    require_linux()
    if chart and (chart.suffix.lower() not in (".png", ".svg") or not chart.parent.is_dir()):
        raise InputError("--chart must name a .png or .svg file in a folder that exists.")
    names = allocators.lower().replace(",", " ").split()
    variants, skipped = choose_variants(names, list(own))
    for variant in skipped:
        click.echo(f"Skipping {variant.name}: {variant.reason}", err=True)
    duration = duration or (None if load else DEFAULT_DURATION_SECONDS)
    plan = TrialPlan(list(program), repeats, duration, load, warmup, settle)
    for stop in (signal.SIGTERM, signal.SIGHUP):  # Clean up before exiting, as for Ctrl-C.
        signal.signal(stop, signal.default_int_handler)
    result = run_trial(plan, variants, skipped, lambda text: click.echo(text, err=True, nl=False))
    if as_json:
        click.echo(json.dumps(asdict(result)))
    else:
        print_trial(result)
    if all(variant.status == "failed" for variant in result.variants):
        raise click.ClickException(f"Every variant failed. {result.variants[0].problem}")
    if chart:
        save_chart(result, chart)
