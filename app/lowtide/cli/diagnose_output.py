"""A diagnosis, for the terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from lowtide.diagnosis.model import REGION_LABELS, Diagnosis, Process, SideBySide
from lowtide.diagnosis.processes import details_of, size_of
from lowtide.diagnosis.remedies import Remedy
from lowtide.units import format_bytes

MAX_ITEMISED = 4  # Columns that fit a terminal; JSON has every process.
MAX_NAMED = 6


def print_diagnosis(diagnosis: Diagnosis, remedies: list[Remedy], *, in_full: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)

    def item(text: str, indent: int = 2) -> None:
        console.print(Padding(text, (0, 0, 0, indent), expand=False))

    console.print(diagnosis.summary, style="bold", end="\n\n")
    console.print(_processes(diagnosis.processes))
    if diagnosis.side_by_side:
        console.print("", _side_by_side(diagnosis.side_by_side))
    else:
        by_size = sorted(diagnosis.processes, key=size_of, reverse=True)
        if itemised := [process for process in by_size if process.regions]:
            console.print("", _regions(itemised[:MAX_ITEMISED]))
        if detailed := [process for process in by_size if details_of(process)]:
            console.print("", _details(detailed[:MAX_ITEMISED]))
    for cause in diagnosis.causes:
        console.print(f"\n{cause.confidence.capitalize()}: {cause.summary}", style="bold")
        for fact in cause.evidence:
            item(fact)
        if len(diagnosis.processes) > 1:
            more = ", ..." if len(cause.processes) > MAX_NAMED else "."
            item(f"In {', '.join(cause.processes[:MAX_NAMED])}{more}")
    console.print("\nWhat this cannot tell", style="bold")
    for unknown in diagnosis.unknowns:
        item(unknown.cannot_tell)
        item(f"Capture next: {unknown.capture_next}", 4)
    if remedies and not in_full:
        console.print("\nRemedies (--platform prints them in full)", style="bold")
        item("\n".join(remedy.title for remedy in remedies))
        return
    for remedy in remedies:
        console.print(f"\nRemedy: {remedy.title}", style="bold")
        console.print(remedy.snippet, soft_wrap=True, end="\n\n")  # Unwrapped, to be pasted.
        item(f"Price: {remedy.price}\nCheck: {remedy.check}")
        if remedy.trial:
            console.print(f"  Try it first: {remedy.trial}", soft_wrap=True)


def _table(corner: str, *headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(corner, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _size(size: int | None) -> str:
    return "–" if size is None else format_bytes(size)


def _processes(processes: list[Process]) -> Table:
    table = _table("Process", "Allocator", "Arenas", "RSS", "PSS", "In use")
    for process in processes:
        limit = f" (limit {format_bytes(process.limit_bytes)})" if process.limit_bytes else ""
        table.add_row(
            process.name + limit,
            process.allocator or "–",
            process.arenas_text,
            _size(process.rss_bytes),
            _size(process.pss_bytes),
            _size(process.in_use_bytes),
            *([f"({process.caveat})"] if process.caveat else []),
        )
    programs = [process for process in processes if not process.is_cgroup]
    if len(programs) > 1 and all(p.pss_bytes and p.files == programs[0].files for p in programs):
        rss = sum(process.rss_bytes or 0 for process in programs)
        pss = sum(process.pss_bytes or 0 for process in programs)
        caveat = ["", "(at least)"] if any(process.lacks for process in programs) else []
        table.add_row(f"All {len(programs)}", "", "", _size(rss), _size(pss), *caveat, style="bold")
    return table


def _regions(processes: list[Process]) -> Table:
    table = _table("Region", *(process.name for process in processes))
    for region, label in REGION_LABELS.items():
        if any(region in process.regions for process in processes):
            cells = [
                f"{format_bytes(size)} {size / sum(process.regions.values()):4.0%}"
                if (size := process.regions.get(region))
                else ""
                for process in processes
            ]
            table.add_row(label, *cells)
    return table


def _details(processes: list[Process]) -> Table:
    table = _table("Reported", *(process.name for process in processes))
    columns = [details_of(process) for process in processes]
    for label in dict.fromkeys(label for column in columns for label in column):
        table.add_row(label, *(_size(column.get(label)) for column in columns))
    return table


def _side_by_side(sides: SideBySide) -> Table:
    table = _table("", sides.first, sides.second, "Change")
    for row in sides.rows:
        change = format_bytes(row.second_bytes - row.first_bytes, signed=True)
        table.add_row(row.label, _size(row.first_bytes), _size(row.second_bytes), change)
    return table
