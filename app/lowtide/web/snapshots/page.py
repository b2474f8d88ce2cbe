"""Looking inside a replica: the capture line, uploads, and what they show."""

import gzip
from io import BytesIO
from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from lowtide.diagnosis.capture import CAPTURE_FILE
from lowtide.diagnosis.reading import FORMATS
from lowtide.findings.models import URGENCY, Finding, needs_attention
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.snapshots.allocators import loaded_in, loaded_now
from lowtide.snapshots.capture import capture_for, live_replicas
from lowtide.snapshots.models import Snapshot, SnapshotFile
from lowtide.snapshots.pairing import pair
from lowtide.snapshots.uploads import MAX_UNPACKED_BYTES, advise_again, store_snapshot
from lowtide.store.reading import Window
from lowtide.units import HOUR, InputError, format_bytes
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.forms import TimeField
from lowtide.web.snapshots.memory_map import memory_maps
from lowtide.web.snapshots.remedies import remedies_panel

OFFERED_REPLICAS = 50
SNAPSHOTS_ON_WORKLOAD_PAGE = 3


class SnapshotForm(forms.Form):
    text = forms.CharField(
        label="Or paste (up to 2 MB)",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
    )
    replica = forms.CharField(max_length=255, required=False)
    at = TimeField(label="Captured at", required=False, help_text="Empty means just now.")

    def clean_at(self) -> int:
        at: int = self.cleaned_data["at"] or queue.now()
        if at > queue.now() + HOUR:
            raise forms.ValidationError("This is in the future.")
        return at

    def contents(self, uploads: list[UploadedFile]) -> list[tuple[str, bytes]]:
        if sum(upload.size or 0 for upload in uploads) > MAX_UNPACKED_BYTES:
            limit = format_bytes(MAX_UNPACKED_BYTES)
            raise InputError(f"The files come to over {limit}. Use `lowtide diagnose` on them.")
        files = [(str(upload.name), upload.read()) for upload in uploads]
        text = self.cleaned_data["text"]
        return [*files, ("pasted.txt", text.encode())] if text.strip() else files


@page()
def diagnose_page(request: PageRequest, pk: int) -> HttpResponse:
    workload = get_object_or_404(Workload.of(request.organization), pk=pk)
    findings = Finding.of(request.organization).filter(workload=workload)
    asked = request.GET.get("finding")
    focus = get_object_or_404(findings, pk=_id(asked)) if asked else None
    replicas = live_replicas(workload)
    wanted = (request.GET.get("replica"), focus.replica if focus else None, *replicas)
    replica = next((name for name in wanted if name in replicas), "")
    data = request.POST if request.method == "POST" else None
    form = SnapshotForm(data, initial={"replica": replica})
    if form.is_valid():
        try:
            files = form.contents(request.FILES.getlist("files"))
            about = {name: form.cleaned_data[name] for name in ("replica", "at")}
            return redirect(store_snapshot(workload, files, author=request.user.email, **about))
        except InputError as error:
            form.add_error(None, str(error))
    symptoms, loaded = _symptoms(workload, focus), loaded_now(workload)
    evidence = _evidence(workload, symptoms)
    offered = dict.fromkeys([*list(replicas)[:OFFERED_REPLICAS], *filter(None, [replica])])
    diagnosis = evidence.diagnosis if evidence else None
    context = {
        "workload": workload,
        "focus": focus,
        "replica": replica,
        "replicas": [(name, f"{name} ({format_bytes(replicas[name])})") for name in offered],
        "capture": capture_for(workload, replica),
        "capture_file": CAPTURE_FILE,
        "formats": FORMATS,
        "form": form,
        "snapshots": _listed(workload),
        "loaded": loaded,
        "symptoms": symptoms,
        "evidence": evidence,
        "panel": remedies_panel(workload, symptoms, diagnosis, loaded, request.GET),
    }
    return render(request, "snapshots/diagnose.html", context)


