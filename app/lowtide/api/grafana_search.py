"""Annotations and verdicts as Grafana's search gives them."""

# ruff: noqa: N815  The fields have Grafana's names.

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from typing import Annotated, Any

from django.conf import settings
from django.db.models import F, Q, QuerySet, Window
from django.db.models.functions import Coalesce, RowNumber
from django.urls import reverse
from pydantic import BaseModel, Field, model_validator

from lowtide.accounts.models import Organization
from lowtide.analysis.verdicts.result import Verdict
from lowtide.api.annotations import LONGEST_TITLE
from lowtide.api.fields import LARGEST_ID, up_to
from lowtide.api.grafana_tags import FLEET, KIND_LABELS, NAME_LABELS, posted_with, split_tags
from lowtide.api.matching import PLACE_FIELDS
from lowtide.api.replies import LARGEST_PAGE
from lowtide.changes.models import live_comparisons
from lowtide.fleet.annotations import annotations_of, overlapping
from lowtide.fleet.models import Annotation, AnnotationKind, Coverage, Workload
from lowtide.incidents.incident import first_kill_at
from lowtide.types import WorkloadKey
from lowtide.units import LAST_TIME

DEFAULT_LIMIT = 100  # Grafana's.
MAX_SOUGHT_TAGS = 100
MAX_TAGGED_WORKLOADS = 20  # Of one annotation. A search finds it by any of the rest too.
FIRST_VERDICT_ID = 2**40  # Grafana draws only one of the items that share an id.
_TAG_FIELDS = {
    "workload": "name",
    "container": "container",
    "namespace": "namespace",
    "cluster": "scope",
    "team": "team",
    "environment": "environment",
}
_SOUGHT_FIELDS = _TAG_FIELDS | PLACE_FIELDS | dict.fromkeys(NAME_LABELS, "name")
_COLUMNS = [f"workload__{name}" for name in _TAG_FIELDS.values()]
_ALERT_KEYS = ("alertmanager:", "azure-monitor:")
_KILL = Q(automatic=True, kind=AnnotationKind.INCIDENT)
_NOTHING = Q(pk__in=[])

Number = Annotated[int, Field(ge=0, le=LARGEST_ID)]


class Search(BaseModel):
    """Each annotation is on every dashboard, so dashboardUID and panelId are ignored."""

    start: Number = Field(0, alias="from", description="Epoch milliseconds.")
    end: Number = Field(0, alias="to", description="Epoch milliseconds.")
    tags: list[Annotated[str, up_to(4000)]] = Field(
        [], max_length=MAX_SOUGHT_TAGS, description="Such as `kill`, `verdict` or `team:shop`."
    )
    match_any: bool = Field(False, alias="matchAny", description="One of the tags is enough.")
    type: str = Field("", description="`alert` for incoming alerts, `annotation` for the rest.")
    limit: int = Field(DEFAULT_LIMIT, ge=0, le=LARGEST_PAGE)
    alert_id: Number = Field(0, alias="alertId")
    user_id: Number = Field(0, alias="userId", description="No annotation has one.")

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


@dataclass(slots=True)
class GrafanaItem:
    id: int
    time: int
    timeEnd: int
    text: Annotated[str, Field(description="HTML, in which all that people wrote is escaped.")]
    tags: list[str]
    created: int
    updated: int
    login: str = ""
    alertId: int = 0
    alertName: str = ""
    # Grafana's clients expect these, and nothing here has them.
    dashboardId: int = 0
    dashboardUID: str = ""
    panelId: int = 0
    userId: int = 0
    newState: str = ""
    prevState: str = ""
    email: str = ""
    avatarUrl: str = ""
    data: dict[str, Any] = field(default_factory=dict)


def search(organization: Organization, query: Search) -> list[GrafanaItem]:
    """In Grafana's order: the latest end first, and then the latest start."""
    if query.user_id:
        return []
    start, end = query.start // 1000, query.end // 1000 or LAST_TIME
    limit = query.limit or DEFAULT_LIMIT
    annotations = overlapping(annotations_of(organization), start, end)
    verdicts = live_comparisons(organization).filter(at__range=(start, end))
    verdicts = verdicts.exclude(verdict=Verdict.TOO_EARLY)
    alerts = reduce(or_, (Q(key__startswith=key) for key in _ALERT_KEYS))
    if query.alert_id:
        annotations = annotations.filter(pk=query.alert_id)
    if query.type == "alert" or query.alert_id:
        annotations, verdicts = annotations.filter(alerts), verdicts.none()
    if query.type == "annotation":
        annotations = annotations.exclude(alerts)
    if sought := [_tagged(organization, tag) for tag in query.tags if tag.strip()]:
        combine = or_ if query.match_any else and_
        annotations = annotations.filter(reduce(combine, (one for one, _ in sought)))
        verdicts = verdicts.filter(reduce(combine, (one for _, one in sought)))
    latest = annotations.order_by(Coalesce("end", "start").desc(), "-start", "-pk")[:limit]
    items = grafana_items(organization, list(latest))
    items += _verdict_items(organization, verdicts.order_by("-at", "-pk")[:limit])
    return sorted(items, key=lambda one: (one.timeEnd, one.time), reverse=True)[:limit]


