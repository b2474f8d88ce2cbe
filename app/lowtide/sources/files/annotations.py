"""Annotations in a CSV or a workbook: a row for each deploy, change, incident or note."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lowtide.sources.files.content import read_start, read_whole
from lowtide.sources.files.delimited import read_rows
from lowtide.sources.files.errors import PlacedError, quote, too_many
from lowtide.sources.files.labels import words
from lowtide.sources.files.layout import MAX_TITLE_ROWS, NoHeaderError, Row
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.times import TimeReader
from lowtide.units import InputError

MAX_ROWS = 20_000
_PADDING = str.maketrans("\N{NO-BREAK SPACE}", " ", "\0")  # From web pages and fixed-width exports.
TIMES = ("start", "time", "date")
FLEET = ("*", "all", "fleet")
# The headings of each column, the best first.
HEADINGS = {
    "start": ("start", "starttime", "startedat", "from", "timestamp", "datetime", "at", "when"),
    "date": ("date", "startdate", "day"),
    "time": ("time", "timeofday"),
    "end": ("end", "endtime", "enddate", "endedat", "timeend", "until", "to"),
    "workloads": ("workload", "workloads", "service", "services", "app", "application"),
    "kind": ("kind", "type", "category"),
    "title": ("title", "summary", "what", "name"),
    "text": ("text", "details", "description", "notes", "comment"),
    "link": ("link", "url"),
    "author": ("author", "by", "who", "user"),
    "rollout": ("rollout",),
}
KINDS = {
    "deploy": ("deploy", "deployment", "release", "rollback"),
    "allocator": ("allocator", "allocatorchange"),
    "config": ("config", "configchange", "configuration", "configurationchange"),
    "incident": ("incident", "outage", "alert"),
    "note": ("note", "comment"),
}
Table = list[tuple[str, Row]]  # The header and the rows below it, each with its place.


class AnnotationRow(NamedTuple):
    place: str  # Where the row is in its file, such as "line 7".
    kind: str  # Empty if the row names no kind.
    start: int
    end: int | None
    workloads: list[str]  # Empty for the whole fleet.
    title: str
    text: str
    link: str
    author: str
    rollout: str


def read_annotations(path: Path, options: FileOptions) -> list[AnnotationRow]:
    """Read every row, or raise InputError at the first bad one."""
    try:
        tables = _read_tables(path)
    except NoHeaderError:
        raise InputError(
            "no header names a start and a workload. Give the file a first line such as "
            "start,workload,kind,title."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip data is damaged or cut short.") from None
    if not (rows := [row for table in tables for row in _read_table(table, options)]):
        raise InputError("it has no rows below its header.")
    if len(rows) > MAX_ROWS:
        raise too_many("rows", MAX_ROWS)
    return rows


def _read_tables(path: Path) -> list[Table]:
    start = read_start(path, 4)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or encrypted workbook. Save it as a plain .xlsx.")
    if not start.startswith(b"PK\x03\x04"):
        return [_table((f"line {line}", row) for line, row in read_rows(path, _find_header))]
    from lowtide.sources.files import workbook  # Slow to import.

    tables = []
    for sheet in workbook.open_sheets(read_whole(path)):
        with suppress(NoHeaderError):
            tables.append(
                _table(
                    (f"sheet {quote(sheet.title)}, row {line}", row)
                    for block in workbook.blocks_of(sheet)
                    for line, row in zip(block.lines, block.rows(), strict=True)
                )
            )
    if not tables:
        raise NoHeaderError
    return tables


def _table(rows: Iterator[tuple[str, Row]]) -> Table:
    filled = (one for one in rows if any(map(str.strip, one[1])))
    top = list(islice(filled, MAX_TITLE_ROWS))
    if not (found := _find_header([row for _, row in top])):
        raise NoHeaderError
    table = top[found[0] :] + list(islice(filled, MAX_ROWS))
    if next(filled, None):
        raise too_many("rows", MAX_ROWS)
    return table


def _read_table(table: Table, options: FileOptions) -> list[AnnotationRow]:
    (_, header), *below = table
    columns = _columns(header)
    # The header comes again where two files were joined.
    body = [(at, row, _cells(row, columns)) for at, row in below if list(row) != list(header)]
    body = [(at, row, cells) for at, row, cells in body if not _is_comment(row, cells, columns)]
    times = TimeReader(options)
    headings = (header[columns[name]] for name in TIMES if name in columns)
    if words(next(headings))[-1:] in (["utc"], ["gmt"]):
        times.take_as_utc()
    written = [cells[name] for _, _, cells in body for name in ("start", "end")]
    times.settle(written, lambda: written)
    rows = []
    for place, row, cells in body:
        try:
            if any(map(str.strip, row[len(header) :])):
                raise InputError(
                    "it has more fields than the header. "
                    "Put quotation marks around text with a separator."
                )
            rows.append(_annotation(place, cells, times))
        except InputError as error:
            raise PlacedError(place, str(error)) from None
    return rows


def _columns(header: Row) -> dict[str, int]:
    spelled = ["".join(words(cell)).removesuffix("utc").removesuffix("gmt") for cell in header]
    places = {
        name: [spelled.index(one) for one in headings if one in spelled]
        for name, headings in HEADINGS.items()
    }
    return {name: found[0] for name, found in places.items() if found}


def _find_header(rows: Sequence[Row]) -> tuple[int, list[int]] | None:
    """A comment above the header may name columns too, so those are tried last."""
    for index, row in sorted(enumerate(rows), key=lambda one: "".join(one[1][:1]).startswith("#")):
        columns = _columns(row)
        times = [columns[name] for name in TIMES if name in columns]
        if times and "workloads" in columns:
            return index, times
    return None


def _is_comment(row: Row, cells: dict[str, str], columns: dict[str, int]) -> bool:
    """A title or a ticket's number may begin with # too, but its row has a time."""
    first = row[0].strip()
    if not first.startswith("#"):
        return first.startswith("```")
    if any(columns.get(name) == 0 for name in (*TIMES, "end", "workloads", "kind")):
        return True
    if re.match(r"#+(\s|$)", first):
        return not re.search(r"\d\d", cells["start"])
    return not (cells["start"] or cells["workloads"])


