"""The fleet's findings, and what people say of them."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from lowtide.analysis.finding import FindingKind, Severity
from lowtide.findings.explanations import explanations, last_kill
from lowtide.findings.models import SHOWN, Finding, needs_attention
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, AnnotationKind
from lowtide.units import DAY, HOUR, MINUTE, iso
from lowtide.web.changes.tags import verdicts_on
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.findings import thread
from lowtide.web.findings.listing import NAMED, entries_of
from lowtide.web.fleet.filters import chosen_workloads

PAGE_SIZE = 50


@page()
def findings_page(request: PageRequest) -> HttpResponse:
    states = {
        "": ("Needing attention", needs_attention() & Q(workload__retired=False)),
        "open": ("Open", needs_attention() & Q(workload__retired=False)),
        "muted": ("Snoozed or expected", Q(open=True) & ~needs_attention()),
        "resolved": ("Resolved", Q(open=False)),
        "all": ("All", Q()),
    }
    state = request.GET["state"] if request.GET.get("state") in states else ""
    rows = Finding.of(request.organization).filter(
        SHOWN, states[state][1], workload__in=chosen_workloads(request)
    )
    harmless = 0
    if kind := request.GET.get("kind"):
        rows = rows.filter(kind=kind)
    elif not state:
        harmless = rows.filter(severity=Severity.INFO).count()
        rows = rows.exclude(severity=Severity.INFO)
    entries = entries_of(rows, request.GET.get("rollout", ""))
    shown = Paginator(entries, PAGE_SIZE).get_page(request.GET.get("page"))
    loaded = rows.select_related("workload").prefetch_related("thread")
    by_id = loaded.in_bulk([pk for entry in shown for pk in entry.ids[:NAMED]])
    listed = [(entry, [by_id[pk] for pk in entry.ids[:NAMED] if pk in by_id]) for entry in shown]
    single = [own[0] for _, own in listed if len(own) == 1]
    explained = explanations(single)
    context = {
        "page": shown,
        "findings": [(entry, own, explained.get(own[0].pk)) for entry, own in listed if own],
        "harmless": harmless,
        "verdicts": verdicts_on(explained.values(), [one.workload_id for one in single]),
        "states": [(value, label) for value, (label, _) in states.items()],
        "kinds": [(kind.value, kind.label) for kind in FindingKind],
    }
    return render(request, "findings/findings.html", context)


@page()
def evidence(request: PageRequest, pk: int) -> HttpResponse:
    """The workload's chart, opened where the finding shows best."""
    finding = get_object_or_404(Finding.of(request.organization), pk=pk)
    workload, replica = finding.workload, finding.replica
    margin = max((finding.end - finding.start) // 4, HOUR)
    if finding.kind == FindingKind.STEP:
        margin = max(finding.end - finding.start, 3 * DAY)
    start = max(finding.start - margin, workload.first_seen or 0)
    end = max(min(finding.end + margin, workload.last_seen or 0), start + MINUTE)
    query = {"finding": str(pk), "measure": finding.measure}
    if kill := last_kill(finding):
        start, end, replica = kill.event.at - HOUR, kill.event.at + 10 * MINUTE, kill.event.replica
    query |= {"start": iso(start), "end": iso(end), **({"replica": replica} if replica else {})}
    return redirect(reverse("workload", args=[request.organization.slug, workload.pk], query=query))


@page()
@require_POST
def annotate_step(request: PageRequest, pk: int) -> HttpResponse:
    steps = Finding.of(request.organization).filter(kind=FindingKind.STEP)
    step = get_object_or_404(steps, pk=pk)
    if not explanations([step]):
        annotation = Annotation(
            organization=request.organization,
            kind=AnnotationKind.DEPLOY,
            start=step.start,
            author=request.user.email,
        )
        save_annotation(annotation, [step.workload])
        messages.success(request, "Marked as a deploy. Edit the annotation to say what changed.")
    return go(request, "workload", step.workload_id)


urlpatterns = [
    path("findings/", findings_page, name="findings"),
    path("findings/<int:pk>/", evidence, name="finding"),
    *thread.urlpatterns,
    path("findings/<int:pk>/annotate", annotate_step, name="finding-annotate"),
]
