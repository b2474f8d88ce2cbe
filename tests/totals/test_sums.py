"""What the fleet's series says of known memory, asked as a script would."""

from dataclasses import replace

import numpy as np
import pytest
from django.db.models import F

from lowtide.fleet.models import SourceKind, Workload
from lowtide.jobs.models import Job
from lowtide.store.models import Chunk, Rollup
from lowtide.store.retention import expire
from lowtide.totals.models import Block, Latest
from lowtide.totals.updates import expire_totals
from lowtide.types import History, Metric, Profile, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, LAST_TIME, MIB, MINUTE, iso
from tests.support.api import Script
from tests.support.stored import MONDAY, series, write
from tests.support.totals import pods, store, totalled


@pytest.fixture
def ask(organization):
    """One list of one group, in MiB."""
    script = Script(organization)

    def ask(field="used", group="", **query):
        groups = {one["name"]: one for one in script.get("fleet/series", **query)["groups"]}
        sizes = groups[group][f"{field}_bytes"]
        return [size and round(size / MIB, 2) for size in sizes]

    ask.script = script
    return ask


def test_replicas_scraped_seconds_apart_add_up_from_edge_to_edge(organization, ask):
    start, end = MONDAY + 9 * MINUTE + 10, MONDAY + 3 * HOUR + 30
    totalled(organization, pods(*((start + lag, end + lag, 100) for lag in (0, 17, 41))))
    totalled(organization, pods((start + 55, end - 50, 50), name="web"))
    assert ask() == [350] * 18
    assert ask("requested") == [4 * 512] * 18


def test_a_rolling_deploy_counts_both_pods_only_while_both_ran(organization, ask):
    switch = MONDAY + 2 * DAY
    totalled(organization, pods((MONDAY, switch + 6 * MINUTE, 100), (switch, switch + DAY, 100)))
    assert ask() == [100] * 48 + [110] + [100] * 23


def test_a_deploy_at_the_last_sample_is_not_carried_on_twice(organization):
    end = MONDAY + DAY
    history = pods((MONDAY, end, 100), (end, end + HOUR, 120), every=HOUR)
    assert totalled(organization, history).latest_totals.used == 120 * MIB


def test_a_short_job_counts_for_the_minutes_that_it_ran(organization, ask):
    runs = [(at, at + 15 * MINUTE, 800) for at in range(MONDAY, MONDAY + 3 * DAY, 6 * HOUR)]
    totalled(organization, pods(*runs, kind="CronJob", name="export", team="data"))
    totalled(organization, pods((MONDAY, MONDAY + 3 * DAY, 100)))
    assert ask(group="data") == [200, None, None, None, None, None] * 12
    assert set(ask("unseen", "data")) == {None}


def test_missed_scrapes_and_readings_of_zero_leave_no_dip(organization, ask):
    history = pods((MONDAY, MONDAY + 2 * HOUR, 100), (MONDAY, MONDAY + 2 * HOUR, 200))
    first, second = history.series
    kept = np.r_[:30, 38:119]
    history.series[0] = replace(first, times=first.times[kept], values=first.values[kept])
    second.values[70:73] = 0
    totalled(organization, history)
    assert ask() == [300] * 12


@pytest.mark.parametrize("every", [HOUR, DAY])
def test_sparse_samples_hold_until_the_next(organization, ask, every):
    times = (MONDAY + 20 * MINUTE, MONDAY + 7 * DAY)
    totalled(organization, pods((*times, 100), (*times, 200), every=every))
    totalled(organization, pods((*times, 50), name="web", every=10 * MINUTE))
    assert ask() == [350] * 168


def test_the_last_of_sparse_samples_holds_as_long_as_the_others(organization, ask):
    totalled(organization, pods((MONDAY, MONDAY + 3 * DAY, 100), every=HOUR))
    totalled(organization, pods((MONDAY + 1800, MONDAY + DAY, 20), every=HOUR, name="gone"))
    assert ask() == [120] * 24 + [110] + [100] * 47


