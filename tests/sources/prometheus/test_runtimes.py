"""Each namespace holds one way for runtime metrics to be scraped."""

import re
from urllib.parse import parse_qs

import httpx
import pytest

from lowtide.sources.prometheus import runtimes
from lowtide.types import RUNTIME_METRICS, Metric
from lowtide.units import GIB, MIB
from tests.sources.prometheus.reading import (
    T0,
    TIMES,
    Fleet,
    at,
    collect,
    collect_in_parts,
    contents,
    during,
    mebibytes,
    place,
    samples,
)
from tests.sources.prometheus.test_traffic import error, forward, gateway
from tests.sources.runtimes.expositions import MBEANS, NODE, figures, gap, golang, ruby, size
from tests.support.prometheus import SERVERS, Metrics, backfilled

POD = "api-7c9d8b6f54-x2k9p"
USED = "nodejs_heap_size_used_bytes"
SHORT = during(0, 10)
ENVOY = gap("envoy_server_memory_{}", held="physical_size")
OTEL = [size("process_runtime_dotnet_gc_objects_size_bytes", 64)]
OWN_JVM = [size("jvm_memory_bytes_used", 9, area="heap")]
COLLECTOR = {"namespace": "telemetry", "pod": "otel-0", "container": "otel-collector"}


def named(container, **more):
    return {"container": container, **more}


# Containers, then what is scraped with which labels, then each one's runtime and bytes in use.
PODS = {
    "unlabelled": (["app"], [(NODE, {})], {"app": ("node", 66)}),
    "labelled": (
        ["app", "worker"],
        [(NODE, named("app")), (golang(), named("worker"))],
        {"app": ("node", 66), "worker": ("go", 90)},
    ),
    "merged-by-istio": (
        ["app", "istio-proxy"],
        [(golang() + ENVOY, named("istio-proxy"))],
        {"app": ("go", 90), "istio-proxy": (None, 70)},
    ),
    "app-not-yet-measured": (["istio-proxy"], [(golang(), named("istio-proxy"))], {}),
    "proxy-not-measured": (["app"], [(ENVOY, named("istio-proxy"))], {}),
    "behind-a-proxy": (
        ["app", "kube-rbac-proxy"],
        [(golang(), named("kube-rbac-proxy"))],
        {"app": ("go", 90)},
    ),
    "redis": (
        ["redis", "metrics"],
        [(golang() + gap("redis_allocator_{}_bytes"), named("metrics"))],
        {"redis": (None, 70), "metrics": ("go", 90)},
    ),
    "redis-elsewhere": (
        ["redis-exporter"],
        [(golang() + gap("redis_allocator_{}_bytes"), named("redis-exporter"))],
        {"redis-exporter": ("go", 90)},
    ),
    "jmx": (
        ["kafka", "jmx-exporter"],
        [(MBEANS + OWN_JVM, named("jmx-exporter"))],
        {"kafka": ("jvm", 112), "jmx-exporter": ("jvm", 9)},
    ),
    "ruby": (["app", "exporter"], [(ruby("ruby_"), named("exporter"))], {"app": ("ruby", 80)}),
    "known-sidecars": (["app", "daprd", "fluent-bit"], [(NODE, {})], {"app": ("node", 66)}),
    "too-small": (["app", "tiny"], [(NODE, {})], {"app": ("node", 66)}),
    "once-for-each": (
        ["app", "tiny"],
        [(NODE, named(name, instance="10.0.0.1:80")) for name in ("app", "tiny")],
        {"app": ("node", 66)},
    ),
    "not-measured": (["app"], [(NODE, named("worker"))], {}),
    "unclear": (["app", "worker"], [(NODE, {})], {}),
    "unclear-go": (["app", "daprd"], [(golang(), {})], {}),
    "unclear-runtime": (["app"], [(NODE + golang(), {})], {}),
    "passed-on": (["app"], [(OTEL, {"exported_job": "other"})], {}),
}
SPELLINGS = {
    "old-chart": lambda space: {"kubernetes_namespace": space, "kubernetes_pod_name": POD},
    "otel": lambda space: {**COLLECTOR, "k8s_namespace_name": space, "k8s_pod_name": POD},
    "exported": lambda space: {**COLLECTOR, "exported_namespace": space, "exported_pod": POD},
    "operator": lambda space: {"job": f"{space}/api", "instance": f"{space}.{POD}.app"},
    "host-name": lambda space: {"namespace": space, "pod": "exporter-0", "hostname": POD},
}


