"""Builds histories from labelled arrays of samples, which may come in any order."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from lowtide.sources.files import errors
from lowtide.sources.files.labels import Bound, Label
from lowtide.sources.files.merge import UNKNOWN, merge_histories, runs
from lowtide.sources.files.options import FileOptions
from lowtide.types import Floats, History, Ints, Metric, Series, Span, Stat, WorkloadKey, tidy

Track = tuple[Ints, Ints]  # Times and bytes.


class HistoryBuilder:
    def __init__(self, unnamed: str, options: FileOptions) -> None:
        self.skipped = 0  # Empty values.
        self.repeated = 0  # Values dropped for a larger one of the same series and time.
        self.loads: list[History] = []  # Traffic and CPU, kept for workloads that have memory.
        self._unnamed = unnamed
        self._measure = Metric(options.measure or Metric.MEMORY)
        self._series: list[History] = []
        self._bounds: dict[tuple[WorkloadKey, str, Bound], list[Track]] = defaultdict(list)

    def owner(self, label: Label) -> tuple[WorkloadKey, str]:
        return label.identity(self._unnamed)

    def add(self, label: Label, times: Ints, sizes: Floats) -> None:
        """Add one array of sizes, in which NaN is an empty value."""
        key, replica = self.owner(label)
        empty = np.isnan(sizes)
        values = np.rint(np.where(empty, UNKNOWN, sizes)).astype(np.int64)
        if isinstance(label.quantity, Bound):
            if not empty.all():
                self._bounds[key, replica, label.quantity].append((times, values))
            return
        if empty.any():
            self.skipped += int(empty.sum())
            times, values = times[~empty], values[~empty]
        if len(times):
            metric, stat = label.quantity or self._measure, label.stat or Stat.POINT
            self._series.append(History(key, [Series(replica, metric, times, values, stat)]))
            if len(self._series) > errors.MAX_SERIES:
                raise errors.too_many("series", errors.MAX_SERIES)

    def histories(self) -> list[History]:
        histories = {history.key: history for history in merge_histories(self._series)}
        self.repeated = _count(self._series) - _count(histories.values())
        for key in {key._replace(container="") for key in histories if key.container}:
            if key.kind:  # cAdvisor also reports each whole pod, which would count it twice.
                histories.pop(key, None)
        bounds = {owner: _join(tracks) for owner, tracks in self._bounds.items()}
        for (key, replica), tracks in self._by_replica(bounds, histories).items():
            histories.setdefault(key, History(key)).spans += _spans(replica, tracks)
        return [*histories.values(), *(one for one in self.loads if one.key in histories)]

    def _by_replica(
        self,
        bounds: dict[tuple[WorkloadKey, str, Bound], Track],
        histories: dict[WorkloadKey, History],
    ) -> dict[tuple[WorkloadKey, str], dict[Bound, Track]]:
        """A limit or request with no replica applies to every replica; with no name, to all."""
        given: dict[tuple[WorkloadKey, str], dict[Bound, Track]] = defaultdict(dict)
        for (key, replica, bound), track in bounds.items():
            given[key, replica][bound] = track
        shared = {key: given.pop((key, replica)) for key, replica in list(given) if not replica}
        for_all = shared.get(WorkloadKey(name=self._unnamed), {})
        for key, history in histories.items():
            general = shared.get(key) or shared.get(key._replace(kind="")) or for_all
            for series in history.series:
                for bound, track in general.items():
                    given[key, series.replica].setdefault(bound, _held_at(track, series.times))
        return given


def _count(histories: Iterable[History]) -> int:
    return sum(len(series.times) for history in histories for series in history.series)


def _join(tracks: list[Track]) -> Track:
    if len(tracks) == 1:
        return tidy(*tracks[0])
    times, values = zip(*tracks, strict=True)
    return tidy(np.concatenate(times), np.concatenate(values))


def _held_at(track: Track, times: Ints) -> Track:
    """The track's latest value at each of the times."""
    latest = np.searchsorted(track[0], times, side="right") - 1
    return times, np.where(latest < 0, UNKNOWN, track[1][latest])


def _spans(replica: str, tracks: dict[Bound, Track]) -> list[Span]:
    times, _ = _join(list(tracks.values()))
    limits, requests = (
        _held_at(tracks[bound], times)[1] if bound in tracks else np.full(len(times), UNKNOWN)
        for bound in Bound
    )
    return [
        Span(
            replica,
            int(times[first]),
            int(times[last]),
            _known(limits[first]),
            _known(requests[first]),
        )
        for first, last in runs(limits, requests)
    ]


def _known(size: int) -> int | None:
    return None if size == UNKNOWN else int(size)
