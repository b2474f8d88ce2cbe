"""Tells a file's format from its content, never its name, and hands it to that reader."""

import re
from pathlib import Path

from lowtide.sources.files import heroku, lines
from lowtide.sources.files.content import decode, read_blocks, read_start
from lowtide.sources.files.delimited import read_delimited
from lowtide.sources.files.documents import read_documents
from lowtide.sources.files.errors import PlacedError, UnclearError
from lowtide.sources.files.layout import NoHeaderError
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.units import KIB, InputError

START_BYTES = 64 * KIB
_JSON = re.compile(r'\s*+(```\w*+\s*+)?(//.*+)?[\[\s]*+(\{\s*+["}/]|\])')
# A list of plain values, or brackets with no end. Taken for a table, it is slow to refuse.
_JSON_LIST = re.compile(r'\s*+\[[\[\s]*+(("[^"\n]*+"|[-+.\de]++|true|false|null)\s*+,|\Z)')
# Marks input for `lowtide diagnose`. Checked only once a file fails to read as a time series.
_SNAPSHOT = re.compile(
    r"^(?:Rss:|Pid:|system bytes|Total: reserved=|(?:total_)?inactive_file \d|MALLOC: )"
    r"|Address +(?:Kbytes|Perm)|<malloc version|jemalloc statistics|garbage-first heap|PSYoungGen"
    r"|\bHeapInuse\"? ?[:=]|\bheapTotal\"?:|Restart Count:",
    re.MULTILINE,
)


def read_by_format(path: Path, draft: Draft) -> ParsedFile:
    start = read_start(path, START_BYTES)
    if start.startswith(b"PK\x03\x04"):
        from lowtide.sources.files.workbook import read_workbook  # Slow to import.

        return read_workbook(path, draft)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or encrypted workbook. Save it as a plain .xlsx.")
    text = decode(start)
    if not text.strip():
        raise InputError("it is empty. Export it again.")
    if start.count(0) > len(start) / 3 and "\0" in text:
        raise InputError("it is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.")
    if heroku.MARKER.search(text):
        return heroku.read_heroku(path, draft)
    try:
        return _read_text(path, draft, text)
    except InputError as error:
        if _SNAPSHOT.search(text) and not isinstance(error, PlacedError | UnclearError):
            raise InputError(
                "it is a snapshot of a process or a pod, not memory over time. "
                "Give it to `lowtide diagnose`, or upload it as a snapshot."
            ) from None
        raise


def _read_text(path: Path, draft: Draft, start: str) -> ParsedFile:
    names_columns = draft.options.time_column or draft.options.memory_column
    if not names_columns and lines.recognises(start):
        return lines.read_log(path, draft)
    if _JSON.match(start) or _JSON_LIST.match(start):
        return read_documents(path, draft)
    try:
        return read_delimited(path, draft)
    except NoHeaderError:
        # A busy app can log a great deal before its first sample.
        if any(map(heroku.MARKER.search, read_blocks(path))):
            return heroku.read_heroku(path, draft)
        if not _SNAPSHOT.search(start) and lines.recognises(start, weakly=True):
            return lines.read_log(path, draft, weakly=True)
        raise
