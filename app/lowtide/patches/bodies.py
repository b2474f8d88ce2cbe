"""The Kubernetes patches that the commands and the export share."""

from typing import Any

import yaml

from lowtide.patches.target import KINDS, Target


def merge_patch(target: Target) -> dict[str, Any]:
    """A strategic merge patch, which finds its container by name."""
    container: dict[str, Any] = {"name": target.key.container, "resources": target.resources}
    if variables := target.variables:
        container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    patch: dict[str, Any] = {"spec": {target.list_name: [container]}}
    if target.injector:
        patch = {"metadata": {"annotations": target.annotations}}
    for field in reversed(KINDS[target.key.kind][1]):
        patch = {field: patch}
    return patch


class _BlockDumper(yaml.SafeDumper):
    """Writes a patch inside a patch as a readable block, and nothing as an alias."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_BlockDumper, sort_keys=False)
