"""`pmap` from procps, old and new, and BusyBox: whole, sorted, cut short or with a prompt."""

import re
from collections.abc import Iterator

from lowtide.diagnosis.libraries import file_name
from lowtide.diagnosis.mapping import Mapping, check_count
from lowtide.diagnosis.model import Snapshot
from lowtide.diagnosis.readers import pmap_extended
from lowtide.diagnosis.regions import describe
from lowtide.units import KIB

_TITLE = re.compile(r"^[ \t]*+(\d{1,7}):[ \t]++(\S++).*", re.MULTILINE)
_ROW = re.compile(
    r"\n[ \t]*+([0-9a-f]{8,16})[ \t]++(\d{1,15})K?((?:[ \t]++(?:\d{1,15}|-)(?=[ \t])){0,3})"
    r"[ \t]++([r-][w-][x-][sp-][R-]?)(.*)"
)
_TOTAL = re.compile(
    r"^[ \t]*+total(?:[ \t]++kB)?[ \t]++(\d{1,15})K?((?:[ \t]++\d{1,15})*+)", re.MULTILINE
)


def read_pmap(text: str) -> Iterator[Snapshot]:
    if _ROW.search(text):
        form, read_listing = "pmap", _read_listing
    elif pmap_extended.ROW.search(text):
        form, read_listing = "pmap_extended", pmap_extended.read_listing
    else:
        return
    titles = list(_TITLE.finditer(text))
    # Sorting moves the title among the rows, so only a second title parts two processes.
    cuts = [0, *(title.start() for title in titles[1:]), len(text)]
    for index, title in enumerate(titles or [None]):
        empty = Snapshot(format=form)
        if title:
            empty.pid, empty.program = int(title[1]), file_name(title[2]).strip("{}:")[:100]
        if snapshot := read_listing(text[cuts[index] : cuts[index + 1]], empty):
            yield snapshot


def _read_listing(text: str, snapshot: Snapshot) -> Snapshot | None:
    mappings: dict[int, Mapping] = {}
    measured = proportional = False
    repeated: list[Mapping] = []  # pmap lists and sums a mapping twice if it grows meanwhile.
    for row in _ROW.finditer(text):
        address, kib, columns, mode, name = row.groups()
        start, size = int(address, 16), int(kib) * KIB
        if not size:  # Some versions print an empty twin of each row.
            continue
        figures = [int(figure) * KIB for figure in columns.split() if figure != "-"]
        measured |= bool(figures)
        proportional |= len(figures) == 3 and len(mode) == 4  # BusyBox has PSS in RSS's place.
        resident, written, *_ = [*figures, 0, 0]
        if start in mappings:
            repeated.append(mappings[start])
        permissions = mode[:3] + ("s" if mode[3] == "s" else "p")
        mappings[start] = Mapping(start, start + size, permissions, _name(name), resident, written)
        check_count(len(mappings) + len(repeated))
    if not mappings:
        return None

    rows = list(mappings.values())
    if total := _TOTAL.search(text):
        snapshot.cut_short = sum(row.size for row in rows + repeated) < int(total[1]) * KIB * 0.99
        totals = [
            max(0, int(figure) * KIB - excess)
            for figure, excess in zip(total[2].split(), _sums(repeated), strict=False)
        ]
    else:
        snapshot.cut_short = not _looks_whole(rows)
        totals = [] if snapshot.cut_short else _sums(rows)
    if measured and totals and proportional:
        snapshot.pss_bytes = totals[0]
    elif measured and totals:
        snapshot.rss_bytes = totals[0]
        snapshot.anonymous_bytes = totals[1] if len(totals) > 1 else None
        snapshot.cut_short |= sum(row.resident for row in rows) < totals[0] * 0.99
    return describe(snapshot, rows)


def _sums(rows: list[Mapping]) -> list[int]:
    return [sum(row.resident for row in rows), sum(row.anonymous for row in rows)]


def _looks_whole(rows: list[Mapping]) -> bool:
    """A whole listing has the stack and the program's code, and rows with nothing resident."""
    return (
        any(row.name == "[stack]" for row in rows)
        and any(row.is_program for row in rows)
        and any(row.resident == 0 for row in rows)
    )


def _name(column: str) -> str:
    name = column.strip()
    if name.startswith("[") and not name.startswith("[anon:"):
        name = name.replace(" ", "")
    return "" if name == "[anon]" else name
