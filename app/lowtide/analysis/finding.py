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
