"""Each namespace holds one way for a container to end."""

import pytest

from lowtide.types import LOW_ON_MEMORY, EventKind
from lowtide.units import DAY, MIB
from tests.sources.prometheus.reading import SINCE_BEFORE, T0, Fleet, at, collect, during, place
from tests.support.prometheus import SERVERS, Metrics, backfilled

POD = "api-7c9d8b6f54-x2k9p"
STATUS = "kube_pod_container_status"


def add_pod(metrics, namespace, *ends, old_restarts=0, counted_at=None):
    """Each end is its minute, reason and exit code."""
    labels = place(namespace, POD)
    seen = metrics.container(labels, SINCE_BEFORE, 300 * MIB)
    metrics.add(
        f"{STATUS}_restarts_total",
        labels,
        SINCE_BEFORE,
        lambda time: old_restarts + sum(time > at(minute) for minute, *_ in ends),
    )
    for reason in {reason for _, reason, _ in ends}:
        times = [time for time in SINCE_BEFORE if last_end(ends, time)[1] == reason]
        metrics.add(f"{STATUS}_last_terminated_reason", {**labels, "reason": reason}, times)
    times = [time for time in SINCE_BEFORE if last_end(ends, time)[1]]
    metrics.add(f"{STATUS}_last_terminated_exitcode", labels, times, lambda t: last_end(ends, t)[2])
    if counted_at:
        metrics.add("container_oom_events_total", seen, SINCE_BEFORE, lambda t: int(t > counted_at))
    return labels


def last_end(ends, time):
    return max((end for end in ends if time > at(end[0])), default=(0, "", 0))


@pytest.fixture(scope="module", params=SERVERS)
def url(request):
    metrics = Metrics()
    add_pod(metrics, "pressure", (10, "OOMKilled", 137), (40, "OOMKilled", 137))
    metrics.add("kube_pod_info", {"namespace": "pressure", "pod": POD, "node": "a"}, SINCE_BEFORE)
    condition = {"node": "a", "condition": "MemoryPressure", "status": "true"}
    metrics.add(
        "kube_node_status_condition", condition, SINCE_BEFORE, lambda time: int(time > at(39))
    )
    add_pod(metrics, "probe", (10, "Error", 137))
    add_pod(
        metrics,
        "mixed",
        (10, "OOMKilled", 137),
        (20, "Error", 1),
        (30, "OOMKilled", 137),
        (40, "OOMKilled", 137),
        (50, "Error", 143),
    )
    add_pod(metrics, "heap", (10, "Error", 3))
    add_pod(metrics, "no-reason", (10, "Error", 3))
    del metrics.series[-2]  # Its reason, as a keep-list may drop it.
    add_pod(metrics, "worker", counted_at=at(10))
    add_pod(metrics, "both", (10.5, "OOMKilled", 137), counted_at=at(10))
    for namespace in ("old", "dated"):
        labels = add_pod(metrics, namespace, old_restarts=3)
        metrics.add(
            f"{STATUS}_last_terminated_reason", {**labels, "reason": "OOMKilled"}, during(5, 60)
        )
    metrics.add(f"{STATUS}_last_terminated_timestamp", labels, during(5, 60), T0 - 20 * DAY)
    seen = metrics.container(place("bare", POD), SINCE_BEFORE, MIB)
    metrics.add("container_oom_events_total", seen, SINCE_BEFORE, lambda t: 2 + (t > at(10)))
    for pod, reason, created, ran in (
        ("killed", "OOMKilled", at(0), during(0, 10)),
        ("at-once", "OOMKilled", at(10), []),
        ("last-week", "OOMKilled", T0 - 7 * DAY, []),
        ("done", "Completed", at(0), during(0, 10)),
    ):
        labels = place("jobs", f"{pod}-x2k9p")
        if ran:
            metrics.container(labels, ran, MIB)
        metrics.owner(labels, during(0, 60), ("Job", pod))
        metrics.add(
            "kube_pod_created", {"namespace": "jobs", "pod": labels["pod"]}, during(10, 60), created
        )
        metrics.add(f"{STATUS}_restarts_total", labels, during(10, 60), 0)
        metrics.add(f"{STATUS}_terminated_reason", {**labels, "reason": reason}, during(10.5, 60))
    with backfilled(metrics, request.param) as url:
        yield url


@pytest.fixture(scope="module")
def fleet(url):
    return collect(url)


def events(fleet, **key):
    return sorted({event[:2] for history in fleet.all(**key) for event in history.events})


def test_exit_137_alone_is_a_kill_and_not_an_oom_kill(fleet):
    assert events(fleet, namespace="probe") == [(at(10), EventKind.KILL)]


@pytest.mark.parametrize("namespace", ["heap", "no-reason"])
def test_a_crash_has_its_exit_code(fleet, namespace):
    (event,) = fleet.one(namespace=namespace).events
    assert event.kind is EventKind.CRASH
    assert event.detail.endswith("(exit code 3)")


def test_each_restart_takes_the_reason_of_its_own_time(fleet):
    kinds = ["oom_kill", "crash", "oom_kill", "oom_kill", "restart"]
    assert events(fleet, namespace="mixed") == [
        (at(10 * n), kind) for n, kind in enumerate(kinds, 1)
    ]


@pytest.mark.parametrize("namespace", ["worker", "bare", "both"])
def test_a_rise_in_the_kernels_count_is_one_oom_kill(fleet, namespace):
    assert events(fleet, namespace=namespace) == [(at(10), EventKind.OOM_KILL)]


def test_a_counted_kill_waits_to_see_whether_the_container_died(url, monkeypatch):
    monkeypatch.setattr("time.time", lambda: at(11))
    assert events(collect(url, at(6), at(11)), namespace="worker") == []


@pytest.mark.parametrize("namespace", ["old", "dated"])
def test_an_old_kill_that_stays_in_the_status_is_not_news(fleet, namespace):
    assert fleet.one(namespace=namespace).events == []


def test_a_job_that_is_never_restarted_still_has_its_oom_kill(fleet):
    assert {
        one.key.name: [event[:2] for event in one.events] for one in fleet.all(namespace="jobs")
    } == {
        "killed": [(at(10), EventKind.OOM_KILL)],
        "at-once": [(at(10), EventKind.OOM_KILL)],
        "done": [],
    }


def test_polls_see_the_same_kills_as_a_backfill(url, fleet):
    polled = Fleet()
    for minute in range(0, 60, 6):
        collect(url, at(minute) + 7, at(minute + 7), into=polled)
    for key, history in fleet.histories.items():
        assert set(polled.histories[key].events) == set(history.events)


def test_an_oom_kill_says_whether_its_node_was_under_pressure(fleet):
    (history,) = fleet.all(namespace="pressure")
    assert [LOW_ON_MEMORY in event.detail for event in sorted(history.events)] == [False, True]
