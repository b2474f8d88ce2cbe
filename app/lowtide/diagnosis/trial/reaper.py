"""Runs one command as a process of its own, and sees that nothing outlives it.

The reaper adopts every orphan below it, so a daemon cannot slip away. It stops them all when
its stdin closes, which also happens if the trial is killed outright.
"""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from lowtide.diagnosis.sampler import ProcessTable
from lowtide.units import KIB, MIB

PR_SET_CHILD_SUBREAPER = 36
OWN_SIZE_MARGIN_BYTES = 4 * MIB
GRACE_SECONDS = 2.0  # Between SIGTERM and SIGKILL.


class Reaper:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.started = time.monotonic()
        self.program = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )
        self.stopping = threading.Event()
        self.exit_code: int | None = None  # Stays None if the program had to be stopped.
        self.ended = self.started

    def supervise(self, *, wait_for_orphans: bool) -> dict[str, float | None]:
        threading.Thread(target=self._stop_when_asked, daemon=True).start()
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if self.stopping.is_set():
                    continue
                self.ended = time.monotonic()
                if pid == self.program.pid:
                    self.exit_code = os.waitstatus_to_exitcode(status)
                    if self.exit_code or not wait_for_orphans:
                        self.stopping.set()
                        threading.Thread(target=_stop_descendants, daemon=True).start()
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        # A child inherits this process's peak RSS, so only a higher peak is its own.
        ours = psutil.Process().memory_info().rss + OWN_SIZE_MARGIN_BYTES
        highest = usage.ru_maxrss * KIB
        return {
            "exit_code": self.exit_code,
            "wall_seconds": self.ended - self.started,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "max_rss_bytes": highest if highest > ours else None,
        }

    def _stop_when_asked(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        if not self.stopping.is_set():
            self.ended = time.monotonic()
            self.stopping.set()
            _stop_descendants()


def _stop_descendants() -> None:
    """Runs until the reaper exits, which it does when no child is left."""
    how, pause = signal.SIGTERM, GRACE_SECONDS
    while True:
        for pid in ProcessTable().descendants(os.getpid()):
            with suppress(OSError):
                os.kill(pid, how)
        time.sleep(pause)
        how, pause = signal.SIGKILL, 0.01


def _report(**facts: object) -> None:
    with suppress(BrokenPipeError):  # The trial has gone; its programs must still be stopped.
        os.write(sys.stdout.fileno(), json.dumps(facts).encode() + b"\n")


def main() -> None:
    order = json.loads(sys.stdin.readline())
    for stop in (signal.SIGTERM, signal.SIGHUP):  # The trial stops the reaper, through stdin.
        signal.signal(stop, lambda *_: None)
    try:
        reaper = Reaper(order["command"], order["environment"])
    except (OSError, ValueError) as error:
        _report(error=str(error))
        return
    _report(error=None, started=reaper.started)
    _report(**reaper.supervise(wait_for_orphans=order["wait_for_orphans"]))


if __name__ == "__main__":
    main()
