from lowtide.analysis.advice.model import Action
from lowtide.fleet.models import Workload
from lowtide.reclaim.models import Decision, Tally
from lowtide.reclaim.replay import replayed_tally
from lowtide.reclaim.totals import Ledger
from lowtide.reclaim.trend import TrendChange, change_since, earlier_weeks, record_today, tally_near
from lowtide.units import DAY, GIB, HOUR, WEEK
from tests.support.advised import Clock, advised, decided
from tests.support.stored import MONDAY, analyzed, flat


def test_the_change_in_a_week_is_accounted_for(organization, monkeypatch):
    Clock(monkeypatch, MONDAY)
    sizes = {"cut": 1, "gone": 2, "declined": 4, "grew": 8, "same": 16}
    workloads = {name: advised(organization, name, gib, team="a") for name, gib in sizes.items()}
    advised(organization, "another-teams", 100, team="b")
    record_today(organization)

    advised(organization, "cut", 0, team="a", action=Action.KEEP)
    Workload.of(organization).filter(name="gone").update(retired=True)
    decided(workloads["declined"], Decision.DECLINED, reason="Launch")
    advised(organization, "grew", 8, team="a", reclaimable_bytes=0)
    advised(organization, "new", 32, team="a")

    ledger = Ledger(organization, Workload.of(organization).filter(team="a"))
    change = change_since(tally_near(organization, MONDAY), ledger, {"team": "a"})
    assert change == TrendChange(*(gib * GIB for gib in (31, 48, 32, 1, 2, 4, 8)))
    assert change.headline == "Up 17.0 GiB since last week"
    assert change.causes.startswith("1.00 GiB acted on, 32.0 GiB newly found, 2.00 GiB no longer")


def test_only_the_causes_that_show_are_named():
    change = TrendChange(GIB, 2 * GIB + 1000, newly_found=GIB, withdrawn=1000)
    assert change.causes == "1.00 GiB newly found, nothing acted on"


def test_the_trend_has_a_point_for_each_week_and_forgets_old_ones(organization, monkeypatch):
    clock = Clock(monkeypatch, MONDAY)
    for day in range(120):
        advised(organization, gib=day)
        for hour in (0, 1):
            clock.now = MONDAY + day * DAY + hour * HOUR
            record_today(organization)
    points = earlier_weeks(organization, {}, clock.now)
    assert [point.reclaimable_bytes // GIB for point in points] == list(range(35, 119, 7))
    assert Tally.of(organization).count() == 105
    assert earlier_weeks(organization, {"team": "other"}, clock.now)[0].reclaimable_bytes == 0


def test_a_replayed_week_knows_nothing_of_later_samples(organization):
    analyzed(organization, flat(hours=24 * 12))
    workloads = Workload.of(organization)
    assert replayed_tally(organization, workloads, MONDAY + 3 * DAY).entries == []
    assert len(replayed_tally(organization, workloads, MONDAY + WEEK + DAY).entries) == 1
