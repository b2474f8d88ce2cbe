import time

import pytest

from lowtide.sources.azure import clients, metrics
from lowtide.sources.azure.collector import AzureCollector
from lowtide.sources.azure.options import AzureOptions
from lowtide.sources.base import Access
from lowtide.sources.http import guarded_client
from lowtide.types import EventKind, Metric, Platform, Profile, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.sources.azure.polling import END, LOOPBACK, START, Poll, minutes, running, steady
from tests.support.azure import Azure
from tests.support.azure_apps import JEMALLOC, SUBSCRIPTION, add_rollout, container
from tests.support.scripted import in_parts

OTHER = "55555555-5555-5555-5555-555555555555"


def memory(history):
    return history.levels(Metric.WORKING_SET)


def samples(history):
    return {
        (one.replica, one.metric, one.stat, at, value)
        for one in history.series
        for at, value in zip(one.times.tolist(), one.values.tolist(), strict=True)
    }


def test_a_rollout_comes_with_its_releases_limits_and_kills(azure):
    add_rollout(azure, END, hours=2)
    history = Poll(azure, END - 4 * HOUR).only
    assert history.key == WorkloadKey("shop-prod", "", "ContainerApp", "checkout")
    assert [(one.key, one.at, one.settings) for one in history.releases] == [
        ("checkout--0000000", END - 4 * HOUR, {}),
        ("checkout--0000001", END - 2 * HOUR, {"LD_PRELOAD": JEMALLOC}),
    ]
    assert [event.kind for event in sorted(history.events)] == [EventKind.OOM_KILL, EventKind.KILL]
    assert [(span.limit_bytes, span.cpu_millicores) for span in history.spans] == [(GIB, 500)] * 4
    assert history.profile == Profile(
        Platform.CONSUMPTION,
        "payments",
        "production",
        0,
        0,
        (),
        subscription=SUBSCRIPTION,
        consumption_only=True,
        blind_spots=(),
    )
    assert "never-stored" not in repr(history)


def test_overlapping_windows_agree(azure):
    add_rollout(azure, END, hours=2)
    start, cut = END - 4 * HOUR, END - 3 * HOUR + 1  # Between the two log rows of one kill.
    whole = Poll(azure, start).only
    first, second = Poll(azure, start, cut).only, Poll(azure, cut).only
    assert samples(first) | samples(second) == samples(whole)
    assert sorted(first.events + second.events) == sorted(whole.events)


def test_cpu_traffic_and_latency_come_in_lowtides_units(azure):
    running(azure, requests=minutes([120]))
    history = Poll(azure).only
    (cpu,) = history.levels(Metric.CPU).values()
    assert cpu.values[0] == 250_000
    assert history.levels(Metric.REQUESTS)[""].values[:2].tolist() == [2000, 0]
    assert history.levels(Metric.LATENCY)[""].values.tolist() == [42_500]


def test_a_spike_inside_a_minute_is_the_peak(azure):
    replica = running(azure).replicas[0]
    replica.memory[START] = (320 * MIB, 900 * MIB)
    history = Poll(azure).only
    assert history.peaks(Metric.WORKING_SET)[replica.name].values.max() == 900 * MIB
    assert memory(history)[replica.name].values.max() == 320 * MIB


def test_empty_minutes_and_unfilled_zeros_stay_gaps(azure):
    app = running(azure, replicas=0, requests=minutes([60]))
    app.run(minutes([300 * MIB, None, 310 * MIB, 0, 0]))
    series = Poll(azure).only.series
    assert {at for one in series for at in one.times.tolist()} == {START, START + 2 * MINUTE}


def test_a_replica_is_judged_against_the_sum_of_its_containers(azure):
    running(
        azure, "web", container("otel", "0.5Gi", 0.25, "otel:1"), container("web", "1.5Gi", 0.75)
    )
    history = Poll(azure).only
    assert [(span.limit_bytes, span.cpu_millicores) for span in history.spans] == [(2 * GIB, 1000)]
    assert history.profile.containers == ("otel", "web")
    assert history.releases[0].image == "shop/web:1"


def test_each_replica_has_the_limit_of_its_own_revision(azure):
    app = running(azure)
    app.deploy(START - HOUR, container(memory="2.0Gi", MALLOC_CONF={"secretRef": "conf"}))
    app.run(steady())
    app.run(steady()).revision = "web--purged"
    history = Poll(azure).only
    assert [span.limit_bytes for span in sorted(history.spans)] == [GIB, 2 * GIB, None]
    assert history.releases[1].settings == {"MALLOC_CONF": "(not read)"}


