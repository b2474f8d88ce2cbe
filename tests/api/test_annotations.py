from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest
from django.db import connection

from lowtide.units import HOUR, iso
from tests.support.api import Script
from tests.support.stored import MONDAY, flat, write


@pytest.fixture
def ids(organization):
    return {name: write(organization, flat(name, hours=1)).pk for name in ("api", "web", "db")}


def test_it_covers_a_workload_a_selection_or_the_fleet(api, ids):
    for title, covers in [
        ("one", {"workload": "api"}),
        ("two", {"workloads": ["api", ids["web"]]}),
        ("all", {}),
    ]:
        api.send("annotations", {"title": title, "start": MONDAY, **covers}, 201)
    seen = {name: [x["title"] for x in api.items("annotations", workload=name)] for name in ids}
    assert seen == {"api": ["all", "two", "one"], "web": ["all", "two"], "db": ["all"]}
    assert api.items("annotations", start=MONDAY + 1) == []


def test_the_same_key_twice_makes_one(api, ids, other_organization):
    first = api.send("annotations", {"workload": "api", "key": "v1", "start": MONDAY}, 201)
    assert api.send("annotations", {"workload": "api", "key": "v1"}) == first
    assert api.items("annotations", key="v1") == [first]
    Script(other_organization).send("annotations", {"key": "v1"}, 201)


@pytest.mark.django_db(transaction=True)
def test_the_same_key_at_the_same_moment_makes_one(api, organization, ids):
    scripts, barrier = [Script(organization) for _ in range(6)], Barrier(6)

    def post(script):
        barrier.wait()
        body = {"workload": "api", "key": "v1", "rollout": "r"}
        reply = script.client.post("/api/v1/annotations", body, "application/json")
        connection.close()
        return reply.status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(post, scripts)) == [200] * 5 + [201]
    assert api.get("annotations")["total"] == 1


def test_an_edit_changes_only_what_it_gives(api, ids):
    body = {"workload": "api", "kind": "config", "title": "Fewer workers", "start": iso(MONDAY)}
    made = api.send("annotations", body, 201)
    route = f"annotations/{made['id']}"
    edited = api.send(route, {"end": MONDAY + HOUR, "rollout": "Diet"}, method="PATCH")
    assert edited == made | {"end": iso(MONDAY + HOUR), "rollout": "Diet"}
    assert api.items("annotations", rollout="diet") == [edited]
    widened = api.send(route, {"fleet_wide": True, "end": None}, method="PATCH")
    assert (widened["fleet_wide"], widened["workloads"], widened["end"]) == (True, [], None)


def test_deleting_it_frees_its_key(api):
    made = api.send("annotations", {"key": "v1"}, 201)
    api.send(f"annotations/{made['id']}", status=204, method="DELETE")
    api.get(f"annotations/{made['id']}", 404)
    api.send("annotations", {"key": "v1"}, 201)


@pytest.mark.parametrize(
    "body",
    [
        {"workloads": []},
        {"workload": ""},
        {"workload": True},
        {"workload_id": 1},
        {"fleet_wide": False},
        {"fleet_wide": 1},
        {"workload": "api", "fleet_wide": True},
        {"start": MONDAY, "end": MONDAY - 1},
        {"link": "javascript:alert(1)"},
        {"title": "\0"},
    ],
)
def test_a_slip_does_not_mark_the_whole_fleet(api, ids, body):
    api.send("annotations", body, 422)
    assert api.items("annotations") == []


def test_a_key_used_again_for_another_workload_is_refused(api, ids):
    first = api.send("annotations", {"workloads": ["api", "db"], "key": "run-7"}, 201)
    assert "has that key" in api.send("annotations", {"workload": "web", "key": "run-7"}, 409)
    assert api.send("annotations", {"workload": "db", "key": "run-7"}) == first
    assert api.items("annotations") == [first]


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"workload": ""}, "workload: It must be a workload's id or name."),
        ({"workloads": ["api", 1.5]}, "workloads.1: It must be a workload's id or name."),
        ([], "The body: It must be a JSON object."),
    ],
)
def test_a_fault_is_put_in_the_callers_words(api, body, says):
    assert api.send("annotations", body, 422) == f"invalid: {says}"


def test_a_deploy_of_a_meshed_app_marks_each_of_its_containers(api, organization):
    history = flat("cart", hours=1)
    ids = [
        write(organization, replace(history, key=history.key._replace(container=name))).pk
        for name in ("app", "istio-proxy")
    ]
    made = api.send("annotations", {"kind": "deploy", "workloads": ["cart"]}, 201)
    assert sorted(made["workloads"]) == ids
