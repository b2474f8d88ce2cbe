"""What, besides its use of memory, decides how small a workload can be."""

import math
from typing import NamedTuple

from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.platforms import PAIR_BYTES, PAIR_MILLICORES
from lowtide.analysis.advice.safety import fatal_limit
from lowtide.units import format_size

CPU_TARGET_SHARE = 0.8  # Bursts within a minute are throttled well before the average is full.
RAISE_FACTOR = 1.25  # Over a limit that was hit: the demand is unknown, so a step towards it.
AUTOSCALER_FACTOR = 1.15  # Past a 10% tolerance, new replicas still take time to start.


class Floor(NamedTuple):
    """A size below which no cut goes. It is never a reason for a raise."""

    size: float
    why: str


def request_floors(evidence: Evidence, peak: int, heap: int = 0) -> list[Floor]:
    """`heap` is the largest heap that is advised, if that is not today's."""
    floors = []
    if heap := heap or evidence.heap.largest:
        why = f"Its heap may grow to {format_size(heap)}."
        if evidence.heap.needed is None:
            why += " A week of its heap's metrics would show whether that can be lower."
        floors.append(Floor(evidence.heap.container_for(heap), why))
    if percent := evidence.history.profile.autoscaler_percent:
        why = (
            f"An autoscaler adds replicas at {percent}% of the request. "
            "With a smaller one, added replicas would eat the saving."
        )
        floors.append(Floor(peak * 100 / percent, why))
    return floors


def limit_floors(evidence: Evidence, peak: int, heap: int = 0) -> list[Floor]:
    floors = request_floors(evidence, peak, heap)
    if fatal := fatal_limit(evidence):
        why = (
            f"It was killed at a limit of {format_size(fatal)}, so it needs more than samples show."
        )
        floors.append(Floor(fatal * RAISE_FACTOR, why))
    if target := evidence.history.profile.autoscaler_bytes:
        why = f"An autoscaler adds replicas at {format_size(target)}, so the limit stays above."
        floors.append(Floor(target * AUTOSCALER_FACTOR, why))
    if evidence.catalog.is_paired and (busy := evidence.busy_millicores):
        why = (
            f"CPU blocks a smaller size: it uses {busy / 1000:.2g} vCPU when busy, "
            "and Container Apps gives 0.25 vCPU with each 0.5 GiB."
        )
        floors.append(Floor(math.ceil(busy / CPU_TARGET_SHARE / PAIR_MILLICORES) * PAIR_BYTES, why))
    return floors


def fit(
    evidence: Evidence, need: float, floors: list[Floor], previous: int | None = None
) -> tuple[int, tuple[str, ...]]:
    """The smallest size on offer that clears the floors, and why any floor raised it."""
    round_up = evidence.catalog.round_up
    holding = [floor for floor in floors if floor.size > round_up(need)]
    size = round_up(max([need, *(floor.size for floor in floors)]), previous)
    return size, tuple(floor.why for floor in holding)
