"""Picks the jobs to run next. Urgent ones go first, and organizations take turns."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, zip_longest

from django.db import transaction
from django.db.models import QuerySet

from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind

BACKFILL_QUEUE = "backfill"
_ON_OTHER_QUEUES = (JobKind.GROUP, JobKind.PURGE, JobKind.UPKEEP, JobKind.PART)
QUEUES = [
    "dispatch",
    *(one for one in JobKind.values if one not in _ON_OTHER_QUEUES),
    BACKFILL_QUEUE,
]
RESEND_SECONDS = queue.LEASE_SECONDS  # An unclaimed job's message may have been lost.
# Per job kind, shared evenly by the organizations with work. The rest wait in the database.
MAX_IN_FLIGHT = 200
DETECTIONS_PER_TASK = 5  # Saves trips to the broker, and still frees the worker within a second.
_LANE = ("urgent", "kind", "queue")


def take_due() -> Iterator[tuple[str, str, list[int]]]:
    """(kind, queue, job ids) for each task to send."""
    due, lost_before = queue.runnable(), queue.now() - RESEND_SECONDS
    sent = due.filter(sent_at__gt=lost_before)
    in_flight = Counter(sent.values_list(*_LANE, "organization"))
    lanes: defaultdict[tuple[bool, str, str], list[int]] = defaultdict(list)
    for urgent, kind, name, organization_id in due.values_list(*_LANE, "organization").distinct():
        lanes[urgent, kind, name].append(organization_id)
    for lane, organizations in sorted(lanes.items(), reverse=True):
        _, kind, name = lane
        unsent = due.filter(sent_at__lte=lost_before, **dict(zip(_LANE, lane, strict=True)))
        share = max(MAX_IN_FLIGHT // len(organizations), DETECTIONS_PER_TASK)
        size = DETECTIONS_PER_TASK if kind == JobKind.DETECT else 1
        tasks = [
            _take(unsent.filter(organization=one), room, size)
            for one in organizations
            if (room := share - in_flight[*lane, one]) > 0
        ]
        for ids in filter(None, chain.from_iterable(zip_longest(*tasks))):
            yield kind, name, ids


def next_urgent(queues: Collection[str], after: Job | None) -> Job | None:
    """The next urgent job. Organizations take turns; alerts go first, then the oldest kill.

    A job that has failed waits for its own task, so that it takes no other job down with it.
    """
    urgent = queue.runnable().filter(urgent=True, failures=0, queue__in=queues)
    urgent = urgent.order_by("organization", "kind", "due_at")
    following = after and urgent.filter(organization__gt=after.organization_id).first()
    return following or urgent.first()


@transaction.atomic
def _take(unsent: QuerySet[Job], room: int, size: int) -> list[list[int]]:
    """Mark the oldest jobs as sent, and group them into tasks. A failed job runs alone."""
    # Waiting for a row that a poll has locked could deadlock, since that locks in another order.
    oldest = unsent.select_for_update(skip_locked=True).order_by("due_at", "pk")
    failures = dict(oldest.values_list("pk", "failures")[:room])
    Job.unscoped.filter(pk__in=failures).update(sent_at=queue.now())
    sound = [pk for pk in failures if not failures[pk]]
    together = [sound[first : first + size] for first in range(0, len(sound), size)]
    return together + [[pk] for pk in failures if failures[pk]]
