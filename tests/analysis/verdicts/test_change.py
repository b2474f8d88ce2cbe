import json
from dataclasses import asdict

import numpy as np
import pytest

from lowtide.analysis.thresholds import Thresholds
from lowtide.analysis.verdicts.change import ChangeJudge, compare_change
from lowtide.analysis.verdicts.result import load_comparison
from lowtide.simulation.simulator import Scenario, simulate
from lowtide.types import History, Metric, Series, WorkloadKey
from lowtide.units import DAY, HOUR, MIB, MINUTE, InputError, iso
from tests.analysis import drawing
from tests.support.rollouts import changed, day, leaking, retaining, rollouts, steady


@pytest.mark.parametrize("keeps_names", [False, True])
@pytest.mark.parametrize("shape", [leaking(), retaining()])
def test_a_restart_is_not_a_saving(shape, keeps_names):
    result = compare_change(changed(shape, shape, keeps_names=keeps_names), day(6))
    assert result.verdict == "no_change"
    assert result.raw_change_percent < -20
    assert "the drop is the restart" in result.sentence


@pytest.mark.parametrize("minutes_off", [-20, -4, 0, 7])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_real_saving_is_measured_even_if_its_time_is_a_little_off(minutes_off, replicas):
    history = changed(retaining(800), retaining(600), replicas=replicas)
    result = compare_change(history, day(6) + minutes_off * MINUTE)
    assert result.verdict == "improved"
    assert result.change_percent == pytest.approx(-25, abs=1)
    assert result.interval_percent[0] < -25 < result.interval_percent[1]
    saved = result.before_bytes - result.after_bytes
    assert result.worth_bytes == pytest.approx(saved * replicas, rel=0.01)


def test_a_worse_leak_is_a_regression_though_the_chart_falls():
    result = compare_change(changed(leaking(400, 200), leaking(480, 240)), day(6))
    assert result.verdict == "regressed"
    assert result.raw_change_percent < 0 < result.change_percent
    assert result.worth_bytes < 0


def test_young_replicas_that_match_old_ones_when_young_have_no_verdict_yet():
    history = rollouts([(0, leaking(700, 150)), (6, steady(700))], 6 + 2 / 24, keys="ab")
    result = compare_change(history, day(6))
    assert (result.verdict, result.waiting_for) == ("too_early", "older_ages")
    assert "age of 115 minutes; earlier replicas ran for 6 days" in result.sentence


def test_a_slower_start_up_is_not_a_saving():
    def slow(age):
        return 400 * (1 - 0.7 * np.exp(-age / (40 * MINUTE)))

    def verdict(hours):
        result = compare_change(changed(steady(), slow, 6 + hours / 24, interval=60), day(6))
        return result.verdict, result.waiting_for

    assert verdict(0.5) == ("too_early", "warm_up")
    assert verdict(3) == ("too_early", "trend")
    assert verdict(48) == ("no_change", None)


def test_a_change_to_growth_shows_as_replicas_age():
    history = changed(steady(), leaking(400, 60))
    assert compare_change(history.between(0, day(6.7)), day(6)).verdict == "too_early"
    result = compare_change(history, day(6))
    assert result.verdict == "regressed"
    assert result.latest_change_percent > result.change_percent + 5
    assert result.after.figures.growth_bytes_per_day == pytest.approx(60 * MIB, rel=0.1)


@pytest.mark.parametrize("hour", [3, 9, 15, 21])
def test_the_time_of_day_is_not_a_change(hour):
    at = 6 + hour / 24
    releases = [(start, steady()) for start in (0, 2, 4, at)]
    result = compare_change(rollouts(releases, at + 0.25, daily=0.2), day(at))
    assert abs(result.change_percent) < 2


def test_old_replicas_of_a_slow_rollout_stay_on_the_old_side():
    history = changed(steady(400), steady(300), stagger=20 * MINUTE, overlap=10 * MINUTE)
    result = compare_change(history, day(6) + 30 * MINUTE)
    assert result.change_percent == pytest.approx(-25, abs=1)
    assert (result.before.lives, result.after.lives) == (9, 3)
    assert result.after.figures.peak_bytes < 320 * MIB


@pytest.mark.parametrize("keys", [None, "abcdc"])
def test_a_rollback_ends_the_side_and_has_a_verdict_of_its_own(keys):
    good, bad = steady(400), steady(520)
    history = rollouts([(0, good), (2, good), (4, good), (6, bad), (6.2, good)], 9, keys=keys)
    result = compare_change(history, day(6))
    assert (result.verdict, result.final) == ("regressed", True)
    assert result.change_percent == pytest.approx(30, abs=2)
    assert [warning.kind for warning in result.warnings] == (["rolled_back"] if keys else [])
    assert compare_change(history, day(6.2)).change_percent == pytest.approx(-23, abs=2)


