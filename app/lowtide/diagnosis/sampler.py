"""Reads the memory of a live process tree. The trial and the agent share it."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import psutil

from lowtide.diagnosis.go_heap import go_heap
from lowtide.diagnosis.libraries import allocator_of, runtime_of
from lowtide.diagnosis.mapping import Mapping
from lowtide.units import KIB, InputError

_SMAPS = "smaps_rollup" if Path("/proc/self/smaps_rollup").exists() else "smaps"  # Linux < 4.14.


@dataclass(frozen=True, slots=True)
class Reading:
    rss_bytes: int  # Summed, so a shared page counts once for each process.
    pss_bytes: int | None  # None if a process is another user's.
    largest_pid: int
    largest_rss_bytes: int


class ProcessTable:
    """Every process's parent, read once so that many trees cost one pass over /proc."""

    def __init__(self) -> None:
        self.parents: dict[int, int] = {}
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        for pid in psutil.pids():
            with suppress(OSError, ValueError):  # The process has ended.
                state, parent = _proc(pid, "stat").rpartition(b")")[2].split()[:2]
                self._children[int(parent)].append(pid)
                if state != b"Z":
                    self.parents[pid] = int(parent)

    def descendants(self, pid: int) -> list[int]:
        found = list(self._children[pid])
        for child in found:
            found.extend(self._children.get(child, ()))
        return found


def require_linux() -> None:
    if sys.platform != "linux":
        raise InputError("This reads /proc, so it needs Linux. Run it inside the container.")


def read_memory(pids: Iterable[int]) -> Reading | None:
    """The processes' summed memory, or None if all have ended."""
    sizes: dict[int, tuple[int, int | None]] = {}
    for pid in pids:
        with suppress(psutil.Error, OSError):
            sizes[pid] = _rss_and_pss(pid)
    if not any(rss for rss, _ in sizes.values()):
        return None
    largest = max(sizes, key=lambda pid: sizes[pid][0])
    known = [pss for _, pss in sizes.values() if pss is not None]
    return Reading(
        rss_bytes=sum(rss for rss, _ in sizes.values()),
        pss_bytes=sum(known) if len(known) == len(sizes) else None,
        largest_pid=largest,
        largest_rss_bytes=sizes[largest][0],
    )


def loaded_allocator(pid: int) -> str | None:
    return allocator_and_runtime(pid)[0]


def allocator_and_runtime(pid: int) -> tuple[str | None, str | None]:
    lines = _maps(pid)
    allocator, runtime = _named_by(frozenset(line.partition(" /")[2] for line in lines))
    if not runtime and go_heap([_mapping(line) for line in lines if "/" not in line]):
        runtime = "go"
    return allocator, runtime


@lru_cache(maxsize=128)
def _named_by(paths: frozenset[str]) -> tuple[str | None, str | None]:
    """The allocator and runtime that the paths show. Cached, since they seldom change."""
    return allocator_of(path for path in paths if ".so" in path), runtime_of(paths)


def _maps(pid: int) -> list[str]:
    try:
        return _proc(pid, "maps").decode(errors="replace").split("\n")[:-1]
    except OSError:
        return []


def _mapping(line: str) -> Mapping:
    addresses, permissions, _, _, _, *name = line.split(maxsplit=5)
    start, end = (int(address, 16) for address in addresses.split("-"))
    return Mapping(start, end, permissions, "".join(name), resident=0)


def _rss_and_pss(pid: int) -> tuple[int, int | None]:
    """RSS and PSS from one read. psutil reads two files, and the process may grow in between."""
    try:
        smaps = _proc(pid, _SMAPS)
    except PermissionError:
        return psutil.Process(pid).memory_info().rss, None
    rss, pss = (re.findall(rb"\n%b: +(\d+)" % name, smaps) for name in (b"Rss", b"Pss"))
    return sum(map(int, rss)) * KIB, sum(map(int, pss)) * KIB


def _proc(pid: int, name: str) -> bytes:
    return Path(f"/proc/{pid}/{name}").read_bytes()
