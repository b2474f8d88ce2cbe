"""Loads the simulated fleet the way any source's samples are loaded."""

from django.db import transaction

from lowtide.accounts.models import Organization
from lowtide.changes.models import Rollout
from lowtide.changes.rollouts import set_rollout
from lowtide.fleet.annotations import annotations_of, annotations_on, save_annotation
from lowtide.fleet.models import Annotation, AnnotationKind, Source, SourceKind, Workload
from lowtide.ingest.automatic import annotate
from lowtide.ingest.intake import receive, source_named
from lowtide.simulation.fleet import demo_fleet
from lowtide.simulation.recorder import Note
from lowtide.simulation.snapshots import snapshots_of
from lowtide.snapshots.uploads import store_snapshot
from lowtide.store.compaction import compact
from lowtide.units import MINUTE

SAME_CHANGE_SECONDS = 15 * MINUTE
ROLLOUT = "jemalloc"
YET_TO_SWITCH = "document-parser"


def demo_organization() -> Organization:
    """Choose the demo's organization, so that simulated and real workloads are never mixed."""
    if used := Source.unscoped.filter(kind=SourceKind.DEMO).first():
        return used.organization
    if Organization.objects.count() == 1 and not Source.unscoped.exists():
        return Organization.objects.get()
    return Organization.objects.get_or_create(slug="demo", defaults={"name": "Demo"})[0]


@transaction.atomic
def load_demo(organization: Organization, end: int) -> list[int]:
    """Returns the workloads that are yet to be analyzed. A second call adds nothing."""
    workloads = Workload.of(organization).filter(simulated=True)
    if not workloads.exists():
        source = source_named(organization, SourceKind.DEMO, "Demo fleet")
        fleet = list(demo_fleet(end))
        for demo, pk in zip(fleet, receive(source, [one.history for one in fleet]), strict=True):
            if demo.notes:
                workload = workloads.get(pk=pk)
                compact(workload)
                annotate(workload, demo.history)
                for note in demo.notes:
                    _add_note(workload, note)
                for replica, at, files in snapshots_of(demo):
                    store_snapshot(workload, files, replica=replica, at=at, author="the simulation")
        _name_rollout(organization)
    return list(workloads.filter(summary=None).values_list("pk", flat=True))


def _name_rollout(organization: Organization) -> None:
    switches = annotations_of(organization).filter(
        kind=AnnotationKind.ALLOCATOR, title__startswith=ROLLOUT, workloads__simulated=True
    )
    set_rollout(switches, ROLLOUT)
    switched = switches.values_list("workloads__scope", "workloads__name")
    targets = [*sorted(f"{scope}*/{name}" for scope, name in switched), YET_TO_SWITCH]
    Rollout.of(organization).filter(name=ROLLOUT).update(targets="\n".join(targets))


def _add_note(workload: Workload, note: Note) -> None:
    """Add a note as a person would, by relabelling the automatic annotation if there is one."""
    around = (note.at - SAME_CHANGE_SECONDS, note.at + SAME_CHANGE_SECONDS)
    nearby = annotations_on(workload).filter(automatic=True, start__range=around)
    new = Annotation(
        organization=workload.organization, kind=note.kind, start=note.at, end=note.end
    )
    annotation = next((one for one in nearby if one.is_change and new.is_change), new)
    annotation.kind, annotation.title, annotation.end = note.kind, note.title, note.end
    save_annotation(annotation, [workload])