@pytest.mark.parametrize("factor", [0.92, 0.7])
def test_of_ten_deploys_a_day_only_the_one_that_changed_memory_gets_the_credit(factor):
    releases = [(n / 10, steady(400 * factor if n >= 25 else 400)) for n in range(50)]
    judge = ChangeJudge(rollouts(releases, 5))
    verdicts = {n: judge.compare(day(n / 10)).verdict for n in range(15, 35)}
    assert verdicts.pop(25) == "improved"
    assert set(verdicts.values()) == {"no_change"}


def test_judging_many_changes_gives_what_judging_each_does():
    history = changed(leaking(), steady())
    judge = ChangeJudge(history, boundaries=[day(4)])
    for at in (day(2), day(4), day(6)):
        assert judge.compare(at) == compare_change(history, at, boundaries=[day(4)])


def test_no_side_reaches_across_another_config_change():
    history = rollouts([(n, steady()) for n in range(8)], 8)
    result = compare_change(history, day(4), boundaries=[day(2) + 90, day(4), day(5) - 90])
    assert (result.before.start, result.after.end) == (iso(day(2)), iso(day(5) - 300))


def test_windows_can_be_set_by_hand():
    history = rollouts([(0, steady(800)), (2, steady(800)), (4, steady(500)), (6, steady(400))], 9)
    result = compare_change(history, day(6), before=(day(2), day(3)), after=(day(6), day(7)))
    assert result.change_percent == pytest.approx(-50, abs=1)
    assert result.before.end == iso(day(3))
    with pytest.raises(InputError, match="must end after"):
        compare_change(history, day(6), before=(day(3), day(2)))


@pytest.mark.parametrize("keys", [None, "ab"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (steady(), steady()),
        (steady(), steady(300)),
        (leaking(), leaking()),
        (retaining(), retaining()),
        (leaking(), steady()),
    ],
)
def test_with_no_shared_age_there_is_no_win_and_no_all_clear(old, new, keys):
    result = compare_change(rollouts([(-5, old), (3, new)], 4, keys=keys), day(3))
    assert (result.waiting_for, result.change_percent) == ("shared_age", None)
    assert result.still_needed.startswith("Export the old replicas from their start")
    assert ("the new ones are 5 days old" in result.still_needed) is bool(keys)


@pytest.mark.parametrize("keys", [None, "ab"])
def test_young_replicas_that_are_larger_than_old_ones_have_regressed(keys):
    result = compare_change(rollouts([(-5, steady()), (3, steady(520))], 4, keys=keys), day(3))
    assert (result.verdict, result.method) == ("regressed", "settled")
    assert result.change_percent == pytest.approx(30, abs=2)


def test_a_restart_seen_for_longer_than_the_leaking_replicas_before_it_is_no_regression():
    history = rollouts([(-0.2, leaking()), (0.1, leaking())], 7)
    assert compare_change(history, day(0.1)).verdict in ("too_early", "no_change")


@pytest.mark.parametrize("hours_off", [-3, -1, 1, 3])
@pytest.mark.parametrize("is_boundary", [False, True])
def test_a_mark_beside_the_real_rollout_offers_that_rollout(hours_off, is_boundary):
    at = day(6) + hours_off * HOUR
    result = compare_change(changed(steady(), steady(480)), at, boundaries=[at] * is_boundary)
    assert (result.waiting_for, result.nearby_rollout_at) == ("rollout", iso(day(6)))
    assert result.change_percent is None


@pytest.mark.parametrize(
    "windows",
    [
        {"before": (day(6.5), day(8))},
        {"after": (day(3), day(5))},
        {"before": (day(7), day(8)), "after": (day(4), day(5))},
        {"after": (day(4), day(6.1))},
    ],
)
def test_a_window_on_the_wrong_side_is_refused(windows):
    with pytest.raises(InputError, match=r"window lies (before|after) the change"):
        compare_change(changed(steady(), steady(300)), day(6), **windows)


def test_one_window_leaves_the_other_side_as_it_was():
    history = changed(steady(), steady(300))
    result = compare_change(history, day(6), after=(day(6), day(7)))
    assert result.set_by_hand == ["after"]
    assert result.before.start == compare_change(history, day(6)).before.start


