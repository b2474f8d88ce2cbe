"""Works out a workload's row on the fleet page."""

from typing import Any

import numpy as np

from lowtide.analysis.advice.allocation import current_allocation
from lowtide.analysis.detect import Detection
from lowtide.analysis.model.measures import shown_measure
from lowtide.analysis.model.present import find_present
from lowtide.analysis.summary import trend
from lowtide.findings.models import Summary
from lowtide.findings.pods import app_rank
from lowtide.findings.restarts import sees_restarts, store_restarts
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.types import History, Series
from lowtide.units import DAY, MINUTE

PEAK_SECONDS = 30 * DAY
SPARKLINE_POINTS = 80
LIVE_SECONDS = MINUTE  # Replicas of one workload are sampled up to a poll apart.


def store_summary(
    workload: Workload, history: History, detection: Detection, document: dict[str, Any]
) -> None:
    history = detection.checked(history)
    if not (measure := shown_measure(history)):
        return
    now, live = find_present(history.samples(measure), workload.kind, queue.now())
    end = int(history.samples(measure, peaks=True).ends.max())
    peaks = history.samples(measure, peaks=True).since(end - PEAK_SECONDS)
    spans = history.spans_by_replica()
    latest = [
        (int(one.values[-1]), spans[one.replica][-1].limit_bytes if one.replica in spans else None)
        for one in live
    ]
    # The replica nearest to its limit, or else the largest.
    current, limit = max(latest, key=lambda pair: (pair[0] / pair[1] if pair[1] else 0, pair[0]))
    store_restarts(workload, history, end)
    Summary.of(workload.organization_id).update_or_create(
        organization_id=workload.organization_id,
        workload=workload,
        defaults={
            "measure": measure,
            "runtime": document["runtime"] or "",
            "sampled_at": now,
            "replicas": len(live),
            "current_bytes": current,
            "peak_bytes": int(peaks.peaks.max()),
            "limit_bytes": limit,
            "request_bytes": current_allocation(history.spans, end - now).request_bytes,
            "share_percent": 100 * current / limit if limit else None,
            "sees_restarts": sees_restarts(history),
            "app_rank": app_rank(workload.name, workload.container, history.profile.role),
            "sparkline": trend(peaks, int(peaks.starts.min()), end, SPARKLINE_POINTS),
            "deploys": detection.deploys,
            "note": detection.note or "",
            "document": document,
        },
    )


def is_live(series: Series, end: int) -> bool:
    if end - series.times[-1] > 2 * DAY:  # Saves the sums for thousands of finished jobs.
        return False
    gaps = np.diff(series.times[-10:])
    interval = float(np.median(gaps)) if len(gaps) else 0
    return bool(end - series.times[-1] <= max(1.5 * interval, LIVE_SECONDS))
