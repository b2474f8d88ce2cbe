"""How the JVM's pools and Go's statistics become our metrics, under whatever names they come."""

import numpy as np

from lowtide.sources.runtimes.terms import Figure, Term, figure
from lowtide.types import Floats, Metric
from lowtide.units import MIB

UNLIMITED = 2.0**60  # Go reports the largest integer for no limit.
RUBY_SLOT_BYTES = 40  # The smallest. Ruby 3.2 added larger slots, which no exporter tells apart.

# For libraries that do not say which pools are the heap's. The lower-case ones are OpenJ9's.
HEAP_POOLS = (
    ".*(Eden|Survivor) Space|.*(Old|Young) Gen.*|Tenured Gen|ZHeap|Shenandoah|Epsilon Heap"
    "|(nursery|tenured|balanced).*"
)
_OLD_POOLS = ".*Old Gen.*|Tenured Gen|tenured.*|balanced-old"
# Each of these collectors' pools reports the whole heap's maximum, or none.
_SHARED_POOLS = "G1 .*|ZGC .*|Shenandoah.*|balanced-.*"
# The other collectors have two survivor spaces, and report one.
_TWIN_POOLS = "(PS |Par )?Survivor Space"
_IN_METASPACE = "Compressed Class Space"
_GO_SMALLEST_GOAL = 4 * MIB  # At GOGC=100. The goal stays there however little is live.
_GO_UNBOUND_SHARE = 0.8  # Of GOMEMLIMIT. Above it, fragmentation may have lowered the goal.


def jvm_pools(
    pool: str,
    used: Term,
    committed: Term,
    largest: Term,
    *,
    heap: dict[str, str],
    after_collection: Term | None = None,
) -> tuple[Figure, ...]:
    """From metrics with a series for each `pool`. The labels in `heap` pick the heap's."""
    used, committed, largest = (term.only(**{pool: ".+"}) for term in (used, committed, largest))
    old, shared, twin = ({pool: names} for names in (_OLD_POOLS, _SHARED_POOLS, _TWIN_POOLS))
    non_heap = committed.without(**heap).without(**{pool: _IN_METASPACE})
    live = [after_collection.only(**old).over(pool)] if after_collection else []
    return (
        figure(Metric.HEAP_USED, used.only(**heap).over(pool)),
        figure(Metric.HEAP_OLD, used.only(**old).over(pool)),
        *(figure(Metric.HEAP_LIVE, term) for term in live),
        figure(
            Metric.HEAP_COMMITTED,
            committed.only(**heap).over(pool),
            committed.only(**twin),
            formula=plus_any,
        ),
        figure(Metric.HEAP_MAX, largest.only(**shared)),
        figure(
            Metric.HEAP_MAX,
            largest.only(**heap).without(**shared).over(pool),
            largest.only(**twin),
            formula=plus_any,
        ),
        figure(Metric.NON_HEAP, non_heap.over(pool)),
    )


def plus_any(first: Floats, *others: Floats) -> Floats:
    """A sum whose later parts may be missing."""
    return first + sum(np.where(other > 0, other, 0) for other in others)


def minus(whole: Floats, *parts: Floats) -> Floats:
    return whole - sum(parts)


def ruby_slots(*counts: Floats) -> Floats:
    return RUBY_SLOT_BYTES * sum(counts[1:], counts[0])


def go_limit(limit: Floats) -> Floats:
    return np.where(limit < UNLIMITED, limit, np.nan)


def go_live(goal: Floats, percent: Floats, limit: Floats, overhead: Floats) -> Floats:
    """The next collection is due at GOGC percent over the live heap, unless the limit is nearer."""
    follows = (percent > 0) & (percent < UNLIMITED) & (goal > _GO_SMALLEST_GOAL * percent / 100)
    unbound = goal + overhead < _GO_UNBOUND_SHARE * limit
    return np.where(follows & unbound, goal / (1 + percent / 100), np.nan)
