"""Request counters that nobody pointed out, against real servers."""

from urllib.parse import parse_qs

import httpx
import pytest

from lowtide.sources.prometheus import shards
from lowtide.sources.prometheus.collector import PrometheusCollector
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.types import Metric
from lowtide.units import HOUR, MIB, MINUTE
from tests.sources.prometheus.reading import (
    END,
    LOOPBACK,
    T0,
    TIMES,
    Fleet,
    at,
    collect,
    collect_in_parts,
    contents,
    during,
    place,
    samples,
)
from tests.sources.prometheus.test_connection import error, forward, gateway
from tests.support.prometheus import SERVERS, Metrics, backfilled

EARLY = during(-10, 60)
SINCE_DAWN = range(T0 - 5 * HOUR, END + 1, 30)  # Counters are chosen at 06:00.
MINUTES = range(T0, END + 1, MINUTE)
HTTP, ISTIO = "http_requests_total", "istio_requests_total"
NGINX = "nginx_ingress_controller_requests"
OLD, NEW = "web-7c9d8b6f54-x2k9p", "web-5d4f8b7c96-m7w4z"
# Each with the labels of a request, and of a probe if they can be told apart.
LIBRARIES = {
    HTTP: ({"handler": "/cart"}, {"handler": "/metrics"}),
    "http_request_duration_seconds_count": ({"route": "/cart"}, {"route": "/healthz"}),
    "http_server_requests_seconds_count": ({"uri": "/cart"}, {"uri": "/actuator/health"}),
    "http_server_request_duration_seconds_count": ({"http_route": "/"}, {"http_route": "/readyz"}),
    "http_server_duration_milliseconds_count": ({"http_method": "GET"}, None),
    "http_server_duration_count": ({"http_method": "GET"}, None),
    "http_requests_received_total": ({"code": "200"}, {"endpoint": "/health"}),
    "django_http_requests_before_middlewares_total": ({}, None),
    "flask_http_request_total": ({"status": "200"}, None),
    "starlette_requests_total": ({"path": "/cart"}, {"path": "/metrics"}),
    "grpc_server_handled_total": (
        {"grpc_service": "shop.Cart"},
        {"grpc_service": "grpc.health.v1.Health"},
    ),
}


class Cluster(Metrics):
    def pod(self, namespace, pod="web-0", times=TIMES, **labels):
        self.container(place(namespace, pod, **labels), times, MIB)
        return {"namespace": namespace, "pod": pod, "job": "web", **labels}

    def count(self, metric, labels, rate, times=EARLY):
        self.add(metric, labels, times, lambda time: rate * (time - times[0]))

    def ingress(self, namespace, service, rate, controller="nginx-0", **labels):
        scrape = {"namespace": "ingress", "pod": controller, "service": "nginx"}
        own = {"exported_namespace": namespace, "exported_service": service, "ingress": "shop"}
        self.count(NGINX, {**scrape, **own, "controller_pod": controller, **labels}, rate)

    def endpoint(self, namespace, service, pod, times=EARLY):
        labels = {"endpointslice": f"{service}-x2k9p", "targetref_name": pod}
        self.add("kube_endpointslice_endpoints", {"namespace": namespace, **labels}, times)


def add_apps(metrics):
    for metric, (request, probe) in LIBRARIES.items():
        pod = metrics.pod(metric)
        metrics.count(metric, pod | request, 3)
        if probe:
            metrics.count(metric, pod | probe, 1)
    metrics.count("promhttp_metric_handler_requests_total", metrics.pod("scraped"), 1)

    for name in ("web-0", "web-1"):
        pod = metrics.pod("twice", name)
        metrics.container(place("twice", name, "proxy"), TIMES, MIB)
        older = {"kubernetes_namespace": "twice", "kubernetes_pod_name": name, "job": "pods"}
        for copy in (pod, pod | {"service": "headless"}, pod | {"prometheus_replica": "b"}, older):
            for route in ("/a", "/b"):
                metrics.count(HTTP, copy | {"endpoint": route}, 2)

    for cluster, rate in (("east", 1), ("west", 2)):
        metrics.count(HTTP, metrics.pod("clusters", cluster=cluster), rate)

    metrics.add(
        HTTP, metrics.pod("reset"), EARLY, lambda t: 5 * (t - at(20 if t > at(20) else -10))
    )
    metrics.count(HTTP, metrics.pod("rollout", OLD, during(-10, 30)), 6, during(-10, 30))
    metrics.count(HTTP, metrics.pod("rollout", NEW, during(30, 60)), 6, during(30, 60))

    for instance in ("a:80", "b:80"):
        target = {"job": "billing", "instance": instance}
        for pid in "12":
            metrics.add("process_resident_memory_bytes", target | {"pid": pid}, TIMES, MIB)
            metrics.count(HTTP, target | {"pid": pid}, 1)

    metrics.pod("otel")
    relay = metrics.pod("relay") | {"exported_job": "web"}
    metrics.count(HTTP, relay, 9)
    metrics.count(HTTP, relay | {"k8s_namespace_name": "otel", "k8s_pod_name": "web-0"}, 4)


