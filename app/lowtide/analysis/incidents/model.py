"""What is known of one kill, and what kind it was."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from lowtide.types import Event, Metric


class KillCause(StrEnum):
    SLOW_CLIMB = "slow_climb"
    SPIKE = "spike"
    FAST_RISE = "fast_rise"  # A spike that a scrape caught.
    AT_CAP = "at_cap"
    START_UP = "start_up"
    FULL_HEAP = "full_heap"
    NODE_PRESSURE = "node_pressure"
    PROBE = "probe"
    CRASH = "crash"
    UNKNOWN = "unknown"

    @property
    def label(self) -> str:
        return {
            "spike": "Spike between scrapes",
            "fast_rise": "Spike, seen rising",
            "start_up": "Killed at start-up",
            "probe": "Failed probe",
            "unknown": "Cannot tell",
        }.get(self) or self.replace("_", " ").capitalize()


class MemoryReading(NamedTuple):
    at: int
    bytes: int


class Sibling(NamedTuple):
    replica: str
    reading: MemoryReading  # The last reading before the kill.
    limit_bytes: int | None
    node: str | None


@dataclass(frozen=True, slots=True)
class Facts:
    """What is known about the process that ended. Unknown values are None."""

    event: Event
    node: str | None = None
    started_at: int | None = None
    limit_bytes: int | None = None
    request_bytes: int | None = None
    release: str | None = None
    measure: Metric | None = None
    readings: tuple[MemoryReading, ...] = ()  # The last few, oldest first.
    samples: int = 0  # The number of readings that were available.
    siblings: tuple[Sibling, ...] = ()  # The largest few.
    sibling_count: int = 0
    previous_at: int | None = None  # When the replica's last container ended.

    @property
    def last(self) -> MemoryReading | None:
        return self.readings[-1] if self.readings else None

    @property
    def age(self) -> int | None:
        return None if self.started_at is None else self.event.at - self.started_at


@dataclass(frozen=True, slots=True)
class Explanation:
    cause: KillCause
    evidence: str
    next_step: str
    is_certain: bool = True
    since: int | None = None  # When the climb, or the stay at the cap, began.

    @property
    def label(self) -> str:
        return self.cause.label + ("" if self.is_certain else " (probably)")


class Neighbour(NamedTuple):
    """Another container's kill on the same node."""

    workload_id: int
    event: Event
    may_be_its_node: bool  # False until that kill has been explained.
