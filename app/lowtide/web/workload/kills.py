"""Kills, crashes and restarts, as the charts mark them."""

from typing import Any

from lowtide.analysis.runtime.exits import READING_MAX_AGE, with_heap_exits
from lowtide.store.reading import Window
from lowtide.types import Event, EventKind, Metric

HEAP_METRICS = (Metric.HEAP_USED, Metric.HEAP_LIVE, Metric.HEAP_MAX, Metric.HEAP_OLD_MAX)
SLOTS = 200  # Across the chart. A crash loop has thousands of events, a few to each pixel.


def named_events(window: Window) -> list[Event]:
    """The window's events, oldest first, with crashes from a full heap marked HEAP_FULL."""
    events = window.events()
    if not (crashes := [event for event in events if event.kind is EventKind.CRASH]):
        return events
    crashed = {event.replica for event in crashes}
    around = window.at(crashes[0].at - READING_MAX_AGE, crashes[-1].at, crashed)
    named = with_heap_exits(around.history(HEAP_METRICS)).events
    kinds = {(event.at, event.replica): event.kind for event in named}
    return [one._replace(kind=kinds.get((one.at, one.replica), one.kind)) for one in events]


def kill_marks(events: list[Event], start: int, end: int, focus: str) -> list[dict[str, Any]]:
    """Group nearby events of one kind into a mark at the latest. `focus` is grouped apart."""
    groups: dict[tuple[int, EventKind, bool], list[Event]] = {}
    for event in events:
        slot = SLOTS * (event.at - start) // max(end - start, 1)
        groups.setdefault((slot, event.kind, event.replica == focus), []).append(event)
    return [
        {
            "at": group[-1].at,
            "kind": kind,
            "label": kind.label,
            "replica": group[-1].replica,
            "count": len(group),
        }
        for (_, kind, _), group in groups.items()
    ]
