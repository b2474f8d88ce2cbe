"""Advice to apply, manifests to apply it to, and the real kubectl."""

import subprocess
import textwrap
from dataclasses import replace

import yaml

from lowtide.analysis.advice.model import Action, Advice, Setting, SettingChange
from lowtide.patches.checkout.writer import write_advice
from lowtide.patches.target import KINDS, Target
from lowtide.types import Platform, WorkloadKey
from lowtide.units import GIB, MIB
from tests.support.programs import program


def cut(name="cart", request=(4, 1), limit=(4, 1), *, role=None, environment="", **key):
    """Each size is GiB now and advised, or one number that stays, or None."""
    pairs = [size if isinstance(size, tuple) else (size, size) for size in (request, limit)]
    sizes = [[gib and int(gib * GIB) for gib in pair] for pair in pairs]
    named = zip((Setting.REQUEST, Setting.LIMIT), sizes, strict=True)
    advice = Advice(
        action=Action.CUT,
        summary="Cut it.",
        changes=tuple(SettingChange(what, *pair) for what, pair in named if pair[0] != pair[1]),
        platform=Platform.KUBERNETES,
        current_request_bytes=sizes[0][0],
        current_limit_bytes=sizes[1][0],
    )
    place = WorkloadKey("aks-1", "shop", "Deployment", name, "app")._replace(**key)
    return Target(place, advice, role, environment)


def with_heap(target, *flags):
    """Its heap falls from 3 GiB to 512 MiB too."""
    advice = replace(
        target.advice,
        changes=(*target.advice.changes, SettingChange(Setting.HEAP, 3 * GIB, 512 * MIB)),
        current_heap_bytes=3 * GIB,
        recommended_heap_bytes=512 * MIB,
        heap_flags=flags,
    )
    return replace(target, advice=advice)


def resources(request="4Gi", limit="4Gi"):
    sizes = {"requests": {"cpu": "1", "memory": request}, "limits": {"memory": limit}}
    return {section: size for section, size in sizes.items() if size["memory"]}


def manifest(kind="Deployment", name="cart", namespace=None, sizes=None, *, first=True, **pod):
    """Valid for a real API server, with a second container beside `app`."""
    app = {"name": "app", "image": "cart:1", "resources": sizes or resources()}
    other = {"name": "app-proxy", "image": "envoy", "resources": resources("1Gi", "2Gi")}
    pod = {"containers": [app, other] if first else [other, app], **pod}
    labels = {"app": name}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": {**labels}}, "spec": pod},
    }
    if kind == "CronJob":
        job = {"template": {"spec": pod | {"restartPolicy": "Never"}}}
        spec = {"schedule": "0 2 * * *", "jobTemplate": {"spec": job}}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": metadata, "spec": spec}


def template_of(document):
    template = document
    for step in KINDS[document["kind"]][1]:
        template = template[step]
    return template


def sizes_of(document):
    """Each container's resources, by name. Every one must have an image."""
    pod = template_of(document)["spec"]
    containers = [*pod["containers"], *pod.get("initContainers", [])]
    assert all(container.get("image") for container in containers)
    return {container["name"]: container.get("resources") for container in containers}


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else yaml.dump(content)
        (folder / name).write_bytes(text.encode())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}


def written(folder, *targets, others=()):
    return write_advice(folder, targets, [*targets, *others])


def kubectl(folder, *words, **options):
    options |= {"cwd": folder, "env": {"HOME": str(folder)}, "capture_output": True, "text": True}
    return subprocess.run([program("kubectl"), *words], **options)


def built(folder, path="."):
    done = kubectl(folder, "kustomize", path)
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))
