"""Moves or edits a mark for only some of the workloads that it covers."""

from typing import Any

from django.db import transaction

from lowtide.changes.models import Comparison
from lowtide.changes.rollouts import rollout_name, set_rollout
from lowtide.fleet.annotations import annotations_on, save_annotation, workloads_under
from lowtide.fleet.models import Annotation, Workload


def is_shared(comparison: Comparison) -> bool:
    """Whether the comparison's annotation also covers other workloads."""
    annotation = comparison.annotation
    others = workloads_under(annotation).exclude(pk=comparison.workload_id)
    return annotation.fleet_wide or others.exists()


@transaction.atomic
def move_mark(comparison: Comparison, at: int) -> Annotation:
    """Move an annotation for one workload. If it is shared, a copy is moved."""
    original, workload = comparison.annotation, comparison.workload
    end = original.end if original.end and original.end > at else None
    if not is_shared(comparison):
        original.start, original.end = at, end
        save_annotation(original)
        return original
    return copy_for(original, [workload], start=at, end=end)


@transaction.atomic
def copy_for(original: Annotation, workloads: list[Workload], **edits: Any) -> Annotation:
    """Move workloads to an edited copy of an annotation.

    A fleet-wide original still covers them.
    """
    copied = ("organization", "start", "end", "kind", "title", "text", "link", "author")
    copy = Annotation(**{name: getattr(original, name) for name in copied} | edits)
    same = {"start": copy.start, "kind": copy.kind, "title": copy.title, "fleet_wide": False}
    if original.fleet_wide and (earlier := annotations_on(workloads[0]).filter(**same).first()):
        save_annotation(earlier, [*workloads_under(earlier), *workloads])
        return earlier
    save_annotation(copy, workloads)
    set_rollout([copy], rollout_name(original))
    if not original.fleet_wide:
        ids = [one.pk for one in workloads]
        save_annotation(original, workloads_under(original).exclude(pk__in=ids))
        # So that their shared links, and their places in a rollout, follow.
        theirs = Comparison.of(copy.organization_id).filter(annotation=original, workload__in=ids)
        theirs.update(annotation=copy)
    return copy
