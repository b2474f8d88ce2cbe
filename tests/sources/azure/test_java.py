from types import SimpleNamespace

import pytest

from lowtide.types import Metric, Runtime
from lowtide.units import MIB, MINUTE
from tests.sources.azure.polling import END, START, Poll, running, steady
from tests.sources.runtimes.expositions import G1_FIGURES, pools


def add_jvm(replica, container="web"):
    exported = [
        *pools("JvmMemory{}", "Used Committed Limit", "poolName"),
        ("JvmBufferMemoryUsage", {"poolName": "direct"}, 5 * MIB),
        ("JvmBufferMemoryUsage", {"poolName": "mapped"}, 900 * MIB),
        ("JvmThreadCount", {"daemon": "true", "threadState": "waiting"}, 20),
        ("JvmThreadCount", {"daemon": "false", "threadState": "waiting"}, 10),
    ]
    for metric, dimensions, value in exported:
        values = dict.fromkeys(replica.memory, value)
        if metric == "JvmMemoryUsed":  # Garbage, in all but one minute of five.
            values = {at: value + at % 300 * MIB for at in values}
        replica.java.append((metric, {"container": container, **dimensions}, values))


def inside(history):
    return {
        one.metric.value: {
            value / (1 if one.metric is Metric.THREADS else MIB) for value in one.values
        }
        for one in history.series
        if one.metric not in (Metric.WORKING_SET, Metric.CPU)
    }


@pytest.mark.parametrize(("batch_allowed", "containers"), [(True, 1), (False, 1), (True, 2)])
def test_java_metrics_are_summed_over_a_replicas_containers(azure, batch_allowed, containers):
    azure.batch_allowed = batch_allowed
    replica = running(azure, java_metrics=True).replicas[0]
    for number in range(containers):
        add_jvm(replica, f"web{number}")
    history = Poll(azure).only
    expected = G1_FIGURES | {"buffers": 5, "threads": 30}
    assert inside(history) == {name: {value * containers} for name, value in expected.items()}
    times = history.levels(Metric.HEAP_USED)[replica.name].times.tolist()
    assert times == list(range(START + 4 * MINUTE, END, 5 * MINUTE))
    assert history.profile.runtime is Runtime.JVM


def test_no_reading_outlives_its_replica(azure):
    app = running(azure, replicas=0, java_metrics=True)
    replica = app.run({at: size for at, size in steady().items() if at <= START + 7 * MINUTE})
    add_jvm(replica)
    (used,) = Poll(azure).only.levels(Metric.HEAP_USED).values()
    assert used.times.tolist() == [START + 4 * MINUTE]


def test_one_poll_in_ten_reads_them_and_no_reading_is_missed(azure, monkeypatch):
    replica = running(azure, java_metrics=True).replicas[0]
    add_jvm(replica)
    times = set()
    for now in range(START + MINUTE, START + 21 * MINUTE, MINUTE):
        clock = SimpleNamespace(time=lambda now=now: now)
        monkeypatch.setattr("lowtide.sources.azure.collector.time", clock)
        for used in Poll(azure, now - 16 * MINUTE, now).only.levels(Metric.HEAP_USED).values():
            times.update(used.times.tolist())
    assert azure.calls["batch"] == 20 + 2 * 2
    assert times >= set(range(START - MINUTE, START + 10 * MINUTE, 5 * MINUTE))


def test_other_apps_cost_no_further_call(azure):
    running(azure)
    assert Poll(azure).only.profile.runtime is None
    assert azure.calls["batch"] == 1


def test_a_java_metric_that_fails_is_a_warning_and_costs_only_its_own_figures(azure):
    add_jvm(running(azure, java_metrics=True).replicas[0])
    azure.failed_metrics["JvmMemoryUsed"] = "InternalServerError"
    poll = Poll(azure)
    assert poll.only.has_any([Metric.WORKING_SET])
    assert inside(poll.only).keys() & {"heap_used", "heap_max"} == {"heap_max"}
    (warning,) = poll.warnings
    assert warning.startswith("Java metrics could not be read.")
