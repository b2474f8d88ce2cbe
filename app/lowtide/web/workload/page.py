"""The workload page, and the data for its charts."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.urls import path, reverse

from lowtide.analysis.finding import FindingKind
from lowtide.changes.models import EVENTFUL_VERDICTS, Comparison
from lowtide.findings.explaining import NEAR_SECONDS, explanations, last_kill
from lowtide.findings.models import SHOWN, WORST_FIRST, Finding, Summary
from lowtide.fleet.annotations import annotations_on, overlapping
from lowtide.fleet.models import Annotation, AnnotationKind, Source, Workload
from lowtide.reclaim.advising import stored_advice
from lowtide.runtime_help import help_for
from lowtide.store.reading import Window, newest_time
from lowtide.types import CAP_MEASURES, MEASURES, Metric, Runtime
from lowtide.units import DAY, HOUR, MINUTE, InputError, format_size, parse_time
from lowtide.web.annotations.editing import AnnotationForm
from lowtide.web.changes.tags import verdicts_on
from lowtide.web.common.access import PageRequest, page
from lowtide.web.reclaim.advice import advice_panel, advised_lines
from lowtide.web.snapshots.page import snapshot_marks, snapshots_panel
from lowtide.web.workload.charts import SIDE_METRICS, memory_chart, side_chart
from lowtide.web.workload.stack import stack_chart

RANGES = {"1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 366 * DAY}
DEFAULT_SECONDS = 45 * DAY  # Or all of the history, where it is shorter.
MAX_RANGE_DAYS = 1000
MAX_ANNOTATIONS = 500


@page()
def workload_page(request: PageRequest, pk: int) -> HttpResponse:
    workload = _workload(request, pk)
    findings = list(_findings(workload).order_by(*WORST_FIRST)[:100])
    explained = explanations(findings)
    focus = next((one for one in findings if str(one.pk) == request.GET.get("finding")), None)
    runtime = _runtime(workload)
    lately = Window(workload, (newest_time(workload) or DAY) - DAY)
    context = {
        "workload": workload,
        "runtime": runtime,
        "help": None if workload.kind == "Host" else help_for(runtime, lately.metrics()),
        "ranges": RANGES,
        "findings": [(finding, explained.get(finding.pk)) for finding in findings],
        "verdicts": verdicts_on(explained.values(), [pk]),
        "focus": focus,
        "growth": _growth_sentence(workload, findings),
        "panel": advice_panel(workload),
        "inside": snapshots_panel(workload),
        "kill": last_kill(focus) if focus else None,
        "sources": Source.of(request.organization).filter(aliases__workload=workload).distinct(),
        "form": AnnotationForm(request),
    }
    return render(request, "workload/workload.html", context)


@page()
def chart(request: PageRequest, pk: int) -> HttpResponse:
    workload = _workload(request, pk)
    window = Window(workload, *chosen_range(request, workload))
    metrics = window.metrics()
    measures = [measure for measure in MEASURES if measure in metrics]
    summary = getattr(workload, "summary", None)
    preferred = (request.GET.get("measure"), summary and summary.measure, *CAP_MEASURES, *MEASURES)
    measure = Metric(next((name for name in preferred if name in measures), Metric.MEMORY))
    replicas = summary.replicas if summary else 1
    replica = request.GET.get("replica", "")
    data, days = memory_chart(window, measure, replicas, replica)
    stack = stack_chart(window, data["step"], replica)
    in_view = overlapping(annotations_on(workload), window.start, window.end)
    annotations = list(in_view.reverse()[:MAX_ANNOTATIONS])
    findings = _findings(workload).filter(start__lte=window.end, end__gte=window.start)
    context = {"workload": workload, "days": days, "annotations": annotations, "measure": measure}
    verdicts = verdicts_on(annotations, [pk])
    unmarked = _unmarked(summary.deploys if summary else [], annotations, window)
    context |= {"verdicts": verdicts, "unmarked": unmarked}
    data |= {
        "stack": stack,
        "measures": [
            {"name": one, "label": one.label, "chosen": one is measure} for one in measures
        ],
        "sides": [side_chart(window, one, data["step"]) for one in SIDE_METRICS if one in metrics],
        "findings": [_shading(finding) for finding in findings.filter(withdrawn=False)],
        "annotations": [mark(request, one, verdicts.get((one.pk, pk))) for one in annotations],
        "advised": _advised_over_layers(workload) if stack else advised_lines(workload, measure),
        "deploys": summary.deploys if summary else [],
        "tables": render_to_string("workload/tables.html", context, request),
    }
    data["annotations"] += snapshot_marks(request, window)
    return JsonResponse(data)


def chosen_range(request: PageRequest, workload: Workload) -> tuple[int, int]:
    """From `start` and `end`, or from a `range` that ends at the newest sample."""
    given = request.GET
    end = parse_time(given["end"]) if given.get("end") else newest_time(workload) or DAY
    if given.get("start"):
        start = parse_time(given["start"])
    elif given.get("range") in RANGES:
        start = max(0, end - RANGES[given["range"]])
    else:
        start = min(max(end - DEFAULT_SECONDS, workload.first_seen or end - DAY), end - MINUTE)
    if not 0 < end - start <= MAX_RANGE_DAYS * DAY:
        raise InputError(f"A range must end after its start, and within {MAX_RANGE_DAYS} days.")
    return start, end


def mark(request: PageRequest, annotation: Annotation, judged: Comparison | None) -> dict[str, Any]:
    """An annotation as the chart draws it. A deploy is folded unless it moved memory."""
    untouched = annotation.automatic and not annotation.edited
    folded = annotation.kind == AnnotationKind.INCIDENT and untouched
    if annotation.kind == AnnotationKind.DEPLOY:
        folded = not judged or judged.verdict not in EVENTFUL_VERDICTS
    return {
        "kind": annotation.kind,
        "start": annotation.start,
        "end": annotation.end,
        "title": f"Deploy {annotation.title}" if annotation.kind == "deploy" else str(annotation),
        "folded": folded,
        "url": reverse("annotation", args=[request.organization.slug, annotation.pk]),
    }


def _advised_over_layers(workload: Workload) -> list[tuple[str, int]]:
    """The stacked picture has every measure, and the heap that is advised with the limit."""
    if not (advice := stored_advice(workload)) or not advice.measure:
        return []
    lines, heap = advised_lines(workload, advice.measure), advice.recommended_heap_bytes
    if heap and heap != advice.current_heap_bytes:
        lines.append((f"advised heap {format_size(heap)}", heap))
    return lines


def _unmarked(deploys: list[int], annotations: list[Annotation], window: Window) -> list[int]:
    """The deploys in view that only the detector has seen, the newest first."""
    marked = [one.start for one in annotations if one.is_change]
    start = annotations[-1].start if len(annotations) == MAX_ANNOTATIONS else window.start
    in_view = [at for at in reversed(deploys) if start <= at <= window.end][:MAX_ANNOTATIONS]
    return [at for at in in_view if all(abs(at - other) > NEAR_SECONDS for other in marked)]


def _workload(request: PageRequest, pk: int) -> Workload:
    workloads = Workload.of(request.organization).select_related("summary")
    return get_object_or_404(workloads.defer("summary__document"), pk=pk)


def _findings(workload: Workload) -> QuerySet[Finding]:
    return Finding.of(workload.organization_id).filter(SHOWN, workload=workload)


def _runtime(workload: Workload) -> Runtime | None:
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    name = summaries.values_list("document__runtime", flat=True).first()
    name = name or workload.profile.get("runtime")
    return Runtime(name) if name else None


def _growth_sentence(workload: Workload, findings: list[Finding]) -> str | None:
    if any(one.open and one.kind == FindingKind.LEAK for one in findings):
        return None  # Its own sentence has the rate.
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    return summaries.values_list("document__growth__sentence", flat=True).first()


def _shading(finding: Finding) -> dict[str, Any]:
    names = ("id", "kind", "label", "severity", "start", "end", "measure")
    is_of_heap = finding.evidence.get("line_metric") == Metric.HEAP_LIVE
    line = {"heap_line" if is_of_heap else "line": finding.evidence.get("line")}
    return {name: getattr(finding, name) for name in names} | line


urlpatterns = [
    path("workloads/<int:pk>/", workload_page, name="workload"),
    path("workloads/<int:pk>/chart", chart, name="workload-chart"),
]
