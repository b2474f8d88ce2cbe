"""Writes advice into a checkout: all of a workload's values, or none and the reason."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lowtide.analysis.advice.model import Action, HeapFlag, Setting
from lowtide.patches.checkout.configs import read_configs
from lowtide.patches.checkout.files import Checkout
from lowtide.patches.checkout.heaps import Startup, as_written, plan_heap
from lowtide.patches.checkout.helm import other_layers, values_beside
from lowtide.patches.checkout.kustomize import Builds
from lowtide.patches.checkout.manifests import Manifest
from lowtide.patches.checkout.matching import Matcher, UncertainError, route_name
from lowtide.patches.target import SECTIONS, Target
from lowtide.units import KIB, InputError, format_size, quantity_bytes
from lowtide.yaml_nodes import Edit, File, Node, edited

PAGE_SLACK = 64 * KIB  # A cgroup rounds its limit down to a page.


@dataclass
class WriteResult:
    written: list[tuple[Target, list[Path]]] = field(default_factory=list)
    already: list[Target] = field(default_factory=list)  # In the checkout, but not yet running.
    skipped: list[tuple[Target, str]] = field(default_factory=list)
    absent: list[Target] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    sizes: Mapping[str, Node]  # By section.
    block: Node | None  # The `resources` to which a missing size may be added.
    manifest: Manifest | None = None
    startup: Startup = Startup()


def write_advice(
    folder: Path,
    targets: Sequence[Target],
    fleet: Sequence[Target],
    *,
    scope: str | None = None,
    dry_run: bool = False,
) -> WriteResult:
    """`fleet` is every known workload, since one with no advice may share a file with a target."""
    checkout = Checkout(folder)
    planner, outcome = _Planner(checkout, fleet, scope), WriteResult(problems=checkout.problems)
    by_file: dict[File, list[Edit]] = defaultdict(list)
    for target in targets:
        try:
            edits, flags = planner.edits(target)
        except UncertainError as error:
            outcome.skipped.append((target, str(error)))
            continue
        if edits:
            as_made = replace(target, advice=as_written(target.advice, flags))
            outcome.written.append((as_made, sorted({edit.file.path for edit in edits})))
        else:
            (outcome.absent if edits is None else outcome.already).append(target)
        for edit in edits or ():
            by_file[edit.file].append(edit)
    outcome.problems += planner.stray_markers()
    if not dry_run:
        _save(checkout.top, by_file)
    return outcome


class _Planner:
    def __init__(self, checkout: Checkout, fleet: Sequence[Target], scope: str | None) -> None:
        self._checkout, builds = checkout, Builds(checkout)
        self._configs = read_configs(checkout)
        self._matcher = Matcher(
            builds,
            (one for one in fleet if scope in (None, one.key.scope)),
            {one.key.scope for one in fleet},
        )
        self._deployed_users, self._base_users = _users(builds.deployed), _users(builds.bases)
        self._named: dict[str, list[Target]] = defaultdict(list)
        for target in fleet:
            for marker in _markers(target):
                self._named[marker].append(target)
        self._marked_for = {
            node.place: name
            for name, blocks in checkout.marked.items()
            for block in blocks
            for node in _sizes_in(block).values()
            if node
        }

    def edits(self, target: Target) -> tuple[list[Edit] | None, tuple[HeapFlag, ...]]:
        """The edits (None if the workload is absent) and the new flags. Raises UncertainError."""
        if not (found := self._marked(target) or self._declared(target)):
            return None, ()
        held = {section: _bytes(node) for section, node in found.sizes.items() if node}
        _check_against_running(target, held, is_whole=found.manifest is not None)
        changed: dict[tuple[Path, int], tuple[Node, list[str]]] = {}
        missing = {}
        for change in target.changes:
            section = SECTIONS[change.setting]
            value = target.resources[section]["memory"]
            if section not in held:
                missing[section] = value
            elif held[section] != change.after:
                node = found.sizes[section]
                changed.setdefault(node.place, (node, []))[1].append(value)
        if "limits" in target.resources and "limits" in held:
            missing.pop("requests", None)  # An unset request follows the limit.
        edits = []
        for node, values in changed.values():
            if len(set(values)) > 1 or node.aliases >= len(values):
                raise UncertainError(f"a YAML alias in {node.file.path} uses its size elsewhere")
            self._check_unshared(target, node, found.manifest)
            edits.append(node.set(values[0]))
        if missing:
            edits += self._additions(target, found, missing)
        heap = plan_heap(target.advice, found.startup, self._configs)
        for flag, name, amount in heap:
            if flag.node.aliases:
                path = flag.node.file.path
                raise UncertainError(f"a YAML alias in {path} uses its heap elsewhere")
            self._check_unshared(target, flag.node, found.manifest, "heap")
            edits.append(flag.set(name, amount))
        for edit in edits:
            if not edit.file.path.is_relative_to(self._checkout.writable):
                raise UncertainError(f"its size is set in {edit.file.path}, outside the folder")
        return edits, tuple(one.as_advice for one in heap)

    def stray_markers(self) -> list[str]:
        return [
            f"{blocks[0].file.path} marks {name}, which is no known workload."
            for name, blocks in self._checkout.marked.items()
            if name not in self._named
        ]

    def _marked(self, target: Target) -> _Found | None:
        names = [name for name in _markers(target) if name in self._checkout.marked]
        blocks = [block for name in names for block in self._checkout.marked[name]]
        if len(blocks) > 1:
            files = ", ".join(str(block.file.path) for block in blocks)
            raise UncertainError(f"it is marked more than once, in {files}")
        if blocks and len(self._named[names[0]]) > 1:
            raise UncertainError(f"its marker in {blocks[0].file.path} fits another workload too")
        if not blocks:
            return None
        sizes = _sizes_in(blocks[0])
        places = {node.place for node in sizes.values() if node}
        # In a manifest, the flags may come from another layer than the marked one.
        for manifest in (one for place in places for one in self._deployed_users.get(place, [])):
            for one in manifest.containers:
                if any(node and node.place in places for node in one.sizes.values()):
                    return _Found(sizes, blocks[0], None, Startup(one.values, manifest.heap_doubt))
        is_elsewhere = partial(self._matcher.is_elsewhere, target)
        layers = list(other_layers(self._checkout, blocks[0], target.key.name, is_elsewhere))
        return _Found(sizes, blocks[0], None, Startup(values_beside(blocks[0]), layers=layers))

    def _declared(self, target: Target) -> _Found | None:
        if not (manifest := self._matcher.manifest_of(target)):
            return None
        if manifest.doubt:
            raise UncertainError(manifest.doubt)
        name, injector = target.key.container, target.injector
        unnamed = [one for one in manifest.containers if one.list_name == "containers"]
        fitting = [one for one in manifest.containers if one.name == name] if name else unnamed
        if len(fitting) == 1:
            own = fitting[0]
            return _Found(own.sizes, own.block, manifest, Startup(own.values, manifest.heap_doubt))
        if not injector:
            lacks = f"no container named {name}" if name else "no single container"
            raise UncertainError(f"{route_name(manifest)} has {lacks}")
        if not target.annotations or not target.annotations.keys() <= manifest.annotations.keys():
            raise UncertainError(f"it is injected, so set {target.by_hand.rstrip('.')}")
        names = {"requests": injector.request, "limits": injector.limit}
        sizes = {x: manifest.annotations[y] for x, y in names.items() if y in manifest.annotations}
        return _Found(sizes, None, manifest)

    def _check_unshared(
        self, target: Target, node: Node, manifest: Manifest | None, what: str = "size"
    ) -> None:
        path, users = node.file.path, self._deployed_users.get(node.place, [])
        where = f"its {what} is set in {path}"
        if len(users) > 1:
            names = " and ".join(dict.fromkeys(f"{x.name} in {route_name(x)}" for x in users[:4]))
            raise UncertainError(f"{where}, which is shared by {names}")
        if manifest is None:
            return
        if marker := self._marked_for.get(node.place):
            raise UncertainError(f"{where}, in a block marked for {marker}")
        if self._matcher.is_elsewhere(target, [path]):
            raise UncertainError(f"{where}, which seems to be another's")
        for base in self._base_users.get(node.place, []):
            if other := self._matcher.deployed_from(base, target):
                raise UncertainError(f"{where}, which {other.key.place} may share")

    def _additions(self, target: Target, found: _Found, missing: dict[str, str]) -> list[Edit]:
        """A marked block may lack any size. A manifest may lack only its request."""
        block, limit = found.block, found.sizes.get("limits")
        assert block is not None
        if found.manifest:
            assert limit is not None
            if not (beside := block.at("limits", "memory")) or beside.place != limit.place:
                raise UncertainError("it has no request, and its limit is set by a patch")
            self._check_unshared(target, limit, found.manifest)
        if any(node.aliases or node.text for node in (block, *(block[x] for x in missing))):
            raise UncertainError(f"its resources in {block.file.path} are an alias or a template")
        if any(block.at(section, "memory").raw is not None for section in missing):
            raise UncertainError(f"its memory in {block.file.path} is set to null")
        absent = {x: {"memory": size} for x, size in missing.items() if block[x].raw is None}
        edits = [block[x].add({"memory": size}) for x, size in missing.items() if x not in absent]
        return [*edits, block.add(absent)] if absent else edits


def _check_against_running(target: Target, held: dict[str, int], *, is_whole: bool) -> None:
    """Raise if the checkout's sizes are not those running. A marked block may omit some."""
    advice = target.advice
    running = {"requests": advice.current_request_bytes, "limits": advice.current_limit_bytes}
    advised = {SECTIONS[change.setting]: change.after for change in target.changes}
    for setting, section in SECTIONS.items():
        size, now = held.get(section), running[section]
        if size is None:
            follows_limit = setting is Setting.REQUEST and now == running["limits"]
            if is_whole and section in advised and not (follows_limit and "limits" in held):
                raise UncertainError(f"the checkout sets no memory {setting} for it")
        elif now is not None and abs(size - now) > PAGE_SLACK and size != advised.get(section):
            runs = f"{format_size(now)} is running" if now else "none is running"
            raise UncertainError(f"its {setting} is {format_size(size)} here, but {runs}")
    if running["requests"] is None and "requests" in held and advice.action is Action.CUT:
        request = format_size(held["requests"])
        raise UncertainError(f"it requests {request} here, which its source does not show")


