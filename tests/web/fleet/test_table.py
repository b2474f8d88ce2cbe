"""The Fleet table: folded sidecars, restarts and OOM kills, groups and old data."""

import re
import time
from dataclasses import replace

import pytest

from lowtide.findings.models import Finding
from lowtide.findings.pods import app_rank
from lowtide.types import BlindSpot, ContainerRole, Event, EventKind, Profile, Runtime
from lowtide.units import DAY, GIB, HOUR, MIB
from lowtide.web.fleet import page
from tests.support.advised import Clock
from tests.support.fleet import container, lines, titles
from tests.support.stored import analyzed

WATCHED = Profile(blind_spots=())


def event(kind, hours_ago, detail="Error, exit code 1"):
    return Event(int(time.time()) - hours_ago * HOUR, kind, "api-0", detail)


@pytest.fixture
def meshed(organization):
    """The proxy of `api` is the largest container of all, and was killed."""
    killed = [event(EventKind.OOM_KILL, 1)]
    for history in (
        container("api", "istio-proxy", 700, events=killed, limit=4 * GIB, profile=WATCHED),
        container("api", "server", 100, profile=replace(WATCHED, runtime=Runtime.GO)),
        container("web", "web", 500, limit=2 * GIB, namespace="", profile=Profile(team="shop")),
    ):
        analyzed(organization, history)


@pytest.mark.parametrize(
    ("app", "other", "role"),
    [
        ("server", "istio-proxy", None),
        ("server", "shipper", ContainerRole.NATIVE_SIDECAR),
        ("server", "redis-exporter", ContainerRole.ORDINARY),
        ("app", "worker", None),
        ("cart", "worker", None),
        ("nginx", "linkerd-proxy", None),
    ],
)
def test_a_pods_app_is_told_by_role_and_by_name(app, other, role):
    assert app_rank("cart-api", app, None) < app_rank("cart-api", other, role)


def test_a_sidecars_trouble_shows_on_its_apps_row_and_in_the_order(meshed, viewer, monkeypatch):
    monkeypatch.setattr(page, "PAGE_SIZE", 1)
    ((app, sidecar),) = viewer.get("/o/acme/").context["apps"]
    assert (app["label"], sidecar["label"]) == ("api/server", "istio-proxy")
    assert (app["latest"], app["request"], app["limit"]) == ("100 MiB", "1 GiB", "1 GiB")
    assert (app["oom_kills"], app["folded_oom_kills"]) == (0, 1)
    (badge,) = app["badges"]
    assert (badge.text, badge.tone) == ("istio-proxy: OOMKilled", "urgent")
    assert "/incidents/" in badge.url
    assert viewer.get(badge.url, follow=True).status_code == 200
    assert titles(viewer, "page=2") == ["web"]


def test_rows_are_sorted_and_chosen_by_what_they_show(meshed, viewer):
    for sort in ("memory", "peak", "request", "limit", "share", "place"):
        assert titles(viewer, f"sort={sort}") == ["web", "api/server"], sort
        assert titles(viewer, f"sort=-{sort}") == ["api/server", "web"], sort
    for sort in ("restarts", "-restarts", "oom_kills", "-oom_kills", "replicas"):
        assert titles(viewer, f"sort={sort}") == ["api/server", "web"], sort  # Unknown is last.
    for query in ("show=attention", "kind=kills", "namespace=shop", "runtime=go", "team=-"):
        assert titles(viewer, query) == ["api/server"], query
    for query in ("show=quiet", "namespace=-", "cluster=prod&team=shop"):
        assert titles(viewer, query) == ["web"], query
    assert titles(viewer, "q=istio") == ["api/istio-proxy"]
    assert "within these filters" in viewer.get("/o/acme/?cluster=gone").text


def test_a_sidecar_near_its_limit_is_not_hidden(organization, viewer):
    analyzed(organization, container("api", "api", 100))
    analyzed(organization, container("api", "envoy", 80, limit=100 * MIB))
    analyzed(organization, container("web", "web", 500))
    first, _ = lines(viewer, "sort=share")
    assert [badge.text for badge in first["badges"]] == ["envoy: 80% of limit"]


