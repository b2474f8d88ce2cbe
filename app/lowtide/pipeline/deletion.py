"""Deletes a workload, or a source's samples, and all that was concluded from them."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from lowtide.accounts.deletion import WORKLOADS_AT_ONCE
from lowtide.alerts.lifecycle import release_alerts
from lowtide.changes.models import Comparison
from lowtide.changes.rollouts import request_grouping
from lowtide.findings.models import Finding
from lowtide.fleet.models import (
    Alias,
    Annotation,
    Coverage,
    Source,
    SourceKind,
    Workload,
)
from lowtide.incidents.models import ExplainedKill
from lowtide.ingest.automatic import unfounded_annotations
from lowtide.ingest.collectors import delete_source
from lowtide.ingest.parts import drop_parts
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.models import Prediction, StoredAdvice
from lowtide.reclaim.trend import remove_from_tallies
from lowtide.snapshots.models import Snapshot
from lowtide.store.deletion import delete_samples
from lowtide.store.reading import Window
from lowtide.totals.updates import delete_totals
from lowtide.units import DAY, parse_time, plural

NAMES_SAID = 10


@dataclass(frozen=True, slots=True)
class Loss:
    """What a deletion would take, for a person to confirm."""

    organization_id: int
    workloads: QuerySet[Workload]
    shared: int = 0  # Workloads that stay, with other sources' samples.

    @property
    def sentence(self) -> str:
        gone, said = self.workloads, []
        if count := gone.count():
            names = [str(one) for one in gone.order_by("name", "pk")[:NAMES_SAID]]
            listed = ", ".join(names + ["…"] * (count > NAMES_SAID))
            marked = _only_on(self.organization_id, gone).filter(automatic=False, deleted=False)
            snapshots = Snapshot.of(self.organization_id).filter(workload__in=gone)
            counts = {"annotation": marked.count(), "snapshot": snapshots.count()}
            parts = [plural(number, noun) for noun, number in counts.items() if number]
            said.append(
                f"This deletes {plural(count, 'workload')} for good ({listed}), with"
                f" {', '.join([*parts, 'findings'])} and verdicts."
            )
        if self.shared:
            said.append(f"Its samples leave {plural(self.shared, 'shared workload')} for good.")
        return " ".join(said) or "It has no samples."


def loss_of(source: Source) -> Loss:
    fed = Workload.of(source.organization_id).filter(pk__in=source.aliases.values("workload"))
    others = Alias.of(source.organization_id).filter(workload=OuterRef("pk")).exclude(source=source)
    return Loss(
        source.organization_id, fed.exclude(Exists(others)), fed.filter(Exists(others)).count()
    )


def delete_workloads(organization_id: int, ids: Collection[int]) -> None:
    """Delete workloads, a few to a transaction, so that no writer waits for long."""
    ordered = sorted(ids)
    for first in range(0, len(ordered), WORKLOADS_AT_ONCE):
        some = ordered[first : first + WORKLOADS_AT_ONCE]
        delete_some(organization_id, some, Workload.of(organization_id))
        queue.yield_to_urgent()
    imports = Source.of(organization_id).filter(kind=SourceKind.FILE, deleted=False)
    imports.filter(aliases=None).update(deleted=True)
    remove_from_tallies(organization_id, set(ids))
    request_grouping(organization_id)


@transaction.atomic
def delete_some(organization_id: int, ids: list[int], among: QuerySet[Workload]) -> None:
    """Lock the workloads in `ids`, then delete those that are still in `among`."""
    rows = Workload.of(organization_id).filter(pk__in=ids)
    list(rows.select_for_update().values_list("pk"))
    some = rows.filter(pk__in=list(among.filter(pk__in=ids).values_list("pk", flat=True)))
    release_alerts(organization_id, some)
    _only_on(organization_id, some).delete()
    some.delete()


def request_purge(source: Source) -> None:
    """Queue the deletion of a source's samples, so that it survives this process."""
    queue.request(source.organization_id, JobKind.PURGE, {source.pk: queue.now()}, JobKind.DETECT)


@transaction.atomic
def delete_source_and_samples(source: Source) -> None:
    delete_source(source)
    request_purge(source)


def purge(source: Source) -> None:
    """Delete a source's samples, and the workloads that only it fed. Its polls wait meanwhile."""
    organization_id = source.organization_id
    with queue.held(organization_id, JobKind.COLLECT, source.pk, again=source.polled):
        drop_parts(source)
        emptied = list(loss_of(source).workloads.values_list("pk", flat=True))
        delete_workloads(organization_id, emptied)
        for workload in Workload.of(organization_id).filter(aliases__source=source).distinct():
            _take_out(workload, source)
        Source.of(organization_id).filter(pk=source.pk).update(newest_sample=None)


@transaction.atomic
def _take_out(workload: Workload, source: Source) -> None:
    organization_id = workload.organization_id
    days = delete_samples(workload, source.pk)
    aliases = Alias.of(organization_id).filter(workload=workload)
    aliases.filter(source=source).delete()
    aliases.update(digest="")  # So the others describe it again, at their next poll.
    own = Workload.of(organization_id).filter(pk=workload.pk)
    own.filter(preferred_source=source).update(preferred_source=None)
    _forget_results(workload, days)
    queue.request(organization_id, JobKind.DETECT, {workload.pk: queue.now()})


def _forget_results(workload: Workload, days: set[int]) -> None:
    """Drop the results based on deleted days.

    A refresh would keep them, as if the days had expired.
    """

    def is_touched(start: int, end: int) -> bool:
        return any(start // DAY <= day <= end // DAY for day in days)

    organization_id, own = workload.organization_id, {"workload": workload}
    findings = Finding.of(organization_id).filter(**own)
    touched = [pk for pk, *span in findings.values_list("pk", "start", "end") if is_touched(*span)]
    findings.filter(pk__in=touched).update(open=False, withdrawn=True)
    for annotation in unfounded_annotations(workload, Window(workload).history(())):
        if is_touched(annotation.start, annotation.end or annotation.start):
            annotation.delete()
    comparisons = Comparison.of(organization_id).filter(**own)
    for pk, basis in comparisons.values_list("pk", "basis"):
        if is_touched(basis["start"], basis["end"]):
            comparisons.filter(pk=pk).update(basis=basis | {"samples": 0, "samples_in_reach": -1})
            Prediction.of(organization_id).filter(comparison=pk).delete()
    kills = ExplainedKill.of(organization_id).filter(**own)
    for at in set(kills.values_list("at", flat=True)):
        if at // DAY in days:
            kills.filter(at=at).delete()
    for row in StoredAdvice.of(organization_id).filter(**own):
        for name in ("cut_at", "fixed_at"):  # These outlive their samples.
            # A cut is dated by the new size, which may come a day after the old one's last sample.
            if (at := row.document.get(name)) and is_touched(parse_time(at) - DAY, parse_time(at)):
                row.document[name] = None
        row.backtest = row.samples_end = None
        row.save(update_fields=["document", "backtest", "samples_end"])
    delete_totals(workload)


def _only_on(organization_id: int, workloads: QuerySet[Workload]) -> QuerySet[Annotation]:
    """The annotations that cover nothing else."""
    covering = Coverage.of(organization_id).filter(workload__in=workloads).values("annotation")
    elsewhere = (
        Coverage.of(organization_id)
        .filter(annotation=OuterRef("pk"))
        .exclude(workload__in=workloads)
    )
    return Annotation.of(organization_id).filter(
        ~Exists(elsewhere), pk__in=covering, fleet_wide=False
    )
