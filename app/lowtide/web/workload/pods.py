"""The replicas of a range, each as a row of figures."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowtide.analysis.incidents.facts import TIMING_SLACK
from lowtide.findings.summary import is_live
from lowtide.fleet.models import STALE_SECONDS, Workload
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.store.releases import read_releases
from lowtide.types import PROCESS_KILLED, Event, EventKind, Metric, Span, limits_at
from lowtide.units import HOUR

TAIL = 3 * HOUR  # Enough samples to know their interval, even if it is an hour.


class Exits(NamedTuple):
    """A replica's events of one kind."""

    latest: Event
    number: int


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    last_seen: int  # In the range, as are all the figures.
    peak: int | None
    share_percent: float | None  # The highest, of the limit that it had at the time.
    age: int | None  # Of its last process, when it was last seen.
    release: str | None
    image: str | None
    node: str | None
    exits: list[Exits]

    @property
    def version(self) -> str | None:
        return self.image.rpartition("/")[2] if self.image else self.release


def pods_in(window: Window, buckets: Buckets, step: int, events: list[Event]) -> list[Pod]:
    """Also those that ended before any sample was taken."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for span in sorted(window.spans(), key=lambda span: span.start):
        spans[span.replica].append(span)
    ended: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events:
        ended[event.replica].append(event)
    rows = {buckets.names[buckets.replica[a]]: slice(a, b) for a, b in buckets.runs()}
    images = {one.key: one.image for one in read_releases(window.workload).values()}
    pods = []
    for name in rows.keys() | ended.keys():
        own = rows.get(name, slice(0))
        times, highs = buckets.times[own], buckets.high[own]
        last = spans[name][-1] if spans[name] else Span(name, 0, 0)
        seen = [*times[-1:].tolist(), *(event.at for event in ended[name][-1:]), last.end]
        last_seen, share = min(max(seen), window.end), None
        if last.limit_bytes and len(times):
            # An interval in which the limit changed is held against the higher one.
            limits = np.maximum(*(limits_at(spans[name], times + n) for n in (0, step - 1)))
            share = 100 * float(np.max(highs / np.where(limits, limits, np.inf))) or None
        # A sender may report an exit and not the new start. Samples after one are of a new process.
        exits = [one.at for one in ended[name] if one.detail != PROCESS_KILLED]
        started_at = max(
            [last.started_at or 0, *(at for at in exits if at + TIMING_SLACK < last.end)]
        )
        pod = Pod(
            name=name,
            last_seen=last_seen,
            peak=int(highs.max()) if len(highs) else None,
            share_percent=share,
            age=max(last_seen - started_at, 0) if started_at else None,
            release=last.release,
            image=images.get(last.release or ""),
            node=last.node,
            exits=_exits(ended[name]),
        )
        pods.append(pod)
    return pods


def running_at(workload: Workload, measure: Metric, moment: int) -> dict[str, int | None]:
    """The replicas that were running, with their latest reading unless raw samples have expired."""
    tail = Window(workload, max(moment - TAIL, 0), moment)
    series = tail.history([measure]).levels(measure)
    if not series:
        hours = tail.buckets(measure, HOUR)
        return {hours.names[n]: None for n in hours.replica[hours.times > moment - HOUR]}
    # Another metric's samples may be a little newer than this one's.
    end = max(int(one.times[-1]) for one in series.values())
    end = end if moment - end <= STALE_SECONDS else moment
    return {name: int(one.values[-1]) for name, one in series.items() if is_live(one, end)}


def _exits(events: list[Event]) -> list[Exits]:
    kinds = ([event for event in events if event.kind is kind] for kind in EventKind)
    return [Exits(own[-1], len(own)) for own in kinds if own] if events else []
