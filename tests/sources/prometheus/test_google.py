from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.types import Metric
from lowtide.units import MIB
from tests.sources.prometheus.reading import (
    T0,
    at,
    collect,
    collect_in_parts,
    during,
    place,
    samples,
)
from tests.support.prometheus import Metrics, backfilled


def test_only_googles_service_has_its_clusters_renamed():
    url = "https://monitoring.googleapis.com/v1/projects/shop/location/global/prometheus"
    assert PrometheusOptions(url=url).is_google
    assert not PrometheusOptions(url=url, cluster_label="location").is_google
    assert not PrometheusOptions(url="http://127.0.0.1:9090").is_google


def test_clusters_of_one_name_stay_apart_whichever_of_them_a_poll_sees(monkeypatch):
    monkeypatch.setattr(PrometheusOptions, "is_google", True)
    metrics = Metrics()
    homes = (
        ("shop", "us-east1", 1, -10),
        ("shop", "asia-east1", 2, 20),
        ("ads", "us-east1", 3, 20),
    )
    for project, location, size, first in homes:
        pod = place("web", "db-0", cluster="prod", project_id=project, location=location)
        times = during(first, 40)
        metrics.container(pod, times, size * MIB)
        metrics.add("go_goroutines", pod, times, size)
        metrics.add("http_requests_total", pod, times, lambda time, size=size: size * (time - T0))
    with backfilled(metrics) as url:
        assert [key.scope for key in collect(url, end=at(10)).histories] == [
            "gke_shop_us-east1_prod"
        ]
        fleets = collect(url, at(30), at(40)), collect_in_parts(url, at(30), at(40))
    for fleet in fleets:
        assert fleet.warnings == []
        for project, location, size, _ in homes:
            history = fleet.one(scope=f"gke_{project}_{location}_prod")
            for metric, unit in (
                (Metric.WORKING_SET, MIB),
                (Metric.THREADS, 1),
                (Metric.REQUESTS, 1000),
            ):
                assert {value for *_, value in samples(history, metric)} == {size * unit}
