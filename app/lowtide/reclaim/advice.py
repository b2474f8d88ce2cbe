"""Advises a stored workload, and keeps the advice."""

from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

import numpy as np
from django.conf import settings

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.evidence import PEAK_MEMORY
from lowtide.analysis.advice.model import Advice, Setting
from lowtide.analysis.advice.policy import Rules
from lowtide.analysis.advice.track_record import Backtest
from lowtide.analysis.detect import Detection
from lowtide.analysis.model.measures import best_measure
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.reclaim.models import Decision, StoredAdvice
from lowtide.store.reading import daily_peaks
from lowtide.store.retention import has_spared_samples
from lowtide.types import CAP_MEASURES, History
from lowtide.units import DAY, LAST_TIME, parse_time, storable, to_datetime


def stored_row(workload: Workload) -> StoredAdvice | None:
    return StoredAdvice.of(workload.organization_id).filter(workload=workload).first()


def stored_advice(workload: Workload) -> Advice | None:
    return row.advice if (row := stored_row(workload)) else None


def advise_workload(
    workload: Workload,
    history: History,
    detection: Detection,
    rules: Rules,
    previous: Advice | None = None,
) -> Advice:
    """Advise from the newest days that have data: their raw samples, and peaks for expired days."""
    measure = best_measure(history, CAP_MEASURES)
    if measure is None:
        return advise(history, detection, rules, previous=previous)
    times = np.concatenate([one.times for one in history.series if one.metric is measure])
    raw: list[int] = (np.flatnonzero(np.bincount(times // DAY)) * DAY).tolist()
    count = max(settings.RAW_DAYS, PEAK_MEMORY // DAY) + 1
    # An old import can lie before days that have expired.
    unbroken_from = max(day for before, day in pairwise([-DAY * 2, *raw]) if day - before > DAY)
    peaks = dict(daily_peaks(workload, measure, max(unbroken_from, raw[-count:][0])))
    days, first = sorted({*peaks, *raw}), 0
    has_older = len(days) > count and raw[0] < days[-count]
    if has_older and (len(days) > len(raw) or has_spared_samples(workload, queue.now())):
        first = days[-count]  # Or advice would change on the day that the rest expire.
        history = replace(history, series=history.between(first, LAST_TIME).series)
    earlier = {day: peak for day, peak in peaks.items() if day < first or day not in raw}
    since = _peaks_since(days)
    return advise(
        history, detection, rules, previous=previous, earlier_peaks=earlier, peaks_since=since
    )


def _peaks_since(days: list[int]) -> int:
    """From when peaks count: five weeks of data, and every date of a month, for monthly jobs."""
    latest = {to_datetime(day).day: day for day in days}
    return min(
        days[-(PEAK_MEMORY // DAY) :][0], *(latest.get(date, days[0]) for date in range(1, 29))
    )


def store_advice(workload: Workload, advice: Advice, backtest: Backtest | None = None) -> None:
    rows = StoredAdvice.of(workload.organization_id)
    values = columns(advice) | {"backtest": backtest and backtest._asdict()}
    row, _ = rows.update_or_create(
        organization_id=workload.organization_id, workload=workload, defaults=values
    )
    # The accepted advice was applied. Clear the decision, or a rollback would revive it.
    if row.decision == Decision.ACCEPTED and row.reserved_bytes != row.decided_reserved_bytes:
        rows.filter(pk=row.pk).update(decision="")


def columns(advice: Advice) -> dict[str, Any]:
    killed_at, gap = advice.oom_kill_after_cut_at, advice.allocator_gap
    sizes = [advice.recommended_request_bytes, advice.recommended_limit_bytes]
    sizes += [change.after for change in advice.changes if change.setting is Setting.HEAP]
    return {
        "document": asdict(advice),
        "action": advice.action.value,
        "saving": advice.saving.value,
        "reserved_bytes": advice.reserved_bytes,
        "advised_sizes": " ".join(map(str, sizes)),
        "reclaimable_bytes": storable(advice.reclaimable_bytes or 0),
        "possible_after_fix_bytes": storable(advice.possible_after_fix_bytes or 0),
        "reclaimed_bytes": storable(advice.reclaimed_bytes or 0),
        "oom_kill_after_cut_at": parse_time(killed_at) if killed_at else None,
        "samples_end": parse_time(advice.based_on_end) if advice.based_on_end else None,
        "allocator_gap_bytes": storable(gap.total_bytes) if gap else 0,
        "allocator_gap_measured": bool(gap and gap.measured),
    }
