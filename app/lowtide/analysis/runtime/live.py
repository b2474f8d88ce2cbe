"""How much of a replica's memory its program really uses."""

from lowtide.types import History, Metric, Series


def live_heap(history: History) -> dict[str, Series]:
    """Each replica's heap without its garbage or, with no heap, what malloc has handed out."""
    for metric in (Metric.HEAP_LIVE, Metric.HEAP_OLD, Metric.HEAP_USED, Metric.ALLOCATOR_USED):
        if found := history.levels(metric):
            return found
    return {}
