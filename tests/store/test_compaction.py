from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from lowtide.fleet.models import Workload
from lowtide.store import compaction
from lowtide.store.compaction import compact
from lowtide.store.models import Chunk, Fresh, StoredSpan
from lowtide.store.reading import Window, daily_peaks, newest_time
from lowtide.types import History, Metric, Stat
from lowtide.units import DAY, HOUR, MIB
from tests.support.stored import MONDAY, flat, series, write


def sample_count(window):
    return sum(len(one.times) for one in window.history().series)


def test_a_compaction_during_a_read_loses_and_doubles_nothing(organization):
    workload = write(organization, flat(hours=2))
    window = Window(workload)
    compact(workload)
    assert sample_count(window) == 24
    assert window.buckets(Metric.WORKING_SET, HOUR).count.tolist() == [12, 12]


def test_a_write_during_a_compaction_is_kept(organization, monkeypatch):
    workload = write(organization, flat(hours=1))
    late = [flat(start=MONDAY + HOUR, hours=1)]
    monkeypatch.setattr(compaction, "_store_events", lambda *_: write(organization, late.pop()))
    compact(workload)
    assert Fresh.on(workload).count() == 1
    assert sample_count(Window(workload)) == 24


@pytest.mark.django_db(transaction=True)
def test_writers_and_compactors_at_once_lose_nothing(organization):
    def write_and_compact(hour):
        try:
            compact(write(organization, flat(start=MONDAY + hour * HOUR, hours=1)))
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_compact, range(16)))
    workload = Workload.of(organization).get()
    assert sample_count(Window(workload)) == 16 * 12
    assert (workload.first_seen, workload.last_seen) == (MONDAY, MONDAY + 16 * HOUR - 300)


def test_polls_that_say_the_same_make_one_span(organization):
    for hour in range(5):
        workload = write(organization, flat(start=MONDAY + hour * HOUR, hours=1))
        compact(workload)
    assert StoredSpan.on(workload).count() == 1


def test_rollups_outlive_raw_samples_and_a_late_one_does_not_wipe_them(organization):
    workload = write(organization, flat(hours=23))
    compact(workload)
    Chunk.on(workload).delete()
    late = series("api-0", [MONDAY + 23 * HOUR], 900 * MIB)
    compact(write(organization, History(workload.key, [late])))
    assert Window(workload).buckets(Metric.WORKING_SET, HOUR).count.tolist() == [12] * 23 + [1]
    assert daily_peaks(workload, Metric.WORKING_SET, MONDAY + DAY) == [(MONDAY, 900 * MIB)]


def test_rollups_take_peaks_from_maxima_and_means_from_means(organization):
    times = [MONDAY, MONDAY + 60]
    means, maxima = (
        series("a", times, [10, 20], stat=Stat.MEAN),
        series("a", times, 90, stat=Stat.MAX),
    )
    workload = write(organization, History(flat().key, [means, maxima]))
    compact(workload)
    hourly = Window(workload).buckets(Metric.WORKING_SET, HOUR)
    assert (hourly.high[0], hourly.total[0] / hourly.count[0]) == (90, 15)


def test_the_newest_time_counts_samples_that_await_compaction(organization):
    assert newest_time(write(organization, flat(hours=1))) == MONDAY + HOUR - 300
