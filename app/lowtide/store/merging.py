"""How later writes combine with earlier ones, and one source with another."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lowtide.store.buckets import Buckets
from lowtide.store.samples import Samples
from lowtide.types import LOW_ON_MEMORY, Event, EventKind, Ints, Metric, Series, Span
from lowtide.units import HOUR, LAST_TIME

SAME_EVENT_SECONDS = 120  # Sources that see a kill only at their next scrape differ by this much.
# A pod is evicted once, but sources date it by its notice or by its last container's end.
SAME_EVICTION_SECONDS = 300


def merge_series(pieces: Iterable[Series]) -> list[Series]:
    """Join pieces, given oldest write first. At one time, the later write wins."""
    return Samples.merge([Samples.of(pieces)]).series()


def prefer_series(by_source: list[tuple[Samples, bool]]) -> Samples:
    """Take each replica's samples from the first source that has it at the time.

    Each source's flag says whether it may add replicas that earlier sources lack. An unnamed
    replica stands for all replicas.
    """
    if len(by_source) == 1:
        return by_source[0][0]
    chosen: list[Series] = []
    for samples, adds_replicas in by_source:
        times: defaultdict[tuple[Metric, str | None], list[Ints]] = defaultdict(list)
        for one in chosen:
            times[one.metric, one.replica].append(one.times)
            times[one.metric, None].append(one.times)
        taken = {key: np.unique(np.concatenate(parts)) for key, parts in times.items()}
        for one in samples.series():
            free = np.ones(len(one.times), bool)
            for rival in (one.replica, "") if adds_replicas and one.replica else (None,):
                if (one.metric, rival) in taken:
                    free &= ~_is_covered(one.times, taken[one.metric, rival])
            if free.any():
                chosen.append(replace(one, times=one.times[free], values=one.values[free]))
    return Samples.merge([Samples.of(chosen)])


def prefer_hours(by_source: list[tuple[Buckets, bool]]) -> Buckets:
    """Like `prefer_series` for hourly rollups, taking each hour whole from one source."""
    chosen = by_source[0][0] if by_source else Buckets.join([])
    for part, adds_replicas in by_source[1:]:
        both = Buckets.join([chosen, part])
        is_old = np.arange(len(both.times)) < len(chosen.times)
        for_all = np.array([not (name and adds_replicas) for name in both.names], bool)[
            both.replica
        ]
        is_taken = np.isin(both.cells, both.cells[is_old])
        is_taken |= np.isin(both.times, both.times[is_old & for_all])
        is_taken |= for_all & np.isin(both.times, both.times[is_old])
        chosen = both.where(is_old | ~is_taken)
    return chosen


def _is_covered(times: Ints, taken: Ints) -> NDArray[np.bool_]:
    """Flag the times within one interval of a `taken` time, or in a gap of up to an hour."""
    interval = min(np.median(np.diff(taken)), HOUR) if len(taken) > 1 else 1
    edges = np.concatenate([[-LAST_TIME], taken, [2 * LAST_TIME]])
    after = edges.searchsorted(times)
    since, until = times - edges[after - 1], edges[after] - times
    return np.asarray((since + until <= HOUR) | (np.minimum(since, until) < interval))


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Let later spans overwrite earlier ones, and join neighbours with equal values."""
    by_replica: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        painted = by_replica[span.replica]
        if not painted or painted[-1].end < span.start:
            painted.append(span)
            continue
        first = bisect_left(painted, span.start, key=lambda old: old.end)
        last = bisect_right(painted, span.end, key=lambda old: old.start)
        nodes = {span.node} if span.node else {old.node for old in painted[first:last]}
        pieces = [span._replace(node=nodes.pop()) if len(nodes) == 1 else span]
        if first < last and painted[first].start < span.start:
            pieces.insert(0, painted[first]._replace(end=span.start - 1))
        if first < last and painted[last - 1].end > span.end:
            pieces.append(painted[last - 1]._replace(start=span.end + 1))
        painted[first:last] = pieces
    joined: list[Span] = []
    for replica in sorted(by_replica):
        painted = by_replica[replica]
        joined += painted if len(painted) == 1 else _joined(painted)
    return joined


def _joined(spans: list[Span]) -> Iterator[Span]:
    """Join a replica's equal spans. An unknown node matches any node."""
    run = spans[0]
    end, node = run.end, run.node
    for span in spans:
        has_moved = node and span.node and node != span.node
        if has_moved or run[3:-1] != span[3:-1]:
            yield run._replace(end=end, node=node)
            run, node = span, span.node
        end, node = span.end, span.node or node
    yield run._replace(end=end, node=node)


def merge_events(sightings: Iterable[tuple[int, Event]]) -> list[Event]:
    """Deduplicate (source id, event) pairs, keeping the most specific cause of each event."""
    merged: list[Event] = []
    witnesses: set[int] = set()
    for source_id, event in sorted(sightings, key=lambda seen: (seen[1].replica, *seen[::-1])):
        tolerance = 0 if source_id in witnesses else SAME_EVENT_SECONDS
        if merged and merged[-1].kind is event.kind is EventKind.EVICTION:
            tolerance = SAME_EVICTION_SECONDS
        if merged and merged[-1].replica == event.replica and event.at - merged[-1].at <= tolerance:
            merged[-1] = min(merged[-1], event, key=_most_telling_first)
            witnesses.add(source_id)
        else:
            merged.append(event)
            witnesses = {source_id}
    return sorted(merged)


def _most_telling_first(event: Event) -> tuple[int, bool, bool]:
    return (
        list(EventKind).index(event.kind),
        LOW_ON_MEMORY not in event.detail,
        event.exit_code is None,
    )
