"""Annotations on one workload, a selection or the fleet."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import AfterValidator, Field, StrictBool

from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.fields import (
    EXAMPLE_NAME,
    Id,
    Input,
    IsoTime,
    Name,
    Time,
    WorkloadReference,
    example,
    iso_or_none,
    up_to,
)
from lowtide.api.lookup import Selection, find_workloads
from lowtide.api.replies import ApiError, Page, Paging, reply
from lowtide.api.scopes import Scope
from lowtide.changes.models import Switch
from lowtide.changes.rollouts import LONGEST_NAME, set_rollout
from lowtide.fleet.annotations import annotations_of, overlapping, save_annotation
from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.jobs import queue
from lowtide.units import LAST_TIME, InputError, iso
from lowtide.web.middleware.audit import unchanged

MAX_COVERED = 10_000
LONGEST_TITLE, LONGEST_TEXT, LONGEST_LINK = 300, 10_000, 2000

router = Router(tags=["Annotations"])
may_annotate = BearerToken(Scope.ANNOTATE)


def is_link(text: str) -> bool:
    """Unlike Django's validator, it admits a host with no dot, as inside a cluster."""
    return len(text) <= LONGEST_LINK and bool(re.fullmatch(r"(?i)https?://[^\s/\0][^\s\0]*", text))


def _checked_link(text: str) -> str:
    if text and not is_link(text):
        raise ValueError("It must be an http or https address.")
    return text


Key = Annotated[str, up_to(300)]


class AnnotationEdit(Input):
    model_config = example(kind="allocator", title="jemalloc 5.3", rollout="jemalloc")

    kind: AnnotationKind = AnnotationKind.DEPLOY
    """A deploy, allocator change or config change gets a verdict by itself."""
    start: Time | None = None
    """ISO 8601 or epoch seconds. By default, now."""
    end: Time | None = None
    """For a range of time."""
    title: Annotated[str, up_to(LONGEST_TITLE)] | None = None
    text: Annotated[str, up_to(LONGEST_TEXT)] | None = None
    link: Annotated[str, up_to(LONGEST_LINK), AfterValidator(_checked_link)] | None = None
    author: Name | None = None
    """By default, the token's name."""
    workload: WorkloadReference | None = None
    """An id or a name. With neither this nor `workloads`, a new one covers the fleet."""
    workloads: list[WorkloadReference] | None = Field(None, max_length=MAX_COVERED)
    """Ids or names, for a selection."""
    fleet_wide: StrictBool | None = None
    rollout: Annotated[str, up_to(LONGEST_NAME)] | None = None
    """A name that groups one change across workloads."""


class NewAnnotation(AnnotationEdit):
    model_config = example(workload=EXAMPLE_NAME, kind="deploy", title="v2.4.1", key="example-1")

    key: Key | None = None
    """Makes retries safe: a second post with this key returns the first, unchanged. If that is
    on other workloads, the answer is 409."""


@dataclass(slots=True)
class AnnotationItem:
    id: int
    kind: AnnotationKind
    start: IsoTime
    end: IsoTime | None
    title: str
    text: str
    link: str
    author: str
    fleet_wide: bool
    workloads: Annotated[list[int], Field(description="Ids. Empty if it covers the fleet.")]
    rollout: str | None
    key: str | None
    automatic: Annotated[bool, Field(description="Made from what a source reported.")]


class AnnotationFilters(Paging, Selection):
    kind: AnnotationKind | None = None
    key: Key | None = None
    rollout: Name | None = None
    automatic: bool | None = None
    start: Time | None = Field(None, description="Those that last until this time or later.")
    end: Time | None = Field(None, description="Those that began by this time.")


@router.get("/annotations", response=Page[AnnotationItem])
def list_annotations(request: ApiRequest, filters: Query[AnnotationFilters]) -> HttpResponse:
    """The latest first. Those on the whole fleet are on every workload."""
    organization = request.auth.organization
    wanted = filters.model_dump(include={"kind", "key", "automatic"}, exclude_none=True)
    chosen = annotations_of(organization).filter(**wanted)
    chosen = overlapping(chosen, filters.start or 0, filters.end or LAST_TIME)
    if filters.narrows:
        covering = Coverage.of(organization).filter(workload__in=filters.workloads(organization))
        chosen = chosen.filter(Q(fleet_wide=True) | Q(pk__in=covering.values("annotation")))
    if filters.rollout:
        chosen = chosen.filter(switch__rollout__name__iexact=filters.rollout)
    shown = list(chosen.order_by("-start", "-pk")[filters.rows])
    return filters.page(request, annotation_items(request, shown), chosen.count())


