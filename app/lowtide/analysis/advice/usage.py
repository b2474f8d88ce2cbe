"""What a workload used, and how completely that was seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lowtide.analysis.model.lives import SHORTEST_GAP, sampling_interval
from lowtide.analysis.model.present import up_to_present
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
    replicas: list[Series]
    read_at: int | None = None

    @classmethod
    def of(cls, history: History, measure: Metric, since: int = 0) -> Self | None:
        replicas = []
        for one in history.peaks(measure).values():
            kept = (one.values > 0) & (one.times >= since)  # A zero is a missing reading.
            if kept.any():
                times, values = one.times[kept], one.values[kept]
                replicas.append(Series(one.replica, measure, times, values, one.stat))
        return cls(history.key.kind, measure, replicas, history.read_at) if replicas else None

    @cached_property
    def start(self) -> int:
        return min(int(one.times[0]) for one in self.replicas)

    @cached_property
    def end(self) -> int:
        return max(int(one.times[-1]) for one in self.replicas)

    @cached_property
    def interval(self) -> int:
        return sampling_interval(self.replicas)

    @cached_property
    def peak(self) -> int:
        return int(self.daily_peaks.max())

    def peak_between(self, start: int, end: int) -> int:
        parts = (one.values[(one.times >= start) & (one.times <= end)] for one in self.replicas)
        return max(int(part.max(initial=0)) for part in parts)

    def last_reached(self, size: float) -> int:
        return max(int(one.times[one.values >= size].max(initial=0)) for one in self.replicas)

    @cached_property
    def peaks_by_day(self) -> dict[int, int]:
        """The start of each UTC day that has data, in order, and its peak."""
        first = self.start // DAY
        peaks = np.zeros(self.end // DAY - first + 1, dtype=np.int64)
        for one in self.replicas:
            np.maximum.at(peaks, one.times // DAY - first, one.values)
        return {(first + day) * DAY: int(peaks[day]) for day in np.flatnonzero(peaks).tolist()}

    @cached_property
    def daily_peaks(self) -> Ints:
        return np.array(list(self.peaks_by_day.values()))

    @cached_property
    def usual_peak(self) -> float:
        """An ordinary day's peak, or that of the last few days if they are higher."""
        return float(max(np.median(self.daily_peaks), self.daily_peaks[-RECENT_DAYS:].min()))

    def level(self, percentile: float = 50) -> float:
        """A percentile of the readings, or of the last few days' if that is higher."""
        values = np.concatenate([one.values for one in self.replicas])
        recent = np.concatenate([one.times > self.end - RECENT_DAYS * DAY for one in self.replicas])
        return float(max(np.percentile(part, percentile) for part in (values, values[recent])))

    def level_of_largest(self, percentile: float) -> float:
        """The same for the replica with the peak, such as a leader, if it ran for long."""
        largest = max(self.replicas, key=lambda one: (one.values.max(), len(one.times)))
        is_long = len(largest.times) * self.interval >= WEEK
        return float(np.percentile(largest.values, percentile)) if is_long else 0

    @cached_property
    def daily_growth(self) -> float:
        """Of the daily peaks. It must show in both halves, or a step would count."""
        if len(self.daily_peaks) < 6:
            return 0
        thirds = np.array_split(np.array(list(self.peaks_by_day.items())), 3)
        days, peaks = np.transpose([np.median(third, axis=0) for third in thirds])
        return max(float(np.min(np.diff(peaks) / np.diff(days))) * DAY, 0)

    @cached_property
    def is_intermittent(self) -> bool:
        """Whether gaps are times when nothing ran, and not times when nothing was collected."""
        if self.kind in JOB_KINDS:
            return True
        resumes = self._times[self._before_gaps + 1]
        if len(resumes) + 1 < LEAST_RUNS:
            return False
        outlived = np.zeros(len(resumes) + 1, dtype=bool)
        for one in self.replicas:
            stretches = np.searchsorted(resumes, one.times, side="right")
            carries_on = one.values[1:] > one.values[:-1] * FRESH_START_SHARE
            outlived[stretches[1:][(np.diff(stretches) > 0) & carries_on]] = True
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
        return self._seconds(self._times[self._times > after])

    def watched_since(self, seconds: int) -> int:
        """From when it has that much data. Only time that was seen can put trouble behind it."""
        if self.is_intermittent:
            days = list(self.peaks_by_day)[::-1][: seconds // DAY]
            return min([*days, self.end - seconds])
        since = self.end - seconds
        for gap in self._before_gaps[::-1].tolist():
            stopped, resumed = self._times[gap : gap + 2].tolist()
            if resumed <= since:
                break
            since -= resumed - stopped
        return since

    @cached_property
    def misses_a_pattern(self) -> bool:
        """Whether it runs at some hour of the day, or on some weekday, that was never seen."""
        gaps = self._before_gaps
        if self.is_intermittent or not len(gaps):
            return False
        hours = np.arange(self.start // HOUR, self.end // HOUR + 1)
        running, unseen = np.zeros((2, len(hours)), dtype=bool)
        for one in self.replicas:
            running[one.times[0] // HOUR - hours[0] : one.times[-1] // HOUR - hours[0]] = True
        for first, last in zip(
            *(self._times[at] // HOUR - hours[0] for at in (gaps, gaps + 1)), strict=True
        ):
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
        replicas = up_to_present(self.replicas, self.kind, self.read_at)
        end = max(int(one.times[-1]) for one in replicas)
        ran = sum(self._seconds(one.times[one.times > end - WEEK]) for one in replicas)
        if self.is_intermittent:
            return ran / min(self.length, WEEK)
        return ran / self._seconds(self._times[(self._times > end - WEEK) & (self._times <= end)])

    @cached_property
    def _times(self) -> Ints:
        # Merging sorted runs is several times quicker than np.unique.
        times = np.sort(np.concatenate([one.times for one in self.replicas]), kind="stable")
        return times[np.flatnonzero(np.diff(times, prepend=-1))]

    @cached_property
    def _before_gaps(self) -> Ints:
        return np.flatnonzero(np.diff(self._times) > self._gap)

    @property
    def _gap(self) -> int:
        return max(SHORTEST_GAP, 3 * self.interval)

    def _seconds(self, times: Ints) -> int:
        steps = np.diff(times, append=times[-1:] + self.interval)
        return int(np.where(steps > self._gap, self.interval, steps).sum())
