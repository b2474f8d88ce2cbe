"""The Helm values that a chart may give to the container whose `resources` are marked."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lowtide.patches.checkout.files import Checkout
from lowtide.patches.checkout.manifests import ENV_FROM, IMAGE, Value
from lowtide.patches.target import SECTIONS
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.yaml_nodes import Node

# Beside a marked block, any other mapping may be a subchart's.
_HOLDS_FLAGS = re.compile(r"(?i)env|args|command|opts|options|flags|jvm|java$|heap")
_MEANINGS = {
    COMMAND_LINE: r"command|(extra)?args",
    ENV_FROM: r"(extra)?env(s?from|varscm|varssecret)",
    "": r"(extra)?env(s|vars|ironment)?",  # Its keys are the variables' own names.
}
_DEFAULTS = "values.yaml"


def values_beside(block: Node) -> list[Value]:
    return _values_in(block.parent) if block.parent is not None else []


def other_layers(
    checkout: Checkout, block: Node, name: str, is_elsewhere: Callable[[list[Path]], bool]
) -> Iterator[Value]:
    """Values that other files set under the same keys, since Helm may be given any of them."""
    keys, root = [], block
    while root.parent is not None:
        keys.append(root.key.value if root.key else "")
        root = root.parent
    own, overridden = block.file.path, {key for key, _ in values_beside(block)}
    sized = [section for section in SECTIONS.values() if block.at(section, "memory")]
    for path, documents in checkout.documents.items():
        if path == own or not (root["kind"] or _is_near(checkout, own, path, name)):
            continue
        for document in (one for one in documents if _identity(one) == _identity(root)):
            theirs = document.at(*reversed(keys))
            is_sized = sized and all(theirs.at(section, "memory") for section in sized)
            is_above = path.parent in own.parents or _is_chart(checkout, path.parent)
            if path.name == _DEFAULTS and is_above:
                yield from (one for one in values_beside(theirs) if one[0] not in overridden)
            elif not is_sized and (own.name == _DEFAULTS or not is_elsewhere([path])):
                yield from values_beside(theirs)


def _identity(document: Node) -> tuple[str, str]:
    return document["kind"].text, document.at("metadata", "name").text


def _is_near(checkout: Checkout, own: Path, other: Path, name: str) -> bool:
    """Whether `other` is above, beside or below `own` in its chart, or named for the workload."""
    ours, theirs = own.parts[:-1], other.parts[:-1]
    if name in (other.stem, *theirs) or ours[: len(theirs)] == theirs:
        return True
    between = (one for one in other.parents if own.parent in one.parents)
    return theirs[: len(ours)] == ours and not any(_is_chart(checkout, x) for x in between)


def _is_chart(checkout: Checkout, folder: Path) -> bool:
    return (checkout.top / folder / "Chart.yaml").exists()


def _values_in(holder: Node) -> list[Value]:
    own = [(x, node) for x, node in holder.entries() if node.text or _HOLDS_FLAGS.search(str(x))]
    image = holder.at("image", "repository")
    return [*_values(own, set()), *([(IMAGE, image)] if image else [])]


def _values(entries: Iterable[Value], seen: set[int]) -> Iterator[Value]:
    """Flatten values, naming each by the keys that lead to it, as in `jvm.xms`."""
    for key, node in entries:
        meanings = (x for x, keys in _MEANINGS.items() if re.fullmatch(keys, str(key), re.I))
        name = next(meanings, str(key))
        above = f"{name}." if name else ""
        if node.text:
            yield name, node
        elif name == ENV_FROM:
            yield from ((name, item) for item in node)
        elif node["name"].text:
            yield above + node["name"].text, node["value"]
        elif node["value"] or node["valueFrom"]:
            yield name, node["value"]
        elif id(node.raw) not in seen and node["resources"].raw is None:
            seen.add(id(node.raw))
            inner = [(f"{above}{x}", value) for x, value in node.entries()]
            yield from _values([*inner, *((name, item) for item in node)], seen)