def scrape(metrics, series, labels, times=SHORT):
    for name, own, value in series:
        metrics.add(name, {**labels, **own}, times, value)


def add_pods(metrics):
    for namespace, (containers, scrapes, _) in PODS.items():
        for name in containers:
            metrics.container(place(namespace, POD, name), SHORT, MIB if name == "tiny" else GIB)
        for port, (series, labels) in enumerate(scrapes):
            target = {"namespace": namespace, "pod": POD, "instance": f"10.0.0.1:{port}"}
            scrape(metrics, series, target | labels)
    for namespace, labels in SPELLINGS.items():
        metrics.container(place(namespace, POD), SHORT, GIB)
        scrape(metrics, OTEL, labels(namespace))


@pytest.fixture(scope="module", params=SERVERS)
def url(request):
    metrics = Metrics()
    add_pods(metrics)
    for namespace, times in (("saw", TIMES), ("gone", during(0, 22)), ("workers", TIMES)):
        metrics.container(place(namespace, POD), times, GIB)
    metrics.add(USED, place("saw", POD), TIMES, lambda time: (100 + (time - 30) % 300) * MIB)
    metrics.add("nodejs_heap_size_total_bytes", place("saw", POD), TIMES, lambda t: (t - T0) * MIB)
    metrics.add(USED, place("gone", POD), during(0, 22), MIB)
    for pid, times in enumerate([TIMES, during(0, 12), during(12.5, 23), during(23.5, 60)]):
        metrics.add(USED, place("workers", POD, pid=str(pid)), times, 50 * MIB)
    metrics.container(place("sparse", POD), TIMES, GIB)
    for series in golang():
        is_setting = series[0].startswith("go_gc_")
        scrape(metrics, [series], place("sparse", POD), TIMES[:: 120 if is_setting else 30])
    for host, mib in (("a", 10), ("b", 20)):
        target = {"job": "billing", "instance": f"{host}:80"}
        scrape(metrics, [size("process_resident_memory_bytes", 99), size(USED, mib)], target)
    for name, host in (("web", "a"), ("twin", "a"), ("twin", "b")):
        metrics.add("container_memory_rss", {"name": name, "instance": f"{host}:8080"}, SHORT, GIB)
        metrics.add(USED, {"job": f"{name}-{host}", "instance": f"{name}:3000"}, SHORT, MIB)
    with backfilled(metrics, request.param) as url:
        yield url


@pytest.fixture(scope="module")
def fleet(url):
    return collect(url)


def inside(history):
    found = figures(history)
    return history.profile.runtime, found.get("heap_used", found.get("allocator_used"))


@pytest.mark.parametrize("namespace", PODS)
def test_metrics_go_to_the_container_that_they_are_of_or_to_none(fleet, namespace):
    found = {one.key.container: inside(one) for one in fleet.all(namespace=namespace)}
    assert {name: own for name, own in found.items() if any(own)} == PODS[namespace][2]


def test_what_cannot_be_told_apart_is_a_warning(fleet):
    (warning,) = fleet.warnings
    assert f"3 replicas, such as unclear-go/{POD}, were left out" in warning


@pytest.mark.parametrize("namespace", SPELLINGS)
def test_the_pod_is_found_under_any_usual_label(fleet, namespace):
    assert inside(fleet.one(namespace=namespace)) == ("dotnet", 64)


