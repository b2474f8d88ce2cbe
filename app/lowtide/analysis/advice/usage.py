"""What a workload used, and how completely that was seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lowtide.analysis.model.indexed import indexed
from lowtide.analysis.model.lives import SHORTEST_GAP, sampling_interval
from lowtide.analysis.model.present import skew
from lowtide.analysis.model.samples import MetricSamples, joined
from lowtide.analysis.robust import median, percentile
from lowtide.analysis.scales import MOST_OF_A_DAY
from lowtide.types import JOB_KINDS, History, Ints, Metric, Series
from lowtide.units import DAY, HOUR, WEEK

RECENT_DAYS = 3  # Enough to show that the usual level has risen.
FRESH_START_SHARE = 0.7  # Of its memory before a gap: a replica that resumes lower was restarted.
LEAST_RUNS = 5  # Fewer stretches of data are an outage of the source, not a schedule.


@dataclass(frozen=True, eq=False)
class Usage:
    """Every replica's peaks in one measure. There is at least one sample."""

    kind: str
    measure: Metric
    series: Sequence[Series]
    read_at: int | None = None

    @classmethod
    def of(cls, history: History, measure: Metric, since: int = 0) -> Self | None:
        series = indexed(history).samples(measure, peaks=True).without_zeros().since(since)
        return cls(history.key.kind, measure, series, history.read_at) if series else None

    @cached_property
    def replicas(self) -> MetricSamples:
        return self.series if isinstance(self.series, MetricSamples) else MetricSamples(self.series)

    @cached_property
    def start(self) -> int:
        return int(self.replicas.starts.min())

    @cached_property
    def end(self) -> int:
        return int(self.replicas.ends.max())

    @cached_property
    def skew(self) -> int:
        return skew(self.replicas, self.kind, self.read_at)

    @cached_property
    def interval(self) -> int:
        return sampling_interval(self.replicas)

    @cached_property
    def peak(self) -> int:
        return int(self.replicas.peaks.max())

    def peak_between(self, start: int, end: int) -> int:
        return self.replicas.peak_between(start, end)

    def last_reached(self, size: float) -> int:
        batches = self.replicas.batches
        return max(int(one.times[one.values >= size].max(initial=0)) for one in batches)

    @cached_property
    def peaks_by_day(self) -> dict[int, int]:
        """The start of each UTC day that has data, in order, and its peak."""
        first = self.start // DAY
        peaks = np.zeros(self.end // DAY - first + 1, dtype=np.int64)
        for one in self.replicas.batches:
            firsts = one.groups(days := one.times // DAY)
            np.maximum.at(peaks, days[firsts] - first, np.maximum.reduceat(one.values, firsts))
        return {(first + day) * DAY: int(peaks[day]) for day in np.flatnonzero(peaks).tolist()}

    @cached_property
    def daily_peaks(self) -> Ints:
        return np.array(list(self.peaks_by_day.values()))

    @cached_property
    def usual_peak(self) -> float:
        """An ordinary day's peak, or that of the last few days if they are higher."""
        return float(max(median(self.daily_peaks), self.daily_peaks[-RECENT_DAYS:].min()))

    def level(self, percent: float = 50) -> float:
        """A percentile of the readings, or of the last few days' if that is higher."""
        batches, since = self.replicas.batches, self.end - RECENT_DAYS * DAY
        recent = joined(one.values[one.times > since] for one in batches)
        every = joined(one.values for one in batches)
        return max(percentile(part, percent, in_place=True) for part in (every, recent))

    def usually_exceeds(self, size: int) -> bool:
        return size < self.peak and size < self.level()

    def level_of_largest(self, percent: float) -> float:
        """A percentile for the replica with the peak, such as a leader; 0 if under a week old."""
        replicas = self.replicas
        largest = replicas[int(np.argmax(replicas.counts * (replicas.peaks == self.peak)))]
        is_long = len(largest.times) * self.interval >= WEEK
        return percentile(largest.values, percent) if is_long else 0

    @cached_property
    def daily_growth(self) -> float:
        """Growth of the daily peaks. It must show in both halves, or a step would count."""
        if len(self.daily_peaks) < 6:
            return 0
        thirds = np.array_split(np.array(list(self.peaks_by_day.items())), 3)
        days, peaks = np.transpose([list(map(median, third.T)) for third in thirds])
        return max(float(np.min(np.diff(peaks) / np.diff(days))) * DAY, 0)

    @cached_property
    def is_intermittent(self) -> bool:
        """Whether gaps are times when nothing ran, and not times when nothing was collected."""
        if self.kind in JOB_KINDS:
            return True
        resumes = self._gaps[1]
        if len(resumes) + 1 < LEAST_RUNS:
            return False
        outlived = np.zeros(len(resumes) + 1, dtype=bool)
        for one in self.replicas.batches:
            stretches = np.searchsorted(resumes, one.times, side="right")
            ran_on = one.values[1:] > one.values[:-1] * FRESH_START_SHARE
            ran_on[one.edges[1:-1] - 1] = False
            outlived[stretches[1:][(np.diff(stretches) > 0) & ran_on]] = True
        return bool(outlived.sum() < len(resumes) / 2)

    @cached_property
    def length(self) -> int:
        """The seconds that the samples span; whole days for what runs on a schedule."""
        seconds = self.end - self.start + self.interval
        return -(-seconds // DAY) * DAY if self.is_intermittent else seconds

    def seen(self, after: int = 0) -> int:
        """The seconds that have data. A day with a run counts in full."""
        if self.is_intermittent:
            return min(sum(day + DAY > after for day in self.peaks_by_day) * DAY, self.length)
        return self._seconds(*self._joined(*self._stretches_after(after)))

    def watched_since(self, seconds: int) -> int:
        """The time since which there is `seconds` of data.

        Gaps do not count as trouble-free time.
        """
        if self.is_intermittent:
            days = list(self.peaks_by_day)[::-1][: seconds // DAY]
            return min([*days, self.end - seconds])
        since = self.end - seconds
        for stopped, resumed in np.transpose(self._gaps)[::-1].tolist():
            if resumed <= since:
                break
            since -= resumed - stopped
        return since

    @cached_property
    def misses_a_pattern(self) -> bool:
        """Whether it runs at some hour of the day, or on some weekday, that was never seen."""
        if self.is_intermittent or not len(self._gaps[0]):
            return False
        hours = np.arange(self.start // HOUR, self.end // HOUR + 1)
        running, unseen = np.zeros((2, len(hours)), dtype=bool)
        for one in self.replicas:
            running[one.times[0] // HOUR - hours[0] : one.times[-1] // HOUR - hours[0]] = True
        for first, last in np.transpose(self._gaps) // HOUR - hours[0]:
            unseen[first + 1 : last] = True
        # A day is any 24 hours of the week, since it may begin in any time zone.
        in_day, in_week = (np.bincount(hours % n, ~unseen, n) == 0 for n in (24, 168))
        unseen_day = (
            np.convolve(np.tile(in_week, 2), np.ones(MOST_OF_A_DAY // HOUR), "valid")
            == MOST_OF_A_DAY // HOUR
        )
        missed = in_day[hours % 24] | unseen_day[hours % 168]
        return bool((missed & running).any())

    @property
    def coverage(self) -> float:
        return self.seen() / self.length

    @cached_property
    def average_replicas(self) -> float:
        now = self.end - self.skew
        starts, ends = self._stretches_after(now - WEEK)
        starts, ends = starts[starts <= now], np.minimum(ends[starts <= now], now)
        if self.is_intermittent:
            return self._seconds(starts, ends) / min(self.length, WEEK)
        return self._seconds(starts, ends) / self._seconds(*self._joined(starts, ends))

    @cached_property
    def _stretches(self) -> tuple[Ints, Ints, Ints]:
        """Each run of one replica's samples with no gap: the replica's number, start and end."""
        parts = []
        for one in self.replicas.batches:
            firsts = one.split(one.times[1:] - one.times[:-1] > self._gap)
            lasts = np.append(firsts[1:], 0) - 1
            parts.append((one.owners(firsts), one.times[firsts], one.times[lasts]))
        numbers, starts, ends = map(joined, zip(*parts, strict=True))
        return numbers, starts, ends

    def _stretches_after(self, after: int) -> tuple[Ints, Ints]:
        numbers, starts, ends = (part[self._stretches[2] > after] for part in self._stretches)
        for index in np.flatnonzero(starts <= after).tolist():
            times = self.replicas[numbers[index]].times
            starts[index] = times[times.searchsorted(after, "right")]
        return starts, ends

    def _joined(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
        """The stretches in which any replica was sampled."""
        starts, ends = np.sort(starts), np.sort(ends)
        gaps = np.flatnonzero(starts[1:] - ends[:-1] > self._gap)
        return np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])

    @cached_property
    def _gaps(self) -> tuple[Ints, Ints]:
        """When every replica's samples stopped, and when some resumed."""
        starts, ends = self._joined(*self._stretches[1:])
        return ends[:-1], starts[1:]

    @property
    def _gap(self) -> int:
        return max(SHORTEST_GAP, 3 * self.interval)

    def _seconds(self, starts: Ints, ends: Ints) -> int:
        return int((ends - starts).sum()) + len(starts) * self.interval
