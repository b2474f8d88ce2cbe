from dataclasses import asdict

import numpy as np
import pytest

from lowtide.analysis.advice.model import HeapFlag
from lowtide.analysis.detect import Detection
from lowtide.analysis.eras import Eras
from lowtide.analysis.summary import summarize
from lowtide.cli.workload_table import print_workloads, sparkline
from lowtide.types import History, Metric, Series, WorkloadKey
from tests.support.patches import cut, with_heap

NOTHING = Detection([], None, Eras([], None), None)


def summary(**key):
    series = Series("a", Metric.RSS, np.array([0, 60]), np.array([5, 6]))
    return summarize(History(WorkloadKey(**key), [series]), NOTHING, None)


def test_a_sparkline_keeps_peaks_and_gaps():
    assert sparkline([0, 70, None, None, 10, None], 3) == "█ ▂"


def test_workloads_of_one_name_are_told_apart(capsys):
    print_workloads([summary(name="api", namespace="shop"), summary(name="api", namespace="blog")])
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:4]]
    assert names == ["shop/api", "blog/api"]


def test_a_size_that_needs_a_smaller_heap_is_not_printed_alone(capsys):
    advice = with_heap(cut(), HeapFlag("JAVA_OPTS", "-Xmx3g", "-Xmx512m")).advice
    advised = {"advice": asdict(advice) | {"recommended_limit_bytes": 2**30}}
    print_workloads([summary(name="cart") | advised, summary(name="api")])
    out = " ".join(capsys.readouterr().out.split())
    assert ("1 GiB + heap" in out, "-Xmx3g to -Xmx512m in JAVA_OPTS" in out) == (True, True)


def test_a_name_cannot_steer_the_terminal(capsys):
    print_workloads([summary(name="a\x1b]0;title\x07")])
    assert "a ]0;title" in capsys.readouterr().out


def test_a_workload_with_no_samples_is_listed(capsys):
    print_workloads([summarize(History(WorkloadKey(name="idle")), NOTHING, None)])
    assert capsys.readouterr().out.splitlines()[2].startswith("idle")


@pytest.mark.parametrize("columns", [100, 110, 120, 135])
def test_other_columns_give_way_to_a_long_name(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    long = summary(name="recommendation-service-canary", container="opentelemetry-agent")
    print_workloads([long | {"trend_bytes": [5] * 48}, summary(name="api")])
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].split()[0] == "recommendation-service-canary/opentelemetry-agent"
    assert lines[0].endswith("Findings")
    assert max(map(len, lines)) <= columns


def test_a_name_too_long_for_the_terminal_breaks_between_its_words(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    long = summary(name="recommendation-service-canary", container="opentelemetry-agent")
    print_workloads([long, summary(name="api")])
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:4]]
    assert names == ["recommendation-service-canary/", "opentelemetry-agent"]
