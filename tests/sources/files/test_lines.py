import json
import time

import pytest
from click.testing import CliRunner

from lowtide.cli.analyze import command
from lowtide.sources.files import errors
from lowtide.sources.files.elapsed import UNDATED
from lowtide.sources.files.errors import UnclearError
from lowtide.types import Metric
from lowtide.units import DAY, GIB, HOUR, MIB, InputError

T = 1776790800
AT = "2026-04-21T17:00:00Z"
AUX = "app 42 0.0 5.0 900000 204800 ? Sl Mar01 1:00 /usr/bin/api --token=secret\n"
DOCKER = "CONTAINER ID   NAME   CPU %   MEM USAGE / LIMIT   MEM %   NET I/O   BLOCK I/O   PIDS\n"


def top(clock="10:00:00", res="204800", up="2 days,  1:00"):
    return (
        f"top - {clock} up {up},  1 user,  load average: 0.10, 0.10, 0.10\n"
        "Tasks:  90 total,   1 running,  89 sleeping,   0 stopped,   0 zombie\n"
        "MiB Swap:   1000.0 total,   1000.0 free,      0.0 used.   5800.0 avail Mem\n\n"
        "    PID USER      PR  NI    VIRT    RES    SHR S  %CPU  %MEM     TIME+ COMMAND\n"
        f"     42 app       20   0    9.5g {res}   7000 S   1.0   2.5   0:10.00 api\n"
        "      2 root      20   0       0      0      0 S   0.0   0.0   0:00.00 kthreadd\n"
    )


@pytest.mark.parametrize(
    "log",
    [
        f"{AT}\n{DOCKER}0a1b2c3d4e5f  api  1.00%  300MiB / 1GiB  29.30%  9MB / 8GB  0B / 0B  7\n",
        f"\x1b[2J\x1b[H{AT} {DOCKER}{AT} api  1.00%  300MiB / 1GiB \x1b[K\n{AT} old 0% 0B / 0B\n",
        f"{AT}\napi,1.00%,300MiB / 1GiB,29.30%\n",
        f"{AT},0a1b2c3d4e5f,api,0.10%,300MiB / 1GiB\n",
        f"{AT}\napi: CPU=1.0% MEM=300MiB / 1GiB\n",
        f"{AT}\n300MiB / 1GiB\tapi\n",
        f"api;300MiB / 1GiB;{AT}\n",
        f"time,name,cpu,MemUsage\n{AT},api,0.5%,300MiB / 1GiB\n",
        f'{AT}\n{{"BlockIO":"9MB / 8GB","MemUsage":"300MiB / 1GiB","Name":"api"}}\n',
        f'{{"MemUsage":"300MiB / 1GiB","Name":"api","time":"{AT}"}}\n',
    ],
)
def test_docker_stats_gives_a_containers_working_set_and_limit(read, log):
    (api,) = read(log).histories
    (series,) = api.series
    assert (api.key.name, series.metric) == ("api", Metric.WORKING_SET)
    assert (series.times.tolist(), series.values.tolist()) == ([T], [300 * MIB])
    assert [span.limit_bytes for span in api.spans] == [GIB]


@pytest.mark.parametrize(
    "block",
    [
        "0a1b2c3d4e5f api 1.00% 300MB / 536.9MB 55.88% 9MB / 8GB 0B / 0B 7 1m2s 0.5%\n",
        "ID NAME MEM USAGE / LIMIT\n0a1b2c3d4e5f api 300MB / 536.9MB\n",
    ],
)
def test_podmans_sizes_are_decimal(samples, block):
    assert samples(f"{AT}\n{block}") == {("api", "0a1b2c3d4e5f"): {T: 300_000_000}}


@pytest.mark.parametrize(
    ("shown", "is_limit"),
    [("7.667GiB", False), ("15.52GiB", False), ("1.465GiB", True), ("1.5GiB", True)],
)
def test_the_hosts_memory_is_no_limit(read, shown, is_limit):
    reading = read(f"{AT} api 300MiB / {shown}\n")
    assert bool(reading.histories[0].spans) == is_limit
    assert any("host's memory" in note for note in reading.notes) != is_limit


POD = "api-7d9f8b6c5d-x2x4z"


