"""What a comparison returns. `dataclasses.asdict` turns it into the JSON that is stored and served.

Sizes are per replica unless the name says otherwise. None means not checked.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import msgspec

from lowtide.analysis.effect import Method
from lowtide.types import Metric


class Verdict(StrEnum):
    IMPROVED = "improved"
    REGRESSED = "regressed"
    NO_CHANGE = "no_change"
    TOO_EARLY = "too_early"
    RELAPSED = "relapsed"

    def label(self, *, final: bool) -> str:
        """A final `too_early` is shown as "Undecided", since no more data will come."""
        is_undecided = final and self is Verdict.TOO_EARLY
        return "Undecided" if is_undecided else self.value.replace("_", " ").capitalize()


class Wait(StrEnum):
    """Why a verdict is too early."""

    SAMPLES = "samples"
    WARM_UP = "warm_up"
    TREND = "trend"  # The change at the oldest ages checked differs from the mean change.
    OLDER_AGES = "older_ages"  # The old side did its growing at ages not yet checked.
    SHARED_AGE = "shared_age"
    LOAD = "load"  # A change in load could explain the difference, or hide one.
    ROLLOUT = "rollout"  # The change is marked beside a rollout that may have moved memory.
    PRECISION = "precision"
    CONTROL = "control"  # Only an outlier was changed, and a restart alone might have moved it.


class WarningKind(StrEnum):
    CPU_ROSE = "cpu_rose"
    LATENCY_ROSE = "latency_rose"
    TRAFFIC_CHANGED = "traffic_changed"
    REPLICAS_CHANGED = "replicas_changed"
    LIMIT_CHANGED = "limit_changed"
    HELD_BY_CAP = "held_by_cap"
    PARTIAL_ROLLOUT = "partial_rollout"
    ROLLED_BACK = "rolled_back"
    ACTIVATION_UNVERIFIED = "activation_unverified"


@dataclass(frozen=True, slots=True)
class Caveat:
    kind: WarningKind
    sentence: str


@dataclass(frozen=True, slots=True)
class Figures:
    """One side's raw figures, not adjusted for age."""

    mean_bytes: int | None = None
    p95_bytes: int | None = None
    peak_bytes: int | None = None
    growth_bytes_per_day: int | None = None
    at_cap_percent: float | None = None  # Of the time.
    restarts_per_day: float | None = None  # This and the kills are for the whole workload.
    oom_kills_per_day: float | None = None
    kills_per_day: float | None = None  # OOM kills, probe kills and evictions.
    cpu_cores: float | None = None
    requests_per_second: float | None = None
    latency_ms: float | None = None
    replicas: float | None = None  # Running at once, on average.
    limit_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Overlay:
    """Memory by age, as measured. The lists run in step, with None where there is no sample."""

    age_seconds: list[int]
    mean_bytes: list[int | None]
    low_bytes: list[int | None]  # The band runs from the smallest life to the largest.
    high_bytes: list[int | None]


@dataclass(frozen=True, slots=True)
class SideSummary:
    name: str  # "Before", "After", or the name of a variant.
    start: str | None
    end: str | None
    releases: int
    lives: int
    oldest_age_seconds: int | None
    figures: Figures
    overlay: Overlay


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparisonResult:
    workload: str
    container: str | None = None
    verdict: Verdict
    before_bytes: int | None = None
    after_bytes: int | None = None
    change_percent: float | None = None
    interval_percent: list[float] | None = None
    raw_change_percent: float | None = None  # What the chart shows.
    # Set where the replica count moved the other way. `change_percent` is then of the total.
    per_replica_percent: float | None = None
    # Over the oldest quarter of the ages checked, where that differs from the change overall.
    latest_change_percent: float | None = None
    step_percent: float | None = None  # What the step finding at this change says, if any.
    live_change_percent: float | None = None  # Of live data, where that explains the change.
    what_moved: str | None = None  # The part of `sentence` that says so.
    sentence: str
    waiting_for: Wait | None = None
    still_needed: str | None = None
    at: str | None  # None for variants.
    measure: Metric | None
    method: Method | None = None
    load: Metric | None = None  # What load was measured by.
    ages_checked_seconds: list[int] | None = None
    worth_bytes: int | None = None  # Saved across replicas; below zero for a regression.
    cpu_change_percent: float | None = None
    relapsed_at: str | None = None
    nearby_rollout_at: str | None = None  # Where nothing restarted at `at` itself.
    set_by_hand: list[str] = field(default_factory=list)  # "before", "after" or both.
    final: bool  # More data cannot change it.
    warnings: list[Caveat]
    before: SideSummary
    after: SideSummary

    @property
    def label(self) -> str:
        return self.verdict.label(final=self.final)


def load_comparison(stored: Mapping[str, Any]) -> ComparisonResult:
    """The reverse of `dataclasses.asdict`."""
    return msgspec.convert(stored, ComparisonResult, strict=False)
