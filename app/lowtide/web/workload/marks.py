"""Annotations, findings and advice, as the charts draw them."""

from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from lowtide.analysis.advice.model import Advice
from lowtide.changes.models import EVENTFUL_VERDICTS, Comparison
from lowtide.findings.models import Finding
from lowtide.fleet.models import Annotation, AnnotationKind
from lowtide.store.reading import Window
from lowtide.types import Metric
from lowtide.units import format_size
from lowtide.web.common.access import PageRequest
from lowtide.web.reclaim.advice import advised_lines

MAX_LATER_ANNOTATIONS = 20


def later_annotations(annotations: QuerySet[Annotation], end: int) -> list[Annotation]:
    """List annotations after the newest sample, such as recent or planned changes."""
    later = annotations.filter(start__gt=end)
    # The workload's own come first, so that fleet-wide ones cannot crowd them out.
    first = later.order_by("fleet_wide", "start")[:MAX_LATER_ANNOTATIONS]
    return sorted(first, key=lambda one: one.start)


def end_reaching(whole: Window, later: list[Annotation], start: int, end: int) -> int:
    """Extend `end` to show later annotations and kills, by up to about half of the range."""
    latest = end + (end - start) // 2
    near = [one.start for one in later if one.start <= latest]
    near += [event.at for event in whole.at(end + 1, max(latest, end + 1)).events()]
    return max(near) + (end - start) // 50 if near else end


def annotation_mark(
    request: PageRequest, pk: int, annotation: Annotation, judged: Comparison | None
) -> dict[str, Any]:
    """An annotation as the chart draws it. A deploy is folded unless it moved memory."""
    is_kill = annotation.automatic and annotation.kind == AnnotationKind.INCIDENT
    folded = is_kill and not annotation.edited  # Its events are drawn instead.
    if annotation.kind == AnnotationKind.DEPLOY:
        folded = not judged or judged.verdict not in EVENTFUL_VERDICTS
    return {
        "kind": annotation.kind,
        "start": annotation.start,
        "end": annotation.end,
        "title": f"Deploy {annotation.title}" if annotation.kind == "deploy" else str(annotation),
        "folded": folded,
        "url": incident_url(request, pk, annotation.start) if is_kill else None,
    }


def incident_url(request: PageRequest, pk: int, at: int, **query: str) -> str:
    args = [request.organization.slug, pk, at]
    return reverse("incident", args=args, query=request.filters | query)


def advised_over_layers(advice: Advice | None) -> list[tuple[str, int]]:
    """Advice lines for the stacked chart: those of the advised measure, and a changed heap."""
    if not advice or not advice.measure:
        return []
    lines, heap = advised_lines(advice, advice.measure), advice.recommended_heap_bytes
    if heap and heap != advice.current_heap_bytes:
        lines.append((f"advised heap {format_size(heap)}", heap))
    return lines


def shading(finding: Finding) -> dict[str, Any]:
    names = ("id", "kind", "label", "severity", "start", "end", "measure")
    is_of_heap = finding.evidence.get("line_metric") == Metric.HEAP_LIVE
    line = {"heap_line" if is_of_heap else "line": finding.evidence.get("line")}
    return {name: getattr(finding, name) for name in names} | line
