"""Advice for many workloads, as a Kustomize component for each cluster."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from lowtide.patches.bodies import as_yaml, merge_patch
from lowtide.patches.environments import environment_in, words
from lowtide.patches.target import KINDS, Target
from lowtide.types import WorkloadKey

_VALUES = "lowtide-memory"  # A ConfigMap, since a replacement can only copy from an object.
_REMOVE_VALUES = f"""\
apiVersion: builtin
kind: PatchTransformer
metadata: {{name: {_VALUES}}}
patch: "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {_VALUES}}}, $patch: delete}}"
"""
_HINT = (
    "# A kustomization's own patches win over its components. If it sets memory or the heap\n"
    "# itself, add this component one level up, or use `lowtide advice --write`.\n"
)


def kustomize_export(targets: Iterable[Target], fleet: Iterable[WorkloadKey]) -> str:
    """`fleet` is every known workload, so that no patch can be taken for another's."""
    names = _Names(fleet)
    clusters: dict[str, list[Target]] = defaultdict(list)
    lines = []
    for target in sorted((one for one in targets if one.has_changes), key=lambda one: one.key):
        # A replacement cannot add a variable.
        if target.is_patchable and all(flag.before for flag in target.advice.heap_flags):
            clusters[target.key.scope].append(target)
        else:
            lines.append(f"# Set by hand: {_quoted(target)} to {_one_line(target)}\n")
    for scope, own in clusters.items():
        changes = "".join(f"# {_quoted(one)}: {_one_line(one)}\n" for one in own)
        header = f"---\n# Cluster {json.dumps(scope)}\n{_HINT}{changes}"
        lines += [header, as_yaml(_component(own, names))]
    return "".join(lines)


def _quoted(target: Target) -> str:
    return json.dumps("/".join(filter(None, target.key)))


def _one_line(target: Target) -> str:
    """A variable's value comes from a cluster, and must not end the comment."""
    return " ".join(target.by_hand.split())


class _Names:
    """A component is applied before its kustomization's `namespace` and `namePrefix` are."""

    def __init__(self, fleet: Iterable[WorkloadKey]) -> None:
        objects = {key[:4] for key in fleet}
        self._claims = Counter(
            (scope, kind, spelling)
            for scope, namespace, kind, name in objects
            for spelling in _spellings(scope, namespace, name)
        )

    def selectors(self, key: WorkloadKey) -> list[dict[str, str]]:
        """Selectors for the workload's name, and for any unambiguous name it may have in a base."""
        pairs = [(key.name, key.namespace)]
        for name in _spellings(key.scope, key.namespace, key.name):
            if self._claims[key.scope, key.kind, name] <= 1:
                pairs += [(name, key.namespace), (name, key.namespace and "default")]
        return [
            {"kind": key.kind, "name": name} | ({"namespace": namespace} if namespace else {})
            for name, namespace in dict.fromkeys(pairs)
        ]


def _spellings(scope: str, namespace: str, name: str) -> list[str]:
    """A name with and without any prefix or suffix that says where it runs, such as `prod-`."""
    place, parts = {*words(scope), *words(namespace)}, name.split("-")

    def is_place(affix: list[str]) -> bool:
        return all(word in place or environment_in([word]) for word in words("-".join(affix)))

    spellings = (
        "-".join(parts[first:last])
        for first in range(len(parts))
        for last in range(len(parts), first, -1)
        if is_place(parts[:first]) and is_place(parts[last:])
    )
    return [one for one in spellings if one == name or words(one) != [environment_in(words(one))]]


def _component(targets: list[Target], names: _Names) -> dict[str, Any]:
    """Sizes go in by replacements, which change nothing where their object is not in the build.

    A merge patch would move its container to the front of the list, or make one with no image.
    """
    component: dict[str, Any] = {"apiVersion": "kustomize.config.k8s.io/v1alpha1"}
    component["kind"] = "Component"
    if patches := [_annotation_patch(one, names) for one in targets if one.injector]:
        component["patches"] = patches
    if fields := [field for one in targets if not one.injector for field in _fields(one, names)]:
        literals = sorted({f"{key}={value}" for key, value, _ in fields})
        component["configMapGenerator"] = [{"name": _VALUES, "literals": literals}]
        component["replacements"] = [
            {"source": {"kind": "ConfigMap", "name": _VALUES, "fieldPath": f"data.{key}"}}
            | {"targets": places}
            for key, _, places in fields
        ]
        component["transformers"] = [_REMOVE_VALUES]
    return component


def _annotation_patch(target: Target, names: _Names) -> dict[str, Any]:
    key, selectors = target.key, names.selectors(target.key)
    patterns = {
        field: "|".join(dict.fromkeys(_escaped(one[field]) for one in selectors))
        for field in selectors[0]
    }
    header = {"apiVersion": KINDS[key.kind][0], "kind": key.kind, "metadata": {"name": key.name}}
    return {"target": patterns, "patch": as_yaml(header | merge_patch(target))}


def _fields(target: Target, names: _Names) -> list[tuple[str, str, list[dict[str, Any]]]]:
    """Each value with its key, and where it goes. The first proves that the container is there."""
    name, template = target.key.container, ".".join(KINDS[target.key.kind][1])
    container = f"{template}.spec.{target.list_name}.[name=^{_escaped(name)}$]"

    def places(path: str, **more: Any) -> list[dict[str, Any]]:
        selectors = names.selectors(target.key)
        return [{"select": one, "fieldPaths": [f"{container}.{path}"], **more} for one in selectors]

    sizes = {section: size["memory"] for section, size in target.resources.items()}
    fields = [(f"container-{name}", name, places("name"))]
    fields += [
        (size, size, places(f"resources.{section}.memory", options={"create": True}))
        for section, size in sizes.items()
    ]
    # Never created, so that the build fails where the heap is set in some other way.
    return fields + [
        (f"heap-{value}", value, places(f"env.[name=^{_escaped(variable)}$].value"))
        for variable, value in target.variables.items()
    ]


def _escaped(name: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name)
