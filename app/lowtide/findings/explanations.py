"""What lies behind a step or a kill. Worked out on reading, so it is never stale."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from lowtide.analysis.finding import FindingKind
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import annotations_of, annotations_on
from lowtide.fleet.models import CHANGE_KINDS, Annotation
from lowtide.store.reading import Window
from lowtide.types import KILL_KINDS, Event, EventKind
from lowtide.units import HOUR

NEAR_SECONDS = HOUR  # A rollout takes a while, and people annotate from memory.
_LIKELIEST_FIRST = ["allocator", "config", "deploy", "incident", "note"]
_NOUNS = {
    EventKind.OOM_KILL: "OOM kill",
    EventKind.HEAP_FULL: "out-of-heap exit",
    EventKind.PROBE_KILL: "failed probe",
}


class Kill(NamedTuple):
    event: Event
    noun: str
    last_change: Annotation | None


def last_kill(finding: Finding) -> Kill | None:
    if finding.kind != FindingKind.KILLS:
        return None
    events = Window(finding.workload, finding.start, finding.end).events()
    if not (kills := [event for event in events if event.kind in KILL_KINDS] or events):
        return None
    event = kills[-1]
    changes = annotations_on(finding.workload).filter(kind__in=CHANGE_KINDS, start__lte=event.at)
    return Kill(event, _NOUNS.get(event.kind, event.kind), changes.last())


def explanations(findings: Iterable[Finding]) -> dict[int, Annotation]:
    """The annotation that explains each step, by finding id. Takes two queries in all."""
    steps = [finding for finding in findings if finding.kind == FindingKind.STEP]
    if not steps:
        return {}
    first, last = min(step.start for step in steps), max(step.start for step in steps)
    nearby = annotations_of(steps[0].organization_id).filter(
        Q(fleet_wide=True) | Q(workloads__in={step.workload_id for step in steps}),
        Q(start__gte=first - NEAR_SECONDS) | Q(end__gte=first - NEAR_SECONDS),
        start__lte=last + NEAR_SECONDS,
    )
    by_workload: dict[int | None, list[tuple[int, str, int, int | None]]] = {}
    for workload_id, pk, kind, start, end in nearby.values_list(
        "workloads", "pk", "kind", "start", "end"
    ):
        by_workload.setdefault(workload_id, []).append((pk, kind, start, end))
    chosen = {}
    for step in steps:
        candidates = [
            (_LIKELIEST_FIRST.index(kind), abs(start - step.start), pk)
            for pk, kind, start, end in by_workload.get(step.workload_id, [])
            + by_workload.get(None, [])
            if start - NEAR_SECONDS <= step.start <= (end or start) + NEAR_SECONDS
        ]
        if candidates:
            chosen[step.pk] = min(candidates)[2]
    annotations = annotations_of(steps[0].organization_id).in_bulk(chosen.values())
    return {step_id: annotations[pk] for step_id, pk in chosen.items() if pk in annotations}
