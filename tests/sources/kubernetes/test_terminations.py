import time

import pytest

from lowtide.types import EventKind
from lowtide.units import DAY, GIB, HOUR, iso
from tests.sources.kubernetes.polling import poll
from tests.support.kubernetes import container, status, termination

PROBED = container(livenessProbe={"tcpSocket": {"port": 80}})


@pytest.fixture
def at():
    return int(time.time()) - 60


@pytest.fixture
def events_after(cluster, namespace):
    """The events of pod `api`, once its containers are in the given states."""

    def events(*statuses, **pod_status):
        cluster.set_status(namespace, "api", containerStatuses=statuses, **pod_status)
        histories = poll(cluster, namespace)
        return [(event.kind, event.at) for history in histories for event in history.events]

    return events


def add_probe_kill(cluster, namespace, first, last):
    cluster.add(
        "v1",
        "Event",
        namespace,
        "api.1",
        involvedObject={"kind": "Pod", "namespace": namespace, "name": "api"},
        reason="Killing",
        message="Container app failed liveness probe, will be restarted",
        firstTimestamp=iso(first),
        lastTimestamp=iso(last),
    )


@pytest.mark.parametrize(
    ("reason", "code", "kind"),
    [
        ("OOMKilled", 137, EventKind.OOM_KILL),
        ("OOMKilled", 0, EventKind.OOM_KILL),
        ("Error", 137, EventKind.KILL),
        ("Error", 1, EventKind.CRASH),
        ("Completed", 0, EventKind.RESTART),
        ("Unknown", 255, EventKind.RESTART),
    ],
)
def test_only_oomkilled_confirms_an_oom(cluster, namespace, events_after, at, reason, code, kind):
    cluster.add_pod(namespace, "api", PROBED)
    assert events_after(status(started=at, last=termination(at, reason, code))) == [(kind, at)]


@pytest.mark.parametrize("code", [137, 143, 0])
def test_a_failed_probe_explains_the_exit(cluster, namespace, events_after, at, code):
    cluster.add_pod(namespace, "api", PROBED)
    add_probe_kill(cluster, namespace, at - HOUR, at - 30)
    restarted = status(started=at, last=termination(at, "Error", code))
    assert events_after(restarted) == [(EventKind.PROBE_KILL, at)]


def test_an_earlier_lifes_probe_kill_explains_nothing(cluster, namespace, events_after, at):
    cluster.add_pod(namespace, "api", PROBED)
    add_probe_kill(cluster, namespace, at - 700, at - 700)
    assert events_after(status(last=termination(at, "Error", 1))) == [(EventKind.CRASH, at)]


def test_a_probe_kill_does_not_come_back_as_another_kind(cluster, namespace, events_after, at):
    cluster.add_pod(namespace, "api", PROBED)
    expired = termination(at - 2 * HOUR, "Error")
    assert events_after(status(started=at - 2 * HOUR, last=expired)) == []
    add_probe_kill(cluster, namespace, at - 330, at)  # The next one is under way.
    assert events_after(status(started=at - 299, last=termination(at - 300, "Error"))) == []


def test_a_crash_has_its_exit_code_even_once_events_have_expired(cluster, namespace, at):
    cluster.add_pod(namespace, "api", PROBED)
    crashed = status(started=at - 2 * HOUR, last=termination(at - 2 * HOUR, "Error", 3))
    cluster.set_status(namespace, "api", containerStatuses=[crashed])
    [event] = poll(cluster, namespace)[0].events
    assert (event.kind, event.detail) == (EventKind.CRASH, "Error (exit code 3)")


def test_an_oom_with_no_restart_and_no_metrics_has_its_limit(cluster, namespace, events_after, at):
    cluster.add_pod(namespace, "api", restartPolicy="Never")
    assert events_after(status(ended=termination(at)), phase="Failed") == [(EventKind.OOM_KILL, at)]
    [span] = poll(cluster, namespace)[0].spans
    assert (span.start, span.end, span.limit_bytes) == (at, at, GIB)


def test_an_old_oom_keeps_its_own_time_in_every_poll(cluster, namespace, events_after, at):
    cluster.add_pod(namespace, "api", PROBED)
    killed = at - 20 * DAY
    running = status(started=killed + 1, last=termination(killed))
    assert events_after(running) == events_after(running) == [(EventKind.OOM_KILL, killed)]


def test_a_container_that_failed_to_start_has_no_age(cluster, namespace, events_after, at):
    cluster.add_pod(namespace, "api")
    failed = termination(at, "StartError", 128) | {"startedAt": iso(0)}
    assert events_after(status(last=failed)) == [(EventKind.CRASH, at)]
    assert poll(cluster, namespace)[0].spans[0].started_at is None


def test_a_restart_within_the_second_gives_spans_that_do_not_overlap(cluster, namespace, at):
    cluster.add_pod(namespace, "api")
    cluster.set_status(
        namespace, "api", containerStatuses=[status(started=at, last=termination(at))]
    )
    cluster.set_usage(namespace, "api", at, app=GIB)
    old, new = poll(cluster, namespace)[0].spans_by_replica()["api"]
    assert old.start <= old.end < new.start <= new.end


@pytest.mark.parametrize(
    ("message", "evictions"),
    [
        ("The node was low on resource: memory. Container app was using 9Gi, request is 1Gi", 1),
        ("The node was low on resource: memory. ", 2),
        ("The node was low on resource: ephemeral-storage. Container app was using 9Gi", 0),
    ],
)
def test_only_memory_evictions_count(cluster, namespace, events_after, at, message, evictions):
    cluster.add_pod(namespace, "api", container(), container("log"))
    stopped = [status(name, ended=termination(at, "Error")) for name in ("app", "log")]
    found = events_after(*stopped, phase="Failed", reason="Evicted", message=message)
    assert found == [(EventKind.EVICTION, at)] * evictions


def test_a_pod_that_is_slow_to_stop_in_a_rollout_was_not_killed(
    cluster, namespace, events_after, at
):
    cluster.add_pod(namespace, "api", nodeName="worker")  # So deleting waits for its kubelet.
    cluster.delete_pod(namespace, "api")
    assert events_after(status(ended=termination(at, "Error"))) == []


def test_a_finished_job_and_its_stopped_sidecar_are_no_events(cluster, namespace, events_after, at):
    mesh = container("mesh", restartPolicy="Always")
    cluster.add_pod(namespace, "api", initContainers=[mesh], restartPolicy="Never")
    sidecar = [status("mesh", ended=termination(at, "Error"))]
    done = status(ended=termination(at, "Completed", 0))
    assert events_after(done, initContainerStatuses=sidecar, phase="Succeeded") == []
