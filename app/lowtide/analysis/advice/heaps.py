"""What a managed heap may grow to, what it needs, and what its container needs beside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lowtide.analysis.advice.policy import Margins
from lowtide.analysis.model.measures import ENOUGH_COVERAGE
from lowtide.analysis.model.side import Side
from lowtide.analysis.robust import Flags, median, percentile
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.runtime.settings import (
    HeapSetting,
    heap_settings,
    newest_settings,
    without_overridden,
)
from lowtide.analysis.scales import LITTLE, MOST, NEAR_LIMIT, NEARLY_ALL, SETTLED, WARM_UP
from lowtide.types import Floats, Metric, Runtime
from lowtide.units import DAY, HOUR, MIB, format_bytes

# Times live data. With less room, a collector that moves objects spends its time collecting.
HEAP_FACTORS = {Runtime.JVM: 3, Runtime.GO: 3, Runtime.DOTNET: 3, Runtime.NODE: 2}
BURST_FACTOR = 1.5  # Times what a job may have held at once, between two collections.
DEEPEST_CUT = 3  # One cut divides a JVM's heap by at most this.
SMALLEST_HEAP = 128 * MIB
OFF_HEAP_FACTOR = 1.25  # Stacks, code and buffers, where they were not measured.
JVM_OFF_HEAP = 192 * MIB  # The least that a JVM with a web framework needs for those.
LEAST_SPARE = 32 * MIB
V8_SEMI_SPACES = 3  # Two, and as much again for large objects.
V8_YOUNG_GENERATION = 48 * MIB  # --max-old-space-size does not include this.


@dataclass(frozen=True, eq=False)
class Heap:
    inside: Inside
    margins: Margins
    since: int  # Earlier samples no longer count.
    peak: int  # Of the whole container.

    @property
    def runtime(self) -> Runtime | None:
        return self.inside.runtime

    @property
    def largest(self) -> int:
        """The maximum heap size; 0 if it is unknown, or if there is no heap."""
        return self.inside.largest_heap

    @cached_property
    def settings(self) -> list[HeapSetting]:
        """The heap settings in effect.

        Empty if the metrics disagree, as when a script ignores them.
        """
        seen = [x for x in heap_settings(self.inside.model.history) if x.runtime is self.runtime]
        seen = without_overridden(seen)
        limit = self.inside.model.lives[-1].limit
        sizes = [one.bytes_under(limit) for one in seen if one.is_largest]
        agrees = any(abs(size - self.largest) <= LITTLE * self.largest for size in sizes)
        return seen if agrees or not sizes else []

    @property
    def is_fixed(self) -> bool:
        return any(one.is_largest and one.size for one in self.settings)

    @property
    def is_managed(self) -> bool:
        """Whether sizes must allow for a heap that grows to a bound, known or not."""
        has_figures = self._is_node and self.outside is not None
        is_jvm = self.runtime is Runtime.JVM or self.inside.model.history.profile.may_be_jvm
        return is_jvm or self.largest > 0 or has_figures or bool(self.settings)

    @property
    def can_be_sized(self) -> bool:
        """Whether the heap's need is known.

        A share of the limit, or a default, does not show it.
        """
        return self.is_fixed or (self.outside is not None and (self.largest > 0 or self._is_node))

    @property
    def takes_no_more(self) -> bool:
        return self.inside.is_fully_expanded and self.outside is not None

    @cached_property
    def outside(self) -> float | None:
        """The most that was resident outside the heap; None unless that was measured lately."""
        inside, recent = self.inside, self._side.between(self._recently, self._side.end)
        if not inside.has_own_heap or not len(recent):
            return None
        bins, resident = inside.model.bins, self._resident
        memory = bins.mean
        if np.isfinite(resident[recent.bins]).mean() < ENOUGH_COVERAGE:
            return None
        known = self._side.bins[np.isfinite(resident[self._side.bins])]
        if self.runtime is Runtime.JVM:  # It takes some readings to see its young generation full.
            ages = bins.age[known] - bins.age[bins.firsts[bins.life[known]]]
            known = known[ages >= min(WARM_UP, ages.max())]
        unexplained = self.peak - memory[known].max()  # Spikes, page cache and older peaks.
        return max(float((memory - resident)[known].max()), 0) + max(float(unexplained), 0)

    @cached_property
    def live(self) -> float:
        """Peak live data.

        For lives with no collection, the heap's use is taken as an upper bound.
        """
        inside, side = self.inside, self._side
        left, bound = inside.live[side.bins], inside.live_or_more[side.bins]
        is_collected = np.isin(side.life, side.life[np.isfinite(left)])
        highest = np.nanmax(bound[is_collected], initial=0)
        unmatched = bound[~is_collected & (bound > highest)]
        return float(np.nanmax([inside.collections.last_left, *left, *unmatched]))

    @property
    def collected_peak(self) -> float:
        """The most that any collection left; 0 if no collection was seen."""
        return float(np.nanmax(self.inside.live[self._side.bins], initial=0))

    @property
    def reasons(self) -> tuple[str, ...]:
        live = f"Collections left at most {format_bytes(self.live)} of live data"
        if not self.collected_peak:
            live = f"Its old generation held at most {format_bytes(self.live)}, with its garbage"
        return (f"{live}. Up to {format_bytes(self.outside or 0)} lies outside the heap.",)

    @cached_property
    def needed(self) -> float | None:
        """The smallest heap that is safe; None without the figures for it."""
        if self.outside is None or not self.live or self.runtime not in HEAP_FACTORS:
            return None
        young = self._young_as_set * (not self._is_node)  # Node's is outside its maximum.
        room = max(HEAP_FACTORS[self.runtime] * self.live, BURST_FACTOR * self._most_at_once)
        return max(room + young, self._for_unseen_bursts, SMALLEST_HEAP)

    def has_grown_since(self, at: int) -> bool:
        """Whether the largest heap is above what it was then."""
        history = self.inside.model.history.between(0, at)
        series = history.levels(Metric.HEAP_MAX).values()
        reported = max(series, key=lambda one: one.times[-1], default=None)
        set_to = [one.size for one in heap_settings(history) if one.is_largest]
        then = int(reported.values[-1]) if reported else max(set_to, default=0)
        return 0 < then < NEAR_LIMIT * self.largest

    def container_for(self, heap: int) -> float:
        """The least that holds a full heap of this size."""
        young = max(V8_YOUNG_GENERATION, V8_SEMI_SPACES * self._young_as_set) * self._is_node
        if self.outside is None:
            return with_unmeasured_rest(
                heap, JVM_OFF_HEAP if self.runtime is Runtime.JVM else young
            )
        full = heap + young + self.outside
        return full + max(self.margins.base_share * full, LEAST_SPARE)

    @cached_property
    def starts_full(self) -> bool:
        """Whether the heap is fully committed from the start, as with -Xms equal to -Xmx."""
        committed = self.inside.at(Metric.HEAP_COMMITTED)[self._side.bins]
        return bool(np.nanmin(committed, initial=np.inf) > MOST * self.largest > 0)

    @property
    def _young_as_set(self) -> int:
        return max((one.size for one in self.settings if one.is_young), default=0)

    @property
    def _is_node(self) -> bool:
        return self.runtime is Runtime.NODE

    @cached_property
    def _side(self) -> Side:
        return Side.whole(self.inside.model).between(self.since, self.inside.model.ends)

    @property
    def _recently(self) -> int:
        return self.inside.model.ends - self.margins.days * DAY

    @cached_property
    def _resident(self) -> Floats:
        """The least of the heap that is certain to be in RSS. The rest could be native memory."""
        inside = self.inside
        committed = inside.at(Metric.HEAP_COMMITTED)
        if self.runtime is not Runtime.JVM:
            return committed
        return np.where(self._is_pretouched, committed, inside.most_used)

    @property
    def _is_pretouched(self) -> Flags:
        """For each bin, whether its life's whole heap was resident from the start."""
        inside, bins = self.inside, self.inside.model.bins
        committed = inside.at(Metric.HEAP_COMMITTED)
        if "+AlwaysPreTouch" in " ".join(newest_settings(inside.model.history).values()):
            return bins.mean >= committed
        at_once = bins.dated & (bins.age <= WARM_UP / 2) & (inside.most_used < MOST * committed)
        fits = bins.mean - inside.named_outside >= committed
        return np.isin(bins.life, bins.life[at_once & fits])

    @property
    def _for_unseen_bursts(self) -> float:
        """Room for what was held too briefly for any reading of the old generation to show."""
        inside, bins = self.inside, self._side.bins
        if self.runtime is Runtime.JVM:
            # A burst can fill the young generation and leave no trace, so one cut goes only so far.
            used = np.fmax(inside.at(Metric.HEAP_USED), inside.at(Metric.HEAP_PEAK))
            young = np.nanmax((used - inside.live_or_more)[bins], initial=0)
            return min(BURST_FACTOR * (self.live + float(young)), self.largest / DEEPEST_CUT)
        # Elsewhere a burst shows in RSS, even one during start-up.
        peaks = inside.model.history.peaks(inside.model.measure).values()
        peak = max(one.values[one.times >= self.since].max(initial=0) for one in peaks)
        return BURST_FACTOR * (float(peak) - median(inside.outside[bins]))

    @property
    def _most_at_once(self) -> float:
        """What a job may have held between two collections, going by the old generation's rises."""
        inside, bins, most = self.inside, self.inside.model.bins, self.live
        for life in self._side.lives.tolist():
            own = inside.live_or_more[bins.of(life)][bins.age[bins.of(life)] >= WARM_UP]
            if len(own := own[np.isfinite(own)]):
                slow, quick = (_rises(own, seconds // bins.width) for seconds in (SETTLED, HOUR))
                # Garbage comes all day, at up to twice the pace of the busy hours.
                inflow = _rises(own, 1)
                extra = np.cumsum(np.maximum(inflow - 2 * percentile(inflow, 100 * NEARLY_ALL), 0))
                slow = np.minimum(slow, _rises(extra, SETTLED // bins.width))
                # A job can set off a collection, and then takes the place of the garbage.
                is_job = quick > max(2 * percentile(quick, 100 * NEARLY_ALL), LITTLE * self.live)
                most = max(most, self.live + slow.max(), own[is_job].max(initial=0))
        return most


def with_unmeasured_rest(heap: float, least: int) -> float:
    """A heap's size plus the usual off-heap memory, for when that was not measured."""
    return max(heap * OFF_HEAP_FACTOR, heap + least)


def _rises(values: Floats, count: int) -> Floats:
    """How far each value lies above the lowest of the `count` before it."""
    count = max(count, 1)
    lows = sliding_window_view(np.pad(values, (count, 0), "edge"), count + 1).min(axis=1)
    return np.asarray(values - lows)
