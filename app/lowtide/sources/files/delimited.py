"""CSV, with commas, semicolons, tabs, bars or spaces between its fields."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path

from lowtide.sources.files.content import read_blocks, read_lines
from lowtide.sources.files.errors import PlacedError
from lowtide.sources.files.layout import MAX_TITLE_ROWS, NoHeaderError, Row, find_header
from lowtide.sources.files.packed import split
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.sources.files.table import RowBlock, read_table

SEPARATORS = ",;\t|"
# Between aligned columns, but not within a date and time, a size, or a heading and its unit.
_SPACES = re.compile(r"(?<=\S)(?: {2,}|(?<![-/]\d\d)(?<![-/.]\d{4}) (?![KMGk]i?B\b|\())(?=\S)")
WIDE = 500  # From this many columns, a block of text has too few rows to be worth reading alone.
HeaderFinder = Callable[[Sequence[Row]], tuple[int, list[int]] | None]


def read_delimited(path: Path, draft: Draft) -> ParsedFile:
    separator = _find_separator(path, partial(find_header, option=draft.options.time_column))
    if separator == ",":  # Where the decimal mark is a comma, the separator is not.
        draft.sizes.likely_mark = "point"
    layout = read_table(partial(_blocks, path, separator), draft)
    return draft.finish(f"CSV, a {'row per sample' if layout.names else 'column per series'}")


def read_rows(path: Path, find: HeaderFinder) -> Iterator[tuple[int, Row]]:
    """Each row with its line, for a table of another kind whose header `find` knows."""
    for block in _blocks(path, _find_separator(path, find)):
        yield from zip(block.lines, block.rows(), strict=True)


def _find_separator(path: Path, find: HeaderFinder) -> str:
    """The separator that gives a header, with the most rows of the same width below it."""
    lines = list(islice(read_lines(path), MAX_TITLE_ROWS + 1))
    scores: dict[str, tuple[int, int]] = {}
    for separator in SEPARATORS + " ":
        rows: list[list[str]] = []
        texts, delimiter = _separated(iter(lines), separator)
        with suppress(csv.Error):
            rows.extend(csv.reader(texts, delimiter=delimiter, skipinitialspace=True))
        if found := find(rows):
            header, *below = rows[found[0] :]
            fitting = sum(len(row) == len(header) for row in below)
            # Any log has spaces, so they count only where every row fits.
            if separator != " " or (not scores and fitting == sum(map(any, below)) > 0):
                scores[separator] = fitting, len(header)
    if not scores:
        raise NoHeaderError
    return max(scores, key=scores.__getitem__)


def _separated(texts: Iterator[str], separator: str) -> tuple[Iterator[str], str]:
    return (
        (map(partial(_SPACES.sub, "\t"), texts), "\t") if separator == " " else (texts, separator)
    )


def _blocks(path: Path, separator: str) -> Iterator[RowBlock]:
    texts, separator = _separated(read_blocks(path), separator)
    first = 1
    for text in texts:
        if first > 1 and (columns := split(text, separator)):
            block = RowBlock(range(first, first + len(columns[0])), columns=columns)
            first += len(columns[0])
        else:
            block, first = _parse(text, texts, separator, first)
        yield block


def _parse(text: str, more: Iterator[str], separator: str, first: int) -> tuple[RowBlock, int]:
    """The rows of irregular text, and the next line's number. A quoted field may run into more."""
    lines: deque[str] = deque()
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        for part in chain([text], more):
            lines.extend(io.StringIO(part))
            while lines:
                yield lines.popleft()
        ended = True

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            if ended:  # Only an open quotation makes the reader look past a row's last line.
                raise csv.Error
            rows.append(row)
            if not lines and (len(rows) > MAX_TITLE_ROWS or len(row) < WIDE):
                break
    except csv.Error:
        raise PlacedError(
            f"line {_starts(first, rows)[-1]}",
            "a field runs on and on. Look for a quotation mark that is never closed.",
        ) from None
    after = first + reader.line_num
    starts = range(first, after) if reader.line_num == len(rows) else _starts(first, rows)[:-1]
    return RowBlock(starts, rows), after


def _starts(first: int, rows: list[list[str]]) -> list[int]:
    """The line on which each row starts, and the one after them."""
    return list(accumulate(("".join(row).count("\n") + 1 for row in rows), initial=first))