@pytest.mark.parametrize(
    "thresholds", [Thresholds(step_percent=40), Thresholds(min_change_mib=200)]
)
def test_a_workloads_thresholds_apply_to_its_verdicts(thresholds):
    history = changed(steady(), steady(480))
    assert compare_change(history, day(6)).verdict == "regressed"
    assert compare_change(history, day(6), thresholds=thresholds).verdict == "no_change"


def test_time_at_the_cap_is_by_the_workloads_own_cap():
    history, lower = changed(steady(), steady(), limit_mib=500), Thresholds(cap_percent=70)
    assert compare_change(history, day(6)).after.figures.at_cap_percent == 0
    assert compare_change(history, day(6), thresholds=lower).after.figures.at_cap_percent > 95


def test_one_replica_a_side_is_weak_evidence():
    history = rollouts([(0, steady()), (1, steady(476))], 2, replicas=1)
    assert compare_change(history, day(1)).waiting_for == "precision"


@pytest.mark.parametrize(
    ("shape", "factor", "verdict"),
    [(steady(), 1, "no_change"), (steady(), 0.7, "improved"), (leaking(), 1.3, "regressed")],
)
def test_a_change_with_no_restart(shape, factor, verdict):
    history = rollouts([(0, lambda age: shape(age) * np.where(age > 4 * DAY, factor, 1))], 5)
    result = compare_change(history, day(4) + 3 * MINUTE)
    assert (result.verdict, result.method) == (verdict, "no_restart")
    assert result.interval_percent[0] < 100 * (factor - 1) < result.interval_percent[1]


def test_a_leak_that_runs_on_through_a_change_is_not_its_fault():
    result = compare_change(rollouts([(0, leaking())], 6), day(4))
    assert abs(result.change_percent) < 1


@pytest.mark.parametrize(("level", "verdict"), [(780, "too_early"), (1200, "regressed")])
def test_a_release_pulled_within_minutes_is_judged_only_if_glaring(level, verdict):
    lives = drawing.releases([0, 1, 2, 3, 3.02, 4], [600, 600, 600, level, 600], every=60)
    assert compare_change(drawing.history(*lives), drawing.day(3)).verdict == verdict


def test_minutes_of_a_running_process_decide_nothing():
    life = drawing.life("a", 0, 0.012, lambda age: np.where(age < 0.006, 300, 380), every=15)
    assert compare_change(drawing.history(life), drawing.day(0.006)).verdict == "too_early"


def test_a_leak_that_stops_with_no_restart_is_an_improvement():
    history = rollouts([(0, lambda age: leaking(400, 200)(np.minimum(age, 4 * DAY)))], 7)
    assert compare_change(history, day(4)).verdict == "improved"


def test_a_fall_in_place_is_not_read_as_a_larger_new_process():
    history = rollouts([(0, lambda age: leaking(300)(age) * np.where(age > 4 * DAY, 0.75, 1))], 5)
    result = compare_change(history, day(4))
    assert result.method == "no_restart"
    assert result.change_percent < -15


@pytest.mark.parametrize("pause", [0, 60, DAY])
@pytest.mark.parametrize("keeps_names", [False, True])
def test_load_tests_of_ten_minutes(pause, keeps_names):
    def run(mib):
        return lambda age: mib * (1 - 0.5 * np.exp(-age / 20))

    at = (600 + pause) / DAY
    options = {"interval": 2, "overlap": -pause, "keeps_names": keeps_names, "replicas": 1}
    history = rollouts([(0, run(400)), (at, run(500))], at + 600 / DAY, **options)
    result = compare_change(history, day(at) - 30)
    assert result.verdict == "regressed"
    assert result.change_percent == pytest.approx(25, abs=2)


def test_hourly_samples_are_enough():
    result = compare_change(changed(leaking(), leaking(300, 60), interval=HOUR), day(6) - 600)
    assert (result.verdict, round(result.change_percent)) == ("improved", -25)


def test_an_improvement_stays_open_for_a_relapse_and_other_results_close():
    history = rollouts([(0, steady()), (2, steady()), (4, steady(300)), (6, steady(300))], 9)
    assert compare_change(history, day(2)).final
    assert not compare_change(history, day(4)).final
    assert compare_change(history, day(4), boundaries=[day(6)]).final


def test_an_allocator_change_that_moved_nothing_may_never_have_loaded():
    result = compare_change(changed(steady(), steady()), day(6), allocator_change=True)
    assert "No change seen; activation unverified" in result.warnings[0].sentence
    assert not compare_change(
        changed(steady(), steady(200)), day(6), allocator_change=True
    ).warnings


