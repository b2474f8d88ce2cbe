"""Against a real Alertmanager."""

import time

import pytest

from lowtide.alerts.batching import send_test
from lowtide.alerts.channels import delete_channel
from lowtide.alerts.models import Channel, Message
from lowtide.findings.models import Finding
from lowtide.types import Profile
from lowtide.units import DAY, HOUR, MINUTE, parse_time
from tests.support.alertmanager import alertmanager
from tests.support.programs import free_port, wait_for


@pytest.fixture
def server():
    with alertmanager("/prefix") as running:
        yield running


def firing(server):
    return sorted(
        (one["labels"]["alertname"], one["labels"]["severity"]) for one in server.alerts()
    )


def minutes_left(alert):
    return round((parse_time(alert["endsAt"]) - time.time()) / MINUTE / 5) * 5


def test_an_alert_outlives_a_restart_and_ends_with_the_labels_that_it_began_with(fleet, server):
    fleet.pager("alertmanager", address=server.url)
    workload = fleet.run(killed=True, profile=Profile(team="shop", environment="production"))
    (alert,) = server.alerts()
    assert alert["labels"] == {
        "alertname": "LowtideKills",
        "severity": "critical",
        "kind": "kills",
        "organization": "acme",
        "workload": "api",
        "workload_id": str(workload.pk),
        "container": "api",
        "namespace": "shop",
        "cluster": "prod",
        "team": "shop",
        "environment": "production",
    }
    assert alert["annotations"]["summary"] == "OOMKilled: api (prod / shop)"
    assert "/o/acme/workloads/" in alert["generatorURL"]
    assert minutes_left(alert) == 30  # All that it lasts without Lowtide.

    server.stop()
    fleet.wait(MINUTE)
    assert "Could not connect" in Channel.unscoped.get().last_error
    server.start()
    assert server.alerts() == []
    fleet.run(30, profile=Profile(team="pay"))
    assert [one["labels"] for one in server.alerts()] == [alert["labels"]]
    assert (Message.unscoped.count(), Channel.unscoped.get().last_error) == (1, "")

    fleet.run(19)
    fleet.wait(HOUR)
    assert server.alerts() == []
    ends = wait_for(lambda: [one for one in server.notified() if one["status"] == "resolved"])
    assert [one["labels"] for one in ends] == [alert["labels"]]


def test_a_warning_gives_way_to_critical_and_a_snooze_or_deletion_ends_it(fleet, server):
    pager = fleet.pager("alertmanager", address=server.url, severity="all")
    fleet.run(6, mib=990)
    assert firing(server) == [("LowtideAtCap", "warning")]
    fleet.run(mib=990, killed=True)
    urgent = [("LowtideAtCap", "critical"), ("LowtideKills", "critical")]
    assert firing(server) == urgent
    Finding.unscoped.update(response="snoozed", snoozed_until=fleet.clock.now + DAY)
    fleet.wait(MINUTE)
    assert firing(server) == []
    Finding.unscoped.update(response="")
    for _ in range(2):  # The end is still being repeated, but not over the new start.
        fleet.wait(MINUTE)
        assert firing(server) == urgent
    delete_channel(pager)
    fleet.wait(0)
    assert firing(server) == []


def test_each_member_of_a_set_gets_a_test_and_one_that_is_down_is_named(
    fleet, server, receiver, viewer
):
    down = f"http://127.0.0.1:{free_port()}"
    members = [down, f"{server.url}/#/alerts", f"{receiver.origin}/api/v2/alerts"]
    send_test(fleet.pager("alertmanager", address=members))
    fleet.wait(0)
    (alert,) = server.alerts()
    assert (alert["labels"]["alertname"], minutes_left(alert)) == ("LowtideTest", 5)
    fleet.wait(MINUTE)
    assert (len(receiver.accepted), Message.unscoped.get().outcome) == (1, "sent")
    assert f"Failing</span> {down}: Could not" in viewer.get("/o/acme/settings/alerts/").text


@pytest.mark.parametrize(
    ("fields", "header"),
    [({"token": "Bearer t0k"}, "Bearer t0k"), ({"username": "a", "password": "b"}, "Basic YTpi")],
)
def test_it_signs_in_and_names_its_tenant(fleet, receiver, fields, header):
    send_test(fleet.pager("alertmanager", tenant="shop", **fields))
    fleet.wait(0)
    ((headers, _),) = receiver.requests
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == (header, "shop")


def test_deleting_one_of_two_channels_to_it_ends_nothing_that_the_other_fires(fleet, server):
    first, second = (fleet.pager("alertmanager", address=server.url) for _ in range(2))
    fleet.report(killed=True)
    fleet.wait(0)
    for channel, left in ((first, 1), (second, 0)):
        delete_channel(channel)
        fleet.wait(0)
        assert len(server.alerts()) == left


def test_deleting_the_organization_ends_what_its_channels_fire(fleet, server, owner):
    for _ in range(2):
        fleet.pager("alertmanager", address=server.url)
    fleet.report(killed=True)
    fleet.wait(0)
    assert len(server.alerts()) == 1
    owner.post("/o/acme/settings/organization/delete", {"confirm": "acme"})
    assert server.alerts() == []
