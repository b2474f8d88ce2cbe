"""How memory moved before a kill."""

from typing import NamedTuple

import numpy as np

from lowtide.analysis.robust import median
from lowtide.analysis.scales import LITTLE
from lowtide.types import Series
from lowtide.units import DAY, MINUTE

PARTS = 8  # A stretch is judged by the medians of this many parts, which spikes do not move.
SHORTEST_CLIMB = 10 * MINUTE
SMALLEST_CLIMB = 0.05  # Of the limit.
CLIMB_ENDS_ABOVE = 0.8  # Of the limit. From there an ordinary burst finishes a climb.
BRIEF_DIP = 3  # Readings under the cap that do not end a stay there.


class FinalClimb(NamedTuple):
    start: int
    low: int
    per_day: float


def find_climb(run: Series, limit: int) -> FinalClimb | None:
    """The longest steady rise that ends at the last reading, near `limit`."""
    length = int(run.times[-1] - run.times[0])
    while length >= SHORTEST_CLIMB:
        first = int(run.times.searchsorted(run.times[-1] - length))
        if len(run.times) - first < PARTS:
            break
        if climb := _climb_from(run, first, limit):
            return climb
        length //= 2
    return None


def find_live_climb(live: Series, limit: int) -> FinalClimb | None:
    """A steady rise in what collections left, by a share of the limit and of its own size."""
    times, sizes = live.times, live.values
    if len(sizes) < PARTS // 2:
        return None
    level, climb = round(median(sizes[-3:])), None
    if len(sizes) >= PARTS:
        climb = find_climb(live, level)
    elif 0 < np.diff(sizes).min() <= np.diff(sizes).max() <= np.ptp(sizes) / 2:
        # A large heap is seldom collected, so it is enough that each leaves more than the last.
        climb = FinalClimb(int(times[0]), int(sizes[0]), np.ptp(sizes) * DAY / np.ptp(times))
    least = max(SMALLEST_CLIMB * limit, LITTLE * level)
    return climb if climb and level - climb.low >= least else None


def stay_above(run: Series, level: float) -> int:
    """When memory last reached `level` and stayed there, ignoring brief dips."""
    is_below = (run.values < level).astype(int)
    dips = np.flatnonzero(
        np.convolve(is_below, np.ones(BRIEF_DIP, int))[: len(is_below)] == BRIEF_DIP
    )
    first = int(dips[-1]) if len(dips) else 0
    return int(run.times[first + int(is_below[first:].argmin())])


def scrape_interval(run: Series) -> int | None:
    return round(median(np.diff(run.times[-20:]))) if len(run.times) > 1 else None


def _climb_from(run: Series, first: int, limit: int) -> FinalClimb | None:
    parts = np.array_split(np.arange(first, len(run.times)), PARTS)
    levels = np.array([median(run.values[part]) for part in parts])
    foot = int(levels[: PARTS // 2].argmin())
    highs = np.maximum.accumulate(levels[foot:])  # Real climbs have dips, some of them hours long.
    rise, steps = levels[-1] - levels[foot], np.diff(highs)
    # A spike on top of a gentle rise is no climb: the rise itself must end near the limit.
    if rise < SMALLEST_CLIMB * limit or levels[-1] + steps[-1] / 2 < CLIMB_ENDS_ABOVE * limit:
        return None
    is_still_rising = levels[-1] - levels[:-3].max() >= rise / PARTS
    if steps.max() > rise / 2 or not is_still_rising:
        return None
    # A daily cycle rises too, but it has been as high before.
    earlier = np.array_split(run.values[:first], max(first // len(parts[0]), 1)) if first else []
    if any(median(part) > levels[-1] - rise / 4 for part in earlier):
        return None
    foot += int(np.flatnonzero(highs <= highs[0] + rise / 20)[-1])
    times = [median(run.times[parts[index]]) for index in (foot, -1)]
    start = int(parts[foot][0])
    low = median(run.values[start : start + 3])
    return FinalClimb(
        int(run.times[start]), round(low), (levels[-1] - levels[foot]) * DAY / np.ptp(times)
    )
