import numpy as np
import pytest

from lowtide.analysis.detect import detect
from lowtide.analysis.finding import Severity
from lowtide.types import Event, EventKind, Metric, Span
from lowtide.units import HOUR, MIB
from tests.analysis.drawing import day, found, history, kinds, life, releases


def test_a_cap_with_no_kills_or_growth_is_not_urgent():
    (plateau,) = found(history(life("a", 0, 3.1, 983), limit=1024), "at_cap")
    assert plateau.sentence == "At 96% of its 1 GiB limit for 3 days."
    assert (plateau.severity, plateau.ongoing) == (Severity.WARNING, True)


def test_kills_make_it_urgent():
    kills = [Event(day(n), EventKind.OOM_KILL, "a") for n in (1, 2)]
    (plateau,) = found(history(life("a", 0, 3, 983), limit=1024, events=kills), "at_cap")
    assert plateau.sentence.endswith("; killed 2 times.")
    assert plateau.severity is Severity.URGENT


def test_a_two_day_climb_back_after_each_deploy_does_not_split_it():
    lives = releases([0, 5, 6, 11, 15], lambda age: np.minimum(400 + 260 * age, 1060))
    (plateau,) = found(history(*lives, limit=1024), "at_cap")
    assert (plateau.start, plateau.end) == pytest.approx((day(2), day(15)), abs=HOUR)


def test_a_gap_in_the_data_does_not_split_it():
    drawn = history(life("a", 0, 2, 990), life("a", 9, 11, 990), limit=1024)
    assert len(found(drawn, "at_cap")) == 1


def test_days_well_below_the_cap_do_split_it():
    drawn = history(life("a", 0, 12, lambda age: np.where(abs(age - 6) < 4, 600, 990)), limit=1024)
    assert [one.ongoing for one in found(drawn, "at_cap")] == [False, True]


def test_it_goes_on_while_a_new_release_is_still_climbing():
    lives = releases([0, 4, 8, 9], lambda age: np.minimum(400 + 300 * age, 990))
    assert [one.ongoing for one in found(history(*lives, limit=1024), "at_cap")] == [True]


def test_a_raised_limit_ends_it():
    drawn = history(life("a", 0, 2.2, 990))
    drawn.spans = [Span("a", day(0), day(2) - 1, 1024 * MIB), Span("a", day(2), day(3), 2048 * MIB)]
    (plateau,) = found(drawn, "at_cap")
    assert plateau.end < day(2)
    assert not plateau.ongoing


def test_spikes_to_the_limit_are_no_plateau():
    spiky = life("a", 0, 3, lambda age: np.where(age * 96 % 1 < 0.2, 1000, 500), every=60)
    assert kinds(history(spiky, limit=1024)) == []


@pytest.mark.parametrize("limit", [0, None])
def test_no_limit_has_no_cap(limit):
    assert kinds(history(life("a", 0, 3, 500), limit=limit)) == []


def test_page_cache_is_neither_a_cap_nor_a_leak():
    filling = life(
        "a", 0, 5, lambda age: np.minimum(500 + 400 * age, 1980), metric=Metric.WORKING_SET
    )
    result = detect(history(filling, life("a", 0, 5, 350, metric=Metric.RSS), limit=2048))
    assert result.findings == []
    assert "probably page cache" in result.note


def test_without_rss_the_cause_is_unknown():
    drawn = history(life("a", 0, 3, 1980, metric=Metric.WORKING_SET), limit=2048)
    assert "cause is unknown" in found(drawn, "at_cap")[0].next_step


def test_a_fall_from_the_limit_with_no_restart_is_a_suspected_worker_kill():
    drawn = history(life("a", 0, 1, lambda age: np.where(age < 0.9, 1020, 610)), limit=1024)
    drawn.spans = [drawn.spans[0]._replace(started_at=day(-1))]
    (plateau,) = found(drawn, "at_cap")
    assert plateau.sentence.endswith("; 1 suspected OOM kill.")
    assert plateau.severity is Severity.URGENT
