"""Works out a workload's row on the fleet page."""

from typing import Any

import msgspec
from django.db.models import QuerySet

from lowtide.analysis.advice.allocation import current_allocation
from lowtide.analysis.baseline import Baseline
from lowtide.analysis.detect import Detection
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.measures import shown_measure
from lowtide.analysis.model.present import find_present
from lowtide.analysis.summary import trend
from lowtide.findings.models import Summary
from lowtide.findings.pods import app_rank
from lowtide.findings.restarts import sees_restarts, store_restarts
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.types import History, Metric
from lowtide.units import DAY, iso, parse_time

PEAK_SECONDS = 30 * DAY
SPARKLINE_POINTS = 80


def store_summary(
    workload: Workload,
    history: History,
    detection: Detection,
    document: dict[str, Any],
    baseline: Baseline | None,
) -> None:
    history = detection.checked(history)
    if not (measure := shown_measure(history)):
        return
    end = int(history.samples(measure, peaks=True).ends.max())
    peaks = history.samples(measure, peaks=True).since(end - PEAK_SECONDS)
    store_restarts(workload, history, end)
    values = _present(history, measure)
    values |= {
        "measure": measure,
        "runtime": document["runtime"] or "",
        "peak_bytes": int(peaks.peaks.max()),
        "request_bytes": current_allocation(
            history.spans, end - values["sampled_at"]
        ).request_bytes,
        "sees_restarts": sees_restarts(history),
        "app_rank": app_rank(workload.name, workload.container, history.profile.role),
        "sparkline": trend(peaks, int(peaks.starts.min()), end, SPARKLINE_POINTS),
        "deploys": detection.deploys,
        "note": detection.note or "",
        "document": document,
        "baseline": msgspec.to_builtins(baseline, str_keys=True),
        "is_extended": False,
    }
    if not _own(workload).update(**values):
        Summary(organization_id=workload.organization_id, workload=workload, **values).save()


def extend_summary(workload: Workload, recent: Indexed, measure: Metric) -> None:
    """Update the figures that need only the newest samples, without a new analysis."""
    document = _own(workload).values_list("document", flat=True).get()
    counted = parse_time(document["end"])
    levels = recent.levels(measure).values()
    document["samples"] += sum(int((one.times > counted).sum()) for one in levels)
    document["replicas"] += sum(int(one.times[0] > counted) for one in levels)
    document["end"] = iso(max(int(one.times[-1]) for one in levels))
    present = _present(recent, measure)
    document["running_replicas"] = present["replicas"]
    _own(workload).update(**present, document=document, is_extended=True)


def stored_baseline(workload: Workload) -> Baseline | None:
    stored = _own(workload).values_list("baseline", flat=True).first()
    return msgspec.convert(stored, Baseline) if stored else None


def _own(workload: Workload) -> QuerySet[Summary]:
    return Summary.of(workload.organization_id).filter(workload=workload)


def _present(history: Indexed, measure: Metric) -> dict[str, Any]:
    now, live = find_present(history.samples(measure), history.key.kind, queue.now())
    spans = history.spans_by_replica()
    latest = [
        (int(one.values[-1]), spans[one.replica][-1].limit_bytes if one.replica in spans else None)
        for one in live
    ]
    # The replica nearest to its limit, or else the largest.
    current, limit = max(latest, key=lambda pair: (pair[0] / pair[1] if pair[1] else 0, pair[0]))
    return {
        "sampled_at": now,
        "replicas": len(live),
        "current_bytes": current,
        "limit_bytes": limit,
        "share_percent": 100 * current / limit if limit else None,
    }
