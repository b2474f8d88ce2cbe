"""What a diagnosis is made of. `dataclasses.asdict(Diagnosis)` is plain JSON, and is stored."""

from dataclasses import dataclass, field
from enum import StrEnum

REGION_LABELS = {
    "main_heap": "Main heap",
    "glibc_arenas": "glibc arenas",
    "v8_pages": "V8 pages",
    "go_heap": "Go heap",
    "stacks": "Stacks",
    "other_anonymous": "Other anonymous",
    "files": "Files",
    "shared": "Shared",
    "reclaimable_slab": "Reclaimable slab",  # Only a cgroup has these two.
    "kernel": "Kernel",
    "unlisted": "Not itemised",  # In the total, but the file does not say where.
}
Regions = dict[str, int]  # Resident bytes, by the keys of REGION_LABELS.


class CauseKind(StrEnum):
    PRELOAD_FAILED = "preload_failed"
    GLIBC_ARENAS = "glibc_arenas"
    ALLOCATOR_RETENTION = "allocator_retention"
    LIVE_GROWTH = "live_growth"
    V8_HEAP = "v8_heap"
    SPARE_HEAP = "spare_heap"
    NATIVE_MEMORY = "native_memory"
    UNSHARED_WORKERS = "unshared_workers"
    THREAD_STACKS = "thread_stacks"
    PAGE_CACHE = "page_cache"
    SHARED_MEMORY = "shared_memory"
    RECLAIMABLE_SLAB = "reclaimable_slab"
    KERNEL_MEMORY = "kernel_memory"
    SWAPPED = "swapped"
    OOM_KILLED = "oom_killed"


@dataclass(slots=True)
class AllocatorStatistics:
    held_bytes: int  # Taken from the kernel and not given back.
    in_use_bytes: int  # Handed to the program and not freed.
    arena_held_bytes: int = 0  # The same two, for glibc's arenas other than the main one.
    arena_in_use_bytes: int = 0
    wrapped: bool = False  # A 32-bit counter overflowed, so these are the least sizes that fit.


@dataclass(slots=True, kw_only=True)
class HeapUsage:
    """The heap of a JVM or a Go program, as the runtime reports it."""

    used_bytes: int | None = None  # Live objects and garbage.
    committed_bytes: int | None = None  # Taken from the kernel and not given back.
    idle_bytes: int | None = None  # The part of that which Go could give back at once.


@dataclass(slots=True)
class NodeRecord:
    rss_bytes: int
    heap_total_bytes: int
    heap_used_bytes: int
    external_bytes: int | None

    @property
    def resident_heap_bytes(self) -> int:
        """0 where not even the objects fit in RSS, since some of them are then swapped out."""
        sizes = (self.heap_total_bytes, self.heap_used_bytes)
        return next((size for size in sizes if size <= self.rss_bytes), 0)


@dataclass(slots=True, kw_only=True)
class Memory:
    """Facts about a process or a cgroup. None is unknown."""

    pid: int | None = None
    program: str | None = None
    runtime: str | None = None
    allocator: str | None = None  # The one that is really loaded.
    requested_preload: str | None = None  # What LD_PRELOAD asked for.
    rss_bytes: int | None = None
    peak_rss_bytes: int | None = None
    pss_bytes: int | None = None
    anonymous_bytes: int | None = None
    private_dirty_bytes: int | None = None
    shared_dirty_bytes: int | None = None
    swap_bytes: int | None = None
    limit_bytes: int | None = None
    arenas: int | None = None  # Leaves out the main one.
    arena_heaps: int | None = None  # The heaps seen, even in a listing that is cut short.
    v8_pages: int | None = None
    threads: int | None = None
    cut_short: bool | None = None
    lacks: str | None = None  # Such as "its top", where the totals are sums of what is left.
    regions: Regions = field(default_factory=dict)
    statistics: AllocatorStatistics | None = None
    heap: HeapUsage | None = None
    committed_bytes: int | None = None  # All that the JVM or Go accounts for, with its heap.
    committed_parts: dict[str, int] = field(default_factory=dict)  # The largest beside the heap.
    restarts: int | None = None
    exit_reason: str | None = None  # Of a container's last run, as Kubernetes names it.
    exit_code: int | None = None
    node_records: list[NodeRecord] = field(default_factory=list)
    # A few randomised addresses, in hex. A fork keeps them and a new program does not.
    layout: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Snapshot(Memory):
    """What one file, or one part of a capture, says."""

    format: str
    file: str = ""


@dataclass(slots=True, kw_only=True)
class Process(Memory):
    """The snapshots of one process (or one cgroup) at one time, put together."""

    name: str
    is_cgroup: bool
    files: list[str]

    @property
    def arenas_text(self) -> str:
        """A listing that is cut short shows only some of the heaps."""
        if self.arenas is None:
            return f"{self.arena_heaps}+ heaps" if self.arena_heaps else "–"
        return str(self.arenas)

    @property
    def caveat(self) -> str:
        """A note to show beside the totals when they are only lower bounds."""
        if self.lacks:
            return f"at least: the listing lacks {self.lacks}"
        wrapped = self.statistics and self.statistics.wrapped
        return "at least: a 32-bit counter wrapped" if wrapped else ""

    @property
    def in_use_bytes(self) -> int | None:
        if self.statistics:
            return self.statistics.in_use_bytes
        return self.heap.used_bytes if self.heap else None

    @property
    def is_static(self) -> bool:
        """Whether the process maps no C library, so that no preload or malloc setting applies."""
        return self.allocator is None and self.cut_short is False


@dataclass(frozen=True, slots=True)
class Cause:
    kind: CauseKind
    confidence: str  # "likely", or "possible" where the files allow another explanation.
    summary: str
    evidence: list[str]
    processes: list[str]
    size_bytes: int | None  # How much memory it concerns; not a promised saving.


@dataclass(frozen=True, slots=True)
class Unknown:
    cannot_tell: str
    capture_next: str


@dataclass(frozen=True, slots=True)
class SizeDifference:
    label: str
    first_bytes: int
    second_bytes: int


@dataclass(frozen=True, slots=True)
class SideBySide:
    first: str
    second: str
    rows: list[SizeDifference]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    summary: str
    runtime: str | None  # Of the largest process.
    allocator: str | None
    snapshots: list[Snapshot]  # In the order of the files.
    processes: list[Process]
    causes: list[Cause]  # The best supported first.
    unknowns: list[Unknown]
    side_by_side: SideBySide | None
