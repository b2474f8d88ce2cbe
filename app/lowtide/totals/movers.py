"""What grew and what shrank between two intervals, and why."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowtide.totals.blocks import REPLICAS, UNSEEN, USED
from lowtide.totals.members import SummedWorkload, SummedWorkloads
from lowtide.totals.queries import Grid, sums_by_group
from lowtide.types import Floats


class Parts(NamedTuple):
    """A change in bytes, split by cause. The parts add up to the whole."""

    replicas: float  # From more or fewer replicas.
    size: float  # From larger or smaller replicas.
    new: float
    gone: float

    @property
    def total(self) -> float:
        return sum(self)


class Mover(NamedTuple):
    workload: SummedWorkload
    parts: Parts
    replicas: tuple[float, float]  # Before and after.
    replica_bytes: tuple[float, float]


@dataclass(frozen=True)
class Movement:
    before: float
    after: float
    parts: Parts
    grew: list[Mover]
    shrank: list[Mover]
    unseen: int  # Workloads left out of all of these, for an outage at either end.


def movement(members: SummedWorkloads, step: int, first: int, last: int, most: int) -> Movement:
    """From the interval that starts at `first` to the later one that starts at `last`."""
    grid, each = Grid(step, np.array([first, last])), np.arange(len(members.workloads))
    sums = sums_by_group(members, each, grid, [USED, REPLICAS, UNSEEN])
    used, replicas, unseen = sums.swapaxes(1, 2)
    is_unseen = unseen.any(axis=0)
    used, replicas = used * ~is_unseen, replicas * ~is_unseen
    sizes = np.divide(used, replicas, out=np.zeros_like(used), where=replicas > 0)
    change = used[1] - used[0]
    is_new = members.since >= first + step
    is_gone = (used[1] == 0) & (members.until <= last) & ~members.is_job
    # Weight each factor by the other's midpoint, so that the two parts leave no remainder.
    size = np.where(replicas.all(axis=0), (sizes[1] - sizes[0]) * replicas.mean(axis=0), 0)
    count = (change - size) * ~(is_new | is_gone)
    parts: Floats = np.array([count, size, change * is_new, change * (is_gone & ~is_new)])

    def largest(changes: Floats) -> list[Mover]:
        return [
            Mover(
                members.workloads[index],
                Parts(*parts[:, index].tolist()),
                tuple(replicas[:, index].tolist()),
                tuple(sizes[:, index].tolist()),
            )
            for index in np.argsort(-changes, kind="stable")[:most].tolist()
            if changes[index] > used[:, index].max() / 10_000  # Less may be rounding.
        ]

    before, after = used.sum(axis=1).tolist()
    whole = Parts(*parts.sum(axis=1).tolist())
    return Movement(before, after, whole, largest(change), largest(-change), int(is_unseen.sum()))
