"""An immutable history that caches its look-ups."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from lowtide.analysis.model.samples import MetricSamples
from lowtide.types import Event, History, Metric, Series, Span, Stat


@dataclass
class Indexed(History):
    """A history with cached look-ups. Results are shared, so callers must not change them."""

    impossible: int | None = None  # How many readings were left out, once they have been checked.

    def has_any(self, metrics: Collection[Metric]) -> bool:
        return any(metric in self._by_metric for metric in metrics)

    def series_of(self, metric: Metric) -> list[Series]:
        return self._by_metric.get(metric, [])

    def spans_by_replica(self) -> dict[str, list[Span]]:
        return self._spans

    def samples(self, metric: Metric, *, peaks: bool = False) -> MetricSamples:
        """The series of `levels` or of `peaks`."""
        series = self.peaks(metric) if peaks else self.levels(metric)
        if id(series) not in self._samples:
            self._samples[id(series)] = MetricSamples(series.values())
        return self._samples[id(series)]

    def events_between(self, start: int, end: int) -> list[Event]:
        first, stop = (bisect_left(self._events, (at,)) for at in (start, end + 1))
        return self._events[first:stop]

    @cached_property
    def has_starts(self) -> bool:
        """Whether the source reports when processes started."""
        return any(span.started_at for span in self.spans)

    @cached_property
    def limits(self) -> set[int]:
        """Every limit that a replica had, with 0 for none or an unknown one."""
        return {span.limit_bytes or 0 for span in self.spans}

    def _by_replica(self, metric: Metric, stats: tuple[Stat, ...]) -> dict[str, Series]:
        if (metric, stats) not in self._chosen:
            own = self.series_of(metric)
            if len({one.stat for one in own}) > 1:
                self._chosen[metric, stats] = History(self.key, own)._by_replica(metric, stats)
            else:  # Levels and peaks are the same readings.
                same = (chosen for key, chosen in self._chosen.items() if key[0] is metric)
                self._chosen[metric, stats] = next(same, {}) or _by_name(own)
        return self._chosen[metric, stats]

    @cached_property
    def _by_metric(self) -> dict[Metric, list[Series]]:
        grouped = defaultdict(list)
        for one in self.series:
            if len(one.times):
                grouped[one.metric].append(one)
        return dict(grouped)

    @cached_property
    def _events(self) -> list[Event]:
        return sorted(self.events)

    @cached_property
    def _spans(self) -> dict[str, list[Span]]:
        return super().spans_by_replica()

    @cached_property
    def _chosen(self) -> dict[tuple[Metric, tuple[Stat, ...]], dict[str, Series]]:
        return {}

    @cached_property
    def _samples(self) -> dict[int, MetricSamples]:
        return {}


def _by_name(series: list[Series]) -> dict[str, Series]:
    return {one.replica: one for one in sorted(series, key=attrgetter("replica"))}


def indexed(history: History) -> Indexed:
    if isinstance(history, Indexed):
        return history
    return Indexed(**{name: getattr(history, name) for name in History.__dataclass_fields__})
