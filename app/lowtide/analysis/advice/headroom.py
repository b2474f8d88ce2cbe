"""How far above its peak a workload's request and limit should be."""

from typing import NamedTuple

import numpy as np

from lowtide.analysis.advice.policy import Margins
from lowtide.analysis.advice.usage import Usage
from lowtide.units import MIB, format_bytes

LEAST_LIMIT_SHARE = 0.25  # Over the peak, under any policy: it outlasts an ordinary regression.
BUSY_PERCENTILE = 90  # A daily pattern or a garbage collector is near its peak this often.
# The share of the peak above the busy level. The spike margin goes from none to full between these.
STEADY_SHARE, SPIKY_SHARE = 0.25, 0.4
MOST_SPIKE_MARGIN = 3  # Times the peak, so that a small sidecar is not given hundreds of MiB.
GROWTH_DAYS = 14  # Time for a weekly report to be read and acted on.


class Need(NamedTuple):
    """The least that is safe, before rounding."""

    request: float
    limit: float
    why: str  # The reason for the limit's headroom.


def needed(usage: Usage, peak: int, margins: Margins) -> Need:
    """The smallest safe request and limit. Only the limit has a spike margin, as only it kills."""
    busy = max(usage.level(BUSY_PERCENTILE), usage.level_of_largest(BUSY_PERCENTILE))
    spikiness = np.interp(1 - busy / usage.peak, (STEADY_SHARE, SPIKY_SHARE), (0, 1))
    spikes = float(spikiness) * min(margins.spike_mib * MIB, MOST_SPIKE_MARGIN * peak)
    rare_peak = margins.rare_peak_share * (usage.peak - usage.usual_peak)
    growth = usage.daily_growth * GROWTH_DAYS
    base = margins.base_share * peak
    headroom = max(base + spikes + max(rare_peak, growth), LEAST_LIMIT_SHARE * peak)
    if headroom <= max(LEAST_LIMIT_SHARE * peak, 1.5 * base):
        why = "it is steady"
    elif growth > spikes + rare_peak:
        why = f"its peaks have been rising, by {format_bytes(usage.daily_growth)} a day"
    else:
        why = (
            f"it is erratic: usually under {format_bytes(busy)}, "
            f"and {format_bytes(usage.usual_peak)} at an ordinary day's peak"
        )
    return Need(peak + base + growth, peak + headroom, why)
