"""Which replicas count as running when their clocks disagree."""

from dataclasses import replace

import numpy as np
import pytest

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.detect import detect
from lowtide.analysis.model.present import find_present, up_to_present
from lowtide.simulation.simulator import MONDAY as NOW
from lowtide.types import Metric, Series
from lowtide.units import DAY, GIB, HOUR, MINUTE
from tests.analysis.drawing import day, history, life


def pod(name, first=-DAY, last=0, skew=0):
    times = np.arange(NOW + first, NOW + last + 1, 30) + skew
    return Series(name, Metric.WORKING_SET, times, np.full(len(times), GIB))


def running(*pods, kind="Deployment", clock=None):
    return "".join(sorted(one.replica for one in find_present(pods, kind, clock).running))


@pytest.mark.parametrize("minutes", [-60, -20, -3, 3, 20, 60])
@pytest.mark.parametrize("others", ["b", "bcd"])
def test_a_replica_with_a_wrong_clock_runs_beside_the_others(minutes, others):
    assert running(pod("a", skew=minutes * MINUTE), *map(pod, others)) == "a" + others


@pytest.mark.parametrize("minutes", [3, 20, 60])
def test_samples_from_the_future_do_not_end_the_other_replicas(minutes):
    pods = [pod("a", -10 * MINUTE, minutes * MINUTE), pod("b"), pod("c"), pod("x", last=-HOUR)]
    assert running(*pods, clock=NOW + 2 * MINUTE) == "abc"
    assert find_present(pods, "Deployment", NOW + 2 * MINUTE).at == NOW


def test_two_clocks_may_be_fast_by_different_amounts():
    pods = pod("a", last=HOUR), pod("b", last=10 * MINUTE), pod("c"), pod("d")
    assert running(*pods, clock=NOW) == "abcd"


def test_a_clock_three_minutes_fast_needs_no_other_evidence():
    assert running(pod("a", last=3 * MINUTE), pod("b"), pod("c")) == "abc"


@pytest.mark.parametrize("clock", [None, NOW])
def test_a_scale_down_to_one_reads_as_one_within_minutes(clock):
    assert running(pod("a"), *(pod(name, last=-7 * MINUTE) for name in "bcd"), clock=clock) == "a"


def test_a_replica_that_stopped_beside_others_is_gone_at_once():
    assert running(pod("a"), pod("b"), pod("x", last=-2 * MINUTE), clock=NOW) == "ab"


def test_replicas_that_a_rollout_replaced_are_gone_at_once():
    old = [pod(name, last=-2 * MINUTE) for name in "xy"]
    assert running(*old, pod("a", -4 * MINUTE), pod("b", -3 * MINUTE), clock=NOW) == "ab"


def test_a_rollout_at_the_pace_of_the_last_one_is_no_slow_clock():
    old = pod("x", -DAY - 4 * MINUTE, -4 * MINUTE), pod("y", -DAY - 2 * MINUTE, -2 * MINUTE)
    assert running(*old, pod("z"), pod("a", -5 * MINUTE), pod("b", -3 * MINUTE)) == "abz"


def test_earlier_runs_of_a_job_are_not_slow_clocks():
    runs = pod("x", -HOUR - 3 * MINUTE, -3 * MINUTE), pod("a", -HOUR)
    assert running(*runs, kind="CronJob") == "a"


@pytest.mark.parametrize("minutes", [-40, 40])
def test_sums_end_with_every_running_replica(minutes):
    pods = [pod("a", skew=minutes * MINUTE), pod("b"), pod("c")]
    assert {one.times[-1] for one in up_to_present(pods, "Deployment", None)} == {NOW}


def test_a_fast_clock_does_not_lower_the_replicas_that_advice_counts():
    pods = [pod("a", last=HOUR), pod("b"), pod("c")]
    assert Usage("Deployment", Metric.WORKING_SET, pods, NOW).average_replicas == 3


def test_the_time_to_the_limit_is_the_fullest_replicas_and_not_the_fast_ones():
    def seconds_left(lead):
        fast = life("fast", 0, 5 + lead, lambda age: 300 + 50 * age)
        others = [life(name, 0, 5, lambda age: 350 + 50 * age) for name in "bc"]
        drawn = replace(history(fast, *others, limit=700), read_at=day(5))
        return detect(drawn).findings[0].evidence["seconds_to_limit"]

    assert seconds_left(lead=1 / 25) == pytest.approx(seconds_left(lead=0), rel=0.02)


def test_a_replaced_replica_with_a_fast_clock_does_not_give_the_current_size():
    drawn = history(life("old", 0, 9 + 1 / 25, 300), life("b", 8, 9, 300), life("c", 8, 9, 300))
    drawn.spans = [
        span._replace(limit_bytes=GIB if span.replica == "old" else 2 * GIB) for span in drawn.spans
    ]
    drawn.read_at = day(9)
    advice = advise(drawn, detect(drawn))
    assert (advice.current_limit_bytes, advice.action) == (2 * GIB, "wait")