def test_dedicated_plans_and_memory_scale_rules_reach_the_profile(azure):
    rules = [
        {"custom": {"type": kind, "metadata": {"type": target, "value": value}}}
        for kind, target, value in [
            ("cpu", "Utilization", "50"),
            ("memory", "Utilization", "70"),
            ("memory", "Utilization", "lots"),
            ("memory", "AverageValue", "512Mi"),
        ]
    ]
    running(azure, workload_profile="D4", scale_rules=[{"http": {}}, *rules], tags={"Run by": "a"})
    profile = Poll(azure, team_tags="team, run by").only.profile
    assert profile == Profile(
        Platform.DEDICATED,
        "a",
        None,
        70,
        512 * MIB,
        (),
        subscription=SUBSCRIPTION,
        consumption_only=False,
        blind_spots=(),
    )


@pytest.mark.parametrize("batch_allowed", [True, False])
def test_all_26_replicas_come_not_the_top_ten(azure, batch_allowed):
    azure.batch_allowed = batch_allowed
    running(azure, replicas=26)
    assert len(memory(Poll(azure).only)) == 26


def test_a_full_answer_narrows_the_window(azure, monkeypatch):
    monkeypatch.setattr(metrics, "TOP", 10)
    app = running(azure, replicas=0)
    for index in range(26):
        app.run(minutes([MIB, MIB], START + index * MINUTE))
    poll = Poll(azure)
    assert [len(one.times) for one in memory(poll.only).values()] == [2] * 26
    assert not poll.warnings


def test_replicas_that_no_window_can_part_are_reported_missing(azure, monkeypatch):
    monkeypatch.setattr(metrics, "TOP", 2)
    running(azure, replicas=3)
    assert "the rest are missing" in Poll(azure, END).warnings[0]


def test_a_reply_over_the_size_limit_is_asked_for_in_parts(azure, monkeypatch):
    running(azure, replicas=3)
    whole = samples(Poll(azure).only)
    monkeypatch.setattr(
        clients,
        "guarded_client",
        lambda *args, **more: guarded_client(*args, **more, max_bytes=9000),
    )
    assert samples(Poll(azure).only) == whole
    assert azure.calls["batch"] > 3


def test_apps_are_batched_by_subscription_and_region_with_few_other_reads(azure):
    for index in range(120):
        running(azure, f"app{index}")
    running(azure, "far", location="westeurope")
    running(azure, "elsewhere", subscription=OTHER)
    polls = [Poll(azure, END - MINUTE, END + turn * MINUTE) for turn in range(3)]
    assert [len(poll.histories) for poll in polls] == [122] * 3
    assert {span.limit_bytes for one in polls[0].histories for span in one.spans} == {GIB}
    assert (azure.calls["batch"], azure.calls["metrics"]) == (3 * 5, 0)
    # Unchanged apps take turns to have their revisions read.
    assert azure.calls["revisions"] == 122
    assert len({one.key for poll in polls for one in poll.histories if one.releases}) == 122


def test_a_deploy_is_seen_in_the_next_poll_even_before_it_runs(azure, monkeypatch):
    monkeypatch.setattr("lowtide.sources.azure.collector.REFRESHED_APPS", 1)
    for name in ("cart", "web"):
        running(azure, name).deploy(END - MINUTE)
    assert [len(history.releases) for history in Poll(azure).histories] == [2, 2]


def test_without_the_subscription_role_apps_are_read_one_by_one(azure):
    running(azure, requests=minutes([120]))
    batched = samples(Poll(azure).only)
    azure.batch_allowed = False
    poll = Poll(azure)
    assert samples(poll.only) == batched
    assert "Monitoring Reader on the whole subscription" in poll.warnings[0]


def test_only_the_named_groups_are_read_in_whichever_subscription_has_them(azure):
    running(azure)
    running(azure, "other", group="lab", subscription=OTHER)
    poll = Poll(azure, resource_groups="SHOP-prod")
    assert (poll.only.key.name, poll.warnings) == ("web", [])
    assert "shop-prd" in Poll(azure, resource_groups="shop-prd, lab").warnings[0]


