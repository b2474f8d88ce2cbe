"""Finds a table's header below any titles, and its column of times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from lowtide.sources.files.elapsed import elapsed_seconds, match_elapsed
from lowtide.sources.files.errors import UnclearError, listed, quote
from lowtide.sources.files.labels import Label, mentions_memory, words
from lowtide.sources.files.load import LoadColumn
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.sizes import is_empty, looks_like_size, unit_named
from lowtide.sources.files.times import TimeReader, looks_like_time
from lowtide.types import Metric
from lowtide.units import DAY, InputError

Row = Sequence[str]
MAX_TITLE_ROWS = 100
SAMPLE_ROWS = 200  # Looked at to tell what a column holds.

# These are matched against a heading's words, run together.
_TIME = re.compile(
    r"(sample|event|current|unix|epoch|utc|local)?(time(stamp|generated)?|date(time)?|ts|epoch|unix)"
    r"(utc|gmt|local|iso|unix|epoch|ms|s(ec(ond)?s?)?|milliseconds)*"
)
_ELAPSED = re.compile(
    r"(?=.)(t|elapsed|(up|e|run|wall|rel|relative)?time(stamp)?|age|offset|duration|after|when"
    r"|since(start)?|h?h:?mm(ss)?|mmss|in|ms(ec)?|(milli)?sec(ond)?s?|min(ute)?s?|hours?|hrs?|days?"
    r"){1,4}[smhd]?"
)
_OTHER_TIME = re.compile(r"time|date|start|begin|end$|edat$")
_NOT_SAMPLED = re.compile(r"period|creat|starttime|end$")  # Such a time column loses a tie.
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|average|avg|mean|max(imum)?|min(imum)?", re.I)
_ROLE_WORDS = {"service": "workload", "pod": "replica"}


class NoHeaderError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "no header names a column of times. Name it with --time-column, or give the file a "
            "first line such as timestamp,workload,replica,memory_bytes,limit_bytes."
        )


@dataclass
class Layout:
    header: Row
    units: Row  # The row below the header, if it names units.
    time: list[int] = field(default_factory=list)  # One column, or a date and a time of day.
    is_elapsed: bool = False  # The times have no date.
    names: dict[str, int] = field(default_factory=dict)  # Columns, by the keys of NAMING.
    values: dict[int, Label] = field(default_factory=dict)
    loads: dict[int, LoadColumn] = field(default_factory=dict)

    def said(self, column: int) -> list[str]:
        return words(f"{self.header[column]} {cell_at(self.units, column)}")

    def describe(self) -> dict[str, str]:
        roles = dict.fromkeys(self.time, "elapsed time" if self.is_elapsed else "time")
        for role, column in self.names.items():
            roles[column] = _ROLE_WORDS.get(role, role)
        for column, label in self.values.items():
            roles[column] = (label.quantity or Metric.MEMORY).replace("_", " ")
        for column, load in self.loads.items():
            roles[column] = "CPU" if load.metric is Metric.CPU else "traffic"
        return {one.strip(): roles[at] for at, one in enumerate(self.header) if at in roles}


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def spelled(heading: str) -> str:
    return "".join(words(heading))


def named_by(option: str | None, header: Row) -> list[int]:
    """The columns that an option lists by heading, whatever the case and spaces, or by number."""

    def bare(text: str) -> str:
        return re.sub(r"[\s_*`]", "", text).casefold()

    wanted = f",{bare(option or '')},"
    named = [at for at, one in enumerate(header) if bare(one) and f",{bare(one)}," in wanted]
    return named or [at for at in range(len(header)) if f",{at + 1}," in wanted]


def is_time_heading(heading: str) -> bool:
    return len(heading) < 40 and bool(_TIME.fullmatch(spelled(heading)))


def find_header(rows: Sequence[Row], option: str | None = None) -> tuple[int, list[int]] | None:
    """The index of the header among a table's first rows, and the columns that may hold times."""
    named: tuple[int, list[int]] | None = None
    guess: tuple[int, list[int]] | None = None
    other: int | None = None
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if named and any(_is_a_time(cell_at(row, at)) for at in named[1]):
            return named
        filled = [column for column, cell in enumerate(row) if cell.strip(" -:=")]
        sizes = {at for at in filled if looks_like_size(row[at])}
        dates = [at for at in filled if at not in sizes and looks_like_time(row[at])]
        if filled and _starts_a_sample(row[filled[0]]):
            dates = [filled[0], *dates]
        elif _is_units(row) and index - 1 in (other, named and named[0]):
            continue
        elif len(filled) > 1 and (columns := _time_headings(row, option, bool(sizes))):
            named = index, columns
            continue
        if not dates and filled and len(row) > 1 and not (sizes and other == index - 1):
            other = index
        elif dates and other is not None and not guess and sizes - {dates[-1]}:
            guess = other, dates[:2]  # A header in another language, or none over its times.
    return named or guess


