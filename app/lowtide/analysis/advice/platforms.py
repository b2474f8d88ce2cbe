"""The sizes that people write, and that each platform sells."""

import math
from dataclasses import dataclass

from lowtide.types import KUBERNETES_KINDS, History, Platform
from lowtide.units import GIB, MIB

SMALLEST_SIZE = 32 * MIB  # Below this, an exec probe or a debugging shell can cause a kill.
MOST_ROUNDING = 1.08  # From 25% above a peak to 35% above it.
# Container Apps on Consumption come in multiples of this pair.
PAIR_BYTES, PAIR_MILLICORES = GIB // 2, 250
LARGEST_CONSUMPTION, LARGEST_CONSUMPTION_ONLY = 8 * GIB, 4 * GIB
DYNO_SIZES = tuple(int(gib * GIB) for gib in (0.5, 1, 2.5, 14, 30, 62, 126))


@dataclass(frozen=True, slots=True)
class Catalog:
    """The sizes on offer to one workload."""

    has_requests: bool  # Otherwise it has one size, which is both reserved and enforced.
    step: int = MIB
    listed: tuple[int, ...] = ()  # If there are any, only these are sold.
    is_paired: bool = False  # With CPU.

    def round_up(self, size: float, previous: int | None = None) -> int:
        """Round up to a round size at most 8% larger.

        Keep `previous` if it is within that range.
        """
        if self.listed:
            return next((one for one in self.listed if one >= size), self.listed[-1])
        size = max(size, SMALLEST_SIZE)
        if previous and size <= previous <= size * MOST_ROUNDING and previous % self.step == 0:
            return previous
        step = 1 << int(size).bit_length()
        while step > self.step and math.ceil(size / step) * step > size * MOST_ROUNDING:
            step //= 2
        return math.ceil(size / max(step, self.step)) * max(step, self.step)


def catalog_for(history: History, limit: int) -> Catalog:
    """A Container App whose plan is unknown gets sizes that every plan allows."""
    kind, profile = history.key.kind, history.profile
    if profile.platform is Platform.DEDICATED:
        return Catalog(has_requests=False, step=GIB // 4)
    if profile.platform is Platform.CONSUMPTION or kind == "ContainerApp":
        has_profiles = profile.consumption_only is False or limit > LARGEST_CONSUMPTION_ONLY
        largest = LARGEST_CONSUMPTION if has_profiles else LARGEST_CONSUMPTION_ONLY
        if profile.platform is None and limit > largest:
            return Catalog(has_requests=False, step=PAIR_BYTES)
        sizes = tuple(range(PAIR_BYTES, largest + 1, PAIR_BYTES))
        return Catalog(has_requests=False, listed=sizes, is_paired=True)
    if kind == "Dyno":
        return Catalog(has_requests=False, listed=DYNO_SIZES)
    if kind == "Host":
        return Catalog(has_requests=False, step=GIB)
    is_kubernetes = profile.platform is Platform.KUBERNETES or kind in KUBERNETES_KINDS
    return Catalog(is_kubernetes or any(span.request_bytes for span in history.spans))
