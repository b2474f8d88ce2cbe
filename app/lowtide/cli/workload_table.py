"""Prints workloads' summaries as a table, with the findings and advice in words below it."""

import shutil
from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lowtide.analysis.summary import TREND_POINTS, Summary
from lowtide.cli import overview
from lowtide.types import Metric

BARS = "▁▂▃▄▅▆▇█"
ROOMY, WIDE = 110, 135  # Columns from which replicas and the measure fit; and a full sparkline.
_STYLES = {"urgent": "bold red", "warning": "yellow", "past": "", "info": "dim"}


def print_workloads(summaries: Sequence[Summary]) -> None:
    width = min(shutil.get_terminal_size((120, 24)).columns, 160)
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    titled = zip(overview.titles(summaries), summaries, strict=True)
    rows = sorted(titled, key=lambda row: overview.worst_first(row[1]))
    with console.capture() as captured:
        if rows:
            console.print(_table(rows, width), "")
        for title, summary in rows:
            has_flags = (summary["advice"] or {}).get("heap_flags")
            if summary["findings"] or overview.climbs(summary) or has_flags or len(rows) == 1:
                _explain(console, title, summary, alone=len(rows) == 1)
        console.print(overview.headline(summaries))
    # Unlike rich, click copes with a terminal that is set to ASCII.
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def sparkline(trend: Sequence[int | None], width: int) -> str:
    """Peaks from zero up, so that a flat line looks flat. A gap is a space."""
    step = -(-len(trend) // width) or 1
    parts = (trend[at : at + step] for at in range(0, len(trend), step))
    peaks = [max((peak for peak in part if peak is not None), default=None) for part in parts]
    top = max(filter(None, peaks), default=1)
    return "".join(
        " " if peak is None else BARS[round(peak / top * (len(BARS) - 1))] for peak in peaks
    )


def _table(rows: Sequence[tuple[str, Summary]], width: int) -> Table:
    roomy, points = width >= ROOMY, TREND_POINTS // (1 if width >= WIDE else 2)
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1 if roomy else 0), pad_edge=False
    )
    table.add_column("Workload", overflow="fold")
    if roomy:
        table.add_column("Replicas", justify="right", no_wrap=True)
        table.add_column("Measure", no_wrap=True)
    table.add_column("Trend", no_wrap=True)
    for heading in ("Peak", "Limit", "Advice", "Reclaim"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=8)
    table.add_column("Findings", overflow="fold", min_width=9)
    for title, summary in rows:
        measure = Metric(summary["measure"] or Metric.MEMORY).label
        findings = overview.kinds(summary).items()
        table.add_row(
            _text(title),
            *([f"{summary['replicas']:,}", measure] if roomy else []),
            Text(sparkline(summary["trend_bytes"], points), "cyan"),
            overview.size(summary["peak_bytes"]),
            overview.limit(summary),
            overview.advised(summary),
            overview.size(summary["reclaimable_bytes"]),
            Text(", ").join(Text(label, _STYLES[overview.tone(one)]) for label, one in findings),
        )
    return table


def _explain(console: Console, title: str, summary: Summary, *, alone: bool) -> None:
    lines = Table.grid(padding=(0, 2))
    lines.add_column(width=18)
    lines.add_column(overflow="fold")
    for label, finding in overview.kinds(summary).items():
        tone = overview.tone(finding)
        words = _text(finding["sentence"])
        if tone != "past":
            words.append(_text(f" {finding['next_step']}", "dim"))
        lines.add_row(Text(label, _STYLES[tone]), words)
    if (alone or overview.climbs(summary)) and (growth := overview.growth_sentence(summary)):
        lines.add_row("Growth", _text(growth))
    if summary["advice"]:
        advice = summary["advice"]
        sentences = [overview.advice_sentence(summary), *advice["warnings"]]
        sentences += advice["reasons"] if alone else ()
        lines.add_row("Advice", _text(" ".join(sentences)))
    if allocator := overview.allocator_sentence(summary):
        lines.add_row("Allocator", _text(allocator))
    if summary["note"]:
        lines.add_row("Note", _text(summary["note"], "dim"))
    console.print(_text(title, "bold"), Padding(lines, (0, 0, 1, 2)))


def _text(words: str, style: str = "") -> Text:
    """Names come from files and clusters, and must not steer the terminal."""
    return Text("".join(letter if letter.isprintable() else " " for letter in words), style)
