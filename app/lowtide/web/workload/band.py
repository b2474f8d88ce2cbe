"""The lowest and the highest reading of all replicas, at each time."""

from typing import NamedTuple

import numpy as np

from lowtide.store.buckets import Buckets
from lowtide.types import Ints
from lowtide.units import MINUTE
from lowtide.web.workload.replica_samples import MISSED, usual_wait

LONGEST_SCRAPE = 5 * MINUTE  # Prometheus drops a series that is scraped less often.
ROWS_AT_ONCE = 10_000  # Bounds memory, since a row may expand to hundreds of times.


class Band(NamedTuple):
    times: Ints
    low: Ints
    high: Ints
    interval: int  # Between the readings of one replica.


def band_of(buckets: Buckets, step: int) -> Band:
    """Replicas are scraped at different moments, so each reading stands until the next."""
    times = np.unique(buckets.times)
    waits = np.diff(buckets.times, append=0)
    is_followed = np.diff(buckets.replica, append=-1) == 0
    usual = max(step, usual_wait(waits[is_followed]))
    is_followed &= waits <= MISSED * usual
    until = buckets.times + np.where(is_followed, waits, usual)
    is_first = ~np.roll(is_followed, 1)
    since = np.where(is_first, buckets.times - usual + 1, buckets.times)
    firsts, lasts = times.searchsorted(since), times.searchsorted(until)
    if len(times) and step <= LONGEST_SCRAPE:  # The range may begin or end between two scrapes.
        firsts[is_first & (buckets.times <= times[0] + usual)] = 0
        lasts[~is_followed & (until >= times[-1])] = len(times)
    low, high = np.full(len(times), np.iinfo(np.int64).max), np.zeros(len(times), np.int64)
    for first in range(0, len(buckets), ROWS_AT_ONCE):
        some = slice(first, first + ROWS_AT_ONCE)
        lengths = lasts[some] - firsts[some]
        slots = np.arange(lengths.sum()) - (lengths.cumsum() - lasts[some]).repeat(lengths)
        np.minimum.at(low, slots, buckets.low[some].repeat(lengths))
        np.maximum.at(high, slots, buckets.high[some].repeat(lengths))
    return Band(times, low, high, int(usual))
