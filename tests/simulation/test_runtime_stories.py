"""What Lowtide says of the demo's services that export their runtime's metrics."""

from functools import cache

import pytest

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.policy import Policy, Rules
from lowtide.analysis.detect import detect
from lowtide.analysis.verdicts.change import ChangeJudge
from lowtide.simulation.fleet import SERVICES
from lowtide.simulation.service import record_service
from lowtide.types import Metric
from lowtide.units import GIB, MIB, parse_time

# The demo ends whenever it is started.
ENDS = ["2026-05-14T09:41:00Z", "2026-05-17T02:10:00Z", "2026-05-19T18:30:00Z"]
pytestmark = pytest.mark.parametrize("end", ENDS)


@cache
def story(name, end):
    service = next(service for service in SERVICES if service.name == name)
    workload = next(record_service(service, parse_time(end), 0))
    detection = detect(workload.history)
    return workload, detection, advise(workload.history, detection, Rules(Policy.BALANCED, False))


def ongoing(detection):
    return [(one.kind, one.cause) for one in detection.findings if one.ongoing]


def test_a_heap_leak_under_a_flat_rss_is_found_and_gets_no_cut(end):
    _, detection, advice = story("inventory", end)
    assert ongoing(detection) == [("leak", "heap")]
    assert detection.findings[-1].evidence["bytes_per_day"] == pytest.approx(80 * MIB, rel=0.15)
    assert advice.action == "fix_first"


def test_an_oversized_heap_is_cut_together_with_its_limit(end):
    workload, detection, advice = story("recommendations", end)
    live = max(one.values.max() for one in workload.history.levels(Metric.HEAP_LIVE).values())
    assert set(ongoing(detection)) <= {("retention", "heap")}
    assert (advice.action, advice.current_heap_bytes) == ("cut", 6 * GIB)
    assert 2 * live < advice.recommended_heap_bytes < advice.recommended_limit_bytes < 6 * GIB
    assert ("JAVA_OPTS", "-Xmx6g") in [(flag.variable, flag.before) for flag in advice.heap_flags]
    assert advice.allocator_gap is None


def test_what_glibc_holds_is_a_measured_gap_and_no_leak(end):
    _, detection, advice = story("document-parser", end)
    assert ongoing(detection) == [("retention", "allocator")]
    assert advice.allocator_gap.measured
    assert 450 * MIB < advice.allocator_gap.replica_bytes < 700 * MIB


def test_a_move_to_jemalloc_frees_memory_and_leaves_live_data_unchanged(end):
    workload, detection, _ = story("billing", end)
    at = workload.moments["allocator"]
    result = ChangeJudge(workload.history, detection=detection).compare(at)
    assert result.verdict == "improved"
    assert "live data unchanged" in result.sentence
    assert ongoing(detection) == []
