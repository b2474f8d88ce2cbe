import time

import pytest

from lowtide.api import samples
from lowtide.fleet.models import Source, Workload
from lowtide.store.reading import Window
from lowtide.units import DAY, GIB, HOUR, iso
from tests.support.api import batch
from tests.support.stored import MONDAY, flat, refreshed


def workload(times=(MONDAY,), values=(1,), name="api", **replica):
    series = [{"metric": "rss", "times": times, "values": values}]
    return {"name": name, "replicas": [{"name": "a", "series": series} | replica]}


def push(api, *workloads, status=200, **rest):
    return api.send("samples", {"workloads": workloads, **rest}, status)


def stored_values(api):
    return api.get("workloads/api/series")["series"][0]["values"]


def test_pushed_samples_are_analyzed_like_any_others(api, organization):
    (pk,) = api.send("samples", batch(flat(mib=1000)))["workloads"]
    assert refreshed(Workload.of(organization).get(pk=pk)).findings.get().kind == "at_cap"
    assert Source.of(organization).get().kind == "push"


def test_the_larger_wins_within_a_batch_and_the_later_between_batches(api):
    first = workload([MONDAY + 60, iso(MONDAY), MONDAY + 0.5], [5, 9, 2.0])
    receipt = push(api, first, workload([MONDAY + 60], [6]))
    assert (receipt["samples"], len(set(receipt["workloads"]))) == (2, 1)
    assert stored_values(api) == [9, 6]
    push(api, workload([MONDAY], [3]))
    assert stored_values(api) == [3, 6]


def test_a_push_can_say_the_node_and_how_a_process_ended(api, organization):
    exits = [
        {"at": MONDAY + 10, "reason": "OOMKilled", "exit_code": 137},
        {"at": MONDAY + HOUR, "exit_code": 1},
    ]
    for _ in range(2):
        push(api, workload(node="node-1", exits=exits))
    push(api, workload(exits=[{"at": 5}]), status=422)
    window = Window(Workload.of(organization).get())
    assert [(one.kind, one.exit_code) for one in window.events()] == [
        ("oom_kill", 137),
        ("crash", 1),
    ]
    assert [span.node for span in window.spans()] == ["node-1"]


def test_a_restart_within_a_batch_is_two_lives(api, organization):
    lives = [workload([at], started_at=at, limit_bytes=GIB) for at in (MONDAY, MONDAY + HOUR)]
    push(api, *lives)
    spans = Window(Workload.of(organization).get()).spans()
    assert [span.started_at for span in spans] == [MONDAY, MONDAY + HOUR]


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (workload([MONDAY, MONDAY + 1]), "2 times, 1 values"),
        (workload([MONDAY * 1000]), "is not a time"),
        (workload([True]), "is not a time"),
        (workload([int(time.time()) + DAY]), "in the future"),
        (workload([60]), "before the year 2000"),
        (workload(started_at=0), "before the year 2000"),
        (workload(started_at=MONDAY + HOUR), "after its first sample"),
        (workload(values=[-1]), "values.0"),
        (workload(values=[1e30]), "values.0"),
        (workload(values=[None]), "values.0"),
        (workload(name="a\0"), "workloads.1.name"),
        (workload(name="a" * 256), "workloads.1.name"),
        (workload(release="\0"), "release"),
        (workload(limit_bytes=False), "limit_bytes"),
        (workload(limit=GIB), "limit: There is no such field"),
    ],
)
def test_one_fault_stores_nothing_and_is_named(api, organization, bad, says):
    assert says in push(api, workload(name="good"), bad, status=422)
    assert not Workload.of(organization).exists()


def test_a_batch_has_a_size_limit(api):
    count = samples.MAX_SAMPLES
    assert push(api, workload([*range(MONDAY, MONDAY + count)], [GIB] * count))["samples"] == count
    push(api, workload([MONDAY] * (count + 1), [1] * (count + 1)), status=413)


def test_too_many_workloads_leave_not_even_a_source(api, organization, settings):
    settings.MAX_WORKLOADS = 0
    assert "LOWTIDE_MAX_WORKLOADS" in push(api, workload(), workload(name="b"), status=422)
    assert not Source.of(organization).exists()


def test_past_the_replica_limit_only_known_replicas_are_taken(api, organization, settings):
    settings.MAX_REPLICAS, start = 1, int(time.time()) - HOUR
    known = batch(flat(start=start, hours=0.5))
    api.send("samples", known)
    refreshed(Workload.of(organization).get())
    samples.cache.clear()
    api.send("samples", known)
    new = batch(flat(start=start, hours=0.5, replica="another"))
    assert "LOWTIDE_MAX_REPLICAS" in api.send("samples", new, 422)


def test_a_sender_cannot_make_sources_without_end(api, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SOURCES", 1)
    push(api, workload(), source="one")
    push(api, workload(), source="two", status=422)
    push(api, workload(), source="one")


def test_runtime_metrics_are_pushed_like_memory_and_an_unmeasured_heap_is_left_out(
    api, organization
):
    times = [MONDAY, MONDAY + 60]
    series = [
        {"metric": metric, "times": times, "values": values}
        for metric, values in (("rss", [9, 9]), ("heap_live", [0, 5]), ("threads", [7, 8]))
    ]
    (pk,) = push(api, workload(series=series) | {"runtime": "jvm"})["workloads"]
    assert Workload.of(organization).get(pk=pk).profile["runtime"] == "jvm"
    assert api.get("workloads/api/series?metric=heap_live")["series"][0]["values"] == [5]
    assert api.get("workloads/api/series?metric=threads")["unit"] == "threads"
    push(api, workload() | {"runtime": "cobol"}, status=422)


def test_at_the_cap_a_batch_loses_only_its_new_workloads(api, organization, settings):
    settings.MAX_WORKLOADS = 1
    push(api, workload([MONDAY], [1]))
    said = push(api, workload([MONDAY + 60], [2]), workload(name="b"), status=422)
    assert "other workloads were stored" in said
    (stored,) = Window(Workload.of(organization).get()).history().series
    assert stored.values.tolist() == [1, 2]


def test_at_the_cap_a_batch_stores_as_many_new_workloads_as_fit(api, organization, settings):
    settings.MAX_WORKLOADS = 2
    assert "'c' are refused" in push(api, *(workload(name=name) for name in "abc"), status=422)
    assert sorted(Workload.of(organization).values_list("name", flat=True)) == ["a", "b"]


def test_a_time_in_milliseconds_gets_a_hint(api):
    assert "looks like milliseconds" in str(push(api, workload([MONDAY * 1000]), status=422))
