"""Kills that come close together are one incident."""

from collections import Counter
from collections.abc import Iterator

from lowtide.fleet.models import AnnotationKind
from lowtide.ingest.marks import Mark
from lowtide.types import Event, EventKind
from lowtide.units import MINUTE, plural

BURST_GAP_SECONDS = 30 * MINUTE  # Well over the five minutes that a crash loop backs off.
INCIDENT_NOUNS = {
    EventKind.OOM_KILL: "OOM kill",
    EventKind.HEAP_FULL: "out-of-memory exit",
    EventKind.PROBE_KILL: "probe kill",
    EventKind.KILL: "unexplained kill",
    EventKind.EVICTION: "memory eviction",
}


def incident_marks(events: list[Event]) -> Iterator[Mark]:
    bursts: list[list[Event]] = []
    for event in sorted(event for event in events if event.kind in INCIDENT_NOUNS):
        if not bursts or event.at - bursts[-1][-1].at > BURST_GAP_SECONDS:
            bursts.append([])
        bursts[-1].append(event)
    for burst in bursts:
        counts = Counter(INCIDENT_NOUNS[event.kind] for event in burst)
        lines = dict.fromkeys(f"{one.replica}: {one.detail}".rstrip(": ") for one in burst)
        yield Mark(
            [f"incident:{event.at}" for event in burst],
            AnnotationKind.INCIDENT,
            burst[0].at,
            burst[-1].at if burst[-1].at > burst[0].at else None,
            ", ".join(plural(count, noun) for noun, count in counts.items()),
            "\n".join(lines),
        )
