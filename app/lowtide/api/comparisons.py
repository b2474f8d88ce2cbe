"""Verdicts: those stored for annotations, and questions answered on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Annotated, Any

from django.conf import settings
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import Field

from lowtide.accounts.models import Organization
from lowtide.analysis.verdicts.request import ComparisonRequest, VariantRequest, check_sampled
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict
from lowtide.api.access import ApiRequest
from lowtide.api.annotations import Key
from lowtide.api.fields import (
    EXAMPLE_NAME,
    BodyId,
    Id,
    Input,
    IsoTime,
    Name,
    Time,
    WorkloadReference,
    dated_example,
    must_be,
)
from lowtide.api.lookup import Selection, find_workload
from lowtide.api.replies import ApiError, Page, Paging, reply
from lowtide.changes import models
from lowtide.changes.basis import Basis
from lowtide.changes.variants import MAX_VARIANTS, Choice, compare_choices
from lowtide.changes.verdicts import WorkloadJudge, comparison_for, judge_now
from lowtide.exports.csv import to_csv
from lowtide.exports.markdown import to_markdown
from lowtide.fleet.annotations import annotations_of, annotations_on, workloads_under
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.store.reading import Window, newest_time
from lowtide.units import LAST_TIME, MINUTE, InputError, iso

MAX_JUDGED = 20  # Workloads in one request; each takes up to a second.
_TEXT = {"schema": {"type": "string"}}
ALSO_AS_TEXT = {"responses": {200: {"content": {"text/markdown": _TEXT, "text/csv": _TEXT}}}}

Request = ComparisonRequest[int | str | None]

router = Router(tags=["Comparisons"])


class Format(StrEnum):
    JSON = "json"
    MARKDOWN = "markdown"
    CSV = "csv"


@dataclass(slots=True)
class ComparisonItem:
    id: int
    annotation_id: int
    workload_id: int
    workload: str
    kind: AnnotationKind
    title: str
    at: IsoTime
    verdict: Verdict
    change_percent: Annotated[float | None, Field(description="Per replica, or else in total.")]
    interval_percent: list[float] | None
    raw_change_percent: Annotated[float | None, Field(description="With no allowance for age.")]
    per_replica_percent: Annotated[float | None, Field(description="Set if the change is a total.")]
    worth_bytes: Annotated[int | None, Field(description="Saved across replicas.")]
    sentence: str
    final: bool
    url: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison(ComparisonResult):
    simulated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredComparison(Comparison):
    id: int
    annotation_id: int
    workload_id: int
    url: str


@dataclass(slots=True)
class Answer:
    """As `lowtide compare --json` prints it."""

    comparisons: list[Comparison]


class ComparisonFilters(Paging, Selection):
    annotation: Id | None = None
    verdict: Verdict | None = None
    kind: AnnotationKind | None = None
    rollout: Name | None = None
    start: Time | None = Field(None, description="Changes made at this time or later.")
    end: Time | None = Field(None, description="Changes made by this time.")


class TimeRange(Input):
    start: Time
    end: Time


class VariantChoice(Input):
    """What is left out does not narrow it."""

    name: Annotated[Name, Field(min_length=1)]
    workload: WorkloadReference | None = None
    """By default, that of the question."""
    replicas: list[Name] = Field([], max_length=500)
    """Names, or patterns such as `api-canary-*`."""
    release: Name = ""
    start: Time | None = None
    end: Time | None = None


class Question(Input):
    """Give one of `at`, `annotation` and `variants`."""

    model_config = dated_example(lambda now: {"workload": EXAMPLE_NAME, "at": iso(now)})

    workload: WorkloadReference | None = None
    at: Time | None = None
    """ISO 8601 or epoch seconds. An annotation at that time is judged as on its page."""
    before: TimeRange | None = None
    """With `at`: the old side, set by hand."""
    after: TimeRange | None = None
    boundaries: list[Time] = Field([], max_length=100)
    """With `at`: allocator or config changes besides those stored. No side reaches across one."""
    annotation: Annotated[BodyId | Key, must_be("an id or a key")] | None = None
    """An annotation's id or key. It is judged on each workload that it covers."""
    variants: list[VariantChoice] = Field([], max_length=MAX_VARIANTS)
    """Two or more. The first is the baseline."""

    def checked(self) -> Request:
        before, after = ((one.start, one.end) if one else None for one in (self.before, self.after))
        variants = [
            VariantRequest(
                x.name, x.workload or self.workload, x.release, ",".join(x.replicas), x.start, x.end
            )
            for x in self.variants
        ]
        parts: dict[str, Any] = {"before": before, "after": after, "variants": variants}
        return Request(**dict(self) | parts)


@router.get("/comparisons", response=Page[ComparisonItem])
def list_comparisons(request: ApiRequest, filters: Query[ComparisonFilters]) -> HttpResponse:
    """The verdict on each annotated change, as last judged; the latest change first."""
    organization = request.auth.organization
    wanted = {
        "annotation": filters.annotation,
        "verdict": filters.verdict,
        "annotation__kind": filters.kind,
        "member__rollout__name__iexact": filters.rollout,
        "member__removed": False if filters.rollout else None,
    }
    chosen = models.standing_comparisons(organization).filter(
        workload__in=filters.workloads(organization),
        at__range=(filters.start or 0, filters.end or LAST_TIME),
        **{name: value for name, value in wanted.items() if value not in (None, "")},
    )
    ids = list(chosen.order_by("-at", "-pk").values_list("pk", flat=True)[filters.rows])
    rows = (
        models.Comparison.of(organization)
        .filter(pk__in=ids)
        .select_related("workload", "annotation")
    )
    rows = rows.defer("result", "basis").annotate(
        interval=F("result__interval_percent"),
        raw=F("result__raw_change_percent"),
        each=F("result__per_replica_percent"),
    )
    items = [
        ComparisonItem(
            **_identity(organization, one),
            workload=str(one.workload),
            kind=AnnotationKind(one.annotation.kind),
            title=one.annotation.title,
            at=iso(one.at),
            verdict=Verdict(one.verdict),
            change_percent=one.change_percent,
            interval_percent=one.interval,
            raw_change_percent=one.raw,
            per_replica_percent=one.each,
            worth_bytes=one.worth_bytes,
            sentence=one.sentence,
            final=one.final,
        )
        for one in rows.order_by("-at", "-pk")
    ]
    return filters.page(request, items, chosen.count())


