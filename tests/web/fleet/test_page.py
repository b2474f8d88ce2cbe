import pytest

from lowtide.findings.models import Finding, Summary
from lowtide.fleet.models import Source
from lowtide.jobs import queue
from lowtide.types import Event, EventKind, Profile
from lowtide.units import DAY, MIB
from tests.support.fleet import titles
from tests.support.stored import MONDAY, analyzed, flat

POD = "api-5d8f7c9b6-x2k4p"


@pytest.fixture
def fleet(organization):
    kill = Event(MONDAY + DAY - 600, EventKind.OOM_KILL, "killed-0")
    for history in (
        flat("api", 100, replica=POD, profile=Profile(team="shop", environment="prod")),
        flat("busy", 800, profile=Profile(team="data", environment="prod")),
        flat("capped", 990),
        flat("killed", 200, events=[kill]),
    ):
        analyzed(organization, history)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["killed", "capped", "busy", "api"]),
        ("sort=name", ["api", "busy", "capped", "killed"]),
        ("sort=-memory", ["api", "killed", "busy", "capped"]),
        ("sort=nonsense&page=x&show=y", ["killed", "capped", "busy", "api"]),
        ("q=shop/CAP", ["capped"]),
        ("kind=at_cap", ["capped"]),
        ("show=attention", ["killed", "capped"]),
        ("show=quiet", ["busy", "api"]),
        ("team=shop", ["api"]),
        ("environment=prod&team=data", ["busy"]),
    ],
)
def test_search_filter_and_sort_are_in_the_address(fleet, viewer, query, expected):
    assert titles(viewer, query) == expected


def test_an_expected_finding_no_longer_lifts_its_workload(fleet, organization, viewer):
    Finding.of(organization).filter(kind="kills").update(response="expected")
    assert titles(viewer)[0] == "capped"


def test_a_row_follows_its_newest_summary(organization, viewer):
    analyzed(organization, flat("api", 100))
    assert "100 MiB" in viewer.get("/o/acme/").text
    Summary.of(organization).update(current_bytes=123 * MIB)
    assert "123 MiB" in viewer.get("/o/acme/").text


def test_the_number_of_queries_does_not_grow_with_the_fleet(
    fleet, organization, viewer, django_assert_max_num_queries
):
    for number in range(15):
        analyzed(organization, flat(f"more-{number}", 990, hours=3))
    with django_assert_max_num_queries(18):
        assert len(titles(viewer)) == 19


def test_a_stale_source_is_obvious(fleet, organization, viewer):
    assert "is stale" in viewer.get("/o/acme/").text
    Source.of(organization).update(newest_sample=queue.now())
    assert "is stale" not in viewer.get("/o/acme/").text


def test_an_empty_fleet_leads_to_the_first_source(owner):
    assert "/o/acme/sources/new/prometheus" in owner.get("/o/acme/").text


def test_strangers_sign_in_and_outsiders_learn_nothing(fleet, client, outsider):
    assert client.get("/o/acme/").url.startswith("/accounts/login/")
    assert outsider.get("/o/acme/").status_code == 404
    assert outsider.get(f"/o/other/pods/prod/shop/{POD}").status_code == 404
