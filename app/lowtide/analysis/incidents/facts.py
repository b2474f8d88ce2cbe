"""Finds the process that an event ended, and its readings, in a workload's history."""

from bisect import bisect_left
from collections import defaultdict
from functools import cache, cached_property

import numpy as np

from lowtide.analysis.incidents.model import Facts, MemoryReading, Sibling
from lowtide.analysis.model.lives import Life, StartOrigin, constant
from lowtide.analysis.runtime.live import Readings
from lowtide.types import CAP_MEASURES, PROCESS_KILLED, Event, History, Metric, Series, Span
from lowtide.units import DAY, HOUR, MINUTE

LOOK_BACK = 14 * DAY
TIMING_SLACK = 2 * MINUTE  # A kill that is dated by a scrape can be dated after its restart.
BACK_OFF = 6 * MINUTE  # The kubelet waits up to five minutes before it restarts a container.
SHOWN_READINGS, SHOWN_SIBLINGS = 10, 10


class Records:
    """A history, arranged for looking up any number of its events."""

    def __init__(self, history: History) -> None:
        self._history, self._peaks = history, cache(history.peaks)
        self._spans = history.spans_by_replica()
        self._ends: defaultdict[str, list[Event]] = defaultdict(list)
        for event in sorted(history.events):
            self._ends[event.replica].append(event)

    def facts(self, event: Event) -> Facts:
        span, until = self._span(event)
        started_at = span.started_at if span else None
        previous = self._previous(event)
        previous = None if previous and previous.detail == PROCESS_KILLED else previous
        if previous and (ended := self._span(previous)[0]) and ended.started_at == started_at:
            # The span's process had already ended. This one started within a back-off of that.
            started_at = previous.at if event.at - previous.at >= HOUR else None
        runs = [run for metric in CAP_MEASURES if (run := self.run(event, metric))]
        # The measure nearest to what the kernel counts, unless it stopped well before another.
        newest = max((int(run.times[-1]) for run in runs), default=0)
        run = next((one for one in runs if newest - one.times[-1] <= TIMING_SLACK), None)
        siblings = self._siblings(event, run.metric, until) if run else []
        last = slice(-SHOWN_READINGS, None)
        return Facts(
            event,
            span.node if span else None,
            started_at,
            span.limit_bytes if span else None,
            span.request_bytes if span else None,
            span.release if span else None,
            run.metric if run else None,
            tuple(map(MemoryReading, run.times[last].tolist(), run.values[last].tolist()))
            if run
            else (),
            len(run.times) if run else 0,
            tuple(siblings[:SHOWN_SIBLINGS]),
            len(siblings),
            previous.at if previous else None,
        )

    def run(self, event: Event, metric: Metric) -> Series | None:
        """The readings since the process started, or since the replica's last kill."""
        if not (own := self._peaks(metric).get(event.replica)):
            return None
        span, until = self._span(event)
        started_at = span.started_at if span else None
        since = max(event.at - LOOK_BACK, started_at or 0, self._previous_end(event) + 1)
        rows = slice(*own.times.searchsorted((since, until + 1)))
        times, values = own.times[rows], own.values[rows]
        times, values = times[values > 0], values[values > 0]  # A zero is a missing reading.
        # A collapse in the last moments is the next process, whose start was not reported.
        late = times >= event.at - (TIMING_SLACK if started_at is None else 0)
        falls = np.flatnonzero(late[1:] & (values[1:] < values[:-1] / 2))
        if len(falls) and metric in CAP_MEASURES:
            times, values = times[: falls[-1] + 1], values[: falls[-1] + 1]
        return Series(event.replica, metric, times, values, own.stat) if len(times) else None

    def live_data(self, run: Series) -> Series:
        """What each garbage collection left during a run. Empty without runtime metrics."""
        limits = constant(0, len(run.times))
        life = Life(run.replica, run.times, run.values, limits, None, StartOrigin.UNKNOWN)
        return Series(run.replica, Metric.HEAP_LIVE, *self._runtime.live(life).collections)

    @cached_property
    def _runtime(self) -> Readings:
        return Readings(self._history)

    def _previous(self, event: Event) -> Event | None:
        ends = self._ends[event.replica]
        index = bisect_left(ends, event.at, key=lambda one: one.at)
        return ends[index - 1] if index else None

    def _previous_end(self, event: Event) -> int:
        return previous.at if (previous := self._previous(event)) else 0

    def _span(self, event: Event) -> tuple[Span | None, int]:
        """The span of the process that ended, and the last moment at which it can have run."""
        spans = self._spans.get(event.replica, [])
        index = bisect_left(spans, event.at, key=lambda span: span.start)
        before, after = spans[:index], spans[index:]
        if not before:
            # It ended before its first scrape, or was only seen once it had ended.
            first = after[0] if after and after[0].start - event.at <= BACK_OFF else None
            if first and (first.started_at or 0) >= event.at:
                first = first._replace(started_at=None)
            return first, event.at
        if after and after[0].start == event.at and (after[0].started_at or event.at) < event.at:
            before.append(after.pop(0))
        start = before[-1].started_at or 0
        earlier = [span for span in before[-3:] if (span.started_at or 0) < start]
        is_its_restart = (
            event.at - start <= TIMING_SLACK
            and earlier
            and self._previous_end(event) < earlier[-1].end - TIMING_SLACK
            and not any(0 <= (span.started_at or 0) - event.at <= BACK_OFF for span in after[:2])
        )
        return (earlier[-1], start - 1) if is_its_restart else (before[-1], event.at)

    def _siblings(self, event: Event, metric: Metric, at: int) -> list[Sibling]:
        siblings = []
        for name, own in self._peaks(metric).items():
            if name == event.replica or not own.times[0] <= at <= own.times[-1] + HOUR:
                continue
            index = int(own.times.searchsorted(at, side="right")) - 1
            reading = MemoryReading(int(own.times[index]), int(own.values[index]))
            interval = reading.at - int(own.times[max(index - 1, 0)])
            if at - reading.at <= min(max(2 * interval, TIMING_SLACK), HOUR):
                spans = [span for span in self._spans.get(name, ()) if span.start <= at]
                known = (spans[-1].limit_bytes, spans[-1].node) if spans else (None, None)
                siblings.append(Sibling(name, reading, *known))
        return sorted(siblings, key=lambda one: -one.reading.bytes)
