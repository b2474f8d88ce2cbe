"""Reads samples and rollups in time slices of bounded size, the latest first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

import numpy as np

from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.store import fresh, rows
from lowtide.store.buckets import Buckets
from lowtide.store.compaction import compact
from lowtide.store.merging import prefer_hours, prefer_series
from lowtide.store.releases import read_releases
from lowtide.store.rows import ChunkRow, RollupRow
from lowtide.store.samples import Samples, joined
from lowtide.types import Metric, Release
from lowtide.units import DAY, HOUR, LAST_TIME

Part = TypeVar("Part")


class Reader:
    """Reads a range's samples, loading its fresh rows before any compacted ones.

    A concurrent compaction then duplicates samples, which is harmless. In the other order, they
    would be missed.
    """

    def __init__(self, workload: Workload, start: int, end: int) -> None:
        self.workload, self.start, self.end = workload, start, end
        writes = fresh.between(workload, start, end)
        while writes is None:  # More are waiting than fit in memory.
            _compact_for_reading(workload)
            writes = fresh.between(workload, start, end)
        self.writes = writes
        self._recent: dict[Metric, dict[int, Buckets]] = {}
        self._kept: dict[tuple[Metric, int | None], tuple[list[RollupRow], Buckets]] = {}

    def samples(
        self,
        chunks: Sequence[ChunkRow],
        metrics: Collection[Metric],
        start: int,
        end: int,
        source: int | None = None,
    ) -> Samples:
        """Read these chunks and the fresh rows at once, from `source` or the preferred ones."""
        parts = [(row.source_id, row.unpack(self.workload)) for row in chunks]
        # Whether a gap is filled from another source depends on the hour around it.
        merged = self._merged(parts, metrics, start - HOUR, end + HOUR)
        return prefer_series(self._in_order(merged, source)).between(start, end)

    def raw(
        self,
        chunks: Sequence[ChunkRow],
        metric: Metric,
        start: int,
        end: int,
        source: int | None = None,
    ) -> Iterator[Samples]:
        """Like `samples` for one metric, in slices."""
        if sum(row.samples for row in chunks) <= rows.SLICE_SAMPLES:
            yield self.samples(chunks, [metric], start, end, source)
            return
        for by_source in self._raw(chunks, metric, start, end):
            yield prefer_series(self._in_order(by_source, source))

    def hourly(
        self, metric: Metric, start: int, end: int, source: int | None = None
    ) -> Iterator[Buckets]:
        """Yield the hourly aggregates that begin in the range, in slices."""
        listed = rows.list_rollups(self.workload, start // DAY, end // DAY, metric)
        kept = self._kept.get((metric, source))
        if kept and kept[0] == listed:  # A page reads the same days for several of its parts.
            yield kept[1].between(start, end)
            return
        days: defaultdict[int, list[Buckets]] = defaultdict(list)
        held, until = 0, LAST_TIME
        for day, own in groupby(listed, attrgetter("day")):
            if held >= rows.SLICE_ROLLUP_ROWS:
                yield self._best_hours(metric, days, (day + 1) * DAY, until, source).between(
                    start, end
                )
                days, held, until = defaultdict(list), 0, (day + 1) * DAY - 1
            for row in own:
                days[row.source_id].append(hours := row.unpack(self.workload))
                held += len(hours)
        oldest = self._best_hours(metric, days, 0, until, source)
        if until == LAST_TIME and held < rows.SLICE_ROLLUP_ROWS:
            self._kept[metric, source] = listed, (oldest := oldest.every(HOUR))
        yield oldest.between(start, end)

    def ranked(self, source_ids: Collection[int]) -> list[int]:
        """Sort source ids, the most preferred first."""
        if len(source_ids) < 2:
            return [*source_ids]
        return sorted(source_ids, key=self._ranks.__getitem__)

    @cached_property
    def releases(self) -> list[Release]:
        return list(read_releases(self.workload).values())

    @cached_property
    def waiting(self) -> dict[Metric, dict[int, Samples]]:
        """The fresh samples, by metric and source."""
        found: dict[Metric, dict[int, Samples]] = {}
        for source_id in {write.source_id for write in self.writes}:
            own = Samples.merge(one.samples for one in self.writes if one.source_id == source_id)
            for metric, samples in own.by_metric().items():
                found.setdefault(metric, {})[source_id] = samples
        return found

    def _raw(
        self, chunks: Sequence[ChunkRow], metric: Metric, start: int, end: int
    ) -> Iterator[dict[int, Samples]]:
        chunks = [row for row in chunks if row.start <= end and row.end >= start]
        held: dict[ChunkRow, Samples] = {}
        for first in [*(at for at in rows.slice_starts(chunks) if start < at <= end), start]:
            held = {row: samples for row, samples in held.items() if row.start <= end}
            for row in chunks:
                if row.start <= end and row.end >= first and row not in held:
                    held[row] = row.unpack(self.workload)
            parts = ((row.source_id, one.between(first, end)) for row, one in held.items())
            yield self._merged(sorted(parts, key=_first_time), [metric], first, end)
            end = first - 1

    def _merged(
        self, parts: list[tuple[int, Samples]], metrics: Collection[Metric], start: int, end: int
    ) -> dict[int, Samples]:
        by_source: defaultdict[int, list[Samples]] = defaultdict(list)
        for source_id, samples in parts:
            by_source[source_id].append(samples)
        for metric in self.waiting.keys() & metrics:
            for source_id, samples in self.waiting[metric].items():
                by_source[source_id].append(samples.between(start, end))
        return {pk: Samples.merge(own) for pk, own in by_source.items()}

    def _best_hours(
        self,
        metric: Metric,
        days: dict[int, list[Buckets]],
        start: int,
        end: int,
        source: int | None,
    ) -> Buckets:
        hours = {pk: Buckets.join(own[::-1]) for pk, own in days.items()}
        for pk, recent in self._fresh_hours(metric).items():
            if new := recent.between(start, end):
                hours[pk] = new.or_stored(hours[pk]) if pk in hours else new
        return prefer_hours(self._in_order(hours, source))

    def _fresh_hours(self, metric: Metric) -> dict[int, Buckets]:
        """Aggregate again each hour with fresh samples, which may repeat compacted ones."""
        if metric in self._recent or metric not in self.waiting:
            return self._recent.get(metric, {})
        hours = np.unique(joined([one.times // HOUR for one in self.waiting[metric].values()]))
        listed = rows.list_chunks(
            self.workload, int(hours[0]) // 24, int(hours[-1]) // 24, [metric]
        )
        chunks = [
            row
            for row in listed
            if hours.searchsorted(row.start // HOUR) < hours.searchsorted(row.end // HOUR, "right")
        ]
        found: dict[int, Buckets] = {}
        start, end = int(hours[0]) * HOUR, min(int(hours[-1] + 1) * HOUR - 1, LAST_TIME)
        for by_source in self._raw(chunks, metric, start, end):
            for pk, samples in by_source.items():
                own = Buckets.of_samples(samples).every(HOUR)
                own = own.where(np.isin(own.times // HOUR, hours))
                found[pk] = Buckets.join([own, found[pk]]).every(HOUR) if pk in found else own
        return self._recent.setdefault(metric, found)

    def _in_order(self, by_source: dict[int, Part], source: int | None) -> list[tuple[Part, bool]]:
        """Order parts by source preference, each flagged if it may add replicas.

        A source adds none if it is deleted, or if a user chose one source for the workload.
        """
        ranked = self.ranked([pk for pk in by_source if source in (None, pk)])
        if len(ranked) < 2:
            return [(by_source[pk], True) for pk in ranked]
        is_chosen = self.workload.preferred_source_id == ranked[0]
        return [(by_source[pk], not (is_chosen or self._ranks[pk][0])) for pk in ranked]

    @cached_property
    def _ranks(self) -> dict[int, tuple[bool, bool, int, int]]:
        """A sort key for each source id. Of two imports, the later comes first."""
        sources = Source.of(self.workload.organization_id).values_list("pk", "kind", "deleted")
        return {
            pk: (
                deleted,
                pk != self.workload.preferred_source_id,
                SourceKind.values.index(kind),
                -pk if deleted or kind == SourceKind.FILE else pk,
            )
            for pk, kind, deleted in sources
        }


def summed_up(slices: Iterable[Buckets], seconds: int) -> Iterator[Buckets]:
    """Aggregate slices by interval, so that no interval is split between two slices."""
    held = None
    for part in filter(None, slices):
        own = part.every(seconds)
        if held:
            is_whole = held.times > own.times.max()
            if is_whole.any():
                yield held.where(is_whole).trimmed()
            if not is_whole.all():
                own = Buckets.join([own, held.where(~is_whole).trimmed()]).every(seconds)
        held = own
    if held:
        yield held.trimmed()


def _compact_for_reading(workload: Workload) -> None:
    """Compact, first queuing a full analysis if the fresh rows include backfill.

    A routine refresh detects backfill from fresh rows, so it would miss these.
    """
    oldest = fresh.oldest_waiting(workload)
    if oldest is not None and oldest < (workload.last_seen or 0) - HOUR:
        queue.request(workload.organization_id, JobKind.DETECT, {workload.pk: queue.now()})
    compact(workload)


def _first_time(part: tuple[int, Samples]) -> list[int]:
    times: list[int] = part[1].times[:1].tolist()
    return times
