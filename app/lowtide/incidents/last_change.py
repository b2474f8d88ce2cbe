"""The last change before a kill, whether or not anyone marked it."""

from typing import NamedTuple

from lowtide.analysis.incidents.model import Facts
from lowtide.analysis.incidents.wording import RECENT
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import Summary
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import CHANGE_KINDS, AnnotationKind, Workload
from lowtide.store.reading import Window
from lowtide.units import format_setting


class LastChange(NamedTuple):
    at: int
    kind: str
    title: str
    annotation_id: int | None = None


def last_change(workload: Workload, facts: Facts) -> LastChange | None:
    """Pushed samples and files make no annotations, but may name releases and limits."""
    at = facts.event.at
    marked = annotations_on(workload).filter(kind__in=CHANGE_KINDS, start__lte=at).last()
    latest = None
    if marked:
        latest = LastChange(marked.start, marked.get_kind_display(), str(marked), marked.pk)
    for change in (_reported(workload, facts), _inferred(workload, at)):
        if change and not (latest and change.at <= latest.at + NEAR_SECONDS):
            latest = change
    return latest


def _reported(workload: Workload, facts: Facts) -> LastChange | None:
    """The limit or release change that began the killed replica's configuration, from spans."""
    at, own = facts.event.at, (facts.release, facts.limit_bytes)
    spans = sorted(Window(workload, max(at - RECENT, 0), at).spans(), key=lambda span: span.start)
    first = next((one for one in spans if (one.release, one.limit_bytes) == own), None)
    if not first or not (before := [one for one in spans if one.start < first.start]):
        return None
    old = before[-1]
    began = first.started_at if (first.started_at or 0) > old.start else None
    if old.limit_bytes is not None and first.limit_bytes not in (None, old.limit_bytes):
        title = f"Limit: {format_setting(old.limit_bytes)} → {format_setting(first.limit_bytes)}"
        return LastChange(began or first.start, str(AnnotationKind.CONFIG.label), title)
    if old.release and first.release not in (None, old.release):
        title = f"{old.release} → {first.release}"
        return LastChange(began or first.start, str(AnnotationKind.DEPLOY.label), title)
    return None


def _inferred(workload: Workload, at: int) -> LastChange | None:
    """The last inferred deploy. Those near a kill are skipped: a restart can look like a deploy."""
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    deploys = summaries.values_list("deploys", flat=True).first() or []
    exits = [event.at for event in Window(workload, max(at - RECENT, 0), at).events()]
    for deploy in sorted(deploys, reverse=True):
        if at - RECENT < deploy < at and all(abs(deploy - one) > NEAR_SECONDS for one in exits):
            return LastChange(
                deploy, str(AnnotationKind.DEPLOY.label), "Its replicas were replaced"
            )
    return None
