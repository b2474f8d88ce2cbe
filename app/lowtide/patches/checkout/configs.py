"""The ConfigMaps and Secrets in a checkout, from which a container may take its variables."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from lowtide.patches.checkout.files import MAX_FILE_BYTES, Checkout
from lowtide.yaml_nodes import Node

_KINDS = {"ConfigMap": "ConfigMap", "Secret": "Secret", "SealedSecret": "Secret"}
_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}


def read_configs(checkout: Checkout) -> dict[str, str]:
    """All the text under each name, such as "Secret db". One that is partly unread is left out."""
    texts: dict[str, list[str | None]] = defaultdict(list)
    for name, text in _definitions(checkout):
        texts[name].append(text)
    return {name: "\n".join(filter(None, own)) for name, own in texts.items() if None not in own}


def _definitions(checkout: Checkout) -> Iterator[tuple[str, str | None]]:
    for document in (one for own in checkout.documents.values() for one in own):
        if kind := _KINDS.get(document["kind"].text):
            yield f"{kind} {document.at('metadata', 'name').text}", document.source
    for folder, own in checkout.kustomizations.items():
        for generator, kind in _GENERATORS.items():
            for entry in own[generator]:
                name = f"{kind} {entry['name'].text}"
                yield name, None if entry["files"] else entry.source
                yield from ((name, _text(checkout, folder, one)) for one in entry["envs"])
        for entry in (*own["patches"], *own["patchesJson6902"], *own["patchesStrategicMerge"]):
            patch, target = entry["patch"] or entry, entry["target"]
            text = _text(checkout, folder, entry["path"]) if entry["path"] else patch.text
            patched = [target]
            with suppress(yaml.YAMLError):
                patched += patch.inner()
            for one in patched:
                if kind := _KINDS.get(one["kind"].text):
                    # A JSON patch names a key in its path.
                    name = (one["metadata"] or one)["name"].text
                    yield f"{kind} {name}", text and text.replace("\n", ":\n")


def _text(checkout: Checkout, folder: Path, reference: Node) -> str | None:
    try:
        path = checkout.resolve(folder, reference.text)
        whole = checkout.top / path
        if ".." not in path.parts and whole.is_file() and whole.stat().st_size <= MAX_FILE_BYTES:
            return whole.read_text(errors="replace")
    except (OSError, ValueError):
        pass
    return None