def test_groups_have_subtotals_and_lead_to_their_workloads(meshed, viewer):
    def groups(query):
        sections = viewer.get(f"/o/acme/?{query}").context["sections"]
        return [
            (one["name"], one["group"].used_bytes / MIB, one["group"].oom_kills) for one in sections
        ]

    assert groups("group=team") == [("No team", 800, 1), ("shop", 500, None)]
    assert groups("group=namespace&sort=-memory") == [("No namespace", 500, None), ("shop", 800, 1)]
    assert groups("group=runtime") == [("Unknown runtime", 1200, 1), ("Go", 100, 0)]
    assert groups("group=cluster") == [("prod", 1300, 1)]
    assert groups("group=team&cluster=gone") == []
    first = viewer.get("/o/acme/?group=team&range=24h").context["sections"][0]
    assert first["url"] == "?range=24h&team=-#workloads"
    assert (first["group"].requested_bytes, first["group"].urgent) == (5 * GIB, 1)


@pytest.mark.parametrize(
    ("profile", "events", "counts"),
    [
        (WATCHED, [], (0, 0)),
        (Profile(), [], (None, None)),  # A file of memory alone.
        (Profile(blind_spots=(BlindSpot.KILLS,)), [], (None, None)),
        (Profile(blind_spots=(BlindSpot.KILL_REASONS,)), [(EventKind.RESTART, 2, "")], (1, None)),
        (WATCHED, [(EventKind.KILL, 2)], (1, None)),
        (WATCHED, [(EventKind.CRASH, 2), (EventKind.OOM_KILL, 3), (EventKind.EVICTION, 4)], (2, 1)),
        (WATCHED, [(EventKind.OOM_KILL, 2, "The kernel killed a process")], (0, 1)),
        (replace(WATCHED, runtime=Runtime.JVM), [(EventKind.CRASH, 2, "exit code 3")], (1, 1)),
    ],
)
def test_restarts_and_oom_kills_are_counted_or_unknown(
    organization, viewer, profile, events, counts
):
    analyzed(organization, container(profile=profile, events=[event(*one) for one in events]))
    (line,) = lines(viewer)
    assert (line["restarts"], line["oom_kills"]) == counts


def test_kills_age_out_and_data_shows_its_age_with_no_refresh(organization, viewer, monkeypatch):
    kills = [event(EventKind.OOM_KILL, hours) for hours in (1, 5)]
    analyzed(organization, container(profile=WATCHED, events=kills))
    assert "Last seen" not in viewer.get("/o/acme/").text
    assert titles(viewer, "show=old") == []
    clock, counts = Clock(monkeypatch, int(time.time()) + 7 * DAY - 6 * HOUR), []
    for _ in range(3):
        counts.append(lines(viewer)[0]["oom_kills"])
        clock.now += 3 * HOUR + 60
    assert counts == [2, 1, None]
    assert re.search(r"Last seen \d+ \w+ ago", viewer.get("/o/acme/?show=old").text)


def test_a_snoozed_finding_says_so_and_a_harmless_one_stays_away(organization, editor):
    analyzed(organization, container(mib=990))
    findings = Finding.of(organization)
    for response in ("snoozed", "expected"):
        editor.post(f"{findings.get().get_absolute_url()}respond", {"response": response})
        (badge,) = lines(editor, "show=muted")[0]["badges"]
        assert (badge.text, badge.tone) == (f"At cap, {response}", "")
    findings.update(response="", severity="info")
    assert lines(editor, "show=quiet")[0]["badges"] == []
    assert len(lines(editor, "kind=at_cap")[0]["badges"]) == 1
    assert editor.get("/o/acme/findings/").context["findings"] == []
    assert len(editor.get("/o/acme/findings/?state=open").context["findings"]) == 1


def test_the_table_and_the_search_agree_that_a_removed_container_is_not_the_app(
    organization, viewer
):
    pod, yesterday = "api-5d8f7c9b6-x2k4p", int(time.time()) - DAY
    analyzed(organization, container("api", "app", replica=pod, start=yesterday))
    running = analyzed(organization, container("api", "server", replica=pod))
    assert titles(viewer) == ["api/server"]
    assert viewer.get(f"/o/acme/?q={pod}").url.startswith(running.get_absolute_url())
