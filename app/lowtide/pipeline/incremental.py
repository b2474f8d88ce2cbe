"""Keeps a quiet workload current from its newest samples alone, between two analyses."""

from django.db import transaction

from lowtide.accounts.models import Organization
from lowtide.alerts.lifecycle import LIVE_SECONDS
from lowtide.alerts.models import Alert
from lowtide.analysis.baseline import WATCHED
from lowtide.analysis.model.measures import without_impossible
from lowtide.findings.models import Summary
from lowtide.findings.summary import extend_summary, stored_baseline
from lowtide.fleet.models import Workload
from lowtide.ingest.intake import LATE_SECONDS
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.advice import stored_advice
from lowtide.store.reading import Window
from lowtide.totals.updates import extend_totals
from lowtide.units import HOUR


def refresh_incrementally(workload: Workload, arrived_from: int) -> bool:
    """Update from the new samples. Returns False, storing nothing, if they need a full analysis."""
    now, baseline = queue.now(), stored_baseline(workload)
    if not (baseline and now - LIVE_SECONDS < (workload.last_seen or 0) <= baseline.due_at):
        return False
    alerts = Alert.of(workload.organization_id).filter(workload=workload, resolved=False)
    if arrived_from < baseline.until - LATE_SECONDS or alerts.exists():
        return False
    start = min(arrived_from, baseline.until)
    recent = without_impossible(Window(workload, start - 3 * HOUR).history(WATCHED))
    recent.read_at = now
    if not baseline.explains(recent):
        return False
    with transaction.atomic():
        workload.lock()
        if not extend_totals(workload, recent, baseline.measure, start, stored_advice(workload)):
            return False
        extend_summary(workload, recent, baseline.measure)
    return True


def analyze_silent_workloads(organization: Organization) -> None:
    """Queue a full analysis of workloads that stopped reporting, since no new sample will."""
    now = queue.now()
    behind = Summary.of(organization).filter(is_extended=True, sampled_at__lt=now - LIVE_SECONDS)
    due = dict.fromkeys(behind.values_list("workload", flat=True), now)
    queue.request(organization.pk, JobKind.DETECT, due)
