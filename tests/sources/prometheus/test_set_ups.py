"""One leaking container, as each common set-up stores it."""

import time
from urllib.parse import parse_qs

import httpx
import numpy as np
import pytest

from lowtide.analysis.model.lives import split_lives
from lowtide.findings.models import Finding
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.blind_spots import explain_blind_spots
from lowtide.ingest.on_demand import collect_now
from lowtide.sources.base import SourceError
from lowtide.sources.prometheus.copies import as_one_scrape
from lowtide.sources.prometheus.rows import Row
from lowtide.store.merging import merge_series, merge_spans
from lowtide.types import EventKind, History, Metric, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.sources.prometheus.reading import (
    Fleet,
    collect,
    collect_in_parts,
    contents,
    place,
    samples,
)
from tests.sources.prometheus.test_connection import forward, gateway
from tests.support.prometheus import WORKING_SET, Metrics, backfilled
from tests.support.stored import refreshed, series

END = int(time.time()) // HOUR * HOUR - HOUR
LIFE = 16 * HOUR
START = END - 3 * LIFE - 8 * HOUR
RESTART = START + 3 * LIFE  # The last of three.
NEAR = range(RESTART - 30 * MINUTE, RESTART + 30 * MINUTE, MINUTE)
TIMES = sorted({*range(START, END, 10 * MINUTE), *NEAR})
POD, CPU = "cart-7c9d8b6f54-x2k9p", "container_cpu_usage_seconds_total"
STARTED = "container_start_time_seconds"
OTEL = {"k8s_namespace_name": "shop", "k8s_pod_name": POD, "k8s_container_name": "app"}
SCRAPER = {"namespace": "monitoring", "pod": "agent-0", "container": "agent"}


def age(at):
    return (at - START) % LIFE


def memory(at):
    return 200 * MIB + age(at) * 810 * MIB // LIFE


def scraped(offset=20):
    return [at + offset for at in TIMES]


def add_usage(metrics, labels, times, names=(WORKING_SET, CPU), started=None):
    metrics.add(names[0], labels, times, memory)
    metrics.add(names[1], labels, times, lambda at: age(at) / 10)
    if started is not None:
        metrics.add(STARTED, labels, times, lambda at: at - age(at) + started)


