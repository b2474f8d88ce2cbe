import gzip
import os
import threading

import pytest

from lowtide.sources.files import errors
from lowtide.sources.files.read import merge, read_file, read_files
from lowtide.types import NO_LIMIT, Metric, Span, WorkloadKey
from lowtide.units import GIB, InputError
from tests.support.data import public_data

HEADER = "timestamp,workload,replica,memory_bytes,limit_bytes\n"


def plain(*rows):
    return HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows)


def limits(history):
    return [(span.start, span.end, span.limit_bytes) for span in history.spans]


def test_each_run_of_one_limit_is_a_span_and_no_limit_is_not_unknown(read):
    rows = [(60 * at, "api", "a", 5, limit) for at, limit in enumerate([9, 9, 0, "", 9])]
    (history,) = read(plain(*rows)).histories
    assert history.key == WorkloadKey(name="api")
    assert limits(history) == [(0, 60, 9), (120, 120, NO_LIMIT), (180, 180, None), (240, 240, 9)]


def test_rows_in_any_order_are_sorted_and_the_larger_of_two_at_one_time_wins(read):
    reading = read(plain((60, "api", "", 7, ""), (0, "api", "", 5, ""), (60, "api", "", 6, "")))
    (series,) = reading.histories[0].series
    assert (series.times.tolist(), series.values.tolist()) == ([0, 60], [5, 7])
    assert "larger was kept" in reading.notes[0]


def test_an_empty_value_is_a_gap_and_is_counted(read):
    reading = read(
        plain((0, "api", "a", 5, ""), (60, "api", "a", "", ""), (120, "api", "a", 0, ""))
    )
    assert reading.histories[0].series[0].times.tolist() == [0, 120]
    assert (reading.rows, reading.skipped) == (3, 1)


def test_overlapping_files_join_into_one_history(read):
    early = read(plain((0, "api", "a", 1, 20), (60, "api", "a", 5, 20)))
    late = read(plain((30, "api", "a", 2, 10), (60, "api", "a", 3, 10), (90, "api", "a", 4, 10)))
    (history,) = merge([late, early])
    assert history.series[0].values.tolist() == [1, 2, 5, 4]
    assert limits(history) == [(0, 60, 20), (61, 90, 10)]


def test_the_limit_option_fills_in_only_where_the_file_gives_none(read):
    reading = read(plain((0, "api", "a", 5, 99), (0, "web", "a", 5, "")), limit="1Gi")
    assert [history.spans for history in reading.histories] == [
        [Span("a", 0, 0, 99)],
        [Span("a", 0, 0, GIB)],
    ]
    assert "--limit" in reading.notes[0]


def test_the_measure_is_the_files_or_else_the_options(read):
    def measure(heading, **options):
        return read(f"time,{heading}\n0,5\n", **options).histories[0].series[0].metric

    assert measure("memory_bytes") is Metric.MEMORY
    assert measure("memory_bytes", measure="pss") is Metric.PSS
    assert measure("rss_bytes", measure="pss") is Metric.RSS


def test_a_file_that_names_no_workload_is_named_for_itself_or_by_the_option(samples):
    assert samples("time,memory_bytes\n1e9,5\n", file="shop.csv.gz") == {("shop", ""): {1e9: 5}}
    assert samples("time,memory_bytes\n1e9,5\n", name="api") == {("api", ""): {1e9: 5}}


@pytest.mark.parametrize("file", ["a*.csv", "x'); --.json", "[1].xlsx", "no extension"])
def test_a_files_name_never_decides_how_it_is_read(samples, file):
    content = gzip.compress(plain((0, "api", "a", 5, "")).encode())
    assert samples(content, file=file) == {("api", "a"): {0: 5}}


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[plain((0, "api", "a", 5, ""))]).start()
    assert read_file(pipe).rows == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (HEADER, "no memory samples"),
        ("0,api,a,5,9\n60,api,a,5,9\n", "no header"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(plain(*[(0, "api", "a", 5, 9)] * 99).encode())[:-9], "cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "plain .xlsx"),
        (b"PK\x03\x04" + bytes(99), "damaged workbook"),
        (plain((0, "a" * 300, "a", 5, 9)), "line 2: .* longer than 253"),
        (plain((0, "", "a", 5, 9)), "line 2: the workload is empty"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=f"^export.csv.*{message}"):
        read(content)


def test_a_missing_file_is_refused_under_its_owners_name_for_it(tmp_path):
    with pytest.raises(InputError, match=r"^mine.csv: it cannot be read"):
        read_file(tmp_path / "upload-1", name="mine.csv")


@pytest.mark.parametrize(
    ("limit", "most"),
    [
        ("MAX_TEXT_BYTES", 999),
        ("MAX_LINES", 9),
        ("MAX_VALUES", 99),
        ("MAX_SERIES", 9),
        ("MAX_COLUMNS", 4),
    ],
)
def test_a_file_past_a_limit_is_refused_however_well_it_packs(read, monkeypatch, limit, most):
    monkeypatch.setattr(errors, limit, most)
    content = gzip.compress(plain(*[(0, "api", replica, 5, 9) for replica in range(99)]).encode())
    with pytest.raises(InputError, match="more than"):
        read(content)


def test_an_endless_line_is_refused(read):
    with pytest.raises(InputError, match="a line is longer than 16 MiB"):
        read(gzip.compress(b"x" * 20_000_000, 1))


def test_the_openshift_fleet_has_thirteen_workloads_and_eight_with_limits():
    histories = read_files([public_data("fleet/openshift-kruize.csv.gz")])
    assert len(histories) == 13
    assert sum(any(span.limit_bytes for span in one.spans) for one in histories) == 8
