"""A workload's growth, as `lowtide gate` reads it from a file or from the API."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lowtide.analysis.detect import Detection
from lowtide.analysis.summary import summarize
from lowtide.types import History


@dataclass(frozen=True, slots=True)
class GrowthFigures:
    interval_bytes_per_day: list[int]
    seconds_to_limit: Annotated[int | None, Field(description="Null unless it clearly grows.")]
    watched_seconds: int
    steady: Annotated[bool, Field(description="It climbs, and does not slow like a warm-up.")]
    sentence: str
    sudden_rise: Annotated[bool, Field(description="The newest samples outrun the rate.")] = False


@dataclass(frozen=True, slots=True)
class WorkloadGrowth:
    """Of one replica of the newest release. The figures are null under an hour of data."""

    workload: str
    container: str | None
    simulated: bool
    level_bytes: Annotated[int | None, Field(description="Where the trend stands now.")]
    growth_bytes_per_day: int | None
    growth: GrowthFigures | None


def growth_of(history: History, detection: Detection, *, simulated: bool = False) -> WorkloadGrowth:
    summary, newest = summarize(history, detection, None), detection.growth.newest
    return WorkloadGrowth(
        summary["name"],
        summary["container"],
        simulated,
        round(newest.now.last) if newest else None,
        summary["growth_bytes_per_day"],
        summary["growth"] and GrowthFigures(**summary["growth"]),
    )
