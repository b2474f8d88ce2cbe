"""Comparisons as Markdown for a post-mortem, made from their JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lowtide.exports.comparison import NOT_CHECKED, ExportedComparison, figure_rows, load_exported
from lowtide.exports.growth import WorkloadGrowth
from lowtide.markup import escape_markdown
from lowtide.units import format_bytes


def to_markdown(comparisons: Sequence[Mapping[str, Any]]) -> str:
    return "\n\n".join("\n\n".join(_blocks(one)) for one in load_exported(comparisons)) + "\n"


def heading(about: ExportedComparison | WorkloadGrowth, subject: str) -> str:
    name = about.workload
    if about.container not in (None, name):
        name += f"/{about.container}"
    return f"## {escape_markdown(name)}: {subject}{' (simulated)' * about.simulated}"


def _blocks(result: ExportedComparison) -> Iterator[str]:
    before, after = result.before, result.after
    old, new = escape_markdown(before.name), escape_markdown(after.name)
    yield heading(result, f"change at {result.at}" if result.at else f"{new} against {old}")
    lead = [f"**{result.label}.**", result.sentence, _worth(result), result.by_hand_sentence]
    yield " ".join(filter(None, lead))
    if result.still_needed:
        yield ("" if result.final else "**Still needed.** ") + result.still_needed
    if result.warnings:
        yield "\n".join(f"- {warning.sentence}" for warning in result.warnings)
    if not result.measure:
        return
    rows = [
        (f"{result.measure.label}, per replica", [old, new]),
        ("---", ["--:", "--:"]),
        ("From", [before.start or NOT_CHECKED, after.start or NOT_CHECKED]),
        ("To", [before.end or NOT_CHECKED, after.end or NOT_CHECKED]),
    ]
    if result.before_bytes and result.after_bytes:
        sizes = [format_bytes(result.before_bytes), format_bytes(result.after_bytes)]
        rows.append(("As compared", sizes))
    rows += figure_rows([result])
    yield "\n".join(f"| {label} | {' | '.join(cells)} |" for label, cells in rows)


def _worth(result: ExportedComparison) -> str | None:
    if not result.worth_bytes:
        return None
    verb = "saves" if result.worth_bytes > 0 else "costs"
    return f"It {verb} {format_bytes(abs(result.worth_bytes))} across replicas."
