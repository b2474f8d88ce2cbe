"""Advice and what it adds up to, from the same ledger as the Reclaim page and the email."""

from dataclasses import asdict, dataclass, fields
from typing import Annotated

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.model import Action, Advice, AllocatorGap, Saving
from lowtide.analysis.verdicts.result import Verdict
from lowtide.api.access import ApiRequest
from lowtide.api.fields import WorkloadName
from lowtide.api.lookup import Selection
from lowtide.api.replies import ApiError, Page, Paging, reply
from lowtide.api.workloads import workload_urls
from lowtide.reclaim.export import targets
from lowtide.reclaim.gaps import gap_rows, ranked_gaps
from lowtide.reclaim.predictions import predicted_changes
from lowtide.reclaim.totals import Ledger, LedgerLine, Status, Totals, totals
from lowtide.types import ContainerRole, Runtime
from lowtide.units import iso

router = Router(tags=["Reclaim"])


@dataclass(frozen=True, slots=True, kw_only=True)
class AdviceItem(Advice):
    """Sizes are for one replica, but the three amounts are across replicas."""

    workload_id: int
    workload: str
    scope: str
    namespace: str
    kind: str
    name: str
    container: str
    container_role: ContainerRole | None
    team: str
    environment: str
    url: Annotated[str, Field(description="Its page.")]
    exported: Annotated[bool, Field(description="Whether the patches and `--write` include it.")]
    status: Annotated[Status, Field(description="Only open and accepted advice is in the totals.")]
    reclaimable_monthly: float
    currency: str


@dataclass(frozen=True, slots=True, kw_only=True)
class GapItem(AllocatorGap):
    """It is never part of what is reclaimable."""

    workload_id: int
    workload: str
    team: str
    url: Annotated[str, Field(description="Its page.")]
    runtime: Runtime | None
    monthly: Annotated[float, Field(description="What it is worth once the size is cut to match.")]
    saving: Saving
    currency: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AllocatorChangeItem:
    """Both amounts are across replicas."""

    workload_id: int
    workload: str
    annotation_id: int
    title: str
    at: str
    predicted_bytes: Annotated[int, Field(description="The gap just before the change.")]
    gap_measured: Annotated[bool, Field(description="False where that gap was an estimate.")]
    verdict: Verdict
    final: bool
    worth_bytes: Annotated[int | None, Field(description="The saving that the verdict measured.")]


class Listing(Paging, Selection):
    pass


class AdviceFilters(Listing):
    action: Action | None = None
    status: Status | None = None


@router.get("/reclaim", response=Totals)
def get_reclaim_totals(request: ApiRequest, filters: Query[Selection]) -> HttpResponse:
    """Reclaimable now, possible after a fix, and already reclaimed, in bytes and money a month."""
    organization = request.auth.organization
    return reply(totals(organization, filters.workloads(organization)))


@router.get("/reclaim/allocator-gaps", response=Page[GapItem])
def list_allocator_gaps(request: ApiRequest, filters: Query[Listing]) -> HttpResponse:
    """Where an allocator change would pay, the most valuable first."""
    ledger, page_of = _ledger(request, filters), workload_urls(request.auth.organization)
    lines = ranked_gaps(ledger)
    items = [
        GapItem(
            **asdict(gap),
            workload_id=line.workload_id,
            workload=line.name,
            team=line.team,
            url=page_of(line.workload_id),
            runtime=runtime,
            monthly=monthly,
            saving=Saving(line.saving),
            currency=ledger.prices.currency,
        )
        for line, gap, runtime, monthly in gap_rows(ledger, lines[filters.rows])
    ]
    return filters.page(request, items, len(lines))


@router.get("/reclaim/allocator-changes", response=Page[AllocatorChangeItem])
def list_allocator_changes(request: ApiRequest, filters: Query[Listing]) -> HttpResponse:
    """What each allocator change was predicted to save, beside its verdict. The latest first."""
    organization = request.auth.organization
    changes = predicted_changes(organization, filters.workloads(organization))
    items = [
        AllocatorChangeItem(
            workload_id=one.workload_id,
            workload=str(one.workload),
            annotation_id=one.annotation_id,
            title=str(one.annotation),
            at=iso(one.at),
            predicted_bytes=one.prediction.total_bytes,
            gap_measured=one.prediction.measured,
            verdict=Verdict(one.verdict),
            final=one.final,
            worth_bytes=one.worth_bytes,
        )
        for one in changes[filters.rows]
    ]
    return filters.page(request, items, changes.count())


@router.get("/advice", response=Page[AdviceItem])
def list_advice(request: ApiRequest, filters: Query[AdviceFilters]) -> HttpResponse:
    """The recommended request and limit of each workload, the most valuable first."""
    ledger = _ledger(request, filters)
    lines = ledger.ranked(
        line
        for line in ledger.lines
        if filters.action in (None, line.action) and filters.status in (None, line.status)
    )
    items = advice_items(request.auth.organization, ledger, lines[filters.rows])
    return filters.page(request, items, len(lines))


@router.get("/workloads/{path:workload}/advice", response=AdviceItem)
def get_advice(request: ApiRequest, workload: WorkloadName) -> HttpResponse:
    """One workload's recommended request and limit with the reasons, or why there is none."""
    ledger = _ledger(request, Selection(workload=workload))
    if not ledger.lines:
        raise ApiError(404, "It has not been analyzed yet. Try again in a moment.")
    return reply(advice_items(request.auth.organization, ledger, ledger.lines)[0])


def _ledger(request: ApiRequest, selection: Selection) -> Ledger:
    return Ledger(request.auth.organization, selection.workloads(request.auth.organization))


def advice_items(
    organization: Organization, ledger: Ledger, lines: list[LedgerLine]
) -> list[AdviceItem]:
    page_of = workload_urls(organization)
    return [
        AdviceItem(
            workload_id=line.workload_id,
            workload=line.name,
            team=line.team,
            environment=line.environment,
            container_role=target.role,
            url=page_of(line.workload_id),
            status=line.status,
            exported=ledger.is_exported(line),
            reclaimable_monthly=ledger.monthly(line),
            currency=ledger.prices.currency,
            **line.key._asdict(),
            **{field.name: getattr(target.advice, field.name) for field in fields(Advice)},
        )
        for line, target in zip(lines, targets(ledger, lines), strict=True)
    ]
