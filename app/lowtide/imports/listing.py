"""An import as the API and `lowtide imports --json` give it."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from lowtide.imports.models import details_of
from lowtide.units import iso, to_time


@dataclass(slots=True)
class ImportItem:
    """What is null was not kept for the files that release 0.1.0 stored, which are one import."""

    id: int
    name: Annotated[str, Field(description="Of its files.")]
    imported_at: str
    workloads: int
    scope: str | None = None
    author: str | None = None
    samples: int | None = None
    start: str | None = None
    end: str | None = None


def import_item(source: Any) -> ImportItem:
    """`source` is a row of `imports_of`."""
    item = ImportItem(
        source.pk, source.name, iso(to_time(source.created_at)), source.workload_count
    )
    if details := details_of(source):
        item.scope, item.author, item.samples = details.scope, details.author, details.samples
        item.start, item.end = iso(details.start), iso(details.end)
    return item
