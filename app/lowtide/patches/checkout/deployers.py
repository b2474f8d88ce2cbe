"""The objects that tell Flux and Argo CD to deploy a folder of the checkout."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lowtide.patches.checkout.files import Checkout
from lowtide.yaml_nodes import Node


class Deployer(NamedTuple):
    folder: Path
    kustomization: Node  # What it adds: patches, components and affixes.
    namespace: str
    default_namespace: str  # For manifests that name none.


def find_deployers(checkout: Checkout) -> list[Deployer]:
    found = [x for own in checkout.documents.values() for one in own for x in _read(checkout, one)]
    files = {one.kustomization.file.path: one.folder for one in found}

    def only_bootstraps(deployer: Deployer) -> bool:
        """Whether a deployer only installs other deployers, which govern the folders below it."""
        return any(
            file.is_relative_to(deployer.folder) and deployer.folder in folder.parents
            for file, folder in files.items()
        )

    return [one for one in found if not only_bootstraps(one)]


def _read(checkout: Checkout, document: Node) -> Iterator[Deployer]:
    spec, places = document["spec"], []
    if document["kind"].text == "Kustomization":
        places = [(spec["path"], spec, spec["targetNamespace"], "")]
    elif document["kind"].text == "Application":
        default = spec.at("destination", "namespace").text
        sources = (spec["source"], *spec["sources"])
        places = [
            (x["path"], x["kustomize"], x.at("kustomize", "namespace"), default) for x in sources
        ]
    for path, kustomization, namespace, default in places:
        folder = checkout.resolve(Path(), path.text.lstrip("/"))
        # A path of "." most often means the root of another repository.
        if path.text and (folder != Path() or folder in checkout.kustomizations):
            yield Deployer(folder, kustomization, namespace.text, default)
