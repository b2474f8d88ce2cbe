"""What a comparison's page and its exports show alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from lowtide.analysis.verdicts.result import ComparisonResult, SideSummary
from lowtide.units import format_bytes

NOT_CHECKED = "not checked"
FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "mean_bytes": ("Mean", format_bytes),
    "p95_bytes": ("p95", format_bytes),
    "peak_bytes": ("Peak", format_bytes),
    "growth_bytes_per_day": ("Growth per day", lambda size: format_bytes(size, signed=True)),
    "at_cap_percent": ("Time at the cap", "{:g}%".format),
    "restarts_per_day": ("Restarts per day", "{:g}".format),
    "oom_kills_per_day": ("OOM kills per day", "{:g}".format),
    "kills_per_day": ("With evictions and failed probes", "{:g}".format),
    "cpu_cores": ("CPU", "{:.3g} cores".format),
    "requests_per_second": ("Throughput", "{:,.1f} requests/s".format),
    "latency_ms": ("Latency", "{:,.1f} ms".format),
    "replicas": ("Replicas", "{:g}".format),
    "limit_bytes": ("Limit", format_bytes),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportedComparison(ComparisonResult):
    """A comparison, with what only a server knows of it."""

    simulated: bool = False
    incidents: list[int | None] | None = None  # On each side; None where nothing records them.

    @property
    def by_hand_sentence(self) -> str | None:
        if not self.set_by_hand:
            return None
        windows = "windows were" if len(self.set_by_hand) > 1 else "window was"
        return f"The {' and '.join(self.set_by_hand)} {windows} set by hand."


_EXPORTED = TypeAdapter(list[ExportedComparison])


def load_exported(comparisons: Sequence[Mapping[str, Any]]) -> list[ExportedComparison]:
    return _EXPORTED.validate_python(comparisons)


def sides_of(results: Sequence[ComparisonResult]) -> list[SideSummary]:
    """For comparisons that share their first side."""
    return [results[0].before, *(one.after for one in results)]


def figure_rows(results: Sequence[ExportedComparison]) -> Iterator[tuple[str, list[str]]]:
    """A label, and a cell for each of `sides_of`. No ratios: they would rival the verdict's."""
    sides = sides_of(results)
    yield "Releases", [f"{side.releases:,}" for side in sides]
    yield "Processes seen", [f"{side.lives:,}" for side in sides]
    for name, (label, show) in FIGURES.items():
        values = (getattr(side.figures, name) for side in sides)
        yield label, [NOT_CHECKED if value is None else show(value) for value in values]
    if pairs := [one.incidents for one in results if one.incidents]:
        counts = [pairs[0][0], *(pair[1] for pair in pairs)]
        yield "Incidents", [NOT_CHECKED if count is None else f"{count:,}" for count in counts]
