from dataclasses import replace

import numpy as np
import pytest

from lowtide.analysis.advice.model import Action
from lowtide.types import Event, EventKind, Metric
from lowtide.units import MIB
from tests.support.advice import advice_for, day, span, workload


def test_at_a_cap_it_says_raise_since_the_demand_is_unknown():
    advice = advice_for(workload(1010, limit=1024))
    assert (advice.action, advice.reclaimable_bytes) == (Action.RAISE, None)
    assert advice.recommended_limit_bytes >= 1280 * MIB
    assert "demand is unknown" in " ".join(advice.reasons)


def test_a_leak_is_to_be_fixed_first_and_its_saving_is_only_possible():
    advice = advice_for(workload(lambda days: 600 + 96 * days, days=7, limit=4096))
    assert advice.action is Action.FIX_FIRST
    assert advice.recommended_limit_bytes is advice.reclaimable_bytes is None
    assert advice.possible_after_fix_bytes == pytest.approx(3300 * MIB, rel=0.03)


def test_an_oom_kill_raises_the_limit_though_no_sample_came_near_it():
    history = workload(380, limit=512)
    history.events.append(Event(day(10), EventKind.OOM_KILL, "cart-0"))
    advice = advice_for(history)
    assert advice.action is Action.RAISE
    assert advice.recommended_limit_bytes > 512 * MIB


def test_a_limit_that_was_raised_after_the_kill_is_neither_raised_again_nor_cut():
    history = workload(380)
    history.spans = [span(0, 11, 512), span(11, 14, 2048)]
    history.events.append(Event(day(10), EventKind.OOM_KILL, "cart-0"))
    assert advice_for(history).action is Action.WAIT


@pytest.mark.parametrize("kind", [EventKind.KILL, EventKind.EVICTION])
def test_an_unexplained_kill_or_an_eviction_bars_a_cut(kind):
    history = workload(380)
    history.events.append(Event(day(4), kind, "cart-0"))
    assert advice_for(history).action is Action.WAIT


def test_a_month_after_a_kill_it_is_cut_but_not_back_to_the_limit_that_killed_it():
    history = workload(380, days=33)
    history.spans = [span(0, 3, 512), span(3, 33, 2048)]
    history.events.append(Event(day(2), EventKind.OOM_KILL, "cart-0"))
    advice = advice_for(history)
    assert (advice.action, advice.recommended_limit_bytes) == (Action.CUT, 640 * MIB)


def test_a_worker_killed_at_the_limit_is_not_a_saving():
    advice = advice_for(workload(lambda days: np.where(days < 11, 1020, 610), limit=1024))
    assert advice.action in (Action.WAIT, Action.RAISE)
    assert advice.reclaimable_bytes is None


def test_page_cache_at_the_limit_is_no_reason_to_raise():
    history = workload(1980)
    history.series.append(replace(workload(350).series[0], metric=Metric.RSS))
    advice = advice_for(history)
    assert advice.action is Action.KEEP
    assert "cache" in " ".join(advice.reasons)


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_missing_data_is_not_idleness(missing):
    advice = advice_for(workload(lambda days: np.where(abs(days - 3.5) < 3, missing, 300), days=7))
    assert (advice.action, advice.reclaimable_bytes) == (Action.WAIT, None)
    assert advice.coverage_percent == pytest.approx(100 / 7, abs=0.5)


def test_a_long_hole_is_a_warning_and_only_old_data_is_too_little():
    holed = advice_for(workload(lambda days: np.where(abs(days - 7) < 3, np.nan, 300)))
    assert holed.action is Action.CUT
    assert "57% of the time" in holed.warnings[0]
    stale = workload(lambda days: np.where(abs(days - 20) < 12, np.nan, 300), days=33)
    assert advice_for(stale).action is Action.WAIT


def test_an_hour_a_day_of_a_long_running_replica_is_too_little():
    advice = advice_for(workload(lambda days: np.where(days % 1 < 1 / 24, 300, np.nan)))
    assert advice.action is Action.WAIT


@pytest.mark.parametrize(("days", "action"), [(0.003, "wait"), (5, "wait"), (7, "cut")])
def test_a_cut_needs_a_week_of_history(days, action):
    assert advice_for(workload(300, days=days)).action == action


def test_a_workload_of_only_zeros_waits():
    assert advice_for(workload(0)).action is Action.WAIT


def test_deep_falls_from_near_the_limit_may_be_kills_that_no_source_reported():
    def teeth(days):
        return 150 + 230 * (days * 4.8 % 1)

    near = advice_for(workload(teeth, limit=512))
    assert near.recommended_limit_bytes is None
    assert near.summary == "Rule out OOM kills before changing its size."
    assert advice_for(workload(teeth, limit=2048)).action is Action.CUT
