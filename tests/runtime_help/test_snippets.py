"""The snippets that the page shows, in real Python and Ruby, under real allocators."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lowtide.diagnosis.trial.variants import choose_variants, environment_for
from lowtide.runtime_help import help_for
from lowtide.types import Runtime
from lowtide.units import MIB
from tests.support.programs import program

PYTHON, RUBY = Runtime.PYTHON, Runtime.RUBY
# Each prints the figures at the start, and after each of the steps that `STEPS` names.
STEPS = ("blocks", "one_block", "one_block_freed", "most_blocks_freed", "given_back", "small")
ALLOCATING = {
    PYTHON: """
import json
def show():
    print(json.dumps(m.measure()))
show()
blocks = [b"x" * (32 * 1024 - 64 + n % 2) for n in range(2048)]; show()
block = b"x" * (40 << 20); show()
del block; show()
blocks = blocks[15::16]; show()
if hasattr(m.libc, "mallctl"):
    m.libc.mallctl(b"arena.4096.purge", None, None, None, m.c.c_size_t())
else:
    m.libc.malloc_trim(0)
show()
chain = None
for _ in range(2**19):
    chain = (chain, 0, 0)
show()
""",
    RUBY: """
def show() = (GC.start; puts M.measure.inspect)
def apart(&work) = Fiber.new { work.call; nil }.resume # Leaves no stale pointer on the stack.
show
apart { $blocks = Array.new(2048) { "x" * (32 * 1024 - 64) } }; show
apart { $block = "x" * (40 << 20) }; show
$block.clear; show
$blocks.each_with_index { |block, n| block.clear if n % 16 != 15 }; show
M.jemalloc ? M.c("mallctl", "arena.4096.purge", nil, nil, nil, 0) : M.c("malloc_trim", 0)
show
(32 * 2**20 / 40).times { $chain = [$chain] }; show
""",
}
# Three workers that keep 20, 40 and 60 MiB. The last is killed before the scrape.
FORKING = {
    PYTHON: """
import os, signal, time
from prometheus_client import CollectorRegistry, generate_latest, multiprocess
registry = CollectorRegistry()
multiprocess.MultiProcessCollector(registry)
pids = []
for mib in (20, 40, 60):
    if not (pid := os.fork()):
        kept = b"x" * (mib << 20)
        m.start(0.05)
        time.sleep(120)
        os._exit(0)
    pids.append(pid)
def wait_for(count):
    for _ in range(1500):
        if sum(sample.value > 0 for one in registry.collect() for sample in one.samples) == count:
            return
        time.sleep(0.02)
wait_for(6)
os.kill(pids[-1], signal.SIGKILL)
os.waitpid(pids.pop(), 0)
wait_for(4)
print(generate_latest(registry).decode())
for pid in pids:
    os.kill(pid, signal.SIGKILL)
""",
    RUBY: """