def _cells(row: Row, columns: dict[str, int]) -> dict[str, str]:
    cells = dict.fromkeys(HEADINGS, "")
    cells |= {
        name: row[at].translate(_PADDING).strip() for name, at in columns.items() if at < len(row)
    }
    day = cells["date"].removesuffix("T00:00:00")  # As a workbook gives a date.
    if re.fullmatch("[0-9]{5}", day):  # Or, where the cell has lost its format, a count of days.
        day = str(date(1899, 12, 30) + timedelta(int(day)))
    cells["start"] = f"{day} {cells['start'] or cells['time']}".strip()
    return cells


def _annotation(place: str, cells: dict[str, str], times: TimeReader) -> AnnotationRow:
    start = times.read_one(cells["start"])
    end = times.read_one(cells["end"]) if cells["end"] else None
    if end is not None and end < start:
        raise InputError("it ends before it starts.")
    spelled = "".join(words(cells["kind"]))
    kind = next((kind for kind, names in KINDS.items() if spelled in names), "")
    if cells["kind"] and not kind:
        raise InputError(f"{quote(cells['kind'])} is not a kind: {', '.join(KINDS)}.")
    names = [name.strip() for name in re.split(r"[,;|\n]", cells["workloads"]) if name.strip()]
    if not names:
        raise InputError("it names no workload. Write * for the whole fleet.")
    workloads = [] if len(names) == 1 and names[0].lower() in FLEET else names
    texts = (cells[name] for name in ("title", "text", "link", "author", "rollout"))
    return AnnotationRow(place, kind, start, end, workloads, *texts)
