"""Which part of a process accounts for a rise in its memory."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial

import numpy as np

from lowtide.analysis.detectors.leak import reaches_cap
from lowtide.analysis.growth import Growth, Trend
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.scales import LITTLE, MOST, NEARLY_ALL, NOISE, PASSING
from lowtide.types import Floats, Metric, Runtime
from lowtide.units import DAY, MIB

LEAST_THREAD_GAIN = 25  # Pools and timers add fewer.
LARGEST_THREAD = 2 * MIB  # A stack, with its buffers. Too few threads cannot explain a climb.


class ClimbReason(Enum):
    """A cause, or why there is none. Those up to NO_METRICS leave a climb a leak."""

    LIVE = auto()
    THREADS = auto()
    NATIVE = auto()
    MAYBE_CACHE = auto()  # Outside the heap, in a measure that counts page cache.
    BEYOND_METRICS = auto()  # Outside all that its metrics cover.
    UNCLEAR = auto()
    NO_METRICS = auto()
    ALLOCATOR = auto()
    EXPANSION = auto()
    CACHE = auto()
    POOL = auto()  # Of threads or buffers.
    UNCOLLECTED = auto()  # Inside a heap whose old generation has not been collected.

    @property
    def is_leak(self) -> bool:
        return self.value <= ClimbReason.NO_METRICS.value


@dataclass(frozen=True, eq=False)
class Climb:
    """The parts of a process, over the ages at which its whole memory followed `whole`."""

    inside: Inside
    era: Growth
    whole: Trend

    def of(self, values: Floats, last: float = 1) -> Trend | None:
        """A part's trend, over the `last` share of the ages."""
        youngest = self.whole.oldest - last * self.whole.length
        return self.inside.trend(self.era.side, values, (youngest, self.whole.oldest))

    def share(self, values: Floats) -> float:
        """A part's share of the whole growth rate; NaN if unknown."""
        trend = self.of(values)
        return trend.rate / self.whole.rate if trend and self.whole.rate > 0 else np.nan

    @cached_property
    def threads(self) -> Trend | None:
        return self.of(self.inside.at(Metric.THREADS))

    @property
    def threads_climb(self) -> bool:
        threads = self.threads
        least = max(LEAST_THREAD_GAIN, (threads.last - threads.gain) / 2) if threads else 0
        least = max(least, self.whole.gain / LARGEST_THREAD)
        return bool(threads and threads.is_steady and threads.gain >= least)

    def reason(self) -> ClimbReason:
        inside, small = self.inside, LITTLE * self.whole.rate
        if self.threads_climb:
            return ClimbReason.THREADS
        collected, bound = self.of(inside.live), self.of(inside.live_or_more)
        # Only a JVM lets garbage lie for so long that it could be all of a climb.
        live = collected or (bound if inside.runtime is not Runtime.JVM else None)
        if self.share(inside.outside) >= 1 / 2:
            return self.outside_reason()
        side, least = self.era.side, inside.model.thresholds.min_change / 2
        if self.share(inside.gap) >= NEARLY_ALL:
            return ClimbReason.ALLOCATOR
        if live and live.interval[0] > 0:
            if self._slots_pile_up(live):
                return ClimbReason.LIVE
            if live.rate >= small and live.gain >= least:
                if self.has_levelled(inside.live if collected else inside.live_or_more):
                    return ClimbReason.CACHE
                if not collected or inside.collections.bear_out(side.start, side.end, live.rate):
                    return ClimbReason.LIVE
        if any(one and (one.interval[1] < small or one.gain < least) for one in (live, bound)):
            return self._level_reason()
        if inside.has_own_heap and self._heap_grows and bound and not live:
            return ClimbReason.UNCOLLECTED
        if collected and self.has_levelled(inside.live):
            return ClimbReason.CACHE
        return ClimbReason.UNCLEAR if bound else ClimbReason.NO_METRICS

    def has_levelled(self, live: Floats) -> bool:
        """Whether live data has slowed to half its first pace and to little, short of a bound."""
        inside, era = self.inside, self.era
        youngest, oldest = era.ages[[0, -1]]
        whole, late = (
            inside.trend(era.side, live, (first, oldest))
            for first in (youngest, (youngest + oldest) / 2)
        )
        if not whole or not late or era.onset:
            return False
        # Within days, the daily pattern and a few collections can bend a straight climb as much.
        if (late.rate if whole.length > PASSING else 2 * late.interval[1]) >= MOST * whole.rate:
            return False
        is_full = late.last >= NEARLY_ALL * (inside.room_for_live or np.inf) or reaches_cap(era)
        little = max(inside.model.thresholds.min_change, 2 * NOISE * late.last)
        return late.gain < little and not is_full

    def _level_reason(self) -> ClimbReason:
        """The reason for a climb during which live data stayed level."""
        if self.share(self.inside.gap) >= 1 / 2:
            return ClimbReason.ALLOCATOR
        if self.inside.has_own_heap and self._heap_grows:
            return ClimbReason.EXPANSION
        return self.outside_reason()

    @property
    def _heap_grows(self) -> bool:
        parts = self.inside.at(Metric.HEAP_COMMITTED), self.inside.most_used
        return any(self.share(part) >= LITTLE for part in parts)

    def outside_reason(self) -> ClimbReason:
        if self.named_part:
            return ClimbReason.NATIVE
        if not self.inside.has_own_heap or not self.of(self.inside.outside):
            return ClimbReason.BEYOND_METRICS
        has_cache = self.inside.model.measure not in (Metric.RSS, Metric.PSS)
        return ClimbReason.MAYBE_CACHE if has_cache else ClimbReason.NATIVE

    @cached_property
    def named_part(self) -> Metric | None:
        """The part outside the heap that has a metric, and half of the growth there."""
        inside = self.inside
        outside = self.of(inside.outside)
        rate = outside.rate if outside and outside.is_steady else self.whole.rate
        for metric in (Metric.BUFFERS, Metric.NON_HEAP, Metric.ALLOCATOR_USED):
            part = self.of(inside.at(metric)) if inside.has_own_heap else None
            if part and part.is_steady and 2 * part.rate >= rate:
                return metric
        return None

    def _slots_pile_up(self, live: Trend) -> bool:
        """Ruby's slots are a small part of its objects, so they are judged by their own size."""
        return self.inside.has_only_slots and live.is_steady and live.gain >= LITTLE * live.last


