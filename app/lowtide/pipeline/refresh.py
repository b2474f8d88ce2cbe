"""Brings all that is stored about one workload up to date with its samples."""

from dataclasses import replace

from django.db import transaction

from lowtide.alerts.lifecycle import update_alerts
from lowtide.analysis.advice.track_record import Backtest, backtest
from lowtide.analysis.baseline import baseline_of
from lowtide.analysis.detect import Detection
from lowtide.analysis.summary import summarize
from lowtide.changes.differences import store_differences
from lowtide.changes.models import Comparison
from lowtide.changes.rollouts import follow_switches
from lowtide.changes.verdicts import WorkloadJudge
from lowtide.findings.expired_evidence import with_expired_evidence
from lowtide.findings.matching import store_findings
from lowtide.findings.summary import store_summary, stored_baseline
from lowtide.fleet.models import Workload
from lowtide.incidents.explanations import explain_kills
from lowtide.ingest.automatic import annotate, retitle_restarts
from lowtide.jobs import queue
from lowtide.pipeline.grouping import group_soon
from lowtide.pipeline.incremental import refresh_incrementally
from lowtide.pipeline.retention.lost_samples import has_only_lost_samples
from lowtide.reclaim.advice import advise_workload, store_advice, stored_row
from lowtide.reclaim.models import StoredAdvice
from lowtide.reclaim.predictions import store_predictions
from lowtide.reclaim.preferences import rules_for
from lowtide.snapshots.evidence import runtime_in_snapshots
from lowtide.store.compaction import compact
from lowtide.store.fresh import oldest_waiting
from lowtide.store.reading import Window
from lowtide.totals.updates import store_totals
from lowtide.types import MEASURES, History


def refresh(workload: Workload, *, routine: bool = False) -> None:
    """Refresh a workload. `routine` means that only the arrival of new samples prompted it."""
    arrived_from = oldest_waiting(workload) if routine else None
    compact(workload)
    if arrived_from is None or not refresh_incrementally(workload, arrived_from):
        _analyze(workload)


def _analyze(workload: Workload) -> None:
    history = Window(workload).history()
    history.read_at = queue.now()
    if history.profile.runtime is None:
        history.profile = replace(history.profile, runtime=runtime_in_snapshots(workload))
    history = explain_kills(workload, history)
    deploys = annotate(workload, history)  # First, since detection reads the boundaries among them.
    judge = WorkloadJudge(workload, history)
    stored = stored_row(workload)
    is_lost = stored and has_only_lost_samples(workload, history, stored)
    detection = None if is_lost else _find(workload, history, judge)
    if history.events and workload.failed_refreshes() > 1:
        update_alerts(workload, history)  # What follows may be killing the worker each time.
    try:
        if detection:
            _conclude(workload, history, detection, judge, stored)
        elif stored:
            with transaction.atomic():
                workload.lock()
                store_totals(workload, history, stored.advice)
        judge.judge_changes()
        with transaction.atomic():
            workload.lock()
            store_differences(workload, history, deploys)
            follow_switches(Comparison.of(workload.organization_id).filter(workload=workload))
        retitle_restarts(workload)
        store_predictions(workload, history, judge.detection.deploys)
    finally:  # The findings are stored, so nothing that fails after them may silence a kill.
        update_alerts(workload, history)
    group_soon(workload.organization_id)


def _find(workload: Workload, history: History, judge: WorkloadJudge) -> Detection:
    """Detect, and store the findings."""
    detection = with_expired_evidence(workload, history, judge.detection, judge.thresholds)
    since = min((int(one.times[0]) for one in history.series if one.metric in MEASURES), default=0)
    with transaction.atomic():
        workload.lock()
        store_findings(workload, detection.findings, since)
    return detection


def _conclude(
    workload: Workload,
    history: History,
    detection: Detection,
    judge: WorkloadJudge,
    stored: StoredAdvice | None,
) -> None:
    """Store the advice, summary and totals."""
    thresholds, rules = judge.thresholds, rules_for(workload)
    advice = advise_workload(workload, history, detection, rules, stored.advice if stored else None)
    earlier = Backtest(**stored.backtest) if stored and stored.backtest else None
    tested = (
        backtest(detection.checked(history), advice.measure, rules, thresholds, earlier)
        if advice.measure
        else None
    )
    document = summarize(history, detection, advice)
    baseline = stored_baseline(workload)
    baseline = baseline_of(history, detection, thresholds, judge.last_change, baseline)
    with transaction.atomic():
        workload.lock()
        store_advice(workload, advice, tested)
        store_summary(workload, history, detection, document, baseline)
        store_totals(workload, detection.checked(history), advice)
