"""A workload's manifest, with the place in the checkout that each of its sizes comes from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from lowtide.patches.target import KINDS, SECTIONS
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.yaml_nodes import Node

LISTS = ("containers", "initContainers")
ENV_FROM, IMAGE = "envFrom", "image"
_STARTED_WITH = ("env", "command", "args", ENV_FROM)
Value = tuple[str, Node]  # With its variable's name, or with COMMAND_LINE, ENV_FROM or IMAGE.


class Container(NamedTuple):
    list_name: str
    name: str
    sizes: Mapping[str, Node]  # By section: requests or limits.
    block: Node  # The last `resources` that gave it a size.
    started_with: Mapping[str, Sequence[Value]] = {}  # The items of its env, args and so on.

    @property
    def values(self) -> list[Value]:
        env, *rest = (self.started_with.get(name, ()) for name in (*_STARTED_WITH, IMAGE))
        return [*dict(env).items(), *chain(*rest)]  # Of two variables of a name, the later wins.

    def merged(self, entry: Node) -> "Container":
        """Variables are merged by name, the patch's first. A command is replaced."""
        given = {x: _values(x, entry[x]) for x in _STARTED_WITH if entry[x].raw is not None}
        if entry["env"] and all(one["$patch"].text != "replace" for one in entry["env"]):
            named = {one["name"].text for one in entry["env"]}
            given["env"] += [x for x in self.started_with.get("env", ()) if x[0] not in named]
        if entry[IMAGE]:
            given[IMAGE] = [(IMAGE, entry[IMAGE])]
        changed = self._replace(started_with={**self.started_with, **given})
        return changed.with_resources(entry["resources"])

    def with_resources(self, block: Node) -> "Container":
        given = {section: block.at(section, "memory") for section in SECTIONS.values()}
        given = {section: node for section, node in given.items() if node.raw is not None}
        return self._replace(sizes={**self.sizes, **given}, block=block if given else self.block)


@dataclass(frozen=True, eq=False)
class Manifest:
    kind: str
    names: tuple[str, ...]  # Every name that it has had, the current one last.
    namespaces: tuple[str, ...]
    route: tuple[Path, ...]  # The folders of its kustomizations, outermost first, then its file.
    containers: tuple[Container, ...] = ()
    annotations: Mapping[str, Node] = field(default_factory=dict)  # Of its pod template.
    reference: str = ""  # The Deployment whose template a Rollout uses.
    doubt: str = ""  # Why it is not certain where its sizes come from.
    heap_doubt: str = ""  # Why it is not certain where its variables and commands come from.

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def namespace(self) -> str:
        return self.namespaces[-1]

    def merged(self, document: Node) -> "Manifest":
        """The manifest after a strategic merge patch, which moves the containers it names first."""
        template = document.at(*KINDS[self.kind][1])
        rest = {(one.list_name, one.name): one for one in self.containers}
        named = []
        for list_name in LISTS:
            for entry in template.at("spec", list_name):
                name, block = entry["name"].text, entry["resources"]
                container = rest.pop((list_name, name), Container(list_name, name, {}, block))
                if entry["$patch"].text != "delete":
                    named.append(container.merged(entry))
        annotations = {**self.annotations, **dict(template.at("metadata", "annotations").entries())}
        return replace(self, containers=(*named, *rest.values()), annotations=annotations)

    def operated(self, operation: Node) -> "Manifest":
        """The manifest after one operation of a JSON patch."""
        verb, value = operation["op"].text, operation["value"]
        steps = operation["path"].text.split("/")[1:]
        steps = [step.replace("~1", "/").replace("~0", "~") for step in steps]
        template = list(KINDS[self.kind][1])
        if verb == "test":
            return self
        match steps:
            case ["metadata", "name"]:
                return replace(self, names=(*self.names, value.text))
            case ["metadata", "namespace"]:
                return replace(self, namespaces=(*self.namespaces, value.text))
        if steps[: len(template)] != template[: len(steps)]:
            return self
        match steps[len(template) :]:
            case ["metadata", "annotations", name]:
                return replace(self, annotations={**self.annotations, name: value})
            case ["metadata", "annotations"]:
                return replace(self, annotations=dict(value.entries()))
            case ["spec", list_name, "-"] if list_name in LISTS:
                added = Container(list_name, value["name"].text, {}, value["resources"])
                return replace(self, containers=(*self.containers, added.merged(value)))
            case ["spec", list_name, index, "resources", *path] if list_name in LISTS:
                if (old := self._at(list_name, index)) and verb not in ("copy", "move"):
                    return self._with(old, _with_value(old, path, value))
            case ["spec", list_name, index, name, *path] if name in _STARTED_WITH:
                old = self._at(list_name, index)
                if old and (new := _with_item(old, name, path, operation)):
                    return self._with(old, new)
                doubt = f"a JSON patch in {operation.file.path} changes its {name}"
                return replace(self, heap_doubt=f"{doubt}, in a way that is not followed")
            case ["spec", _, _, _, *_] | ["metadata", *_]:
                return self
            case ["spec", name, *_] if name not in LISTS:
                return self
        return replace(
            self, doubt=f"a JSON patch in {operation.file.path} rearranges its containers"
        )

    def _at(self, list_name: str, index: str) -> Container | None:
        own = [one for one in self.containers if one.list_name == list_name]
        return own[int(index)] if index.isdecimal() and int(index) < len(own) else None

    def _with(self, old: Container, new: Container) -> "Manifest":
        return replace(self, containers=tuple(new if x is old else x for x in self.containers))


def read_manifest(document: Node) -> Manifest | None:
    if (kind := document["kind"].text) not in KINDS:
        return None
    name, namespace = (document.at("metadata", part).text for part in ("name", "namespace"))
    reference = document.at("spec", "workloadRef", "name").text
    route = (document.file.path,)
    return Manifest(kind, (name,), (namespace,), route, reference=reference).merged(document)


def _values(name: str, items: Iterable[Node]) -> list[Value]:
    if name != "env":
        return [(name if name == ENV_FROM else COMMAND_LINE, item) for item in items]
    return [(one["name"].text, one["value"]) for one in items if not one["$patch"]]


def _with_item(old: Container, name: str, path: list[str], operation: Node) -> Container | None:
    """The container after a patch to its env, envFrom, command or args. None if unsupported."""
    items, value = list(old.started_with.get(name, ())), operation["value"]
    at = int(path[0]) if path and path[0].isdecimal() else len(items)
    match operation["op"].text, path:
        case "add" | "replace" | "remove", []:
            items = _values(name, value)
        case "add", [_]:
            items[at:at] = _values(name, [value])
        case "replace" | "remove" as verb, [_] if at < len(items):
            items[at : at + 1] = _values(name, [value] * (verb == "replace"))
        case "add" | "replace", [_, "value"] if at < len(items):
            items[at] = items[at][0], value
        case _:
            return None
    return old._replace(started_with={**old.started_with, name: items})


def _with_value(container: Container, path: list[str], value: Node) -> Container:
    """`path` leads from its `resources` to the value."""
    sizes = dict(container.sizes)
    for section in SECTIONS.values():
        whole = [section, "memory"]
        if path == whole[: len(path)]:
            sizes[section] = value.at(*whole[len(path) :])
    return container._replace(sizes=sizes, block=container.block if path else value)
