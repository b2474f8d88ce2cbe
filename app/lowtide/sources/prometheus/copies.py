"""One container, as several scrapes show it.

The kubelet's /metrics/resource repeats cAdvisor's working set, CPU and start time, at other moments
and without the labels that tell one run of a container from the next.
"""

import numpy as np

from lowtide.sources.prometheus.rows import Row, merge
from lowtide.types import MEASURES, Metric
from lowtide.units import MINUTE

RUNTIME_LABELS = ("id", "name", "image")  # cAdvisor's; the first two change on every restart.
SCRAPE_LABELS = ("job", "metrics_path")
OUTAGE = 5 * MINUTE  # With no sample this near, the better scrape was down.


def best(rows: list[Row]) -> list[Row]:
    """The series whose labels best identify a container's run, or else those of one scrape."""

    def rank(row: Row) -> tuple[int, list[str]]:
        is_bare = _vagueness(row) == len(RUNTIME_LABELS)
        return _vagueness(row), [row.label(name) for name in SCRAPE_LABELS if is_bare]

    first = min(map(rank, rows), default=None)
    return [row for row in rows if rank(row) == first]


def as_one_scrape(usage: dict[Metric, list[Row]]) -> dict[Metric, list[Row]]:
    """Merge duplicate scrapes. Series with fewer labels only fill gaps in the best ones."""
    memory = [row for metric in MEASURES for row in usage.get(metric, ()) if len(row.times)]
    least = min(map(_vagueness, memory), default=len(RUNTIME_LABELS))
    if all(_vagueness(row) <= least for rows in usage.values() for row in rows):
        return usage
    runs = sorted((x for x in memory if _vagueness(x) == least), key=lambda row: row.times[0])
    firsts = np.array([row.times[0] for row in runs])
    joined = {}
    for metric, rows in usage.items():
        joined[metric] = own = [row for row in rows if _vagueness(row) <= least]
        if not (vague := [row for row in rows if _vagueness(row) > least]):
            continue
        _, times, values = merge(vague)
        seen = merge(own).times if own else times[:0]
        is_gap = seen.searchsorted(times - OUTAGE) == seen.searchsorted(times + OUTAGE)
        run_at = np.maximum(firsts.searchsorted(times, side="right") - 1, 0)
        for index in np.unique(run_at[is_gap]).tolist():
            kept = is_gap & (run_at == index)
            own.append(Row(runs[index].labels, times[kept], values[kept]))
    return joined


def _vagueness(row: Row) -> int:
    ranks = (rank for rank, name in enumerate(RUNTIME_LABELS) if name in row.labels)
    return next(ranks, len(RUNTIME_LABELS))
