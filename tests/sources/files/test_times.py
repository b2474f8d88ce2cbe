import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from lowtide.sources.files import times
from lowtide.sources.files.elapsed import UNDATED
from lowtide.sources.files.errors import UnclearError
from lowtide.units import DAY, HOUR, InputError, iso

T = 1776790800  # 2026-04-21 17:00 UTC


@pytest.fixture
def times_of(samples):
    def times_of(*cells, heading="time", **options):
        rows = "".join(f"{cell};5\n" for cell in cells)
        (series,) = samples(f"{heading};memory_bytes\n{rows}", **options).values()
        return list(series)

    return times_of


@pytest.mark.parametrize(
    "cell",
    [
        *(f"{T}{end}" for end in ("", ".75", ",75", "000", "000000", "000000000")),
        "1.7767908e9",
        "2026-04-21T19:00:00.5+02:00",
        "2026-04-21t17:00:00z",
        "2026-04-21 17:00:00 UTC",
        "2026-04-21 19:00:00 +0200 CEST",
        "2026/4/21 17:00",
        "21/04/2026 17:00",
        "21.04.26, 17:00",
        "4/21/2026, 5:00:00 PM",
        "21 Apr 2026 17:00",
        "Tue Apr 21 2026 19:00:00 GMT+0200 (Central European Summer Time)",
        "20260421170000",
        "46133.7083333333",
    ],
)
def test_a_time_is_read_however_it_is_spelled(times_of, cell):
    assert times_of(cell) == [T]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("04/05/2026 17:00", "--day-first or --month-first"),
        ("2026-04-21 17:00 CST", "--timezone"),
        ("1.77679E+09", "rounded"),
        ("17:00", "--time-unit"),
        ("Apr 21 17:00", "not a time"),
        ("2026-02-30 17:00", "not a time"),
        ("2026-21-04 17:00", "not a time"),
        ("9" * 400, "not a time"),
    ],
)
def test_a_time_that_is_unclear_is_refused(times_of, cell, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        times_of(cell)


def test_the_option_settles_the_day_order(times_of):
    assert times_of("04/05/2026 17:00", date_order="day-first") == [T + 13 * DAY]
    assert times_of("04/05/2026 17:00", date_order="month-first") == [T - 16 * DAY]


def test_a_date_far_down_the_file_settles_the_day_order(times_of):
    assert times_of(*["04/05/2026 17:00"] * 5000, "04/21/2026 17:00") == [T - 16 * DAY, T]


def test_a_file_cannot_have_both_day_orders(times_of):
    with pytest.raises(InputError, match="line 3"):
        times_of("21/04/2026 17:00", "04/22/2026 17:00")


def test_the_zone_option_applies_only_to_times_that_name_none(times_of):
    berlin = {"timezone": "Europe/Berlin"}
    assert times_of("2026-04-21 17:00", "2026-04-21T17:00Z", **berlin) == [T - 2 * HOUR, T]
    assert times_of("2026-04-21 17:00", heading="TimeGenerated [UTC]", **berlin) == [T]


def test_what_was_assumed_of_the_zone_is_said(read):
    content = "time,memory_bytes\n2026-10-25 02:30,5\n"
    assert "--timezone" in read(content).notes[0]
    assert not read(content, timezone="Europe/Berlin").notes


@pytest.mark.parametrize("spell", [str, iso, "{}123".format, "{}123456".format])
def test_times_that_never_repeat_are_read_alike_in_bulk(times_of, monkeypatch, spell):
    monkeypatch.setattr(times, "MAX_REMEMBERED", 10)
    expected = list(range(T, T + 5000))
    assert times_of(*map(spell, expected)) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "seconds"),
    [
        ("elapsed_secs", ["0", "45000"], [0, 45_000]),
        ("Time (min)", ["0", "1,5"], [0, 90]),
        ("uptime_ms", ["1000", "7200000"], [1, 7200]),
        ("seconds", ["0.5", "1,200", "1.8e3"], [0, 1200, 1800]),
        ("hours", ["0.25", "48"], [900, 2 * DAY]),
        ("", ["t+0", "t+5m", "1h 30m", "2 days"], [0, 300, 5400, 2 * DAY]),
        ("Uptime", ["start", "after 2 hours", "Day 3"], [0, 7200, 3 * DAY]),
        ("elapsed", ["0:00:05", "13:00:00", "1 day, 2:00:00"], [5, 13 * HOUR, 26 * HOUR]),
        ("etime", ["59:00", "01:00:00", "1-00:00:00"], [3540, HOUR, DAY]),
        ("Time", ["11:59:00 PM", "12:00:00 AM", "12:01:00 AM"], [DAY - 60, DAY, DAY + 60]),
    ],
)
def test_elapsed_time_takes_its_unit_from_the_heading_or_cells(times_of, heading, cells, seconds):
    assert times_of(*cells, heading=heading) == [UNDATED + one for one in seconds]


