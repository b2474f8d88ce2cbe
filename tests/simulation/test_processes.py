import numpy as np
import pytest

from lowtide.simulation.fleet import SERVICES
from lowtide.simulation.service import record_service
from lowtide.types import Metric
from lowtide.units import DAY, HOUR, MIB, parse_time

END = parse_time("2026-05-14T00:00:00Z")


def replicas(name, day=0):
    """Each replica's series, by metric."""
    service = next(service for service in SERVICES if service.name == name)
    history = next(record_service(service, END + day * (DAY + 3 * HOUR), day)).history
    assert history.profile.runtime is not None
    return [
        {one.metric: one for one in history.series if one.replica == replica}
        for replica in history.levels(Metric.RSS)
    ]


def assert_ascending(series, *metrics):
    assert np.all(np.diff([series[metric].values for metric in metrics], axis=0) >= 0)


@pytest.mark.parametrize("day", range(7))
def test_each_part_of_a_process_fits_in_the_next(day):
    for series in replicas("inventory", day) + replicas("recommendations", day):
        heap = Metric.HEAP_OLD, Metric.HEAP_USED, Metric.HEAP_COMMITTED, Metric.HEAP_MAX
        assert_ascending(series, *heap)
        assert_ascending(series, Metric.HEAP_USED, Metric.RSS)
    for series in replicas("billing", day) + replicas("document-parser", day):
        assert_ascending(series, Metric.ALLOCATOR_USED, Metric.ALLOCATOR_HELD, Metric.RSS)


def test_a_pretouched_heap_fills_under_a_flat_rss():
    newest = max(replicas("inventory"), key=lambda series: series[Metric.RSS].times[-1])
    live, rss = newest[Metric.HEAP_LIVE], newest[Metric.RSS]
    assert live.times[0] > rss.times[0] + HOUR  # Unknown until the first collection.
    assert live.values[-1] - live.values[0] > 700 * MIB
    assert np.ptp(rss.values[rss.times >= live.times[0]]) < 20 * MIB


def test_the_old_generation_shrinks_only_when_it_is_collected():
    for series in replicas("recommendations"):
        old, live = series[Metric.HEAP_OLD], series[Metric.HEAP_LIVE]
        collections = live.times[np.diff(live.values, prepend=0) != 0]
        assert np.array_equal(old.times[1:][np.diff(old.values) < 0], collections)
