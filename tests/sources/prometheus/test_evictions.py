"""Each namespace holds one way for a pod to be evicted, or only to seem so."""

import pytest

from lowtide.types import LOW_ON_MEMORY, Event, EventKind
from lowtide.units import MIB
from tests.sources.prometheus.reading import SINCE_BEFORE, Fleet, at, collect, during, place
from tests.support.prometheus import SERVERS, Metrics, backfilled

POD = "api-7c9d8b6f54-x2k9p"
REASON = "kube_pod_status_reason"


def add_pod(metrics, namespace, *, pressure=None, ran=True, evicted=None):
    """It runs on a node of its namespace's name, and is evicted in the twentieth minute."""
    pod = {"namespace": namespace, "pod": POD}
    metrics.container(place(namespace, "other-0"), SINCE_BEFORE, MIB)
    if ran:
        metrics.container(place(namespace, POD), during(-30, 20), 700 * MIB)
    metrics.add("kube_pod_info", {**pod, "node": namespace}, SINCE_BEFORE)
    metrics.add(REASON, {**pod, "reason": "Evicted"}, evicted or during(20.5, 60))
    for condition in ("MemoryPressure", "DiskPressure") if pressure else ():
        labels = {"namespace": "monitoring", "node": namespace, "condition": condition}
        true = during(20.5, 26) if condition == pressure else ()
        metrics.add(
            "kube_node_status_condition",
            {**labels, "status": "true"},
            SINCE_BEFORE,
            lambda time, true=true: int(time in true),
        )


@pytest.fixture(scope="module", params=SERVERS)
def url(request):
    metrics = Metrics()
    add_pod(metrics, "memory", pressure="MemoryPressure")
    add_pod(metrics, "disk", pressure="DiskPressure")
    add_pod(metrics, "unknown")
    add_pod(metrics, "refused", ran=False)
    add_pod(metrics, "gap", evicted=[*during(20.5, 22), *during(40, 60)])
    add_pod(metrics, "zeros")
    metrics.add(REASON, {"namespace": "zeros", "pod": POD, "reason": "Evicted"}, during(0, 20), 0)
    add_pod(metrics, "sidecar", pressure="MemoryPressure")
    proxy = place("sidecar", POD, "istio-proxy")
    metrics.container(proxy, during(-30, 20), 60 * MIB)
    metrics.resource(place("sidecar", POD), SINCE_BEFORE, "requests", 800 * MIB)
    status = "kube_pod_container_status_terminated_reason"
    metrics.add(status, {**proxy, "reason": "Error"}, during(20.5, 60))
    metrics.container(place("moved", "db-0", node="a"), during(-30, 20), MIB, started=at(-30))
    metrics.container(place("moved", "db-0", node="b"), during(22, 60), MIB, started=at(21.5))
    with backfilled(metrics, request.param) as address:
        yield address


@pytest.fixture(scope="module")
def fleet(url):
    return collect(url)


def events(fleet, namespace, **key):
    return [event for history in fleet.all(namespace=namespace, **key) for event in history.events]


def test_the_nodes_condition_says_whether_it_was_for_memory(fleet):
    assert events(fleet, "memory") == [Event(at(20), EventKind.EVICTION, POD, LOW_ON_MEMORY)]
    assert events(fleet, "unknown") == [Event(at(20), EventKind.EVICTION, POD, "Evicted")]
    assert events(fleet, "disk") == []


def test_a_pod_that_never_ran_was_not_evicted(fleet):
    assert events(fleet, "refused") == []


def test_a_pods_eviction_counts_against_one_container_and_is_no_crash(fleet):
    assert [event.kind for event in events(fleet, "sidecar")] == [EventKind.EVICTION]
    assert events(fleet, "sidecar", container="istio-proxy") == []


def test_an_evicted_pod_that_lingers_counts_once_however_it_is_polled(url, fleet):
    polls = Fleet()
    for minute in (15, 19, 25, 36):
        collect(url, at(minute), at(minute + 9), into=polls)
    for namespace in ("memory", "gap", "zeros"):
        assert [event.at for event in events(fleet, namespace)] == [at(20)]
        assert set(events(polls, namespace)) == set(events(fleet, namespace))


def test_the_node_comes_from_kube_state_metrics_or_from_cadvisor(fleet):
    assert {span.node for span in fleet.one(namespace="memory", name="api").spans} == {"memory"}
    assert [span.node for span in fleet.one(namespace="moved").spans] == ["a", "b"]
