"""Comparisons as CSV, made from their JSON."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from lowtide.analysis.verdicts.result import Figures
from lowtide.exports.comparison import ExportedComparison, load_exported

COLUMNS = ("workload", "comparison", "side", "figure", "age_seconds", "value", "container")


def to_csv(comparisons: Sequence[Mapping[str, Any]]) -> str:
    """A row for each figure, and then for each point of the overlay. Empty means not checked."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for result in load_exported(comparisons):
        subject = [result.workload, result.at or result.after.name]
        writer.writerows(map(inert, [*subject, *row, result.container]) for row in _rows(result))
    return text.getvalue()


def _rows(result: ExportedComparison) -> Iterator[tuple[object, ...]]:
    low, high = result.interval_percent or (None, None)
    yield "", "verdict", "", result.verdict
    yield "", "change_percent", "", result.change_percent
    yield "", "interval_low_percent", "", low
    yield "", "interval_high_percent", "", high
    for name in (
        *("raw_change_percent", "per_replica_percent", "measure", "method", "before_bytes"),
        *("after_bytes", "worth_bytes", "sentence", "still_needed"),
    ):
        yield "", name, "", getattr(result, name)
    for warning in result.warnings:
        yield "", "warning", "", warning.sentence
    if result.set_by_hand:
        yield "", "set_by_hand", "", result.by_hand_sentence
    if result.simulated:
        yield "", "simulated", "", "true"
    sides = (result.before, result.after)
    for index, side in enumerate(sides):
        yield side.name, "start", "", side.start
        yield side.name, "end", "", side.end
        if result.incidents:
            yield side.name, "incidents", "", result.incidents[index]
        for figure in fields(Figures):
            yield side.name, figure.name, "", getattr(side.figures, figure.name)
    for side in sides:
        for name in ("mean_bytes", "low_bytes", "high_bytes"):
            points = zip(side.overlay.age_seconds, getattr(side.overlay, name), strict=True)
            yield from ((side.name, f"overlay_{name}", age, value) for age, value in points)


def inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
