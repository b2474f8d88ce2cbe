"""The shortcuts that large workloads take change no answer."""

import gc
import weakref

import pytest

from lowtide.analysis.advice import track_record
from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.policy import DEFAULT_RULES
from lowtide.analysis.detect import detect
from lowtide.analysis.model import bins, samples
from lowtide.analysis.summary import summarize
from lowtide.analysis.thresholds import DEFAULTS
from lowtide.analysis.verdicts.change import ChangeJudge, compare_change
from lowtide.simulation.cases import api_at_cap, node_outlier
from lowtide.simulation.simulator import MONDAY, Change
from lowtide.types import Metric
from lowtide.units import DAY, HOUR
from tests.analysis.drawing import day, history, kinds, life, releases, simulated, warming


def document(drawn):
    detection = detect(drawn)
    return summarize(drawn, detection, advise(drawn, detection))


@pytest.mark.parametrize("case", [api_at_cap, node_outlier])
def test_replicas_give_the_same_answers_in_batches_as_one_by_one(monkeypatch, case):
    drawn = case(MONDAY).history.between(MONDAY - 10 * DAY, MONDAY)
    monkeypatch.setattr(samples, "LONG_SERIES", 1)
    one_by_one = document(drawn)
    monkeypatch.setattr(samples, "LONG_SERIES", 10**9)
    monkeypatch.setattr(samples, "BATCH_SAMPLES", 10**9)
    assert document(drawn) == one_by_one


def test_one_peak_among_thousands_of_short_runs_is_kept():
    runs = [life(f"run-{n}", n / 200, n / 200 + 0.002, 100, every=60) for n in range(2000)]
    runs[777].values[-1] = peak = 900 << 20
    found = document(history(*runs, limit=4096))
    assert found["peak_bytes"] == found["advice"]["peak_bytes"] == peak


def test_a_verdict_is_the_same_whichever_deploys_were_judged_before_it():
    deploys = [n / 4 for n in range(51)]
    drawn = history(*releases(deploys, [warming(300)] * 45 + [warming(400)] * 5))
    judge = ChangeJudge(drawn)
    verdicts = {at: judge.compare(day(at)) for at in deploys[1:-1]}
    assert [at for at, one in verdicts.items() if one.verdict == "regressed"] == [deploys[45]]
    for at in (deploys[25], deploys[45]):
        assert verdicts[at] == compare_change(drawn, day(at))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, []),
        ({"leak_per_day": 0.05}, ["leak"]),
        ({"change": Change(20, 1.3)}, ["step"]),
        ({"outlier": Change(25, 2)}, ["outlier"]),
    ],
)
def test_the_wide_bins_of_2000_replicas_show_the_same_trouble(monkeypatch, fault, expected):
    drawn = simulated(days=30, interval=HOUR, replicas=10, daily=0.1, reports_starts=True, **fault)
    monkeypatch.setattr(bins, "MOST_BINS", bins.MOST_BINS * 10 // 2000)
    assert kinds(drawn) == expected


@pytest.mark.parametrize("mib", [500, 720, 760, 790, 900])
def test_a_backtest_is_skipped_only_where_no_cut_would_be_advised(monkeypatch, mib):
    drawn = history(life("a", 0, 16, mib, every=900), limit=2048)
    drawn.spans = [span._replace(request_bytes=2**30) for span in drawn.spans]
    quick = track_record.backtest(drawn, Metric.MEMORY, DEFAULT_RULES, DEFAULTS)
    monkeypatch.setattr(track_record, "_could_be_cut", lambda *_: True)
    assert quick == track_record.backtest(drawn, Metric.MEMORY, DEFAULT_RULES, DEFAULTS)
    assert bool(quick.size) == (mib < 790)


def test_a_model_is_freed_without_waiting_for_the_garbage_collector():
    drawn = history(*releases([0, 4, 8], warming(300)))
    gc.disable()
    try:
        detection = detect(drawn)
        advise(drawn, detection)
        ChangeJudge(drawn, detection=detection).compare(day(4))
        held = [weakref.ref(x) for x in (detection.timeline.model, detection.checked(drawn))]
        del detection
        assert [one() for one in held] == [None, None]
    finally:
        gc.enable()
