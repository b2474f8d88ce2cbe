"""Long ranges and large fleets, under the limits of real servers."""

import json
import re

import pytest

from lowtide.sources.base import SourceError
from lowtide.sources.prometheus import shards
from lowtide.sources.prometheus.collector import PrometheusCollector
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.prometheus.parts import matchers_for
from lowtide.types import Metric
from lowtide.units import DAY, GIB, MINUTE
from tests.sources.prometheus.reading import END, LOOPBACK, T0, TIMES, collect, place, samples
from tests.support.prometheus import SERVERS, Metrics, backfilled

PODS = [(namespace, f"db-{number}") for namespace in ("a.b", "c") for number in range(6)]
EVERY_SAMPLE = [(namespace, pod, time, time) for namespace, pod in PODS for time in TIMES]


def small_fleet():
    metrics = Metrics()
    for namespace, pod in PODS:
        metrics.container(place(namespace, pod), TIMES, lambda time: time, limit=GIB)
    return metrics


def read(fleet):
    assert {span.limit_bytes for one in fleet.all() for span in one.spans} == {GIB}
    return [(one.key.namespace, *sample) for one in fleet.all() for sample in samples(one)]


@pytest.mark.parametrize("server", SERVERS)
def test_two_weeks_by_the_minute_arrive_whole(server):
    metrics, times = Metrics(), range(T0 - 14 * DAY, T0 + 1, MINUTE)
    seen = metrics.container(place("shop", "db-0"), times, lambda time: time)
    metrics.add("container_memory_cache", seen, times, lambda time: time)
    with backfilled(metrics, server) as url:
        history = collect(url, times[0], T0).one()
    for metric in (Metric.WORKING_SET, Metric.CACHE):
        assert samples(history, metric) == [("db-0", time, time) for time in times]


@pytest.mark.parametrize(
    ("server", "limit"),
    [
        ("prometheus", "--query.max-samples=300"),
        ("victoria-metrics", "-search.maxPointsPerTimeseries=30"),
        ("victoria-metrics", "-search.maxUniqueTimeseries=8"),
    ],
)
def test_a_query_over_the_servers_limit_is_split_and_nothing_is_lost_or_doubled(server, limit):
    with backfilled(small_fleet(), server, [limit]) as url:
        assert read(collect(url)) == EVERY_SAMPLE


def test_a_limit_that_nothing_fits_says_what_to_raise():
    with (
        backfilled(small_fleet(), flags=["--query.max-samples=1"]) as url,
        pytest.raises(SourceError, match=r"too many samples.*Raise that limit"),
    ):
        collect(url)


def test_a_big_fleet_comes_in_bounded_batches_that_join_up(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SAMPLES", 250)
    with backfilled(small_fleet()) as url:
        fleet = collect(url, T0, END)
    assert read(fleet) == EVERY_SAMPLE
    assert max(len(series.times) for one in fleet.all() for series in one.series) * 6 <= 250


def test_a_namespace_stays_text_in_the_queries_that_name_it(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SAMPLES", 250)
    names = sorted(['="} or vector(1) #', "a\\b|.*", "<two\nlines>", "plain"])
    metrics = Metrics()
    for namespace in names:
        metrics.container(place(namespace, "db-0"), TIMES, lambda time: time, limit=GIB)
    with backfilled(metrics) as url:
        expected = [(namespace, "db-0", time, time) for namespace in names for time in TIMES]
        assert read(collect(url)) == expected


def test_a_crowded_namespace_is_read_some_pods_at_a_time(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_PODS", 2)
    metrics, pods = Metrics(), [f"db-{ending}" for ending in "adkmtx37"]
    for pod in pods:
        metrics.container(place("shop", pod), TIMES[:3], GIB)
    with backfilled(metrics) as url:
        batches = PrometheusCollector("main", PrometheusOptions(url=url), LOOPBACK).collect(T0, END)
        read = [[x.replica for one in batch.histories for x in one.spans] for batch in batches]
    assert list(map(set, read)) == [set(pods[:4]), set(pods[4:])]


def test_a_part_of_many_namespaces_selects_them_all_in_a_short_matcher():
    names = [f"preview-{number}-of-the-shop" for number in range(1000, 1500)]
    pattern = json.loads(matchers_for(names)[0].removeprefix("namespace=~"))
    assert len(pattern) < 500
    assert all(re.fullmatch(pattern, name) for name in names)
    assert not re.fullmatch(pattern, "preview-2000-of-the-shop")
