"""Matches a file's rows to stored annotations, so that an import makes no duplicates."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lowtide.accounts.models import Organization
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Coverage
from lowtide.sources.files.annotations import AnnotationRow
from lowtide.units import MINUTE

NEAR_SECONDS = 30 * MINUTE  # A rollout takes a while, and people write times from memory.
CLOSE_SECONDS = 5 * MINUTE  # The window for a weaker match.
FLEET = 0  # In place of a workload's id.
# Rows that differ in the first three are different annotations.
COLUMNS = ("kind", "title", "text", "end", "link", "author", "rollout")
# The import, the row's number, its time and workloads, and what each column held, as digests.
# So a row is known again, and a column known to be new, whatever a person has edited since.
KEY = r"^csv:([0-9]{16}:[0-9]+):([0-9a-f]{16}):((?:[0-9a-f]*\.){6}[0-9a-f]*)$"


@dataclass(eq=False)
class RowMatch:
    """A row, and what it turned out to be."""

    row: AnnotationRow
    covered: list[int]
    imported: int | None = None  # The annotation that an earlier import made of it.
    # Or other annotations of the same change, by workload.
    marks: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.place = _digest((self.row.start, self.covered))
        self.digests = [_digest(getattr(self.row, name)) for name in COLUMNS]

    def key(self, origin: str) -> str:
        return f"csv:{origin}:{self.place}:{'.'.join(self.digests)}"

    def added_columns(self, annotation: Annotation) -> list[str]:
        """The columns that no import has filled yet.

        Records them in the key, which the caller saves.
        """
        if not (parts := re.match(KEY, annotation.key)):
            return [] if annotation.edited else [one for one in COLUMNS[2:] if one != "author"]
        old = parts[3].split(".")
        both = ".".join(one or other for one, other in zip(old, self.digests, strict=True))
        annotation.key = annotation.key.removesuffix(parts[3]) + both
        return [name for name, digest in zip(COLUMNS, old, strict=True) if not digest]


def match(organization: Organization, entries: list[RowMatch], usual_kind: str) -> None:
    """Match rows to annotations, the closest pairs first. No annotation matches two rows."""
    taken = set[int]()
    for _, index, pk in sorted(_pairs_with_imported(organization, entries, usual_kind)):
        if not entries[index].imported and pk not in taken:
            entries[index].imported = pk
            taken.add(pk)
    rest = [one for one in entries if not one.imported]
    claimed = set[tuple[int, int]]()
    for _, index, workload, pk in sorted(_pairs_with_marks(organization, rest, usual_kind)):
        if not (workload in rest[index].marks or pk in taken or (workload, pk) in claimed):
            rest[index].marks[workload] = pk
            claimed.add((workload, pk))


def _pairs_with_imported(
    organization: Organization, entries: list[RowMatch], usual_kind: str
) -> Iterator[tuple[int, int, int]]:
    imported = annotations_of(organization).filter(automatic=False, key__startswith="csv:")
    by_place, older = defaultdict(list), {}
    for key, pk, text in imported.values_list("key", "pk", "text").iterator():
        if parts := re.match(KEY, key):
            by_place[parts[2]].append((pk, parts[3].split(".")))
        else:
            older[key] = pk, text
    for index, entry in enumerate(entries):
        for pk, digests in by_place[entry.place]:
            pairs = list(zip(digests, entry.digests, strict=True))
            if not any(old and new and old != new for old, new in pairs[:3]):
                yield sum(old != new for old, new in pairs), index, pk
        # Earlier releases kept one digest, which left the description out.
        row = entry.row
        whole = repr((row.kind or usual_kind, row.start, row.title, entry.covered)).encode()
        if found := older.get(f"csv:{hashlib.sha256(whole).hexdigest()}"):
            yield len(COLUMNS) + (found[1] != row.text), index, found[0]


def _pairs_with_marks(
    organization: Organization, entries: list[RowMatch], usual_kind: str
) -> Iterator[tuple[tuple[bool, bool, int], int, int, int]]:
    if not (starts := [one.row.start for one in entries]):
        return
    period = min(starts) - NEAR_SECONDS, max(starts) + NEAR_SECONDS
    stored = annotations_of(organization).filter(start__range=period).exclude(key__regex=KEY)
    covering = Coverage.of(organization).filter(
        annotation__in=stored, workload__in={pk for one in entries for pk in one.covered}
    )
    places = defaultdict(list)
    for pk, workload in covering.values_list("annotation", "workload"):
        places[pk].append(workload)
    shown = stored.filter(fleet_wide=True) | stored.filter(pk__in=covering.values("annotation"))
    nearby = defaultdict(list)
    fields = ("pk", "kind", "start", "title", "text", "automatic")
    for mark in shown.values_list(*fields, named=True):
        for workload in places.get(mark.pk, [FLEET]):
            nearby[workload, mark.start // NEAR_SECONDS].append(mark)
    for index, entry in enumerate(entries):
        row, slot = entry.row, entry.row.start // NEAR_SECONDS
        for workload in entry.covered or [FLEET]:
            around = [(one, slot + n) for one in {workload, FLEET} for n in (-1, 0, 1)]
            for mark in (one for where in around for one in nearby.get(where, ())):
                if (gap := abs(mark.start - row.start)) <= _reach(row, mark, usual_kind):
                    rank = mark.title != row.title, mark.text != row.text, gap
                    yield rank, index, workload, mark.pk


def _reach(row: AnnotationRow, mark: Any, usual_kind: str) -> int:
    """How far apart in time the two may be, and still be one event."""
    kind = row.kind or usual_kind
    are_changes = kind in CHANGE_KINDS and mark.kind in CHANGE_KINDS
    if kind != mark.kind and not are_changes:
        return -1
    fewer, more = sorted((set(one.title.casefold().split()) for one in (row, mark)), key=len)
    if fewer and fewer == more:
        return NEAR_SECONDS
    if mark.automatic and are_changes:  # Its title is Lowtide's, so it cannot be compared.
        return NEAR_SECONDS if kind == mark.kind else CLOSE_SECONDS
    if fewer:
        return CLOSE_SECONDS if fewer < more else -1
    return CLOSE_SECONDS if kind == mark.kind and (are_changes or row.text == mark.text) else -1


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16] if value else ""
