"""The report of `analyze --html`: one file with no script and no outside reference."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from lowtide.analysis.finding import DetectedFinding
from lowtide.analysis.summary import Summary
from lowtide.cli import chart, overview
from lowtide.types import History, Metric
from lowtide.units import InputError

MAX_CHARTS = 200  # The worst and the most oversized; keeps the file small enough to email.


class Analyzed(NamedTuple):
    history: History
    findings: list[DetectedFinding]
    summary: Summary


def write_report(
    path: Path, workloads: Sequence[Analyzed], names: Sequence[str], notes: Sequence[str]
) -> None:
    import jinja2  # Slow to import, and most runs write no report.

    summaries = [workload.summary for workload in workloads]
    titled = zip(overview.titles(summaries), workloads, strict=True)
    ordered = sorted(titled, key=lambda row: overview.worst_first(row[1].summary))
    rows = [
        (title, workload.summary, _draw(workload) if place < MAX_CHARTS else None)
        for place, (title, workload) in enumerate(ordered)
    ]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"size": overview.size, "when": _when}
    template = files("lowtide.cli").joinpath("html_report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        rows=rows,
        summaries=summaries,
        names=names,
        notes=notes,
        overview=overview,
        Metric=Metric,
        width=chart.WIDTH,
        height=chart.HEIGHT,
    )
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from None


def _draw(workload: Analyzed) -> chart.Chart:
    history, findings, summary = workload
    measure = Metric(summary["measure"])
    advised = overview.advised_size(summary)
    return chart.draw(history, measure, findings, advised[1] if advised else None)


def _when(time: str) -> str:
    return time[:16].replace("T", " ")
