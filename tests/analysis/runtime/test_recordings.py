"""Real JVM, Go, Node and Python processes, collected from a real Prometheus."""

from dataclasses import replace

import pytest

from benchmarks.runtimes import is_unsafe, right_finding, stated_findings
from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.types import RUNTIME_METRICS, Metric
from tests.analysis.runtime.processes import without
from tests.support.data import public_data
from tests.support.recordings import Recordings


@pytest.fixture(scope="module")
def recorded():
    recordings = Recordings(public_data("runtimes"))
    return [(recordings.truth[name], one) for name, one in recordings.collected().items()]


def test_every_leak_is_found_with_its_cause_and_rate_and_nothing_else_is_one(recorded):
    assert len(recorded) == 20
    for truth, history in recorded:
        detection, name = detect(history), truth["workload"]
        assert history.profile.runtime == truth["runtime"]
        found = stated_findings(detection)
        if leaked := int(truth["leak_bytes_per_day"]):
            has_metrics = history.has_any((Metric.HEAP_USED, Metric.ALLOCATOR_USED))
            assert found == [right_finding(truth) if has_metrics else ("leak", None)], name
            assert 0.8 < detection.growth.newest.now.rate / leaked < 2, name
        elif truth["cause"] in ("none", "oversized_heap"):
            assert set(found) <= {("retention", "heap"), ("retention", None)}, name
        else:
            assert found == [right_finding(truth)], name


@pytest.mark.parametrize("factor", [1, 8])
def test_no_cut_is_unsafe_however_large_the_limit(recorded, factor):
    cuts = 0
    for truth, whole in recorded:
        spans = [span._replace(limit_bytes=span.limit_bytes * factor) for span in whole.spans]
        history = replace(whole, spans=spans, profile=replace(whole.profile, blind_spots=()))
        advice = advise(history, detect(history))
        assert not is_unsafe(truth, advice), truth["workload"]
        cuts += advice.action == "cut"
    assert cuts >= 3 or factor == 1


def test_with_no_runtime_metrics_no_leak_that_shows_in_rss_is_missed(recorded):
    leaking = [
        without(history, *RUNTIME_METRICS)
        for truth, history in recorded
        if "leak" in truth["cause"] and "pretouched" not in truth["scenario"]
    ]
    assert [stated_findings(detect(one)) for one in leaking] == [[("leak", None)]] * 10
