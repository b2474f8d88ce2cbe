import logging
from dataclasses import replace
from functools import partial
from importlib import import_module

import pytest
from django.apps import apps
from django.test import Client

from lowtide.api.scopes import Scope
from lowtide.fleet.models import Annotation
from lowtide.types import WorkloadKey
from lowtide.units import HOUR, iso
from tests.support.api import Script, checked
from tests.support.stored import MONDAY, analyzed, flat, write

ALERTMANAGER, AZURE = "webhooks/alertmanager", "/api/v1/webhooks/azure-monitor"
APP = "/subscriptions/0/resourcegroups/{}/providers/microsoft.app/containerapps/api"


def alerts(status="firing", start=MONDAY, **labels):
    alert = {
        "status": status,
        "labels": {"alertname": "HighMemory", **labels},
        "annotations": {"summary": "Near the limit\0"},
        "startsAt": iso(start).replace("Z", ".123456789Z"),
        "endsAt": iso(start + HOUR) if status == "resolved" else "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus:9090/graph",
    }
    return {"version": "4", "status": status, "alerts": [alert]}


def azure(condition="Fired", **essentials):
    essentials = {
        "alertId": "/subscriptions/0/providers/Microsoft.AlertsManagement/alerts/1",
        "alertRule": "High memory",
        "monitorCondition": condition,
        "firedDateTime": iso(MONDAY).replace("Z", ".3713213Z"),
        "alertTargetIDs": [APP.format("shop-rg")],
        "configurationItems": ["api"],
    } | essentials
    return {"data": {"essentials": essentials, "alertContext": {"properties": None}}}


@pytest.fixture
def paged(organization):
    write(organization, flat("api", hours=1))
    return partial(alerts, deployment="api")


def test_an_alert_is_one_incident_that_closes_when_it_resolves(api, paged):
    for _ in range(2):
        api.send(ALERTMANAGER, paged())
    (firing,) = api.items("annotations", kind="incident")
    assert (firing["title"], firing["end"]) == ("HighMemory: Near the limit", None)
    assert firing["link"] == "http://prometheus:9090/graph"
    for status in ("resolved", "firing"):
        api.send(ALERTMANAGER, paged(status))
    assert api.items("annotations") == [firing | {"end": iso(MONDAY + HOUR)}]
    api.send(ALERTMANAGER, paged("resolved", MONDAY + 2 * HOUR))
    assert [one["end"] for one in api.items("annotations")] == [
        iso(MONDAY + hours * HOUR) for hours in (3, 1)
    ]


def test_a_deleted_incident_stays_deleted_while_its_alert_repeats(api, paged):
    (pk,) = api.send(ALERTMANAGER, paged())["annotations"]
    api.send(f"annotations/{pk}", status=204, method="DELETE")
    api.send(ALERTMANAGER, paged())
    assert api.items("annotations") == []


