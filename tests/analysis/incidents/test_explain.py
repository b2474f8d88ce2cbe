"""Each kind of kill, on a replica with a limit of 1 GiB that ends on the second day."""

from dataclasses import replace

import pytest

from lowtide.analysis.incidents.explain import explain, with_neighbours
from lowtide.analysis.incidents.facts import Records
from lowtide.analysis.incidents.model import KillCause, Neighbour
from lowtide.analysis.incidents.wording import headline
from lowtide.types import (
    LOW_ON_MEMORY,
    NO_LIMIT,
    PROCESS_KILLED,
    Event,
    EventKind,
    History,
    Metric,
    Profile,
    Runtime,
    Span,
    WorkloadKey,
)
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.analysis.drawing import day, life
from tests.support.stored import series

END = day(2)
OOM = Event(END, EventKind.OOM_KILL, "a", "OOMKilled (exit code 137)")


def drawn(mib, *more, first=0, last=2, every=60, limit=GIB, events=(OOM,), spans=()):
    own = life("a", first, last, mib, every=every, metric=Metric.WORKING_SET)
    span = Span("a", day(first), int(own.times[-1]), limit, GIB // 4, None, day(first), node="n1")
    return History(WorkloadKey(), [own, *more], [span, *spans], list(events))


def explained(history, event=None):
    return explain(Records(history), event or history.events[-1])


def cause(history):
    return explained(history)[1].cause


def climbing(age):
    return 400 + 305 * age


@pytest.mark.parametrize(
    ("mib", "expected"),
    [
        (climbing, KillCause.SLOW_CLIMB),
        (lambda age: 400 + 4880 * (age - 1.875).clip(0), KillCause.SLOW_CLIMB),
        (320, KillCause.SPIKE),
        (lambda age: 300 + 100 * age, KillCause.SPIKE),
        (lambda age: 300 + 100 * age + 500 * (age > 1.998), KillCause.FAST_RISE),
        (980, KillCause.AT_CAP),
        (lambda age: (400 + 1200 * age).clip(0, 980), KillCause.AT_CAP),
        (lambda age: 500 + 480 * (age > 1.5), KillCause.AT_CAP),
    ],
)
def test_the_readings_before_an_oom_kill_say_which_kind_it_was(mib, expected):
    assert cause(drawn(mib)) is expected


def test_a_climb_has_its_start_and_its_rate():
    why = explained(drawn(climbing))[1]
    assert why.since == day(0)
    assert "by about 305 MiB a day" in why.evidence


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        (drawn(320, every=900), "readings 15 minutes apart"),
        (drawn(climbing, last=1.9), "its readings stop 2 hours before"),
        (drawn(climbing, limit=None), "its limit is not known"),
        (History(WorkloadKey(), events=[OOM]), "there are no readings"),
        (drawn(1000, life("a", 0, 2, 300, every=60, metric=Metric.RSS)), "RSS was only"),
    ],
    ids=["sparse", "stopped", "no-limit", "none", "cache"],
)
def test_less_data_is_less_claim(history, reason):
    why = explained(history)[1]
    assert why.cause is KillCause.UNKNOWN
    assert why.evidence.startswith(f"Cannot tell, because {reason}")


def test_rss_that_climbs_under_page_cache_is_a_climb():
    rss = life("a", 0, 2, climbing, every=60, metric=Metric.RSS)
    assert cause(drawn(1015, rss)) is KillCause.SLOW_CLIMB


