"""Turn the terms read from each process into one replica's runtime series."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lowtide.sources.runtimes.libraries import LIBRARIES
from lowtide.sources.runtimes.terms import Library, Term
from lowtide.types import Floats, Ints, Metric, Runtime, Series, tidy

# These tell apart the processes behind one address.
WORKER_LABELS = ("pid", "worker", "worker_id", "process_pid")

Track = tuple[Ints, Ints]  # Rising times, and their values.

_RANKS = {library: rank for rank, library in enumerate(LIBRARIES)}
_USERS: dict[Term, list[Library]] = {}
for _library in LIBRARIES:
    for _term in _library.terms:
        _USERS.setdefault(_term, []).append(_library)
TERMS: dict[str, list[Term]] = {}  # By name in lower case, as Azure gives it.
for _term in _USERS:
    TERMS.setdefault(_term.name.lower(), []).append(_term)


class ExportedSeries(NamedTuple):
    """One series, without its negative or missing values."""

    name: str
    labels: Mapping[str, str]
    times: Ints
    values: Ints


class RuntimeReport(NamedTuple):
    """What one library says of one process, or of several together. NaN is no reading."""

    library: Library
    times: Ints
    figures: dict[Metric, Floats]


def tracks_of(exported: Iterable[ExportedSeries]) -> dict[Term, Track]:
    """The terms in one process's series, for a source with no query language to work them out."""
    parts: dict[Term, dict[tuple[str, ...], list[ExportedSeries]]] = defaultdict(dict)
    for one in exported:
        for term in TERMS.get(one.name.lower(), ()):
            if term.matches(one.labels):
                part = tuple(one.labels.get(label, "") for label in term.parts)
                parts[term].setdefault(part, []).append(one)
    tracks = {}
    for term, copies in parts.items():
        distinct = [
            tidy(np.concatenate([x.times for x in same]), np.concatenate([x.values for x in same]))
            for same in copies.values()
        ]
        times = _union([own for own, _ in distinct])
        total = np.nansum([_placed(*track, times) for track in distinct], axis=0)
        tracks[term] = times, total.astype(np.int64)
    return tracks


def read_process(tracks: Mapping[Term, Track]) -> list[RuntimeReport]:
    """A report from each library that the process has."""
    times = _union([own for term, (own, _) in tracks.items() if term.take != "setting"])
    if not len(times):
        return []
    values = {
        term: (_held if term.take == "setting" else _placed)(*track, times)
        for term, track in tracks.items()
    }
    missing = np.full(len(times), np.nan)
    reports = []
    for library in sorted({one for term in tracks for one in _USERS[term]}, key=_RANKS.__getitem__):
        figures: dict[Metric, Floats] = {}
        for one in library.figures:
            if one.terms[0] in values:
                found = one.formula(*(values.get(term, missing) for term in one.terms))
                # A live heap is 0 until it is first measured, and a maximum until it is set.
                known = found >= 0 if one.metric in (Metric.BUFFERS, Metric.HEAP_OLD) else found > 0
                if known.any():
                    _fill(figures, one.metric, np.where(known, found, np.nan))
        if figures or any(term in values for term in library.signs):
            reports.append(RuntimeReport(library, times, figures))
    return reports


def add_up(workers: Sequence[RuntimeReport], step: int = 0) -> RuntimeReport:
    """Sum one library's reports over the worker processes of one replica.

    A `step` says that each reading stands for that long. It then holds both a worker that ended and
    the one that replaced it, so only those that were there in the step before are counted.
    """
    if len(workers) == 1:
        return workers[0]
    times = _union([one.times for one in workers])
    there = [np.isin(times, one.times) for one in workers]
    if step:
        stayed = [
            np.isin(times - step, one.times) & now for one, now in zip(workers, there, strict=True)
        ]
        there = list(np.where(np.any(stayed, axis=0), stayed, there))
    figures = {}
    for metric in {metric for one in workers for metric in one.figures}:
        # A worker that is there with no reading makes the sum NaN, since a part would mislead.
        figures[metric] = np.zeros(len(times))
        for one, counted in zip(workers, there, strict=True):
            own = _placed(one.times, one.figures.get(metric, np.nan), times)
            figures[metric] += np.where(counted, own, 0)
    return RuntimeReport(workers[0].library, times, figures)


def runtimes_in(reports: Iterable[RuntimeReport]) -> set[Runtime]:
    return {one.library.runtime for one in reports if one.library.runtime}


def series_of(replica: str, reports: Sequence[RuntimeReport], start: int, end: int) -> list[Series]:
    """One series per metric. Where reports overlap, the library listed first wins."""
    times = _union([one.times for one in reports])
    figures: dict[Metric, Floats] = {}
    for report in sorted(reports, key=lambda one: _RANKS[one.library]):
        for metric, values in report.figures.items():
            _fill(figures, metric, _placed(report.times, values, times))
    wanted = (times >= start) & (times <= end)
    return [
        Series(replica, metric, times[kept], values[kept].astype(np.int64))
        for metric, values in figures.items()
        if (kept := wanted & (values < 2.0**62)).any()
    ]


def _fill(figures: dict[Metric, Floats], metric: Metric, values: Floats) -> None:
    known = figures.get(metric)
    figures[metric] = values if known is None else np.where(np.isnan(known), values, known)


def _union(times: list[Ints]) -> Ints:
    if len({one.tobytes() for one in times}) == 1:
        return times[0]
    return np.unique(np.concatenate(times)) if times else np.empty(0, np.int64)


def _placed(own: Ints, values: Ints | Floats | float, times: Ints) -> Floats:
    """Spread values onto `times`, a superset of `own`, with NaN elsewhere."""
    placed = np.empty(len(times))
    if len(own) == len(times):
        placed[:] = values
    else:
        placed[:] = np.nan
        placed[times.searchsorted(own)] = values
    return placed


def _held(own: Ints, values: Ints, times: Ints) -> Floats:
    return np.append(np.nan, values)[own.searchsorted(times, side="right")]
