"""Workloads, each with its row of the fleet page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import reverse
from ninja import Query, Router
from pydantic import Field

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.policy import Policy
from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.fields import IsoTime, Name, WorkloadName, iso_or_none
from lowtide.api.lookup import Selection, find_workload
from lowtide.api.replies import Page, Paging, reply
from lowtide.api.scopes import Scope
from lowtide.changes.verdicts import WorkloadJudge
from lowtide.exports.growth import GrowthFigures, WorkloadGrowth, growth_of
from lowtide.fleet.models import Workload
from lowtide.ingest.overrides import POLICY_COLUMN
from lowtide.pipeline.deletion import delete_workloads
from lowtide.reclaim.preferences import preferences_of
from lowtide.store.reading import Window
from lowtide.types import Metric, WorkloadKey
from lowtide.web.middleware.audit import describe

router = Router(tags=["Workloads"])
_COLUMNS = (
    *("pk", *WorkloadKey._fields, "team", "environment", "retired", "simulated"),
    *(f"summary__{name}" for name in ("measure", "replicas", "current_bytes", "peak_bytes")),
    *("summary__limit_bytes", "first_seen", "last_seen"),
    *("summary__document__growth_bytes_per_day", "summary__document__growth", POLICY_COLUMN),
)


@dataclass(slots=True)
class WorkloadItem:
    """Sizes are of one replica, and null until the first analysis, seconds after a first push."""

    id: int
    scope: Annotated[str, Field(description="A cluster, resource group or host.")]
    namespace: str
    kind: str
    name: str
    container: str
    team: str
    environment: str
    retired: bool
    simulated: bool
    measure: Metric | None
    replicas: Annotated[int | None, Field(description="Running at the newest sample.")]
    current_bytes: Annotated[int | None, Field(description="Of the replica nearest its limit.")]
    peak_bytes: Annotated[int | None, Field(description="In the 30 days to the newest sample.")]
    limit_bytes: Annotated[int | None, Field(description="Null if none is set or known.")]
    peak_percent: Annotated[float | None, Field(description="The peak against the limit.")]
    first_seen: IsoTime | None
    last_seen: IsoTime | None
    growth_bytes_per_day: Annotated[int | None, Field(description="Of the newest release.")]
    growth: Annotated[GrowthFigures | None, Field(description="Null under an hour of data.")]
    policy: Annotated[Policy, Field(description="Its annotation's or tag's, or the usual one.")]
    url: Annotated[str, Field(description="Its page.")]


class WorkloadFilters(Paging, Selection):
    name: Name | None = Field(None, description="The whole name.")
    q: Name | None = Field(None, description="Any part of the name, in any letter case.")
    kind: Name | None = None
    retired: bool | None = Field(None, description="Whether it is gone. Without this, both.")


@router.get("/workloads", response=Page[WorkloadItem])
def list_workloads(request: ApiRequest, filters: Query[WorkloadFilters]) -> HttpResponse:
    """Every workload, with its 30-day peak against its limit, in order of id."""
    wanted = filters.model_dump(include={"name", "kind", "retired"}, exclude_none=True)
    chosen = filters.workloads(request.auth.organization).filter(**wanted).order_by("pk")
    if filters.q:
        chosen = chosen.filter(name__icontains=filters.q)
    return filters.page(request, _items(request, chosen[filters.rows]), chosen.count())


@router.get("/workloads/{path:workload}/growth", response=WorkloadGrowth)
def get_growth(request: ApiRequest, workload: WorkloadName) -> HttpResponse:
    """How fast its newest release grows, measured now on the newest samples."""
    found = find_workload(request.auth.organization, workload)
    history = Window(found).history()
    detection = WorkloadJudge(found, history).detection
    return reply(growth_of(history, detection, simulated=found.simulated))


@router.get("/workloads/{path:workload}", response=WorkloadItem)
def get_workload(request: ApiRequest, workload: WorkloadName) -> HttpResponse:
    """One workload, by id or by name."""
    organization = request.auth.organization
    pk = find_workload(organization, workload).pk
    return reply(_items(request, Workload.of(organization).filter(pk=pk))[0])


@router.delete("/workloads/{path:workload}", response={204: None}, auth=BearerToken(Scope.DELETE))
def delete_workload(request: ApiRequest, workload: WorkloadName) -> HttpResponse:
    """With all that is stored of it. It returns, with no history, if a source reports it again."""
    found = find_workload(request.auth.organization, workload)
    describe(f"Deleted the workload “{found}”")
    delete_workloads(found.organization_id, [found.pk])
    return HttpResponse(status=204)


def workload_urls(organization: Organization) -> Callable[[int], str]:
    """Reversing each row's address would double the time that a list takes."""
    before_id, _, after_id = reverse("workload", args=[organization.slug, 0]).rpartition("0")
    return lambda pk: f"{settings.SITE_URL}{before_id}{pk}{after_id}"


def _items(request: ApiRequest, workloads: QuerySet[Workload]) -> list[WorkloadItem]:
    page_of = workload_urls(request.auth.organization)
    usual = preferences_of(request.auth.organization).policy
    rows = workloads.values_list(*_COLUMNS)
    return [
        WorkloadItem(  # type: ignore[call-arg]
            *row,
            peak,
            limit or None,
            round(100 * peak / limit, 1) if limit else None,
            iso_or_none(first_seen),
            iso_or_none(last_seen),
            rate,
            growth,
            Policy(policy or usual),
            page_of(row[0]),
        )
        for *row, peak, limit, first_seen, last_seen, rate, growth, policy in rows
    ]