def test_labels_choose_the_workload_or_the_sender_is_told_why_not(api, organization, caplog):
    keys = {
        "api": ("prod", "shop", "Deployment", "api", "api"),
        "cart": ("prod", "shop", "Deployment", "cart", "cart"),
        "staged": ("staging", "shop", "Deployment", "cart", "server"),
        "cron": ("prod", "shop", "CronJob", "cart", "cart"),
        "host": ("", "", "Host", "db-1", ""),
    }
    names = {
        write(organization, replace(flat(hours=1, replica=name), key=WorkloadKey(*key))).pk: name
        for name, key in keys.items()
    }
    names[analyzed(organization, flat("web", hours=1, replica="oddly-named")).pk] = "web"
    unmatched = "It names no watched workload."
    cases = [
        ({"namespace": "shop", "pod": "oddly-named"}, "web"),
        ({"namespace": "shop", "pod": "api-7f9c6-x2k4p", "container": "api"}, "api"),
        ({"deployment": "api", "pod": "oddly-named", "job": "web"}, "api"),
        ({"service": "api", "cluster": "spelt-otherwise"}, "api"),
        ({"deployment": "cart", "cluster": "prod"}, "cart"),
        ({"service": "cart", "cluster": "staging"}, "staged"),
        ({"node": "db-1"}, "host"),
        ({"deployment": "cart"}, "'cart' fits 2 workloads."),
        ({"namespace": "elsewhere", "deployment": "api"}, unmatched),
        ({"cluster": "staging", "deployment": "api"}, unmatched),
        ({"pod": "stranger-0", "job": "web"}, unmatched),
        ({"node": "n1", "job": "web"}, unmatched),
        ({"namespace": "shop"}, unmatched),
        ({"cluster": "prod"}, unmatched),
        ({"alertname": "Watchdog", "job": "web"}, "It fires when nothing is wrong."),
        ({"alertname": "LowtideLeak", "workload": "api"}, "It is Lowtide's own."),
    ]
    group = [alerts(**labels)["alerts"][0] for labels, _ in cases]
    reply = api.send(ALERTMANAGER, {"alerts": group})
    stored = {one["id"]: one["workloads"] for one in api.items("annotations")}
    outcomes = [" ".join(map(names.get, stored.pop(pk))) for pk in reply["annotations"]]
    for one in reply["ignored"]:
        outcomes.insert(one["index"], one["reason"][: one["reason"].index(".") + 1])
    assert (outcomes, stored) == ([wanted for _, wanted in cases], {})
    assert "Ignored the alert 'HighMemory' (and 6 more) for acme." in caplog.text


def test_an_azure_alert_on_an_unwatched_app_or_from_lowtides_rules_marks_nothing(api, organization):
    write(organization, replace(flat(hours=1), key=WorkloadKey("rg", "", "ContainerApp", "api")))
    own = azure(alertTargetIDs=[APP.format("rg")])
    own["data"]["alertContext"] = {"labels": {"alertname": "LowtideLeak", "workload": "api"}}
    names = [api.send(AZURE, body)["ignored"][0]["name"] for body in (azure(), own)]
    assert (names, api.items("annotations")) == (["High memory", "LowtideLeak"], [])


def test_an_upgrade_takes_unmatched_alerts_off_the_fleet_and_keeps_them(api, organization):
    released = {
        "Watchdog": {"key": "alertmanager:0a"},
        "Quota": {"key": "azure-monitor:0a"},
        "Meant, in Grafana": {"text": "Tags: outage, dns"},
        "Meant": {},
    }
    same = {"organization": organization, "kind": "incident", "start": MONDAY, "fleet_wide": True}
    for title, fields in released.items():
        Annotation(title=title, **same, **fields).save()
    import_module("lowtide.migrations.api.0002_unmatched_alerts").take_off_the_fleet(apps, None)
    assert {one["title"]: one["fleet_wide"] for one in api.items("annotations")} == {
        title: title.startswith("Meant") for title in released
    }


@pytest.mark.parametrize(
    "essentials",
    [{}, {"alertTargetIDs": ["/workspaces/logs"], "configurationItems": [APP.format("SHOP-RG")]}],
)
def test_an_azure_alert_finds_its_app_by_resource_id(api, organization, essentials):
    app, _ = (
        write(organization, replace(flat(), key=WorkloadKey(group, "", "ContainerApp", "api")))
        for group in ("Shop-RG", "other-rg")
    )
    api.send(AZURE, azure(**essentials))
    api.send(AZURE, azure("Resolved", resolvedDateTime=iso(MONDAY + HOUR), **essentials))
    (incident,) = api.items("annotations")
    assert (incident["workloads"], incident["end"]) == ([app.pk], iso(MONDAY + HOUR))


def test_only_azures_route_takes_a_token_in_the_url_and_only_a_narrow_one(
    api, organization, caplog
):
    def post(route, token, body):
        return Client().post(f"{route}?token={token}", body, "application/json")

    narrow = Script(organization, Scope.WEBHOOKS).token
    with caplog.at_level(logging.INFO):
        checked(post(AZURE, narrow, azure()), 200)
        checked(post(AZURE, narrow, {}), 422)
        checked(post(AZURE, api.token, azure()), 403)
        checked(post(f"/api/v1/{ALERTMANAGER}", narrow, alerts()), 401)
    assert "azure-monitor" in caplog.text
    assert narrow not in caplog.text
