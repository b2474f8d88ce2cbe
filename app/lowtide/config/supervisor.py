"""Runs the web server, the worker and the scheduler, and stops them together."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STOP_SECONDS = 8  # Then processes are killed, which loses nothing: jobs are in the database.


class Supervisor:
    def __init__(self) -> None:
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        # The watchdog leads the children's process group, and kills it when its stdin closes, as it
        # does when this process dies, even of SIGKILL. Ctrl-C does not reach that group.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def start(self, name: str, module_and_arguments: list[str], **environment: str) -> None:
        self.children[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", *module_and_arguments],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            process_group=self._watchdog.pid,
        )

    def check(self) -> None:
        for name, child in self.children.items():
            if child.poll() is not None:
                raise SystemExit(f"The {name} process stopped with code {child.returncode}.")

    def wait(self) -> None:
        while True:
            self.check()
            time.sleep(0.5)

    def stop(self) -> None:
        for child in self.children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in self.children.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()
        for child in self.children.values():
            child.wait()


@contextmanager
def supervised() -> Iterator[Supervisor]:
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in signals:
        signal.signal(number, signal.default_int_handler)
    supervisor = Supervisor()
    try:
        with suppress(KeyboardInterrupt):
            yield supervisor
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        supervisor.stop()
