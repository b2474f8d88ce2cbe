"""No finding, verdict or advice changes merely because samples expired."""

import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.year import Run
from benchmarks.year_fleet import SERVICES, Shape, at, every
from benchmarks.year_results import results_of
from lowtide.findings.models import Finding
from lowtide.findings.thresholds import override_thresholds
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.reclaim.advice import stored_advice
from lowtide.types import Event, EventKind
from lowtide.units import MIB
from tests.support.stored import analyzed, refreshed

SHAPES = {one.name: one for one in SERVICES}


@pytest.fixture
def lives(organization, monkeypatch):
    """Retention runs on day `last`, and then those days arrive."""

    def lives(shape, first, last, *, releases=True, **source):
        monkeypatch.setattr(time, "time", lambda: at(last) - 1)
        apply_retention(organization, at(last) - 1)
        history = shape.history(first, last)
        return analyzed(
            organization, history if releases else replace(history, releases=[]), **source
        )

    return lives


@pytest.fixture
def expires(organization, monkeypatch):
    def expires(workload, day):
        monkeypatch.setattr(time, "time", lambda: at(day))
        apply_retention(organization, at(day))
        return refreshed(workload)

    return expires


def found(workload):
    rows = Finding.of(workload.organization_id).filter(workload=workload, withdrawn=False)
    return sorted(rows.values_list("kind", "open"))


def test_a_workload_that_stopped_keeps_its_results(organization, lives, expires):
    workload = lives(SHAPES["stopped"], 0, 20)
    before = results_of(organization), stored_advice(workload)
    expires(workload, 60)
    assert found(workload) == [("kills", False), ("leak", True)]
    assert (results_of(organization), stored_advice(workload)) == before


def test_a_kill_is_found_though_all_samples_have_expired(organization, lives, expires):
    workload = expires(lives(Shape("api", lambda *_: 300), 0, 10), 60)
    assert stored_advice(workload).action == "cut"
    kill = Event(at(60), EventKind.OOM_KILL, "api-0-0")
    analyzed(
        organization, replace(SHAPES["stopped"].history(0, 0), key=workload.key, events=[kill])
    )
    assert (found(workload), stored_advice(workload).action) == ([("kills", True)], "wait")


@pytest.mark.parametrize(("mib_a_day", "is_open"), [(3, True), (0, False)])
def test_an_old_leak_is_open_for_as_long_as_it_grows(lives, mib_a_day, is_open):
    lives(SHAPES["leak-unfixed"], 0, 30)
    later = replace(SHAPES["leak-unfixed"], memory=lambda d, *_: 1900 + mib_a_day * (d - 500))
    workload = lives(later, 500, 530)
    assert found(workload) == [("leak", is_open)]
    assert (stored_advice(workload).action == "fix_first") is is_open


def test_a_higher_threshold_still_ends_an_old_leak(organization, lives):
    lives(SHAPES["leak-unfixed"], 0, 30)
    override_thresholds(organization, None, {"leak_percent_per_day": 100})
    assert found(lives(SHAPES["leak-unfixed"], 300, 330)) == [("leak", False)]


def test_the_first_hours_after_a_silence_are_no_all_clear(lives):
    capped = Shape("api", lambda *_: 2040, (0, 60))
    lives(capped, 0, 3)
    quiet = replace(capped, memory=lambda *_: 300)
    assert found(lives(quiet, 60.5, 61)) == [("at_cap", True)]
    assert found(lives(quiet, 61, 66)) == [("at_cap", False)]


def test_a_relapse_outlasts_the_samples_of_its_drop(lives):
    shape = Shape(
        "api", lambda day, _, deploy: np.where((deploy < 8) | (day > 16), 900, 500), (0, 8)
    )
    assert ("relapse", True) in found(lives(shape, 0, 24))
    assert ("relapse", True) in found(lives(shape, 90, 100))


def test_an_old_replica_still_holds_what_it_gained_in_its_first_hours(lives):
    shape = Shape("api", lambda _, age, __: 900 - 700 * np.exp(-4 * age))
    assert found(lives(shape, 0, 5)) == [("retention", True)]
    assert found(lives(shape, 45, 50)) == [("retention", True)]


