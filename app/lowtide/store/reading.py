"""Reads a workload's history, from compacted and fresh rows alike."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from django.db.models import F, Max, Min

from lowtide.fleet.models import Alias, Workload
from lowtide.store import thinning
from lowtide.store.buckets import Buckets
from lowtide.store.merging import merge_events, merge_spans
from lowtide.store.models import Rollup, StoredSpan
from lowtide.store.rows import ChunkRow, list_chunks
from lowtide.store.samples import Samples
from lowtide.store.slices import Reader, summed_up
from lowtide.store.sql import MAX_PARAMS, marks, quoted, select
from lowtide.types import (
    BlindSpot,
    Event,
    EventKind,
    History,
    Metric,
    Profile,
    Release,
    Series,
    Span,
)
from lowtide.units import DAY, HOUR, LAST_TIME

SAME_PEAK_RATIO = 1.05  # Two sources that scrape at other moments differ by about this much.
MAX_SPANS = MAX_EVENTS = 100_000  # Only the latest this many are read.


class Window:
    """A workload from `start` to `end`, both included: all of its replicas, or those named."""

    def __init__(
        self,
        workload: Workload,
        start: int = 0,
        end: int = LAST_TIME,
        replicas: Collection[str] | None = None,
        *,
        reader: Reader | None = None,
    ) -> None:
        self.workload, self.start, self.end, self._replicas = workload, start, end, replicas
        # A span holds for a while after its end, and an hour's rollup reaches past the range.
        first, last = max(start - DAY, 0), min(end + HOUR, LAST_TIME)
        if not reader or first < reader.start or last > reader.end:
            reader = Reader(workload, first, last)
        self._reader = reader
        self._writes = [one for one in reader.writes if one.end >= first and one.start <= last]

    def at(self, start: int, end: int, replicas: Collection[str] | None = None) -> "Window":
        """Return a window on another range, reusing this one's fresh rows if they cover it."""
        return Window(self.workload, max(start, 0), end, replicas, reader=self._reader)

    def history(self, metrics: Collection[Metric] = tuple(Metric)) -> History:
        """Read the raw samples that are still kept, with spans, events, releases and profile.

        Beyond `thinning.MAX_SAMPLES`, samples are downsampled to means and maxima.
        """
        spans, whole_from = self._spans
        series = self._series(metrics, max(self.start, whole_from))
        spans = [span for span in spans if span.start <= self.end]
        return History(
            self.workload.key, series, spans, self.events(), self.releases(), self._profile()
        )

    def series(self, metric: Metric) -> list[Series]:
        """Read one metric's samples, without the rest of the history."""
        return self._series([metric], self.start)

    def by_source(self, metrics: Collection[Metric]) -> dict[int, History]:
        """Read each source's own samples, ignoring which source is preferred."""
        profile = Profile(environment=self.workload.environment or None)
        sources = [row.source_id for row in self._chunks(metrics, self.start)]
        return {
            source: History(
                self.workload.key, self._series(metrics, self.start, source), profile=profile
            )
            for source in dict.fromkeys(sources + [one.source_id for one in self._writes])
        }

    def metrics(self) -> set[Metric]:
        return set(self._metrics)

    def slices(self, metric: Metric, seconds: int) -> Iterator[Buckets]:
        """Like `buckets`, but in slices of bounded size, the latest first."""
        return self._slices(metric, seconds, self.start)

    def buckets(self, metric: Metric, seconds: int) -> Buckets:
        """Aggregate by interval: from rollups for whole hours, otherwise from raw samples."""
        return Buckets.join([*self.slices(metric, seconds)][::-1]).every(seconds)

    def pooled(self, metric: Metric, seconds: int) -> Buckets:
        """Like `buckets`, with all replicas as one, so that the result stays small."""
        parts = [part.pooled(part.times) for part in self.slices(metric, seconds)]
        return Buckets.join(parts[::-1])

    def spans(self) -> list[Span]:
        return list(self._spans[0])

    def sizes(self) -> list[Span]:
        """The spans, with any beyond MAX_SPANS summarized as one per day, limit and request."""
        spans, whole_from = self._spans
        if not whole_from:
            return spans
        older = StoredSpan.on(self.workload).filter(end__range=(self.start, whole_from))
        days = older.values("limit_bytes", "request_bytes", day=F("end") / DAY)
        rows = days.annotate(first=Min("start"), last=Max("end"))
        columns = ("first", "last", "limit_bytes", "request_bytes")
        return spans + [Span("", *row) for row in rows.values_list(*columns)]

    def events(self) -> list[Event]:
        return list(self._events)

    def releases(self) -> list[Release]:
        """The releases up to `end`, oldest first, including those before `start`."""
        return [release for release in self._reader.releases if release.at <= self.end]

    @cached_property
    def _metrics(self) -> set[Metric]:
        days = ("AND day BETWEEN %s AND %s", self.start // DAY, self.end // DAY)
        stored = select(self.workload, "store_rollup", "DISTINCT metric", *days)
        lists = {id(write.samples.keys): write.samples.keys for write in self._writes}
        waiting = {key[1] for keys in lists.values() for key in keys}
        return {Metric(name) for (name,) in stored} | waiting

    @cached_property
    def _spans(self) -> tuple[list[Span], int]:
        """The latest spans, and the time from which they are complete (0 if none was cut)."""
        within = ('AND "end" >= %s AND start <= %s', self.start - DAY, self.end)
        found = self._latest("store_storedspan", Span._fields, within, "end", MAX_SPANS)
        whole_from = found[-1][3] + 1 if len(found) == MAX_SPANS else 0
        by_source: defaultdict[int, list[Span]] = defaultdict(list)
        while found:
            row = found.pop()
            by_source[row[0]].append(Span._make(row[1:]))
        for write in self._writes:
            by_source[write.source_id] += write.spans
        worst_first = self._reader.ranked(by_source)[::-1]
        spans = [span for source in worst_first for span in merge_spans(by_source[source])]
        if len(worst_first) > 1:  # A source that knows the limit beats one that does not.
            spans = merge_spans(sorted(spans, key=lambda span: span.limit_bytes is not None))
        if self._replicas is not None:
            spans = [span for span in spans if span.replica in self._replicas]
        return spans, whole_from

    @cached_property
    def _events(self) -> list[Event]:
        within = ('AND "at" BETWEEN %s AND %s', self.start, self.end)
        latest = self._latest("store_storedevent", Event._fields, within, "at", MAX_EVENTS)
        sightings = {
            (source_id, Event(at, EventKind(kind), replica, detail))
            for source_id, at, kind, replica, detail in latest
        }
        sightings |= {(write.source_id, event) for write in self._writes for event in write.events}
        return [
            event
            for event in merge_events(sightings)
            if self.start <= event.at <= self.end
            and (self._replicas is None or event.replica in self._replicas)
        ]

    def _latest(
        self, table: str, columns: Sequence[str], within: tuple[str, int, int], by: str, most: int
    ) -> list[tuple[Any, ...]]:
        where, names = within[0], list(self._replicas or ())
        names = names if len(names) <= MAX_PARAMS else []
        where += f" AND replica IN {marks(names)}" if names else ""
        rest = f'{where} ORDER BY "{by}" DESC LIMIT {most}'
        return select(
            self.workload, table, quoted(("source_id", *columns)), rest, *within[1:], *names
        )

    def _chunks(self, metrics: Collection[Metric], start: int) -> list[ChunkRow]:
        listed = list_chunks(self.workload, start // DAY, self.end // DAY, metrics)
        return [row for row in listed if row.start <= self.end and row.end >= start - HOUR]

    def _series(
        self, metrics: Collection[Metric], start: int, source: int | None = None
    ) -> list[Series]:
        chunks = [row for row in self._chunks(metrics, start) if source in (None, row.source_id)]
        present = {Metric(row.metric) for row in chunks} | (self._reader.waiting.keys() & metrics)
        samples = sum(row.samples for row in chunks)
        if samples > thinning.MAX_REPLICAS:
            each = len(present) * (2 if samples > thinning.MAX_SAMPLES else 1)
            if (later := thinning.latest_start(self.workload, start, self.end, each)) > start:
                start, chunks = later, [row for row in chunks if row.end >= later]
        if sum(row.samples for row in chunks) <= thinning.MAX_SAMPLES:
            return self._own(
                self._reader.samples(chunks, metrics, start, self.end, source)
            ).series()
        steps = thinning.steps(self.workload, chunks, start, self.end, self._replicas)
        tries = (self._sliced(chunks, present, start, source, step) for step in steps)
        return next(series for series in tries if series is not None)

    def _sliced(
        self,
        chunks: list[ChunkRow],
        metrics: set[Metric],
        start: int,
        source: int | None,
        step: int,
    ) -> list[Series] | None:
        """Read in slices, downsampled to `step` unless it is 0. None if the result is too large."""
        series: list[Series] = []
        firsts = thinning.first_times(self.workload, start, self.end) if step else {}
        for metric in metrics:
            own = [row for row in chunks if row.metric == metric]
            room = 3 * thinning.MAX_SAMPLES // 2 - sum(len(one.times) for one in series)
            raw = map(self._own, self._reader.raw(own, metric, start, self.end, source))
            if step:
                latest = next(filter(None, raw), Samples.of([]))
                slices = self._slices(metric, step, start, source, own)
                found = thinning.thinned(metric, slices, latest, firsts, step, room)
            else:
                found = thinning.whole(raw, room)
            if found is None:
                return None
            series += found
        return sorted(series, key=lambda one: (one.replica, one.metric, one.stat))

    def _slices(
        self,
        metric: Metric,
        seconds: int,
        start: int,
        source: int | None = None,
        chunks: list[ChunkRow] | None = None,
    ) -> Iterator[Buckets]:
        """Yield aggregated slices. `chunks` limits them to days with a chunk or fresh row."""
        if seconds % HOUR:
            chunks = self._chunks([metric], start) if chunks is None else chunks
            raw = self._reader.raw(chunks, metric, start, self.end, source)
            return summed_up((Buckets.of_samples(self._own(one)) for one in raw), seconds)
        first = start - start % HOUR
        if chunks is not None:
            days = {row.start // DAY for row in chunks}
            days |= {n for one in self._writes for n in range(one.start // DAY, one.end // DAY + 1)}
            first = max(first, min(days, default=0) * DAY)
        hours = self._reader.hourly(metric, first, self.end, source)
        if chunks is not None:
            hours = (part.where(np.isin(part.times // DAY, list(days))) for part in hours)
        if (replicas := self._replicas) is not None:
            hours = (part.of(replicas) for part in hours)
        return summed_up(hours, seconds)

    def _own(self, samples: Samples) -> Samples:
        replicas = self._replicas
        return samples if replicas is None else samples.only(lambda key: key[0] in replicas)

    def _profile(self) -> Profile:
        """Build the profile, with only the blind spots that all sources share.

        Deleted sources count only if no other source reports its blind spots.
        """
        workload = self.workload
        aliases = Alias.of(workload.organization_id).filter(workload=workload)
        rows = aliases.values_list("source__deleted", "blind_spots")
        claims = [claim for claim in rows if claim[1] is not None]
        spots = [own for deleted, own in claims if not deleted] or [own for _, own in claims]
        shared = tuple(spot for spot in BlindSpot if all(spot in (own or ()) for own in spots))
        return replace(
            msgspec.convert(workload.profile, Profile),
            team=workload.team or None,
            environment=workload.environment or None,
            blind_spots=shared if spots else None,
        )


def newest_time(workload: Workload) -> int | None:
    waiting = select(workload, "store_fresh", 'max("end")')[0][0]
    return max((time for time in (waiting, workload.last_seen) if time is not None), default=None)


def daily_peaks(workload: Workload, metric: Metric, before: int) -> list[tuple[int, int]]:
    """(start of day, peak) for each compacted day that ended by `before`."""
    days = Rollup.on(workload).filter(metric=metric, day__lt=before // DAY).values("day")
    rows = days.annotate(lowest=Min("peak"), highest=Max("peak")).order_by("day")
    peaks, contested = {}, []
    for day, lowest, highest in rows.values_list("day", "lowest", "highest"):
        peaks[day * DAY] = highest
        if highest > SAME_PEAK_RATIO * lowest:
            contested.append(day * DAY)
    if contested:  # The highest peak may be from a source that is not the preferred one.
        daily = Window(workload, contested[0], contested[-1] + DAY - 1).pooled(metric, DAY)
        peaks |= zip(daily.times.tolist(), daily.high.tolist(), strict=True)
    return sorted(peaks.items())
