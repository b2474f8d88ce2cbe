"""Request jobs, and run them under a lease that expires if the worker dies."""

import threading
import time
import uuid
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Case, F, Q, QuerySet, When
from django.dispatch import Signal

from lowtide.jobs.models import Job, JobKind
from lowtide.units import MINUTE

LEASE_SECONDS: int = settings.LEASE_SECONDS  # A live worker keeps renewing.
FIRST_BACKOFF_SECONDS = LEASE_SECONDS // 2
MAX_BACKOFF_SECONDS = 15 * MINUTE

between_steps = Signal()

# The ORM cannot merge two rows on conflict. The row stays locked until the caller commits, so no
# worker starts on it before the caller's other writes are visible.
_REQUEST = """
    INSERT INTO jobs_job (
        organization_id, kind, queue, routine, urgent, urgent_since, subject_id, due_at,
        sent_at, leased_until, failures
    )
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, 0, 0, 0)
    ON CONFLICT (kind, subject_id, organization_id) DO UPDATE SET
        due_at = CASE WHEN {sooner} THEN excluded.due_at ELSE jobs_job.due_at END,
        queue = CASE WHEN {sooner} THEN excluded.queue ELSE jobs_job.queue END,
        routine = excluded.routine AND (jobs_job.routine OR jobs_job.due_at IS NULL),
        urgent = excluded.urgent OR jobs_job.urgent,
        urgent_since = COALESCE(jobs_job.urgent_since, excluded.urgent_since)
    WHERE {sooner} OR excluded.urgent > jobs_job.urgent OR excluded.routine < jobs_job.routine
""".format(
    sooner="(jobs_job.due_at IS NULL OR jobs_job.due_at > excluded.due_at"
    " AND (jobs_job.failures = 0 OR jobs_job.lease IS NOT NULL"
    # A kill ends a backoff, unless a worker has died while an earlier kill was waiting.
    f" OR excluded.urgent AND excluded.kind = '{JobKind.DETECT}'"
    " AND (jobs_job.leased_until = 0 OR NOT jobs_job.urgent)))"
)


def now() -> int:
    return int(time.time())


def request(
    organization_id: int,
    kind: JobKind,
    due: Mapping[int, int],
    queue: str | None = None,
    *,
    routine: Container[int] = (),
    urgent: Container[int] = (),
) -> None:
    """Have each subject's job run no later than its time in `due`, unless it is backing off.

    `routine` and `urgent` hold the subject ids that get those flags. Alerts are always urgent.
    An urgent refresh is for a new kill, and gets an attempt in spite of a backoff.
    """
    lane, rows = (organization_id, kind.value, queue or kind.value), []
    for pk in sorted(due):  # In one order, or two callers would deadlock.
        since = now() if pk in urgent or kind == JobKind.ALERT else None
        rows.append((*lane, pk in routine, since is not None, since, pk, due[pk]))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(_REQUEST, rows)


def retry_now(jobs: QuerySet[Job]) -> None:
    """End these jobs' backoff, because a user is waiting."""
    jobs.filter(failures__gt=0, due_at__gt=now()).update(due_at=now())


def runnable() -> QuerySet[Job]:
    return Job.unscoped.filter(due_at__lte=now(), lease=None)


def backoff_seconds(failures: int) -> int:
    return min(FIRST_BACKOFF_SECONDS << min(failures, 16), MAX_BACKOFF_SECONDS)


def yield_to_urgent() -> None:
    """A long job calls this outside any transaction, and its worker runs what is urgent."""
    between_steps.send(None)


def fail_abandoned(jobs: QuerySet[Job]) -> list[Job]:
    """Fail and return the jobs whose lease expired: each may have killed its worker."""
    lapsed = jobs.filter(lease__isnull=False, leased_until__lt=now())
    return [job for job in lapsed if _fail(lapsed, job, died=True)]


@contextmanager
def claimed(job_id: int) -> Iterator[Job | None]:
    """The job, or None if it is not due or another worker has it. A failure makes it due later."""
    lease = uuid.uuid4()
    claim = {"lease": lease, "leased_until": now() + LEASE_SECONDS, "due_at": None, "sent_at": 0}
    with transaction.atomic():
        # Read under the lock, since the next request overwrites `routine`.
        is_mine = runnable().filter(pk=job_id).update(**claim, urgent=False)
        mine = Job.unscoped.filter(pk=job_id, lease=lease)
        job = mine.get() if is_mine else None
    if not job:
        yield None
        return
    done = threading.Event()
    threading.Thread(target=_renew, args=(mine, done), daemon=True).start()
    try:
        yield job
    except BaseException:
        _fail(mine, job, died=False)
        raise
    finally:
        done.set()
    with transaction.atomic():
        since = Case(When(urgent=True, then=F("urgent_since")))
        # The update locks the row, so a request cannot slip in before the delete.
        if mine.update(lease=None, leased_until=0, failures=0, urgent_since=since):
            Job.unscoped.filter(pk=job_id, due_at=None).delete()


@contextmanager
def held(
    organization_id: int, kind: JobKind, subject_id: int, queue: str | None = None, *, again: bool
) -> Iterator[None]:
    """Claim a job, waiting for any worker that has it. With `again`, it is due on release."""
    jobs = Job.of(organization_id).filter(kind=kind, subject_id=subject_id)
    while True:
        request(organization_id, kind, {subject_id: now()}, queue)
        fail_abandoned(jobs)
        retry_now(jobs)
        with claimed(jobs.values_list("pk", flat=True).first() or 0) as job:
            if job:
                if again:
                    request(organization_id, kind, {subject_id: now()}, queue)
                yield
                return
        time.sleep(0.1)


def _fail(jobs: QuerySet[Job], job: Job, *, died: bool) -> bool:
    at = job.leased_until if died else now()
    missed_a_kill = Q(kind=JobKind.DETECT, urgent=True)  # It came during the run.
    if died:  # Only the first kill counts, or a crash loop would take down worker after worker.
        missed_a_kill &= Q(urgent_since__gt=at - LEASE_SECONDS)
    failed = jobs.filter(pk=job.pk, lease=job.lease).update(
        lease=None,
        leased_until=at if died else 0,
        due_at=Case(When(missed_a_kill, then=at), default=at + backoff_seconds(job.failures)),
        failures=job.failures + 1,
        routine=False,
        urgent=Q(urgent_since__isnull=False),
    )
    return bool(failed)


def _renew(job: QuerySet[Job], done: threading.Event) -> None:
    while not done.wait(LEASE_SECONDS / 4):
        with suppress(DatabaseError):  # There are two more tries before the lease lapses.
            job.update(leased_until=now() + LEASE_SECONDS)
        connection.close()
