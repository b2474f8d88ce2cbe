"""What a detector returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from lowtide.types import EventKind, Metric


class FindingKind(StrEnum):
    KILLS = "kills"
    AT_CAP = "at_cap"
    STEP = "step"
    LEAK = "leak"
    OUTLIER = "outlier"
    RELAPSE = "relapse"
    RETENTION = "retention"
    SAWTOOTH = "sawtooth"

    @property
    def label(self) -> str:
        """The label for the kind as a whole, as shown in a filter."""
        return _KIND_LABELS.get(self) or self.replace("_", " ").capitalize()


class Cause(StrEnum):
    """What holds a leak (heap, threads, native) or a retention (heap, allocator, cache)."""

    HEAP = "heap"
    THREADS = "threads"
    NATIVE = "native"
    ALLOCATOR = "allocator"
    CACHE = "cache"


_KIND_LABELS: dict[str, str] = {
    FindingKind.KILLS: "OOMKilled, evicted or crashing",
    FindingKind.STEP: "Step up or down",
    FindingKind.RETENTION: "Holds memory",
}
_LABELS: dict[tuple[str, str | None], str] = {
    (FindingKind.LEAK, Cause.HEAP): "Heap leak",
    (FindingKind.LEAK, Cause.THREADS): "Thread leak",
    (FindingKind.LEAK, Cause.NATIVE): "Native leak",
    (FindingKind.RETENTION, Cause.ALLOCATOR): "Allocator holds freed memory",
    (FindingKind.RETENTION, Cause.HEAP): "Heap expanded",
    (FindingKind.RETENTION, Cause.CACHE): "Levels off",
    (FindingKind.RETENTION, None): "Climbs and stays",
}
# The gravest first. Crashes and restarts count only when they loop.
_KILLS = (
    EventKind.OOM_KILL,
    EventKind.HEAP_FULL,
    EventKind.EVICTION,
    EventKind.PROBE_KILL,
    EventKind.KILL,
)


def label_of(
    kind: str, cause: str | None, delta_bytes: int | None, evidence: Mapping[str, Any]
) -> str:
    if kind == FindingKind.STEP and delta_bytes:
        return "Step up" if delta_bytes > 0 else "Step down"
    if kind == FindingKind.KILLS:
        return next((one.label for one in _KILLS if evidence.get(one)), "CrashLoopBackOff")
    return _LABELS.get((kind, cause or None)) or FindingKind(kind).label


class Severity(StrEnum):
    URGENT = "urgent"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class DetectedFinding:
    kind: FindingKind
    start: int  # For a step, the moment of the step.
    end: int
    replica: str | None  # Only an outlier names one.
    delta_bytes: int | None  # For a step, its raw size, with its sign.
    measure: Metric
    severity: Severity
    ongoing: bool  # It still holds at the newest sample.
    sentence: str
    next_step: str
    # Plain numbers, and under "line" the [time, bytes] points that the chart draws.
    evidence: dict[str, Any] = field(default_factory=dict)
    cause: Cause | None = None  # Of a leak or a retention, where the runtime's metrics show it.

    @property
    def label(self) -> str:
        return label_of(self.kind, self.cause, self.delta_bytes, self.evidence)
