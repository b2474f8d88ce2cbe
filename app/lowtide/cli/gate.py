"""`lowtide gate`: stop a pipeline when a change made memory worse, or a soak test grows."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from pydantic import TypeAdapter

from lowtide.analysis.detect import detect
from lowtide.cli import gate_rules as rules
from lowtide.cli.compare import Request, compare_histories, named, read_request, request_options
from lowtide.cli.file_options import file_options, read_and_print_notes
from lowtide.cli.remote import get, post, server_options
from lowtide.exports.growth import WorkloadGrowth, growth_of
from lowtide.exports.markdown import heading, to_markdown
from lowtide.sources.files.options import FileOptions
from lowtide.units import InputError


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@server_options(required=False)
@request_options
@click.option("--annotation", metavar="KEY", help="On a server, in place of --at: a key or an id.")
@click.option(
    "--budget",
    metavar="PERCENT",
    help=f"How much a change may raise memory.  [default: {rules.DEFAULT_BUDGET_PERCENT:g}]",
)
@click.option(
    "--growth-budget",
    metavar="RATE",
    help="How fast the newest release may grow, such as 10MiB/h or 5%/day. Needs no --at.",
)
@file_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of Markdown.")
def command(
    files: tuple[Path, ...],
    url: str | None,
    token: str | None,
    budget: str | None,
    growth_budget: str | None,
    options: FileOptions,
    as_json: bool,
    **flags: Any,
) -> None:
    """Check a finished canary, load test or soak test, in FILES or, with none, on a server.

    Exits 0 on a pass, 1 on a rise or growth past its budget, 2 on bad input and 3 if undecided.
    """
    percent = rules.DEFAULT_BUDGET_PERCENT if budget is None else _percent(budget)
    allowed = None if growth_budget is None else rules.GrowthBudget.parse(growth_budget)
    request = read_request(flags, options)
    if not (allowed or request.subjects):
        raise InputError(
            "Say what to check, with one of --annotation, --at and --variant, or --growth-budget."
        )
    if budget and not request.subjects:
        raise InputError("--budget is for a change. Name it with --annotation, --at or --variant.")
    subjects = len(request.subjects)
    comparisons, growths = [], []
    if files:
        if request.annotation:
            raise InputError("--annotation is for a server. With files, give --at.")
        histories = read_and_print_notes(files, options)[0]
        if subjects:
            comparisons = compare_histories(histories, request)
        if allowed:
            growths = [growth_of(one, detect(one)) for one in named(histories, request.workload)]
    elif url:
        if allowed:
            growths = [_growth_on_server(url, token or "", request.workload)]
        if subjects:
            comparisons = post(url, token or "", "comparisons", _body(request))["comparisons"]
    else:
        raise InputError("Give files, or a server with --url and --token.")

    decisions, checks = [rules.decide_change(comparisons, percent)] if subjects else [], []
    if allowed:
        checks = [(one, rules.check_growth(one, allowed)) for one in growths]
        decisions.append(rules.decide_growth((check for _, check in checks), allowed))
    decision = rules.combine(decisions)
    if as_json:
        gate = asdict(decision) | {"budget_percent": percent if subjects else None}
        growth = [asdict(one) | asdict(check) for one, check in checks]
        click.echo(json.dumps({"gate": gate, "comparisons": comparisons, "growth": growth}))
    else:
        parts = [f"**{decision.sentence}**\n", *(_growth_markdown(*pair) for pair in checks)]
        click.echo("\n".join(parts + [to_markdown(comparisons)] * subjects), nl=False)
    raise click.exceptions.Exit(decision.outcome.exit_code)


def _growth_on_server(url: str, token: str, workload: str | None) -> WorkloadGrowth:
    if not workload:
        raise InputError("On a server, --growth-budget needs --workload.")
    answer = get(url, token, f"workloads/{quote(workload)}/growth")
    return TypeAdapter(WorkloadGrowth).validate_python(answer)


def _growth_markdown(measured: WorkloadGrowth, check: rules.GrowthCheck) -> str:
    growth = measured.growth
    sentence = growth.sentence if growth else "The newest release has too little data for a rate."
    blocks = [heading(measured, "growth"), f"**{check.outcome.label}.** {sentence}"]
    if check.still_needed:
        blocks.append(f"**Still needed.** {check.still_needed}")
    return "\n\n".join(blocks) + "\n"


def _body(request: Request) -> dict[str, Any]:
    body = {name: getattr(request, name) for name in ("workload", "at", "annotation", "boundaries")}
    body |= {side: {"start": start, "end": end} for side, (start, end) in request.windows.items()}
    variants = [asdict(one) | {"replicas": one.patterns} for one in request.variants]
    return body | {"variants": variants}


def _percent(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise InputError(f"--budget: {text!r} is not a percentage such as 5 or 7.5%.")
    return percent