def _markers(target: Target) -> set[str]:
    """The workload's marker, with and without its empty parts."""
    return {target.marker, "/".join(filter(None, target.marker.split("/")))}


def _sizes_in(block: Node) -> dict[str, Node]:
    return {section: block.at(section, "memory") for section in SECTIONS.values()}


def _users(manifests: list[Manifest]) -> dict[tuple[Path, int], list[Manifest]]:
    users = defaultdict(list)
    for manifest in manifests:
        nodes = [node for one in manifest.containers for node in one.sizes.values()]
        nodes += [node for one in manifest.containers for _, node in one.values]
        for place in {node.place for node in (*nodes, *manifest.annotations.values()) if node}:
            users[place].append(manifest)
    return users


def _bytes(node: Node) -> int:
    try:
        if node.text in node.source:
            return quantity_bytes(node.text)
    except InputError:
        pass
    raise UncertainError(f"its memory in {node.file.path} is not a plain size")


def _save(top: Path, by_file: dict[File, list[Edit]]) -> None:
    if locked := [file.path for file in by_file if not os.access(top / file.path, os.W_OK)]:
        raise InputError(f"{locked[0]} cannot be written. Nothing was changed.")
    for file, edits in by_file.items():
        (top / file.path).write_bytes(edited(file, edits).encode())
