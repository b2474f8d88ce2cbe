"""A collector whose faults and clock the test sets."""

import json

import msgspec
import numpy as np

from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.handlers import run_job
from lowtide.sources.base import CollectedBatch
from lowtide.store.reading import Window
from lowtide.types import History, Span, WorkloadKey
from lowtide.units import DAY, MINUTE
from tests.support.stored import MONDAY, series


def die_in(job):
    """Leaves its row as a worker does that is killed while running it."""
    with queue.claimed(job.pk) as mine:
        assert mine
    mine.save()


def in_parts(collector, start, end, count):
    """The batches of every part, each share having been through JSON as in the database."""
    shares = json.loads(msgspec.json.encode(collector.split(start, end, count)))
    assert len(shares) > 1
    for collector.share in shares:
        yield from collector.collect(start, end)


class Scripted:
    history_seconds, late_seconds, poll_seconds = 30 * DAY, 5 * MINUTE, MINUTE
    now, delay, names = MONDAY, 0, ("api", "cart")

    def __init__(self, source):
        self.source, self.windows, self.share = source, [], None
        self.fault = lambda start, end: None

    def split(self, start, end, count):
        return [[name] for name in self.names]

    def collect(self, start, end):
        self.windows.append((start, end))
        times = np.arange(start + -start % 60, min(end, self.now - self.delay) + 1, 60)
        spans = [Span("0", int(times[0]), int(times[-1]))] if len(times) else []
        for name in self.share or self.names:
            yield CollectedBatch(
                [History(WorkloadKey(name=name), [series("0", times, times)], spans)]
            )
            if error := self.fault(start, end):
                raise error

    def job(self):
        return Job.of(self.source.organization).get(kind=JobKind.COLLECT)

    def run_until(self, end):
        while (job := self.job()).due_at <= end:
            self.now = max(self.now, job.due_at)
            assert run_job(job.pk)
        self.source.refresh_from_db()

    def minutes(self, name):
        workload = Workload.of(self.source.organization).get(name=name)
        (stored,) = Window(workload).history().series
        assert (stored.times == stored.values).all()
        return stored.times.tolist()