def find_times(layout: Layout, named: list[int], body: Sequence[Row], options: FileOptions) -> None:
    """Choose the column: one that is called the time, else the finest dates, else elapsed time."""
    header = layout.header
    headings = [spelled(heading) for heading in header]
    chosen = named_by(options.time_column, header)[:1]
    if options.time_column and not chosen:
        raise _which_time(f"no column is named {quote(options.time_column)}.", header)
    ranks: dict[int, tuple[int, int, bool, int]] = {}
    firsts: dict[int, str] = {}
    for at, heading in enumerate(headings):
        sample = (cell_at(row, at).strip() for row in body[:SAMPLE_ROWS])
        firsts[at] = first = next((one for one in sample if re.search(r"\d", one)), "")
        is_named = at in (chosen or named)
        is_number = looks_like_size(first)
        is_sought = is_named or _OTHER_TIME.search(heading)
        if is_number and at not in chosen and (not is_sought or mentions_memory(header[at])):
            continue
        is_elapsed = _is_elapsed(first, heading, options)
        is_date = not is_elapsed and (looks_like_time(first) or (is_named and is_number))
        if not (is_named or is_date):
            continue
        cells = [cell_at(row, at) for row in body]
        if is_elapsed and not chosen and not _is_mostly_monotonic(cells[:SAMPLE_ROWS]):
            continue
        count = len(set(cells))
        if not is_date:
            tier = 2 if is_elapsed else 4
        elif is_time_heading(header[at]) and (heading != "date" or ":" in first):
            tier = 0
        else:
            tier = 1 if count > 1 else 3
        ranks[at] = tier, -count * (tier == 1), bool(_NOT_SAMPLED.search(heading)), at
    if not ranks:
        raise _which_time("no column holds times that run on from row to row.", header)
    time = chosen[0] if chosen else min(ranks, key=ranks.__getitem__)
    layout.time, layout.is_elapsed = [time], ranks[time][0] == 2
    days = [at for at in ranks if headings[at] in ("date", "day") and ranks[at][0] in (1, 3)]
    clocks = [at for at in ranks if headings[at] in ("time", "hour") and ":" in firsts[at][:3]]
    if days and clocks and time in (days[0], clocks[0]):
        layout.time, layout.is_elapsed = [days[0], clocks[0]], False
    elif not chosen and ranks[time][0] == 0:
        _check_agree({header[at]: firsts[at] for at in ranks if ranks[at][0] == 0}, options)
    elif "timestamp,workload" in ",".join(headings[time:]) and "memorybytes" in headings:
        layout.is_elapsed &= bool(options.time_unit) or not firsts[time].isdigit()  # Plain CSV.


def is_aside(row: Row, header: Row) -> bool:
    """Whether a row is no data: empty, a rule, a comment, a total, a repeated header or prose."""
    first = next((cell.strip("\ufeff *") for cell in row if not is_empty(cell)), "")
    return (
        not first.strip("-+=:")
        or first.startswith(("#", "```"))
        or bool(_SUMMARY.fullmatch(first.rstrip(":")))
        or (len(row) == 1 and not (header[0] or header[-1]))
        or (first in "".join(header) and _filled(row) == _filled(header))
    )


def _filled(row: Row) -> list[str]:
    return [cell.strip("\ufeff ") for cell in row if not is_empty(cell)]


def units_below(rows: Sequence[Row], index: int) -> Row:
    return rows[index + 1] if index + 1 < len(rows) and _is_units(rows[index + 1]) else []


def _is_a_time(cell: str) -> bool:
    return looks_like_time(cell) or bool(match_elapsed(cell))


def _starts_a_sample(cell: str) -> bool:
    is_elapsed = bool(match_elapsed(cell) and re.search(r"\d", cell) and re.search("[a-z+]", cell))
    return is_elapsed or looks_like_time(cell)


def _time_headings(row: Row, option: str | None, has_sizes: bool) -> list[int]:
    if any(looks_like_time(cell) and "{" not in cell for cell in row[:2]):
        return []  # A title, such as "Start time, 2026-04-21 17:00".
    given = [] if has_sizes else named_by(option, row)
    return given or [
        at
        for at, cell in enumerate(row)
        if is_time_heading(cell)
        or (len(cell) < 40 and not has_sizes and _ELAPSED.fullmatch(spelled(cell)))
        or (len(cell) < 40 and not has_sizes and words(cell)[-1:] in (["time"], ["timestamp"]))
    ]


def _is_elapsed(first: str, heading: str, options: FileOptions) -> bool:
    """Whether a column holds elapsed time. A number that could be a date is taken for one."""
    is_said = options.time_unit or (_ELAPSED.fullmatch(heading) and not _TIME.fullmatch(heading))
    is_date = r"\d(?:\D\d{3}){3}|\d{9}|[\d.,]+[eE]\+?(?:0?9|1\d)"
    is_date += "" if is_said else r"|[45]\d{4}\b|20\d\d[01]\d{3}$"
    return bool(match_elapsed(first)) and not re.match(is_date, first)


def _is_mostly_monotonic(cells: Row) -> bool:
    """Whether the values mostly move one way, as a clock does and a latency column does not."""
    matches = filter(None, map(match_elapsed, cells))
    seconds = [elapsed_seconds(one, "hours", _roughly) or 0 for one in matches]
    steps = [after - before for before, after in pairwise(seconds)]
    turns = min(sum(step < 0 for step in steps), sum(step > 0 for step in steps))
    return turns <= max(1, len(steps) / 4)


def _roughly(number: str) -> float:
    return float(re.sub(r"[^\d.e+-]|\.(?=.*\.)", "", number.replace(",", ".")))


def _check_agree(firsts: dict[str, str], options: FileOptions) -> None:
    times = [0]
    with suppress(InputError):
        times = list(map(TimeReader(options).read_one, firsts.values()))
    if (days := (max(times) - min(times)) // DAY) >= 1:  # Less may be due to time zones.
        raise _which_time(f"the columns of times disagree by {days:,} days.", [*firsts])


def _which_time(reason: str, headings: Row) -> UnclearError:
    choices = [one.strip() for one in headings if one.strip()]
    message = f"{reason} Name one of {listed(choices)} with --time-column."
    return UnclearError(message, "time_column", choices[:SAMPLE_ROWS])


def _is_units(row: Row) -> bool:
    cells = [cell.strip(" ()[]") for cell in row]
    if any(looks_like_time(cell) or looks_like_size(cell) for cell in cells):
        return False
    if any(map(is_time_heading, cells[:1])):
        return False
    return any(map(unit_named, cells)) or any(cell.lower() in ("unit", "units") for cell in cells)
