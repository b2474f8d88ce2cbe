"""A trial's result, for the terminal."""

from bisect import bisect_right
from collections.abc import Callable

from rich.console import Console
from rich.table import Table

from lowtide.diagnosis.trial.results import TrialResult, VariantResult
from lowtide.units import MIB, format_bytes

_BLOCKS = "▁▂▃▄▅▆▇█"
CHART_COLUMNS = 56


def print_trial(result: TrialResult) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    measured = [variant for variant in result.variants if variant.runs]
    if measured:
        console.print(_figures(measured))
        console.print("\nPSS of the process tree: the median, over the range of the runs.\n")
    if any(variant.timeline for variant in measured):
        console.print(_sparklines(measured))
    for variant in result.variants:
        if variant.problem:
            console.print(f"{variant.name}: {variant.problem}")
    if any(variant.stopped for variant in measured):
        console.print("Runs were stopped when their time ran out; --duration changes it.")
    console.print(f"\n{result.summary}", style="bold")


def _figures(variants: list[VariantResult]) -> Table:
    table = Table("Variant", "Loaded", box=None, pad_edge=False)
    for heading in ("Peak MiB", "Settled MiB", "CPU s", "Wall s"):
        table.add_column(heading, justify="right")
    for variant in variants:
        table.add_row(
            variant.name,
            variant.allocator or "unknown",
            _spread(variant.peak_bytes, variant.peak_range_bytes, _mebibytes),
            _spread(variant.settled_bytes, variant.settled_range_bytes, _mebibytes),
            _spread(variant.cpu_seconds, variant.cpu_range_seconds, "{:.2f}".format),
            _spread(variant.wall_seconds, variant.wall_range_seconds, "{:.2f}".format),
        )
    return table


def _mebibytes(size: float) -> str:
    return f"{size / MIB:.1f}"


def _spread(
    middle: float | None, ends: tuple[float, float] | None, show: Callable[[float], str]
) -> str:
    return f"{show(middle)}\n{show(ends[0])}–{show(ends[1])}" if middle is not None and ends else ""


def _sparklines(variants: list[VariantResult]) -> Table:
    points = [point for variant in variants for point in variant.timeline]
    longest, highest = max(at for at, _ in points), max(size for _, size in points)
    table = Table("", f"0 to {longest:.1f} s; a full block is {format_bytes(highest)}", box=None)
    for variant in variants:
        times = [at for at, _ in variant.timeline]
        moments = [longest * column / CHART_COLUMNS for column in range(CHART_COLUMNS)]
        sizes = [
            variant.timeline[max(0, bisect_right(times, moment) - 1)][1]
            for moment in moments
            if times and moment <= times[-1]
        ]
        table.add_row(variant.name, "".join(_BLOCKS[round(7 * size / highest)] for size in sizes))
    return table
