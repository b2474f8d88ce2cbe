"""Parses JSON through a window of bounded memory, since parsed it takes 10 to 30 times its size."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from lowtide.sources.files import errors
from lowtide.sources.files.errors import PlacedError, quote
from lowtide.units import MIB, InputError

WINDOW_BYTES = 280 * MIB  # Once parsed. About a million Prometheus samples.
TOO_LARGE = object()  # Stands for a value that does not fit the window.

_PARSED_BYTES = {"{": 200, "[": 90, ",": 40, '"': 30}  # What each character makes Python allocate.
_MARGIN = 64  # This near the window's end, a number or a word may have been cut short.
_SPACE = re.compile(r"\s*+")
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s++|```\w*+)*+")
_DECODER = json.JSONDecoder()


class JsonWindow:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._next_piece = next(pieces, None)
        self._text, self._at, self._first_line = "", 0, 1
        self._members = 0
        self._slide()

    def has_document(self) -> bool:
        return bool(self._peek(_BETWEEN_DOCUMENTS))

    def value(self) -> Any:
        """The next value, or TOO_LARGE, after which `members` steps through it."""
        self._peek()
        value = self._parse()
        return self._parse() if value is TOO_LARGE and self._slide() else value

    def members(self) -> Iterator[str | int]:
        """The keys or indexes of the next object or list. The caller takes each one's value."""
        closing = {"{": "}", "[": "]"}.get(self._peek())
        if not closing:
            raise InputError("the JSON holds an endless text or number.")
        self._at += 1
        for index in count():
            if self._peek() == closing:
                self._at += 1
                return
            self._members += 1
            if self._members > errors.MAX_SERIES:
                raise errors.too_many("series", errors.MAX_SERIES)
            if index:
                self._expect(",")
            if closing == "]":
                yield index
            elif isinstance(key := self.value(), str):
                self._expect(":")
                yield key
            else:
                raise self._broken(self._at)

    def _parse(self) -> Any:
        has_more, edge = self._next_piece is not None, len(self._text) - _MARGIN
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if has_more and (error.pos > edge or error.msg.startswith("Unterminated")):
                return TOO_LARGE
            raise self._broken(error.pos) from None
        except (RecursionError, ValueError):
            raise InputError("the JSON nests too deeply, or holds an endless number.") from None
        if has_more and end > edge:
            return TOO_LARGE
        self._at = end
        return value

    def _peek(self, gap: re.Pattern[str] = _SPACE) -> str:
        """The next character after any gap, or "" at the end."""
        while skipped := gap.match(self._text, self._at):
            self._at = skipped.end()
            if self._at < len(self._text) - _MARGIN or not self._slide():
                break
        return self._text[self._at : self._at + 1]

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise self._broken(self._at)
        self._at += 1

    def _slide(self) -> bool:
        """Drop what was read and fill the window again. Returns whether it took in more text."""
        if self._next_piece is None:
            return False
        self._first_line += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :], 0
        parts = [self._text]
        objects, length, is_ascii = _object_bytes(self._text), len(self._text), self._text.isascii()
        while (piece := self._next_piece) is not None:
            objects, length = objects + _object_bytes(piece), length + len(piece)
            is_ascii &= piece.isascii()
            # Text is held twice, raw and parsed. One emoji makes all of it 4 bytes a character.
            if objects + 2 * length * (1 if is_ascii else 4) > WINDOW_BYTES:
                break
            parts.append(piece)
            self._next_piece = next(self._pieces, None)
        self._text = "".join(parts)
        return len(parts) > 1

    def _broken(self, at: int) -> InputError:
        line = self._first_line + self._text.count("\n", 0, at)
        found = quote(self._text[at : at + 20]) if at < len(self._text) else "its end"
        return PlacedError(f"line {line}", f"the JSON breaks off at {found}. Export it again.")


def _object_bytes(text: str) -> int:
    return sum(text.count(character) * size for character, size in _PARSED_BYTES.items())
