"""Follows kustomizations as far as it takes to know which file gives each workload its sizes.

Running Kustomize would give the values but not their places, and would fetch remote bases.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from lowtide.patches.checkout.deployers import Deployer, find_deployers
from lowtide.patches.checkout.files import Checkout
from lowtide.patches.checkout.manifests import Manifest, read_manifest
from lowtide.units import InputError
from lowtide.yaml_nodes import Node

MAX_STEPS = 1_000_000  # Kustomizations that each include the next twice would double without end.
MAX_LAYERS = 50
_SETS_HEAP = re.compile(r"\b(args|command)\b|envFrom|[./]env[./]\d|_OPT|JVM|JAVA|GOMEMLIMIT|GCHeap")


class Builds:
    """`deployed` is what Flux or Argo CD is told to run, and whatever else nothing builds on."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._steps = checkout, 0
        self._used: set[Path] = set()
        built = {
            folder: self._build(folder, [], ())
            for folder, kustomization in checkout.kustomizations.items()
            if kustomization["kind"].text != "Component"
        }
        self.bases = [one for folder in built if folder in self._used for one in built[folder]]
        whole = [one for folder in built if folder not in self._used for one in built[folder]]
        for path in sorted(checkout.documents.keys() - self._used):
            # Beside a kustomization, a file with no image is a patch that is no longer used.
            whole += self._read(path, with_images_only=path.parent in built)
        self.deployed, whole = [], _with_references(whole)
        covered: set[Manifest] = set()
        for deployer in find_deployers(checkout):
            if deployer.folder in built:
                own = _with_references(built[deployer.folder])
                covered.update(one for one in whole if one.route[0] == deployer.folder)
            else:
                own = [one for one in whole if one.route[0].is_relative_to(deployer.folder)]
                covered.update(own)
            self.deployed += self._as_deployed(own, deployer)
        self.deployed += [one for one in whole if one not in covered]

    def _as_deployed(self, manifests: list[Manifest], deployer: Deployer) -> list[Manifest]:
        """Flux and Argo CD wrap a folder in a kustomization of their own."""
        own, folder = deployer.kustomization, deployer.folder
        manifests = self._customized(manifests, own, folder, (), has_unseen=False)
        return [
            _renamed(
                one,
                own,
                deployer.namespace or one.namespace or deployer.default_namespace,
                own.file.path,
            )
            for one in manifests
        ]

    def _build(
        self, folder: Path, given: list[Manifest], outer: tuple[Path, ...]
    ) -> list[Manifest]:
        """A component is `given` what its kustomization has gathered."""
        self._steps += 1 + len(given)
        if folder in outer or len(outer) > MAX_LAYERS or self._steps > MAX_STEPS:
            raise InputError(f"The kustomization in {folder} includes itself, or too many others.")
        own, outer = self._checkout.kustomizations[folder], (*outer, folder)
        manifests, has_unseen = list(given), bool(own["helmCharts"])
        for entry in (*own["resources"], *own["bases"]):
            path = self._use(folder, entry)
            if path in self._checkout.kustomizations:
                manifests += self._build(path, [], outer)
            else:
                manifests += self._read(path)
                has_unseen |= not (self._checkout.top / path).is_file()
        manifests = self._customized(manifests, own, folder, outer, has_unseen=has_unseen)
        place = None if own["kind"].text == "Component" else folder
        return [_renamed(x, own, own["namespace"].text or x.namespace, place) for x in manifests]

    def _customized(
        self,
        manifests: list[Manifest],
        own: Node,
        folder: Path,
        outer: tuple[Path, ...],
        *,
        has_unseen: bool,
    ) -> list[Manifest]:
        for entry in own["components"]:
            if (path := self._use(folder, entry)) in self._checkout.kustomizations:
                manifests = self._build(path, manifests, outer)
        for entry in (*own["patchesStrategicMerge"], *own["patches"], *own["patchesJson6902"]):
            manifests = self._patched(manifests, folder, entry, has_unseen)
        self._steps += len(manifests)
        source = "".join(
            self._source(folder, x) for x in (*own["replacements"], *own["transformers"])
        )
        doubt = f"a replacement or transformer in {own.file.path} may set its"
        if "memory" in source:
            return [replace(one, doubt=f"{doubt} memory") for one in manifests]
        if _SETS_HEAP.search(source):
            return [replace(one, heap_doubt=f"{doubt} heap") for one in manifests]
        return manifests

    def _use(self, folder: Path, entry: Node) -> Path:
        path = self._checkout.resolve(folder, entry.text.partition("\n")[0][:1000].strip("\0"))
        self._used.add(path)
        return path

    def _read(self, path: Path, *, with_images_only: bool = False) -> list[Manifest]:
        documents = self._checkout.documents.get(path, [])
        documents = [x for one in documents for x in (one["items"] if one["items"] else [one])]
        if with_images_only:
            documents = [one for one in documents if re.search("image|workloadRef", one.source)]
        return [replace(one, route=(path,)) for one in map(read_manifest, documents) if one]

    def _documents(self, folder: Path, entry: Node) -> list[Node]:
        """The documents that an entry holds inline, or names by path."""
        text = entry["patch"] or entry["path"] or entry
        with suppress(yaml.YAMLError):
            if inner := text.inner():
                return inner
        return self._checkout.documents.get(self._use(folder, text), []) if text.text else []

    def _source(self, folder: Path, entry: Node) -> str:
        return "".join(one.source for one in (entry, *self._documents(folder, entry)))

    def _patched(
        self, manifests: list[Manifest], folder: Path, entry: Node, has_unseen: bool
    ) -> list[Manifest]:
        target, documents = entry["target"], self._documents(folder, entry)
        has_selector = target["labelSelector"] or target["annotationSelector"]
        unread = self._source(folder, entry) if has_selector or not documents else ""
        if "memory" in unread:
            doubt = (
                f"a patch in {entry.file.path} may set its memory, in a way that is not followed"
            )
            return [replace(x, doubt=doubt) if _selects(target, x) else x for x in manifests]
        if _SETS_HEAP.search(unread):
            doubt = f"a patch in {entry.file.path} may set its heap, in a way that is not followed"
            manifests = [
                replace(x, heap_doubt=doubt) if _selects(target, x) else x for x in manifests
            ]
        for document in documents:
            chosen = [x for x in manifests if _selects(target or document, x) and not has_selector]
            if not chosen and has_unseen and (remote := read_manifest(document)):
                manifests = [*manifests, remote]  # Its base is elsewhere, but its sizes are here.
            elif document["$patch"].text == "delete":
                manifests = [one for one in manifests if one not in chosen]
            else:
                manifests = [_applied(x, document) if x in chosen else x for x in manifests]
        return manifests


