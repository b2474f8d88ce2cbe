"""All that advice rests on, gathered once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowtide.analysis.advice.allocation import Allocation, current_allocation
from lowtide.analysis.advice.heaps import Heap
from lowtide.analysis.advice.platforms import Catalog, catalog_for
from lowtide.analysis.advice.policy import Rules
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.advice.window import Drop, find_drops, month_end_peak
from lowtide.analysis.detect import Detection
from lowtide.analysis.detectors.at_cap import CACHE_BELOW
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.measures import accompanies, cache_free_levels, replica_hours
from lowtide.analysis.model.samples import MetricSamples, joined
from lowtide.analysis.robust import percentile
from lowtide.types import CAP_MEASURES, BlindSpot, Event, Metric, Series
from lowtide.units import HOUR, LAST_TIME, WEEK

PEAK_MEMORY = 5 * WEEK  # A peak counts this long, even where its raw samples expire sooner.
CPU_PERCENTILE = 99.5  # Leaves out start-ups: a CPU shortage slows a replica, but does not kill it.


@dataclass(frozen=True, eq=False)
class Evidence:
    history: Indexed
    detection: Detection
    rules: Rules
    whole: Usage
    earlier_peaks: Mapping[int, int]  # By the start of each UTC day whose samples have expired.
    remembered_fix: int  # From earlier advice, or 0.
    peaks_since: int  # Peaks count from here: over five weeks ago if the data has gaps.

    @cached_property
    def drops(self) -> list[Drop]:
        days = self.rules.policy.margins.days
        return find_drops(self.whole, self.detection.findings, self.detection.lives, days)

    @cached_property
    def fixed_at(self) -> int:
        """When memory last dropped for good, or 0. Peaks and kills before that no longer count."""
        lasting = [drop.settled_at for drop in self.drops if not drop.seconds_to_go]
        evidence_is_expiring = self.remembered_fix < self.whole.start + WEEK
        return max([*lasting, self.remembered_fix * evidence_is_expiring])

    @property
    def unproven_drop(self) -> Drop | None:
        return self.drops[-1] if self.drops and self.drops[-1].seconds_to_go else None

    @cached_property
    def usage(self) -> Usage:
        """Usage since the last fix."""
        is_in_view = self.fixed_at > self.whole.start
        since_fix = is_in_view and Usage.of(self.history, self.whole.measure, self.fixed_at)
        return since_fix or self.whole

    @cached_property
    def events(self) -> list[Event]:
        return sorted(event for event in self.history.events if event.at >= self.fixed_at - HOUR)

    @cached_property
    def current(self) -> Allocation:
        """Today's sizes. With a limit, a request of 0 means unknown: Kubernetes always sets one."""
        sizes = current_allocation(self.history.spans, self.whole.skew)
        return sizes._replace(request_bytes=sizes.request_bytes or None) if sizes[0] else sizes

    @property
    def limit(self) -> int:
        return self.current.limit_bytes or 0

    @cached_property
    def catalog(self) -> Catalog:
        return catalog_for(self.history, self.limit)

    @cached_property
    def heap(self) -> Heap:
        inside = self.detection.inside
        assert inside, "Usage has samples, so a model was fitted."
        return Heap(inside, self.rules.policy.margins, self.usage.start, self.peak)

    def cannot_see(self, spot: BlindSpot) -> bool:
        return spot in (self.history.profile.blind_spots or ())

    @cached_property
    def peak(self) -> int:
        """The highest peak that the advised size must have room for."""
        others = self.month_end_peak, self.expired_peak, self.other_peak, self.peak_with_cache or 0
        return max(self.usage.peak, *others)

    @cached_property
    def month_end_peak(self) -> int:
        return month_end_peak(self.usage, {**self.earlier_peaks, **self.whole.peaks_by_day})

    @cached_property
    def expired_peak(self) -> int:
        return self.expired_peak_since(min(self.usage.end - PEAK_MEMORY, self.peaks_since))

    def expired_peak_since(self, since: int) -> int:
        since = max(self.fixed_at, since)
        return max((peak for day, peak in self.earlier_peaks.items() if day >= since), default=0)

    @cached_property
    def other_peak(self) -> int:
        """The peak in other measures, where the main one has gaps or is of an unknown kind."""
        usage, peak = self.usage, 0
        for metric in CAP_MEASURES:
            other = self.history.samples(metric, peaks=True)
            if metric is not usage.measure and other.peaks.max(initial=0) > usage.peak:
                is_known = usage.measure is not Metric.MEMORY
                hours = np.unique(replica_hours(usage.replicas if is_known else MetricSamples()))
                for one in other.batches:
                    unseen = (one.times >= self.fixed_at) & ~np.isin(one.times // HOUR, hours)
                    peak = int(one.values[unseen].max(initial=peak))
        return peak

    @cached_property
    def peak_with_cache(self) -> int | None:
        """A StatefulSet's peak including page cache, which databases and brokers serve from."""
        history, measure = self.history, self.usage.measure
        if history.key.kind != "StatefulSet" or not accompanies(history, Metric.CACHE, measure):
            return None
        base = self._rss or history.levels(measure)
        peak = 0
        for replica, cache in history.peaks(Metric.CACHE).items():
            if own := base.get(replica):
                both = cache.values + np.interp(cache.times, own.times, own.values)
                peak = max(peak, int(both[cache.times >= self.usage.start].max(initial=0)))
        return peak

    @cached_property
    def is_page_cache(self) -> bool:
        """Whether RSS shows that much of the peak is cache, which the kernel can take back."""
        if not self._rss:
            return False
        rss = self.history.samples(Metric.RSS, peaks=True).peak_between(self.usage.start, LAST_TIME)
        return 0 < rss < self.usage.peak * CACHE_BELOW

    @cached_property
    def busy_millicores(self) -> float | None:
        if not accompanies(self.history, Metric.CPU, self.usage.measure):
            return None
        cpu = self.history.samples(Metric.CPU).batches
        values = joined(one.values[one.times >= self.usage.start] for one in cpu)
        return percentile(values, CPU_PERCENTILE) / 1000 if len(values) else None

    @cached_property
    def _rss(self) -> dict[str, Series]:
        return cache_free_levels(self.history, self.usage.measure)
