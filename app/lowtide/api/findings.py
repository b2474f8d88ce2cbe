"""Findings, and responding to them."""

from dataclasses import dataclass
from typing import Annotated

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import Field

from lowtide.analysis.finding import Cause, FindingKind, Severity
from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.fields import Id, Input, IsoTime, Time, example, iso_or_none, up_to
from lowtide.api.lookup import Selection
from lowtide.api.replies import ApiError, Page, Paging, reply
from lowtide.api.scopes import Scope
from lowtide.findings.models import (
    LONGEST_NOTE,
    SHOWN,
    Action,
    Finding,
    Response,
    ThreadEntry,
    needs_attention,
)
from lowtide.findings.thread import Author, add_entry, edit_entry, remove_entry, take_back_note
from lowtide.types import Metric
from lowtide.units import LAST_TIME, InputError, iso

router = Router(tags=["Findings"])
may_respond = BearerToken(Scope.RESPOND)


@dataclass(slots=True)
class ThreadItem:
    id: int
    at: Annotated[IsoTime | None, Field(description="Null for a response from release 0.1.0.")]
    author: str
    # Listed in place, since the schema named Action is the advice's.
    action: Annotated[str, Field(json_schema_extra={"enum": [*Action.values]})]
    snoozed_until: IsoTime | None
    note: str
    edited: bool


@dataclass(slots=True)
class FindingItem:
    id: int
    workload_id: int
    workload: str
    kind: FindingKind
    cause: Annotated[Cause | None, Field(description="Of a leak or a retention, where known.")]
    severity: Severity
    open: bool
    start: IsoTime
    end: IsoTime
    replica: Annotated[str | None, Field(description="Only an outlier names one.")]
    delta_bytes: int | None
    measure: Metric
    sentence: str
    next_step: str
    withdrawn: Annotated[bool, Field(description="Later samples showed otherwise.")]
    response: Response | None
    snoozed_until: IsoTime | None
    note: Annotated[str, Field(description="The latest note in the thread.")]
    responder: Annotated[str, Field(description="Who wrote the latest entry.")]
    thread: Annotated[list[ThreadItem], Field(description="The oldest entry first.")]
    url: str


class FindingFilters(Paging, Selection):
    kind: FindingKind | None = None
    severity: Severity | None = None
    open: bool | None = None
    needs_attention: bool | None = Field(None, description="Open, not snoozed and not expected.")
    start: Time | None = Field(None, description="Those that last until this time or later.")
    end: Time | None = Field(None, description="Those that began by this time.")


class FindingResponse(Input):
    model_config = example(response="snoozed", days=14, note="A fix ships next week.")

    response: Response | None
    """Null takes a response back."""
    days: int = Field(7, ge=1, le=366, strict=True)
    """How long a snooze lasts."""
    note: Annotated[str, up_to(LONGEST_NOTE)] | None = None
    """It joins the thread. An empty one takes back this token's latest note."""


class FindingNote(Input):
    model_config = example(note="The heap profile points at the session cache.")

    note: Annotated[str, up_to(LONGEST_NOTE)]


@router.get("/findings", response=Page[FindingItem])
def list_findings(request: ApiRequest, filters: Query[FindingFilters]) -> HttpResponse:
    """Open and resolved findings, the last detected first."""
    chosen = _findings(request).filter(
        workload__in=filters.workloads(request.auth.organization),
        end__gte=filters.start or 0,
        start__lte=filters.end or LAST_TIME,
        **filters.model_dump(include={"kind", "severity", "open"}, exclude_none=True),
    )
    if filters.needs_attention is not None:
        chosen = chosen.filter(needs_attention() if filters.needs_attention else ~needs_attention())
    items = [_item(request, one) for one in chosen.order_by("-pk")[filters.rows]]
    return filters.page(request, items, chosen.count())


@router.get("/findings/{id}", response=FindingItem)
def get_finding(request: ApiRequest, id: Id) -> HttpResponse:
    """One finding. Its id stays the same as it grows."""
    return reply(_item(request, get_object_or_404(_findings(request), pk=id)))


