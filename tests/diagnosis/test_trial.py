import json
import signal
import subprocess
import sys

import psutil
import pytest

from lowtide.diagnosis.sampler import read_memory
from lowtide.diagnosis.trial import variants
from lowtide.diagnosis.trial.results import judge, settled_bytes, still_growing, summarise
from lowtide.diagnosis.trial.run import TrialPlan, TrialRun, run_once
from lowtide.diagnosis.trial.trial import run_trial
from lowtide.diagnosis.trial.variants import Variant, choose_variants, environment_for
from lowtide.units import MIB
from tests.support.memory_programs import fragmenting, leaking
from tests.support.programs import running, wait_for

TRIAL = [sys.executable, "-m", "lowtide", "trial"]
GLIBC = Variant("glibc", {}, None)


def trial(command, repeats=2):
    chosen, skipped = choose_variants(["jemalloc", "glibc"], [])
    if skipped:
        pytest.skip(skipped[0].reason)
    progress = []
    return run_trial(TrialPlan(command, repeats), chosen, skipped, progress.append), "".join(
        progress
    )


def lowtide_trial(*arguments):
    return subprocess.run([*TRIAL, *arguments], capture_output=True, text=True)


def stubborn(pid_file):
    """A program whose child leaves the session, ignores SIGTERM and is orphaned."""
    child = f'trap "" TERM; echo $$ > {pid_file}; exec sleep 600'
    return ["sh", "-c", f"(setsid sh -c '{child}' &); sleep 600"]


def test_jemalloc_wins_on_a_fragmenting_program_in_interleaved_runs():
    result, progress = trial(fragmenting(4))  # jemalloc takes up to 2 s to return pages.
    glibc, jemalloc = result.variants
    assert (result.winner, glibc.allocator, jemalloc.allocator) == ("jemalloc", "glibc", "jemalloc")
    assert jemalloc.settled_bytes < glibc.settled_bytes / 2 < jemalloc.peak_bytes
    order = [line.split()[1] for line in progress.splitlines()]
    assert order == ["glibc", "jemalloc", "jemalloc", "glibc"]


def test_a_leaking_program_gets_no_winner():
    result, _ = trial(leaking(1.5, 40))
    assert (result.outcome, result.winner) == ("still_growing", None)


def test_a_launcher_that_drops_the_preload_is_noticed():
    result, _ = trial(["env", "-i", *fragmenting(0.8)], repeats=1)
    assert (result.variants[1].status, result.outcome) == ("not_loaded", "inconclusive")


def test_a_spike_between_samples_counts_for_the_peak():
    run = run_once(TrialPlan([sys.executable, "-Sc", "b'x' * (100 << 20)"]), GLIBC)
    assert 100 * MIB <= run.peak_bytes < 125 * MIB


def test_rss_and_pss_are_of_one_instant_so_growth_is_not_taken_for_shared_pages():
    with running([sys.executable, "-Sc", "while True: b'x' * (100 << 20)"]) as process:
        wait_for(lambda: read_memory([process.pid]).rss_bytes > 50 * MIB)
        readings = [read_memory([process.pid]) for _ in range(200)]
    assert all(0 <= one.rss_bytes - one.pss_bytes < 20 * MIB for one in readings)


@pytest.mark.parametrize("count", range(8, 30))
def test_a_leak_is_seen_in_the_few_samples_that_a_busy_machine_takes(count):
    times = [1.5 * (index + 0.5) / count for index in range(count)]
    assert still_growing(TrialRun([(at, int(at * 40 * MIB)) for at in times], (0, 1.5)))


def test_growth_that_is_given_back_after_the_load_is_no_leak():
    load = [(at, at * 10 * MIB) for at in range(1, 20)]
    assert still_growing(TrialRun([*load, (25, 190 * MIB)], (1, 20)))
    assert not still_growing(TrialRun([*load, (25, 20 * MIB)], (1, 20)))


def test_a_program_too_brief_to_measure_is_not_given_the_size_of_its_watcher():
    assert run_once(TrialPlan(["true"]), GLIBC).peak_bytes < 5 * MIB


def test_memory_freed_while_exiting_is_not_settling():
    samples = [(step / 100, (100 if step <= 85 else 10) * MIB) for step in range(1, 101)]
    assert settled_bytes(TrialRun(samples, busy_seconds=(0, 1.01))) == 100 * MIB