def test_a_cap_stays_urgent_when_its_kills_are_older_than_its_samples(lives):
    shape = Shape("api", lambda *_: 2040, kills=(1,))
    lives(shape, 0, 4)
    plateau = lives(shape, 45, 50).findings.get(kind="at_cap")
    assert (plateau.open, plateau.severity) == (True, "urgent")


def test_a_plateau_keeps_its_length_and_its_kills_as_samples_expire(lives, expires, settings):
    settings.RAW_DAYS = 8
    shape = Shape("api", lambda *_: 2040, kills=(1, 9, 15))
    said = "At 100% of its 2 GiB limit for {} days; killed {}."
    assert lives(shape, 0, 7.5).findings.get(kind="at_cap").sentence == said.format(7, "once")
    workload = lives(shape, 7.5, 14.5)
    for day in (14.5, 18):
        plateau = expires(workload, day).findings.get(kind="at_cap")
        assert plateau.sentence == said.format(14, "2 times")
    assert lives(shape, 14.5, 20.5).findings.get(kind="at_cap").sentence == said.format(
        20, "3 times"
    )


def test_kills_on_both_sides_of_a_fix_stay_two_findings(lives):
    shape = Shape("api", lambda _, __, deploy: 900 if deploy < 5 else 500, (0, 5), kills=(3, 7, 14))
    lives(shape, 0, 16)
    workload = lives(replace(shape, kills=range(21, 100, 7)), 16, 92)
    kills = workload.findings.filter(kind="kills").order_by("start")
    assert [(one.evidence["count"], one.open) for one in kills] == [(1, False), (13, True)]


def test_a_peak_from_before_a_silence_still_bars_a_cut(lives):
    shape = replace(SHAPES["monthly-peak"], deploys=(0,))
    lives(shape, 0, 12)
    lives(shape, 43, 68)  # From just after February's peak to just before March's.
    assert stored_advice(lives(shape, 71, 90)).action == "keep"


def test_an_old_import_does_not_hide_the_peaks_of_expired_days(lives, settings):
    settings.RAW_DAYS = 8
    lives(SHAPES["monthly-peak"], 0, 12)
    lives(SHAPES["monthly-peak"], 12, 22)
    old = replace(SHAPES["monthly-peak"], deploys=(-80,))
    workload = lives(replace(old, silent=(-78, 99)), -80, 22, kind="file")
    assert stored_advice(workload).action == "keep"


def test_a_peak_near_the_limit_calls_for_a_raise_after_it_has_expired(lives, settings):
    settings.RAW_DAYS = 8
    shape = Shape("api", lambda day, *_: np.where(abs(day - 10) < 0.005, 1950, 300))
    assert stored_advice(lives(shape, 0, 12)).action == "raise"
    assert stored_advice(lives(shape, 12, 22)).action == "raise"


def test_a_short_raise_is_no_saving_once_what_came_before_has_expired(lives):
    shape = Shape("api", lambda *_: 300, (0, 2, 4), lambda deploy: 2048 if deploy == 2 else 1024)
    for days in ((0, 4), (4, 5), (396, 405)):
        workload = lives(shape, *days, releases=False)  # A release's verdict would keep its spans.
    assert stored_advice(workload).cut_at is None


def test_a_step_up_before_a_month_end_is_no_surge_as_it_expires(lives, settings):
    settings.RAW_DAYS = 8
    shape = Shape("api", lambda day, *_: np.where(day < 23, 500, 650))
    lives(shape, 0, 29)
    assert stored_advice(lives(shape, 29, 38)).peak_bytes < 660 * MIB


def test_a_scaled_year_levels_off_and_no_expiry_changes_a_result(db, settings):
    settings.RAW_DAYS, settings.ROLLUP_DAYS, settings.HISTORY_DAYS = 14, 20, 20
    settings.EMAIL_DAYS = 20
    run = Run("year", [Shape("api", lambda *_: 300, every(5))]).live(120, 30)
    tables = ("store_chunk", "store_rollup", "store_storedspan", "store_storedrelease")
    for table in (*tables, "fleet_annotation", "changes_comparison", "reports_report"):
        assert 0 < run.sizes[120][table][0] <= run.sizes[60][table][0], table
    assert not any(run.unprompted.values())
    assert set(run.results[120].values()) <= {"no_change", "too_early", "cut 384 384", "0"}
