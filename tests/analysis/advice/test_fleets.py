"""Advice on whole fleets: the demo's, and real machines with their later days held back."""

import pytest

from benchmarks.advice import RULES, score, split
from lowtide.simulation.fleet import demo_fleet
from lowtide.sources.files.read import read_files
from lowtide.units import parse_time
from tests.support.advice import advice_for
from tests.support.data import public_data


@pytest.fixture(scope="module")
def demo():
    fleet = demo_fleet(parse_time("2026-05-14T09:41:00Z"))
    return [(workload.history.key.name, advice_for(workload.history)) for workload in fleet]


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("public-api", "wait"),
        ("monolith", "cut"),
        ("realtime", "cut"),
        ("media-01", "fix_first"),
        ("order-events", "fix_first"),
        ("thumbnailer", "raise"),
        ("fraud-scoring", "wait"),
        ("pdf-renderer", "keep"),
        ("search-indexer", "keep"),
        ("ledger", "keep"),
        ("nightly-export", "cut"),
    ],
)
def test_each_story_of_the_demo_gets_its_advice(demo, name, action):
    assert dict(demo)[name].action == action


def test_no_amount_is_more_than_was_allocated_and_no_cut_is_below_a_peak(demo):
    for _, advice in demo:
        allocated = advice.current_limit_bytes * advice.average_replicas
        assert (advice.reclaimable_bytes or 0) + (advice.possible_after_fix_bytes or 0) < allocated
        if advice.action == "cut" and (heap := advice.recommended_heap_bytes):
            assert heap < advice.recommended_request_bytes <= advice.recommended_limit_bytes
        elif advice.action == "cut":
            assert advice.peak_bytes < advice.recommended_request_bytes
            assert advice.recommended_request_bytes <= advice.recommended_limit_bytes
            assert advice.recommended_limit_bytes >= 1.25 * advice.peak_bytes


def test_a_file_with_usage_and_rss_is_sized_from_its_usage():
    (history,) = read_files([public_data("field/06-usage-and-rss.csv")])
    assert advice_for(history).summary == "Cut the limit from 1 GiB to 512 MiB."


def test_on_real_machines_it_breaches_a_quarter_as_often_as_krr_and_frees_nearly_as_much():
    histories = read_files([public_data("fleet/bitbrains.csv.gz")])
    machines = [machine for history in histories if (machine := split(history, 14))]
    krr, ours = score(RULES["KRR"], machines), score(RULES["Lowtide, balanced"], machines)
    assert ours.breaches <= krr.breaches / 4
    assert ours.freed_percent >= 0.85 * krr.freed_percent