def test_elapsed_time_with_no_unit_is_asked_about_and_its_date_is_owned_up_to(read):
    content = "TIME,MEM\n0.0,1 GB\n0.25,2 GB\n"
    with pytest.raises(UnclearError, match=r"line 3: .*--time-unit"):
        read(content)
    reading = read(content, time_unit="hours")
    assert reading.histories[0].series[0].times.tolist() == [UNDATED, UNDATED + 900]
    assert "1 January 2000" in reading.notes[0]


def test_the_time_that_each_step_took_is_not_elapsed_time(times_of):
    with pytest.raises(UnclearError, match="--time-column"):
        times_of(50, 20, 70, 10, 90, 30, heading="duration_ms")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("report_start,interval_start", "2026-04-01 00:00,{}"),
        ("start_time,timestamp", "2026-04-01 00:00,{}"),
        ("elapsed_min,currentTime", "5,{}"),
        ("pod,collected", "a,{}"),
        ("timestamp,cpu,timestamp", "1776790000,0.1,{}"),
    ],
)
def test_the_column_with_each_samples_own_time_is_used(samples, header, row):
    rows = "".join(f"{row.format(iso(time))},5\n" for time in (T, T + 60))
    assert list(samples(f"{header},memory_bytes\n{rows}").values()) == [{T: 5, T + 60: 5}]


def test_neither_a_size_nor_elapsed_time_takes_the_place_of_a_date(samples):
    assert samples(f"rss,taken\n{T + 9},{iso(T)}\n") == {("export", ""): {T: T + 9}}
    assert samples("time,elapsed_min,rss\n46133,0,5 B\n") == {("export", ""): {T - 17 * HOUR: 5}}


def test_two_columns_of_times_that_disagree_need_a_choice(samples):
    content = f"Time,Time Stamp,memory_bytes\n{iso(T)},{T + 9 * DAY},5\n"
    with pytest.raises(UnclearError, match="disagree by 9 days") as caught:
        samples(content)
    assert (caught.value.option, caught.value.choices) == ("time_column", ["Time", "Time Stamp"])
    assert samples(content, time_column="timestamp") == {("export", ""): {T + 9 * DAY: 5}}
    with pytest.raises(UnclearError, match="no column is named 'when'"):
        samples(content, time_column="when")


BACK = 1792890000  # When Berlin's clocks go back in 2026.


def autumn_rows(step):
    """Replica c starts in the second pass of the hour, and d ends in the first."""
    lives = {"a": (-3, 3), "b": (-3, 3), "c": (0, 3), "d": (-3, 0)}
    return sorted(
        (time, replica, time - BACK + DAY)
        for replica, (start, end) in lives.items()
        for time in range(BACK + start * HOUR, BACK + end * HOUR, step)
    )


def local(time):
    return f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Berlin')):%F %T}"


def in_local_time(rows):
    lines = (f"{local(time)},api,{replica},{size}\n" for time, replica, size in rows)
    return "timestamp,workload,replica,memory_bytes\n" + "".join(lines)


ORDERS = {
    "oldest first": list,
    "newest first": lambda rows: rows[::-1],
    "by replica": lambda rows: sorted(rows, key=lambda row: row[1]),
    "by local time": lambda rows: sorted(rows, key=lambda row: local(row[0])),
    "shuffled": lambda rows: random.Random(0).sample(rows, len(rows)),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("step", [300, 1200])
def test_the_hour_that_repeats_in_autumn_loses_no_samples(samples, order, step):
    rows = autumn_rows(step)
    found = samples(in_local_time(ORDERS[order](rows)), timezone="Europe/Berlin")
    assert rows == sorted(
        (time, replica, size) for (_, replica), own in found.items() for time, size in own.items()
    )


@pytest.mark.parametrize("order", ORDERS)
def test_an_hour_that_visibly_repeats_asks_for_the_zone(read, order):
    with pytest.raises(UnclearError, match="--timezone") as caught:
        read(in_local_time(ORDERS[order](autumn_rows(HOUR))))
    assert caught.value.choices == ["Europe/Berlin"]
