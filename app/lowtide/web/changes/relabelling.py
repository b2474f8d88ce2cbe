"""Relabelling ticked changes, and grouping them into a rollout."""

from collections import defaultdict

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.views.decorators.http import require_POST

from lowtide.changes.membership import add_to
from lowtide.changes.move_mark import copy_for
from lowtide.changes.rollouts import named_rollout, set_rollout
from lowtide.changes.verdicts import comparison_for
from lowtide.fleet.annotations import annotations_of, save_annotation, workloads_under
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Workload
from lowtide.units import InputError, plural
from lowtide.web.common.access import PageRequest, go, page


@page()
@require_POST
def relabel(request: PageRequest) -> HttpResponse:
    """A change inside an image looks like any deploy, until a person says what it was."""
    given = request.POST
    kind, name = given.get("kind", "keep"), given.get("rollout", "").strip()
    title = given.get("title", "").replace("\0", "").strip()[:300]
    if kind not in (*CHANGE_KINDS, "keep"):
        raise InputError("Relabel as a deploy, an allocator change or a config change.")
    ticked = _ticked(given)
    chosen = annotations_of(request.organization).filter(pk__in=ticked, kind__in=CHANGE_KINDS)
    if not (chosen and (name or title or kind != "keep")):
        messages.info(request, "Nothing changed. Tick changes, and give a kind, title or rollout.")
        return go(request, "changes")
    with transaction.atomic():
        for annotation in chosen:
            part = _part(annotation, ticked[annotation.pk])
            if part != []:
                _relabel(annotation, part, annotation.kind if kind == "keep" else kind, title, name)
    verb = "Relabelled" if title or kind != "keep" else "Grouped"
    count = sum(len(ticked[one.pk]) for one in chosen)
    messages.success(request, f"{verb} {plural(count, 'change')}.")
    return go(request, "changes")


def ids_in(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if text.isdecimal() and len(text) < 19]


def _ticked(given: QueryDict) -> dict[int, set[int | None]]:
    """Map annotations to their ticked workloads.

    A tick is "annotation:workload" or "annotation".
    """
    ticked = defaultdict(set)
    for value in given.getlist("annotation"):
        if ids := ids_in([*value.split(":"), given.get("workload", "")]):
            ticked[ids[0]].add(ids[1] if ids[1:] else None)
    return ticked


def _part(annotation: Annotation, ids: set[int | None]) -> list[Workload] | None:
    """Return the ticked workloads, or None if they are all that the annotation covers."""
    if None in ids:
        return None
    covered = workloads_under(annotation)
    is_whole = not (annotation.fleet_wide or covered.exclude(pk__in=ids).exists())
    return None if is_whole else list(covered.filter(pk__in=ids))


def _relabel(
    annotation: Annotation, part: list[Workload] | None, kind: str, title: str, name: str
) -> None:
    labels = {"kind": kind, "title": title or annotation.title}
    if labels != {"kind": annotation.kind, "title": annotation.title}:
        if part:
            annotation, part = copy_for(annotation, part, **labels), None
        else:
            annotation.kind, annotation.title = labels.values()
            save_annotation(annotation)
    if name and part:
        rollout = named_rollout(annotation.organization_id, name)
        add_to(rollout, [comparison_for(annotation, workload) for workload in part])
    elif name:
        set_rollout([annotation], "")  # Otherwise a removed member would stay out.
        set_rollout([annotation], name)
