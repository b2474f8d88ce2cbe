"""Other people's traces, and real processes. benchmarks/real.py has the figures."""

from collections import Counter
from functools import cache

import pytest

from benchmarks import real
from lowtide.analysis.detect import detect
from lowtide.analysis.verdicts.change import compare_change
from lowtide.units import HOUR, MIB
from tests.analysis.drawing import kinds
from tests.support.data import DATA, public_data

LAB_FINDINGS = {
    "svc-01": ["retention"],
    "svc-02": ["retention"],
    "svc-03": [],
    "svc-04": ["retention", "step"],
    "svc-05": ["leak"],
    "svc-06": ["retention"],
    "svc-07": ["retention", "step"],
    "svc-08": ["retention"],
    "svc-09": ["retention", "step"],
}


@cache
def read(name):
    return real.read(public_data(name))


@pytest.mark.parametrize("name", LAB_FINDINGS)
def test_real_processes_get_the_findings_that_they_earned(name):
    assert sorted(kinds(read("lab/traces.csv.gz")[name])) == LAB_FINDINGS[name]


@pytest.mark.parametrize("name", LAB_FINDINGS)
def test_they_get_the_same_warnings_from_one_unnamed_series(name):
    found = set(kinds(real.under_one_name(read("lab/traces.csv.gz")[name])))
    assert found - {"retention"} == set(LAB_FINDINGS[name]) - {"retention"}


def test_real_healthy_containers_are_quiet():
    assert [kinds(one) for one in read("fleet/openshift-kruize.csv.gz").values()] == [[]] * 13


def test_a_bare_restart_is_not_called_however_much_is_exported_on_each_side():
    public_data("lab/truth.csv")
    hours = (1, 3, 6, 12, 23, 168)
    verdicts = Counter(
        compare_change(one.between(at - old * HOUR, min(at + new * HOUR, until - 1)), at).verdict
        for history, at, until in real.bare_restarts(DATA)
        for one in (history, real.under_one_name(history))
        for old in hours
        for new in hours
    )
    assert not verdicts["improved"]
    assert verdicts["regressed"] <= verdicts.total() / 100


def test_windows_by_hand_use_the_ages_that_the_whole_history_shows():
    at = 1775611500
    windows = {"before": (at - 6 * HOUR, at), "after": (at, at + 6 * HOUR)}
    result = compare_change(read("lab/traces.csv.gz")["svc-05"], at, **windows)
    assert (result.verdict, result.set_by_hand) == ("regressed", ["before", "after"])
    assert result.interval_percent[0] < 16.9 < result.interval_percent[1]
    assert result.raw_change_percent < -40


@pytest.mark.parametrize(("name", "mib_a_day"), real.REAL_LEAKS.items())
def test_every_real_leak_is_found_with_its_rate_and_no_deploy(name, mib_a_day):
    history = read("real/growth.csv.gz")[name]
    (leak,) = real.leaks(history)
    assert (leak.ongoing, detect(history).deploys) == (name != "appln2", [])
    if mib_a_day:
        assert leak.evidence["bytes_per_day"] == pytest.approx(mib_a_day * MIB, rel=1 / 3)


def test_healthy_services_are_seldom_leaks_and_their_restarts_seldom_called():
    services = read("real/services.csv.gz").values()
    assert sum(bool(real.leaks(one)) for one in services) <= 1
    verdicts = [compare_change(one, real.TRAIN_TICKET_RESTART).verdict for one in services]
    assert sum(one in real.CALLED for one in verdicts) <= 1


@pytest.mark.parametrize(
    ("file", "mib_a_day"),
    [
        ("01-fast-leak-4h", 720),
        ("02-leak-with-dips", 140),
        ("03-climb-then-plateau", 490 / 55 * 24),
        ("04-leak-every-6h", 1250),
    ],
)
def test_files_that_people_brought(file, mib_a_day):
    (history,) = read(f"field/{file}.csv").values()
    (leak,) = detect(history).findings
    assert leak.evidence["bytes_per_day"] == pytest.approx(mib_a_day * MIB, rel=0.05)
    assert leak.ongoing is ("plateau" not in file)
