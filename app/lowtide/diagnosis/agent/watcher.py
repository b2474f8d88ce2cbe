"""Finds the chosen processes and reads each, with its descendants, as one replica."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import psutil

from lowtide.diagnosis.sampler import ProcessTable, Reading, allocator_and_runtime, read_memory


class Replica(NamedTuple):
    workload: str
    name: str
    started_at: int
    allocator: str | None
    runtime: str | None = None


@dataclass(frozen=True, slots=True)
class Group:
    """A workload: one process, or all whose command line matches, which follows restarts."""

    name: str
    target: psutil.Process | re.Pattern[str]


class Watcher:
    def __init__(self, groups: list[Group]) -> None:
        self._groups = groups
        self._host = socket.gethostname()

    def has_work(self) -> bool:
        """False once every process has ended and no pattern could find another."""
        return any(
            isinstance(group.target, re.Pattern) or _alive(group.target) for group in self._groups
        )

    def read(self) -> dict[Replica, Reading]:
        table = ProcessTable()
        patterns = any(isinstance(group.target, re.Pattern) for group in self._groups)
        commands = dict(_command_lines(table)) if patterns else {}
        readings = {}
        for group in self._groups:
            for root, started_at in _roots(group, table, commands):
                tree = [root, *table.descendants(root)]
                # The agent is often started by the process that it watches.
                if reading := read_memory(pid for pid in tree if pid != os.getpid()):
                    loaded = allocator_and_runtime(reading.largest_pid)
                    name = sys.intern(f"{self._host}/{root}")
                    readings[Replica(group.name, name, started_at, *loaded)] = reading
        return readings


@lru_cache(maxsize=4096)
def _started_at(process: psutil.Process) -> int:
    """Cached, since psutil derives it from the boot time, which moves when the clock is set."""
    return int(process.create_time())


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _command_lines(table: ProcessTable) -> Iterator[tuple[int, str]]:
    for pid in table.parents:
        with suppress(psutil.Error):
            command = " ".join(psutil.Process(pid).cmdline())
            # An agent's own arguments hold its patterns, and so do those of the shell above it.
            if not (" agent " in command and " --match" in command):
                yield pid, command


def _roots(group: Group, table: ProcessTable, commands: dict[int, str]) -> list[tuple[int, int]]:
    """The PID and start time of each of the group's top-level processes."""
    if isinstance(group.target, psutil.Process):
        pids = {group.target.pid} if _alive(group.target) else set()
    else:
        pids = {pid for pid, command in commands.items() if group.target.search(command)}
        pids -= {below for pid in pids for below in table.descendants(pid)}
    roots = []
    for pid in sorted(pids):
        with suppress(psutil.Error):
            roots.append((pid, _started_at(psutil.Process(pid))))
    return roots
