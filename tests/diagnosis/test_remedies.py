import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from lowtide.diagnosis.capture import capture_live
from lowtide.diagnosis.remedies import PLATFORMS, STATIC, remedies_for, remedy_by_id
from lowtide.diagnosis.sampler import read_memory
from lowtide.diagnosis.trial.variants import choose_variants
from lowtide.units import MIB
from tests.diagnosis.listings import diagnose_texts, kinds
from tests.support.memory_programs import fragmenting, started
from tests.support.programs import free_port, listening, program, running, wait_for

APPLICATION = """
import os
TABLE = [{"row": str(number)} for number in range(120_000)]

def app(environ, start_response):
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
"""


def ids(*kinds, **facts):
    return [remedy.id for remedy in remedies_for(kinds, **facts)]


def environment(remedy_id):
    snippet = remedy_by_id(remedy_id).snippet.replace("=SIZE", "=256")
    return dict(re.findall(r"^ENV (\w+)=(.*)", snippet, re.MULTILINE))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_gets_its_own_way_to_jemalloc(platform):
    (jemalloc,) = [i for i in ids("glibc_arenas", platform=platform) if "jemalloc" in i]
    assert platform in jemalloc


@pytest.mark.parametrize(
    "kind", ["leak", "leak:heap", "leak:threads", "live_growth", "page_cache", "v8_heap"]
)
def test_no_allocator_is_offered_for_what_no_allocator_cures(kind):
    remedies = remedies_for([kind, "at_cap", "kills"], runtime="node")
    assert {remedy.change for remedy in remedies} == {"config"}


@pytest.mark.parametrize(
    ("evidence", "runtime", "allocator", "expected"),
    [
        ("at_cap", "jvm", "glibc", "jvm-heap-limit"),
        ("retention", "go", None, "go-memory-limit"),
        ("retention:heap at_cap", "jvm", None, "jvm-heap-limit jvm-shrink-heap"),
        ("retention:heap", "dotnet", None, "dotnet-heap-limit dotnet-shrink-heap"),
        ("retention:cache at_cap", "python", "glibc", ""),
        ("leak:heap kills", "jvm", "glibc", "find-the-leak"),
        ("leak:threads", "go", None, "thread-dump"),
        ("leak:native", "go", None, "find-native-memory"),
        ("leak:native", "go", "glibc", "find-native-memory jemalloc-dockerfile arena-max"),
        ("leak:native", "jvm", None, "find-native-memory jemalloc-dockerfile arena-max"),
        ("allocator_gap", "ruby", None, "jemalloc-dockerfile arena-max trim-threshold"),
        ("allocator_gap at_cap", None, STATIC, ""),
        ("leak", None, "glibc", "find-the-leak"),
        ("leak", "php", "glibc", "find-the-leak php-fpm-children"),
        ("kills", None, None, "jemalloc-dockerfile"),
    ],
)
def test_remedies_follow_the_cause_and_the_runtime(evidence, runtime, allocator, expected):
    assert ids(*evidence.split(), runtime=runtime, allocator=allocator) == expected.split()


@pytest.mark.parametrize(("runtime", "tool"), [("jvm", "jcmd"), ("go", "pprof")])
def test_a_leak_gets_only_its_own_runtimes_tools(runtime, tool):
    for kind in ("leak:heap", "leak:threads"):
        (remedy,) = remedies_for([kind], runtime=runtime)
        assert [name for name in ("jcmd", "pprof", "heaptrack") if name in remedy.snippet] == [tool]


def test_options_with_spaces_stay_one_value_in_a_shell():
    _, shrink = remedies_for(["retention:heap"], runtime="jvm", platform="heroku")
    _, _, pair = shlex.split(shrink.snippet.splitlines()[-1])
    assert pair.count("-XX:") == 3


def test_the_runtime_and_the_loaded_allocator_rule_remedies_out():
    assert ids("unshared_workers", runtime="python") == ["gunicorn-preload", "fewer-workers"]
    assert ids("allocator_retention", allocator="jemalloc") == ["jemalloc-decay"]
    assert "arena-max" not in ids("at_cap", allocator="musl")


def test_the_jemalloc_remedy_loads_it_and_gives_the_memory_back():
    if choose_variants(["glibc", "jemalloc"], [])[1]:
        pytest.skip("jemalloc is not installed")
    with started(fragmenting(), env=environment("jemalloc-dockerfile")) as process:
        wait_for(lambda: read_memory([process.pid]).rss_bytes < 50 * MIB, 20)
        assert diagnose_texts(capture_live(process.pid)).allocator == "jemalloc"


def test_the_arena_limit_leaves_one_arena_beside_the_main_one():
    with started(fragmenting(), env=environment("arena-max")) as process:
        assert diagnose_texts(capture_live(process.pid)).snapshots[0].arenas == 1


def test_node_takes_the_heap_limit():
    def limit(variables):
        script = "v8.getHeapStatistics().heap_size_limit"
        return int(subprocess.check_output([program("node"), "-p", script], env=variables))

    assert 256 * MIB <= limit(environment("node-heap-limit")) < limit({})


def test_systemd_accepts_the_override(tmp_path):
    unit = tmp_path / "web.service"
    override = remedies_for(["glibc_arenas"], platform="systemd")[0].snippet
    unit.write_text(f"{override}\nExecStart=/bin/true\n")
    check = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True)
    assert (check.returncode, b"web.service" in check.stderr) == (0, False)


@contextmanager
def gunicorn(folder, settings, workers):
    folder.mkdir()
    (folder / "site_app.py").write_text(APPLICATION)
    hook = "def post_worker_init(worker):\n    open(f'ready-{worker.pid}', 'w').close()"
    (folder / "gunicorn.conf.py").write_text(f"{settings}\n{hook}\n")
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "--no-control-socket", f"-b127.0.0.1:{port}"]
    with running(
        [*command, "site_app:app"],
        lambda: listening(port) and len(list(folder.glob("ready-*"))) == workers,
        cwd=folder,
        env=dict.fromkeys(environment("fewer-workers"), str(workers)),
    ) as master:
        yield master, f"http://127.0.0.1:{port}"


def test_preloading_real_gunicorn_shows_in_pss_and_not_in_summed_rss(tmp_path):
    found = {}
    for name, settings in (("plain", ""), ("preload", remedy_by_id("gunicorn-preload").snippet)):
        with gunicorn(tmp_path / name, settings, workers=3) as (master, _):
            tree = [master.pid, *(child.pid for child in psutil.Process(master.pid).children())]
            found[name] = read_memory(tree), kinds(diagnose_texts(capture_live(master.pid)))
    (plain, plain_causes), (preload, preload_causes) = found.values()
    assert (plain_causes, preload_causes) == ({"unshared_workers"}, set())
    assert preload.pss_bytes < 0.6 * plain.pss_bytes
    assert preload.rss_bytes > 0.95 * plain.rss_bytes


def test_max_requests_replaces_a_real_gunicorn_worker(tmp_path):
    settings = remedy_by_id("gunicorn-max-requests").snippet.replace("00", "")
    with gunicorn(tmp_path / "site", settings, workers=1) as (_, url), httpx.Client() as client:
        assert len({client.get(url, timeout=60).text for _ in range(13)}) == 2
