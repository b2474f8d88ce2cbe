"""A workload too large to hold at once, with the store's limits scaled down to match."""

from collections import defaultdict

import numpy as np
import pytest

from lowtide.fleet.models import SourceKind
from lowtide.jobs.models import Job
from lowtide.store import fresh, reading, rows, thinning
from lowtide.store.compaction import compact
from lowtide.store.deletion import delete_samples
from lowtide.store.models import Chunk, Fresh, Replica
from lowtide.store.reading import Window
from lowtide.store.samples import Samples
from lowtide.types import History, Metric, Span, Stat
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.support.stored import MONDAY, flat, series, write

KEY, METRIC, NAMES = flat().key, Metric.WORKING_SET, [f"node-{n}" for n in range(6)]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_SAMPLES", 500)
    monkeypatch.setattr(rows, "SMALL_CHUNK", 20)
    monkeypatch.setattr(rows, "SLICE_SAMPLES", 1000)
    monkeypatch.setattr(rows, "SLICE_ROLLUP_ROWS", 100)
    monkeypatch.setattr(fresh, "ROW_SAMPLES", 2000)


def wide(start, seconds, interval=MINUTE, names=NAMES):
    """Its replicas are scraped in turn."""
    rng, history = np.random.default_rng([start, seconds]), History(KEY)
    for offset, name in enumerate(names):
        times = np.arange(start + offset, start + seconds, interval)
        history.series.append(series(name, times, rng.integers(100, 200, len(times)) * MIB))
    return history


def samples_of(*histories):
    return {
        (one.replica, time): value
        for history in histories
        for one in history.series
        for time, value in zip(one.times.tolist(), one.values.tolist(), strict=True)
    }


def assert_holds(workload, expected):
    assert samples_of(Window(workload).history()) == expected
    for step in (7 * MINUTE, HOUR, 5 * HOUR):
        cells = defaultdict(list)
        for (name, time), value in expected.items():
            cells[name, time - time % step].append(value)
        found = Window(workload).buckets(METRIC, step)
        columns = zip(*(column.tolist() for column in found.columns), strict=True)
        assert [(found.names[replica], *rest) for replica, *rest in columns] == [
            (*cell, min(own), max(own), sum(own), len(own)) for cell, own in sorted(cells.items())
        ]


def test_days_in_many_chunks_read_whole_through_late_and_repeated_writes(organization):
    written = []
    for start, seconds in (
        (20 * HOUR, 9 * HOUR),
        (22 * HOUR + 600, 600),
        (17 * HOUR + 30, 4 * HOUR),
    ):
        written.append(wide(MONDAY + start, seconds))
        workload = write(organization, written[-1])
        assert_holds(workload, samples_of(*written))
        compact(workload)
    assert_holds(workload, samples_of(*written))
    assert max(Chunk.on(workload).values_list("samples", flat=True)) <= 500


def test_a_new_hour_touches_no_more_late_in_the_day(organization, monkeypatch):
    compact(write(organization, wide(MONDAY, 22 * HOUR)))
    workload = write(organization, wide(MONDAY + 22 * HOUR, HOUR))
    unpack, unpacked = Samples.unpack, []
    monkeypatch.setattr(Samples, "unpack", lambda row: unpacked.append(unpack(row)) or unpack(row))
    compact(workload)
    assert sum(len(samples) for samples, _ in unpacked) <= 6 * 60 + 500


def test_a_day_that_0_1_0_kept_in_one_chunk_is_read_in_slices_and_then_split(
    organization, monkeypatch
):
    day, late = wide(MONDAY, 10 * HOUR), wide(MONDAY + 10 * HOUR, 600)
    with monkeypatch.context() as then:
        then.setattr(rows, "CHUNK_SAMPLES", 10**9)
        compact(write(organization, day))
    workload = write(organization, late)
    assert max(map(len, Window(workload).slices(METRIC, 1))) < 1500
    compact(workload)
    assert_holds(workload, samples_of(day, late))
    assert max(Chunk.on(workload).values_list("samples", flat=True)) <= 500


def test_a_late_sample_renews_the_whole_day_so_that_it_expires_whole(organization):
    compact(workload := write(organization, wide(MONDAY, 5 * HOUR)))
    Chunk.on(workload).update(written_day=0)
    compact(write(organization, wide(MONDAY + 5 * HOUR, MINUTE)))
    assert len(set(Chunk.on(workload).values_list("written_day", flat=True))) == 1