@pytest.mark.parametrize(
    ("metric", "mib", "expected"),
    [
        (Metric.HEAP_LIVE, lambda age: 100 + 300 * age, KillCause.SLOW_CLIMB),
        (Metric.HEAP_LIVE, lambda age: 100 + 100 * (3 * age // 1), KillCause.SLOW_CLIMB),
        (Metric.HEAP_OLD, lambda age: 100 + 200 * age + 200 * (10 * age % 1), KillCause.SLOW_CLIMB),
        (Metric.HEAP_OLD, lambda age: 100 + 600 * (10 * age % 1), KillCause.AT_CAP),
        (Metric.HEAP_OLD, lambda age: 100 + 300 * age, KillCause.AT_CAP),
        (Metric.HEAP_LIVE, lambda age: (100 + 1200 * age).clip(0, 600), KillCause.AT_CAP),
        (Metric.HEAP_LIVE, lambda age: 500 + 20 * age, KillCause.AT_CAP),
    ],
    ids=["leak", "few-collections", "under-garbage", "garbage", "uncollected", "cache", "drift"],
)
def test_a_leak_in_a_pre_touched_heap_is_a_slow_climb(metric, mib, expected):
    history = drawn(980, life("a", 0, 2, mib, every=60, metric=metric))
    why = explained(replace(history, profile=Profile(runtime=Runtime.JVM)))[1]
    assert why.cause is expected
    assert why.evidence.startswith("Its live data climbed") is (expected is KillCause.SLOW_CLIMB)


def test_a_kill_in_its_first_minutes_is_at_start_up():
    assert cause(drawn(200, first=2 - 3 / 1440)) is KillCause.START_UP


def test_a_restart_that_was_never_scraped_has_no_age_of_the_process_before_it():
    facts, why = explained(drawn(climbing, events=[OOM, OOM._replace(at=END + 40)]))
    assert (facts.age, facts.last, why.cause) == (None, None, KillCause.START_UP)


def test_a_container_outlives_its_workers():
    kills = [OOM._replace(at=END - lead, detail=PROCESS_KILLED) for lead in (5 * MINUTE, 0)]
    facts, why = explained(drawn(500, events=kills))
    assert (facts.age, why.cause) == (2 * DAY, KillCause.SPIKE)


def test_a_kill_that_is_dated_after_its_restart_belongs_to_the_process_before():
    history = drawn(climbing, spans=[Span("a", END + 10, END + HOUR, 2 * GIB, started_at=END + 5)])
    own = history.series[0]
    history.series = [series("a", [*own.times, END + 10], [*own.values, 50 * MIB])]
    history.events = [OOM._replace(at=END + 30)]
    facts, why = explained(history)
    assert (facts.started_at, facts.limit_bytes, why.cause) == (day(0), GIB, KillCause.SLOW_CLIMB)


def test_exit_137_is_about_memory_only_near_the_limit_and_then_only_probably():
    kill = [Event(END, EventKind.KILL, "a", "Error (exit code 137)")]
    assert explained(drawn(climbing, events=kill))[1].label == "Slow climb (probably)"
    assert cause(drawn(320, events=kill)) is KillCause.UNKNOWN


def test_what_ended_it_comes_before_its_readings():
    for kind, detail, expected in (
        (EventKind.PROBE_KILL, "", KillCause.PROBE),
        (EventKind.CRASH, "Error (exit code 1)", KillCause.CRASH),
        (EventKind.HEAP_FULL, "Error (exit code 3)", KillCause.FULL_HEAP),
        (EventKind.EVICTION, LOW_ON_MEMORY, KillCause.NODE_PRESSURE),
        (EventKind.EVICTION, "Evicted", KillCause.UNKNOWN),
    ):
        assert cause(drawn(climbing, events=[Event(END, kind, "a", detail)])) is expected


def test_a_probe_that_failed_under_throttling_says_so():
    throttling = series("a", [END - 30], 800, Metric.THROTTLING)
    history = drawn(320, throttling, events=[Event(END, EventKind.PROBE_KILL, "a")])
    assert "throttled in 80% of periods" in explained(history)[1].evidence


def test_an_oom_kill_with_no_limit_is_the_nodes():
    assert cause(drawn(320, limit=NO_LIMIT)) is KillCause.NODE_PRESSURE


def test_far_below_its_limit_with_a_neighbour_killed_too_is_the_node():
    def beside(mib, *neighbours):
        return with_neighbours(*explained(drawn(mib)), neighbours, workload_id=1).cause

    other = OOM._replace(replica="b", at=END + 20)
    loop = [Neighbour(2, other._replace(at=END + n * 300), True) for n in range(-3, 3)]
    assert beside(320, Neighbour(2, other, True)) is KillCause.NODE_PRESSURE
    assert beside(climbing, Neighbour(2, other, True)) is KillCause.SLOW_CLIMB
    assert beside(320, Neighbour(1, other, True)) is beside(320, *loop) is KillCause.SPIKE


def test_siblings_are_those_running_at_that_moment():
    others = [
        life(name, 0, last, 500, metric=Metric.WORKING_SET) for name, last in (("b", 3), ("c", 1))
    ]
    assert [one.replica for one in explained(drawn(320, *others))[0].siblings] == ["b"]


def test_the_headline_counts_earlier_kills_of_its_kind():
    events = [OOM._replace(at=END - n * DAY) for n in (40, 12, 9, 6, 3, 0, -1)]
    events.append(Event(END - HOUR, EventKind.CRASH, "b"))
    history = replace(drawn(320), series=[series("a", [END - 20], 320 * MIB)])
    assert headline("thumbnailer", explained(history)[0], events, "08:52") == (
        "thumbnailer OOMKilled at 08:52; limit 1 GiB, last seen at 320 MiB; fifth in 12 days"
    )
