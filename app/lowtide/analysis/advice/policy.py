"""How much risk an organization takes for its savings."""

from enum import StrEnum
from typing import NamedTuple


class Margins(NamedTuple):
    base_share: float  # Of the peak, for every request and limit.
    rare_peak_share: float  # Of how far the peak stands above a usual day's.
    spike_mib: int  # The spikiest workloads get all of this: spikes do not scale with size.
    days: int  # Of history before any cut, and for a drop to count as lasting.


class Policy(StrEnum):
    CAUTIOUS = "cautious"
    BALANCED = "balanced"
    TIGHT = "tight"

    @property
    def margins(self) -> Margins:
        return _MARGINS[self]


class Rules(NamedTuple):
    """What an organization has chosen."""

    policy: Policy = Policy.BALANCED
    requests_only: bool = False  # No limit is lowered where a request can be cut instead.


# Balanced was chosen on the machines of benchmarks/advice.py; the others bracket it.
_MARGINS = {
    Policy.CAUTIOUS: Margins(0.3, 0.6, 1024, 14),
    Policy.BALANCED: Margins(0.15, 0.25, 512, 7),
    Policy.TIGHT: Margins(0.1, 0.15, 256, 7),
}
DEFAULT_RULES = Rules()