def _selects(selector: Node, manifest: Manifest) -> bool:
    """Whether a patch applies to a manifest: by its target, or else its own kind and name."""
    named = selector["metadata"] or selector
    namespaces = [namespace or "default" for namespace in manifest.namespaces]
    return (
        _matches(selector["kind"].text, [manifest.kind])
        and _matches(named["name"].text, manifest.names)
        and _matches(named["namespace"].text, namespaces)
    )


def _matches(pattern: str, values: Sequence[str]) -> bool:
    try:
        return not pattern or any(re.fullmatch(pattern, value) for value in values)
    except re.error:
        return False


def _applied(manifest: Manifest, patch: Node) -> Manifest:
    for operation in patch:
        manifest = manifest.operated(operation)
    return manifest.merged(patch)


def _renamed(
    manifest: Manifest, kustomization: Node, namespace: str, place: Path | None
) -> Manifest:
    name = f"{kustomization['namePrefix'].text}{manifest.name}{kustomization['nameSuffix'].text}"
    return replace(
        manifest,
        names=(*manifest.names, name),
        namespaces=(*manifest.namespaces, namespace),
        route=manifest.route if place is None else (place, *manifest.route),
    )


def _with_references(manifests: list[Manifest]) -> list[Manifest]:
    """A Rollout with a `workloadRef` takes the place of the Deployment beside it."""

    def beside(one: Manifest) -> tuple[Path, str]:
        return one.route[0] if len(one.route) > 1 else one.route[0].parent, one.namespace

    deployments = {
        (beside(x), name): x for x in manifests if x.kind == "Deployment" for name in x.names
    }
    used = {x: found for x in manifests if (found := deployments.get((beside(x), x.reference)))}
    replaced = set(used.values())
    return [
        replace(used[one], kind=one.kind, names=one.names) if one in used else one
        for one in manifests
        if one not in replaced
    ]
