import re
from dataclasses import replace

import pytest

from lowtide.fleet.models import Workload
from lowtide.types import Event, EventKind
from lowtide.units import HOUR, iso
from tests.api.test_webhooks import alerts
from tests.support.api import checked
from tests.support.changes import day, deployed
from tests.support.stored import MONDAY, analyzed, flat, write


@pytest.fixture
def names(organization):
    histories = {"api": flat("api", hours=1), "web": flat("web", hours=1)}
    key = histories["api"].key
    histories["staged"] = replace(histories["api"], key=key._replace(scope="staging"))
    histories["sidecar"] = replace(histories["api"], key=key._replace(container="envoy"))
    return {write(organization, history).pk: name for name, history in histories.items()}


def test_a_deploy_script_needs_only_another_base_url(api, names):
    text = 'Deployed <a href="https://ci.example/1">v2</a><br>by the pipeline'
    body = {"dashboardUID": "x", "panelId": 1, "time": MONDAY * 1000 + 339, "text": text}
    reply = api.send("/api/annotations", body | {"tags": ["deploy", "web"]})
    assert reply["message"] == "Annotation added"
    route = f"/api/annotations/{reply['id']}"
    api.send(route, {"timeEnd": (MONDAY + 90) * 1000}, method="PATCH")
    (made,) = api.items("annotations", workload="web", kind="deploy")
    assert (made["start"], made["end"]) == (iso(MONDAY), iso(MONDAY + 90))
    assert (made["title"], made["link"]) == ("Deployed v2", "https://ci.example/1")
    assert made["text"] == "by the pipeline\nTags: deploy, web"
    assert api.send(route, method="DELETE")["message"] == "Annotation deleted"
    assert api.items("annotations") == []


def test_the_graphite_form_has_seconds_and_tags_between_spaces(api, names):
    body = {"what": "v2", "when": MONDAY, "tags": "config web", "data": "Fewer workers"}
    assert api.send("/api/annotations/graphite", body)["message"] == "Graphite annotation added"
    (made,) = api.items("annotations", workload="web", kind="config")
    assert (made["start"], made["title"], made["fleet_wide"]) == (iso(MONDAY), "v2", False)


@pytest.mark.parametrize(
    ("tags", "kind", "covered"),
    [
        (["web"], "deploy", {"web"}),
        (["Release", "service:api", "env:staging"], "deploy", {"staged"}),
        (["deploy", "api", "prod"], "deploy", {"api"}),
        (["api", "prod", "container=envoy"], "deploy", {"sidecar"}),
        (["outage", "staging/api", "web"], "incident", {"staged", "web"}),
        (["alert", "pod:web-0"], "incident", {"web"}),
        (["type:config"], "config", "fleet"),
        (["outage"], "incident", "fleet"),
        (["outage", "dns", "fleet"], "incident", "fleet"),
        ([], "note", "fleet"),
        (["deploy", "app:web", "namespace:elsewhere"], "note", "fleet"),
        (["deploy", "app:web", "cluster:staging"], "note", "fleet"),
        (["deploy", "service:unwatched"], "note", "fleet"),
        (["deploy", "unwatched"], "deploy", "fleet"),
        (["incident", "service:unwatched"], "incident", set()),
        (["incident", "statefulset:web"], "incident", set()),
        (["incident", "node:n1"], "incident", set()),
        (["alert"], "incident", set()),
        (["alert", "alertname:LowtideLeak", "workload:web"], "note", set()),
    ],
)
def test_tags_choose_the_kind_and_the_workloads(api, names, tags, kind, covered):
    reply = api.send("/api/annotations", {"text": "Something", "tags": tags})
    (made,) = api.items("annotations")
    marked = "fleet" if made["fleet_wide"] else {names[pk] for pk in made["workloads"]}
    assert (made["kind"], marked) == (kind, covered)
    assert bool(reply["warning"]) == (not covered)


def test_a_name_in_two_clusters_is_refused_with_the_choices(api, names):
    said = api.send("/api/annotations", {"text": "v2", "tags": ["deploy", "api"]}, 422)
    assert said.startswith("ambiguous_workload")
    assert re.findall(r"(\S+) \(id", said) == ["prod/shop/api", "staging/shop/api"]
    assert api.items("annotations") == []


def found(api, status=200, **query):
    return checked(api.client.get("/api/annotations", query), status)


def post(api, text, *tags, hour=0, until=None):
    times = {"time": ms(hour), "timeEnd": until and ms(until)}
    return api.send("/api/annotations", {"text": text, "tags": tags, **times})["id"]


def ms(hour):
    return (MONDAY + hour * HOUR) * 1000


