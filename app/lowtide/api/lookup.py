"""Finding the workloads that a request names."""

from collections.abc import Iterable

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from lowtide.accounts.models import Organization
from lowtide.api.fields import Name, WorkloadName
from lowtide.api.replies import ApiError
from lowtide.changes.workload_names import MAX_CHOICES, WorkloadNames
from lowtide.fleet.labels import as_stored
from lowtide.fleet.models import Workload


class AmbiguousError(ApiError):
    def __init__(self, text: str, ids: set[int], names: WorkloadNames, fix: str = "Name") -> None:
        choices = ", ".join(f"{names.path(pk)} (id {pk})" for pk in sorted(ids)[:MAX_CHOICES])
        message = f"{text[:100]!r} fits {len(ids)} workloads. {fix} one of: {choices}."
        super().__init__(422, message, "ambiguous_workload")


def find_workloads(
    organization: Organization, references: Iterable[int | str], *, whole_apps: bool = False
) -> list[Workload]:
    """In the order given. Digits are an id if there is such an id, and otherwise a name.

    With `whole_apps`, an app that has no container of its own name stands for all that it has.
    """
    texts = [str(reference) for reference in references]
    numbers = {text: int(text) for text in texts if text.isdecimal() and len(text) < 19}
    found = Workload.of(organization).in_bulk(numbers.values())
    ids = {text: [pk] for text, pk in numbers.items() if pk in found}
    if named := [text for text in texts if text not in ids]:
        names = WorkloadNames(organization)
        ids |= {text: _meant(names, text, whole_apps) for text in named}
        found = Workload.of(organization).in_bulk([pk for own in ids.values() for pk in own])
    return [found[pk] for text in texts for pk in ids[text]]


def find_workload(organization: Organization, reference: int | str) -> Workload:
    return find_workloads(organization, [reference])[0]


def _meant(names: WorkloadNames, text: str, whole_apps: bool) -> list[int]:
    found = names.candidates(text)
    if not found:
        raise ApiError(404, f"There is no workload {text[:100]!r}.", "unknown_workload")
    if len(found) > 1 and not (whole_apps and names.are_one_app(found)):
        raise AmbiguousError(text, found, names)
    return sorted(found)


class Selection(BaseModel):
    """The filters that every list takes. `-` chooses the workloads that have no such label."""

    workload: WorkloadName | None = Field(
        default=None, description="Only this one: an id or a name."
    )
    team: Name | None = None
    environment: Name | None = None
    scope: Name | None = Field(default=None, description="A cluster, resource group or host.")
    namespace: Name | None = None

    @property
    def narrows(self) -> bool:
        return any(getattr(self, name) for name in Selection.model_fields)

    @property
    def labels(self) -> dict[str, str]:
        """The filters as database values, where "no label" is ""."""
        return as_stored(self.model_dump(include={"team", "environment", "scope", "namespace"}))

    def workloads(self, organization: Organization) -> QuerySet[Workload]:
        chosen = Workload.of(organization).filter(**self.labels)
        if self.workload:
            return chosen.filter(pk=find_workload(organization, self.workload).pk)
        return chosen