@router.post("/annotations", response={201: AnnotationItem, 200: AnnotationItem}, auth=may_annotate)
def create_annotation(request: ApiRequest, body: NewAnnotation) -> HttpResponse:
    """Mark a deploy, a change, an incident or a note. 200 means that its key was known."""
    organization = request.auth.organization
    annotation = Annotation(
        organization=organization,
        kind=body.kind,
        start=queue.now(),
        author=request.auth.name,
        key=body.key or "",
        fleet_wide=True,
    )
    workloads = _apply(body, annotation)
    with transaction.atomic():
        if body.key:  # Deleting an annotation frees its key.
            freed = Annotation.of(organization).filter(automatic=False, key=body.key, deleted=True)
            freed.update(key="")
        stored = save_once(annotation, workloads or [])
        if stored is annotation:
            set_rollout([annotation], body.rollout or "")
        else:
            unchanged()
    (item,) = annotation_items(request, [stored])
    # Otherwise a pipeline that reuses one key for several services would gate all on the first.
    if (
        workloads
        and not item.fleet_wide
        and {one.pk for one in workloads}.isdisjoint(item.workloads)
    ):
        raise ApiError(409, f"Annotation {item.id}, on other workloads, has that key. Use another.")
    return reply(item, 201 if stored is annotation else 200)


@router.get("/annotations/{id}", response=AnnotationItem)
def get_annotation(request: ApiRequest, id: Id) -> HttpResponse:
    """One annotation. Its verdicts are under /comparisons."""
    return reply(annotation_items(request, [find_annotation(request, id)])[0])


@router.patch("/annotations/{id}", response=AnnotationItem, auth=may_annotate)
def edit_annotation(request: ApiRequest, id: Id, body: AnnotationEdit) -> HttpResponse:
    """Change the fields that are given, and leave the rest."""
    annotation = find_annotation(request, id)
    workloads = _apply(body, annotation)
    with transaction.atomic():
        save_annotation(annotation, workloads)
        if "rollout" in body.model_fields_set:
            set_rollout([annotation], body.rollout or "")
    return reply(annotation_items(request, [annotation])[0])


@router.delete("/annotations/{id}", response={204: None}, auth=may_annotate)
def delete_annotation(request: ApiRequest, id: Id) -> HttpResponse:
    """An automatic one stays deleted when its source is read again."""
    annotation = find_annotation(request, id)
    annotation.deleted = True
    save_annotation(annotation)
    return HttpResponse(status=204)


def find_annotation(request: ApiRequest, id: int) -> Annotation:
    return get_object_or_404(annotations_of(request.auth.organization), pk=id)


def save_once(annotation: Annotation, workloads: Sequence[Workload]) -> Annotation:
    """Save the annotation, or return the one that already has its key, even in a race."""
    try:
        save_annotation(annotation, workloads)
    except IntegrityError:
        return Annotation.of(annotation.organization_id).get(automatic=False, key=annotation.key)
    return annotation


def annotation_items(request: ApiRequest, annotations: list[Annotation]) -> list[AnnotationItem]:
    organization, covered = request.auth.organization, defaultdict(list)
    coverage = Coverage.of(organization).filter(annotation__in=annotations).order_by("workload")
    for pk, workload_id in coverage.values_list("annotation", "workload"):
        covered[pk].append(workload_id)
    switches = Switch.of(organization).filter(annotation__in=annotations)
    rollouts = dict(switches.values_list("annotation", "rollout__name"))
    return [
        AnnotationItem(
            id=one.pk,
            kind=AnnotationKind(one.kind),
            start=iso(one.start),
            end=iso_or_none(one.end),
            title=one.title,
            text=one.text,
            link=one.link,
            author=one.author,
            fleet_wide=one.fleet_wide,
            workloads=covered[one.pk],
            rollout=rollouts.get(one.pk),
            key=one.key if one.key and not one.automatic else None,
            automatic=one.automatic,
        )
        for one in annotations
    ]


def _apply(body: AnnotationEdit, annotation: Annotation) -> list[Workload] | None:
    """Set what is given. Returns the workloads to cover, or None for those that it covers."""
    given = body.model_dump(exclude_unset=True)
    for name in given.keys() & {"kind", "title", "text", "link", "author"}:
        setattr(annotation, name, given[name] or "")
    annotation.start = annotation.start if body.start is None else body.start
    annotation.end = given.get("end", annotation.end)
    if annotation.end is not None and annotation.end < annotation.start:
        raise InputError("The end is before the start.")
    named = [*(body.workloads or []), *([body.workload] if body.workload else [])]
    if named and body.fleet_wide:
        raise InputError("Give workloads or fleet_wide, not both.")
    if named or body.fleet_wide:
        annotation.fleet_wide = not named
        return find_workloads(annotation.organization, named, whole_apps=True)
    # A script whose search found nothing must not mark the whole fleet.
    if body.workloads == [] or (body.fleet_wide is False and annotation.fleet_wide):
        raise InputError("Name at least one workload, or set fleet_wide.")
    return None
