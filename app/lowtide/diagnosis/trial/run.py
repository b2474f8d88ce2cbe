"""One run of the program under one variant."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lowtide.diagnosis.sampler import ProcessTable, Reading, loaded_allocator, read_memory
from lowtide.diagnosis.trial.variants import Variant, environment_for
from lowtide.units import MIB, InputError

MIN_INTERVAL_SECONDS = 0.01
MAX_INTERVAL_SECONDS = 1.0
SAMPLES_PER_AGE = 100  # The interval grows with the run, so short and long ones both get enough.
SAMPLER_SHARE = 0.2  # Of one core at most, so that it does not crowd the program.
OUTPUT_TAIL_BYTES = 1000


@dataclass(frozen=True, slots=True)
class TrialPlan:
    command: list[str]
    repeats: int = 3
    duration_seconds: float | None = None  # Of the program or, if there is one, of the load.
    load: str | None = None
    warmup_seconds: float = 2
    settle_seconds: float = 5


@dataclass(slots=True)
class TrialRun:
    samples: list[tuple[float, int]] = field(default_factory=list)  # Seconds, and the tree's PSS.
    busy_seconds: tuple[float, float] = (0, 0)  # When the load ran; without one, the whole run.
    peak_bytes: int = 0  # Stays 0 if a small program ended before the first sample.
    cpu_seconds: float = 0
    allocator: str | None = None  # Of the largest process, at the peak.
    stopped: bool = False  # The duration ran out.
    error: str | None = None


class RunningCommand:
    """A command under a reaper. Leaving the `with` block stops all that it started."""

    def __init__(self, command: list[str], environment: dict[str, str], *, daemons: bool) -> None:
        self._order = {"command": command, "environment": environment, "wait_for_orphans": daemons}

    def __enter__(self) -> "RunningCommand":
        with ExitStack() as stack:
            self._output = stack.enter_context(tempfile.TemporaryFile("a+b"))
            self.reaper = subprocess.Popen(
                [sys.executable, "-P", "-m", "lowtide.diagnosis.trial.reaper"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                start_new_session=True,
            )
            stack.enter_context(self.reaper)  # Which closes its stdin and waits for it.
            assert self.reaper.stdin
            self.reaper.stdin.write(json.dumps(self._order).encode() + b"\n")
            self.reaper.stdin.flush()
            report = self._next_report()
            if report["error"]:
                raise InputError(f"The command could not be started: {report['error']}")
            self.started: float = report["started"]  # On a busy machine, well before now.
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def running_after(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.reaper.wait(seconds)
        if os.fstat(self._output.fileno()).st_size > 64 * MIB:  # Only the tail is ever shown.
            self._output.truncate(0)
        return self.reaper.returncode is None

    @cached_property
    def ending(self) -> dict[str, Any]:
        """Stop what still runs, and return the reaper's final report."""
        assert self.reaper.stdin
        self.reaper.stdin.close()
        return self._next_report()

    def failure(self, subject: str) -> str | None:
        if not (code := self.ending["exit_code"]):
            return None
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return f"{subject} {how}. {self._output_tail()}".strip()

    def _next_report(self) -> dict[str, Any]:
        assert self.reaper.stdout
        if not (line := self.reaper.stdout.readline()):
            raise InputError(f"The process that watches the command died. {self._output_tail()}")
        return dict(json.loads(line))

    def _output_tail(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES))
        return self._output.read().decode(errors="replace").strip()


class RunSampler:
    """Samples a running program."""

    def __init__(self, program: RunningCommand) -> None:
        self.program = program
        self.run = TrialRun()
        self.largest: Reading | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self.program.started

    def sample(self, seconds: float | None, load: RunningCommand | None = None) -> bool:
        """Sample until the program or the load ends. True if the time ran out first."""
        deadline = self.age + (seconds if seconds is not None else float("inf"))
        while self.age < deadline:
            before = time.thread_time()
            self._sample_once()
            pause = max(
                min(max(self.age / SAMPLES_PER_AGE, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS),
                (time.thread_time() - before) / SAMPLER_SHARE,
            )
            pause = max(0, min(pause, deadline - self.age))
            if not self.program.running_after(pause) or (load and not load.running_after(0)):
                return False
        return True

    def _sample_once(self) -> None:
        reading = read_memory(ProcessTable().descendants(self.program.reaper.pid))
        if reading is None:
            return
        size = reading.pss_bytes or reading.rss_bytes
        self.run.samples.append((self.age, size))
        if size > self.run.peak_bytes or self.run.allocator is None:
            self.run.allocator = loaded_allocator(reading.largest_pid) or self.run.allocator
        self.run.peak_bytes = max(self.run.peak_bytes, size)
        if not self.largest or reading.largest_rss_bytes > self.largest.largest_rss_bytes:
            self.largest = reading

    def finish(self) -> TrialRun:
        ending = self.program.ending
        self.run.cpu_seconds = ending["cpu_seconds"]
        self.run.error = self.program.failure("The program") or self.run.error
        # The kernel's high-water mark catches a spike between samples. It is an RSS, so the pages
        # that PSS leaves to other processes come off it.
        if ending["max_rss_bytes"]:
            seen = self.largest
            shared = seen.largest_rss_bytes - (seen.pss_bytes or seen.rss_bytes) if seen else 0
            self.run.peak_bytes = max(self.run.peak_bytes, ending["max_rss_bytes"] - max(0, shared))
        return self.run


def run_once(plan: TrialPlan, variant: Variant) -> TrialRun:
    with RunningCommand(plan.command, environment_for(variant), daemons=bool(plan.load)) as program:
        watch = RunSampler(program)
        if plan.load:
            _under_load(watch, plan, plan.load)
        else:
            watch.run.stopped = watch.sample(plan.duration_seconds)
            watch.run.busy_seconds = 0, program.ending["wall_seconds"]
        return watch.finish()


def _under_load(watch: RunSampler, plan: TrialPlan, command: str) -> None:
    run = watch.run
    if not watch.sample(plan.warmup_seconds):
        run.error = "The program ended before the load began."
        return
    with RunningCommand(["sh", "-c", command], dict(os.environ), daemons=False) as load:
        start = load.started - watch.program.started
        run.stopped = watch.sample(plan.duration_seconds, load)
        run.busy_seconds = start, start + load.ending["wall_seconds"]
        run.error = load.failure("The load")
    if not run.error:
        watch.sample(plan.settle_seconds)
