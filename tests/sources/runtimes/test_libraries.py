"""Each library's metrics come to the same figures from each server, and from a file."""

import json

import pytest

from lowtide.sources.files.read import read_files
from lowtide.units import GIB
from tests.sources.prometheus.reading import T0, at, collect, during, place
from tests.sources.runtimes.expositions import CASES, figures
from tests.support.prometheus import SERVERS, WORKING_SET, Metrics, backfilled

TIMES = during(0, 10)


def exported():
    for name, (series, *_) in CASES.items():
        labels = place(name, "api-7c9d8b6f54-x2k9p", name)
        yield WORKING_SET, labels, GIB
        for job in ("pods", "services"):  # Scraped twice, by each of two Prometheus replicas.
            for replica in "ab":
                for metric, own, value in series:
                    yield metric, {**labels, **own, "job": job, "prometheus": replica}, value


@pytest.fixture(scope="module", params=[*SERVERS, "file"])
def histories(request, tmp_path_factory):
    if request.param == "file":
        path = tmp_path_factory.mktemp("export") / "all.json"
        result = [
            {"metric": {"__name__": name, **labels}, "values": [[T0, str(value)]]}
            for name, labels, value in exported()
        ]
        path.write_text(json.dumps(result))
        return {one.key.namespace: one for one in read_files([path])}
    metrics = Metrics()
    for name, labels, value in exported():
        metrics.add(name, labels, TIMES, value)
    with backfilled(metrics, request.param) as url:
        fleet = collect(url, T0, at(10))
    assert fleet.warnings == []
    return {one.key.namespace: one for one in fleet.all()}


ALLOCATORS = {
    **dict.fromkeys(("jemalloc", "jemalloc-stats"), "jemalloc"),
    **dict.fromkeys(("clickhouse", "tikv", "redis"), "built-in jemalloc"),
    **dict.fromkeys(("envoy", "mongo"), "built-in tcmalloc"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_librarys_metrics_become_ours(histories, name):
    _, runtime, expected = CASES[name]
    assert figures(histories[name]) == pytest.approx(expected)
    profile = histories[name].profile
    assert (profile.runtime, profile.allocator) == (runtime, ALLOCATORS.get(name))
