"""Packing loses nothing and saves bytes, and what release 0.1.0 packed is still read."""

from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.store import codec, columns
from lowtide.store.buckets import Buckets
from lowtide.store.compaction import compact
from lowtide.store.models import Chunk, Fresh, Rollup
from lowtide.store.reading import Window
from lowtide.store.samples import Samples
from lowtide.types import EventKind, History, Metric
from lowtide.units import DAY, GIB, HOUR, KIB, MIB
from tests.support.stored import MONDAY, flat, series, write

# As 0.1.0 packed them: six samples 20 minutes apart from THEN, their rollup, and a later write.
THEN = 1767571200
CHUNK = (
    "AQAiAAAAW1tbImFwaS0wIiwicnNzIiwicG9pbnQiLDZdXSxudWxsXQImAAAAcGNvIQMAggEEAQQFAAAAEAAA+NdKAwAAAG"
    "wAAACWgCUIByzhLgACKAAAAHBjbyEDAIIBBAEEBQAAABAAAACAAAAAAAB8AAAAAAgACAAGAASAAgA="
)
ROLLUP = (
    "AQAJAAAAWyJhcGktMCJdABAAAAAAAAAAAAAAAAAAAAAAAAAAABAAAAAA/1ppAAAAABANW2kAAAAAABAAAAAAABAAAAAAAA"
    "AwEAAAAAAAABAAAAAAIBAAAAAAAABQEAAAAAAAABAAAAAAMDAAAAAAAADAMAAAAAAAABAAAAADAAAAAAAAAAMAAAAAAAAA"
)
FRESH = (
    "AQCTAAAAW1tbImFwaS0wIiwicnNzIiwicG9pbnQiLDFdXSxbW1siYXBpLTAiLDE3Njc1NzEyMDAsMTc2NzU3NzIwMCwxMD"
    "czNzQxODI0LG51bGwsbnVsbCxudWxsLCJmaXJzdC1yZWxlYXNlIl1dLFtbMTc2NzU3MjQwMCwib29tX2tpbGwiLCJhcGkt"
    "MCIsIiJdXSxbXV1dAAgAAACsFltpAAAAAAAIAAAABwAAAAAAAAA="
)
OVERFLOWED_ROLLUP = (  # Of three samples of 2**62.
    "AQAJAAAAWyJhcGktMCJdAAgAAAAAAAAAAAAAAAAIAAAAAP9aaQAAAAAACAAAAAAAAAAAAABAAAgAAAAAAAAAAAAAQAAIAA"
    "AAAAAAAAAAAMAACAAAAAMAAAAAAAAA"
)
ENCODERS = [columns.quick, columns.counts, columns.times, columns.sizes, columns.readings]
MEANS = st.tuples(st.integers(1, 60), st.lists(st.integers(0, 2**46), min_size=1, max_size=20))


def unpacked(column):
    return codec.unpack(memoryview(codec.pack(None, [column])))[1][0].tolist()


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=150), st.integers(1, 30))
def test_packing_loses_nothing(values, repeats):
    for encode in ENCODERS:
        assert unpacked(encode(np.array(values * repeats, np.int64))) == values * repeats


@given(MEANS, st.lists(st.integers(0, 2**53), max_size=2))
def test_means_of_whole_kib_come_back_exactly_and_so_do_strays_among_them(means, strays):
    readings, sums = means
    values = np.array([total * KIB // readings for total in sums] * 8 + strays)
    values = np.random.default_rng(0).permutation(values)
    assert unpacked(columns.readings(values)) == values.tolist()


def test_means_of_whole_pages_take_no_more_than_their_information():
    pages = np.random.default_rng(0).integers(0, 2**12, 1440)
    means = series("a", MONDAY + 60 * np.arange(1440), np.rint(pages * 4096 / 12))
    assert len(Samples.of([means]).pack()) < 1440 * 1.6  # Twelve bits each, and not twenty.


def test_sizes_printed_to_two_decimals_take_no_more_than_their_information():
    hundredths = np.random.default_rng(0).integers(100, 2148, 1440)
    printed = series("a", MONDAY + 60 * np.arange(1440), np.rint(hundredths * GIB / 100))
    packed = Samples.of([printed]).pack()
    assert Samples.unpack(packed)[0].values.tolist() == printed.values.tolist()
    assert len(packed) < 1440 * 1.8  # Eleven bits each and the rounding, and not 34.


def test_rows_of_format_1_are_read_and_added_to(organization):
    history = History(flat().key, [series("api-0", [THEN], 1, Metric.RSS)])
    compact(workload := write(organization, history))
    write(organization, history)
    Chunk.on(workload).update(packed=b64decode(CHUNK), samples=6, last=DAY - 1)
    Rollup.on(workload).update(packed=b64decode(ROLLUP))
    Fresh.on(workload).update(packed=b64decode(FRESH), end=THEN + 6060, weight=0)
    for _ in ("as they are", "compacted"):
        window = Window(workload)
        stored, hourly = window.history(), window.buckets(Metric.RSS, HOUR)
        assert stored.series[0].values.tolist() == [*range(MIB, MIB + 6 * 4096, 4096), 7]
        assert (hourly.low.tolist(), hourly.count.tolist()) == ([MIB, 7], [3, 4])
        assert [(one.limit_bytes, one.release) for one in stored.spans] == [(GIB, "first-release")]
        assert [one.kind for one in stored.events] == [EventKind.OOM_KILL]
        compact(workload)


def test_a_sum_that_overflowed_in_format_1_is_read_right():
    assert Buckets.unpack(b64decode(OVERFLOWED_ROLLUP)).means.tolist() == [2**62]


def test_a_newer_format_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="newer Lowtide"):
        codec.unpack(b"\x03" + codec.pack([], [])[1:])


def test_a_small_day_has_its_rollup_written_only_when_its_samples_go(organization):
    compact(workload := write(organization, flat(hours=3)))
    before = Window(workload).buckets(Metric.WORKING_SET, HOUR)
    assert (Rollup.on(workload).get().packed, before.count.tolist()) == (b"", [12] * 3)
    Chunk.on(workload).delete()
    assert Window(workload).buckets(Metric.WORKING_SET, HOUR).pack() == before.pack()
