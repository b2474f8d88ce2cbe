"""A kill in one line."""

from lowtide.analysis.incidents.model import Facts
from lowtide.types import NO_LIMIT, Event, EventKind
from lowtide.units import DAY, format_bytes, format_duration, format_size

RECENT = 30 * DAY  # How far back earlier kills are counted.
_ORDINALS = "second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_VERBS = {EventKind.HEAP_FULL: "ran out of heap", EventKind.PROBE_KILL: "failed a probe"}
_KUBERNETES_WORDS = (EventKind.OOM_KILL, EventKind.EVICTION)


def headline(name: str, facts: Facts, events: list[Event], when: str) -> str:
    """thumbnailer OOMKilled at 08:52 UTC; limit 1 GiB, last seen at 320 MiB; fifth in 12 days"""
    event, sizes = facts.event, []
    verb = event.kind.label if event.kind in _KUBERNETES_WORDS else event.kind.label.lower()
    if facts.limit_bytes is not None:
        is_unlimited = facts.limit_bytes == NO_LIMIT
        sizes.append("no limit" if is_unlimited else f"limit {format_size(facts.limit_bytes)}")
    if facts.last:
        sizes.append(f"last seen at {format_bytes(facts.last.bytes)}")
    parts = f"{name} {_VERBS.get(event.kind, verb)} at {when}", ", ".join(sizes)
    return "; ".join(filter(None, (*parts, _count(event, events))))


def _count(event: Event, events: list[Event]) -> str:
    alike = [one.at for one in events if one.kind is event.kind and one[:3] < event[:3]]
    if not (times := [at for at in alike if event.at - at <= RECENT]):
        return ""
    return f"{_ordinal(len(times) + 1)} in {format_duration(max(event.at - min(times), 1))}"


def _ordinal(number: int) -> str:
    if number - 2 < len(_ORDINALS):
        return _ORDINALS[number - 2]
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if number // 10 % 10 == 1 else number % 10, "th")
    return f"{number:,}{ending}"
