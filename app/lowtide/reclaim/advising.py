"""Advises a stored workload, and keeps the advice."""

from dataclasses import asdict
from typing import Any

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.model import Advice, Setting
from lowtide.analysis.advice.policy import Rules
from lowtide.analysis.advice.track_record import Backtest
from lowtide.analysis.detect import Detection
from lowtide.analysis.model.measures import best_measure
from lowtide.fleet.models import Workload
from lowtide.reclaim.models import Decision, StoredAdvice
from lowtide.store.reading import daily_peaks
from lowtide.types import CAP_MEASURES, History
from lowtide.units import parse_time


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
    """With the peaks of days whose samples have expired."""
    earlier_peaks = {}
    if measure := best_measure(history, CAP_MEASURES):
        since = min(int(one.times[0]) for one in history.peaks(measure).values())
        earlier_peaks = dict(daily_peaks(workload, measure, since))
    return advise(history, detection, rules, previous=previous, earlier_peaks=earlier_peaks)


def store_advice(workload: Workload, advice: Advice, backtest: Backtest | None = None) -> None:
    rows = StoredAdvice.of(workload.organization_id)
    values = columns(advice) | {"backtest": backtest and backtest._asdict()}
    row, _ = rows.update_or_create(
        organization_id=workload.organization_id, workload=workload, defaults=values
    )
    # It has been carried out, and must not come back if the size is ever rolled back.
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
        "reclaimable_bytes": advice.reclaimable_bytes or 0,
        "possible_after_fix_bytes": advice.possible_after_fix_bytes or 0,
        "reclaimed_bytes": advice.reclaimed_bytes or 0,
        "oom_kill_after_cut_at": parse_time(killed_at) if killed_at else None,
        "samples_end": parse_time(advice.based_on_end) if advice.based_on_end else None,
        "allocator_gap_bytes": gap.total_bytes if gap else 0,
        "allocator_gap_measured": bool(gap and gap.measured),
    }
