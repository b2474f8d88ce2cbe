import numpy as np
import pytest

from lowtide.analysis.detect import detect
from lowtide.analysis.finding import Severity
from lowtide.units import DAY, MIB
from tests.analysis.drawing import day, found, history, kinds, life, releases, simulated, warming


def leaking(age):
    return 600 + 96 * age


def test_a_slow_leak_gives_its_rate_and_the_time_left():
    (leak,) = detect(history(life("a", 0, 7, leaking), limit=2048)).findings
    assert leak.evidence["bytes_per_day"] == pytest.approx(96 * MIB, rel=0.02)
    assert "a day with age; it reaches its limit in 8 days." in leak.sentence
    assert (leak.severity, leak.ongoing) == (Severity.URGENT, True)


@pytest.mark.parametrize("keep_names", [False, True])
def test_deploys_that_come_in_time_make_it_one_leak_and_not_urgent(keep_names):
    lives = releases([0, 2, 4, 7, 9, 9.1], leaking, keep_names=keep_names)
    (leak,) = detect(history(*lives, limit=2048)).findings
    assert "reaches its limit 15 days after a deploy." in leak.sentence
    assert (leak.start, leak.severity, leak.ongoing) == (day(0), Severity.WARNING, True)


def test_a_limit_that_comes_before_the_next_likely_deploy_is_urgent():
    lives = releases([0, 8, 10], [600, lambda age: 600 + 250 * age])
    (leak,) = detect(history(*lives, limit=2048)).findings
    assert (leak.kind, leak.start, leak.severity) == ("leak", day(8), Severity.URGENT)


def test_five_percent_a_day_shows_through_seasonality():
    drawn = simulated(leak_per_day=0.05, deploy_hours=60, daily=0.2, weekend=0.25)
    (leak,) = detect(drawn).findings
    assert leak.evidence["percent_per_day"] == pytest.approx(5, abs=1.5)


def test_a_leak_may_begin_late_in_a_long_life():
    (leak,) = detect(
        history(life("a", 0, 20, lambda age: 500 + 50 * np.maximum(age - 16, 0)))
    ).findings
    assert leak.start == pytest.approx(day(16), abs=DAY)


def test_a_release_that_stays_level_ends_it():
    (leak,) = found(history(*releases([0, 3, 6, 9], [leaking, leaking, 600])), "leak")
    assert leak.end < day(6)
    assert not leak.ongoing


def test_short_climbs_that_end_at_the_limit_are_a_leak():
    lives = releases(list(np.arange(0, 2, 0.125)), lambda age: 400 + 4900 * age, keep_names=True)
    (leak,) = found(history(*lives, limit=1024), "leak")
    assert "an hour with age" in leak.sentence
    assert leak.severity is Severity.URGENT


@pytest.mark.parametrize("minutes", [15, 240, 720])
def test_a_warm_up_that_levels_off_is_no_leak(minutes):
    assert not found(history(*releases([0, 2, 2.4, 5, 6, 9], warming(700, minutes))), "leak")


def test_half_an_hour_of_warm_up_is_too_little_data():
    detection = detect(history(life("a", 0, 1 / 48, lambda age: 200 + 18000 * age, every=15)))
    assert detection.findings == []
    assert detection.note.startswith("Too little data")


@pytest.mark.parametrize("hours", [0.25, 7])
def test_a_nightly_job_that_climbs_and_exits_is_no_leak(hours):
    runs = [
        life(f"run-{n}", n, n + hours / 24, lambda age: 50 + 750 * age * 24 / hours, every=60)
        for n in range(14)
    ]
    assert kinds(history(*runs, limit=2048)) == []


def test_a_few_mib_of_growth_is_no_leak():
    assert kinds(history(*releases([0, 2, 4, 6, 8], lambda age: 6 + 2.5 * age))) == []


def test_short_lives_say_that_a_slow_leak_would_not_show():
    note = detect(history(*releases(list(np.arange(0, 3, 0.25)), 400))).note
    assert note == "No replica was seen for over 6 hours: too short for a slow leak."


def test_many_short_lives_together_show_what_none_shows_alone():
    drawn = simulated(leak_per_day=0.15, deploy_hours=14, drift=0.02, replicas=4)
    (leak,) = detect(drawn).findings
    assert leak.evidence["percent_per_day"] == pytest.approx(15, abs=4)


def test_a_leak_that_the_limit_holds_back_is_still_a_leak():
    drawn = history(life("a", 0, 14, lambda age: np.minimum(400 + 100 * age, 1000)), limit=1024)
    findings = detect(drawn).findings
    assert [(one.kind, one.severity) for one in findings] == [
        ("leak", "urgent"),
        ("at_cap", "urgent"),
    ]


@pytest.mark.parametrize("keep_names", [False, True])
def test_the_line_lies_on_a_run_that_is_younger_than_those_before_it(keep_names):
    lives = releases(
        [0, 2, 4, 6, 8, 9], lambda age: 300 + 360 * age, replicas=1, keep_names=keep_names
    )
    (leak,) = found(history(*lives, limit=1024), "leak")
    times, sizes = np.transpose(leak.evidence["line"])
    assert times == pytest.approx([day(8), day(9)], abs=600)
    assert sizes / MIB == pytest.approx([300, 660], abs=15)


def test_the_line_of_a_climb_that_stopped_lies_on_the_run_that_climbed():
    def stopping(age):
        return np.interp(age, [4, 7], [500, 800])

    (leak,) = found(history(life("a", 0, 12, stopping)), "leak")
    times, sizes = np.transpose(leak.evidence["line"])
    assert times == pytest.approx([day(4), day(7)], abs=DAY / 2)
    assert sizes / MIB == pytest.approx(stopping((times - day(0)) / DAY), abs=20)


@pytest.mark.parametrize("hours", [8, 12])
@pytest.mark.parametrize("leak_per_day", [0, 1800])
def test_deploys_in_step_with_the_day_neither_make_a_leak_nor_hide_one(hours, leak_per_day):
    def release(born):
        def mib(age):
            cycle = 1 + 0.05 * np.sin(2 * np.pi * (born + age))
            return 600 * (1 - 0.4 * np.exp(-24 * age)) * cycle + leak_per_day * age

        return life(f"pod-{born}", born, born + hours / 24, mib, every=60)

    for first in range(24):
        lives = [release(hour / 24) for hour in range(first, first + 24, hours)]
        assert bool(found(history(*lives), "leak")) == bool(leak_per_day), first
