"""What a detector returns."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from lowtide.types import Metric


class FindingKind(StrEnum):
    KILLS = "kills"
    AT_CAP = "at_cap"
    STEP = "step"
    LEAK = "leak"
    OUTLIER = "outlier"
    RELAPSE = "relapse"
    RETENTION = "retention"
    SAWTOOTH = "sawtooth"


class Cause(StrEnum):
    """What holds the memory of a leak (the first three) or of a retention (heap, and the rest)."""

    HEAP = "heap"
    THREADS = "threads"
    NATIVE = "native"
    ALLOCATOR = "allocator"
    CACHE = "cache"


_LABELS: dict[tuple[str, str | None], str] = {
    (FindingKind.LEAK, Cause.HEAP): "Heap leak",
    (FindingKind.LEAK, Cause.THREADS): "Thread leak",
    (FindingKind.LEAK, Cause.NATIVE): "Native leak",
    (FindingKind.RETENTION, Cause.ALLOCATOR): "Allocator holds freed memory",
    (FindingKind.RETENTION, Cause.HEAP): "Heap expanded",
    (FindingKind.RETENTION, Cause.CACHE): "Levels off",
    (FindingKind.RETENTION, None): "Keeps what it takes",
}


def label_of(kind: str, cause: str | None) -> str:
    return _LABELS.get((kind, cause or None)) or kind.replace("_", " ").capitalize()


class Severity(StrEnum):
    URGENT = "urgent"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Finding:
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
