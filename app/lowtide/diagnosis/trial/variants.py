"""The allocators and settings that a trial compares."""

import os
import re
import shlex
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

from lowtide.diagnosis.libraries import allocator_of, split_preload
from lowtide.units import InputError

# Without a background thread, an idle process never purges.
JEMALLOC_CONF = "background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0"
_GLIBC_SETTINGS = {
    "glibc": {},
    "arena-max-2": {"MALLOC_ARENA_MAX": "2"},
    # Setting either also stops glibc from raising both as the program frees large blocks.
    "trim": {"MALLOC_TRIM_THRESHOLD_": "131072", "MALLOC_MMAP_THRESHOLD_": "131072"},
}
# Library names, the Debian package, and settings.
_PRELOADS = {
    "jemalloc": (("jemalloc",), "libjemalloc2", {"MALLOC_CONF": JEMALLOC_CONF}),
    "mimalloc": (("mimalloc",), "libmimalloc2.0", {}),
    "tcmalloc": (("tcmalloc_minimal", "tcmalloc"), "libtcmalloc-minimal4", {}),
}
BUILT_IN = (*_GLIBC_SETTINGS, *_PRELOADS)
_ALLOCATOR_SETTING = re.compile(r"(TC|MI)?MALLOC_")


@dataclass(frozen=True, slots=True)
class Variant:
    name: str
    environment: dict[str, str]
    needs: str | None  # The allocator that must be loaded for the variant to mean anything.


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    reason: str


def choose_variants(names: list[str], own: list[str]) -> tuple[list[Variant], list[Skipped]]:
    """`names` are built in; each of `own` is `NAME:VARIABLE=VALUE ...`."""
    choices = [*map(_built_in, dict.fromkeys(names)), *map(_own, own)]
    if len({choice.name for choice in choices}) < len(choices):
        raise InputError("Two variants have the same name.")
    variants = [choice for choice in choices if isinstance(choice, Variant)]
    skipped = [choice for choice in choices if isinstance(choice, Skipped)]
    if not variants:
        raise InputError(" ".join(["There is no variant to run.", *(s.reason for s in skipped)]))
    # glibc, where it is chosen, is the baseline, and so comes first.
    return sorted(variants, key=lambda variant: variant.name != "glibc"), skipped


def environment_for(variant: Variant) -> dict[str, str]:
    """This process's environment without its allocator settings, plus the variant's."""
    inherited = {k: v for k, v in os.environ.items() if not _ALLOCATOR_SETTING.match(k)}
    others = [p for p in split_preload(inherited.pop("LD_PRELOAD", "")) if not allocator_of([p])]
    environment = inherited | variant.environment
    if preload := split_preload(variant.environment.get("LD_PRELOAD", "")) + others:
        environment["LD_PRELOAD"] = ":".join(preload)
    return environment


def _built_in(name: str) -> Variant | Skipped:
    if name in _GLIBC_SETTINGS:
        settings = _GLIBC_SETTINGS[name]
        return Variant(name, settings, "glibc" if settings else None)
    if name not in _PRELOADS:
        raise InputError(f"{name!r} is not one of {', '.join(BUILT_IN)}. See also --variant.")
    libraries, package, settings = _PRELOADS[name]
    for library in libraries:
        if found := find_library(library):
            return Variant(name, {"LD_PRELOAD": found, **settings}, name)
    return Skipped(
        name,
        f"{name} is not installed. On Debian 12: apt-get install {package}. "
        f"For a copy elsewhere: --variant 'my-{name}:LD_PRELOAD=/path/to/it'.",
    )


def _own(text: str) -> Variant | Skipped:
    name, _, settings = text.partition(":")
    try:
        environment = dict(word.split("=", 1) for word in shlex.split(settings))
    except ValueError:
        environment = {}
    if not environment or not name or "=" in name:
        raise InputError(f"{text!r} is not a variant such as 'four-arenas:MALLOC_ARENA_MAX=4'.")
    preload = split_preload(environment.get("LD_PRELOAD", ""))
    for path in preload:
        if "/" in path and "$" not in path and not Path(path).exists():
            return Skipped(name, f"{path} does not exist.")
    return Variant(name, environment, allocator_of(preload))
