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
from lowtide.api.replies import Page, Paging, reply
from lowtide.api.scopes import Scope
from lowtide.findings.models import SHOWN, Finding, Response, needs_attention
from lowtide.types import Metric
from lowtide.units import LAST_TIME, iso

router = Router(tags=["Findings"])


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
    note: str
    responder: str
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
    note: Annotated[str, up_to(2000)] | None = None
    """Without it, the note stays as it is."""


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


@router.post("/findings/{id}/respond", response=FindingItem, auth=BearerToken(Scope.RESPOND))
def respond_to_finding(request: ApiRequest, id: Id, body: FindingResponse) -> HttpResponse:
    """Acknowledge a finding, snooze it, or mark it as expected."""
    finding = get_object_or_404(_findings(request), pk=id)
    note = finding.note if body.note is None else body.note
    finding.respond(body.response or "", body.days, note, request.auth.name)
    return reply(_item(request, finding))


def _findings(request: ApiRequest) -> QuerySet[Finding]:
    return Finding.of(request.auth.organization).filter(SHOWN).select_related("workload")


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
        url=settings.SITE_URL + finding.get_absolute_url(),
    )
