"""What alerts and what does not, from samples to a loopback receiver."""

import pytest

from lowtide.alerts.batching import wake_channels
from lowtide.alerts.lifecycle import KEPT_SECONDS, expire_alerts
from lowtide.alerts.models import Alert, Message
from lowtide.findings.models import Finding
from lowtide.fleet.models import Annotation, Source, SourceKind, Workload
from lowtide.jobs.models import Job
from lowtide.types import Profile
from lowtide.units import DAY, GIB, HOUR, MINUTE, to_datetime
from tests.support.changes import as_released, comparison_at, day, deployed
from tests.support.stored import analyzed, refreshed, write

KILLS, KILLS_OVER = ["firing kills"], ["resolved kills"]


def is_urgent(workload, kind):
    return workload.findings.filter(kind=kind, open=True, severity="urgent").exists()


def respond(fleet, response, until=None):
    Finding.of(fleet.organization).update(response=response, snoozed_until=until)


def test_kills_are_told_once_and_again_when_they_have_stopped(fleet):
    fleet.channel()
    for _ in range(3):
        fleet.run(killed=True)
    assert fleet.heard == [KILLS]
    for hours in (49, 2, 2):
        fleet.run(hours)
    assert fleet.heard == [KILLS, KILLS_OVER]
    first, last = (message["data"]["alerts"][0] for message in fleet.receiver.accepted)
    assert first["id"] == last["id"]


def test_a_leak_is_told_when_live_samples_make_it_urgent(fleet):
    fleet.channel()
    history, now = fleet.leak(), fleet.clock.now
    for ago in range(66, -1, -6):
        fleet.clock.now = now - ago * HOUR
        workload = analyzed(fleet.organization, history.between(0, fleet.clock.now))
        Source.of(fleet.organization).update(created_at=to_datetime(now - 66 * HOUR))
        fleet.wait(5 * MINUTE)
    assert is_urgent(workload, "leak")
    assert fleet.heard == [["firing leak"]]


def test_a_running_leak_that_a_backfill_reveals_goes_to_a_pager_and_not_to_chat(fleet):
    fleet.channel(), fleet.pager()
    assert not is_urgent(analyzed(fleet.organization, fleet.leak((1, 0))), "leak")
    fleet.wait(10 * MINUTE)
    workload = analyzed(fleet.organization, fleet.leak((72, 1)))
    fleet.wait(10 * MINUTE)
    assert is_urgent(refreshed(workload), "leak")
    fleet.wait(10 * MINUTE)
    assert (fleet.heard, fleet.paged) == ([], ["critical leak"])


def test_a_backfilled_kill_is_not_told_but_one_during_the_backfill_is(fleet):
    fleet.channel()
    fleet.report()
    for ago in (30 * MINUTE, 5 * HOUR):
        assert is_urgent(fleet.report(hours=5, ago=ago, killed=True), "kills")
    fleet.wait(10 * MINUTE)
    assert fleet.heard == []
    fleet.report(hours=48, killed=True)
    fleet.wait(10 * MINUTE)
    assert fleet.heard == [KILLS]


@pytest.mark.parametrize("kind", [SourceKind.FILE, SourceKind.DEMO])
def test_files_and_the_demo_never_alert(fleet, kind):
    fleet.channel(), fleet.pager()
    fleet.run(source={"kind": kind})
    assert is_urgent(fleet.run(killed=True, source={"kind": kind}), "kills")
    assert fleet.receiver.requests == []


def test_a_new_channel_hears_nothing_of_what_was_open(fleet):
    fleet.run(killed=True)
    fleet.channel()
    fleet.run(killed=True)
    fleet.run(49)
    fleet.run(2)
    assert Alert.of(fleet.organization).get().resolved
    assert fleet.heard == []


def test_alerts_are_routed_by_team_environment_and_organization(fleet, other_organization):
    wanted = [fleet.channel(), fleet.channel(team="shop", environment="production")]
    fleet.channel(team="search")
    fleet.channel(team="shop", environment="staging")
    foreign = fleet.channel()
    foreign.organization = other_organization
    foreign.save()
    fleet.run(killed=True, profile=Profile(team="shop", environment="production"))
    assert [message.channel for message in Message.unscoped.order_by("channel")] == wanted


def test_a_burst_of_kills_is_one_message_and_its_stragglers_follow_in_a_minute(fleet):
    fleet.channel()
    for name in "abcde":
        fleet.report(name, killed=True)
        fleet.wait(6)
    for name in "fg":
        fleet.report(name, killed=True)
        fleet.wait(25)
    assert fleet.heard == [KILLS * 5]
    assert fleet.receiver.accepted[0]["data"]["title"] == "5 memory alerts: a, b, c and 2 more"
    fleet.wait(10)
    assert fleet.heard == [KILLS * 5, KILLS * 2]


def test_alerts_other_than_kills_wait_five_minutes_after_a_channels_last_message(fleet):
    channel = fleet.channel()
    fleet.run(killed=True)
    Alert.of(fleet.organization).update(resolved=True, resolves_at=fleet.clock.now)
    wake_channels(channel.organization_id, Alert.of(fleet.organization))
    fleet.wait(4 * MINUTE)
    assert fleet.heard == [KILLS]
    fleet.wait(MINUTE)
    assert fleet.heard == [KILLS, ["resolved kills"]]


@pytest.mark.parametrize(("age", "heard"), [(50 * MINUTE, [KILLS]), (70 * MINUTE, [])])
def test_a_kill_is_late_by_when_it_was_stored_however_long_it_then_waits(fleet, age, heard):
    fleet.channel()
    fleet.pager()
    fleet.run(2)
    workload = write(fleet.organization, fleet.history(ago=age, killed=True))
    fleet.clock.now += 5 * HOUR
    refreshed(workload)
    fleet.wait(MINUTE)
    assert (fleet.heard, fleet.paged) == (heard, ["critical kills"] * len(heard))


