"""A part of a model: some of its lives, over some of their time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.samples import within
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import Flags
from lowtide.types import Floats, Ints, Metric, Series
from lowtide.units import LAST_TIME, InputError, iso

TimeWindow = tuple[int, int]  # Start and end, both included.
_MOMENTS = np.linspace(0, 1, 200)


@dataclass(frozen=True, eq=False)
class Side:
    model: Model
    bins: Ints  # Indexes, rising.
    window: TimeWindow = (0, LAST_TIME)  # A bin at its edge may reach beyond it.

    @classmethod
    def whole(cls, model: Model) -> "Side":
        return cls(model, np.arange(len(model.level)))

    @classmethod
    def of_range(cls, model: Model, first: int, stop: int) -> "Side":
        """The lives from one number up to another."""
        return cls(model, np.arange(model.bins.firsts[first], model.bins.firsts[stop]))

    @classmethod
    def during(cls, model: Model, start: int, end: int) -> "Side":
        """As `between` on the whole, but the cost does not grow with the history."""
        first, stop = model.latest_death.searchsorted(start), model.births.searchsorted(end + 1)
        return cls.of_range(model, int(first), int(stop)).between(start, end)

    def __len__(self) -> int:
        return len(self.bins)

    @cached_property
    def life(self) -> Ints:
        """Each bin's life. The next five properties also have a value for each bin."""
        return self.model.bins.life[self.bins]

    @property
    def times(self) -> Ints:
        return self.model.bins.time[self.bins]

    @property
    def ages(self) -> Ints:
        return self.model.bins.age[self.bins]

    @property
    def dated(self) -> Flags:
        return self.model.bins.dated[self.bins]

    @property
    def sizes(self) -> Floats:
        return self.model.sizes[self.bins]

    @property
    def rows(self) -> Ints:
        """For each bin, the index of its life in `lives`."""
        return np.arange(len(self.lives)).repeat(self.edges[1:] - self.edges[:-1])

    @cached_property
    def edges(self) -> Ints:
        """Where each life's bins begin, and where the last one's end."""
        begins = np.ones(len(self) + 1, bool)
        begins[1:-1] = self.life[1:] != self.life[:-1]
        return begins.nonzero()[0]

    @cached_property
    def lives(self) -> Ints:
        return self.life[self.edges[:-1]]

    @cached_property
    def spans(self) -> tuple[Ints, Ints]:
        """The times from and until which each life counts."""
        bins = self.model.bins
        return (
            np.maximum(bins.start[self.bins[self.edges[:-1]]], self.window[0]),
            np.minimum(bins.end[self.bins[self.edges[1:] - 1]], self.window[1]),
        )

    @cached_property
    def start(self) -> int:
        return int(self.spans[0].min())

    @cached_property
    def end(self) -> int:
        return int(self.spans[1].max())

    @cached_property
    def oldest(self) -> int:
        return int((self.spans[1] - self.model.births[self.lives]).max())

    @cached_property
    def replica_counts(self) -> Ints:
        """The number of running replicas at evenly spread moments, leaving out zeros."""
        starts, ends = self.spans
        moments = self.start + (self.end - self.start) * _MOMENTS
        running = np.sort(starts).searchsorted(moments, "right")
        running -= np.sort(ends).searchsorted(moments)
        return running[running > 0]

    def only(self, kept: Flags) -> "Side":
        return self if kept.all() else Side(self.model, self.bins[kept], self.window)

    def of_lives(self, kept: Flags) -> "Side":
        """`kept` has an entry for each of the model's lives."""
        return self.only(kept[self.life])

    def between(self, start: int, end: int) -> "Side":
        bins, window = self.model.bins, (max(start, self.window[0]), min(end, self.window[1]))
        kept = (bins.end[self.bins] >= window[0]) & (bins.start[self.bins] <= window[1])
        return Side(self.model, self.bins[kept & (window[0] <= window[1])], window)

    def runs_beside(self, other: "Side") -> bool:
        """Whether the other side was running for most of this one's time, as with a canary."""
        return 2 * (min(self.end, other.end) - max(self.start, other.start)) > self.end - self.start

    def parts(self) -> list[tuple[Life, slice]]:
        """Each life, with those of its samples that count."""
        lives = [self.model.lives[number] for number in self.lives.tolist()]
        parts = [(life, slice(0, len(life.times))) for life in lives]
        for row in self._cut_short.nonzero()[0].tolist():
            start, end = self.spans[0][row], self.spans[1][row]
            parts[row] = lives[row], within(lives[row].times, start, end)
        return parts

    def mean(self, metric: Metric | None = None) -> float | None:
        """The mean of the raw samples, or of another metric's while the side's lives ran."""
        count, total = self.totals(metric).sum(axis=1).tolist()
        return total / count if count else None

    def peak(self) -> int:
        """The highest reading, from the maxima where there are any. 0 if there is no reading."""
        return int(self.totals(self.model.measure, peaks=True)[1].max(initial=0))

    def totals(self, metric: Metric | None = None, *, peaks: bool = False) -> Floats:
        """For each life, the number of its readings and their sum or, of peaks, the highest.

        Totals of whole lives are cached, since every nearby deploy needs them.
        """
        model = self.model
        kept = model.totals[metric, peaks]
        found = kept.take(self.lives, axis=1)
        rows = (self._cut_short | np.isnan(found[0])).nonzero()[0]
        if len(rows):
            history, (starts, ends) = model.history, self.spans
            series = (history.peaks if peaks else history.levels)(metric) if metric else {}
            columns = (x[rows].tolist() for x in (self.lives, starts, ends))
            found.T[rows] = [
                _total(model, model.lives[life], series, start, end, peaks=peaks)
                for life, start, end in zip(*columns, strict=True)
            ]
            whole = rows[~self._cut_short[rows]]
            kept[:, self.lives[whole]] = found[:, whole]
        return found

    @cached_property
    def _cut_short(self) -> Flags:
        """For each life, whether only a part of it counts."""
        model, (starts, ends) = self.model, self.spans
        first_seen = model.bins.start[model.bins.firsts[self.lives]]
        return np.asarray((starts > first_seen) | (ends < model.deaths[self.lives]))


def _total(
    model: Model, life: Life, series: dict[str, Series], start: int, end: int, *, peaks: bool
) -> tuple[int, float]:
    """Count and sum (or peak) of a life's readings.

    A series with no replica name applies to all.
    """
    if (own := series.get(life.replica, series.get("")) if series else life) is None:
        return 0, 0
    # A sample taken as a life starts may sum up the last minutes of the one before it.
    values = own.values[within(own.times, max(start, life.start + peaks * model.interval), end)]
    if peaks:
        return len(values), np.maximum.reduce(values, initial=0)
    return len(values), np.add.reduce(values, dtype=np.float64)


def check_window(window: TimeWindow) -> TimeWindow:
    if window[0] >= window[1]:
        raise InputError(f"The window from {iso(window[0])} must end after it starts.")
    return window
