"""Restarts of a container that keeps its labels, from its CPU counter, which begins again."""

import numpy as np

from lowtide.sources.prometheus import cadvisor
from lowtide.sources.prometheus.rows import Row, group
from lowtide.sources.prometheus.shards import LOOK_BACK, WINDOW, Shard, any_of
from lowtide.units import WEEK

LONGEST_STOP = WEEK  # How far back a counter is looked for, when its container comes back.
MOST_RESUMED = 100  # Looked for in one query.
_SCALE = 1000  # An idle container uses less than a second.


def read_counters(shard: Shard, matchers: str) -> list[Row]:
    return shard.samples(cadvisor.CPU, matchers, scale=_SCALE)


def read_earlier(shard: Shard, counters: list[Row]) -> list[Row]:
    """The last reading of each of these Docker containers before the shard's samples begin."""
    ids = sorted({row.label("id") for row in counters} - {""})
    end, rows = shard.start - LOOK_BACK - 2, []
    for first in range(0, len(ids), MOST_RESUMED):
        selected = shard.select(cadvisor.CPU, any_of("id", ids[first : first + MOST_RESUMED]))
        query = f"{_SCALE} * last_over_time({selected}{WINDOW})"
        rows += shard.over(query, end - LONGEST_STOP, end)
    return rows


def resets(counters: list[Row]) -> list[int]:
    """The time of the first sample after each counter reset. Each container id is separate."""
    found: set[int] = set()
    for rows in group(counters, lambda row: (row.label("id"), row.label("cpu"))).values():
        last, reached = -1, 0
        for row in sorted(rows, key=lambda row: (row.times[0], -row.times[-1])):
            _, times, values = row.between(last + 1, int(row.times[-1]))
            if len(times):
                # Another scrape of the same counter may lag a little.
                before = np.append(reached // 2 if row.times[0] <= last else reached, values[:-1])
                found.update(times[values < before].tolist())
                last, reached = int(times[-1]), int(values[-1])
    return sorted(found)
