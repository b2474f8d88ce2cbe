"""What a workload is given today, and what it was given before."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from lowtide.analysis.model.lives import SHORTEST_GAP
from lowtide.types import Event, History, Span

REAL_CHANGE_SHARE = 0.05  # Smaller changes are rounding, or a hypervisor's ballooning.


class Allocation(NamedTuple):
    """One replica's limit, request and CPU. None is unknown, and 0 is not set."""

    limit_bytes: int | None = None
    request_bytes: int | None = None
    cpu_millicores: int | None = None


def paid_bytes(size: Allocation | Span) -> int:
    """What is reserved: the request, or the limit where there is none."""
    return size.request_bytes or size.limit_bytes or 0


def is_same_size(size: int, other: int) -> bool:
    return min(size, other) >= max(size, other) * (1 - REAL_CHANGE_SHARE)


def current_allocation(spans: Sequence[Span], skew: int = 0) -> Allocation:
    """The newest known value of each size. In a rollout, that of the replica that got it last.

    `skew` is how far a replica's fast clock puts the newest span past the present.
    """
    live_since = max((span.end for span in spans), default=0) - skew - SHORTEST_GAP
    live = [span for span in spans if span.end >= live_since]

    def newest(name: str) -> int | None:
        size = attrgetter(name)
        known = [one for one in live if size(one) is not None]
        known = known or [one for one in spans if size(one) is not None]
        if len(sizes := set(map(size, known))) < 2:
            return next(iter(sizes), None)
        replicas = {span.replica for span in known}
        given_at = first_given([span for span in spans if span.replica in replicas])
        last = max(
            known, key=lambda one: (min(one.end, live_since), given_at[one], paid_bytes(one))
        )
        return int(size(last))

    return Allocation(*map(newest, Allocation._fields))


def first_given(spans: Sequence[Span]) -> dict[Span, int]:
    """When each span's replica got those sizes. A restart begins a span, but changes no size."""
    sizes = attrgetter(*Allocation._fields)
    given_at: dict[Span, int] = {}
    last: dict[str, Span] = {}
    for span in sorted(spans, key=lambda span: span.start):
        before = last.get(span.replica)
        is_same = before and sizes(before) == sizes(span)
        given_at[span] = given_at[before] if before and is_same else span.start
        last[span.replica] = span
    return given_at


def limits_when(history: History, events: Sequence[Event]) -> list[int | None]:
    """The limit of each event's replica then, or else the one most recently given out."""
    if not events:
        return []
    ordered = sorted(history.spans, key=lambda span: span.start)
    by_replica = history.spans_by_replica()

    def limit(event: Event) -> int | None:
        for own in (by_replica.get(event.replica, []), ordered):
            if count := bisect_right(own, event.at, key=lambda span: span.start):
                return own[count - 1].limit_bytes
        return None

    return list(map(limit, events))
