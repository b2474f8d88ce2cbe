"""Finds the heap's flags and variables in a container's YAML, and edits them in place."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lowtide.analysis.runtime.settings import HeapSetting, read_setting
from lowtide.patches.checkout.manifests import Value
from lowtide.patches.checkout.matching import UncertainError
from lowtide.yaml_nodes import Edit, Node

_VARIABLE = r"GOMEMLIMIT|(?:DOTNET|COMPlus)_GCHeapHardLimit\w*"
_FLAG = re.compile(
    rf"(?<![\w-])(-Xm[xsn]|-XX:\w+=|--max[-_][a-z_-]+(?:=| +(?=\d))|(?:{_VARIABLE})=[\"']?)"
    r"([\w.]+|[$<{][^\s\"']*)"
)
# Anything that sizes a heap, whether or not it is in a form that can be edited.
HEAP_FLAG = re.compile(
    r"(?<![a-z\d])(?:-Xm[xsn]|-XX:(?:\w*HeapSize|(?:Max)?NewSize|(?:Max|Initial)RAM|Flags=|VMOpt)"
    rf"|-XX:-UseContainerSupport|--max[-_](?:old|semi|heap)|(?:{_VARIABLE})[=:])[^\s\"',\]}}]*"
)


class Flag(NamedTuple):
    name: str  # Such as "-Xmx" or "GOMEMLIMIT=".
    amount: str
    variable: str
    node: Node
    position: int | None  # Among the flags in its node. None where it is the whole value.
    kind: HeapSetting

    @property
    def text(self) -> str:
        return self.name + self.amount

    @property
    def is_share(self) -> bool:
        return bool(self.kind.share)

    def size(self, limit: int | None) -> int:
        """The flag's size in bytes. 0 for a template, or for a share when there is no limit."""
        setting = read_setting(self.text)
        return setting.bytes_under(limit or 0) if setting else 0

    def amount_for(self, size: int, limit: int | None) -> str:
        if self.is_share and not limit:
            raise UncertainError(f"it has {self.text}, and no limit")
        return self.kind.value_for(size, limit or 0)

    def set(self, name: str, amount: str) -> Edit:
        node = self.node
        if self.position is None and node.text in node.source:
            # A variable's value must be a string, and YAML would read 0x40000000 as a number.
            is_bare = node.source.endswith(node.text) and not amount.endswith("B")
            return node.set(f'"{amount}"' if is_bare else amount)
        found = list(_FLAG.finditer(node.source))
        if self.position is None or [x.groups() for x in found] != _FLAG.findall(node.text):
            raise UncertainError(f"{self.text} in {node.file.path} is not plain text")
        match, start = found[self.position], node.span[0]
        group, text = (2, amount) if name == self.name else (0, name + amount)
        return Edit(node.file, start + match.start(group), start + match.end(group), text)


def kind_of(name: str) -> HeapSetting | None:
    """What a flag of this name sets, whatever its amount."""
    return read_setting(f"{name}1")


def split_flag(text: str) -> tuple[str, str]:
    """Split a flag into its name and its amount."""
    match = _FLAG.fullmatch(text)
    return (_usual_name(match[1]), match[2]) if match else (text, "")


def flags_in(values: Iterable[Value]) -> Iterator[Flag]:
    for variable, node in values:
        found: Iterable[tuple[int | None, tuple[str, str]]] = enumerate(_FLAG.findall(node.text))
        if re.fullmatch(_VARIABLE, variable):
            found = [(None, (f"{variable}=", node.text.strip()))]
        for position, (name, amount) in found:
            if kind := kind_of(_usual_name(name)):
                yield Flag(_usual_name(name), amount, variable, node, position, kind)


def _usual_name(name: str) -> str:
    """Node takes underscores for dashes, and a space for the equals sign."""
    return name.rstrip("= ").replace("_", "-") + "=" if name[:2] == "--" else name.rstrip("\"'")
