import pytest

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.analysis.detectors.kills import find_kills
from lowtide.analysis.finding import Severity
from lowtide.analysis.thresholds import DEFAULTS
from lowtide.types import Event, EventKind, Metric, Span
from lowtide.units import GIB
from tests.analysis.drawing import day, found, history, life


def kills(*events):
    return found(history(life("a", 0, 21, 300, every=3600), limit=1024, events=events), "kills")


def test_exit_137_is_a_kill_but_not_a_confirmed_oom():
    (finding,) = kills(Event(day(20), EventKind.PROBE_KILL, "a"))
    assert finding.sentence == "Killed after a failed probe once; no OOM is confirmed."
    assert (finding.severity, finding.ongoing) == (Severity.URGENT, True)


def test_an_old_kill_seen_in_every_poll_is_one_kill_and_is_over():
    (finding,) = kills(*(Event(day(1), EventKind.OOM_KILL, "a", f"poll {n}") for n in range(5)))
    assert (finding.sentence, finding.ongoing) == ("OOMKilled once.", False)


def test_kills_ten_days_apart_are_two_findings():
    assert len(kills(*(Event(day(n), EventKind.EVICTION, "a") for n in (1, 2, 12)))) == 2


def are_open(days, today, fixes=(), spans=()):
    events = [Event(day(n), EventKind.OOM_KILL, "a") for n in days]
    findings = find_kills(events, DEFAULTS, Metric.RSS, day(today), [*map(day, fixes)], spans)
    return [finding.ongoing for finding in findings]


@pytest.mark.parametrize("every", [3, 7])
def test_recurring_kills_are_one_finding_that_is_open_until_two_have_failed_to_come(every):
    days = [every * n for n in range(4)]
    assert are_open(days, days[-1] + every + 1) == [True]
    assert are_open(days, days[-1] + 2 * every + 0.1) == [False]


def test_a_weekly_storm_of_kills_recurs_weekly():
    assert are_open([7 * week + hour / 24 for week in range(3) for hour in range(8)], 20) == [True]


def test_one_kill_or_one_bad_day_resolves_in_two_days():
    assert are_open([0], 2.1) == are_open([0, 0.2, 0.5], 2.6) == [False]


def test_a_step_down_ends_recurring_kills():
    assert are_open([0, 7, 14], 17, fixes=[15]) == [False]


@pytest.mark.parametrize(("limit", "is_open"), [(2 * GIB, False), (0, False), (GIB, True)])
def test_a_raised_limit_ends_recurring_kills(limit, is_open):
    spans = [Span("a", day(0), day(15), GIB), Span("b", day(15), day(17), limit)]
    assert are_open([1, 7, 14], 17, spans=spans) == [is_open]


def test_quick_restarts_of_one_replica_are_a_crash_loop():
    (finding,) = kills(*(Event(day(3) + 300 * n, EventKind.CRASH, "a") for n in range(4)))
    assert finding.sentence == "In CrashLoopBackOff with 4 restarts over 15 minutes."


def test_one_restart_of_each_replica_is_not():
    assert kills(*(Event(day(3), EventKind.RESTART, name) for name in "abcd")) == []


def test_a_job_killed_before_its_first_sample_is_still_reported():
    assert found(history(events=[Event(day(1), EventKind.OOM_KILL, "job")]), "kills")


@pytest.mark.parametrize("kind", [EventKind.OOM_KILL, EventKind.HEAP_FULL])
def test_the_kills_of_a_leak_and_its_advice_both_say_to_fix_the_leak(kind):
    lives = [life("a", first, first + 4, lambda age: 300 + 180 * age) for first in (0, 4, 8)]
    drawn = history(*lives, limit=1024, events=[Event(day(n), kind, "a") for n in (4, 8, 12)])
    detection = detect(drawn)
    steps = {one.kind: one.next_step for one in detection.findings if one.ongoing}
    assert advise(drawn, detection).summary == "Fix the leak before changing its size."
    assert steps["kills"].startswith("Fix its leak")
    assert not any("raise" in step.lower() for step in steps.values())


def test_kills_with_no_leak_and_their_advice_both_say_to_raise_the_limit():
    kill = Event(day(12), EventKind.OOM_KILL, "a")
    drawn = history(life("a", 0, 12, 700), limit=1024, events=[kill])
    detection = detect(drawn)
    assert advise(drawn, detection).action == "raise"
    assert detection.findings[0].next_step.startswith("Raise the limit")
