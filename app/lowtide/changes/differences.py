"""Stores what each of a workload's changes altered, so that grouping needs no releases."""

from collections.abc import Iterator

from lowtide.analysis.rollouts.differences import COMMAND, IMAGE, UNSET, ReleaseDifference, setup_of
from lowtide.changes.models import Comparison, Difference, Setup
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.fleet.models import Workload
from lowtide.ingest.automatic import Deploy
from lowtide.sources.container_spec import NOT_READ, digest
from lowtide.sources.sidecars import INJECTORS
from lowtide.types import ContainerRole, History

OTHER_SETTINGS = "*"  # A Setup's key for the value of any variable that it does not list, if known.


def is_sidecar(container: str, role: str | None) -> bool:
    return role != ContainerRole.ORDINARY if role else container in INJECTORS


def store_differences(workload: Workload, history: History, known: list[Deploy]) -> None:
    """Store what each change altered. Call it after judging, with the workload's lock held."""
    organization_id = workload.organization_id
    if newest := history.newest_release:
        values = setup_of(newest) | dict(newest.settings or {})
        values |= {} if newest.settings is None else {OTHER_SETTINGS: UNSET}
        own = Setup.of(organization_id).filter(workload=workload)
        if (setup := own.first()) is None:
            own.create(organization_id=organization_id, workload=workload, values=values)
        elif setup.values != values:
            own.update(values=values)
    deploys = dict(_keyed(workload, known))
    by_key = {f"{workload.pk}:{one.key}": one for one in deploys}
    comparisons = Comparison.of(organization_id).filter(workload=workload)
    wanted: set[tuple[int, str, str, str, str]] = set()
    for pk, at, key, automatic in comparisons.values_list(
        "pk", "at", "annotation__key", "annotation__automatic"
    ):
        # A pipeline's own mark of a deploy is the same change as the automatic one.
        near = (one for one in deploys if abs(one.new.at - at) <= NEAR_SECONDS)
        if deploy := by_key.get(key) if automatic else next(near, None):
            wanted.update((pk, key, *difference) for key, difference in deploys[deploy].items())
    rows = Difference.of(organization_id).filter(comparison__workload=workload)
    fields = ("comparison_id", "key", "subject", "old", "new")
    stored = {row[1:]: row[0] for row in rows.values_list("pk", *fields)}
    if outdated := [pk for row, pk in stored.items() if row not in wanted]:
        # The releases of older changes may have expired.
        oldest = min((one.at for one in history.releases), default=0)
        rows.filter(pk__in=outdated, comparison__at__gt=oldest).delete()
    rows.bulk_create(
        Difference(organization_id=organization_id, **dict(zip(fields, row, strict=True)))
        for row in sorted(wanted - stored.keys())
    )


def _keyed(
    workload: Workload, deploys: list[Deploy]
) -> Iterator[tuple[Deploy, dict[str, ReleaseDifference]]]:
    sidecar = workload.container * is_sidecar(workload.container, workload.profile.get("role"))
    undoable: dict[str, str] = {}
    for deploy in deploys:
        keyed = {}
        for one in deploy.differences:
            if one.subject == COMMAND or one.new == NOT_READ or not one.is_real:
                continue
            # A rollback is no part of the rollout that first brought that version.
            is_rollback = undoable.pop(one.subject, None) == one.new
            if not is_rollback:
                undoable[one.subject] = one.old
            owner = sidecar if one.subject != IMAGE else ""
            keyed[digest(f"{owner} {one.target} {is_rollback}")] = one
        yield deploy, keyed
