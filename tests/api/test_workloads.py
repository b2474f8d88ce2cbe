from dataclasses import replace

import numpy as np
import pytest

from lowtide.api import series as series_route
from lowtide.types import Profile
from lowtide.units import GIB, HOUR, MIB, iso
from tests.support.api import Script
from tests.support.stored import MONDAY, analyzed, flat, series, write


def moved(history, **key):
    return replace(history, key=history.key._replace(**key))


def test_one_request_gives_each_peak_against_its_limit(api, organization):
    analyzed(organization, flat("api", 256))
    analyzed(organization, flat("free", 100, limit=0))
    write(organization, flat("new"))
    rows = [(x["peak_bytes"], x["limit_bytes"], x["peak_percent"]) for x in api.items("workloads")]
    assert rows == [(256 * MIB, GIB, 25), (100 * MIB, None, None), (None, None, None)]


def test_following_next_visits_each_match_once(api, organization, django_assert_max_num_queries):
    for number in range(6):
        write(organization, flat(f"w{number}", hours=1, profile=Profile(team="ab"[number // 5])))
    with django_assert_max_num_queries(5):
        page = api.get("workloads", team="a", limit=2)
    names = [one["name"] for one in page["items"]]
    while page["next"]:
        page = api.client.get(page["next"]).json()
        names += [one["name"] for one in page["items"]]
    assert (names, page["total"]) == (["w0", "w1", "w2", "w3", "w4"], 5)


def test_a_workload_is_found_by_id_or_name_and_an_ambiguous_name_is_explained(api, organization):
    prod = write(organization, flat())
    staging = write(organization, moved(flat(), scope="staging"))
    numbered = write(organization, flat("987654"))
    found = api.get(f"workloads/{prod.pk}")
    assert found["url"].endswith(prod.get_absolute_url())
    assert api.get("workloads/Staging/api")["id"] == staging.pk
    assert api.get("workloads/987654")["id"] == numbered.pk
    assert f"staging/shop/api (id {staging.pk})" in api.get("workloads/api", 422)
    assert api.get("workloads/nope", 404).startswith("unknown_workload")


def test_another_organization_finds_nothing(organization, other_organization):
    pk, outsider = analyzed(organization, flat(mib=1000)).pk, Script(other_organization)
    for route in ("workloads", "findings", "advice"):
        assert outsider.items(route) == []
    for route in (pk, "api", f"{pk}/series", f"{pk}/advice"):
        outsider.get(f"workloads/{route}", 404)
    outsider.send("annotations", {"workload": pk}, 404)
    outsider.send("comparisons", {"workload": pk, "at": MONDAY + HOUR}, 404)


@pytest.mark.parametrize("store", [write, analyzed])
def test_series_are_raw_or_by_step(api, organization, store):
    times = [MONDAY, MONDAY + 60, MONDAY + 2 * HOUR]
    both = [series("a", times, [10, 20, 40]), series("b", times[:1], [7])]
    store(organization, replace(flat(), series=both, spans=[]))
    raw = api.get("workloads/shop/api/series")["series"]
    assert [(x["replica"], x["values"]) for x in raw] == [("a", [10, 20, 40]), ("b", [7])]
    assert raw[0]["times"] == list(map(iso, times))
    for step in (600, HOUR):
        (one,) = api.get("workloads/api/series", step=step, replica="a")["series"]
        assert (one["values"], one["minima"], one["maxima"]) == ([15, 40], [10, 40], [20, 40])
    later = api.get("workloads/api/series?start=2026-04-06T03:00:00+02:00")
    assert [one["values"] for one in later["series"]] == [[40]]
    assert api.get("workloads/api/series", metric="cpu", step=60)["series"] == []


@pytest.mark.parametrize("store", [write, analyzed])
def test_the_mean_of_the_largest_values_is_exact(api, organization, store):
    largest = 2**62 - np.arange(288) % 2 * 2
    store(organization, replace(flat(), series=[series("a", flat().series[0].times, largest)]))
    for step in (1800, HOUR, 24 * HOUR):
        (one,) = api.get("workloads/api/series", step=step)["series"]
        assert set(one["values"]) == {2**62 - 1}


def test_one_replica_can_be_read_where_all_are_too_many(api, organization, monkeypatch):
    monkeypatch.setattr(series_route, "MAX_SAMPLES_READ", 300)
    write(organization, flat(replica="a"))
    write(organization, flat(replica="b"))
    api.get("workloads/api/series", 422)
    assert len(api.get("workloads/api/series", replica="b")["series"][0]["times"]) == 288


@pytest.mark.parametrize("limit", ["MAX_POINTS", "MAX_SAMPLES_READ"])
def test_too_many_points_are_refused_with_the_way_out(api, organization, monkeypatch, limit):
    monkeypatch.setattr(series_route, limit, 100)
    analyzed(organization, flat())
    assert "step=3600" in api.get("workloads/api/series", 422)
    assert len(api.get("workloads/api/series", step=HOUR)["series"][0]["times"]) == 24
