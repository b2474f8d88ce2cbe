"""What the files that a process has mapped say about its allocator and runtime."""

import re
from collections.abc import Iterable

PRELOADED_ALLOCATORS = ("jemalloc", "tcmalloc", "mimalloc")
# In order of precedence: a preloaded allocator replaces the C library's, which is still mapped.
_ALLOCATORS = {
    **{name: rf"lib{name}[\w.-]{{0,40}}\.so" for name in PRELOADED_ALLOCATORS},
    "bionic": r"linker(64)?$|libcutils\.so",  # Android's, whose file is named like Debian's musl.
    "musl": r"ld-musl-|libc\.musl-|libc\.so$",
    "glibc": r"libc\.so\.6|libc-2\.[\d.]+so",
}
_RUNTIMES = {
    "node": r"node(js)?\d*$|libnode\.so",
    "jvm": r"java$|libjvm\.so",
    "ruby": r"ruby[\d.]*$|libruby",
    "php": r"php(-fpm|-cgi)?[\d.]*(-fpm)?$|libphp",
    "python": r"python[\d.]*[dmt]?$|libpython|gunicorn|uwsgi",
    "dotnet": r"libcoreclr\.so",
}
RUNTIMES = (*_RUNTIMES, "go")  # Go maps no file of its own, and is known by its heap's shape.
OWN_HEAPS = {"jvm": "the JVM", "dotnet": ".NET", "go": "Go"}  # Their objects bypass malloc.


def allocator_of(paths: Iterable[str]) -> str | None:
    allocator = _first_match(_ALLOCATORS, paths)
    return None if allocator == "bionic" else allocator


def runtime_of(paths: Iterable[str]) -> str | None:
    return _first_match(_RUNTIMES, paths)


def file_name(path: str) -> str:
    return path.removesuffix(" (deleted)").rpartition("/")[2]


def split_preload(value: str) -> list[str]:
    """The loader takes both spaces and colons as separators."""
    return value.replace(":", " ").split()


def _first_match(patterns: dict[str, str], paths: Iterable[str]) -> str | None:
    names = "\n".join({file_name(path) for path in paths})
    for name, pattern in patterns.items():
        if re.search(f"^(?:{pattern})", names, re.MULTILINE):
            return name
    return None
