"""The workload page, and the data for its charts."""

import time

import msgspec
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.urls import path, reverse

from lowtide.analysis.finding import FindingKind
from lowtide.changes.rollouts import rollouts_of
from lowtide.findings.explanations import NEAR_SECONDS, explanations, last_kill
from lowtide.findings.models import SHOWN, WORST_FIRST, Finding, Summary
from lowtide.fleet.annotations import annotations_on, overlapping
from lowtide.fleet.models import Annotation, Source, Workload
from lowtide.runtime_help import help_for
from lowtide.store.reading import Window, newest_time
from lowtide.types import CAP_MEASURES, MEASURES, Metric, Runtime
from lowtide.units import DAY, HOUR, MINUTE, InputError, parse_time
from lowtide.web.annotations.editing import AnnotationForm
from lowtide.web.changes.tags import verdicts_on
from lowtide.web.common.access import PageRequest, page
from lowtide.web.fleet.rows import OLD_SECONDS
from lowtide.web.reclaim.advice import advice_panel, advised_lines
from lowtide.web.snapshots.page import snapshot_marks, snapshots_panel
from lowtide.web.workload.charts import SIDE_METRICS, memory_chart, side_chart
from lowtide.web.workload.days import daily_figures, local_dates
from lowtide.web.workload.marks import (
    advised_over_layers,
    annotation_mark,
    end_reaching,
    incident_url,
    later_annotations,
    shading,
)
from lowtide.web.workload.pod_table import pod_table
from lowtide.web.workload.pods import pods_in
from lowtide.web.workload.stack import stack_chart

