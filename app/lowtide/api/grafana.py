"""Grafana's annotation routes, so that a deploy script needs only another URL and token."""

import html
import re
from dataclasses import dataclass
from typing import Annotated

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.annotations import (
    LONGEST_TEXT,
    LONGEST_TITLE,
    delete_annotation,
    find_annotation,
    is_link,
    may_annotate,
)
from lowtide.api.fields import EXAMPLE_NAME, Id, example, up_to
from lowtide.api.grafana_search import GrafanaItem, Search, grafana_items, search
from lowtide.api.grafana_tags import classify, split_tags, tags_line
from lowtide.api.replies import reply
from lowtide.api.scopes import Scope
from lowtide.fleet.annotations import save_annotation, workloads_under
from lowtide.fleet.models import Annotation
from lowtide.jobs import queue
from lowtide.units import LAST_TIME, InputError

MAX_TAGS = 100
_ESCAPED = re.compile("&(amp|lt|gt|quot|#x27|#39);")  # Not all: a URL may hold &copy=1.
_UNMATCHED = (
    "It marks no workload. Tag it with a watched workload, such as service:api, or with fleet."
)

Epoch = Annotated[float, Field(ge=0, lt=LAST_TIME * 1000, strict=True)]
Text = Annotated[str, up_to(100_000)]
Tags = Annotated[list[Annotated[str, up_to(500)]], Field(max_length=MAX_TAGS)]

router = Router(tags=["Grafana"], auth=may_annotate)
may_read = BearerToken(Scope.READ)


class GrafanaEdit(BaseModel):
    """Other fields, such as dashboardUID and panelId, are ignored."""

    time: Epoch | None = Field(None, description="Epoch milliseconds. By default, now.")
    time_end: Epoch | None = Field(None, alias="timeEnd")
    text: Text | None = None
    tags: Tags | None = Field(
        None, description="A kind (`deploy`, `incident`…) and workloads (`api`, `service:api`)."
    )


class GrafanaAnnotation(GrafanaEdit):
    model_config = example(tags=["deploy", f"service:{EXAMPLE_NAME}"], text="v2.4.1")

    text: Text = Field(min_length=1)


class GraphiteEvent(BaseModel):
    model_config = example(what="v2.4.1", tags=["deploy", f"service:{EXAMPLE_NAME}"])

    what: Text = Field(min_length=1)
    when: Epoch | None = Field(None, description="Epoch seconds. By default, now.")
    data: Text | None = None
    tags: Tags | Annotated[str, up_to(500)] = Field([], description="Or between spaces.")


@dataclass(slots=True)
class GrafanaReply:
    message: str
    id: int
    warning: Annotated[str | None, Field(description="Set if it covers no workload.")] = None


@router.get("/grafana/api/annotations", response=list[GrafanaItem], auth=may_read)
def find_grafana_annotations(request: ApiRequest, query: Query[Search]) -> HttpResponse:
    """Deploys, kills, incidents and verdicts, for a dashboard. Also at /api/annotations."""
    return reply(search(request.auth.organization, query))


@router.post("/grafana/api/annotations", response=GrafanaReply)
def create_grafana_annotation(request: ApiRequest, body: GrafanaAnnotation) -> HttpResponse:
    """Takes Grafana's annotation payload. Also served at Grafana's own path, /api/annotations."""
    return _saved("Annotation added", _create(request, body))


@router.post("/grafana/api/annotations/graphite", response=GrafanaReply)
def create_graphite_annotation(request: ApiRequest, body: GraphiteEvent) -> HttpResponse:
    """Takes the Graphite form of Grafana's payload."""
    tags = body.tags.split()[:MAX_TAGS] if isinstance(body.tags, str) else body.tags
    text = f"{body.what}\n{body.data or ''}"[: LONGEST_TITLE + LONGEST_TEXT]
    made = _create(request, GrafanaEdit(time=body.when, timeEnd=None, text=text, tags=tags))
    return _saved("Graphite annotation added", made)


