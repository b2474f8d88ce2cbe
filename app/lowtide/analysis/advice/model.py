"""Advice, as it is stored and served."""

from dataclasses import dataclass
from enum import StrEnum

from lowtide.analysis.advice.policy import Policy
from lowtide.types import Metric, Platform


class Action(StrEnum):
    CUT = "cut"
    KEEP = "keep"
    RAISE = "raise"
    FIX_FIRST = "fix_first"
    WAIT = "wait"


class Saving(StrEnum):
    BILL = "bill"  # Money off the next invoice.
    CAPACITY = "capacity"  # Room on nodes, which pays only when nodes go.


class Setting(StrEnum):
    REQUEST = "request"
    LIMIT = "limit"
    CPU = "cpu"
    HEAP = "heap"  # The largest heap, which `Advice.heap_flags` set.


@dataclass(frozen=True, slots=True)
class SettingChange:
    """In bytes, or for CPU in millicores."""

    setting: Setting
    before: int | None
    after: int


@dataclass(frozen=True, slots=True)
class HeapFlag:
    """One edit to a runtime's settings: a flag among others, or the whole value of a variable."""

    variable: str | None  # That holds it today, or "command line". None where that is unknown.
    before: str | None  # Such as "-Xmx6g", or for GOMEMLIMIT "4GiB". None if it was not seen.
    after: str
    is_whole_value: bool = False


@dataclass(frozen=True, slots=True)
class AllocatorGap:
    """Memory that malloc holds and the program does not use: what another allocator could free."""

    replica_bytes: int
    total_bytes: int  # Across replicas.
    measured: bool  # By the allocator's own statistics, and not estimated from the shape of RSS.
    sentence: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """Sizes are for one replica, and times are ISO 8601.

    What is unknown or not advised is None, and a current size of 0 means that none is set.
    """

    action: Action
    summary: str  # One sentence that says what to do.
    # The changes that the summary names. A patch touches only these.
    changes: tuple[SettingChange, ...] = ()
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    policy: Policy = Policy.BALANCED
    platform: Platform | None = None
    saving: Saving = Saving.CAPACITY

    current_limit_bytes: int | None = None
    current_request_bytes: int | None = None
    current_cpu_millicores: int | None = None
    recommended_limit_bytes: int | None = None
    recommended_request_bytes: int | None = None
    recommended_cpu_millicores: int | None = None  # Only where it is paired with memory.
    current_heap_bytes: int | None = None  # The largest heap.
    recommended_heap_bytes: int | None = None
    heap_flags: tuple[HeapFlag, ...] = ()  # Apply these together with `changes`, or apply neither.
    allocator_gap: AllocatorGap | None = None

    # Three amounts across replicas, which are never to be added together.
    reclaimable_bytes: int | None = None
    possible_after_fix_bytes: int | None = None  # An estimate.
    reclaimed_bytes: int | None = None  # By a past cut that has held.
    average_replicas: float = 0  # Over the last week, each by the hours that it ran.

    cut_at: str | None = None  # The latest past cut, whether or not it has held.
    cut_from_bytes: int | None = None
    follow_up: str | None = None  # In words, how that cut has fared.
    oom_kill_after_cut_at: str | None = None

    # What the advice rests on.
    measure: Metric | None = None
    based_on_start: str | None = None
    based_on_end: str | None = None
    fixed_at: str | None = None  # Its last lasting drop. Peaks and kills before it do not count.
    peak_bytes: int | None = None
    oldest_age_seconds: int | None = None
    coverage_percent: float = 0

    @property
    def reserved_bytes(self) -> int:
        """Today's request or, where there is none, the limit; 0 if neither is known."""
        return self.current_request_bytes or self.current_limit_bytes or 0

    @property
    def advised_reserved_bytes(self) -> int:
        return self.recommended_request_bytes or self.recommended_limit_bytes or 0