RANGES = {"1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 366 * DAY}
DEFAULT_SECONDS = 45 * DAY  # Or all of the history, where it is shorter.
MAX_RANGE_DAYS = 1000
MAX_ANNOTATIONS = 500
DAYS_TO_A_PAGE = 31


@page()
def workload_page(request: PageRequest, pk: int) -> HttpResponse:
    workload = _workload(request, pk)
    findings = list(_findings(workload).order_by(*WORST_FIRST).prefetch_related("thread")[:100])
    explained, rollouts = explanations(findings), rollouts_of(findings)
    focus = _focus(workload, request.GET.get("finding", ""))
    runtime = _runtime(workload)
    lately = Window(workload, (newest_time(workload) or DAY) - DAY)
    context = {
        "workload": workload,
        "runtime": runtime,
        "old_figures_at": _old_figures_at(workload),
        "help": None if workload.kind == "Host" else help_for(runtime, lately.metrics()),
        "ranges": RANGES,
        "findings": [(one, explained.get(one.pk), rollouts.get(one.pk)) for one in findings],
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
    start, end = chosen_range(request, workload)
    newest = newest_time(workload) or 0
    own = annotations_on(workload)
    later = later_annotations(own, end) if end >= newest else []
    whole = Window(workload)
    if not request.GET.get("end"):
        end = end_reaching(whole, later, start, end)
    window = whole.at(start, end)
    metrics = window.metrics()
    measures = [measure for measure in MEASURES if measure in metrics]
    summary = getattr(workload, "summary", None)
    advice = workload.advice.advice if hasattr(workload, "advice") else None
    measure = _chosen_measure(request, workload, metrics)
    replicas = summary.replicas if summary else 1
    replica = request.GET.get("replica", "")
    data, drawn = memory_chart(window, measure, replicas, replica)
    stack = stack_chart(window, data["step"], replica)
    pods = pods_in(window, drawn.buckets, data["step"], drawn.events)
    in_view = overlapping(own, start, end)
    annotations = list(in_view.reverse()[:MAX_ANNOTATIONS])
    later = [one for one in later if one.start > end]
    findings = _findings(workload).filter(start__lte=end, end__gte=start)
    verdicts = verdicts_on([*later, *annotations], [pk])
    here = reverse("workload", args=[request.organization.slug, pk], query=request.GET)
    context = {
        "workload": workload,
        "here": here,
        "newest": newest,
        "annotations": [*reversed(later), *annotations],
        "verdicts": verdicts,
        "unmarked": _unmarked(summary.deploys if summary else [], annotations, window),
    }
    for kill in data["kills"]:
        kill["url"] = incident_url(request, pk, kill["at"], replica=kill["replica"])
    data |= {
        "newest": newest,
        "later": len(later),
        "pods": pod_table(request, window, measure, pods, data),
        "stack": stack,
        "measures": [
            {"name": one, "label": one.label, "chosen": one is measure} for one in measures
        ],
        "sides": [side_chart(window, one, data["step"]) for one in SIDE_METRICS if one in metrics],
        "findings": [shading(finding) for finding in findings.filter(withdrawn=False)],
        "annotations": [
            annotation_mark(request, pk, one, verdicts.get((one.pk, pk))) for one in annotations
        ],
        "advised": advised_over_layers(advice) if stack else advised_lines(advice, measure),
        "deploys": summary.deploys if summary else [],
        "tables": render_to_string("workload/annotations.html", context, request),
    }
    data["annotations"] += snapshot_marks(request, window)
    return HttpResponse(msgspec.json.encode(data, enc_hook=_plain), content_type="application/json")


@page()
def days(request: PageRequest, pk: int) -> HttpResponse:
    """The daily table, which is the same at any zoom."""
    workload = _workload(request, pk)
    newest = newest_time(workload) or DAY
    dates = local_dates(min(workload.first_seen or newest - DAY, newest), newest)
    shown = Paginator(dates, DAYS_TO_A_PAGE).get_page(request.GET.get("page"))
    whole = Window(workload)
    measure = _chosen_measure(request, workload, whole.metrics())
    figures = daily_figures(whole, measure, list(shown))
    rounded = any(day.rounded for day in figures)
    context = {"page": shown, "measure": measure, "days": figures, "rounded": rounded}
    return render(request, "workload/days.html", context)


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


def _plain(value: str | float) -> str | float:
    """Convert subclasses that msgspec rejects, such as SafeString and NumPy's float."""
    return float(value) if isinstance(value, float) else str.__str__(value)


def _chosen_measure(request: PageRequest, workload: Workload, metrics: set[Metric]) -> Metric:
    summary = getattr(workload, "summary", None)
    preferred = (request.GET.get("measure"), summary and summary.measure, *CAP_MEASURES, *MEASURES)
    offered = metrics.intersection(MEASURES)
    return Metric(next((name for name in preferred if name in offered), Metric.MEMORY))


def _unmarked(deploys: list[int], annotations: list[Annotation], window: Window) -> list[int]:
    """The deploys in view that only the detector has seen, the newest first."""
    marked = [one.start for one in annotations if one.is_change]
    start = annotations[-1].start if len(annotations) == MAX_ANNOTATIONS else window.start
    in_view = [at for at in reversed(deploys) if start <= at <= window.end][:MAX_ANNOTATIONS]
    return [at for at in in_view if all(abs(at - other) > NEAR_SECONDS for other in marked)]


def _workload(request: PageRequest, pk: int) -> Workload:
    workloads = Workload.of(request.organization).select_related("summary")
    return get_object_or_404(workloads.defer("summary__document"), pk=pk)


def _old_figures_at(workload: Workload) -> int | None:
    summary = getattr(workload, "summary", None)
    at = (summary and summary.sampled_at) or workload.last_seen
    return at if at and time.time() - at > OLD_SECONDS else None


def _focus(workload: Workload, pk: str) -> Finding | None:
    """The finding that the URL selects, even if withdrawn, since an alert may link to it."""
    own = Finding.of(workload.organization_id).filter(workload=workload)
    return own.filter(pk=int(pk)).first() if pk.isdecimal() and len(pk) < 19 else None


def _findings(workload: Workload) -> QuerySet[Finding]:
    return Finding.of(workload.organization_id).filter(SHOWN, workload=workload)


def _runtime(workload: Workload) -> Runtime | None:
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    name = summaries.values_list("document__runtime", flat=True).first()
    name = name or workload.profile.get("runtime")
    return Runtime(name) if name else None


def _growth_sentence(workload: Workload, findings: list[Finding]) -> str | None:
    if any(one.open and one.kind == FindingKind.LEAK for one in findings):
        return None  # The leak finding already states the rate.
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    return summaries.values_list("document__growth__sentence", flat=True).first()


urlpatterns = [
    path("workloads/<int:pk>/", workload_page, name="workload"),
    path("workloads/<int:pk>/chart", chart, name="workload-chart"),
    path("workloads/<int:pk>/days", days, name="workload-days"),
]
