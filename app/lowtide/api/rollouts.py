"""Rollouts: one cause of many changes, with the pooled verdict."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import Field

from lowtide.api.access import ApiRequest
from lowtide.api.comparisons import ALSO_AS_TEXT, Format
from lowtide.api.fields import Id
from lowtide.api.lookup import Selection
from lowtide.api.replies import Page, Paging, reply
from lowtide.changes.progress import Progress, progress
from lowtide.changes.rollouts import listed_rollouts
from lowtide.exports.rollouts import ExportedRollout, rollout_csv, rollout_markdown
from lowtide.reports.rollouts import describe

router = Router(tags=["Rollouts"])


@dataclass(frozen=True, slots=True, kw_only=True)
class RolloutItem(ExportedRollout):
    id: int
    url: str


class RolloutFilters(Paging, Selection):
    automatic: bool | None = None
    dismissed: bool = Field(False, description="List the dismissed ones instead.")


@router.get("/rollouts", response=Page[RolloutItem])
def list_rollouts(request: ApiRequest, filters: Query[RolloutFilters]) -> HttpResponse:
    """The latest first. With a filter on workloads, each is judged on that part of it."""
    organization = request.auth.organization
    workloads = filters.workloads(organization) if filters.narrows else None
    rollouts = listed_rollouts(organization, workloads).filter(dismissed=filters.dismissed)
    if filters.automatic is not None:
        rollouts = rollouts.filter(automatic=filters.automatic)
    parts = progress(rollouts[filters.rows], workloads)
    chosen = filters.labels | ({"workload": str(filters.workload)} if filters.workload else {})
    return filters.page(request, _items(parts, chosen), rollouts.count())


@router.get("/rollouts/{id}", response=RolloutItem, openapi_extra=ALSO_AS_TEXT)
def get_rollout(request: ApiRequest, id: Id, format: Format = Format.JSON) -> HttpResponse:
    """One rollout, also as Markdown or CSV."""
    rollout = get_object_or_404(listed_rollouts(request.auth.organization), pk=id)
    (item,) = _items(progress([rollout]), {})
    if format is Format.JSON:
        return reply(item)
    text = rollout_csv(item) if format is Format.CSV else rollout_markdown(item)
    return HttpResponse(text, content_type=f"text/{format}; charset=utf-8")


def _items(parts: list[Progress], filters: dict[str, str]) -> list[RolloutItem]:
    items = []
    for part, one in zip(parts, describe(parts, filters), strict=True):
        own: dict[str, Any] = {name: getattr(one, name) for name in one.__dataclass_fields__}
        url = settings.SITE_URL + part.rollout.get_absolute_url()
        items.append(RolloutItem(**own, id=part.rollout.pk, url=url))
    return items