def test_a_step_keeps_the_lowest_used_heap_and_the_last_of_the_rest(fleet):
    history = fleet.one(namespace="saw")
    assert {mebibytes(history, Metric.HEAP_USED)[at(m)] for m in range(5, 61, 5)} == {100}
    assert mebibytes(history, Metric.HEAP_COMMITTED) == {at(m): m * 60 for m in range(5, 61, 5)}


def test_no_reading_outlives_its_pod(fleet):
    assert max(mebibytes(fleet.one(namespace="gone"), Metric.HEAP_USED)) == at(20)


def test_a_worker_and_its_replacement_are_never_added(fleet):
    used = mebibytes(fleet.one(namespace="workers"), Metric.HEAP_USED)
    assert used == {at(minute): 100 for minute in range(0, 61, 5)}


def test_rare_scrapes_are_read_once_and_rarer_settings_hold(fleet):
    live = mebibytes(fleet.one(namespace="sparse"), Metric.HEAP_LIVE)
    assert live == {at(minute): 60 for minute in range(0, 61, 15)}


def test_a_process_gets_its_own_and_a_docker_container_those_scraped_by_its_name(fleet):
    first = {one[::2] for one in samples(fleet.one(name="billing"), Metric.HEAP_USED)}
    assert first == {("a:80", 10 * MIB), ("b:80", 20 * MIB)}
    assert inside(fleet.one(name="web")) == ("node", 1)
    assert inside(fleet.one(name="twin")) == (None, None)


def readings(fleet):
    return {
        (one.key, metric, *sample)
        for one in fleet.all()
        for metric in RUNTIME_METRICS
        for sample in samples(one, metric)
    }


def test_polls_and_slices_see_what_a_backfill_sees(url, fleet, monkeypatch):
    monkeypatch.setattr(runtimes, "SLICE_READINGS", 1)
    polled = Fleet()
    for first, last in ((0, 6.1), (5.1, 16.1), (15.1, 60)):
        collect(url, at(first), at(last), into=polled)
    assert readings(polled) == readings(fleet)


def query_of(request):
    return parse_qs(request.content.decode())["query"][0]


def test_queries_are_short_and_name_one_metric_in_each_selector(url):
    with (
        httpx.Client(base_url=url, trust_env=False) as server,
        gateway(lambda request: forward(server, request)) as (front, requests),
    ):
        collect(front, T0, at(6))
    assert max(len(one.content) for one in requests) < 8000
    assert not any(re.search(r"__name__|(?<!\w)\{", query_of(one)) for one in requests)


@pytest.mark.parametrize(
    "refusal",
    [
        error(503, "query timed out in expression evaluation"),
        httpx.Response(200, json={"status": "success", "isPartial": True}),
    ],
)
def test_a_failure_is_a_warning_and_the_memory_is_whole(url, refusal):
    def answer(request):
        return refusal if "nodejs_external" in query_of(request) else forward(server, request)

    with httpx.Client(base_url=url, trust_env=False) as server, gateway(answer) as (front, _):
        fleet = collect(front, T0, at(6))
    assert len(samples(fleet.one(namespace="saw"))) == 13
    assert readings(fleet) == set()
    (warning,) = fleet.warnings
    assert warning.startswith("Runtime metrics could not be read.")


def test_metrics_over_the_servers_limit_are_read_in_parts():
    metrics = Metrics()
    for letter in "abcdefghijklmnopqrst":
        labels = place("shop", POD[:-1] + letter)
        metrics.container(labels, during(0, 1), GIB)
        for pid in "1234":
            metrics.add(USED, labels | {"pid": pid}, during(0, 1), MIB)
    with backfilled(metrics, "victoria-metrics", ["-search.maxUniqueTimeseries=30"]) as url:
        used = samples(collect(url, T0, at(1)).one(), Metric.HEAP_USED)
    assert [value for *_, value in used] == [4 * MIB] * 20


def test_a_poll_in_parts_finds_the_same_runtime_metrics(url, fleet):
    assert contents(collect_in_parts(url, count=3))[1] == contents(fleet)[1]