def _tagged(organization: Organization, tag: str) -> tuple[Q, Q]:
    """The annotations, and the verdicts, that have the tag."""
    key, _, value = map(str.strip, tag.partition(":"))
    if key in _SOUGHT_FIELDS and value.startswith("{") and value.endswith("}"):
        # Grafana's syntax for a variable that has several values.
        return _on_workloads(organization, _SOUGHT_FIELDS[key], value[1:-1].split(","))
    posted, word = posted_with(key, value), value if key in KIND_LABELS else "" if value else key
    if key == "verdict" or word == "verdict":
        return posted, Q(verdict=value) if key == "verdict" and value else Q(pk__isnull=False)
    kinds = {kind.value: Q(kind=kind) for kind in AnnotationKind}
    if own := (kinds | {"kill": _KILL, FLEET: Q(fleet_wide=True)}).get(word):
        return posted | own, _NOTHING
    if value and key not in _SOUGHT_FIELDS:
        return posted, _NOTHING
    field_name = _SOUGHT_FIELDS[key] if value else "name"
    covering, judged = _on_workloads(organization, field_name, [value or key])
    return posted | covering, judged


def _on_workloads(organization: Organization, field_name: str, values: list[str]) -> tuple[Q, Q]:
    workloads = Workload.of(organization).filter(**{f"{field_name}__in": values})
    covering = Coverage.of(organization).filter(workload__in=workloads)
    return Q(pk__in=covering.values("annotation")), Q(workload__in=workloads)


def grafana_items(organization: Organization, annotations: list[Annotation]) -> list[GrafanaItem]:
    covered = defaultdict(list)
    rank = Window(RowNumber(), partition_by=F("annotation"), order_by="workload")
    coverage = Coverage.of(organization).filter(annotation__in=annotations).annotate(rank=rank)
    first = coverage.filter(rank__lte=MAX_TAGGED_WORKLOADS)
    for pk, *workload in first.values_list("annotation", "workload", *_COLUMNS):
        covered[pk].append(workload)
    return [_item(organization, one, covered[one.pk]) for one in annotations]


def _item(organization: Organization, one: Annotation, workloads: list[list[Any]]) -> GrafanaItem:
    details, posted = split_tags(one.text)
    title, link, tags = str(one), one.link, [*posted, one.kind, *[FLEET] * one.fleet_wide]
    if one.automatic and len(workloads) == 1:
        pk, *fields = workloads[0]
        title = f"{_title(fields)}: {title}"
        if one.kind == AnnotationKind.INCIDENT:
            link = link or _url("incident", organization.slug, pk, first_kill_at(one))
    tags += ["kill"] * (one.automatic and one.kind == AnnotationKind.INCIDENT)
    is_cut_short = len(title) == LONGEST_TITLE and details.startswith(title)
    is_alert, created = one.key.startswith(_ALERT_KEYS), int(one.created_at.timestamp() * 1000)
    return GrafanaItem(
        id=one.pk,
        time=one.start * 1000,
        timeEnd=(one.end or one.start) * 1000,
        text=_html(details if is_cut_short else f"{title}\n{details}", link),
        tags=list(dict.fromkeys(tags + _tags(fields for _, *fields in workloads))),
        created=created,
        updated=created,
        login=one.author,
        alertId=one.pk * is_alert,
        alertName=one.title * is_alert,
    )


def _verdict_items(organization: Organization, verdicts: QuerySet[Any]) -> list[GrafanaItem]:
    rows = verdicts.values_list(
        "pk", "at", "decided_at", "verdict", "sentence", "annotation", "workload", *_COLUMNS
    )
    return [
        GrafanaItem(
            id=FIRST_VERDICT_ID + pk,
            time=at * 1000,
            timeEnd=at * 1000,
            text=_html(
                f"{_title(fields)}: {Verdict(verdict).label(final=True)}\n{sentence}",
                _url("comparison", organization.slug, annotation, workload),
            ),
            tags=["verdict", f"verdict:{verdict}", *_tags([fields])],
            created=decided_at * 1000,
            updated=decided_at * 1000,
        )
        for pk, at, decided_at, verdict, sentence, annotation, workload, *fields in rows
    ]


def _title(fields: Sequence[str]) -> str:
    return WorkloadKey(name=fields[0], container=fields[1]).title


def _tags(workloads: Iterable[Sequence[str]]) -> list[str]:
    pairs = (pair for fields in workloads for pair in zip(_TAG_FIELDS, fields, strict=True))
    return [f"{tag}:{value}" for tag, value in pairs if value]


def _url(page: str, *arguments: object) -> str:
    return settings.SITE_URL + reverse(page, args=arguments)


def _html(text: str, link: str) -> str:
    lines = html.escape(text.strip(), quote=False).splitlines()
    if link and link not in text:
        lines.append(f'<a href="{html.escape(link)}">Open</a>')
    return "<br>".join(lines)
