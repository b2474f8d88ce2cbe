"""What goes in comes out, through overlap, repetition, late samples and compaction."""

from collections import defaultdict
from itertools import count

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lowtide.store.compaction import compact
from lowtide.store.reading import Window
from lowtide.types import History, Metric, Span, Stat, WorkloadKey
from lowtide.units import DAY, HOUR
from tests.support.stored import MONDAY, series, write

# Few times, on both sides of hours and midnights, so that writes often collide.
TIMES = [MONDAY + edge + off for edge in (-DAY, 0, HOUR, 2 * DAY) for off in (-60, -1, 0, 1, 900)]
REPLICAS = st.sampled_from(["a", "b", "", 'ü"\n'])
KINDS = st.tuples(REPLICAS, st.sampled_from([Metric.RSS, Metric.CPU]), st.sampled_from(list(Stat)))
SAMPLES = st.dictionaries(st.sampled_from(TIMES), st.integers(0, 2**50), min_size=1)
WRITES = st.lists(
    st.tuples(st.dictionaries(KINDS, SAMPLES, min_size=1, max_size=3), st.booleans()),
    min_size=1,
    max_size=6,
)
names = (f"workload-{number}" for number in count())


def store(organization, writes):
    """The workload, and the samples that a reader should get."""
    key, expected = WorkloadKey(name=next(names)), defaultdict(dict)
    for batch, then_compact in writes:
        pieces = []
        for (replica, metric, stat), samples in batch.items():
            times = sorted(samples)
            pieces.append(series(replica, times, [samples[t] for t in times], metric, stat=stat))
            expected[replica, metric, stat].update(samples)
        workload = write(organization, History(key, pieces))
        if then_compact:
            compact(workload)
    return workload, expected


def samples_of(history):
    assert all((np.diff(one.times) > 0).all() for one in history.series)
    return {
        (one.replica, one.metric, one.stat): dict(zip(one.times, one.values, strict=True))
        for one in history.series
    }


@given(WRITES)
def test_the_latest_write_of_each_sample_comes_out(organization, writes):
    workload, expected = store(organization, writes)
    assert samples_of(Window(workload).history()) == expected
    compact(workload)
    assert samples_of(Window(workload).history()) == expected


@given(WRITES, st.sampled_from(TIMES), st.sampled_from(TIMES))
def test_a_window_holds_exactly_the_samples_in_it(organization, writes, one, other):
    workload, everything = store(organization, writes)
    start, end = sorted((one, other))
    inside = {
        kind: {time: value for time, value in samples.items() if start <= time <= end}
        for kind, samples in everything.items()
    }
    expected = {kind: samples for kind, samples in inside.items() if samples}
    assert samples_of(Window(workload, start, end).history()) == expected


@given(st.lists(st.tuples(REPLICAS, SAMPLES, st.booleans()), min_size=1, max_size=6))
def test_hourly_rollups_count_each_sample_once(organization, writes):
    batches = [({(name, Metric.RSS, Stat.POINT): values}, then) for name, values, then in writes]
    workload, stored = store(organization, batches)
    hours = defaultdict(list)
    for (replica, _, _), samples in stored.items():
        for time, value in samples.items():
            hours[replica, time - time % HOUR].append(value)
    buckets = Window(workload).buckets(Metric.RSS, HOUR)
    rows = zip(*(column.tolist() for column in buckets.columns), strict=True)
    assert {(buckets.names[replica], time): rest for replica, time, *rest in rows} == {
        cell: [min(values), max(values), sum(values), len(values)] for cell, values in hours.items()
    }


@given(
    st.lists(
        st.tuples(
            st.integers(0, 30), st.integers(0, 12), st.sampled_from([None, 0, 5, 9]), st.booleans()
        ),
        min_size=1,
        max_size=8,
    )
)
def test_each_moment_has_the_limit_last_written_for_it(organization, writes):
    key, expected = WorkloadKey(name=next(names)), {}
    for first, length, limit, then_compact in writes:
        start, end = (MONDAY + slot * 1800 for slot in (first, first + length))
        workload = write(organization, History(key, spans=[Span("a", start, end, limit)]))
        expected |= dict.fromkeys(range(start, end + 1, 1800), limit)
        if then_compact:
            compact(workload)
    spans = Window(workload).spans()
    for time, limit in expected.items():
        assert [span.limit_bytes for span in spans if span.start <= time <= span.end] == [limit]
