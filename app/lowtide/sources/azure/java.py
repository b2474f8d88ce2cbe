"""The Java metrics of apps that have them turned on, as our runtime metrics."""

from collections import defaultdict

import numpy as np

from lowtide.sources.azure.metrics import Query
from lowtide.sources.azure.replies import JAVA_POOLS, JAVA_THREADS
from lowtide.sources.runtimes import reports
from lowtide.sources.runtimes.reports import ExportedSeries
from lowtide.types import History, Metric, Series
from lowtide.units import MINUTE

STEP = 5 * MINUTE  # A replica has some thirty of these series, against three of its own.

_BY_CONTAINER = "podName eq '*' and container eq '*'"
QUERIES = (
    Query(JAVA_POOLS, ("Minimum", "Average"), f"{_BY_CONTAINER} and poolName eq '*'", STEP),
    Query(
        (JAVA_THREADS,),
        ("Average",),
        f"{_BY_CONTAINER} and daemon eq '*' and threadState eq '*'",
        STEP,
    ),
)


def runtime_series(exported: list[ExportedSeries], history: History) -> list[Series]:
    """Runtime series, stamped at each step's last minute and summed over a replica's containers."""
    if not exported:
        return []
    processes: dict[str, dict[str, list[ExportedSeries]]] = defaultdict(lambda: defaultdict(list))
    for one in exported:
        stamped = one._replace(times=one.times + STEP - MINUTE)
        processes[one.labels.get("podname", "")][one.labels.get("container", "")].append(stamped)
    series = []
    for replica, memory in history.levels(Metric.WORKING_SET).items():
        found = [
            report
            for own in processes[replica].values()
            for report in reports.read_process(reports.tracks_of(own))
        ]
        if not found:
            continue
        first, last = int(memory.times[0]), int(memory.times[-1])
        for each in reports.series_of(replica, [reports.add_up(found)], first, last):
            if (ran := np.isin(each.times, memory.times)).any():
                series.append(Series(replica, each.metric, each.times[ran], each.values[ran]))
    return series
