"""Finds the workloads that a source's keys stand for, and makes those that are new."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from lowtide.fleet.models import Alias, Keyed, Source, SourceKind, Workload
from lowtide.store.replicas import shares_a_replica
from lowtide.types import History, WorkloadKey
from lowtide.units import InputError

KEYS_AT_ONCE = 1000


class WorkloadCapError(InputError):
    """There is room for only `room` of the workloads in `new`."""

    def __init__(self, new: list[WorkloadKey], room: int) -> None:
        super().__init__(
            f"New workloads such as {new[room].title!r} are refused: an organization can hold"
            f" {settings.MAX_WORKLOADS:,} that have not retired. Narrow the source with include"
            " rules, or have the operator raise LOWTIDE_MAX_WORKLOADS."
        )
        self.new, self.room = new, room


class Known(NamedTuple):
    alias_id: int
    workload_id: int
    digest: str
    first_seen: int | None
    last_seen: int | None
    profile: dict[str, Any]


def resolve(source: Source, histories: Sequence[History]) -> dict[WorkloadKey, Known]:
    aliases = Alias.of(source.organization_id).filter(source=source)
    by_key = {history.key: history for history in histories}
    columns = ("pk", "workload", "digest", "workload__first_seen", "workload__last_seen")
    rows = _namesakes(aliases, by_key, *columns, "workload__profile")
    known = {key: Known(*values) for key, values in rows}
    if new := {key: history for key, history in by_key.items() if key not in known}:
        _make_aliases(source, new)
        known |= resolve(source, list(new.values()))
    return known


def known_workloads(
    organization_id: int, new: dict[WorkloadKey, History], source: Source | None = None
) -> dict[WorkloadKey, int]:
    """The ids of those that are stored already. With no source, they come from a file."""
    workloads = Workload.of(organization_id)
    ids = _ids_by_key(organization_id, new)
    # Two sources may name a cluster differently. A process that both see shows that it is one.
    lookalikes: dict[tuple[str, ...], list[int]] = {}
    for key, pk in ids.items():
        lookalikes.setdefault((key.namespace, key.name, key.container), []).append(pk)
    if source and source.kind != SourceKind.FILE:
        others = workloads.exclude(aliases__source=source)
    else:  # Files' replicas may well be called api-0 in two places.
        live = Alias.of(organization_id).exclude(source__kind=SourceKind.FILE)
        others = workloads.filter(pk__in=live.values("workload"))
    known = {key: ids[key] for key in new.keys() & ids.keys()}
    for key in sorted(new.keys() - ids.keys()):
        if key.namespace and (alike := lookalikes.get((key.namespace, *key[3:]))):
            twins = (one for one in others.filter(pk__in=alike) if shares_a_replica(one, new[key]))
            if twin := next(twins, None):
                known[key] = twin.pk
    return known


def _make_aliases(source: Source, new: dict[WorkloadKey, History]) -> None:
    organization_id = source.organization_id
    workloads = Workload.of(organization_id)
    ids = known_workloads(organization_id, new, source)
    unmatched = sorted(new.keys() - ids.keys())
    if unmatched:
        room = max(settings.MAX_WORKLOADS - workloads.filter(retired=False).count(), 0)
        if len(unmatched) > room:
            raise WorkloadCapError(unmatched, room)
    workloads.bulk_create(
        [
            Workload(
                organization_id=organization_id,
                simulated=source.kind == SourceKind.DEMO,
                **key._asdict(),
            )
            for key in unmatched
        ],
        500,
        ignore_conflicts=True,  # Another push may be making it. An update would lock out of order.
    )
    if unmatched:
        ids |= _ids_by_key(organization_id, unmatched)
    aliases = [
        Alias(organization_id=organization_id, source=source, workload_id=ids[key], **key._asdict())
        for key in sorted(new)
    ]
    Alias.of(organization_id).bulk_create(aliases, 500, ignore_conflicts=True)


def _ids_by_key(organization_id: int, keys: Collection[WorkloadKey]) -> dict[WorkloadKey, int]:
    return {key: pk for key, (pk,) in _namesakes(Workload.of(organization_id), keys, "pk")}


def _namesakes(
    rows: QuerySet[Keyed], keys: Collection[WorkloadKey], *columns: str
) -> Iterator[tuple[WorkloadKey, tuple[Any, ...]]]:
    """At least the rows with the name and namespace of a key, without reading the whole fleet."""
    places = sorted({(key.name, key.namespace) for key in keys})
    for first in range(0, len(places), KEYS_AT_ONCE):
        names, namespaces = map(set, zip(*places[first : first + KEYS_AT_ONCE], strict=True))
        found = rows.filter(name__in=names, namespace__in=namespaces)
        for row in found.values_list(*WorkloadKey._fields, *columns):
            yield WorkloadKey(*row[:5]), row[5:]
