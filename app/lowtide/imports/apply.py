"""Carries out a planned import: all of it or none, without holding other writers up.

A large one takes several transactions. Until the last, its source counts as deleted and a job
stands ready to purge it, which is what undoes an import whose process dies.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet

from lowtide.fleet.models import Alias, Coverage, Source, SourceKind, Workload
from lowtide.imports.models import Import
from lowtide.imports.plan import ImportPlan
from lowtide.ingest.aliases import WorkloadCapError
from lowtide.ingest.intake import name_fault, receive
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.deletion import delete_source_and_samples
from lowtide.pipeline.handlers import purge_now
from lowtide.types import MEASURES, History, WorkloadKey
from lowtide.units import MINUTE, InputError

# A batch of either size takes under a second to store.
BATCH_WORKLOADS, BATCH_SAMPLES = 500, 2_000_000
PAUSE_SECONDS = 0.15  # SQLite keeps no queue: a waiting writer tries again every 0.1 s.
ABANDONED_SECONDS = 5 * MINUTE  # An import that stores no batch for this long is purged.


def store_import(plan: ImportPlan, author: str) -> tuple[Source, list[int]]:
    """Store the import, and return its source and workload ids. A job purges what it replaces."""
    _purge_abandoned(plan.organization.pk)
    source = Source(organization=plan.organization, kind=SourceKind.FILE, name=plan.name[:100])
    *earlier, last = _batches(plan.histories)
    if not earlier:
        with transaction.atomic():
            source.save()
            return source, _finish(plan, author, source, receive(source, last))
    _check(plan)
    with transaction.atomic():
        source.deleted = True
        source.save()
        due = {source.pk: queue.now() + ABANDONED_SECONDS}
        queue.request(plan.organization.pk, JobKind.PURGE, due, JobKind.DETECT)
    try:
        ids = [pk for batch in (*earlier, last) for pk in _store_batch(source, batch)]
        with transaction.atomic():
            _postpone_purge(source).delete()
            source.deleted = False
            source.save(update_fields=["deleted"])
            return source, _finish(plan, author, source, ids)
    except BaseException:
        with suppress(DatabaseError):  # As on a full disk. The job does it later.
            purge_now(source)
        raise


def _batches(histories: Sequence[History]) -> Iterator[list[History]]:
    batch: list[History] = []
    samples = 0
    for history in histories:
        if len(batch) >= BATCH_WORKLOADS or samples >= BATCH_SAMPLES:
            yield batch
            batch, samples = [], 0
        batch.append(history)
        samples += sum(len(one.times) for one in history.series)
    yield batch


def _check(plan: ImportPlan) -> None:
    """Raise now any error that a later batch would hit, to avoid storing and then purging."""
    if fault := next(filter(None, map(name_fault, plan.histories)), None):
        raise InputError(fault)
    new = [one.key for one in plan.histories if one.key not in plan.effects]
    stored = Workload.of(plan.organization).filter(retired=False).count()
    if len(new) > (room := max(settings.MAX_WORKLOADS - stored, 0)):
        raise WorkloadCapError(new, room)


def _store_batch(source: Source, batch: list[History]) -> list[int]:
    with transaction.atomic():
        _postpone_purge(source)
        ids = receive(source, batch)
    if connection.vendor == "sqlite":
        time.sleep(PAUSE_SECONDS)
    return ids


def _postpone_purge(source: Source) -> QuerySet[Job]:
    job = Job.of(source.organization_id).filter(kind=JobKind.PURGE, subject_id=source.pk)
    if not job.filter(lease=None, failures=0).update(due_at=queue.now() + ABANDONED_SECONDS):
        raise InputError("The import stalled for minutes, and was given up. Import it again.")
    return job


def _purge_abandoned(organization_id: int) -> None:
    """Purge imports whose process died, for installations that run no worker."""
    due = queue.runnable().filter(organization=organization_id, kind=JobKind.PURGE)
    unfinished = Source.of(organization_id).filter(kind=SourceKind.FILE, imported=None)
    for source in unfinished.filter(deleted=True, pk__in=due.values("subject_id")):
        purge_now(source)


def _finish(plan: ImportPlan, author: str, source: Source, ids: list[int]) -> list[int]:
    series = [one for history in plan.histories for one in history.series]
    Import.of(plan.organization).create(
        organization=plan.organization,
        source=source,
        files=plan.files,
        options=plan.options.model_dump(exclude_none=True),
        scope=plan.scope,
        author=author,
        samples=sum(len(one.times) for one in series if one.metric in MEASURES),
        start=plan.period[0],
        end=plan.period[1],
    )
    for replaced in plan.replaces:
        _copy_annotations(replaced, [one.key for one in plan.histories], ids)
        delete_source_and_samples(replaced)
    queue.request(plan.organization.pk, JobKind.DETECT, dict.fromkeys(ids, queue.now()))
    return ids


def _copy_annotations(replaced: Source, keys: Sequence[WorkloadKey], ids: Sequence[int]) -> None:
    """Keep people's annotations on a workload that the new import moves to another scope."""
    organization_id = replaced.organization_id
    moved = {key[1:]: pk for key, pk in zip(keys, ids, strict=True)}
    others = Alias.of(organization_id).exclude(source=replaced).values("workload")
    marked = Coverage.of(organization_id).filter(
        workload__aliases__source=replaced, annotation__automatic=False
    )
    copies = [
        Coverage(organization_id=organization_id, annotation_id=one.annotation_id, workload_id=pk)
        for one in marked.exclude(workload__in=others).select_related("workload")
        if (pk := moved.get(one.workload.key[1:]))
    ]
    Coverage.of(organization_id).bulk_create(copies, 500, ignore_conflicts=True)
