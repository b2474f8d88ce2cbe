"""How much it takes to make a finding. An organization or a workload can override each."""

from pydantic import BaseModel, ConfigDict, Field

from lowtide.units import MIB


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cap_percent: float = Field(
        default=90,
        ge=50,
        le=100,
        title="At cap from (% of limit)",
        description="Above this share of its limit, one burst can get a replica killed.",
    )
    cap_minutes: int = Field(
        default=60,
        ge=1,
        le=10_080,
        title="At cap for at least (minutes)",
        description="Shorter stays at the cap are usually start-up bursts.",
    )
    step_percent: float = Field(
        default=10,
        ge=2,
        le=500,
        title="Smallest step (%)",
        description="Releases that changed nothing often differ by several percent.",
    )
    step_hours: float = Field(
        default=6,
        ge=0.1,
        le=168,
        title="A step must hold for (hours)",
        description="A level that is given up sooner was a batch job or a burst.",
    )
    min_change_mib: int = Field(
        default=16,
        ge=1,
        le=65_536,
        title="Smallest change (MiB)",
        description="Steps, growth and outliers below this are ignored, whatever their percentage.",
    )
    leak_percent_per_day: float = Field(
        default=2,
        ge=0.1,
        le=1000,
        title="Slowest leak (% a day)",
        description="Slower growth is hard to tell from a change in traffic.",
    )
    outlier_percent: float = Field(
        default=40,
        ge=10,
        le=1000,
        title="Outlier from (% above its siblings)",
        description="Uneven load alone can part replicas by a quarter.",
    )
    relapse_percent: float = Field(
        default=50,
        ge=10,
        le=100,
        title="Relapse from (% of a drop given back)",
        description="Past half, most of what the fix saved is gone.",
    )
    crash_loop_restarts: int = Field(
        default=3,
        ge=2,
        le=100,
        title="Crash loop from (restarts in an hour)",
        description="Counted per replica. An OOM kill or an eviction is reported from the first.",
    )

    @property
    def min_change(self) -> int:
        return self.min_change_mib * MIB

    def smallest_step(self, level: float) -> float:
        return max(self.min_change, level * self.step_percent / 100)

    def is_step(self, before: float, after: float) -> bool:
        return abs(after - before) >= self.smallest_step(before)

    def is_at_cap(self, size: float, limit: float) -> bool:
        return bool(0 < limit * self.cap_percent / 100 <= size)


DEFAULTS = Thresholds()