def test_a_namesake_in_another_subscription_leaves_the_older_apps_key_alone(azure):
    running(azure, subscription=OTHER)
    newer = azure.add("web")
    newer.deploy(START)
    azure.log_end(START, newer.run(steady()))
    found = {one.key.namespace: len(one.events) for one in Poll(azure).histories}
    assert found == {"": 0, SUBSCRIPTION: 1}


def test_a_subscription_without_the_role_says_which_role(azure):
    error = Poll(azure, subscriptions=OTHER).error
    assert (OTHER in str(error), "Monitoring Reader" in str(error)) == (True, True)
    assert not error.retry


def test_backfill_stops_where_azure_does(azure):
    oldest = int(time.time()) // MINUTE * MINUTE - 93 * DAY
    app = azure.add("web")
    app.deploy(oldest - DAY)
    app.run({oldest + HOUR: MIB})
    assert len(memory(Poll(azure, oldest - HOUR, oldest + 2 * HOUR).only)) == 1
    too_old = Poll(azure, oldest - DAY, oldest - HOUR)
    assert (too_old.histories, too_old.error) == ([], None)


@pytest.mark.parametrize("route", ["token", "apps", "revisions", "batch", "logs"])
def test_a_short_throttle_is_waited_out(azure, route, monkeypatch):
    slept = []
    monkeypatch.setattr("lowtide.sources.azure.transport.time.sleep", slept.append)
    running(azure)
    azure.faults[route] = [(429, {}, {"Retry-After": "7"})]
    assert Poll(azure).only.series
    assert slept == [7]


@pytest.mark.parametrize(("status", "wait"), [(429, 600), (429, None), (529, None), (503, 60)])
def test_a_long_throttle_ends_the_poll_and_keeps_what_came(azure, status, wait):
    for index in range(6):
        running(azure, f"app{index}", location=f"region{index}")
    azure.faults["batch"] = [(status, {}, {"Retry-After": wait} if wait else {})]
    poll = Poll(azure)
    assert (poll.error.retry, poll.error.retry_after) == (True, wait)
    assert (len(poll.histories), azure.calls["batch"]) == (3, 4)


@pytest.mark.parametrize("route", ["openid", "token", "apps", "revisions", "batch", "logs"])
@pytest.mark.parametrize(
    "fault", [(502, b"<html>", {"Content-Type": "text/html"}), (200, b'{"val', {}), (200, [], {})]
)
def test_a_broken_reply_asks_for_the_window_again(azure, route, fault):
    running(azure)
    azure.faults[route] = [fault] * 3
    assert Poll(azure).error.retry


def test_an_app_left_out_of_a_batch_reply_is_not_taken_for_idle(azure):
    running(azure)
    azure.faults["batch"] = [(200, {"values": []}, {})]
    assert Poll(azure).error.retry


def test_a_failed_metric_inside_a_200_is_not_taken_for_no_data(azure):
    running(azure, requests=minutes([1]))
    azure.failed_metrics = {"ResponseTime": "InvalidSamplingType"}
    poll = Poll(azure)
    assert memory(poll.only)
    assert "ResponseTime" in poll.warnings[0]
    azure.failed_metrics = {"WorkingSetBytes": "ServerBusy"}
    assert "WorkingSetBytes for web (ServerBusy)" in str(Poll(azure).error)


def test_a_next_link_to_another_server_gets_no_token(azure):
    for index in range(101):
        running(azure, f"app{index}")
    with Azure() as other:
        azure.next_link_origin = other.url
        assert "not the management URL" in str(Poll(azure).error)
        assert not other.calls


def test_a_tenant_cannot_reach_a_private_address_even_for_a_token(azure):
    assert "private address" in str(Poll(azure, access=Access()).error)
    assert not azure.calls


def test_a_poll_in_parts_gives_the_same_for_no_more_reads(azure):
    add_rollout(azure, END, hours=2)
    running(azure, "checkout", subscription=OTHER)
    whole, calls = Poll(azure).histories, azure.calls.copy()
    azure.calls.clear()
    collector = AzureCollector("azure", AzureOptions(**azure.options()), LOOPBACK)
    parts = [one for batch in in_parts(collector, START, END, 2) for one in batch.histories]
    assert len({one.key for one in parts}) == 2
    assert repr(parts) == repr(whole)
    assert all(azure.calls[name] == calls[name] for name in ("batch", "revisions"))