@router.get("/grafana/api/annotations/{id}", response=GrafanaItem, auth=may_read)
def get_grafana_annotation(request: ApiRequest, id: Id) -> HttpResponse:
    """One annotation, as a search gives it."""
    return reply(_shown(find_annotation(request, id)))


@router.patch("/grafana/api/annotations/{id}", response=GrafanaReply)
def patch_grafana_annotation(request: ApiRequest, id: Id, body: GrafanaEdit) -> HttpResponse:
    """Change what is given, such as timeEnd once a deploy has finished."""
    return _saved("Annotation patched", _edit(find_annotation(request, id), body))


@router.put("/grafana/api/annotations/{id}", response=GrafanaReply)
def update_grafana_annotation(request: ApiRequest, id: Id, body: GrafanaEdit) -> HttpResponse:
    """The same as PATCH."""
    return _saved("Annotation updated", _edit(find_annotation(request, id), body))


@router.delete("/grafana/api/annotations/{id}", response=GrafanaReply)
def delete_grafana_annotation(request: ApiRequest, id: Id) -> HttpResponse:
    """Delete an annotation, with the reply that Grafana gives."""
    delete_annotation(request, id)
    return reply(GrafanaReply("Annotation deleted", id))


def _saved(message: str, annotation: Annotation) -> HttpResponse:
    covers = annotation.fleet_wide or workloads_under(annotation).exists()
    return reply(GrafanaReply(message, annotation.pk, None if covers else _UNMATCHED))


def _shown(annotation: Annotation) -> GrafanaItem:
    return grafana_items(annotation.organization, [annotation])[0]


def _create(request: ApiRequest, body: GrafanaEdit) -> Annotation:
    annotation = Annotation(
        organization=request.auth.organization, start=queue.now(), author=request.auth.name
    )
    return _save(annotation, body.model_copy(update={"tags": body.tags or []}))


def _edit(annotation: Annotation, body: GrafanaEdit) -> Annotation:
    """A client sends back what it read, with Lowtide's own tags and link. That is no change."""
    shown = _shown(annotation)
    same = [name for name in ("text", "tags") if getattr(body, name) == getattr(shown, name)]
    return _save(annotation, body.model_copy(update=dict.fromkeys(same)))


def _save(annotation: Annotation, body: GrafanaEdit) -> Annotation:
    start = _seconds(body.time) or annotation.start
    times = sorted({start, _seconds(body.time_end) or annotation.end or start})
    annotation.start, annotation.end = times[0], times[1] if len(times) > 1 else None
    details, tags = split_tags(annotation.text)
    if body.text:
        details = _describe(annotation, body.text)
    line = tags_line(tags if body.tags is None else body.tags)
    if len(line) > LONGEST_TEXT:
        raise InputError(f"The tags can have up to {LONGEST_TEXT:,} characters together.")
    annotation.text = (details[: LONGEST_TEXT - len(line)] + line).strip()
    save_annotation(annotation, None if body.tags is None else classify(annotation, body.tags))
    return annotation


def _seconds(epoch: float | None) -> int:
    """A number too small for milliseconds since 1970 is in seconds."""
    return int(epoch / 1000 if epoch and epoch >= LAST_TIME else epoch or 0)


def _describe(annotation: Annotation, text: str) -> str:
    """Set its title and link, and return the details. Grafana's text is HTML, often with links."""
    links = map(_unescaped, re.findall(r"https?://[^\s\"'<>)]+", text))
    annotation.link = next(filter(is_link, links), annotation.link)
    plain = re.sub(r"(?i)</?a\b[^<>]*>", "", re.sub(r"(?i)<br ?/?>", "\n", text))
    plain = _unescaped(plain).strip()
    title, _, rest = plain.partition("\n")
    annotation.title = title.strip()[:LONGEST_TITLE]
    return plain if len(title) > LONGEST_TITLE else rest


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda entity: html.unescape(entity[0]), text)
