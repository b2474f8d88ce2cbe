from zoneinfo import ZoneInfo

import pytest

from lowtide import charts
from lowtide.units import DAY, HOUR, MIB, parse_time

NOON = parse_time("2026-04-21T12:00")


def texts(ticks):
    return [tick.text for tick in ticks]


def test_times_are_round_in_the_viewers_zone_and_midnight_shows_the_date():
    ticks = charts.Scale(NOON, NOON + 12 * HOUR, MIB).time_ticks(ZoneInfo("Asia/Kolkata"), most=4)
    assert texts(ticks) == ["18:00", "21:00", "22 Apr", "03:00"]
    assert ticks[0].at == pytest.approx(100 * 0.5 / 12, abs=0.01)


@pytest.mark.parametrize("length", [600, HOUR, DAY, 9 * DAY, 400 * DAY])
def test_any_length_gets_a_few_times(length):
    assert 2 <= len(charts.Scale(NOON, NOON + length, MIB).time_ticks()) <= 7


def test_sizes_rise_from_zero_in_powers_of_two():
    ticks = charts.Scale(0, 1, 400 * MIB).size_ticks()
    assert ticks == [(100, "0"), (68, "128 MiB"), (36, "256 MiB"), (4, "384 MiB")]


def test_seconds_are_round():
    assert texts(charts.Scale(0, 0.7, MIB).number_ticks(4)) == ["0", "0.2", "0.4", "0.6"]


def test_a_line_breaks_at_a_gap_and_a_lone_sample_is_a_dot():
    times = [0, 1, 2, 3, 50]
    drawn = charts.path(charts.runs(times, [5, 6, 7, 8, 9], charts.gaps(times)), 0)
    assert drawn == "M0,5 1,6 2,7 3,8h0M50,9h0"
