import pytest

from lowtide.sources.files.errors import UnclearError
from lowtide.units import MIB, MINUTE


def peaks(reading):
    return {one.key.name: int(one.series[0].values.max()) // MIB for one in reading.histories}


@pytest.mark.parametrize(
    "rows",
    [
        [(at, name) for at in range(0, 240, 60) for name in "ab"],
        [(at, name) for name in "ab" for at in range(0, 240, 60)],
        [(at + 2 * (name == "b"), name) for at in range(0, 240, 60) for name in "ab"],
    ],
)
def test_a_column_that_tells_rows_apart_names_them_whatever_its_heading(read, rows):
    lines = [f"{at},{name},{200 if name == 'a' else 900}" for at, name in rows]
    assert peaks(read("\n".join(["elapsed_s,Dienst,rss_mib", *lines]))) == {"a": 200, "b": 900}


def test_the_phases_of_one_run_are_one_workload(read):
    lines = [f"{at},{'idle' if at < 3 else 'load'},200" for at in range(8)]
    assert len(read("\n".join(["elapsed_min,phase,rss_mib", *lines])).histories) == 1


def test_a_size_among_other_metrics_is_not_taken_for_memory(read):
    with pytest.raises(UnclearError) as raised:
        read("elapsed_min,disk_used_mb,db_size_mb\n0,5000,200\n1,5001,201\n")
    assert raised.value.choices == ["db_size_mb"]


@pytest.mark.parametrize(
    "text",
    [
        "timestamp             rss_mib\n2026-04-21 17:00:00   200\n2026-04-21 17:01:00   201\n",
        "time rss\n00:00:00 200 MiB\n00:01:00 201 MiB\n",
    ],
)
def test_columns_may_be_aligned_with_spaces(read, text):
    (series,) = read(text).histories[0].series
    assert (series.values // MIB).tolist() == [200, 201]
    assert series.times[1] - series.times[0] == MINUTE


def test_services_under_one_interpreter_are_told_apart(read):
    commands = ["/venv/bin/python3 /venv/bin/celery -A app", "java -cp a.jar:b org.apache.Kafka"]
    rows = [f"{pid} 204800 {command}" for pid, command in enumerate(commands, 100)]
    log = "\n".join(["2026-04-21T17:00:00Z", "PID RSS COMMAND", *rows])
    assert set(peaks(read(log))) == {"python3 celery", "java org.apache.Kafka"}


def test_a_log_of_times_of_day_goes_on_when_the_clocks_go_back(read):
    clocks = ("02:50:00", "02:55:00", "02:00:00", "02:05:00")
    log = "".join(f"{clock} api 1.0% 300MiB / 1GiB\n" for clock in clocks)
    (series,) = read(log).histories[0].series
    assert series.times[-1] - series.times[0] == 15 * MINUTE


def test_the_page_cache_is_read_beside_memory(read):
    (history,) = read("time,working_set_bytes,cache_bytes\n1776790800,9000000,1000000\n").histories
    assert {one.metric for one in history.series} == {"working_set", "cache"}