@page()
def snapshot_page(request: PageRequest, pk: int) -> HttpResponse:
    snapshot = _snapshot(request, pk)
    workload, diagnosis = snapshot.workload, snapshot.diagnosis
    if beside := request.GET.get("beside"):
        return _side_by_side(request, snapshot, _snapshot(request, _id(beside)))
    symptoms = [one for one in _symptoms(workload) if one.start <= snapshot.at]
    loaded = loaded_in(snapshot)
    context = {
        "snapshot": snapshot,
        "workload": workload,
        "diagnosis": diagnosis,
        "map": memory_maps(diagnosis.processes)[0],
        "loaded": loaded,
        "files": snapshot.files.defer("packed").order_by("pk"),
        "others": _listed(workload).exclude(pk=pk),
        "symptoms": symptoms,
        "panel": remedies_panel(workload, symptoms, diagnosis, loaded, request.GET),
    }
    return render(request, "snapshots/snapshot.html", context)


@page()
def download(request: PageRequest, pk: int) -> FileResponse:
    file = get_object_or_404(SnapshotFile.of(request.organization), pk=pk)
    content, kind = BytesIO(gzip.decompress(file.packed)), "application/octet-stream"
    return FileResponse(content, as_attachment=True, filename=file.name, content_type=kind)


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    snapshot = _snapshot(request, pk)
    snapshot.delete()
    advise_again(snapshot.workload)
    messages.success(request, "Deleted the snapshot and its files.")
    return go(request, "diagnose", snapshot.workload_id)


def snapshots_panel(workload: Workload) -> dict[str, Any]:
    latest = _listed(workload)[:SNAPSHOTS_ON_WORKLOAD_PAGE]
    symptoms, loaded = _symptoms(workload), loaded_now(workload)
    evidence = _evidence(workload, symptoms)
    panel = remedies_panel(workload, symptoms, evidence.diagnosis if evidence else None, loaded, {})
    return {"snapshots": latest, "loaded": loaded, "remedies": panel["remedies"]}


def snapshot_marks(request: PageRequest, window: Window) -> list[dict[str, Any]]:
    """Return snapshots as chart marks. One taken just after the newest sample sits at the edge."""
    in_view = _listed(window.workload).filter(at__range=(window.start, window.end + HOUR))
    return [
        {
            "kind": "note",
            "start": min(one.at, window.end),
            "end": None,
            "title": f"Snapshot of {one.replica}" if one.replica else "Snapshot",
            "folded": False,
            "url": reverse("snapshot", args=[request.organization.slug, one.pk]),
        }
        for one in in_view
    ]


def _side_by_side(request: PageRequest, *both: Snapshot) -> HttpResponse:
    earlier, later = sides = sorted(both, key=lambda one: (one.at, one.pk))
    maps = memory_maps(earlier.diagnosis.processes, later.diagnosis.processes)
    rows, causes = pair(earlier, later)
    names = [one.replica for one in sides]
    if not all(names) or earlier.replica == later.replica:
        names = ["Earlier", "Later"]
    context = {
        "workload": both[0].workload,
        "sides": list(zip(names, sides, maps, strict=True)),
        "rows": [(r, format_bytes(r.second_bytes - r.first_bytes, signed=True)) for r in rows],
        "causes": causes,
    }
    return render(request, "snapshots/pair.html", context)


def _symptoms(workload: Workload, focus: Finding | None = None) -> list[Finding]:
    """The finding in focus, and then the others that want attention."""
    findings = Finding.of(workload.organization_id).filter(needs_attention(), workload=workload)
    others = [one for one in findings.order_by(-URGENCY, "-end") if one != focus]
    return [focus, *others] if focus else others


def _evidence(workload: Workload, symptoms: list[Finding]) -> Snapshot | None:
    """The newest snapshot since the first symptom began, of its replica if it names one."""
    snapshots = _listed(workload)
    if symptoms:
        snapshots = snapshots.filter(at__gte=symptoms[0].start)
        if symptoms[0].replica:
            snapshots = snapshots.filter(replica=symptoms[0].replica)
    return snapshots.first()


def _listed(workload: Workload) -> QuerySet[Snapshot]:
    snapshots = Snapshot.of(workload.organization_id).filter(workload=workload)
    return snapshots.defer("document").order_by("-at", "-pk")


def _snapshot(request: PageRequest, pk: int) -> Snapshot:
    return get_object_or_404(Snapshot.of(request.organization).select_related("workload"), pk=pk)


def _id(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


urlpatterns = [
    path("workloads/<int:pk>/diagnose", diagnose_page, name="diagnose"),
    path("snapshots/<int:pk>/", snapshot_page, name="snapshot"),
    path("snapshots/<int:pk>/delete", delete, name="snapshot-delete"),
    path("snapshots/files/<int:pk>", download, name="snapshot-file"),
]