@router.post("/findings/{id}/respond", response=FindingItem, auth=may_respond)
def respond_to_finding(request: ApiRequest, id: Id, body: FindingResponse) -> HttpResponse:
    """Acknowledge a finding, snooze it, or mark it as expected."""
    finding = get_object_or_404(_findings(request), pk=id)
    if body.note == "":
        take_back_note(finding, _author(request))
    action = Action(body.response or Action.CLEARED)
    add_entry(finding, _author(request), action, body.note or "", body.days)
    return _as_it_is_now(request, id)


@router.post("/findings/{id}/thread", response=FindingItem, auth=may_respond)
def comment_on_finding(request: ApiRequest, id: Id, body: FindingNote) -> HttpResponse:
    """Add a comment, which leaves the response as it is."""
    finding = get_object_or_404(_findings(request), pk=id)
    if not body.note.strip():
        raise InputError("A comment cannot be empty.")
    add_entry(finding, _author(request), Action.COMMENTED, body.note)
    return _as_it_is_now(request, id)


@router.patch("/findings/{id}/thread/{entry_id}", response=FindingItem, auth=may_respond)
def edit_thread_entry(request: ApiRequest, id: Id, entry_id: Id, body: FindingNote) -> HttpResponse:
    """Correct the note of an entry that this token wrote."""
    edit_entry(_own_entry(request, id, entry_id), body.note)
    return _as_it_is_now(request, id)


@router.delete("/findings/{id}/thread/{entry_id}", response={204: None}, auth=may_respond)
def delete_thread_entry(request: ApiRequest, id: Id, entry_id: Id) -> HttpResponse:
    """Remove an entry that this token wrote. The response before it then holds again."""
    remove_entry(_own_entry(request, id, entry_id))
    return HttpResponse(status=204)


def _author(request: ApiRequest) -> Author:
    return Author.token(request.auth.pk, request.auth.name)


def _own_entry(request: ApiRequest, id: int, entry_id: int) -> ThreadEntry:
    entry = get_object_or_404(ThreadEntry.of(request.auth.organization), finding=id, pk=entry_id)
    if entry.author_key != _author(request).key:
        raise ApiError(403, "Only the token that wrote an entry can change it.")
    return entry


def _as_it_is_now(request: ApiRequest, id: int) -> HttpResponse:
    """Reply with the finding, even a withdrawn one that has just lost its last note."""
    return reply(_item(request, Finding.of(request.auth.organization).get(pk=id)))


def _findings(request: ApiRequest) -> QuerySet[Finding]:
    shown = Finding.of(request.auth.organization).filter(SHOWN)
    return shown.select_related("workload").prefetch_related("thread")


def _thread_item(entry: ThreadEntry) -> ThreadItem:
    return ThreadItem(
        id=entry.pk,
        at=iso_or_none(entry.at),
        author=entry.author,
        action=entry.action,
        snoozed_until=iso_or_none(entry.snoozed_until),
        note=entry.text,
        edited=entry.edited,
    )


def _item(request: ApiRequest, finding: Finding) -> FindingItem:
    finding.organization = request.auth.organization  # Saves a query for each URL.
    return FindingItem(
        id=finding.pk,
        workload_id=finding.workload_id,
        workload=str(finding.workload),
        kind=FindingKind(finding.kind),
        cause=Cause(finding.cause) if finding.cause else None,
        severity=Severity(finding.severity),
        open=finding.open,
        start=iso(finding.start),
        end=iso(finding.end),
        replica=finding.replica or None,
        delta_bytes=finding.delta_bytes,
        measure=Metric(finding.measure),
        sentence=finding.sentence,
        next_step=finding.next_step,
        withdrawn=finding.withdrawn,
        response=Response(finding.response) if finding.response else None,
        snoozed_until=iso_or_none(finding.snoozed_until),
        note=finding.note,
        responder=finding.responder,
        thread=[_thread_item(entry) for entry in finding.thread.all()],
        url=settings.SITE_URL + finding.get_absolute_url(),
    )
