"""Chooses from remedies.toml."""

import shlex
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

from lowtide.diagnosis.causes import is_mostly_in_use
from lowtide.diagnosis.libraries import OWN_HEAPS
from lowtide.diagnosis.model import Diagnosis
from lowtide.diagnosis.processes import largest_of

PLATFORMS = ("kubernetes", "container-apps", "docker", "systemd", "heroku")
STATIC = "static"  # As an allocator: the program brings its own, which nothing outside reaches.
# Kinds that show a shortage of memory, but not its cause.
SYMPTOMS = ("at_cap", "kills", "oom_killed", "outlier", "relapse", "retention")
_NO_EXPLANATION = (*SYMPTOMS, "preload_failed", "allocator_gap", "heap_advice")
_SHOWN_BY_MALLOC = ("glibc_arenas", "allocator_retention", "retention:allocator", "preload_failed")


@dataclass(frozen=True, slots=True)
class Remedy:
    id: str  # Stored with the annotation that "I applied this" makes.
    title: str
    change: str  # "allocator" or "config".
    snippet: str
    price: str
    check: str
    trial: str  # The command that tries it before it is deployed, if there is one.


class ContainerApp(NamedTuple):
    name: str = "APP"
    resource_group: str = "GROUP"
    is_job: bool = False


def remedies_for(
    kinds: Iterable[str],
    *,
    runtime: str | None = None,
    platform: str | None = None,
    allocator: str | None = None,
    app: ContainerApp | None = None,
    advised_heap: str = "",
    diagnosis: Diagnosis | None = None,
) -> list[Remedy]:
    """Remedies for kinds of evidence, as remedies.toml lists them, those of the first kind first.

    A runtime's remedies need it to be known. An unknown allocator is taken for glibc's, and an
    unknown platform gets a Dockerfile. `advised_heap` replaces the snippet that sizes a heap.
    A `diagnosis` whose allocator has little to give back rules the others out.
    """
    kinds, platform = list(kinds), platform or "docker"
    explained = any(kind in _kinds() and kind not in _NO_EXPLANATION for kind in kinds)
    full = diagnosis is not None and is_mostly_in_use(largest_of(diagnosis.processes))
    chosen: dict[str, Remedy] = {}
    for kind, entry in product(kinds, _catalogue()):
        facts = {"runtimes": runtime, "allocators": allocator or "glibc", "platforms": platform}
        if (
            kind in entry["for"]
            and not (explained and kind in SYMPTOMS)
            and all(value in entry.get(name, [value]) for name, value in facts.items())
            and (entry["change"] != "allocator" or _malloc_in_play(kind, runtime, allocator, full))
        ):
            if advised_heap and "heap_advice" in entry["for"]:
                entry = entry | {"snippet": advised_heap, "environment": {}}
            chosen.setdefault(entry["id"], _remedy(entry, runtime, platform, app))
    return list(chosen.values())


def remedy_by_id(remedy_id: str) -> Remedy | None:
    entry = next((entry for entry in _catalogue() if entry["id"] == remedy_id), None)
    return _remedy(entry, None, "docker", None) if entry else None


def allocator_in(diagnosis: Diagnosis) -> str | None:
    return STATIC if largest_of(diagnosis.processes).is_static else diagnosis.allocator


def _malloc_in_play(kind: str, runtime: str | None, allocator: str | None, full: bool) -> bool:
    if kind in _SHOWN_BY_MALLOC:
        return True
    if full or runtime not in OWN_HEAPS:
        return not full
    # Most Go programs are static, so there a C library has to be seen.
    return kind not in SYMPTOMS and (runtime != "go" or allocator is not None)


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("remedies.toml").read_text("utf-8"))


@cache
def _catalogue() -> list[dict[str, Any]]:
    return [_data()["common"].get(entry.get("like"), {}) | entry for entry in _data()["remedy"]]


@cache
def _kinds() -> set[str]:
    return {*_data()["needs_nothing"], *(kind for entry in _catalogue() for kind in entry["for"])}


def _remedy(
    entry: dict[str, Any], runtime: str | None, platform: str, app: ContainerApp | None
) -> Remedy:
    parts = [entry.get("snippets", {}).get(runtime, entry.get("snippet", "")).strip()]
    if entry.get("environment"):
        parts.append(setting(entry["environment"], platform, app))
    trial = entry.get("trial", "")
    values = entry | {
        "snippet": "\n\n".join(filter(None, parts)),
        "trial": trial and f"lowtide trial {trial} --load './send-traffic.sh' -- START_COMMAND",
    }
    return Remedy(**{field.name: values[field.name].strip() for field in fields(Remedy)})


def setting(environment: dict[str, str], platform: str | None, app: ContainerApp | None) -> str:
    """Environment variables, as the platform sets them."""
    pairs = [f"{name}={value}" for name, value in environment.items()]
    quoted = [f"{name}={shlex.quote(value)}" for name, value in environment.items()]
    app = app or ContainerApp()
    match platform:
        case "kubernetes":
            rows = [
                f'  - name: {name}\n    value: "{value}"' for name, value in environment.items()
            ]
            lines = ["# In the container's spec", "env:", *rows]
        case "container-apps":
            target = shlex.join([f"--name={app.name}", f"--resource-group={app.resource_group}"])
            update = f"az containerapp {'job ' * app.is_job}update {target} --set-env-vars"
            lines = [" \\\n  ".join([update, *quoted])]
        case "systemd":
            rows = [f'Environment="{pair}"' for pair in pairs]
            lines = ["# systemctl edit SERVICE, then systemctl restart SERVICE", "[Service]", *rows]
        case "heroku":
            lines = [f"heroku config:set {' '.join(quoted)}"]
        case _:
            lines = ["# Dockerfile", *(f"ENV {pair}" for pair in quoted)]
    return "\n".join(lines)
