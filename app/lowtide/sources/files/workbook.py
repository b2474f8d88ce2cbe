"""Excel workbooks. Every sheet that holds a table of times is read."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl

from lowtide.sources.files import errors
from lowtide.sources.files.content import read_whole
from lowtide.sources.files.errors import placed, quote
from lowtide.sources.files.layout import NoHeaderError
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.sources.files.table import RowBlock, read_table
from lowtide.units import InputError

BLOCK_ROWS = 1000
MAX_ROWS = 2**20  # Excel's own limit.


def read_workbook(path: Path, draft: Draft) -> ParsedFile:
    draft.sizes.likely_mark = "point"
    failures = []
    sheets = open_sheets(read_whole(path))
    for sheet in sheets:
        try:
            with suppress(NoHeaderError):
                read_table(partial(blocks_of, sheet), draft)
                continue
            failures.append(f"sheet {quote(sheet.title)}")
        except InputError as error:
            error.args = (re.sub("^line ", "row ", str(error)),)
            raise placed(f"sheet {quote(sheet.title)}", error) from None
    if len(failures) == len(sheets):
        raise NoHeaderError
    draft.left_out += failures
    return draft.finish("Excel workbook")


def open_sheets(content: bytes) -> list[Any]:
    try:
        # zipfile never unpacks more of a member than its stated size.
        if sum(member.file_size for member in ZipFile(io.BytesIO(content)).infolist()) <= (
            errors.MAX_DOCUMENT_BYTES
        ):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return list(book.worksheets)
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise _damaged() from error
    raise errors.too_large(errors.MAX_DOCUMENT_BYTES)


def blocks_of(sheet: Any) -> Iterator[RowBlock]:
    sheet.reset_dimensions()  # Some tools state a wrong size, which would cut the table short.
    rows = sheet.iter_rows(values_only=True)
    cells = 0
    for first in count(1, BLOCK_ROWS):
        try:
            block = [[_text(cell) for cell in row] for row in islice(rows, BLOCK_ROWS)]
        except Exception as error:
            raise _damaged() from error
        if not block:
            return
        width = max(map(len, block))  # A sheet does not store the empty cells that end a row.
        cells += width * len(block)
        if first > MAX_ROWS or cells > errors.MAX_VALUES:
            raise errors.too_many("cells", errors.MAX_VALUES)
        yield RowBlock(
            range(first, first + len(block)), [row + [""] * (width - len(row)) for row in block]
        )


def _text(cell: object) -> str:
    if isinstance(cell, datetime):  # Stored as a fraction of a day, so 17:00 can be 16:59:59.999.
        return (cell + timedelta(milliseconds=5)).isoformat(timespec="seconds")
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds():.0f} s"
    return "" if cell is None else str(cell)


def _damaged() -> InputError:
    return InputError(
        "it is an archive, or a damaged workbook. Unpack it, or save it again as .xlsx."
    )
