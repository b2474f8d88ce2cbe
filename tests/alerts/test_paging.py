"""What a pager is sent and when, against a stand-in for PagerDuty."""

import pytest

from lowtide.accounts.models import Organization
from lowtide.alerts.batching import send_test
from lowtide.alerts.channels import channels_of, delete_channel
from lowtide.alerts.lifecycle import expire_alerts
from lowtide.alerts.models import Channel, Message
from lowtide.findings.models import Finding
from lowtide.ingest.collectors import delete_source
from lowtide.pipeline.deletion import delete_workloads
from lowtide.types import Profile
from lowtide.units import DAY, HOUR, MINUTE, WEEK
from tests.support.alerts import ROUTING_KEY, receiving
from tests.support.stored import analyzed

PAGED, OVER = "critical kills", "resolve kills"
DOWN = [(503, {}, "")] * 50


def killed(fleet, name="api", **history):
    workload = fleet.report(name, killed=True, **history)
    fleet.wait(0)
    return workload


def test_each_kill_pages_at_once_and_is_resolved_under_its_own_key(fleet, receiver):
    fleet.pager()
    killed(fleet, profile=Profile(team="shop"))
    killed(fleet, "🐘" * 250)
    assert fleet.paged == [PAGED, PAGED]
    first = receiver.accepted[0]
    assert (first["routing_key"], first["payload"]["source"]) == (ROUTING_KEY, "prod/shop/api")
    assert first["payload"]["summary"].startswith("OOMKilled: api (prod / shop). api OOMKilled at")
    fleet.run(49)
    assert fleet.paged == [PAGED, PAGED]
    fleet.wait(HOUR)
    assert fleet.paged[2:] == [OVER]
    keys = [event["dedup_key"] for event in receiver.accepted]
    assert keys[2] == keys[0] != keys[1]
    assert ROUTING_KEY not in repr([*Message.unscoped.values(), *Channel.unscoped.values()])


def test_a_kill_after_a_quiet_half_day_triggers_the_same_incident_again(fleet, receiver):
    fleet.pager()
    for hours in (1, 1, 13):
        fleet.run(hours, killed=True)
    assert fleet.paged == [PAGED, PAGED]
    assert len({event["dedup_key"] for event in receiver.accepted}) == 1


def test_a_new_pager_gets_what_is_firing_but_no_history(fleet):
    analyzed(fleet.organization, fleet.leak())
    fleet.report("stopped", hours=5, ago=5 * HOUR, killed=True)
    fleet.report("calm", ago=5 * HOUR, killed=True)
    fleet.report("calm", hours=5)
    fleet.pager()
    fleet.wait(0)
    assert fleet.paged == ["critical leak"]


def test_a_warning_goes_to_those_who_asked_and_pages_once_it_is_urgent(fleet):
    channels = {name: fleet.channel(severity=name) for name in ("urgent", "warning", "all")}
    channels |= {"as before": fleet.channel(), "pager": fleet.pager()}

    def sent():
        return {
            name: [
                f"{item['severity']} {item['status']}"
                for message in channel.messages.order_by("pk")
                for item in message.items
                if item["kind"] == "at_cap"
            ]
            for name, channel in channels.items()
            if channel.messages.exists()
        }

    fleet.run(6)
    fleet.run(6, mib=990)
    warning, urgent = ["warning firing"], ["urgent firing"]
    assert sent() == {"warning": warning, "all": warning}
    fleet.run(mib=990, killed=True)
    assert sent() == {
        "warning": warning,
        "all": warning + urgent,
        **dict.fromkeys(("urgent", "as before", "pager"), urgent),
    }


def test_a_leak_that_is_no_longer_urgent_stops_paging_and_is_a_warning_again(fleet):
    fleet.pager(severity="all")
    history = fleet.leak()
    analyzed(fleet.organization, history)
    fleet.wait(0)
    fleet.run(0.5, mib=900, limit=2**34)
    assert fleet.paged == ["critical leak"]
    fleet.wait(HOUR)
    assert fleet.paged[1:] == ["resolve leak", "warning leak"]


@pytest.mark.parametrize("response", ["snoozed", "expected"])
def test_a_muted_finding_stops_paging_until_it_is_cleared(fleet, response):
    fleet.pager()
    killed(fleet)
    findings = Finding.of(fleet.organization)
    findings.update(response=response, snoozed_until=fleet.clock.now + DAY)
    fleet.wait(MINUTE)
    assert fleet.paged == [PAGED, OVER]
    findings.update(response="")
    fleet.wait(MINUTE)
    assert fleet.paged == [PAGED, OVER, PAGED]


def test_a_burst_that_is_throttled_and_partly_refused_loses_nothing_else(fleet, receiver):
    for name in "abcd":
        fleet.report(name, killed=True)
    receiver.replies += [(202, {}, ""), (400, {}, ""), (429, {}, ""), (500, {}, "")]
    fleet.pager()
    for _ in range(4):
        fleet.wait(MINUTE)
    assert [event["payload"]["component"] for event in receiver.accepted] == ["a", "c", "d"]
    assert len(receiver.requests) == 6


