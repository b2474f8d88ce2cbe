import pytest

from lowtide.changes.models import Share
from lowtide.pipeline.demo import _add_note
from lowtide.simulation.cases import node_outlier
from lowtide.store.models import Chunk
from lowtide.units import MIB
from tests.support.changes import FIXED_ON_DAY_4, day, deployed
from tests.support.stored import analyzed

CANARY = {"a-release": "v3", "b-release": "v4"}


@pytest.fixture
def api(organization):
    return analyzed(organization, deployed(FIXED_ON_DAY_4))


@pytest.fixture
def url(api):
    return f"/o/acme/workloads/{api.pk}/variants"


def changes(page):
    return [result.change_percent for result, _ in page.context["results"]]


def test_releases_replicas_and_workloads_are_judged_against_the_first(organization, url, viewer):
    analyzed(organization, deployed([900] * 2, "cart"))
    page = viewer.get(url, CANARY | {"c-replicas": "*-v1-a, *-v2-b", "d-workload": "shop/cart"})
    assert changes(page) == pytest.approx([-33, 0, 50], abs=1.5)


def test_an_empty_baseline_is_the_whole_workload(organization, viewer):
    twin = analyzed(organization, deployed([600] * 2, "api", scope="staging"))
    analyzed(organization, deployed([900] * 2, "cart"))
    page = viewer.get(f"/o/acme/workloads/{twin.pk}/variants", {"b-workload": "cart"})
    assert changes(page) == pytest.approx([50], abs=1.5)


def test_the_address_means_the_same_in_every_time_zone(url, viewer):
    viewer.cookies["zone"] = "Asia/Tokyo"
    typed = {
        "a-end": "2026-04-10T08:59",
        "b-start": "2026-04-10T09:00",
        "c-name": "",
        "compare": "",
    }
    page = viewer.get(url, typed, follow=True)
    assert page.redirect_chain[0][0].endswith("b-name=B&b-start=2026-04-10T00:00:00Z")
    assert 'value="2026-04-10T09:00:00"' in page.text
    assert changes(page) == pytest.approx([-33], abs=1.5)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({}, "at least two"),
        ({"b-release": "v3"}, "are the same"),
        ({"b-release": "v99"}, "has no release"),
        ({"b-replicas": "web-*"}, "no replica matches"),
        ({"b-workload": "theirs"}, "there is no workload"),
        ({"b-start": "soon"}, "Variant B, from"),
        ({"b-start": "2026-04-09", "b-end": "2026-04-08"}, "must end after"),
    ],
)
def test_a_bad_variant_is_named(url, viewer, other_organization, query, reason):
    analyzed(other_organization, deployed([300], "theirs"))
    assert reason in viewer.get(url, {"a-release": "v3"} | query).context["error"]


def test_shared_variants_outlive_their_samples(api, url, editor, viewer, client):
    address = f"{url}?a-release=v3&b-release=v4"
    assert viewer.post(address).status_code == 403
    page = editor.post(address, follow=True)
    share = Share.of(api.organization).get()
    assert share.url in page.text
    Chunk.on(api).delete()
    assert changes(client.get(share.url)) == changes(page)


def test_case_3_offers_its_three_trials_side_by_side(organization, viewer):
    case = node_outlier(day(30))
    workload = analyzed(organization, case.history)
    for note in case.notes:
        _add_note(workload, note)
    offers = viewer.get(f"/o/acme/workloads/{workload.pk}/variants").context["offers"]
    results = [result for result, _ in viewer.get(offers[0][1]).context["results"]]
    assert [one.after.figures.p95_bytes / MIB for one in results] == pytest.approx(
        [576, 350, 280], rel=0.08
    )
