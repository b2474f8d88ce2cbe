"""The workloads that a total is made of, and their state at its newest time (the edge)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce
from numpy.typing import NDArray

from lowtide.accounts.models import Organization
from lowtide.fleet.models import (
    LIVE_KINDS,
    STALE_SECONDS,
    Alias,
    Source,
    Workload,
)
from lowtide.ingest.intake import SLOWEST_ROUND
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.totals.blocks import COLUMNS, REQUESTED, UNSEEN, USED
from lowtide.totals.models import Latest
from lowtide.totals.overlap import processes_in_containers
from lowtide.types import JOB_KINDS, Floats, Ints, WorkloadKey
from lowtide.units import HOUR, MINUTE

GROUPINGS = {
    "team": "team",
    "namespace": "namespace",
    "cluster": "scope",
    "runtime": "summary__runtime",
}
LONGEST_WAIT = 3 * SLOWEST_ROUND  # How late a refresh may be when workers fall behind.
_NUMBERS = ("since", "until", "interval", "reserved", *COLUMNS[:UNSEEN])

Flags = NDArray[np.bool_]


class SummedWorkload(NamedTuple):
    pk: int
    scope: str
    namespace: str
    kind: str
    name: str
    container: str
    retired: bool
    group: str

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(*self[1:6])


@dataclass(frozen=True)
class SummedWorkloads:
    """Each array has a value for each of `workloads`, which are in order of id."""

    organization: Organization
    chosen: QuerySet[Workload]
    workloads: list[SummedWorkload]
    left_out: list[SummedWorkload]  # Their memory is counted in others.
    since: Ints
    until: Ints
    interval: Ints
    reserved: Ints
    last: Floats  # A row for each of COLUMNS but the last.

    @classmethod
    def of(
        cls, organization: Organization, chosen: QuerySet[Workload], by: str | None = None
    ) -> "SummedWorkloads":
        """Load the workloads of `chosen` that have totals."""
        described = [f"workload__{name}" for name in SummedWorkload._fields[1:-1]]
        group = Coalesce(f"workload__{GROUPINGS.get(by or '', 'team')}", Value(""))
        rows = Latest.of(organization).filter(workload__in=chosen.values("pk"))
        read = sorted(rows.values_list("workload", *described, group, *_NUMBERS))
        every = [SummedWorkload._make(row[:8]) for row in read]
        twice = _counted_twice(organization, every)
        kept = [row[8:] for row in read if row[0] not in twice]
        numbers = np.array(kept, float).reshape(-1, len(_NUMBERS)).T
        since, until, interval, reserved = numbers[:4].astype(np.int64)
        workloads = [one for one in every if one.pk not in twice]
        left_out = [one for one in every if one.pk in twice]
        return cls(
            organization, chosen, workloads, left_out, since, until, interval, reserved, numbers[4:]
        )

    @cached_property
    def positions(self) -> dict[int, int]:
        """Each workload's index in the arrays, by id."""
        return {one.pk: position for position, one in enumerate(self.workloads)}

    @cached_property
    def edge(self) -> int:
        """The end of the newest sample, ignoring a minority of workloads whose clocks are ahead."""
        past = self.until[self.until <= queue.now() + STALE_SECONDS]
        return int((past if 2 * len(past) >= len(self.until) else self.until).max())

    @cached_property
    def is_job(self) -> Flags:
        return np.array([one.kind in JOB_KINDS for one in self.workloads])

    @cached_property
    def counted_from(self) -> Ints:
        """When collection began, or a workload's own start if it arrived in the first few polls."""
        first, patience = self.since.min(), self.interval.clip(STALE_SECONDS, HOUR - 1)
        return np.where(~self.is_job & (self.since - first <= patience), self.since, first)

    @cached_property
    def is_running(self) -> Flags:
        """Whether each runs at the edge: its samples are current, or newer ones await a refresh."""
        behind, usual = self.edge - self.until, 1.5 * self.interval
        is_current = behind <= np.where(self.is_job, usual, np.maximum(usual, STALE_SECONDS))
        if (may_wait := ~is_current & (behind <= LONGEST_WAIT)).any():
            jobs = Job.of(self.organization).filter(kind=JobKind.DETECT)
            waiting = list(jobs.values_list("subject_id", flat=True))
            is_current |= may_wait & np.isin(list(self.positions), waiting)
        return np.asarray(is_current & (self.since < self.edge))

    @cached_property
    def is_unseen(self) -> Flags:
        """Whether each fell silent along with its whole source, and so may still be running."""
        silent = Source.of(self.organization).filter(
            kind__in=LIVE_KINDS,
            deleted=False,
            newest_sample__lt=self.edge - STALE_SECONDS,
        )
        if not (heard := dict(silent.values_list("pk", "newest_sample"))):
            return np.zeros(len(self.workloads), bool)
        aliases = Alias.of(self.organization).filter(source__in=heard, workload__retired=False)
        ends = {pk: heard[source] for pk, source in aliases.values_list("workload", "source")}
        source_end = np.array([ends.get(one.pk, 0) for one in self.workloads])
        with_source = np.abs(source_end - self.until) <= np.maximum(STALE_SECONDS, self.interval)
        return np.asarray(with_source & ~self.is_running & ~self.is_job)

    @cached_property
    def now(self) -> Floats:
        """Each workload's values at the edge, with a row for each of COLUMNS."""
        return self.held * (self.is_running | self.is_unseen)

    @cached_property
    def held(self) -> Floats:
        """The values assumed from `until` to `held_until`, with a row for each of COLUMNS."""
        held = np.vstack([self.last * ~self.is_unseen, self.last[USED] * self.is_unseen])
        held[REQUESTED] = self.last[REQUESTED]
        return held

    @cached_property
    def held_until(self) -> Ints:
        """The edge or, for a workload that has ended, when its next sample was due."""
        due = self.until + np.maximum(self.interval - MINUTE, 0)
        return np.where(self.is_running | self.is_unseen, self.edge, due)


def _counted_twice(organization: Organization, members: list[SummedWorkload]) -> set[int]:
    """Find the hosts whose containers count, and the processes whose host or container does."""
    machines = [one for one in members if one.kind in ("Host", "Process")]
    if not machines:
        return set()
    live = [one for one in members if not one.retired]
    has_containers = {one.scope for one in live if one.kind not in ("Host", "Process")}
    hosts = [one for one in live if one.kind == "Host" and one.scope not in has_containers]
    # The agent takes its host's name as the scope.
    has_host = {one.scope for one in hosts} | {one.name for one in hosts}
    processes = {one.pk: one.key for one in machines if one.kind == "Process"}
    containers = {one.pk: one.key for one in members if one.kind not in ("Host", "Process")}
    return processes_in_containers(organization, processes, containers) | {
        one.pk
        for one in machines
        if one.scope in (has_containers if one.kind == "Host" else has_host)
    }