def test_without_samples_it_says_so():
    history = changed(steady(), steady())
    assert compare_change(history, day(20)).sentence == "There are no samples after the change."
    assert compare_change(History(WorkloadKey()), day(1)).waiting_for == "samples"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_history_gives_plain_json_that_loads_again(seed):
    random = np.random.default_rng(seed)
    series = []
    for replica in range(random.integers(1, 5)):
        gaps = random.choice([1, 60, HOUR, DAY], random.choice([1, 2, 5, 40, 400]))
        gaps = np.sort(gaps) if seed % 2 else np.full_like(gaps, gaps[0])
        values = (
            random.choice([0, 1, MIB, 2**40], len(gaps)) if seed % 3 else np.full_like(gaps, MIB)
        )
        times = day(random.choice([0, 0.01, 1])) + np.cumsum(gaps)
        series.append(Series(str(replica), Metric.RSS, times, values))
    judge = ChangeJudge(History(WorkloadKey(), series))
    for at in random.choice(np.concatenate([one.times for one in series]), 6).tolist():
        result = judge.compare(at)
        assert load_comparison(json.loads(json.dumps(asdict(result), allow_nan=False))) == result
        if result.interval_percent:
            assert result.interval_percent[0] <= result.change_percent <= result.interval_percent[1]


def test_bare_restarts_of_noisy_releases_are_seldom_called():
    scenario = Scenario(days=20, interval=900, deploy_hours=36, release_noise=0.03, daily=0.1)
    results = []
    for seed in range(12):
        history, deploys, _, _ = simulate(scenario, seed)
        results += map(ChangeJudge(history).compare, deploys)
    assert np.mean([one.verdict not in ("no_change", "too_early") for one in results]) <= 0.02
    intervals = [one.interval_percent for one in results if one.waiting_for != "shared_age"]
    assert np.mean([low <= 0 <= high for low, high in intervals]) > 0.85


def test_a_saving_that_creeps_back_has_relapsed():
    history = rollouts([(0, steady(900)), (2, steady(900)), (4, leaking(400, 40))], 15)
    assert compare_change(history.between(0, day(7)), day(4)).verdict == "improved"
    result = compare_change(history, day(4))
    assert (result.verdict, result.worth_bytes) == ("relapsed", None)
    assert iso(day(9)) < result.relapsed_at < iso(day(13))


def test_frequent_restarts_under_one_name_are_found_from_the_time_of_the_change():
    def climbing(mib):
        return lambda age: mib * (1 + age / (4 * HOUR))

    releases = [(n / 10, climbing(400 if n < 20 else 480)) for n in range(30)]
    result = compare_change(rollouts(releases, 3, keeps_names=True), day(2))
    assert (result.verdict, result.method) == ("regressed", "equal_age")
    assert result.change_percent == pytest.approx(20, abs=2)


@pytest.mark.parametrize("keeps_names", [False, True])
def test_a_later_run_of_a_load_test_is_not_pooled_with_the_one_being_judged(keeps_names):
    def run(mib):
        return lambda age: mib * (1 - 0.5 * np.exp(-age / 20))

    runs = [(n * 600 / DAY, run(mib)) for n, mib in enumerate((400, 400, 300, 600))]
    history = rollouts(runs, 2400 / DAY, interval=2, keeps_names=keeps_names)
    assert compare_change(history, day(0) + 1200).change_percent == pytest.approx(-25, abs=2)


@pytest.mark.parametrize("days_apart", [0.11, 1])
@pytest.mark.parametrize("at", [8.2, 8.5, 8.9])
def test_a_nightly_job_does_not_turn_a_restart_into_a_change(days_apart, at):
    routine = (one for one in np.arange(0, 10, days_apart) if abs(one - at) > 0.05)
    lives = drawing.releases(sorted([*routine, at, 10]), drawing.warming(600))
    for one in lives:
        one.values[one.times % DAY // HOUR // 2 == 1] += 400 * MIB
    result = compare_change(drawing.history(*lives), drawing.day(at))
    assert result.verdict in ("no_change", "too_early")
    assert abs(result.change_percent) < 4


def test_a_canary_that_joined_at_the_mark_is_compared_with_the_others():
    stable = drawing.releases([0, 1, 5], drawing.warming(500), replicas=4)
    canary = drawing.life("canary", 4, 5, drawing.warming(750))
    result = compare_change(drawing.history(*stable, canary), drawing.day(4))
    assert result.verdict == "regressed"
    assert result.change_percent == pytest.approx(50, abs=3)


def test_a_gradual_drift_with_no_restart_is_no_regression():
    drifting = drawing.life("a", 0, 1, lambda age: 500 + 200 * (age - 0.55).clip(0, 0.25))
    assert compare_change(drawing.history(drifting), drawing.day(0.5)).verdict == "too_early"
