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
_PEAK_STEP = 16 * MIB  # A peak is only a lower bound, and round figures take little room.
_IN_METASPACE = "Compressed Class Space"
_GO_SMALLEST_GOAL = 4 * MIB  # At GOGC=100. The goal stays there however little is live.
_GO_UNBOUND_SHARE = 0.8  # Of GOMEMLIMIT. Above it, fragmentation may have lowered the goal.


def jvm_pools(pool: str, *metrics: Term, heap: dict[str, str]) -> tuple[Figure, ...]:
    """JVM figures from the pools' used, committed, max and (optional) after-GC metrics.

    Each metric has a series per `pool` label. The labels in `heap` select the heap's pools.
    """
    used, committed, largest, *left = (term.only(**{pool: ".+"}) for term in metrics)
    old, shared, twin = ({pool: names} for names in (_OLD_POOLS, _SHARED_POOLS, _TWIN_POOLS))
    non_heap = committed.without(**heap).without(**{pool: _IN_METASPACE})
    return (
        figure(Metric.HEAP_USED, used.only(**heap).over(pool)),
        figure(Metric.HEAP_PEAK, used.only(**heap).over(pool), formula=_coarse),
        figure(Metric.HEAP_OLD, used.only(**old).over(pool)),
        *(figure(Metric.HEAP_LIVE, term.only(**old).over(pool)) for term in left),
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
        figure(Metric.HEAP_OLD_MAX, largest.only(**old).without(**shared).over(pool)),
        figure(Metric.NON_HEAP, non_heap.over(pool)),
    )


def _coarse(size: Floats) -> Floats:
    return size // _PEAK_STEP * _PEAK_STEP


def plus_any(first: Floats, *others: Floats) -> Floats:
    """A sum whose later parts may be missing."""
    return first + sum(np.where(other > 0, other, 0) for other in others)


def plus(first: Floats, *others: Floats) -> Floats:
    return sum(others, first)


def minus(whole: Floats, part: Floats) -> Floats:
    return whole - part


def given(value: Floats, condition: Floats) -> Floats:
    return np.where(np.isnan(condition), np.nan, value)


def ruby_slots(*counts: Floats) -> Floats:
    return RUBY_SLOT_BYTES * plus(*counts)


def go_limit(limit: Floats) -> Floats:
    return np.where(limit < UNLIMITED, limit, np.nan)


def go_live(goal: Floats, percent: Floats, limit: Floats, total: Floats, heap: Floats) -> Floats:
    """The next collection is due at GOGC percent over the live heap, unless the limit is nearer."""
    share = np.where((percent > 0) & (percent < UNLIMITED), percent / 100, np.nan)
    unbound = goal + total - heap < _GO_UNBOUND_SHARE * limit
    return np.where(unbound & (goal > _GO_SMALLEST_GOAL * share), goal / (1 + share), np.nan)


def otel_live(goal: Floats, percent: Floats, limit: Floats, stacks: Floats) -> Floats:
    """OpenTelemetry leaves the limit out where there is none."""
    return go_live(goal, percent, np.nan_to_num(limit, nan=UNLIMITED), stacks, np.zeros_like(goal))