def test_deleting_a_workload_resolves_its_alerts_on_every_channel(fleet, receiver):
    fleet.channel(), fleet.pager()
    delete_workloads(fleet.organization.pk, [fleet.run(killed=True).pk])
    fleet.wait(5 * MINUTE)
    assert (fleet.heard, fleet.paged) == ([["firing kills"], ["resolved kills"]], [PAGED, OVER])
    ends = [one.items[0]["text"] for one in Message.unscoped.filter(title__startswith="Resolved.")]
    assert ends == ["The workload was deleted."] * 2


def test_a_page_ends_when_its_source_is_deleted_and_not_when_it_is_down(fleet):
    fleet.pager()
    (source,) = killed(fleet).live_sources()
    fleet.wait(DAY)
    expire_alerts(fleet.organization)
    fleet.wait(MINUTE)
    assert fleet.paged == [PAGED]
    delete_source(source)
    expire_alerts(fleet.organization)
    fleet.wait(MINUTE)
    assert fleet.paged == [PAGED, OVER]


def test_after_a_long_outage_ends_and_live_pages_arrive_and_stale_pages_do_not(fleet, receiver):
    fleet.pager()
    early = killed(fleet, "early")
    receiver.replies += DOWN
    brief, _ = killed(fleet, "brief"), killed(fleet, "still")
    delete_workloads(fleet.organization.pk, [early.pk, brief.pk])
    fleet.wait(MINUTE)
    receiver.replies.clear()
    fleet.wait(2 * DAY)
    assert fleet.paged == [PAGED, PAGED, OVER, "resolve None"]
    assert receiver.accepted[1]["payload"]["component"] == "still"


def test_chat_hears_an_end_after_a_long_outage(fleet, receiver):
    fleet.channel()
    delete_workloads(fleet.organization.pk, [fleet.run(killed=True).pk])
    receiver.replies.append(DOWN[0])
    fleet.wait(5 * MINUTE)
    fleet.wait(2 * DAY)
    assert fleet.heard == [["firing kills"], ["resolved kills"]]


@pytest.mark.parametrize(("outage", "ends"), [(DAY, [OVER]), (WEEK, [])])
def test_a_deleted_pager_resolves_what_it_fired_and_then_is_gone(fleet, receiver, outage, ends):
    pager = fleet.pager()
    killed(fleet)
    receiver.replies.append(DOWN[0])
    delete_channel(pager)
    assert not channels_of(fleet.organization).exists()
    killed(fleet, "later")
    fleet.wait(outage)
    assert fleet.paged == [PAGED, *ends]
    assert not Channel.unscoped.exists()


def delete_acme(owner):
    page = owner.post("/o/acme/settings/organization/delete", {"confirm": "acme"}, follow=True)
    assert not Organization.objects.filter(slug="acme").exists()
    return page.text


@pytest.mark.parametrize("channel_just_deleted", [False, True])
def test_deleting_an_organization_resolves_its_pages(fleet, owner, channel_just_deleted):
    pager = fleet.pager()
    killed(fleet), killed(fleet, "web")
    if channel_just_deleted:
        delete_channel(pager)
    assert "could not be resolved" not in delete_acme(owner)
    assert fleet.paged == [PAGED, PAGED, OVER, OVER]


def test_a_dead_pager_holds_up_neither_the_deletion_nor_another_pager(fleet, owner):
    with receiving() as dead:
        fleet.pager(name="Old account", address=dead.origin), fleet.pager()
        killed(fleet), killed(fleet, "web")
        dead.replies += DOWN
        assert "2 pages could not be resolved through “Old account”" in delete_acme(owner)
        assert len(dead.requests) == 3
    assert fleet.paged == [PAGED, PAGED, OVER, OVER]


def test_a_new_routing_key_moves_the_incident_and_a_new_name_does_not(fleet, receiver):
    pager = fleet.pager()
    killed(fleet)
    fleet.pager(instance=pager, name="Renamed", routing_key="")
    fleet.wait(0)
    assert fleet.paged == [PAGED]
    fleet.pager(instance=pager, routing_key="f" * 32)
    fleet.wait(0)
    assert sorted((one["routing_key"], one["event_action"]) for one in receiver.accepted[1:]) == [
        (ROUTING_KEY, "resolve"),
        ("f" * 32, "trigger"),
    ]


def test_a_page_follows_its_workload_to_another_team(fleet):
    shop, pay = fleet.pager(team="shop"), fleet.pager(team="pay")
    for team in ("shop", "pay"):
        fleet.run(killed=True, profile=Profile(team=team))
    statuses = [[x.items[0]["status"] for x in one.messages.order_by("pk")] for one in (shop, pay)]
    assert statuses == [["firing", "resolved"], ["firing"]]


def test_a_test_leaves_no_incident_open_though_its_end_fails_at_first(fleet, receiver):
    receiver.replies += [(202, {}, ""), DOWN[0]]
    send_test(fleet.pager())
    fleet.wait(0)
    fleet.wait(MINUTE)
    assert fleet.paged == ["info test", "resolve test"]
