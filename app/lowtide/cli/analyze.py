"""`lowtide analyze`: findings and advice from exported files."""

import json
from pathlib import Path

import click

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.policy import Policy, Rules
from lowtide.analysis.detect import detect
from lowtide.analysis.summary import summarize
from lowtide.cli.file_options import file_options, read_and_print_notes
from lowtide.cli.html_report import Analyzed, write_report
from lowtide.cli.workload_table import print_workloads
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.read import shown_name
from lowtide.types import History
from lowtide.units import InputError


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@file_options
@click.option(
    "--policy",
    type=click.Choice([policy.value for policy in Policy]),
    default=Policy.BALANCED.value,
    show_default=True,
    help="How much headroom the advice leaves.",
)
@click.option(
    "--requests-only", is_flag=True, help="Leave a limit even where it equals the request."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a self-contained report with charts.",
)
def command(
    files: tuple[Path, ...],
    options: FileOptions,
    policy: str,
    requests_only: bool,
    as_json: bool,
    html: Path | None,
) -> None:
    """Find memory trouble in exported files, and what can be reclaimed.

    A FILE is a CSV of timestamp,workload,replica,memory_bytes,limit_bytes, or an export from
    Grafana, Prometheus, Azure Monitor, Excel, Heroku or metrics.k8s.io, or a log of docker stats,
    kubectl top, ps, top or mprof. It may be gzipped.
    """
    if html and html.exists() and any(file.exists() and html.samefile(file) for file in files):
        raise InputError(f"--html would overwrite {html}, which is being read. Name another file.")
    histories, notes = read_and_print_notes(files, options)
    workloads = [_analyze(history, Rules(Policy(policy), requests_only)) for history in histories]
    if html:
        write_report(html, workloads, [shown_name(file.name) for file in files], notes)
        click.echo(f"Wrote {html}.", err=True)
    summaries = [workload.summary for workload in workloads]
    if as_json:
        click.echo(json.dumps({"workloads": summaries, "notes": notes}, indent=2))
    else:
        print_workloads(summaries)


def _analyze(history: History, rules: Rules) -> Analyzed:
    detection = detect(history)
    advice = advise(history, detection, rules)
    summary = summarize(history, detection, advice)
    return Analyzed(history, detection.findings, summary)
