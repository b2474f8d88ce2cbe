"""Finds the workloads that a source's keys stand for, and makes those that are new."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import F, QuerySet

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
    measure: str | None  # These two are from the last analysis. See analysis.baseline.
    cap: int | None


def resolve(source: Source, histories: Sequence[History]) -> dict[WorkloadKey, Known]:
    aliases = Alias.of(source.organization_id).filter(source=source)
    by_key = {history.key: history for history in histories}
    columns = ("pk", "workload", "digest", "workload__first_seen", "workload__last_seen")
    analyzed = ("workload__summary__measure", "workload__summary__baseline__cap")
    rows = _namesakes(aliases, by_key, *columns, "workload__profile", *analyzed)
    known = {key: Known(*values) for key, values in rows}
    if new := {key: history for key, history in by_key.items() if key not in known}:
        _make_aliases(source, new)
        known |= resolve(source, list(new.values()))
    return known


def known_workloads(
    organization_id: int, new: dict[WorkloadKey, History], source: Source | None = None
) -> dict[WorkloadKey, int]:
    """The workload id of each key that is already stored. `source` is None for a file."""
    workloads = Workload.of(organization_id)
    ids = _ids_by_key(organization_id, new)
    # Two sources may name a cluster differently. A shared replica shows that it is the same.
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
        if new[key].profile.subscription:  # Scheduled Azure jobs repeat their replicas' names.
            continue
        if key.namespace and (alike := lookalikes.get((key.namespace, *key[3:]))):
            twins = (one for one in others.filter(pk__in=alike) if shares_a_replica(one, new[key]))
            if twin := next(twins, None):
                known[key] = twin.pk
    return known


def separate_subscriptions(source: Source, histories: list[History]) -> list[History]:
    """Keep Azure apps of one group and name apart. A stored workload stays with its subscription,
    and an app from another gets that subscription as its namespace."""
    if source.kind != SourceKind.AZURE:
        return histories
    stored: defaultdict[WorkloadKey, dict[str, str | None]] = defaultdict(dict)
    rows = Workload.of(source.organization_id).filter(name__in={x.key.name for x in histories})
    for *fields, profile in rows.values_list(*WorkloadKey._fields, "profile"):
        key = WorkloadKey(*fields)
        stored[key._replace(namespace="")][key.namespace] = profile.get("subscription")
    return [
        replace(one, key=one.key._replace(namespace=_azure_namespace(one, namesakes)))
        if (namesakes := stored.get(one.key._replace(namespace="")))
        else one
        for one in histories
    ]


def _azure_namespace(history: History, stored: dict[str, str | None]) -> str:
    """`stored` gives each namesake's subscription by namespace. 0.1.0 recorded none."""
    given, subscription = history.key.namespace, history.profile.subscription
    if not subscription:
        return given
    if given in stored:
        return given if stored[given] in (None, subscription) else subscription
    # The collector's key changes when a namesake comes or goes, but the workload must not.
    if given == subscription:
        return min((name for name in stored if stored[name] == subscription), default=given)
    return subscription if not given and subscription in stored else given


def _make_aliases(source: Source, new: dict[WorkloadKey, History]) -> None:
    organization_id = source.organization_id
    workloads = Workload.of(organization_id)
    _save_aliases(source, known := known_workloads(organization_id, new, source))
    if not (unmatched := sorted(new.keys() - known.keys())):
        return
    clusters = _cluster_names(source)
    stored_as = {key: key._replace(scope=clusters.get(key.scope, key.scope)) for key in unmatched}
    ids = _ids_by_key(organization_id, stored_as.values()) if clusters else {}
    missing = [key for key in unmatched if stored_as[key] not in ids]
    room = max(settings.MAX_WORKLOADS - workloads.filter(retired=False).count(), 0)
    if len(missing) > room:
        raise WorkloadCapError(missing, room)
    workloads.bulk_create(
        [
            Workload(
                organization_id=organization_id,
                simulated=source.kind == SourceKind.DEMO,
                **key._asdict(),
            )
            for key in sorted(map(stored_as.__getitem__, missing))
        ],
        500,
        ignore_conflicts=True,  # A concurrent push may create it too. An upsert could deadlock.
    )
    ids = _ids_by_key(organization_id, stored_as.values())
    _save_aliases(source, {key: ids[stored_as[key]] for key in unmatched})


def _cluster_names(source: Source) -> dict[str, str]:
    """The stored name of each cluster that the source names differently, as shared pods showed.

    This places workloads with no pod in common, such as a CronJob between runs.
    """
    if source.kind not in (SourceKind.KUBERNETES, SourceKind.PROMETHEUS):
        return {}
    # Only randomly named pods are proof: db-0 may start at the same moment in two clusters.
    aliases = Alias.of(source.organization_id).filter(source=source, kind="Deployment")
    renamed = aliases.exclude(scope=F("workload__scope"))
    pairs = list(renamed.values_list("scope", "workload__scope").distinct())
    counts = Counter(own for own, _ in pairs)
    return {own: stored for own, stored in pairs if counts[own] == 1}


def _save_aliases(source: Source, ids: dict[WorkloadKey, int]) -> None:
    organization_id = source.organization_id
    aliases = [
        Alias(organization_id=organization_id, source=source, workload_id=pk, **key._asdict())
        for key, pk in sorted(ids.items())
    ]
    Alias.of(organization_id).bulk_create(aliases, 500, ignore_conflicts=True)


def _ids_by_key(organization_id: int, keys: Collection[WorkloadKey]) -> dict[WorkloadKey, int]:
    return {key: pk for key, (pk,) in _namesakes(Workload.of(organization_id), keys, "pk")}


def _namesakes(
    rows: QuerySet[Keyed], keys: Collection[WorkloadKey], *columns: str
) -> Iterator[tuple[WorkloadKey, tuple[Any, ...]]]:
    """The rows with any key's name and namespace, and maybe more. Avoids reading the fleet."""
    places = sorted({(key.name, key.namespace) for key in keys})
    for first in range(0, len(places), KEYS_AT_ONCE):
        names, namespaces = map(set, zip(*places[first : first + KEYS_AT_ONCE], strict=True))
        found = rows.filter(name__in=names, namespace__in=namespaces)
        for row in found.values_list(*WorkloadKey._fields, *columns):
            yield WorkloadKey(*row[:5]), row[5:]