def test_a_backlog_too_large_to_read_is_compacted_first(organization, monkeypatch):
    monkeypatch.setattr(fresh, "MAX_WEIGHT", 500)
    compact(write(organization, today := wide(MONDAY + DAY, HOUR)))
    backfill = [wide(MONDAY + hour * HOUR, HOUR) for hour in range(3)]
    for history in backfill:
        workload = write(organization, history)
    Job.of(organization).delete()
    assert samples_of(Window(workload).history()) == samples_of(today, *backfill)
    assert not Fresh.on(workload).exists()
    assert Job.of(organization).filter(subject_id=workload.pk).exists()


@pytest.mark.parametrize("most", [2500, 500, 40], ids=["minutes", "hours", "days"])
def test_a_huge_history_is_thinned_and_keeps_its_peaks_means_and_ends(
    organization, monkeypatch, most
):
    monkeypatch.setattr(thinning, "MAX_SAMPLES", most)
    monkeypatch.setattr(thinning, "MAX_REPLICAS", 10)
    history = wide(MONDAY + 700, 3 * DAY - 700, 5 * MINUTE)
    history.series[2].values[500] = 900 * MIB
    compact(workload := write(organization, history))
    thin = Window(workload).history()
    assert sum(len(one.times) - 1 for one in thin.series) <= most
    for raw in history.series:
        means, peaks = thin.levels(METRIC)[raw.replica], thin.peaks(METRIC)[raw.replica]
        parts = np.split(raw.values, raw.times.searchsorted(means.times[1:-1]))
        assert means.values.tolist() == [*(one.sum() // len(one) for one in parts), raw.values[-1]]
        assert peaks.values.tolist() == [*map(max, parts), raw.values[-1]]
        assert means.times[[0, -1]].tolist() == raw.times[[0, -1]].tolist()


def test_thinning_does_not_bring_back_expired_days(organization, monkeypatch):
    monkeypatch.setattr(thinning, "MAX_SAMPLES", 300)
    compact(workload := write(organization, wide(MONDAY, 3 * DAY, 10 * MINUTE)))
    Chunk.on(workload).filter(day=MONDAY // DAY).delete()
    assert {one.times[0] for one in Window(workload).history().series} == {MONDAY + DAY}


def test_one_replica_or_one_hour_of_a_huge_workload_is_read_raw(organization, monkeypatch):
    monkeypatch.setattr(thinning, "MAX_SAMPLES", 700)
    compact(workload := write(organization, history := wide(MONDAY, 10 * HOUR)))
    (one,) = Window(workload, replicas={"node-3"}).history().series
    assert one.values.tolist() == history.series[3].values.tolist()
    hour = MONDAY + 4 * HOUR, MONDAY + 5 * HOUR
    assert samples_of(Window(workload, *hour).history()) == samples_of(history.between(*hour))


@pytest.mark.parametrize("limit", [(thinning, "MAX_REPLICAS"), (reading, "MAX_SPANS")])
def test_of_too_many_runs_the_latest_are_read_each_with_its_limit(organization, monkeypatch, limit):
    monkeypatch.setattr(*limit, 30)
    history = History(KEY)
    for at in range(MONDAY, MONDAY + 100 * HOUR, HOUR):
        history.series.append(series(f"run-{at}", [at, at + 60], MIB))
        history.spans.append(Span(f"run-{at}", at, at + 60, GIB))
    compact(workload := write(organization, history))
    read = Window(workload).history()
    names = [one.replica for one in read.series]
    assert names[-29:] == [one.replica for one in history.series[-29:]]
    assert len(names) <= 30
    assert set(names) <= read.spans_by_replica().keys()
    assert min(span.start for span in Window(workload).sizes()) == MONDAY


def test_deleting_a_source_leaves_the_others_replicas_as_they_were_seen(organization):
    write(organization, wide(MONDAY, HOUR, names=["gone"]), SourceKind.KUBERNETES, "cluster")
    workload = write(organization, kept := wide(MONDAY + HOUR, 5 * HOUR))
    delete_samples(workload, Fresh.on(workload).earliest("pk").source_id)
    assert set(Replica.on(workload).values_list("name", "first_seen", "last_seen")) == {
        (one.replica, one.times[0], one.times[-1]) for one in kept.series
    }


@pytest.mark.parametrize("most", [10**6, 100], ids=["raw", "thinned"])
def test_sums_of_the_largest_values_are_exact(organization, monkeypatch, most):
    monkeypatch.setattr(thinning, "MAX_SAMPLES", most)
    history = wide(MONDAY, 2 * HOUR)
    for one in history.series:
        one.values[:] = 2**62 - one.values
    compact(workload := write(organization, history))
    total = sum(samples_of(history).values())
    assert Window(workload).pooled(METRIC, DAY).total.tolist() == [total]
    assert Window(workload).pooled(METRIC, 2 * HOUR - 1).total.sum() == total
    for one in Window(workload).history().series:
        assert one.stat is Stat.MAX or one.values.min() >= 2**62 - 200 * MIB
