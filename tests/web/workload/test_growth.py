from lowtide.findings.models import Summary
from tests.support.api import Script
from tests.support.rollouts import leaking, rollouts
from tests.support.stored import analyzed, flat


def test_the_page_and_the_api_give_the_same_growth(organization, viewer):
    workload, api = analyzed(organization, flat()), Script(organization)
    (listed,), measured = api.items("workloads"), api.get("workloads/shop/api/growth")
    assert (listed["growth_bytes_per_day"], listed["growth"]) == (0, measured["growth"])
    assert listed["growth"]["sentence"] in viewer.get(workload.get_absolute_url()).text


def test_an_ongoing_leak_is_the_only_rate_on_the_page(organization, viewer):
    workload = analyzed(organization, rollouts([(0, leaking())], 3))
    text = viewer.get(workload.get_absolute_url()).text
    assert ("Grows " in text, "on the newest release" in text) == (True, False)


def test_a_summary_from_before_growth_was_measured_still_opens(organization, viewer):
    workload, summary = analyzed(organization, flat()), Summary.of(organization).get()
    del summary.document["growth"], summary.document["growth_bytes_per_day"]
    summary.save()
    assert "Growth:" not in viewer.get(workload.get_absolute_url()).text
    assert Script(organization).get("workloads/api")["growth"] is None
