"""What else changed, and could explain a result or spoil it."""

from collections.abc import Iterator

from lowtide.analysis.effect import LOAD_CHANGE
from lowtide.analysis.verdicts.result import Caveat, ComparisonResult, WarningKind
from lowtide.units import format_bytes, format_percent

NOTABLE_PERCENT = 10  # A rise in CPU or latency, or a share of the time at the cap.


def percent_change(before: float | None, after: float | None) -> float | None:
    return round(100 * (after / before - 1), 1) + 0.0 if before and after is not None else None


def caveats(result: ComparisonResult, *, memory_fell: bool, other_hours: bool) -> Iterator[Caveat]:
    before, after = result.before.figures, result.after.figures
    doubt = " The sides cover different hours of the day, which may be why." if other_hours else ""
    costs = (
        (WarningKind.CPU_ROSE, "CPU", percent_change(before.cpu_cores, after.cpu_cores)),
        (WarningKind.LATENCY_ROSE, "latency", percent_change(before.latency_ms, after.latency_ms)),
    )
    for kind, name, rise in costs:
        if memory_fell and rise is not None and rise >= NOTABLE_PERCENT:
            yield Caveat(
                kind, f"Memory fell, but {name} rose {format_percent(rise, signed=False)}.{doubt}"
            )

    traffic = percent_change(before.requests_per_second, after.requests_per_second)
    if traffic is not None and abs(traffic) >= 100 * LOAD_CHANGE:
        yield Caveat(
            WarningKind.TRAFFIC_CHANGED,
            f"Traffic changed too ({format_percent(traffic)}).",
        )
    replicas = percent_change(before.replicas, after.replicas) or 0
    if abs(replicas) >= 100 * LOAD_CHANGE and result.per_replica_percent is None:
        yield Caveat(
            WarningKind.REPLICAS_CHANGED,
            f"The replica count went from {before.replicas:g} to {after.replicas:g}, "
            "so each may carry a different load.",
        )
    if before.limit_bytes != after.limit_bytes and before.mean_bytes and after.mean_bytes:
        old, new = (
            format_bytes(s.limit_bytes) if s.limit_bytes else "none" for s in (before, after)
        )
        yield Caveat(
            WarningKind.LIMIT_CHANGED,
            f"The limit went from {old} to {new}. Some runtimes size their heap by it.",
        )
    if (before.at_cap_percent or 0) >= NOTABLE_PERCENT or before.oom_kills_per_day:
        yield Caveat(
            WarningKind.HELD_BY_CAP,
            "The old side was held down by its cap. It would have used more, so a saving is "
            "understated and a rise overstated.",
        )