def add_rivals(metrics):
    for name in ("web-0", "web-1"):
        pod = metrics.pod("mesh", name)
        to = {"destination_workload_namespace": "mesh", "destination_workload": "web"}
        metrics.count(ISTIO, pod | to | {"reporter": "destination"}, 5)
        metrics.count(ISTIO, pod | to | {"reporter": "source"}, 50)
        metrics.count(HTTP, pod, 7)
    metrics.count(ISTIO, to | {"reporter": "destination", "job": "federate"}, 10)
    metrics.pod("federated")
    to = {"destination_workload_namespace": "federated", "destination_workload": "web"}
    metrics.count(ISTIO, to | {"reporter": "destination"}, 8)

    # The better counter goes with the old pod, which no poll after 10:20 sees.
    old = metrics.pod("outage", OLD, during(-10, 10))
    metrics.count("flask_http_request_total", old, 3, range(SINCE_DAWN[0], at(10) + 1, 30))
    metrics.count(HTTP, metrics.pod("outage", NEW), 9)

    pod = metrics.pod("added")
    metrics.count(HTTP, pod, 2, SINCE_DAWN)
    metrics.count(ISTIO, pod | {"reporter": "destination"}, 9, during(30, 60))

    pod = metrics.pod("unused")
    metrics.count(HTTP, pod, 2, SINCE_DAWN)
    metrics.count("grpc_server_handled_total", pod, 0, SINCE_DAWN)


def add_ingress(metrics):
    metrics.pod("ingress", "nginx-0")
    metrics.endpoint("ingress", "nginx", "nginx-0")
    metrics.count(NGINX, {"namespace": "ingress", "pod": "nginx-0", "service": "nginx"}, 1)

    metrics.pod("slices")
    metrics.endpoint("slices", "front", "web-0")
    metrics.ingress("slices", "front", 2)
    metrics.ingress("slices", "front", 2, job="again")
    metrics.ingress("slices", "front", 3, "nginx-1")
    metrics.ingress("slices", "front", 9, canary="slices-next-80")

    for name in ("web-0", "report-29333400-x2k9p"):
        pod = metrics.pod("addresses", name)
        metrics.add("kube_pod_info", pod | {"pod_ip": "10.0.0.7"}, EARLY)
    address = {"namespace": "addresses", "endpoint": "front", "ip": "10.0.0.7"}
    metrics.add("kube_endpoint_address", address, EARLY)
    metrics.count(NGINX, {"namespace": "addresses", "service": "front", "ingress": "shop"}, 4)

    metrics.pod("namesake")
    metrics.ingress("namesake", "web", 2)

    for name, times in (("web-0", EARLY), ("next-0", during(30, 60))):
        metrics.pod("shared", name)
        metrics.endpoint("shared", "web", name, times)
    metrics.ingress("shared", "web", 2)

    metrics.count(HTTP, metrics.pod("both"), 6)
    metrics.endpoint("both", "web", "web-0")
    metrics.ingress("both", "web", 2)


@pytest.fixture(scope="module", params=SERVERS)
def url(request):
    metrics = Cluster()
    for add in (add_apps, add_rivals, add_ingress):
        add(metrics)
    with backfilled(metrics, request.param) as url:
        yield url


@pytest.fixture(scope="module")
def fleet(url):
    fleet = collect(url)
    assert not fleet.warnings
    return fleet


def rates(history):
    """Requests a second, by time."""
    found = samples(history, Metric.REQUESTS)
    assert {replica for replica, *_ in found} <= {""}
    return {time: value / 1000 for _, time, value in found}


def steady(rate, times=MINUTES):
    return pytest.approx(dict.fromkeys(times, rate), rel=0.01)


@pytest.mark.parametrize("metric", LIBRARIES)
def test_each_librarys_counter_is_found_and_its_probes_are_left_out(fleet, metric):
    assert rates(fleet.one(namespace=metric)) == steady(3)


def test_copies_count_once_and_every_container_gets_the_total(fleet):
    assert [rates(one) for one in fleet.all(namespace="twice")] == [steady(8), steady(8)]


def test_clusters_are_kept_apart(fleet):
    assert [rates(one) for one in fleet.all(namespace="clusters")] == [steady(1), steady(2)]


@pytest.mark.parametrize(
    ("namespace", "rate"),
    [
        ("reset", 5),
        ("otel", 4),
        ("mesh", 10),
        ("federated", 8),
        ("added", 2),
        ("unused", 2),
        ("slices", 5),
        ("addresses", 4),
        ("both", 6),
    ],
)
def test_a_workload_is_counted_once_by_one_counter(fleet, namespace, rate):
    assert rates(fleet.one(namespace=namespace, name="web")) == steady(rate)


