"""The kube_*_annotations series, as kube-state-metrics spells them."""

import pytest

from lowtide.sources.prometheus.api import QueryError, TooMuchError
from lowtide.sources.prometheus.pods import Pods
from lowtide.sources.prometheus.shards import Shard
from lowtide.types import Level
from lowtide.units import MIB
from tests.sources.prometheus.reading import TIMES, at, collect, during, place
from tests.support.prometheus import SERVERS, Metrics, backfilled

TEAM, POLICY = "lowtide.io/team", "lowtide.io/policy"


def export(metrics, kind, labels, times=TIMES, **said):
    exported = {f"annotation_lowtide_io_{name}": value for name, value in said.items()}
    metrics.add(f"kube_{kind}_annotations", labels | exported, times)


def add_pod(metrics, namespace, name, born, *owners, **said):
    pod, times = {"namespace": namespace, "pod": name}, during(max(born, 0), 60)
    metrics.container(place(namespace, name), times, 300 * MIB)
    metrics.owner(pod, times, *owners)
    metrics.add("kube_pod_created", pod, times, at(born))
    export(metrics, "pod", pod | {"annotation_password": "hunter2"}, times, **said)


@pytest.fixture(scope="module", params=SERVERS)
def url(request):
    metrics = Metrics()
    old, new = [("ReplicaSet", f"api-{key}") for key in ("6d4cf56db6", "7c9f8b5d44")]
    add_pod(metrics, "shop", f"{old[1]}-bbbbb", -99, old, ("Deployment", "api"), policy="tight")
    add_pod(metrics, "shop", f"{new[1]}-ccccc", 40, new, ("Deployment", "api"), policy="cautious")
    add_pod(metrics, "shop", f"{old[1]}-zzzz9", 50, old, policy="tight")
    export(metrics, "namespace", {"namespace": "shop"}, cap_percent="80%")
    api = {"namespace": "shop", "deployment": "api", "pod": "kube-state-metrics-0"}
    export(metrics, "deployment", api, during(0, 58), team="payments")
    export(metrics, "deployment", api, during(58.5, 60))
    add_pod(metrics, "data", "sum-29000000-x2k9p", 5, ("Job", "sum-29000000"), ("CronJob", "sum"))
    cron_job = {"namespace": "data", "cronjob": "sum"}
    export(metrics, "cronjob", cron_job, team="data")
    export(metrics, "cronjob", cron_job | {"job": "another-exporter"})
    export(metrics, "job", {"namespace": "data", "job_name": "sum-29000000"}, policy="tight")
    with backfilled(metrics, request.param) as running:
        yield running


def test_each_level_is_read_as_it_was_at_the_end(url):
    before = collect(url, at(25), at(30)).one(name="api").declared
    assert before.at == at(30)
    assert before.levels == {
        Level.NAMESPACE: {"lowtide.io/cap-percent": "80%"},
        Level.WORKLOAD: {TEAM: "payments"},
        Level.POD: {POLICY: "tight"},
    }
    fleet = collect(url, at(55), at(90))
    after = fleet.one(name="api").declared.levels
    assert (after[Level.WORKLOAD], after[Level.POD]) == ({}, {POLICY: "cautious"})
    assert fleet.one(name="sum").declared.levels == {
        Level.WORKLOAD: {TEAM: "data"},
        Level.JOB: {POLICY: "tight"},
        Level.POD: {},
    }


def test_a_rollout_that_is_read_in_halves_has_one_answer(url, monkeypatch):
    replicas = Pods.replicas

    def only_in_halves(pods):
        if not pods._shard.pod_matcher:
            raise TooMuchError("Too many samples.", retry=False)
        return replicas(pods)

    monkeypatch.setattr(Pods, "replicas", only_in_halves)
    levels = collect(url, at(55)).one(name="api").declared.levels
    assert levels[Level.POD] == {POLICY: "cautious"}


def test_a_refused_query_for_annotations_costs_nothing_else(url, monkeypatch):
    def refuse(shard, query, at):
        raise QueryError("No.", retry=False)

    monkeypatch.setattr(Shard, "instant", refuse)
    fleet = collect(url, at(55))
    assert fleet.one(name="api").series
    assert fleet.one(name="api").declared is None
    assert "Annotations could not be read. No." in fleet.warnings
