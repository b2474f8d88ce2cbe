"""Finding a workload by a pasted pod."""

from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from lowtide.types import Profile
from lowtide.units import DAY
from lowtide.web.fleet.pod_names import PodName, parse_pod
from tests.support.fleet import container, titles
from tests.support.stored import MONDAY, analyzed, flat, write

POD = "api-5d8f7c9b6-x2k4p"


def search(client, text, **query):
    return client.get("/o/acme/", {"q": text, **query}, follow=True)


def opened(response):
    """The workload and the pod that a search led to."""
    address = urlsplit(response.redirect_chain[-1][0])
    query = parse_qs(address.query)
    assert "start" in query or "replica" not in query
    return response.context["workload"], query.get("replica", [None])[0]


@pytest.fixture
def redis(organization):
    return {
        space: analyzed(
            organization,
            container("redis", "redis", namespace=space, profile=Profile(team=f"{space}s")),
        )
        for space in ("alpha", "beta")
    }


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (' "redis-0" ', ["redis-0"]),
        ("pod/redis-0", ["redis-0"]),
        ("beta/redis-0", ["redis-0", "beta"]),
        ("beta redis-0", ["redis-0", "beta"]),
        ("prod / beta / pods/redis-0", ["redis-0", "beta", "prod"]),
        ("redis-0 -n beta", ["redis-0", "beta"]),
        ("redis-0   2/2     Running   3 (5m ago)   4d", ["redis-0"]),
        ("pod/redis-0 0/1 CrashLoopBackOff 7 4d 10.0.0.1 node-1 <none>", ["redis-0"]),
        ("beta\tredis-0\t1/1\tRunning\t0\t4d", ["redis-0", "beta"]),
        ("NAME READY STATUS RESTARTS AGE\nredis-0 1/1 Running 0 4d\nredis-1 1/1", ["redis-0"]),
        ("redis-0 12m 300Mi", ["redis-0"]),
        ("replicaset.apps/api-5d8f7c9b6 3 3 3 9d", ["api-5d8f7c9b6"]),
        ("four words are prose", None),
        ("/", None),
    ],
)
def test_a_pod_is_read_from_what_people_paste(text, parts):
    assert parse_pod(text) == (parts and PodName(*parts))


def test_a_dead_pod_with_a_sidecar_opens_its_app_at_that_time(organization, viewer):
    proxy = analyzed(organization, container("api", "istio-proxy", 900, replica=POD, start=MONDAY))
    analyzed(organization, container("api", "server", replica=POD, start=MONDAY))
    app = analyzed(organization, container("api", "server", start=MONDAY + 9 * DAY))
    for path in (f"?q={POD}", f"?q=pod/{POD.upper()}", f"pods/prod/shop/{POD}"):
        target = viewer.get(f"/o/acme/{path}").url
        assert target.startswith(f"{app.get_absolute_url()}?replica={POD}&start=2026-04-05T23")
    target = viewer.get(f"/o/acme/pods/prod/shop/{POD}?container=istio-proxy").url
    assert target.startswith(proxy.get_absolute_url())


def test_a_name_in_two_namespaces_gives_choices_unless_something_settles_it(redis, viewer):
    choices = search(viewer, "redis-0").context["result"].found
    assert {choice.workload for choice in choices} == set(redis.values())
    assert all("?replica=redis-0&start=" in choice.url for choice in choices)
    for text in ("beta/redis-0", "PROD/Beta/redis-0"):
        assert opened(search(viewer, text)) == (redis["beta"], "redis-0")
    filtered = search(viewer, "redis-0", team="betas")
    assert opened(filtered) == (redis["beta"], "redis-0")
    assert "also a redis-0 in prod / alpha" in filtered.text


def test_a_pod_outside_the_filter_or_not_found_is_explained(redis, viewer):
    outside = search(viewer, "beta/redis-0", team="alphas")
    assert opened(outside) == (redis["beta"], "redis-0")
    assert "outside your filter (its team is betas)" in outside.text
    assert "Show the 2 workloads outside them" in search(viewer, "redis", cluster="edge").text

    for page in (search(viewer, "gamma/redis-0"), viewer.get("/o/acme/pods/prod/gamma/redis-0")):
        assert "ran elsewhere" in page.text
    assert page.status_code == 404
    unknown = search(viewer, "beta/redis-7")
    assert "No workload or pod named “redis-7” in beta" in unknown.text
    assert [one.workload for one in unknown.context["result"].owners] == [redis["beta"]]
    early = viewer.get("/o/acme/pods/prod/beta/redis-7", follow=True)
    assert opened(early) == (redis["beta"], None)
    assert "No samples of redis-7 have arrived" in early.text


def test_a_release_is_found_only_under_its_owners_name(organization, viewer):
    history = flat(hours=2)
    history = replace(history, spans=[span._replace(release="1") for span in history.spans])
    workload = analyzed(organization, history)
    assert search(viewer, "kafka-1").redirect_chain == []
    assert opened(search(viewer, "api-1"))[0] == workload


def test_a_pod_too_new_to_be_indexed_keeps_its_name(organization, viewer):
    workload = write(organization, flat(replica=POD, hours=1))
    assert opened(search(viewer, POD)) == (workload, POD)
    assert viewer.get(f"/o/acme/pods/staging/shop/{POD}").status_code == 404


def test_a_name_of_both_a_pod_and_a_workload_shows_both(redis, organization, viewer):
    analyzed(organization, container("redis-0-backup", "app", replica="Backup_1"))
    assert titles(viewer, "q=redis-0") == ["redis-0-backup/app"]
    assert "Which redis-0?" in search(viewer, "redis-0").text
    assert opened(search(viewer, "backup_1"))[1] == "Backup_1"