def test_one_wrong_clock_does_not_end_the_others(organization, ask):
    for name in ("api", "web"):
        totalled(organization, pods((MONDAY, MONDAY + HOUR, 100), name=name))
    totalled(organization, pods((LAST_TIME - DAY, LAST_TIME - HOUR, 1), name="odd"), name="odd")
    assert ask() == [200] * 6


def test_an_hourly_past_and_a_present_by_the_minute_are_one_line(organization, ask):
    times = [*range(MONDAY, MONDAY + 2 * DAY, HOUR), *range(MONDAY + 2 * DAY, MONDAY + 3 * DAY, 60)]
    totalled(organization, replace(pods(), series=[series("api-0", times, 100 * MIB)]))
    assert ask() == [100] * 72


def test_any_samples_give_their_mean_over_time(organization, ask):
    rng = np.random.default_rng(0)
    times = MONDAY + np.append(0, rng.integers(20, 200, 2400).cumsum())
    values = rng.integers(100, 900, len(times)) * MIB
    totalled(organization, replace(pods(), series=[series("api-0", times, values)]))
    seconds = np.repeat(values[:-1], np.diff(times))[: 72 * HOUR] / MIB
    assert ask()[:72] == pytest.approx(seconds.reshape(72, -1).mean(axis=1), abs=0.01)
    late = ask(start=MONDAY + 60 * HOUR, end=MONDAY + 72 * HOUR - 1)
    assert late == pytest.approx(seconds[60 * HOUR :].reshape(72, -1).mean(axis=1), abs=0.01)


def test_a_workload_that_awaits_its_refresh_makes_no_cliff_but_a_deleted_one_ends(
    organization, ask
):
    end = MONDAY + 3 * HOUR
    totalled(organization, pods((MONDAY, end, 100)))
    totalled(organization, pods((MONDAY, end - HOUR, 20), name="deleted"))
    totalled(organization, pods((MONDAY, end - 50 * MINUTE, 200), name="late"))
    write(organization, pods((end - 50 * MINUTE, end, 200), name="late"))
    assert ask() == [320] * 12 + [300] * 6


def test_an_outage_is_a_gap_and_says_what_it_hides(organization, ask):
    history = pods((MONDAY, MONDAY + 3 * DAY, 100), team="shop")
    (one,) = history.series
    kept = (one.times < MONDAY + 10.5 * HOUR) | (one.times >= MONDAY + 13.25 * HOUR)
    history.series = [replace(one, times=one.times[kept], values=one.values[kept])]
    totalled(organization, history)
    assert ask(group="shop") == [100] * 11 + [None] * 2 + [100] * 59
    assert ask("unseen", "shop") == [None] * 11 + [100] * 2 + [None] * 59
    assert ask("requested", "shop") == [512] * 72


def test_a_request_holds_through_an_outage_in_longer_intervals(organization, ask):
    gap = MONDAY + 5 * DAY + HOUR
    totalled(
        organization, pods((MONDAY, gap, 100), (gap + 8 * HOUR, MONDAY + 10 * DAY, 100), every=600)
    )
    assert ask("requested") == [512] * 60


def test_a_source_that_is_down_now_is_not_taken_for_a_saving(organization, ask):
    totalled(organization, pods((MONDAY, MONDAY + 3 * HOUR, 100)))
    totalled(organization, pods((MONDAY, MONDAY + HOUR, 200), name="far"), name="other")
    assert ask() == [300] * 6 + [100] * 12
    assert ask("unseen") == [None] * 6 + [200] * 12
    assert ask("requested") == [1024] * 18


def test_an_unknown_request_is_null_and_an_allocation_is_a_request(organization, ask):
    hour = (MONDAY, MONDAY + HOUR, 100)
    totalled(organization, pods(hour, request=None, team="unknown"))
    totalled(organization, pods(hour, request=0, name="none", team="mixed"))
    totalled(organization, pods(hour, name="set", team="mixed"))
    totalled(organization, pods(hour, request=None, kind="ContainerApp", name="app", team="azure"))
    assert ask("requested", "unknown") == [None] * 6
    assert ask("requested", "mixed") == [512] * 6
    assert ask("used_without_request", "mixed") == [100] * 6
    assert ask("requested", "azure") == [1024] * 6