def test_forked_children_count_for_memory_and_cpu():
    child = (
        "import time; x = b'x' * (40 << 20)\nwhile time.process_time() < 0.2: pass\ntime.sleep(1)"
    )
    run = run_once(
        TrialPlan(["sh", "-c", '"$@" & "$@"; wait', "sh", sys.executable, "-Sc", child]), GLIBC
    )
    assert run.peak_bytes > 80 * MIB
    assert run.cpu_seconds >= 0.39


def test_the_load_runs_without_the_variant_and_decides_the_length(tmp_path):
    load = f'echo "[$MALLOC_ARENA_MAX]" > {tmp_path}/seen; sleep 0.3'
    plan = TrialPlan(["sleep", "600"], load=load, warmup_seconds=0.1, settle_seconds=0.1)
    run = run_once(plan, Variant("two", {"MALLOC_ARENA_MAX": "2"}, None))
    assert (run.error, (tmp_path / "seen").read_text()) == (None, "[]\n")
    assert run.busy_seconds[1] - run.busy_seconds[0] >= 0.25


def test_a_failed_load_fails_the_run():
    run = run_once(
        TrialPlan(["sleep", "600"], load="echo refused; exit 7", warmup_seconds=0), GLIBC
    )
    assert run.error == "The load exited with status 7. refused"


def test_a_daemon_that_ignores_sigterm_does_not_outlive_its_run(tmp_path):
    run = run_once(TrialPlan(stubborn(tmp_path / "pid"), duration_seconds=1), GLIBC)
    assert (run.stopped, run.error) == (True, None)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_when_the_trial_is_ended(tmp_path, how):
    pid_file = tmp_path / "pid"
    with running(
        [*TRIAL, "--allocators=glibc", "--", *stubborn(pid_file)],
        lambda: pid_file.exists() and pid_file.read_text(),
    ) as process:
        process.send_signal(how)
        process.wait(30)
        patience = 30 if how == signal.SIGKILL else 0
        assert wait_for(lambda: not psutil.pid_exists(int(pid_file.read_text())), patience)


def test_a_failing_program_is_reported_with_its_last_words():
    done = lowtide_trial("--allocators=glibc", "--json", "--", "sh", "-c", "echo no config; exit 3")
    (variant,) = json.loads(done.stdout)["variants"]
    assert (done.returncode, variant["status"], variant["peak_bytes"]) == (1, "failed", None)
    assert "status 3. no config" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [["--", "no-such-program"], ["--allocators=hoard", "true"], ["--variant=A=1", "true"]],
)
def test_bad_input_exits_2(arguments):
    done = lowtide_trial(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_a_variant_of_ones_own_is_tabled_and_charted(tmp_path):
    chart = tmp_path / "trial.svg"
    options = ["--allocators=glibc", "--variant=mine:A='b c'", "--repeats=1", f"--chart={chart}"]
    done = lowtide_trial(*options, "--", "sleep", "0.5")
    assert "mine" in done.stdout
    assert "mine" in chart.read_text()


def test_a_missing_allocator_is_skipped_with_how_to_install_it(monkeypatch):
    monkeypatch.setattr(variants, "find_library", lambda _: None)
    chosen, (skipped,) = choose_variants(["glibc", "jemalloc"], [])
    assert chosen == [GLIBC]
    assert "apt-get install libjemalloc2" in skipped.reason


def test_the_shells_own_allocator_does_not_leak_into_the_baseline(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "/lib/libjemalloc.so.2 /lib/libfaketime.so.1")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")
    environment = environment_for(GLIBC)
    assert environment["LD_PRELOAD"] == "/lib/libfaketime.so.1"
    assert "MALLOC_ARENA_MAX" not in environment


@pytest.mark.parametrize(
    ("baseline", "rival", "slope", "outcome"),
    [
        ([100, 102, 101], [60, 62, 61], 0, "winner"),
        ([100, 102, 101], [95, 96, 97], 0, "no_difference"),
        ([100, 130, 101], [60, 105, 61], 0, "no_difference"),
        ([10, 10, 10], [6, 6, 6], 0, "no_difference"),
        ([100], [60], 0, "inconclusive"),
        ([100, 102, 101], [60, 62, 61], 0.2, "still_growing"),
    ],
    ids=["clear", "slight", "overlapping", "tiny", "one run", "a slower leak"],
)
def test_a_winner_needs_a_clear_and_lasting_lead(baseline, rival, slope, outcome):
    def result(name, sizes):
        runs = [
            TrialRun(
                [(t, int(size * MIB * (1 + slope * t))) for t in range(1, 21)], (0, 21), size * MIB
            )
            for size in sizes
        ]
        return summarise(Variant(name, {}, None), runs)

    assert judge([result("a", baseline), result("b", rival)], []).outcome == outcome