pids = [20, 40, 60].map { |mib| fork { $kept = "x" * (mib << 20); M.start; sleep 120 } }
sleep 0.02 until M.call({}).last.size == 6
Process.kill(:KILL, pids.last)
Process.wait(pids.pop)
puts M.call({}).last.join
Process.kill(:KILL, *pids)
""",
}
# A C library that lacks the functions, as musl does.
WITHOUT_FUNCTIONS = {
    PYTHON: "m.libc = object()\n",
    RUBY: "Fiddle::Handle.prepend(Module.new { def [](name) = raise(Fiddle::DLError, name) })\n",
}
EXPORTING = {
    PYTHON: "import prometheus_client as p; m.start(); print(p.generate_latest().decode())",
    RUBY: "M.start.join(5); puts M.call({}).last.join",
}

either_runtime = pytest.mark.parametrize("runtime", [PYTHON, RUBY])
either_allocator = pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])


@cache
def run(runtime, allocator, script, multiprocess=False):
    chosen, skipped = choose_variants([allocator], [])
    if skipped:
        pytest.skip(skipped[0].reason)
    if runtime is PYTHON:
        name, command = "malloc_metrics.py", [sys.executable, "-c"]
        script = f"import malloc_metrics as m\n{script}"
    else:
        name, command = "malloc_metrics.rb", [program("ruby"), "-e"]
        script = f"require './malloc_metrics'; M = MallocMetrics\n{script}"
    with TemporaryDirectory() as folder:
        Path(folder, name).write_text(help_for(runtime, []).snippet)
        # With no decay, jemalloc gives nothing back until it is told to.
        settings = {"TMPDIR": folder, "MALLOC_CONF": "dirty_decay_ms:-1,oversize_threshold:0"}
        if multiprocess:
            settings["PROMETHEUS_MULTIPROC_DIR"] = folder
        environment = environment_for(chosen[0]) | settings
        return subprocess.check_output(
            [*command, script], cwd=folder, env=environment, text=True, timeout=120
        )


def moves(runtime, allocator):
    """For each step, how many MiB it added to what is in use, and to the gap above that."""
    figures = [
        json.loads(line) for line in run(runtime, allocator, ALLOCATING[runtime]).splitlines()
    ]
    sizes = [(used / MIB, (held - used) / MIB) for used, held in figures]
    assert all(used > 0 and gap >= 0 for used, gap in sizes)
    return {
        step: (after[0] - before[0], after[1] - before[1])
        for step, before, after in zip(STEPS, sizes[:-1], sizes[1:], strict=True)
    }


def gauges(text):
    families = text_string_to_metric_families(text)
    return [one for family in families for one in family.samples if one.name.startswith("malloc")]


@either_runtime
@either_allocator
def test_in_use_follows_what_is_allocated_and_freed(runtime, allocator):
    used = {step: move[0] for step, move in moves(runtime, allocator).items()}
    assert used["blocks"] == pytest.approx(64, abs=2)
    assert 39 < used["one_block"] < 49  # jemalloc rounds it up to a size class.
    assert used["one_block_freed"] == pytest.approx(-used["one_block"], abs=1)
    assert used["most_blocks_freed"] == pytest.approx(-60, abs=2)
    assert used["given_back"] == pytest.approx(0, abs=1)


@either_runtime
@either_allocator
def test_freed_memory_is_held_until_it_is_given_back(runtime, allocator):
    gap = {step: move[1] for step, move in moves(runtime, allocator).items()}
    assert gap["blocks"] < 10  # jemalloc pads each of them with a page.
    assert gap["most_blocks_freed"] == pytest.approx(60, abs=8)
    assert gap["given_back"] < -48


@either_runtime
@either_allocator
def test_small_objects_are_in_use_and_not_the_allocators_gap(runtime, allocator):
    used, gap = moves(runtime, allocator)["small"]
    assert 30 < used < 64  # 32 MiB of objects. Ruby's heap has free slots beside them.
    assert gap < 4


@either_runtime
@either_allocator
def test_each_living_worker_has_its_own_series(runtime, allocator):
    samples = gauges(run(runtime, allocator, FORKING[runtime], multiprocess=True))
    used = {one.labels["pid"]: one.value for one in samples if one.name == "malloc_in_use_bytes"}
    held = {one.labels["pid"]: one.value for one in samples if one.name == "malloc_held_bytes"}
    smaller, larger = sorted(used.values())
    assert 19 < (larger - smaller) / MIB < 25
    assert all(held[pid] >= used[pid] for pid in used)


@either_runtime
@pytest.mark.parametrize("allocator", ["mimalloc", "tcmalloc", "musl"])
def test_another_allocator_exports_nothing_rather_than_zeros(runtime, allocator):
    script = EXPORTING[runtime]
    if allocator == "musl":
        allocator, script = "glibc", WITHOUT_FUNCTIONS[runtime] + script
    assert gauges(run(runtime, allocator, script)) == []