def test_a_resize_counts_from_its_moment(organization, ask):
    history = pods((MONDAY, MONDAY + HOUR, 100))
    history.spans.append(Span("api-0", MONDAY + 25 * MINUTE, MONDAY + HOUR, GIB, 256 * MIB))
    history.spans[0] = history.spans[0]._replace(end=MONDAY + 24 * MINUTE)
    totalled(organization, history)
    assert ask("requested") == [512, 512, 384, 256, 256, 256]


def test_nothing_is_counted_twice(organization, ask):
    def machine(scope, kind, name, mib):
        history = pods((MONDAY, MONDAY + HOUR, mib))
        totalled(organization, replace(history, key=WorkloadKey(scope, "", kind, name)))

    history = pods((MONDAY, MONDAY + HOUR, 100))
    history.series += [replace(history.series[0], metric=x) for x in (Metric.RSS, Metric.CACHE)]
    totalled(organization, history)
    machine("prod", "Host", "node-1", 900)
    machine("rack", "Host", "db-1", 700)
    machine("db-1", "Process", "postgres", 300)
    machine("laptop", "Process", "worker", 30)
    assert ask() == [830] * 6


POD = "api-7d9f8b6c5d-x2x4z"


@pytest.mark.parametrize(
    ("container", "place", "processes", "total"),
    [
        (("Container", "shop-api-1@node:8080"), ("prod", ""), ["api:8000"], 100),
        (("Container", "shop-api-1@node:8080"), ("prod", ""), ["shop-api-1:8000/7"], 100),
        (("Container", "shop-api-1@node:8080"), ("prod", ""), ["node:8000"], 130),
        (("Container", "shop-api-1@node:8080"), ("rack", ""), ["api:8000"], 130),
        (("Deployment", POD), ("prod", "shop"), [POD], 100),
        (("Deployment", POD), ("agent", ""), [f"{POD}/7"], 100),
        (("Deployment", POD), ("agent", ""), [f"{POD}/7", "vm-1/7", "vm-2/7"], 190),
        (("StatefulSet", "api-0"), ("prod", "shop"), ["api-0"], 100),
        (("StatefulSet", "api-0"), ("prod", "search"), ["api-0"], 130),
        (("StatefulSet", "api-0"), ("rack", ""), ["api-0/7"], 130),
    ],
)
def test_a_process_in_a_counted_container_is_left_out(
    organization, ask, container, place, processes, total
):
    def collect(key, replicas, mib):
        times = range(MONDAY, MONDAY + HOUR, MINUTE)
        totalled(organization, History(key, [series(one, times, mib * MIB) for one in replicas]))

    kind, replica = container
    collect(WorkloadKey("prod", "shop", kind, "api"), [replica], 100)
    collect(WorkloadKey(*place, "Process", "gunicorn"), processes, 30)
    assert ask() == [total] * 6


def test_a_process_counts_again_once_its_container_is_no_longer_collected(organization, ask):
    totalled(organization, pods((MONDAY, MONDAY + HOUR, 100)))
    process = pods((MONDAY, MONDAY + DAY, 30))
    totalled(organization, replace(process, key=WorkloadKey("prod", "shop", "Process", "app")))
    assert ask()[-1] == 30


def test_the_past_follows_a_new_team_and_keeps_the_retired(organization, ask):
    gone = totalled(organization, pods((MONDAY, MONDAY + HOUR, 20), name="gone", team="shop"))
    Workload.of(organization).filter(pk=gone.pk).update(retired=True)
    totalled(organization, pods((MONDAY, MONDAY + HOUR, 100), team="shop"))
    totalled(organization, pods((MONDAY + HOUR, MONDAY + 2 * HOUR, 100), team="core"))
    assert ask(group="core") == [100] * 12
    assert ask(group="shop") == [20] * 6 + [None] * 6
    gone.delete()
    assert not Block.of(organization).filter(workload=gone.pk).exists()


