"""What each kind of job does, and running jobs in this process."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from django.core.exceptions import ObjectDoesNotExist
from django.db import DatabaseError
from django.db.models import Q

from lowtide.accounts.models import Organization, Owned
from lowtide.alerts.models import Channel
from lowtide.alerts.sending import send_alerts
from lowtide.fleet.models import ScanPart, Source, Workload
from lowtide.ingest.polling import collect_due, collect_part, note_lost_part, note_lost_read
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.deletion import purge
from lowtide.pipeline.grouping import group_rollouts
from lowtide.pipeline.hindsight import add_hindsight
from lowtide.pipeline.refresh import refresh
from lowtide.pipeline.upkeep import upkeep
from lowtide.reports.models import Report, Subscription
from lowtide.reports.sending import deliver
from lowtide.reports.subscriptions import report_if_due

logger = logging.getLogger(__name__)

QUICK_PURGE_WORKLOADS = 50
Row = TypeVar("Row", bound=Owned)
# For each kind, the model of its subject and the function that takes one.
HANDLERS: dict[str, tuple[type[Owned], Callable[[Any], None]]] = {
    JobKind.COLLECT: (Source, collect_due),
    JobKind.PART: (ScanPart, collect_part),
    JobKind.PURGE: (Source, purge),
    JobKind.REPORT: (Subscription, report_if_due),
    JobKind.DELIVER: (Report, deliver),
    JobKind.ALERT: (Channel, send_alerts),
    JobKind.HINDSIGHT: (Source, add_hindsight),
}


def run_job(job_id: int) -> bool:
    """Run a job. Returns False if it is not due, or if another process has claimed it."""
    with queue.claimed(job_id) as job:
        if job:
            _handle(job)
        return job is not None


def _handle(job: Job) -> None:
    if job.kind == JobKind.GROUP:
        group_rollouts(job.organization_id)
    elif job.kind == JobKind.UPKEEP:
        upkeep(job.organization)
    elif job.kind == JobKind.DETECT:
        if workload := _subject(job, Workload):
            refresh(workload, routine=job.routine)
    else:
        model, handler = HANDLERS[job.kind]
        if subject := _subject(job, model):
            handler(subject)


def _subject(job: Job, model: type[Row]) -> Row | None:
    return model.of(job.organization_id).filter(pk=job.subject_id).first()


def describe(job_id: int) -> str:
    """For the log: "detect job of workload 'api' (7) in organization acme"."""
    with suppress(DatabaseError, ObjectDoesNotExist):  # Either may be why the job failed.
        job = Job.unscoped.select_related("organization").get(pk=job_id)
        model = Workload if job.kind == JobKind.DETECT else HANDLERS.get(job.kind, [None])[0]
        subject: Owned | None = _subject(job, model) if model else None
        subject = subject.source if isinstance(subject, ScanPart) else subject
        whose = ""
        if subject:
            name = f" {subject.name!r}" if hasattr(subject, "name") else ""
            whose = f" of {subject._meta.verbose_name}{name} ({subject.pk})"
        return f"{job.kind} job{whose} in organization {job.organization.slug}"
    return f"job {job_id}"


def recover_jobs() -> None:
    """Back off from the jobs whose workers died, and say so on their sources."""
    for job in queue.fail_abandoned(Job.unscoped.all()):
        logger.error("A worker died in the %s", describe(job.pk))
        if job.kind == JobKind.COLLECT and (source := _subject(job, Source)):
            note_lost_read(source)
        # The first time, it is just tried again.
        elif job.kind == JobKind.PART and job.failures and (part := _subject(job, ScanPart)):
            note_lost_part(part)


def detect_now(organization: Organization, workload_ids: Collection[int]) -> Iterator[int]:
    """Detect here and now, sharing the work with any workers. Yields each id once it is done."""
    asked_at = queue.now()
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(workload_ids, asked_at))
    waiting = set(workload_ids)
    unfinished = Q(due_at__lte=asked_at) | Q(lease__isnull=False) | Q(failures__gt=0)
    jobs = Job.of(organization).filter(unfinished, kind=JobKind.DETECT)
    while waiting:
        queue.fail_abandoned(jobs)
        failing = set(jobs.filter(failures__gt=0).values_list("subject_id", flat=True))
        queue.retry_now(jobs.filter(subject_id__in=failing & waiting))
        pending = dict(jobs.values_list("subject_id", "pk"))
        # Last first, since workers start from the first.
        for workload_id in sorted(waiting, reverse=True):
            if workload_id not in pending or run_job(pending[workload_id]):
                waiting.remove(workload_id)
                yield workload_id
        if waiting:
            time.sleep(0.1)
    group_now(organization)


def group_now(organization: Organization) -> None:
    """Group rollouts here, after any run in progress, which may have missed the newest verdicts."""
    with queue.held(organization.pk, JobKind.GROUP, organization.pk, JobKind.DETECT, again=False):
        group_rollouts(organization.pk)


def purge_now(source: Source) -> None:
    with queue.held(source.organization_id, JobKind.PURGE, source.pk, JobKind.DETECT, again=False):
        purge(source)


def purge_if_quick(source: Source) -> bool:
    """Run a queued purge in this request if it is small.

    A polled source's might wait for a poll.
    """
    if is_quick := not source.polled and source.aliases.count() <= QUICK_PURGE_WORKLOADS:
        purge_now(source)
    return is_quick