@pytest.mark.parametrize(
    ("block", "namespace", "container"),
    [
        (f"NAME CPU(cores) MEMORY(bytes)\n{POD} 5m 300Mi\n", "", ""),
        (f"POD NAME CPU(cores) MEMORY(bytes)\n{POD} web-0 5m 300Mi\n", "", "web-0"),
        (f"NAMESPACE NAME CPU(cores) MEMORY(bytes)\nteam-1 {POD} 5m 300Mi\n", "team-1", ""),
        (f"shop {POD} web 5m 300Mi\n", "shop", "web"),
        (f"shop {POD} 5m 300Mi\n", "shop", ""),
        (f"{POD} web 5m 300Mi\nnode-1 412m 10% 2611Mi 33%\n", "", "web"),
    ],
)
def test_kubectl_top_gathers_pods_into_workloads(read, block, namespace, container):
    (api,) = read(f"{AT}\n{block}").histories
    assert api.key == ("", namespace, "Deployment", "api", container)
    assert api.levels(Metric.WORKING_SET)[POD].values.tolist() == [300 * MIB]


@pytest.mark.parametrize(
    "log",
    [
        f"{AT} {AUX}{AT} me 77 0.0 0.0 6000 2000 pts/0 S+ 10:00 0:00 grep api\n",
        f"{AT}\nUSER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND\n{AUX}",
        f"{AT}\nCOMMAND VSZ RSS PID\napi 900000 204800 42\nMem: 8000 2000 4000\n",
        f"{AT}\nSTARTED PID RSS CMD\nSun Mar  1 09:00:00 2026 42 204800  \\_ ./api 7\n",
        f"{AT}\nTIME PID RSS COMMAND\n00:01:00 42 204800 api\n",
        f"TIME PID RSS COMMAND\n{AT} 42 204800 api\n",
        f"{AT}\nPID USER STATUS RSS PPID %CPU %MEM COMMAND\n42 app S 200M 1 0.0 2.5 api\n",
        f"{AT}\n{top()}",
        f"{AT}\n{top(res='200.0m')}",
        f"{AT} 42 app 20 0 9.5g 204800 7000 S 1,0 2,5 0:10.00 api\n",
    ],
)
def test_ps_and_top_give_rss_and_never_virtual_size(samples, log):
    assert samples(log) == {("api", "42"): {T: 200 * MIB}}


def test_processes_are_grouped_by_program_and_script(samples):
    commands = ["python3 -u /srv/a.py", "python3 -m b", "java -Xmx1g -jar c.jar", "nginx: worker"]
    rows = "".join(f"{pid} 2048 {one}\n" for pid, one in enumerate([*commands, "nginx: master"]))
    assert list(samples(f"{AT}\nPID RSS COMMAND\n{rows}")) == [
        ("java c.jar", "2"),
        ("nginx", "3"),
        ("nginx", "4"),
        ("python3 a.py", "0"),
        ("python3 b", "1"),
    ]


def test_a_leak_is_followed_from_one_pid_to_the_next(tmp_path):
    rows = (
        f"{T + step * 600} {40 + step // 72} {204800 + step % 72 * 2048} api\n"
        for step in range(216)
    )
    (log := tmp_path / "soak.log").write_text("PID RSS COMMAND\n" + "".join(rows))
    (api,) = json.loads(CliRunner().invoke(command, [str(log), "--json"]).stdout)["workloads"]
    assert api["replicas"] == 3
    assert api["growth_bytes_per_day"] == pytest.approx(288 * MIB, rel=0.05)


def test_mprof_keeps_each_seconds_peak_and_its_children_apart(samples):
    log = (
        f"CMDLINE /usr/bin/python job.py\nMEM 100.5 {T}.1000\nMEM 90.0 {T}.2000\n"
        f"CHLD 7 50.000000 {T}.2001\nFUNC job.main 1.0 {T}.1 2.0 {T}.2 0\n"
    )
    assert samples(log) == {
        ("python job.py", "run 1"): {T: 100.5 * MIB},
        ("python job.py children", "7"): {T: 50 * MIB},
    }


@pytest.mark.parametrize(
    "date",
    [
        "Tue Apr 21 17:00:00 UTC 2026",
        "Tue Apr 21 19:00:00 CEST 2026",
        "Tue Apr 21 10:00:00 AM PDT 2026",
        "Tue Apr 21 14:00:00 -03 2026",
        "Tue 21 Apr 2026 01:00:00 PM EDT",
        "Tue 21 Apr 18:00:00 BST 2026",
        "Tue, 21 Apr 2026 22:30:00 +0530",
        "2026-04-21T19:00:00,123456789+02:00",
        "2026-04-21 17:00",
        "2026-04-21_17-00-00",
        "20260421-170000",
        "04/21/26 17:00:00",
        "21.04.2026 17:00:00",
        f"{T}",
        f"{T}123",
    ],
)
@pytest.mark.parametrize("form", ["{}\n", "=== Sample 3 at {} ===\n", "[{}] ", "{} "])
def test_a_date_is_read_above_a_block_or_before_a_line(samples, date, form):
    assert samples(form.format(date) + AUX) == {("api", "42"): {T: 200 * MIB}}


