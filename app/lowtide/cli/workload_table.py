"""Prints workloads' summaries as a table, with the findings and advice in words below it."""

import re
import shutil
from collections.abc import Sequence

import click
from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lowtide.analysis.summary import TREND_POINTS, Summary
from lowtide.cli import overview
from lowtide.types import Metric

BARS = "▁▂▃▄▅▆▇█"
ROOMY, WIDE = 110, 135  # Terminal widths from which to show replicas and measure; a full sparkline.
MIN_NAME_WIDTH = 16
_SIZES = ("Peak", "Limit", "Advice", "Reclaim")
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
    """Optional columns give way until the names fit, since people copy and search for those."""
    points = TREND_POINTS // (1 if width >= WIDE else 2)
    cells = [_cells(title, summary, points) for title, summary in rows]
    widths = {name: max(len(name), *(row[name].cell_len for row in cells)) for name in cells[0]}
    words = (word for row in cells for word in row["Findings"].plain.split())
    widths["Findings"] = max(map(cell_len, ["Findings", *words]))
    widths |= {name: max(widths[name], 8) for name in _SIZES}
    padding = 1 if width >= ROOMY else 0

    def spare() -> int:
        return width - sum(widths.values()) - (len(widths) - 1) * (2 * padding + 1)

    for optional in ("Measure", "Replicas", "Trend"):
        if spare() < 0 or (width < ROOMY and optional != "Trend"):
            del widths[optional]
    if spare() < 0:
        room = max(widths["Workload"] + spare(), MIN_NAME_WIDTH)
        for row in cells:
            row["Workload"] = Text(_wrap_name(row["Workload"].plain, room))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, padding), pad_edge=False)
    for name in widths:
        table.add_column(
            name,
            justify="right" if name in ("Replicas", *_SIZES) else "left",
            overflow="fold",
            no_wrap=name != "Findings",
            min_width=widths[name] if name in _SIZES else None,
        )
    for row in cells:
        table.add_row(*(row[name] for name in widths))
    return table


def _cells(title: str, summary: Summary, points: int) -> dict[str, Text]:
    findings = overview.kinds(summary).items()
    return {
        "Workload": _text(title),
        "Replicas": Text(f"{summary['running_replicas']:,}"),
        "Measure": Text(Metric(summary["measure"] or Metric.MEMORY).label),
        "Trend": Text(sparkline(summary["trend_bytes"], points), "cyan"),
        "Peak": Text(overview.size(summary["peak_bytes"])),
        "Limit": Text(overview.limit(summary)),
        "Advice": Text(overview.advised(summary)),
        "Reclaim": Text(overview.size(summary["reclaimable_bytes"])),
        "Findings": Text(", ").join(
            Text(label, _STYLES[overview.tone(one)]) for label, one in findings
        ),
    }


def _wrap_name(name: str, width: int) -> str:
    """Break after a slash, hyphen, dot, underscore or space, where the name has any."""
    lines = [""]
    for part in re.split(r"(?<=[-/._ ])", name):
        if lines[-1] and cell_len(lines[-1] + part) > width:
            lines.append("")
        lines[-1] += part
    return "\n".join(piece for line in lines for piece in chop_cells(line, width))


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
