from dataclasses import replace

import pytest

from lowtide.fleet.annotations import annotations_on, save_annotation
from lowtide.incidents.models import LinkTemplate
from lowtide.types import Event, EventKind, History, Profile, Release
from lowtide.units import DAY, HOUR, MINUTE
from tests.support.incidents import KILLED_AT, killed
from tests.support.stored import MONDAY, analyzed, flat, write


@pytest.fixture
def base(organization):
    return f"/o/{organization.slug}/"


@pytest.fixture
def workload(organization):
    history, sibling = killed(), flat(mib=700, replica="<b>|sibling")
    history.series += sibling.series
    history.events += [
        Event(KILLED_AT - lead, EventKind.OOM_KILL, "old") for lead in (10 * MINUTE, 3 * DAY)
    ]
    history.releases = [Release("a", MONDAY - DAY, "api:1"), Release("b", MONDAY, "api:2")]
    return analyzed(organization, replace(history, profile=Profile(team="shop")))


@pytest.fixture
def address(base, workload):
    return f"{base}workloads/{workload.pk}/incidents/{KILLED_AT}/"


def test_the_page_tells_the_kill_and_what_was_around_it(viewer, address):
    text = viewer.get(address).text
    for expected in (
        "Spike between scrapes",
        "api OOMKilled at 23:55 UTC; limit 1 GiB, last seen at 300 MiB; third in 3 days",
        *("api-0", "node-1", "24 hours", "137 (SIGKILL)", "&lt;b&gt;|sibling", "700 MiB"),
        "Deploy, 24 hours before",
        f"incidents/{KILLED_AT - 10 * MINUTE}/",
        f"incidents/{KILLED_AT - 3 * DAY}/",
    ):
        assert expected in text


def test_the_timeline_is_in_order_and_names_stay_text(viewer, address):
    document = viewer.get(address, {"format": "json"}).json()
    assert (document["cause"], document["node"], document["exit_code"]) == ("spike", "node-1", 137)
    kinds = [entry["kind"] for entry in document["timeline"] if entry["kind"] != "reading"]
    assert kinds == ["kill", "change", "start", "kill", "incident"]
    markdown = viewer.get(address, {"format": "md"}).text
    assert "| 2026-04-06 23:55:20 | **OOMKilled (exit code 137): api-0** |" in markdown
    assert r"\<b\>\|sibling" in markdown
    assert viewer.get(address, {"format": "pdf"}).status_code == 400


def test_a_time_or_pod_with_no_kill_is_not_found(viewer, outsider, address):
    for time in (KILLED_AT - HOUR, 10**30):
        assert viewer.get(address.replace(str(KILLED_AT), str(time))).status_code == 404
    assert viewer.get(address, {"replica": "other"}).status_code == 404
    assert outsider.get(address).status_code == 404


def test_an_annotation_that_a_person_moved_still_opens_its_incident(viewer, workload, address):
    annotation = annotations_on(workload).filter(kind="incident").last()
    annotation.start -= HOUR
    save_annotation(annotation)
    assert viewer.get(address.replace(str(KILLED_AT), str(annotation.start))).status_code == 200


def test_a_kill_with_nothing_else_known_has_a_page(viewer, organization, base):
    history = History(killed().key, events=[Event(KILLED_AT, EventKind.RESTART, "")])
    page = f"{base}workloads/{write(organization, history).pk}/incidents/{KILLED_AT}/"
    assert "gives no reason or exit code" in viewer.get(page).text
    assert "Cannot tell" in viewer.get(page, {"format": "md", "replica": ""}).text


def test_the_list_follows_the_headers_filters(viewer, organization, base, workload):
    analyzed(organization, killed("cache", EventKind.PROBE_KILL))
    assert "Failed probe" in viewer.get(f"{base}incidents/").text
    rows = viewer.get(f"{base}incidents/", {"team": "shop"}).context["rows"]
    assert [str(row.annotation) for row in rows] == ["OOMKilled ×2", "OOMKilled"]


def test_a_teams_link_replaces_everyones_and_can_be_edited_and_deleted(
    editor, organization, base, address
):
    def save(label, url, team="", page=""):
        data = {"label": label, "url": f"https://example.com/{url}", "team": team}
        return editor.post(f"{base}settings/links/{page}", data)

    def links():
        return [
            url.partition(".com/")[2] for _, url in editor.get(address).context["incident"].links
        ]

    save("Logs", "all/{pod}")
    save("Logs", "shop/{node}", "shop")
    save("Commits", "{old_tag}...{new_tag}")
    save("Unknown", "{environment}")
    assert "not a placeholder" in save("Typo", "{pods}").text
    assert "already has a link" in save("logs", "again").text
    assert links() == ["shop/node-1", "1...2"]
    own = LinkTemplate.of(organization).get(team="shop").pk
    save("Logs", "shop/{namespace}", "shop", f"{own}/")
    assert links()[0] == "shop/shop"
    editor.post(f"{base}settings/links/{own}/delete")
    assert links()[0] == "all/api-0"


@pytest.mark.parametrize(
    ("old", "change"), [({"limit_bytes": 2**31}, "Limit: 2 GiB → 1 GiB"), ({}, "a → b")]
)
def test_a_change_that_nobody_marked_is_still_the_last_one(viewer, organization, base, old, change):
    history, before = killed(), flat(start=MONDAY - DAY, replica="old")
    history.series += before.series
    history.spans.append(before.spans[0]._replace(release="a", **old))
    address = f"{base}workloads/{analyzed(organization, history).pk}/incidents/{KILLED_AT}/"
    assert change in viewer.get(address).text
    assert change in viewer.get(f"{address}?format=md").text


def test_other_kills_on_its_node_are_on_the_page_and_the_timeline(viewer, organization, address):
    analyzed(organization, killed("cache"))
    assert ">cache</a> OOMKilled" in viewer.get(address).text
    assert "On the same node, cache" in viewer.get(f"{address}?format=md").text
