import json
import os
import subprocess
from dataclasses import replace

import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.diagnosis import capture
from lowtide.diagnosis.capture import capture_live
from lowtide.diagnosis.sampler import allocator_and_runtime, read_memory
from lowtide.units import MIB
from tests.diagnosis.listings import diagnose_texts, kinds
from tests.support.memory_programs import fragmenting, leaking, malloc_stats, started
from tests.support.programs import program, running, wait_for

AWKWARD = "-x'; touch pwned; $(touch pwned) \""


def test_a_fragmenting_process_is_suspected_and_its_statistics_confirm_it():
    with started(fragmenting()) as process:
        mappings, statistics = capture_live(process.pid), malloc_stats(process)
    for files, confidence in (([mappings], "possible"), ([mappings, statistics], "likely")):
        causes = diagnose_texts(*files).causes
        assert [(c.kind, c.confidence) for c in causes] == [("glibc_arenas", confidence)]


def test_a_leaking_process_shows_live_growth_and_no_fragmentation():
    def files_at(mib):
        wait_for(lambda: read_memory([process.pid]).rss_bytes > mib * MIB)
        return capture_live(process.pid), malloc_stats(process)

    with started(leaking(mib_per_second=20)) as process:
        earlier, later = files_at(20), files_at(80)
    diagnosis = diagnose_texts(*earlier, *later)
    assert [(c.kind, c.confidence) for c in diagnosis.causes] == [("live_growth", "likely")]


def test_a_wrong_preload_path_is_caught_in_the_live_process():
    with started(fragmenting(), env={"LD_PRELOAD": "/nowhere/libjemalloc.so.2"}) as process:
        result = CliRunner().invoke(main, ["diagnose", str(process.pid), "--json"])
        table = CliRunner().invoke(main, ["diagnose", str(process.pid), "--platform", "systemd"])
    report = json.loads(result.stdout)
    assert report["snapshots"][0]["allocator"] == "glibc"
    assert "preload_failed" in [cause["kind"] for cause in report["causes"]]
    assert "glibc arenas" in table.stdout
    assert 'Environment="LD_PRELOAD=libjemalloc.so.2"' in table.stdout


@pytest.mark.parametrize("target", ["99999999", "no-such-file", "/"])
def test_what_is_neither_file_nor_process_is_bad_input(target):
    result = CliRunner().invoke(main, ["diagnose", target])
    assert (result.exit_code, target in result.stderr) == (2, True)


def test_a_real_go_program_is_known_by_its_heap():
    # Helm waits here for its input. It is built with a recent Go, whose heap's address is random.
    command = [program("helm"), "template", "x", ".", "--kubeconfig=/dev/stdin"]
    with running(command, stdin=subprocess.PIPE) as process, process.stdin:
        wait_for(lambda: allocator_and_runtime(process.pid)[1] == "go", 20)
        (found,) = diagnose_texts(capture_live(process.pid)).processes
    assert (found.runtime, found.regions["go_heap"] > 0) == ("go", True)


@pytest.mark.parametrize("command", ["pmap -X {}", "pmap -XX {}", "cat /proc/{}/status"])
def test_the_kernels_other_views_agree_with_smaps(container, command):
    tool, *arguments = command.format(container.pid).split()
    (whole,) = diagnose_texts(capture_live(container.pid)).processes
    (view,) = diagnose_texts(subprocess.check_output([program(tool), *arguments])).processes
    assert (view.pid, view.rss_bytes) == (container.pid, pytest.approx(whole.rss_bytes, rel=0.02))
    assert tool == "cat" or (view.arenas, view.regions) == (whole.arenas, whole.regions)


def run_line(line, folder, tool, body):
    """Runs a capture line in a real shell, with a local stand-in for the remote tool."""
    (folder / tool).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > arguments\n{body}\n')
    (folder / tool).chmod(0o755)
    subprocess.run(
        ["sh", "-c", line.command],
        cwd=folder,
        env={**os.environ, "PATH": f"{folder}:{os.environ['PATH']}", "SHELL": "/bin/sh"},
        input=f"{line.paste}\n".encode(),
        stdout=subprocess.DEVNULL,
    )
    assert not (folder / "pwned").exists()
    diagnosis = diagnose_texts((folder / capture.CAPTURE_FILE).read_bytes())
    return diagnosis, (folder / "arguments").read_text().splitlines()


@pytest.fixture
def container(monkeypatch):
    """A process that stands for a whole container: the script is narrowed to it."""
    with started(fragmenting(), env={"SECRET": "hunter2"}) as process:
        script = capture.CONTAINER_SCRIPT.replace("/proc/[0-9]*", f"/proc/{process.pid}")
        monkeypatch.setattr(capture, "CONTAINER_SCRIPT", script)
        yield process


def test_the_kubectl_line_captures_a_container_and_no_secret(container, tmp_path):
    line = capture.kubernetes_capture(AWKWARD, AWKWARD, AWKWARD)
    diagnosis, arguments = run_line(line, tmp_path, "kubectl", 'shift 5; exec "$@"')
    assert arguments[1:4] == [f"--namespace={AWKWARD}", f"--container={AWKWARD}", f"pod/{AWKWARD}"]
    snapshot = diagnosis.snapshots[0]
    assert (snapshot.pid, snapshot.program) == (container.pid, "memory-program")
    assert "glibc_arenas" in kinds(diagnosis)
    assert b"hunter2" not in (tmp_path / capture.CAPTURE_FILE).read_bytes()


def test_the_distroless_line_runs_the_script_in_the_debug_container(container, tmp_path):
    line = capture.kubernetes_capture(AWKWARD, AWKWARD, AWKWARD)
    kubectl = 'cp arguments "$1"; [ "$1" != exec ] || { shift 5; exec "$@"; }'
    diagnosis, ran = run_line(replace(line, command=line.distroless), tmp_path, "kubectl", kubectl)
    assert diagnosis.snapshots[0].pid == container.pid
    assert {f"--target={AWKWARD}", ran[3]} <= set((tmp_path / "debug").read_text().splitlines())
    assert f'"{ran[3].removeprefix("--container=")}"' in (tmp_path / "wait").read_text()


def test_on_a_mac_the_terminal_is_recorded_without_dash_c(container, tmp_path):
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin\n")
    (tmp_path / "uname").chmod(0o755)
    diagnosis, arguments = run_line(
        capture.heroku_capture(AWKWARD), tmp_path, "script", 'sh > "$2"'
    )
    assert arguments == ["-q", capture.CAPTURE_FILE, "heroku", "ps:exec", f"--dyno={AWKWARD}"]
    assert diagnosis.snapshots[0].pid == container.pid


def test_the_recording_of_an_az_terminal_is_understood(container, tmp_path):
    program("script")
    line = capture.container_apps_capture(AWKWARD, "api", "api--v2-5d4f8-x7k2p", "api--v2")
    diagnosis, arguments = run_line(line, tmp_path, "az", "exec sh -i")
    assert {f"--resource-group={AWKWARD}", "--revision=api--v2"} <= set(arguments)
    assert (diagnosis.snapshots[0].pid, diagnosis.snapshots[0].arenas) == (container.pid, 6)


def test_the_host_line_captures_what_ps_lists(container, tmp_path):
    (tmp_path / "ps").write_text(f'#!/bin/sh\n{program("ps")} "$@" | grep -w {container.pid}\n')
    (tmp_path / "ps").chmod(0o755)
    diagnosis, _ = run_line(capture.host_capture(), tmp_path, "sudo", 'exec "$@"')
    assert [snapshot.pid for snapshot in diagnosis.snapshots] == [container.pid]
