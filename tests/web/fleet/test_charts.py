"""The charts that the Fleet page opens on."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from lowtide.findings.models import Finding, Summary
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, Workload
from lowtide.jobs import queue
from lowtide.totals.members import SummedWorkloads
from lowtide.totals.movers import Parts, movement
from lowtide.types import Event, EventKind, Profile
from lowtide.units import DAY, GIB, HOUR, MIB, iso
from lowtide.web.fleet.charts import treemap as treemap_module
from tests.support.api import Script
from tests.support.browser import launch, serious_accessibility_faults, watched_page
from tests.support.stored import MONDAY, analyzed, flat
from tests.support.totals import pods, totalled

NOON, END = MONDAY + 12 * HOUR, MONDAY + DAY


def get(client, name, status=200, **query):
    reply = client.get(f"/o/acme/fleet/{name}", query)
    assert reply.status_code == status
    return reply.json() if reply["Content-Type"] == "application/json" else reply.content.decode()


def steady(organization, name, mib=100, **rest):
    return totalled(organization, pods((MONDAY, END, mib), name=name, every=HOUR // 6, **rest))


@pytest.fixture
def moving(organization):
    """At noon one doubles its replicas and grows by half, one comes, and one goes."""
    before, after = [(MONDAY, NOON, 100)] * 2, [(NOON, END, 150)] * 4
    totalled(organization, pods(*before, *after, team="shop"))
    totalled(organization, pods((NOON, END, 70), name="fresh", team="shop"))
    totalled(organization, pods((MONDAY, NOON, 30), name="old", team="core"))
    steady(organization, "<b>still</b>", team="core")


def test_a_change_is_split_exactly(organization, viewer, moving):
    members = SummedWorkloads.of(organization, Workload.of(organization))
    moved = movement(members, HOUR, MONDAY + HOUR, END - HOUR, 4)
    assert moved.parts == pytest.approx(Parts(250 * MIB, 150 * MIB, 70 * MIB, -30 * MIB))
    assert moved.after - moved.before == pytest.approx(moved.parts.total)
    assert [one.workload.name for one in (*moved.grew, *moved.shrank)] == ["api", "fresh", "old"]
    page = get(viewer, "movers", **{"from": iso(END), "to": iso(MONDAY)})
    for words in ("+440 MiB", "+250 MiB more replicas", "+150 MiB larger replicas", "2 → 4"):
        assert words in page
    assert "No workload grew or shrank" in get(viewer, "movers", to=iso(MONDAY + HOUR))


def test_replicas_first_scraped_minutes_apart_are_no_change(organization, viewer):
    totalled(organization, pods((MONDAY + 1500, END, 100), (MONDAY + 1700, END, 100), every=240))
    assert "No workload grew or shrank" in get(viewer, "movers", **{"from": iso(MONDAY - DAY)})


def test_a_deleted_workload_loses_its_tile_before_it_retires(organization, viewer):
    now = queue.now()
    for name, days in (("running", 5), ("paused", 4), ("deleted", 1)):
        analyzed(organization, flat(name, start=now - 5 * DAY, hours=24 * days, limit=GIB))
    (group,) = get(viewer, "treemap")["groups"]
    assert {tile["name"] for tile in group["tiles"]} == {"running", "paused"}


def test_an_outage_at_one_end_is_no_change(organization, viewer):
    steady(organization, "api")
    totalled(organization, pods((MONDAY, NOON, 500), name="far"), name="silent")
    page = get(viewer, "movers")
    assert "No workload grew or shrank" in page
    assert "Leaves out 1 workload" in page


def test_small_groups_are_joined_and_a_group_links_to_its_workloads(organization, viewer):
    for number in range(10):
        steady(organization, f"w{number}", 100 + number, team=f"t&{number}" if number < 9 else None)
    data = get(viewer, "series", cluster="prod")
    first, second, *_, rest = data["groups"]
    assert (first["name"], first["url"]) == ("No team", "/o/acme/?cluster=prod&team=-")
    assert second["url"] == "/o/acme/?cluster=prod&team=t%268"
    assert (rest["name"], rest["now"]["used"], rest["used"][0]) == ("2 others", *[201 * MIB] * 2)
    assert data["now"]["used"] == sum(group["used"][-1] for group in data["groups"])
    alone = get(viewer, "series", team="-")
    assert (alone["by"], [group["name"] for group in alone["groups"]]) == ("workload", ["w9"])


def test_marks_are_the_fleets_changes_and_the_chosen_workloads_incidents(organization, viewer):
    api, web = steady(organization, "api", team="shop"), steady(organization, "web")

    def mark(kind, start, title, *workloads, automatic=False):
        fields = {"kind": kind, "start": start, "title": title, "automatic": automatic}
        annotation = Annotation(organization=organization, fleet_wide=not workloads, **fields)
        save_annotation(annotation, workloads)

    mark("config", NOON, "New nodes")
    mark("deploy", NOON, "Routine", api)
    mark("incident", MONDAY - DAY, "Earlier", api)
    mark("incident", NOON, "Elsewhere", web)
    for number in range(8):
        mark("incident", NOON + 60 + number, "1 OOM kill", api, automatic=True)
    data = get(viewer, "series", team="shop")
    ((change,),) = [slot["items"] for slot in data["changes"]]
    assert change["title"] == "New nodes"
    assert viewer.get(change["url"]).status_code == 200
    (slot,) = data["incidents"]
    assert (slot["count"], len(slot["items"]), data["incident_workloads"]) == (8, 6, 1)
    assert slot["items"][0]["url"] == f"/o/acme/workloads/{api.pk}/incidents/{NOON + 67}/?team=shop"


def test_the_figures_are_those_of_reclaim_and_the_table(organization, viewer):
    now = queue.now()
    analyzed(organization, flat("roomy", start=now - 8 * DAY, hours=8 * 24, limit=4 * GIB))
    young = flat("young", start=now - HOUR, hours=1)
    analyzed(organization, replace(young, events=[Event(now - 600, EventKind.OOM_KILL, "young-0")]))
    analyzed(organization, flat("new", start=now - HOUR, hours=1, limit=GIB // 2))
    reclaimable = Script(organization).get("reclaim")["reclaimable"]["bytes"]
    data = get(viewer, "treemap")
    assert data["reclaimable"] in viewer.get("/o/acme/reclaim/").content.decode()
    tiles = {
        x["name"]: (x["size"], x["reclaimable"], x["risk"]) for x in data["groups"][0]["tiles"]
    }
    assert tiles["roomy"] == (4 * GIB, reclaimable, "none")
    assert tiles["young"][2] == "urgent"
    assert tiles["new"] == (GIB // 2, None, None)
    rows, now = Summary.of(organization), get(viewer, "series")["now"]
    assert now["used"] == sum(row.replicas * row.current_bytes for row in rows)
    assert now["requested"] == sum(row.replicas * row.request_bytes for row in rows)


def test_small_tiles_are_joined_but_not_one_in_trouble(organization, viewer, monkeypatch):
    monkeypatch.setattr(treemap_module, "MOST_TILES", 1)
    *_, smallest = [steady(organization, f"w{mib}", mib) for mib in (40, 30, 20, 10)]
    finding = {"kind": "leak", "start": MONDAY, "end": END, "severity": "warning", "open": True}
    Finding(organization=organization, workload=smallest, **finding).save()
    (group,) = get(viewer, "treemap")["groups"]
    assert [(tile["name"], tile["size"] // MIB, tile["findings"]) for tile in group["tiles"]] == [
        ("w40", 40, []),
        ("w10", 10, ["Leak"]),
        ("2 smaller", 50, []),
    ]


def test_nothing_to_show_and_bad_addresses(organization, other_organization, viewer):
    steady(other_organization, "theirs")
    assert get(viewer, "series") is None
    assert get(viewer, "treemap") == {"groups": [], "reclaimable": None, "worth": []}
    assert "too little" in get(viewer, "movers", 400)
    steady(organization, "api")
    assert get(viewer, "series", end=iso(MONDAY - DAY))["groups"] == []
    assert "Group by" in get(viewer, "series", 400, by="colour")
    assert "range must be" in get(viewer, "series", 400, range="2w")
    assert "soon" in get(viewer, "movers", 400, to="soon")


def test_in_a_browser(live_server, organization, viewer, moving):
    totalled(organization, replace(pods((MONDAY, END, 10), name="x"), profile=Profile(team="<i>")))
    incident = Annotation(organization=organization, kind="incident", start=NOON, title="Outage")
    save_annotation(incident, Workload.of(organization).filter(name="api"))
    url = live_server.url.replace("localhost", "127.0.0.1")
    laptop = {"width": 1440, "height": 900}
    with sync_playwright() as driver, watched_page(launch(driver), viewport=laptop) as page:
        cookie = viewer.cookies["sessionid"]
        page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": url}])
        page.goto(f"{url}/o/acme/")
        expect(page.locator("[data-figure=used] b")).to_have_text("780 MiB")
        expect(page.locator("[data-groups] a")).to_contain_text(["<i>", "core", "shop"])
        expect(page.locator(".tile")).to_have_count(4)
        expect(page.locator("#workloads tbody tr").first).to_be_in_viewport()
        page.get_by_role("button", name="api: Outage").click()
        expect(page.locator(".marks").get_by_role("link", name="api: Outage")).to_be_visible()
        assert serious_accessibility_faults(page) == []
        page.keyboard.press("Escape")

        box = page.locator(".plot canvas").bounding_box()
        page.mouse.move(box["x"] + 100, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 50)
        page.mouse.up()
        expect(page.locator(".movers .whole")).to_contain_text("+440 MiB")
        page.locator("[data-groups]").get_by_role("link", name="shop").click()
        expect(page).to_have_url(re.compile(r"team=shop&from="))
        expect(page.locator(".movers .whole")).to_contain_text("+470 MiB")
        expect(page.locator("[data-by]")).to_have_value("workload")
