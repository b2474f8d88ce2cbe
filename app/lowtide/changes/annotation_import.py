"""Stores a file's annotations, all of them or none, and takes an import back."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Count, Max, Min, QuerySet
from django.db.models.functions import Substr

from lowtide.accounts.models import Organization
from lowtide.changes.matching import FLEET, KEY, RowMatch, match
from lowtide.changes.rollouts import LONGEST_NAME, set_rollout
from lowtide.changes.workload_names import WorkloadNames
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Coverage, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.sources.files.annotations import AnnotationRow
from lowtide.sources.files.errors import PlacedError
from lowtide.units import InputError

MAX_AT_ONE_TIME = 50  # Each is compared with each that was imported before.
_TEXT_FIELDS = forms.fields_for_model(Annotation, ["title", "text", "author"]) | {
    "link": forms.URLField(required=False, max_length=2000, assume_scheme="https")
}
_FILLED = ("kind", "title", "text", "end", "link", "author")


class Imported(NamedTuple):
    made: int
    filled: int  # Existing annotations that gained a value.
    skipped: int  # Rows that already had an annotation.


def import_annotations(
    organization: Organization, rows: list[AnnotationRow], usual_kind: str, author: str
) -> Imported:
    """`usual_kind` and `author` are for rows that name none."""
    entries = _entries(organization, rows)
    with transaction.atomic():
        # So that two imports at once do not both find a row new.
        Organization.objects.select_for_update(no_key=True).get(pk=organization.pk)
        match(organization, entries, usual_kind)
        rollouts: defaultdict[str, list[Annotation]] = defaultdict(list)
        filled = _fill_in(organization, entries, rollouts)
        made = _make(organization, entries, rollouts, usual_kind, author)
        for name in rollouts.keys() - {""}:
            set_rollout(rollouts[name], name)
        _judge_again(organization, [one.pk for one in (*made, *filled)])
    return Imported(len(made), len(filled), len(rows) - len(made))


def earlier_imports(organization: Organization) -> list[dict[str, Any]]:
    """The last ten imports that still have annotations, each named by its time in microseconds."""
    by_import = _imported(organization).values(name=Substr("key", len("csv:") + 1, 16))
    totals = by_import.annotate(count=Count("pk"), first=Min("start"), last=Max("start"))
    return [{**one, "at": int(one["name"]) // 10**6} for one in totals.order_by("-name")[:10]]


@transaction.atomic
def delete_import(organization: Organization, name: str) -> int:
    """Delete the annotations that an import made, and return their number."""
    made = _imported(organization).filter(key__startswith=f"csv:{name}:")
    _judge_again(organization, made.values_list("pk", flat=True))
    return made.update(deleted=True)


def _imported(organization: Organization) -> QuerySet[Annotation]:
    return annotations_of(organization).filter(automatic=False, key__regex=KEY)


def _entries(organization: Organization, rows: list[AnnotationRow]) -> list[RowMatch]:
    names, entries, crowds = WorkloadNames(organization), {}, Counter[str]()
    for row in rows:
        try:
            entry = RowMatch(_cleaned(row), sorted({names.find(name) for name in row.workloads}))
            if entry.key("") not in entries:
                entries[entry.key("")] = entry
                crowds[entry.place] += 1
            if crowds[entry.place] > MAX_AT_ONE_TIME:
                raise InputError(f"over {MAX_AT_ONE_TIME} rows have this time and these workloads.")
        except InputError as error:
            raise PlacedError(row.place, str(error)) from None
    return list(entries.values())


def _cleaned(row: AnnotationRow) -> AnnotationRow:
    if len(row.rollout) > LONGEST_NAME:
        raise InputError(f"a rollout's name can have up to {LONGEST_NAME} characters.")
    texts = {}
    for name, field in _TEXT_FIELDS.items():
        try:
            texts[name] = field.clean(getattr(row, name))
        except ValidationError as error:
            raise InputError(f"the {name} cannot be used. {error.messages[0]}") from None
    return row._replace(**texts)


def _make(
    organization: Organization,
    entries: list[RowMatch],
    rollouts: defaultdict[str, list[Annotation]],
    usual_kind: str,
    author: str,
) -> list[Annotation]:
    made, coverage, name = [], [], time.time_ns() // 1000
    for number, entry in enumerate(entries):
        unmarked = set(entry.covered or [FLEET]) - entry.marks.keys()
        if entry.imported or not unmarked:
            continue
        row = entry.row._replace(
            kind=entry.row.kind or usual_kind, author=entry.row.author or author
        )
        annotation = Annotation(
            organization=organization,
            start=row.start,
            fleet_wide=not entry.covered,
            key=entry.key(f"{name}:{number}"),
            **{column: getattr(row, column) for column in _FILLED},
        )
        made.append(annotation)
        rollouts[row.rollout].append(annotation)
        coverage += [
            Coverage(organization=organization, annotation=annotation, workload_id=pk)
            for pk in unmarked - {FLEET}
        ]
    Annotation.of(organization).bulk_create(made, 500)
    Coverage.of(organization).bulk_create(coverage, 500)
    return made


def _fill_in(
    organization: Organization,
    entries: list[RowMatch],
    rollouts: defaultdict[str, list[Annotation]],
) -> set[Annotation]:
    """Gives stored annotations what they lack and their rows have."""
    pairs = [(one, pk) for one in entries for pk in {one.imported, *one.marks.values()} if pk]
    annotations = Annotation.of(organization).filter(pk__in={pk for _, pk in pairs})
    stored = {one.pk: one for one in annotations.select_for_update()}
    grouped = set(annotations.exclude(switch=None).values_list("pk", flat=True))
    filled = set()
    for entry, pk in pairs:
        annotation, row = stored[pk], entry.row
        key, added = annotation.key, entry.added_columns(annotation)
        edits = _edits(annotation, row, added, is_own=pk == entry.imported)
        if "rollout" in added and row.rollout and pk not in grouped:
            rollouts[row.rollout].append(annotation)
            grouped.add(pk)
            filled.add(annotation)
        if edits:
            filled.add(annotation)
            # Or the next poll would undo the edits.
            edits["edited"] = annotation.edited or annotation.automatic
        if edits or key != annotation.key:
            for name, value in edits.items():
                setattr(annotation, name, value)
            annotation.save(update_fields=["key", *edits])
    return filled


def _edits(
    annotation: Annotation, row: AnnotationRow, added: list[str], *, is_own: bool
) -> dict[str, Any]:
    # A kind and an author are never empty: they have the first import's defaults.
    defaults = () if annotation.edited else ("kind", "author")
    wanted = {
        name: getattr(row, name)
        for name in _FILLED
        if name in added and (name in defaults or not getattr(annotation, name))
    }
    if row.end and row.end < annotation.start:
        wanted.pop("end", None)
    if "text" in added and not is_own:  # A mark keeps its own words, and the row's go below them.
        has = f"{annotation.title}\n{annotation.text}".casefold()
        lines = [annotation.text, *(x for x in (row.title, row.text) if x.casefold() not in has)]
        wanted["text"] = "\n".join(filter(None, lines))[:10_000]
    return {name: one for name, one in wanted.items() if one and one != getattr(annotation, name)}


def _judge_again(organization: Organization, ids: Iterable[int]) -> None:
    annotations = Annotation.of(organization).filter(pk__in=ids)
    if annotations.filter(fleet_wide=True, kind__in=CHANGE_KINDS).exists():
        affected: Iterable[int] = Workload.of(organization).values_list("pk", flat=True)
    else:
        covering = Coverage.of(organization).filter(annotation__in=annotations)
        affected = covering.values_list("workload", flat=True)
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(affected, queue.now()))