def test_a_year_is_never_taken_for_a_size(samples):
    log = "COMMAND RSS\nChecked at Tue Apr 21 17:00:00 UTC 2026\napi 2048\n"
    assert samples(log) == {("api", ""): {T: 2 * MIB}}


def test_a_zone_with_several_meanings_needs_naming(read, samples):
    log = f"Tue Apr 21 22:30:00 IST 2026\n{AUX}"
    with pytest.raises(UnclearError, match=r"IST .* --timezone"):
        read(log)
    assert list(samples(log, timezone="Asia/Kolkata")["api", "42"]) == [T]


def test_the_hour_that_repeats_in_autumn_loses_no_samples(samples):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    log = "".join(f"2025-10-26 {clock}:00\n{AUX}" for clock in clocks)
    times = list(samples(log, timezone="Europe/Berlin")["api", "42"])
    assert times == list(range(1761435000, 1761435000 + 3 * HOUR, HOUR // 2))


def test_times_with_no_year_are_in_the_past_and_cross_new_year(samples, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: T)
    log = "PID RSS COMMAND\nDec 31 23:59:00 2026 2048 api\nJan 01 00:00:00 2026 2048 api\n"
    assert list(samples(log)["api", "2026"]) == [1767225540, 1767225600]


def test_top_alone_is_put_on_a_fixed_day_and_runs_past_midnight(read):
    log = top("23:59:00") + top("00:01:00", up="2 days, 1:02") + top("00:02:00", up="4 days, 1:03")
    reading = read(log)
    passed = reading.histories[0].series[0].times - UNDATED
    assert passed.tolist() == [DAY - 60, DAY + 60, 3 * DAY + 120]
    assert reading.notes == ["The log names no date, and was put on 1 January 2000."]


def test_one_date_above_top_dates_it_all(samples):
    assert list(samples(f"{AT}\n{top('19:00:00')}{top('20:00:00')}")["api", "42"]) == [T, T + HOUR]


def test_bare_numbers_need_a_unit(read, samples):
    log = f"{AT}\n204800\n"
    with pytest.raises(UnclearError, match="--unit KiB"):
        read(log)
    assert samples(log, unit="KiB") == {("export", ""): {T: 200 * MIB}}


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (f"{POD} 5m 300Mi\n" * 2, "no time .*while sleep 60; do date .* kubectl top pod"),
        (f"{AT}\n" + "api 300MiB / 1GiB\n" * 3, "no time .* docker stats --no-stream"),
        (f"{AT}\nnode-1 412m 10% 2611Mi 33%\n", "nodes, not containers"),
        (f"{AT}\nshop web 5m 300Mi\n", "which name is the pod's"),
        (f"{AT}\n42 900000 204800\n", "which number is RSS"),
        (f"{AT}\napi 1.0% 9MB / 8GB 2.0%\n", "memory or I/O"),
        (f"{AT}\nPID USER STAT VSZ %VSZ COMMAND\n42 app S < 900m 9% api\n", "virtual size"),
        (f"{AT} api 300MiB / 1GiB db 120MiB / 1GiB\n", "line 1: several rows ran together"),
        (top().replace("Tasks", "Threads"), "line 2: it lists threads"),
        ("Name:\tapi\nPid:\t42\nVmRSS:\t  819200 kB\n", "lowtide diagnose"),
        ('{"rss":300,"heapTotal":200}\n', "lowtide diagnose"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused_with_the_cause(read, log, message):
    with pytest.raises(InputError, match=message):
        read(log)


def test_a_damaged_row_is_named_in_a_note(read):
    reading = read(f"{AT} {AUX}{AT}\n{AUX.replace('204800', '2O4800')}")
    assert reading.notes == ["Left out, as not understood: line 3."]


def test_a_log_of_too_many_processes_is_refused(read, monkeypatch):
    monkeypatch.setattr(errors, "MAX_SERIES", 1)
    with pytest.raises(InputError, match="line 4: it has more than 1 series"):
        read(f"{AT}\nPID RSS\n1 2048\n2 2048\n3 2048\n")