@router.post("/comparisons", response=Answer, openapi_extra=ALSO_AS_TEXT)
def compare(request: ApiRequest, body: Question, format: Format = Format.JSON) -> HttpResponse:
    """Judge now, on the newest samples: a time, an annotation, or variants such as a canary."""
    organization, asked = request.auth.organization, body.checked()
    asked.require_subject()
    if asked.annotation:
        results = _of_annotation(organization, asked)
    elif asked.at is not None:
        results = [_at_a_time(_workload(organization, asked.workload), asked.at, asked)]
    else:
        results = compare_choices([_stored(organization, one) for one in asked.variants])
    return _as_text(results, format) or reply({"comparisons": results})


@router.get("/comparisons/{id}", response=StoredComparison, openapi_extra=ALSO_AS_TEXT)
def get_comparison(request: ApiRequest, id: Id, format: Format = Format.JSON) -> HttpResponse:
    """One verdict in full, judged again first if there are newer samples."""
    organization = request.auth.organization
    stored = get_object_or_404(models.standing_comparisons(organization), pk=id)
    current = _up_to_date(stored.annotation, stored.workload)
    document = _identity(organization, current) | current.document
    return _as_text([document], format) or reply(document)


def _up_to_date(annotation: Annotation, workload: Workload) -> models.Comparison:
    comparison = comparison_for(annotation, workload)
    if comparison.final or (newest_time(workload) or 0) <= Basis.load(comparison.basis).newest:
        return comparison
    return judge_now(annotation, workload)


def _of_annotation(organization: Organization, asked: Request) -> list[dict[str, Any]]:
    reference, annotations = str(asked.annotation), annotations_of(organization)
    annotation = annotations.filter(automatic=False, key=reference).first()
    if reference.isdecimal() and (not annotation or isinstance(asked.annotation, int)):
        annotation = annotations.filter(pk=int(reference)).first()
    if not annotation:
        raise ApiError(404, f"There is no annotation with the id or key {reference!r}.")
    covered = workloads_under(annotation).order_by("pk")
    if asked.workload:
        covered = covered.filter(pk=find_workload(organization, asked.workload).pk)
    workloads = list(covered[: MAX_JUDGED + 1])
    if not 0 < len(workloads) <= MAX_JUDGED:
        raise InputError(f"Name a workload that it covers; up to {MAX_JUDGED} are judged at once.")
    return [_up_to_date(annotation, workload).document for workload in workloads]


def _at_a_time(workload: Workload, at: int, asked: Request) -> dict[str, Any]:
    """Compare as the page of the annotation at that time does, with the request's overrides."""
    windows, kind = asked.windows, ""
    if annotation := _annotation_at(workload, at):
        if not (windows or asked.boundaries):
            return _up_to_date(annotation, workload).document
        at, kind = annotation.start, annotation.kind
        windows = comparison_for(annotation, workload).windows | windows
    judge = WorkloadJudge(workload, Window(workload).history(), asked.boundaries)
    times = judge.times
    if not times.newest:
        raise InputError(f"{workload} has no raw samples of memory.")
    check_sampled(at, times.oldest, times.newest)
    return asdict(judge.compare(at, windows, kind)) | {"simulated": workload.simulated}


def _annotation_at(workload: Workload, at: int) -> Annotation | None:
    """Pages show times to the minute. Of several there, the one that people have said most of."""
    near = annotations_on(workload).filter(start__gt=at - MINUTE, start__lt=at + MINUTE)
    compared = models.Comparison.of(workload.organization_id).filter(workload=workload)
    by_hand = set(compared.exclude(windows={}).values_list("annotation", flat=True))
    return max(
        (one for one in near if one.is_change or one.pk in by_hand),
        key=lambda one: (one.pk in by_hand, one.kind == AnnotationKind.ALLOCATOR, -one.automatic),
        default=None,
    )


def _stored(organization: Organization, variant: VariantRequest[Any]) -> Choice:
    return replace(variant, workload=_workload(organization, variant.workload))


def _workload(organization: Organization, reference: int | str | None) -> Workload:
    if reference is None:
        raise InputError("Name the workload.")
    return find_workload(organization, reference)


def _identity(organization: Organization, comparison: models.Comparison) -> dict[str, Any]:
    comparison.organization = organization  # Saves a query for each URL.
    return {
        "id": comparison.pk,
        "annotation_id": comparison.annotation_id,
        "workload_id": comparison.workload_id,
        "url": settings.SITE_URL + comparison.get_absolute_url(),
    }


def _as_text(results: Sequence[Mapping[str, Any]], format: Format) -> HttpResponse | None:
    if format is Format.JSON:
        return None
    text = to_csv(results) if format is Format.CSV else to_markdown(results)
    return HttpResponse(text, f"text/{format}; charset=utf-8")