def add_state(metrics, cluster, renamed=()):
    def add(metric, own, value=1):
        labels = {f"exported_{name}" if name in renamed else name: own[name] for name in own}
        target = {name: SCRAPER[name] for name in renamed}
        metrics.add(metric, {"cluster": cluster, **target, **labels}, scraped(40), value)

    container = place("shop", POD)
    for which in ("limits", "requests"):
        add(f"kube_pod_container_resource_{which}", {**container, "resource": "memory"}, GIB)
    add("kube_pod_container_status_restarts_total", container, lambda at: (at - START) // LIFE)
    add("kube_pod_container_status_last_terminated_reason", {**container, "reason": "OOMKilled"})
    owned = {"namespace": "shop", "pod": POD, "owner_kind": "ReplicaSet", "owner_name": POD[:-6]}
    add("kube_pod_owner", owned)
    owner = {"owner_kind": "Deployment", "owner_name": "cart"}
    add("kube_replicaset_owner", {"namespace": "shop", "replicaset": POD[:-6], **owner})


def add_otel(metrics, labels, size, seconds):
    labels = {**OTEL, **labels}
    names = f"container_memory_working_set{size}", f"container_cpu_time{seconds}"
    add_usage(metrics, {**labels, "k8s_deployment_name": "cart"}, scraped(), names)
    labels["k8s_container_status_last_terminated_reason"] = "OOMKilled"
    for which in ("limit", "request"):
        metrics.add(f"k8s_container_memory_{which}{size}", labels, scraped(40), GIB)
    metrics.add("k8s_container_restarts", labels, scraped(40), lambda at: (at - START) // LIFE)


def add_docker(metrics, name, times, *, has_cpu=True):
    labels = {"cluster": name, "instance": "vm:8080", "name": "cart", "id": f"/docker/{name}"}
    metrics.add(WORKING_SET, labels, times, memory)
    metrics.add(STARTED, labels, times, START - 30 * DAY)
    metrics.add("container_spec_memory_limit_bytes", labels, times, GIB)
    for core in ("cpu00", "cpu01") * has_cpu:
        metrics.add(CPU, {**labels, "cpu": core}, times, lambda at: age(at) / 20)


def every_set_up():
    metrics = Metrics()
    for cluster in ("victoria", "kube-prometheus", "no-image"):
        labels = place("shop", POD, cluster=cluster, metrics_path="/metrics/cadvisor")
        if cluster == "kube-prometheus":
            for life in range(4):
                times = [at for at in scraped() if (at - START) // LIFE == life]
                add_usage(metrics, {**labels, "id": f"/{life}", "image": "a:1"}, times, started=0)
        else:
            image = {"image": "a:1"} if cluster == "victoria" else {}
            add_usage(metrics, labels | image, scraped(), started=0)
        add_usage(metrics, {**labels, "metrics_path": "/metrics/resource"}, scraped(47), started=6)
        add_state(metrics, cluster)

    exported = {f"exported_{name}": value for name, value in place("shop", POD).items()}
    add_usage(metrics, {"cluster": "exported", **SCRAPER, **exported}, scraped(), started=0)
    metrics.add(WORKING_SET, {"cluster": "exported", **SCRAPER, "id": "/"}, scraped(), 9 * GIB)
    add_state(metrics, "exported", SCRAPER)
    add_usage(metrics, place("shop", POD, cluster="namespace"), scraped(), started=0)
    add_state(metrics, "namespace", ["namespace"])

    add_otel(metrics, {"k8s_cluster_name": "otel", **SCRAPER}, "_bytes", "_seconds_total")
    add_otel(metrics, {"k8s_cluster_name": "otel-no-units"}, "", "")
    add_otel(metrics, {"cluster": "otel-too"}, "_bytes", "_seconds_total")
    add_usage(metrics, place("shop", POD, cluster="otel-too", image="a:1"), scraped(), started=0)
    add_state(metrics, "otel-too")
    heap = {**OTEL, "k8s_cluster_name": "otel"}
    metrics.add("nodejs_heap_size_used_bytes", heap, NEAR, 50 * MIB)
    metrics.add("http_server_request_duration_seconds_count", heap, NEAR, lambda at: at - START)

    add_docker(metrics, "docker", scraped())
    add_docker(metrics, "docker-no-cpu", scraped(), has_cpu=False)
    stopped = [at for at in scraped() if not RESTART - 25 * MINUTE < at < RESTART]
    add_docker(metrics, "docker-stopped", stopped)
    return metrics


PODS = (
    *("victoria", "kube-prometheus", "no-image", "exported", "namespace"),
    *("otel", "otel-no-units", "otel-too"),
)
DOCKER = ("docker", "docker-stopped", "docker-no-cpu")


@pytest.fixture(scope="module")
def url():
    with backfilled(every_set_up()) as url:
        yield url


@pytest.fixture(scope="module")
def whole(url):
    return collect(url, START, END)


@pytest.fixture(scope="module")
def polled(url):
    fleet = Fleet()
    for start in range(RESTART - 4 * MINUTE, RESTART + 13 * MINUTE, 4 * MINUTE):
        collect(url, start, start + 6 * MINUTE, into=fleet)
    for history in fleet.all():
        history.series, history.spans = merge_series(history.series), merge_spans(history.spans)
    return fleet


def test_each_set_up_gives_one_workload_and_no_warning(whole):
    assert set(whole.histories) == {
        *(WorkloadKey(scope, "shop", "Deployment", "cart", "app") for scope in PODS),
        *(WorkloadKey(scope, "", "Container", "cart") for scope in DOCKER),
    }
    assert not whole.warnings


@pytest.mark.parametrize("scope", [*PODS, *DOCKER[:2]])
def test_a_restart_is_one_new_life_in_a_long_read_and_in_polls(whole, polled, scope):
    history = whole.one(scope=scope)
    lives = split_lives(history, Metric.WORKING_SET)
    assert [life.times[0] - START for life in lives] == [20 + n * LIFE for n in range(4)]
    assert {life.limit for life in lives} == {GIB}
    assert history.levels(Metric.CPU).popitem()[1].values.max() == pytest.approx(1e5, rel=0.05)
    recent = split_lives(polled.one(scope=scope), Metric.WORKING_SET)
    assert [life.start for life in recent if life.end > RESTART] == [lives[-1].start]
    assert len(recent) == (1 if scope == "docker-stopped" else 2)
    kind = EventKind.OOM_KILL if scope in PODS else EventKind.RESTART
    (event,) = set(polled.one(scope=scope).events)
    assert (event.kind, event) == (kind, max(history.events))


@pytest.mark.parametrize("scope", ["victoria", "kube-prometheus", "otel-too"])
def test_a_second_scrape_of_a_container_adds_no_samples(whole, scope):
    assert samples(whole.one(scope=scope)) == [(POD, at, memory(at)) for at in scraped()]


def test_opentelemetry_gives_releases_requests_heaps_and_traffic(whole):
    history = whole.one(scope="otel")
    assert {(span.release, span.request_bytes) for span in history.spans} == {("7c9d8b6f54", GIB)}
    assert {Metric.HEAP_USED, Metric.REQUESTS} <= {one.metric for one in history.series}


def test_the_leak_is_found_and_no_raise_or_cut_is_advised(url, organization):
    source = Source(organization=organization, kind=SourceKind.PROMETHEUS, name="m", operator=True)
    source.options = {"url": url}
    source.save()
    list(collect_now(source, START, END))
    results = {}
    for workload in map(refreshed, Workload.of(organization)):
        kinds = Finding.of(organization).filter(workload=workload).values_list("kind")
        results[workload.scope] = ("leak",) in kinds, workload.advice.action
    assert results == dict.fromkeys([*PODS, *DOCKER], (True, "fix_first"))
    seen = {row.signal: (row.seen, row.total) for row in explain_blind_spots(source)}
    assert (seen["Restarts"], seen["OOM kills"], seen["Heaps"]) == ((10, 11), (8, 11), (1, 11))


def test_a_stored_creation_time_hides_no_restart_of_a_docker_container():
    history = History(
        WorkloadKey("main", "", "Container", "cart"),
        [series("cart", TIMES, [memory(at) for at in TIMES])],
        [Span("cart", START, END, GIB, started_at=START - 30 * DAY)],
    )
    starts = [life.start for life in split_lives(history, Metric.WORKING_SET)]
    assert starts == [START + n * LIFE for n in range(4)]


def test_the_other_endpoint_fills_an_outage_of_cadvisor():
    def row(times, **labels):
        return Row(labels, np.array(times), np.array(times))

    usage = [row([0, 60, 1200], image="a:1"), row(range(30, 1200, 300))]
    rows = as_one_scrape({Metric.WORKING_SET: usage})[Metric.WORKING_SET]
    assert [(one.label("image"), one.times.tolist()) for one in rows] == [
        ("a:1", [0, 60, 1200]),
        ("a:1", [630]),
    ]


def google_error(code, message):
    return httpx.Response(code, json={"error": {"code": code, "message": message, "status": "X"}})


def test_google_is_asked_again_without_the_parameters_that_it_refuses(url, polled):
    def google(request):
        known = {"query", "time", "start", "end", "step", "timeout"}
        for name in parse_qs(request.content.decode()).keys() - known:
            return google_error(400, f'Invalid JSON payload received. Unknown name "{name}".')
        assert b"__name__" not in request.content
        return forward(prometheus, request)

    with (
        httpx.Client(base_url=url, trust_env=False) as prometheus,
        gateway(google) as (front, asked),
    ):
        fleet = collect(front, RESTART, RESTART + 5 * MINUTE)
    assert (fleet.histories.keys(), fleet.warnings) == (polled.histories.keys(), [])
    assert sum(b"partial_response" in request.content for request in asked) == 1


@pytest.mark.parametrize("code", [400, 403, 429])
def test_googles_reason_is_shown_without_the_token(code):
    with (
        gateway(lambda request: google_error(code, "Billing is off for hunter2.")) as (url, _),
        pytest.raises(SourceError, match="Billing is off for …"),
    ):
        collect(url, token="hunter2")


def test_every_set_up_can_be_read_in_parts(url, whole):
    assert contents(collect_in_parts(url, START, END)) == contents(whole)
