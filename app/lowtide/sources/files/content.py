"""Opens a file, gzipped or not, as bytes or as text of a bounded size."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

from lowtide.decoding import NotTextError, read_text
from lowtide.sources.files import errors
from lowtide.units import MIB, InputError, format_bytes

BLOCK_BYTES = MIB // 2


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file, gzip.open(file) as unpacked:
        yield cast(IO[bytes], unpacked) if file.peek(2).startswith(b"\x1f\x8b") else file


def read_start(path: Path, size: int) -> bytes:
    with open_bytes(path) as file:
        return _read_characters(file, size)


def read_whole(path: Path) -> bytes:
    with open_bytes(path) as file:
        content = file.read(errors.MAX_DOCUMENT_BYTES + 1)
    if len(content) > errors.MAX_DOCUMENT_BYTES:
        raise errors.too_large(errors.MAX_DOCUMENT_BYTES)
    return content


def decode(content: bytes) -> str:
    return str(read_text(content))


def read_blocks(path: Path) -> Iterator[str]:
    """The text in blocks of whole lines, whatever the line ends were."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    block, rest, size, lines = "", "", 0, 0
    for piece in read_pieces(path):
        whole, end, rest = (rest + line_ends.decode(piece)).rpartition("\n")
        if len(rest) >= errors.MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {format_bytes(errors.MAX_LINE_BYTES)}.")
        size += len(piece)
        if size > errors.MAX_TEXT_BYTES:
            raise errors.too_large(errors.MAX_TEXT_BYTES)
        lines += whole.count("\n")
        if lines > errors.MAX_LINES:
            raise errors.too_many("lines", errors.MAX_LINES)
        if end:
            yield from filter(None, [block])
            block = whole + end
    if block := block + rest + line_ends.decode("", final=True):
        yield block


def read_lines(path: Path) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, read_blocks(path)))


def read_pieces(path: Path) -> Iterator[str]:
    """Decode the file in pieces. The first piece that is not ASCII decides the encoding."""
    with open_bytes(path) as file:
        pieces = iter(lambda: _read_characters(file, BLOCK_BYTES), b"")
        for piece in pieces:
            if piece.isascii():
                yield piece.decode("ascii")
                continue
            try:
                for text in codecs.iterdecode(chain([piece], pieces), read_text(piece).encoding):
                    yield text.removeprefix("\ufeff")
            except UnicodeDecodeError:
                raise NotTextError from None


def _read_characters(file: IO[bytes], size: int) -> bytes:
    """Read `size` bytes, and a few more if that would cut a character in two."""
    content = bytearray(file.read(size))
    while not content[-2:].isascii() and len(content) < 2 * size and (more := file.read(4)):
        content += more
    return bytes(content)
