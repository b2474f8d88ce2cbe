"""Reads the file's structure, and collects its mistakes by line. No message repeats a value."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path

import yaml

from lowtide.decoding import NotTextError, read_text
from lowtide.units import MIB, InputError, format_bytes, plural
from lowtide.yaml_nodes import File, Node, parse

MAX_FILE_BYTES = 4 * MIB
MAX_VALUES = 500_000  # With aliases spelt out. Every list at its limit holds a fifth of that.
MAX_SHOWN, MAX_CHOICES = 20, 50
_STANDARD_TAG = "tag:yaml.org,2002:"


class Document:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.mistakes: list[tuple[int, str]] = []
        self._budget = MAX_VALUES
        self.top = self._parse(content)

    def refuse(self, node: Node, message: str) -> None:
        marked = node.key or node.raw
        assert marked is not None
        self.mistakes.append((marked.start_mark.line + 1, message))

    def raise_mistakes(self) -> None:
        if found := sorted(set(self.mistakes)):
            lines = [f"{self.path}, line {line}: {text}" for line, text in found[:MAX_SHOWN]]
            title = f"{plural(len(found), 'mistake')}, so nothing was changed."
            raise InputError("\n".join([title, *lines]))

    def mapping(self, node: Node, names: Collection[str], what: str) -> dict[str, Node]:
        """A mapping's values, keyed by `names`. `history-days` and `historyDays` also match."""
        if not isinstance(node.raw, yaml.MappingNode):
            if node:
                self.refuse(node, f"{what} takes settings as name: value, one a line.")
            return {}
        known = {plain(name): name for name in names}
        found: dict[str, Node] = {}
        seen: dict[tuple[str, int], Node] = {}
        for key, value in node.entries():
            self.spend(1)
            spelt = plain(key) if isinstance(key, str) else ""
            # A key may override one that is merged in with `<<`, but not appear twice.
            place = spelt, id(value.parent and value.parent.raw)
            if later := seen.get(place):
                self.refuse(later, f"{known.get(spelt, 'This')} is given twice.")
            elif spelt in known:
                found.setdefault(known[spelt], value)
            elif not (node is self.top and str(key).startswith(("x-", "$schema"))):
                self.refuse(value, _unknown(key, names, what))
            seen[place] = value
            if value.raw and not value.raw.tag.startswith(_STANDARD_TAG):
                self.refuse(value, "Tags are not read. Write {env: NAME} or {file: PATH}.")
        return found

    def items(self, node: Node, what: str) -> list[Node]:
        if node and not isinstance(node.raw, yaml.SequenceNode):
            self.refuse(node, f"{what} is a list: start each entry with “- ”.")
        entries = [one for one in node if one]
        self.spend(len(entries))
        return entries

    def spend(self, values: int) -> None:
        self._budget -= values
        if self._budget < 0:
            raise InputError(f"{self.path} holds over {MAX_VALUES:,} values, counting aliases.")

    def _parse(self, content: bytes) -> Node:
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{self.path} is over {format_bytes(MAX_FILE_BYTES)}.")
        try:
            text = str(read_text(content))
            documents = [one for one in parse(File(self.path, text)) if one]
        except yaml.MarkedYAMLError as error:
            self.mistakes.append(_syntax_mistake(error, text.split("\n")))
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            self.mistakes.append((line, "It holds a control character."))
        except (NotTextError, yaml.YAMLError) as error:
            raise InputError(f"{self.path} cannot be read: {str(error).rstrip('.')}.") from None
        self.raise_mistakes()
        if not documents:
            raise InputError(f"{self.path} is empty. `lowtide config export` prints a start.")
        for extra in documents[1:]:
            self.refuse(extra, "A second document starts here. Join them into one.")
        return documents[0]


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def suggestion(typed: str, choices: Collection[str]) -> str:
    by_spelling = {plain(choice): choice for choice in choices}
    if close := difflib.get_close_matches(plain(typed[:100]), by_spelling, 1, 0.7):
        return f"Did you mean {by_spelling[close[0]]}?"
    listed = [*choices][:MAX_CHOICES] + ["…"] * (len(choices) > MAX_CHOICES)
    return f"Choose from {', '.join(listed)}."


def _unknown(key: object, names: Collection[str], what: str) -> str:
    # A secret pasted in the wrong place can be read as a name.
    if not (isinstance(key, str) and re.fullmatch(r"[A-Za-z_ -]{1,30}", key)):
        return f"{what} has no such setting. {suggestion('', names)}"
    return f"{what} has no setting {key}. {suggestion(key, names)}"


def _syntax_mistake(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    found, began = (
        mark.line if mark else None for mark in (error.problem_mark, error.context_mark)
    )
    # An open quote or bracket, or a missing colon, only shows on a later line.
    is_unclosed = re.search("scanning|flow", error.context or "") and began is not None
    line = min((began if is_unclosed else found) or 0, len(lines) - 1)
    hint = ""
    if "\t" in lines[line] or "tab" in (error.problem or ""):
        line, hint = min(found or 0, len(lines) - 1), " Indent with spaces, not tabs."
    elif "alias" in f"{error.context} {error.problem}":
        hint = " Put quotes around a pattern that starts with *."
    return line + 1, f"This is not valid YAML: {error.problem}.{hint}"