def settled_cause(inside: Inside, era: Growth) -> ClimbReason:
    """The reason why memory rose after a start and then levelled off."""
    side, climb = era.side, Climb(inside, era, replace(era.now, youngest=era.ages[0]))
    rise = partial(inside.rise, side)
    whole, least = rise(inside.model.bins.mean), inside.model.thresholds.min_change
    if rise(inside.gap) >= whole / 2:
        return ClimbReason.ALLOCATOR
    collected = climb.of(inside.live)
    values = inside.live if collected else inside.live_or_more
    if not (late := climb.of(values, last=1 / 2)):
        return ClimbReason.NO_METRICS
    outside = climb.of(inside.outside, last=1 / 2)
    if outside and outside.is_steady:
        return ClimbReason.BEYOND_METRICS
    if (beyond := rise(inside.outside)) >= whole / 2:
        pooled = rise(inside.named_outside), rise(inside.at(Metric.THREADS)) * LARGEST_THREAD
        return ClimbReason.POOL if np.fmax(*pooled) >= beyond / 2 else ClimbReason.BEYOND_METRICS
    gain = late.rate * max(late.length, DAY) / DAY
    is_rising = late.interval[0] > 0 and gain >= max(least / 2, 2 * NOISE * late.last)
    could_be = late.interval[1] * late.length / DAY >= max(least, LITTLE * late.last)
    if could_be or (is_rising and not climb.has_levelled(values)):
        return ClimbReason.UNCLEAR if collected else ClimbReason.UNCOLLECTED
    if rise(values) >= max(least, LITTLE * (late.last - rise(values))):
        return ClimbReason.CACHE
    return ClimbReason.EXPANSION if inside.has_own_heap else ClimbReason.BEYOND_METRICS