def test_a_snoozed_finding_is_told_only_if_it_outlasts_the_snooze(fleet):
    fleet.channel()
    fleet.report(killed=True)
    respond(fleet, "snoozed", fleet.clock.now + DAY)
    fleet.run(killed=True)
    assert fleet.heard == []
    respond(fleet, "snoozed", 1)
    fleet.run()
    assert fleet.heard == [KILLS]


def test_an_expected_finding_is_not_told_nor_is_its_end(fleet):
    fleet.channel()
    fleet.report(killed=True)
    respond(fleet, "expected")
    for hours in (1, 49, 2):
        fleet.run(hours)
    assert Alert.of(fleet.organization).get().resolved
    assert fleet.heard == []


def test_a_finding_that_flaps_is_not_called_resolved_each_time(fleet):
    fleet.channel()
    for _ in range(4):
        fleet.run(killed=True)
        fleet.run(49)
        fleet.run(2)
    assert not is_urgent(fleet.run(60), "kills")
    fleet.run(2)
    assert fleet.heard == [KILLS, KILLS_OVER, KILLS, KILLS, KILLS]
    fleet.run(49)
    assert fleet.heard[5:] == [KILLS_OVER]


def test_an_oom_kill_after_a_cut_is_told_as_that_and_not_twice(fleet):
    fleet.channel()
    fleet.report(hours=24, limit=2 * GIB, replica="old")
    fleet.run(killed=True)
    fleet.run(killed=True)
    assert fleet.heard == [["firing oom_kill_after_cut"]]
    text = fleet.receiver.accepted[0]["data"]["alerts"][0]["text"]
    assert text.startswith("api OOMKilled at ")
    assert "cut from 2 GiB to 1 GiB" in text


def deploy_daily(fleet, levels):
    history = deployed(levels)
    for quarter in range(12, 4 * len(levels) + 1):
        fleet.clock.now = day(quarter / 4)
        workload = analyzed(fleet.organization, history.between(0, fleet.clock.now - 1))
        Source.of(fleet.organization).update(created_at=to_datetime(day(0)))
        fleet.wait(5 * MINUTE)
    return workload


@pytest.fixture
def marked_at(fleet, monkeypatch):
    """Annotations are dated by the test's clock, plus this many seconds."""
    late = [0]
    field = Annotation._meta.get_field("created_at")
    monkeypatch.setattr(field, "pre_save", lambda *_, **__: to_datetime(fleet.clock.now + late[0]))
    return late


def test_a_regression_is_told_and_is_resolved_by_a_rollback(fleet, marked_at):
    fleet.channel(), fleet.channel(severity="urgent"), fleet.pager(), fleet.pager(severity="all")
    deploy_daily(fleet, [400] * 4 + [600] + [400] * 2)
    assert fleet.heard == [["firing regression"], ["resolved regression"]]
    assert fleet.paged == ["warning regression", "resolve regression"]


def test_a_regression_of_a_change_that_was_marked_long_after_is_history(fleet, marked_at):
    fleet.channel()
    marked_at[0] = 2 * DAY
    workload = deploy_daily(fleet, [400] * 4 + [600])
    assert workload.comparisons.filter(verdict="regressed").exists()
    assert fleet.heard == []


def test_an_old_verdict_that_is_only_corrected_is_history(fleet, marked_at):
    workload = deploy_daily(fleet, [400] * 4 + [600])
    as_released(comparison_at(workload, day(4)), verdict="no_change", decided_at=day(4))
    Alert.unscoped.all().delete()
    fleet.channel()
    refreshed(workload)
    fleet.wait(5 * MINUTE)
    assert (comparison_at(workload, day(4)).verdict, fleet.heard) == ("regressed", [])


def test_the_alert_of_a_workload_that_is_gone_is_resolved_and_later_forgotten(fleet):
    fleet.channel()
    fleet.run(killed=True)
    Workload.of(fleet.organization).update(retired=True)
    expire_alerts(fleet.organization)
    fleet.wait(5 * MINUTE)
    assert fleet.heard == [KILLS, KILLS_OVER]
    fleet.wait(KEPT_SECONDS + 1)
    expire_alerts(fleet.organization)
    assert not Alert.unscoped.exists()
    assert not Message.unscoped.exists()


@pytest.mark.parametrize(
    "step", ["advise_workload", "store_totals", "WorkloadJudge.judge_changes", "store_predictions"]
)
def test_a_kill_is_told_though_a_later_step_fails(fleet, monkeypatch, step):
    fleet.channel()
    fleet.run()
    monkeypatch.setattr(f"lowtide.pipeline.refresh.{step}", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fleet.run(killed=True)
    fleet.wait(5 * MINUTE)
    assert fleet.heard == [KILLS]


def test_a_refresh_that_keeps_failing_tells_of_a_kill_before_it_goes_on(fleet, monkeypatch):
    fleet.channel()
    fleet.run()
    fleet.clock.now += HOUR
    workload, opened = write(fleet.organization, fleet.history(killed=True)), []
    Job.of(fleet.organization).filter(kind="detect").update(failures=2)
    alerts = Alert.of(fleet.organization).values_list("key", flat=True)
    monkeypatch.setattr("lowtide.pipeline.refresh.store_totals", lambda *_: opened.extend(alerts))
    refreshed(workload)
    fleet.wait(5 * MINUTE)
    assert (opened, fleet.heard) == (["kills"], [KILLS])