def test_backfill_and_corrections_rewrite_the_past(organization, ask):
    totalled(organization, pods((MONDAY + 2 * DAY, MONDAY + 3 * DAY, 100)))
    totalled(organization, pods((MONDAY, MONDAY + 2 * DAY, 100)), backfill=True)
    totalled(organization, pods((MONDAY + DAY, MONDAY + 2 * DAY, 150)), backfill=True)
    assert ask() == [100] * 24 + [150] * 24 + [100] * 24


def test_a_refresh_with_nothing_new_writes_no_block(organization, django_assert_max_num_queries):
    workload = totalled(organization, pods((MONDAY, MONDAY + DAY, 100)))
    with django_assert_max_num_queries(30) as queries:
        store(workload)
    assert not [x for x in queries if "totals_block" in x["sql"] and "SELECT" not in x["sql"]]


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("expired_days", [2, 4])
def test_totals_outlive_raw_samples(organization, ask, upgraded, expired_days):
    switch, end = MONDAY + DAY + 90 * MINUTE, MONDAY + 4 * DAY
    workload = totalled(
        organization, pods((MONDAY + 30, switch, 100), (switch + 30, end - MINUTE, 200))
    )
    for rows in (Chunk.on(workload), Rollup.on(workload)):
        rows.update(written_day=F("day"))
    before = ask(), ask("requested")
    expire(workload, MONDAY + (35 + expired_days) * DAY, keep_raw=[], keep_charts=[])
    if upgraded:
        Block.of(organization).delete(), Latest.of(organization).delete()
    store(workload), store(workload)
    rel = 0.01 if upgraded else 0  # A rollup does not say at which second a sample was taken.
    assert ask() == pytest.approx(before[0], rel=rel)
    assert ask("requested") == pytest.approx(before[1], rel=rel)

    expire(workload, MONDAY + 401 * DAY, keep_raw=[], keep_charts=[])
    expire_totals(workload)
    assert ask.script.get("fleet/series")["times"][0] == iso(MONDAY + DAY)
    expire(workload, MONDAY + 405 * DAY, keep_raw=[], keep_charts=[])
    expire_totals(workload)
    assert not Block.of(organization).exists()
    assert ask.script.get("fleet/series")["groups"] == []


def test_an_upgrade_asks_for_the_totals_of_every_workload(organization):
    from importlib import import_module

    from django.apps import apps

    workload = totalled(organization, pods((MONDAY, MONDAY + HOUR, 1)), kind=SourceKind.FILE)
    import_module("lowtide.migrations.totals.0002_fill").refresh_all(apps, None)
    assert Job.of(organization).exclude(due_at=None).get().subject_id == workload.pk


def test_groups_filters_and_ranges(organization, other_organization, ask):
    days = (MONDAY, MONDAY + 100 * DAY)
    totalled(organization, pods((*days, 100), every=HOUR, team="shop"))
    web = pods((*days, 200), every=HOUR, name="web")
    web.key, web.profile = web.key._replace(scope="test"), Profile(environment="staging")
    totalled(organization, web)
    totalled(other_organization, pods((*days, 999), every=DAY))
    whole = ask.script.get("fleet/series", by="cluster")
    assert [group["name"] for group in whole["groups"]] == ["test", "prod"]
    assert (whole["step"], whole["times"][0]) == (4 * HOUR, iso(days[1] - 30 * DAY - 4 * HOUR))
    assert ask(group="shop", by="namespace", start=0) == [300] * 100
    assert set(ask(team="-", runtime="-")) == {200}
    assert set(ask(by="runtime", environment="staging")) == {200}
    assert ask.script.get("fleet/series", end=MONDAY - 1)["times"] == []
    assert ask.script.get("fleet/series", runtime="go")["groups"] == []
    assert "before the start" in ask.script.get("fleet/series", 422, start=2, end=1)
    assert "team" in ask.script.get("fleet/series", 422, by="colour")