@pytest.mark.parametrize("namespace", ["scraped", "relay", "ingress", "namesake"])
def test_requests_are_not_given_to_a_workload_without_evidence(fleet, namespace):
    assert not rates(fleet.one(namespace=namespace))


def test_a_service_counts_only_while_it_leads_to_one_workload(fleet):
    assert rates(fleet.one(namespace="shared", name="web")) == steady(2, MINUTES[:30])
    assert not rates(fleet.one(namespace="shared", name="next"))


def test_processes_outside_pods_add_up_by_job(fleet):
    assert rates(fleet.one(name="billing")) == steady(4)


def test_a_rollout_is_neither_a_lull_nor_a_surge(fleet):
    assert rates(fleet.one(namespace="rollout")) == pytest.approx(
        dict.fromkeys(MINUTES, 6), rel=0.06
    )


def test_no_other_counter_stands_in_for_one_that_is_away(fleet):
    found = rates(fleet.one(namespace="outage"))
    assert found[T0] == 3
    assert max(found.values()) == 3
    assert max(found) <= at(15)


def test_overlapping_polls_agree_with_one_long_window(url, fleet):
    polled = Fleet()
    for start in range(at(22), at(40), 200):
        collect(url, start, start + 6 * MINUTE, into=polled)
    for key, history in polled.histories.items():
        whole = fleet.histories[key].between(at(22), start + 6 * MINUTE)
        assert set(samples(history, Metric.REQUESTS)) == set(samples(whole, Metric.REQUESTS)), key


def test_slices_of_time_join_up(url, fleet, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SAMPLES", 1000)
    for key, history in collect(url).histories.items():
        assert samples(history, Metric.REQUESTS) == samples(fleet.histories[key], Metric.REQUESTS)


def test_traffic_comes_with_the_profile_that_memory_came_with(url):
    collector = PrometheusCollector("main", PrometheusOptions(url=url), LOOPBACK)
    parts = [one for batch in collector.collect(T0, at(5)) for one in batch.histories]
    assert len({(one.key, one.profile) for one in parts}) == len({one.key for one in parts})


def test_a_traffic_query_takes_the_place_of_the_counters(url):
    fleet = collect(url, traffic_query=f'sum by (namespace, pod) (rate({HTTP}{{job="web"}}[5m]))')
    assert rates(fleet.one(namespace="mesh")) == steady(14)
    assert not rates(fleet.one(namespace="federated"))


def test_counters_go_with_a_memory_query_too(url):
    fleet = collect(url, memory_query='container_memory_working_set_bytes{namespace="mesh"}')
    assert rates(fleet.one()) == steady(10)


def is_for_traffic(request):
    return any(name in request.content for name in (f"%28{HTTP}".encode(), b"kube_endpoint"))


def test_a_poll_takes_four_short_queries_for_traffic(url):
    with (
        httpx.Client(base_url=url, trust_env=False) as server,
        gateway(lambda request: forward(server, request)) as (front, requests),
    ):
        collect(front, at(10), at(16))
    asked = list(filter(is_for_traffic, requests))
    assert [parse_qs(one.content.decode())["timeout"] for one in asked] == [["20s"]] * 4
    assert max(len(one.content) for one in asked) < 8000  # What proxies take in a URL.


@pytest.mark.parametrize("options", [{}, {"traffic_query": f"rate({HTTP}[5m])"}])
@pytest.mark.parametrize(
    "refusal",
    [
        error(422, "query processing would load too many samples into memory"),
        error(503, "query timed out in expression evaluation"),
        httpx.Response(403),
        httpx.Response(502),
        httpx.Response(200, json={"status": "success", "isPartial": True}),
    ],
)
def test_a_failure_is_a_warning_and_the_memory_is_whole(url, refusal, options):
    def answer(request):
        return refusal if is_for_traffic(request) else forward(server, request)

    with httpx.Client(base_url=url, trust_env=False) as server, gateway(answer) as (front, _):
        fleet = collect(front, T0, at(6), **options)
    assert len(samples(fleet.one(namespace="reset"))) == 13
    assert not any(map(rates, fleet.all()))
    assert [warning.partition(".")[0] for warning in fleet.warnings] == [
        "Traffic could not be read"
    ]


@pytest.mark.parametrize(
    ("server", "limit"),
    [
        ("prometheus", "--query.max-samples=60"),
        ("victoria-metrics", "-search.maxUniqueTimeseries=30"),
    ],
)
def test_counters_over_the_servers_limit_are_read_in_parts(server, limit):
    metrics = Cluster()
    for name in "abcdefghijklmnopqrst":
        pod = metrics.pod("shop", f"web-7c9d8b6f54-x2k9{name}", during(0, 1))
        for code in range(3):
            metrics.count(HTTP, pod | {"code": str(code)}, 1)
    with backfilled(metrics, server, [limit]) as url:
        assert rates(collect(url, T0, at(1)).one()) == steady(60, MINUTES[:2])


def test_a_poll_in_parts_counts_the_same_requests(url, fleet):
    assert contents(collect_in_parts(url)) == contents(fleet)
