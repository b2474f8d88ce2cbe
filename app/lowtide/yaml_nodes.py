"""YAML as positions in a file's text, so that an edit leaves all the rest of it as it was."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import yaml

MAX_DEPTH = 200  # The deepest custom resource definitions reach about 40.
Values = Mapping[str, "str | Values"]


class File(NamedTuple):
    path: Path  # From the top of the checkout.
    text: str


class Edit(NamedTuple):
    file: File
    start: int
    end: int
    text: str


@dataclass(frozen=True, eq=False)
class Node:
    """A value, or the absence of one, which is false and has only absent children."""

    file: File
    raw: yaml.Node | None
    offset: int = 0  # Where the document's text starts in the file.
    anchors: Mapping[int, int] = field(default_factory=dict)  # Alias counts, by anchor position.
    aliases: int = 0  # How many aliases refer to this node or to its ancestors.
    key: yaml.Node | None = None
    parent: "Node | None" = None

    def __bool__(self) -> bool:
        return self.raw is not None and not self.raw.tag.endswith(":null")

    def __getitem__(self, name: str) -> "Node":
        return next((one for key, one in self.entries() if key == name), self._child(None))

    def __iter__(self) -> Iterator["Node"]:
        return map(self._child, self.raw.value if isinstance(self.raw, yaml.SequenceNode) else [])

    def at(self, *path: str) -> "Node":
        return self[path[0]].at(*path[1:]) if path else self

    def entries(self) -> Iterator[tuple[str, "Node"]]:
        """A mapping's own entries, and then those that it merges in with `<<`."""
        waiting, seen = [self], set()
        for node in waiting:
            if isinstance(node.raw, yaml.MappingNode) and id(node.raw) not in seen:
                seen.add(id(node.raw))
                for key, value in reversed(node.raw.value):  # Of two, the later wins.
                    if key.tag.endswith(":merge"):
                        waiting += [node._child(value), *node._child(value)]
                    else:
                        yield key.value, node._child(value, key)

    @property
    def text(self) -> str:
        return self.raw.value if self and isinstance(self.raw, yaml.ScalarNode) else ""

    @property
    def span(self) -> tuple[int, int]:
        assert self.raw is not None
        return self.offset + self.raw.start_mark.index, self.offset + self.raw.end_mark.index

    @property
    def source(self) -> str:
        return self.file.text[slice(*self.span)] if self else ""

    @property
    def place(self) -> tuple[Path, int]:
        return self.file.path, self.span[0]

    def inner(self) -> list["Node"]:
        """The documents in a literal block, such as a patch written inside a kustomization."""
        if not isinstance(self.raw, yaml.ScalarNode) or self.raw.style != "|":
            return []
        start, end = self.span
        start = self.file.text.find("\n", start, end) + 1 or end
        return [replace(one, aliases=self.aliases) for one in parse(self.file, start, end)]

    def set(self, value: str) -> Edit:
        """An edit that replaces a scalar's text, keeping its quotes and its anchor."""
        start, end = self.span
        start = self.file.text.rindex(self.text, start, end)
        is_bare_json = self.file.path.suffix == ".json" and self.source == self.text
        return Edit(
            self.file, start, start + len(self.text), f'"{value}"' if is_bare_json else value
        )

    def add(self, values: Values) -> Edit:
        """An edit that adds keys at the start of a mapping, or under a key that has no value."""
        text, (start, end) = self.file.text, self.span
        newline = "\r\n" if "\r\n" in text else "\n"
        if isinstance(self.raw, yaml.MappingNode) and not self.raw.flow_style:
            first = self.raw.value[0][0].start_mark
            indent, at = newline + " " * first.column, self.offset + first.index
            return Edit(self.file, at, at, indent.join([*_block(values), ""]))
        if self or start < end:
            flow = json.dumps(values)[1:-1]
            flow = flow if self.file.path.suffix == ".json" else flow.replace('"', "")
            if not self:
                return Edit(self.file, start, end, f"{{{flow}}}")
            at = text.index("{", start) + 1
            return Edit(self.file, at, at, flow + ", " * any(True for _ in self.entries()))
        assert self.key is not None
        indent = newline + " " * (self.key.start_mark.column + 2)
        at = (text + newline).index(newline, start)
        return Edit(self.file, at, at, indent.join(["", *_block(values)]))

    def _child(self, raw: yaml.Node | None, key: yaml.Node | None = None) -> "Node":
        aliases = self.aliases + (self.anchors.get(raw.start_mark.index, 0) if raw else 0)
        return Node(self.file, raw, self.offset, self.anchors, aliases, key, self)


def parse(file: File, start: int = 0, end: int | None = None) -> list[Node]:
    """The documents in part of a file. Raises YAMLError."""
    start += file.text.startswith("\ufeff", start)
    text, depth = file.text[start:end], 0
    positions: dict[str | None, int] = {}
    anchors: Counter[int] = Counter()
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:  # Composing recurses, in C.
            raise yaml.YAMLError(f"it is nested over {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            anchors[positions.get(event.anchor, -1)] += 1
        elif isinstance(event, yaml.NodeEvent) and event.anchor and event.start_mark:
            positions[event.anchor] = event.start_mark.index
    return [Node(file, raw, start, anchors) for raw in yaml.compose_all(text, yaml.CSafeLoader)]


def edited(file: File, edits: list[Edit]) -> str:
    parts, done = [], 0
    for edit in sorted(edits, key=lambda edit: edit[1:3]):
        parts += [file.text[done : edit.start], edit.text]
        done = edit.end
    return "".join([*parts, file.text[done:]])


def _block(values: Values) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, str):
            yield f"{name}: {value}"
        else:
            yield from (f"{name}:", *(f"  {line}" for line in _block(value)))
