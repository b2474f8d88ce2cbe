"""Marking a remedy as applied."""

from django.db import transaction

from lowtide.diagnosis.remedies import Remedy
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.snapshots.models import AppliedRemedy


@transaction.atomic
def mark_applied(
    workload: Workload, remedy: Remedy, carried_by: Annotation | int, author: str
) -> Annotation:
    """Mark a remedy as applied: relabel the given annotation, or add one at the given time."""
    workload.lock()
    own = {"organization_id": workload.organization_id}
    applied = AppliedRemedy.of(workload.organization_id).filter(workload=workload)
    if isinstance(carried_by, Annotation):
        annotation = carried_by
    else:
        annotation = Annotation(**own, kind=AnnotationKind.DEPLOY, start=carried_by)
    around = (annotation.start - NEAR_SECONDS, annotation.start + NEAR_SECONDS)
    nearby = applied.filter(annotation__start__range=around, annotation__deleted=False)
    if repeated := nearby.filter(remedy=remedy.id).first():
        return repeated.annotation
    if annotation.kind == AnnotationKind.DEPLOY:
        annotation.text = annotation.text or annotation.title  # What was deployed is not lost.
        annotation.title = ""
    annotation.title = "; ".join(filter(None, [annotation.title, remedy.title]))[:300]
    if annotation.kind != AnnotationKind.ALLOCATOR:
        annotation.kind = remedy.change
    annotation.author = author
    save_annotation(annotation, None if annotation.pk else [workload])
    AppliedRemedy(**own, workload=workload, annotation=annotation, remedy=remedy.id).save()
    return annotation
