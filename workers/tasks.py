"""Tasks take ids and are safe to repeat, to lose and to run twice at once."""

import gc
import logging
import time

from celery import signals
from django.conf import settings
from django.core.management import call_command
from django.db import close_old_connections

from lowtide.accounts.models import Organization
from lowtide.jobs import queue
from lowtide.jobs.dispatch import QUEUES, next_urgent, take_due
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.handlers import describe, recover_jobs, run_job
from lowtide.pipeline.upkeep import request_upkeep
from lowtide.workers.app import app

logger = logging.getLogger(__name__)

URGENT_SECONDS = 5  # The most spent on urgent jobs at once, so that polls still run.
LARGE_JOB_SECONDS = 0.5  # Of CPU.


@signals.task_prerun.connect  # type: ignore[untyped-decorator]
def check_connection(**_: object) -> None:
    """As before a web request: a connection that is old or broken is replaced."""
    close_old_connections()


def dispatch() -> None:
    recover_jobs()
    for kind, queue_name, job_ids in take_due():
        app.send_task(f"lowtide.{kind}", [job_ids], queue=queue_name)


def run_jobs(job_ids: list[int]) -> None:
    """Urgent jobs are taken straight from the database, so they pass all that was already sent."""
    last: Job | None = None

    def run_urgent(**_: object) -> None:
        nonlocal last
        queues, deadline = settings.WORKER_QUEUES or QUEUES, time.monotonic() + URGENT_SECONDS
        while time.monotonic() < deadline and (job := next_urgent(queues, after=last)):
            last = job
            if not _run(job.pk):
                break  # All may fail alike, as when the disk is full.

    queue.between_steps.connect(run_urgent)
    try:
        for job_id in job_ids:
            run_urgent()
            _run(job_id)
    finally:
        queue.between_steps.disconnect(run_urgent)


def _run(job_id: int) -> bool:
    """Run a job, and return whether it succeeded."""
    began = time.process_time()
    try:
        run_job(job_id)
    except Exception:  # The job is due again later, and the others need not wait for it.
        close_old_connections()
        logger.exception("The %s failed", describe(job_id))
        return False
    finally:
        # Python's collector counts objects, not bytes, so it would keep large arrays too long.
        if time.process_time() - began > LARGE_JOB_SECONDS:
            gc.collect()
    return True


def upkeep_all() -> None:
    for organization_id in Organization.objects.values_list("pk", flat=True):
        request_upkeep(organization_id)
    call_command("clearsessions")


app.task(dispatch, name="lowtide.dispatch")
app.task(upkeep_all, name="lowtide.upkeep")
for job_kind in JobKind:
    app.task(run_jobs, name=f"lowtide.{job_kind}")
