"""A runtime that runs out of heap exits by itself, and Kubernetes calls that only an error."""

import re
from dataclasses import replace
from typing import TypeVar

from lowtide.analysis.runtime.identity import runtime_of
from lowtide.types import Event, EventKind, History, Metric, Runtime
from lowtide.units import MINUTE

FULL_HEAP = 0.9  # Of the maximum heap. A collector gives up before the last byte.
READING_MAX_AGE = 20 * MINUTE  # An older reading says little about an exit.
# ExitOnOutOfMemoryError gives 3. V8 aborts, and so do CrashOnOutOfMemoryError and native faults.
_EXIT_CODES: dict[Runtime | None, int] = {Runtime.JVM: 3, Runtime.NODE: 134}
AnyHistory = TypeVar("AnyHistory", bound=History)


def with_heap_exits(history: AnyHistory) -> AnyHistory:
    """Mark crashes as out-of-heap exits, by the runtime's exit code or by a full heap."""
    if not any(event.kind is EventKind.CRASH for event in history.events):
        return history
    code = _EXIT_CODES.get(runtime_of(history))
    used, largest = history.levels(Metric.HEAP_USED), history.levels(Metric.HEAP_MAX)
    if old_largest := history.levels(Metric.HEAP_OLD_MAX):
        # Garbage fills an old generation too, so only what a collection left counts.
        used, largest = history.levels(Metric.HEAP_LIVE), old_largest

    def share_of_heap(event: Event) -> float | None:
        if event.replica not in used or event.replica not in largest:
            return None
        own, most = used[event.replica], largest[event.replica]
        last = own.values[
            slice(*own.times.searchsorted((event.at - READING_MAX_AGE, event.at + 1)))
        ]
        size = most.values[max(int(most.times.searchsorted(event.at)) - 1, 0)]
        return float(last[-2:].max() / size) if len(last) and size else None

    def is_heap_exit(event: Event) -> bool:
        has_code = bool(code and re.search(rf"\bcode {code}\b", event.detail))
        return event.kind is EventKind.CRASH and (
            has_code or (share_of_heap(event) or 0) >= FULL_HEAP
        )

    events = [
        event._replace(kind=EventKind.HEAP_FULL) if is_heap_exit(event) else event
        for event in history.events
    ]
    return history if events == history.events else replace(history, events=events)
