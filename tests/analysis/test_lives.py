import numpy as np
import pytest

from lowtide.analysis.model.lives import StartOrigin, deploy_times, split_lives
from lowtide.types import Metric, Span
from lowtide.units import MIB
from tests.analysis.drawing import day, history, life, releases, simulated, warming


def lives_of(drawn):
    return split_lives(drawn, Metric.MEMORY)


def test_a_replica_already_there_is_not_of_age_zero():
    old, new = lives_of(history(life("a", 0, 2, 400), life("b", 2, 4, warming(400))))
    assert (old.started_at, old.origin) == (None, StartOrigin.UNKNOWN)
    assert (new.started_at, new.origin) == (day(2), StartOrigin.INFERRED)


def test_a_first_life_that_warms_up_like_the_others_is_new_too():
    lives = lives_of(history(*releases([0, 1, 2], warming(400, 60))))
    assert {one.origin for one in lives} == {StartOrigin.INFERRED}


def test_a_start_inside_a_gap_is_unknown():
    lives = lives_of(history(life("a", 0, 2, 400), life("b", 2.5, 4, 400)))
    assert lives[1].started_at is None


@pytest.mark.parametrize("every", [1, 60, 900, 3600])
def test_a_replica_that_keeps_its_name_is_split_at_its_restarts(every):
    climbs = releases([0, 1, 2, 3], lambda age: 300 + 200 * age, keep_names=True, every=every)
    assert deploy_times(lives_of(history(*climbs))) == [day(1), day(2)]


def test_a_restart_shows_by_its_warm_up_whatever_the_time_of_day():
    drawn = simulated(keeps_names=True, deploy_hours=30, daily=0.25, cold_share=0.7, interval=60)
    reported = simulated(deploy_hours=30, daily=0.25, cold_share=0.7, reports_starts=True)
    assert deploy_times(lives_of(drawn)) == pytest.approx(deploy_times(lives_of(reported)), abs=300)


@pytest.mark.parametrize(
    "shape",
    [
        {"sawtooth": 0.5, "sawtooth_minutes": 8},
        {"sawtooth": 0.5, "sawtooth_minutes": 150},
        {"batch": 1, "batch_minutes": 240},
        {"batch": 1, "batch_minutes": 900},
        {"weekend": 0.25, "daily": 0.15},
    ],
    ids=["collection", "slow collection", "batch", "long batch", "weekend"],
)
def test_memory_that_is_freed_is_no_restart(shape):
    assert len(lives_of(simulated(replicas=1, interval=60, days=13, **shape))) == 1


def test_reported_starts_are_believed_where_memory_shows_nothing():
    drawn = history(life("a", 0, 2, 400))
    drawn.spans = [
        Span("a", day(0), day(1) - 1, 512 * MIB, started_at=day(-3)),
        Span("a", day(1), day(2), 1024 * MIB, started_at=day(1)),
    ]
    first, second = lives_of(drawn)
    assert (first.started_at, first.origin, second.started_at) == (
        day(-3),
        StartOrigin.REPORTED,
        day(1),
    )
    assert (first.limits[-1], second.limits[0]) == (512 * MIB, 1024 * MIB)


def test_a_reading_of_zero_is_a_missing_reading():
    (only,) = lives_of(history(life("a", 0, 1, lambda age: np.where(age < 0.9, 400, 0))))
    assert only.end < day(0.9)


def test_a_scale_out_or_one_restart_is_not_a_deploy():
    steady = [life(name, 0, 6, 400) for name in "ab"]
    others = [life("c", 0, 2, 400), life("d", 2, 6, 400), life("e", 4, 5, 400)]
    assert deploy_times(lives_of(history(*steady, *others))) == []


def test_a_rollout_of_one_replica_an_hour_is_one_deploy():
    old = [life(f"old-{n}", 0, 3 + n / 24, 400) for n in range(4)]
    new = [life(f"new-{n}", 3 + n / 24, 6, 400) for n in range(4)]
    assert deploy_times(lives_of(history(*old, *new))) == [day(3)]


def test_the_runs_of_a_job_are_not_deploys():
    nightly = [life(f"run-{n}", n, n + 0.05, 400) for n in range(10)]
    assert deploy_times(lives_of(history(*nightly))) == []


def test_a_rollback_is_a_new_release():
    drawn = history(*releases([0, 1, 2, 3], 400, replicas=1))
    drawn.spans = [span._replace(release=key) for span, key in zip(drawn.spans, "aba", strict=True)]
    assert [one.release for one in lives_of(drawn)] == [0, 1, 2]