def test_what_was_posted_reads_back_and_survives_edits(api, names):
    pk = post(api, "It's v2\nby ci", "build:7", "web", until=1)
    (item,) = found(api, dashboardUID="any", panelId=2, orgId=1, alertId="")
    assert (item["id"], item["time"], item["timeEnd"]) == (pk, ms(0), ms(1))
    assert (item["text"], item["login"]) == ("It's v2<br>by ci", "ci")
    places = ["workload:web", "container:web", "namespace:shop", "cluster:prod"]
    assert item["tags"] == ["build:7", "web", "deploy", *places]
    route = f"/api/annotations/{pk}"
    api.send(route, item, method="PUT")
    assert checked(api.client.get(route), 200) == item
    api.send(route, {"text": "v3"}, method="PATCH")
    assert found(api) == [item | {"text": "v3"}]
    api.send(route, {"tags": ["web"]}, method="PATCH")
    assert found(api) == [item | {"text": "v3", "tags": item["tags"][1:]}]
    api.send(route, method="DELETE")
    assert found(api) == []


def test_a_search_finds_what_overlaps_its_range_with_the_latest_end_first(api):
    for text, hour, until in [("long", 0, 9), ("a", 1, None), ("b", 3, 4), ("c", 5, None)]:
        post(api, text, hour=hour, until=until)

    def texts(start, end, **query):
        return [one["text"] for one in found(api, **{"from": ms(start), "to": ms(end)}, **query)]

    assert texts(0, 9) == texts(0, 9, limit=0) == ["long", "c", "b", "a"]
    assert texts(0, 9, limit=2) == ["long", "c"]
    assert texts(4, 4) == ["long", "b"]
    assert texts(10, 11) == texts(0, 9, userId=1) == []
    assert "limit" in found(api, 422, limit=10_001)


def test_tags_and_type_narrow_a_search(api, organization, names):
    Workload.of(organization).filter(name="web").update(team="search")
    post(api, "web", "web", "build: 7", "a.c")
    post(api, "api", "config", "staging/api", "build:70", "abc")
    post(api, "all", "outage")
    api.send("webhooks/alertmanager", alerts(deployment="web"))
    for query, wanted in [
        ({"tags": "deploy"}, {"web"}),
        ({"tags": "kind:incident"}, {"all", "Hig"}),
        ({"tags": "fleet"}, {"all"}),
        ({"tags": "team:search"}, {"web", "Hig"}),
        ({"tags": "api"}, {"api"}),
        ({"tags": "workload:{api,web}"}, {"api", "web", "Hig"}),
        ({"tags": ["namespace:shop", "cluster:staging"]}, {"api"}),
        ({"tags": ["workload:api", "outage"]}, set()),
        ({"tags": ["workload:api", "outage"], "matchAny": "true"}, {"api", "all"}),
        ({"tags": "build"}, {"web", "api"}),
        ({"tags": "build:7"}, {"web"}),
        ({"tags": "a.c"}, {"web"}),
        ({"tags": "(["}, set()),
        ({"type": "alert"}, {"Hig"}),
        ({"type": "annotation"}, {"web", "api", "all"}),
    ]:
        assert {one["text"][:3] for one in found(api, **query)} == wanted, query


def test_deploys_kills_and_verdicts_are_drawn_and_link_to_their_pages(api, organization, viewer):
    history = deployed([400, 400, 400, 600, 600])
    history.events.append(Event(day(4) + HOUR, EventKind.OOM_KILL, "api-v4-a"))
    analyzed(organization, history)
    assert [one["time"] // 1000 for one in found(api, tags="deploy")] == list(
        map(day, (4, 3, 2, 1))
    )
    (kill,) = found(api, tags=["kill", "workload:api"])
    (verdict,) = found(api, tags=["verdict:regressed", "namespace:shop"])
    assert (kill["time"], verdict["time"]) == ((day(4) + HOUR) * 1000, day(3) * 1000)
    assert kill["text"].startswith("api: OOMKilled<br>")
    assert verdict["text"].startswith("api: Regressed<br>")
    for item in (kill, verdict):
        assert viewer.get(re.search('href="(.*)"', item["text"])[1]).status_code == 200
    assert found(api, tags=["verdict", "namespace:other"]) == []
    ids = [one["id"] for one in found(api)]
    assert len(set(ids)) == len(ids)


def test_what_people_wrote_is_never_markup(api):
    link = 'https://ci.example/?a=1&b="><img>'
    api.send("annotations", {"title": "<b>v2</b>", "text": "a && b", "link": link}, 201)
    assert found(api)[0]["text"] == (
        "&lt;b&gt;v2&lt;/b&gt;<br>a &amp;&amp; b<br>"
        '<a href="https://ci.example/?a=1&amp;b=&quot;&gt;&lt;img&gt;">Open</a>'
    )
