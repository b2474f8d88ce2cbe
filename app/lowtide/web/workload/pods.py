"""The replicas of a range, each as a row of figures."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowtide.analysis.incidents.facts import TIMING_SLACK
from lowtide.analysis.model.lives import sampling_interval
from lowtide.analysis.model.present import find_present
from lowtide.fleet.models import STALE_SECONDS
from lowtide.jobs import queue
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.types import PROCESS_KILLED, Event, EventKind, History, Metric, Span, limits_at
from lowtide.units import HOUR, MINUTE

TAIL = 3 * HOUR  # Enough samples to know their interval, even if it is an hour.
# With many pods a short tail is tried first, since the long one has millions of samples.
MANY_PODS, SHORT_TAIL = 500, 20 * MINUTE


class Exits(NamedTuple):
    """A replica's events of one kind."""

    latest: Event
    number: int


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    last_seen: int  # In the range, as are all the figures.
    peak: int | None
    share_percent: float | None  # The highest use as a share of the limit at that time.
    age: int | None  # Of its last process, when it was last seen.
    release: str | None
    image: str | None
    node: str | None
    exits: list[Exits]

    @property
    def version(self) -> str | None:
        return self.image.rpartition("/")[2] if self.image else self.release


def pods_in(window: Window, buckets: Buckets, step: int, events: list[Event]) -> list[Pod]:
    """List the window's replicas, including those that ended before their first sample."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for span in sorted(window.spans(), key=lambda span: span.start):
        spans[span.replica].append(span)
    ended: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events:
        ended[event.replica].append(event)
    runs = buckets.runs()
    firsts = [first for first, _ in runs]
    peaks = np.maximum.reduceat(buckets.high, firsts).tolist() if runs else []
    names = [buckets.names[number] for number in buckets.replica[firsts].tolist()]
    rows = dict(zip(names, zip(runs, peaks, strict=True), strict=True))
    images = {one.key: one.image for one in window.releases()}
    pods = []
    for name in rows.keys() | ended.keys():
        own, own_events = spans.get(name) or [Span(name, 0, 0)], ended.get(name, [])
        last, peak, share = own[-1], None, None
        last_seen = max(last.end, own_events[-1].at if own_events else 0)
        if name in rows:
            (first, stop), peak = rows[name]
            last_seen = max(last_seen, buckets.times.item(stop - 1))
            times = buckets.times[first:stop]
            if last.limit_bytes and len(own) == 1 and last.start < times.item(0) + step:
                share = 100 * (peak / last.limit_bytes) or None
            elif last.limit_bytes:
                # An interval in which the limit changed is compared with the higher limit.
                limits = np.maximum(*(limits_at(own, times + n) for n in (0, step - 1)))
                shares = buckets.high[first:stop] / np.where(limits, limits, np.inf)
                share = 100 * float(shares.max()) or None
        last_seen = min(last_seen, window.end)
        # A sender may report an exit and not the new start. Samples after one are of a new process.
        exits = [one.at for one in own_events if one.detail != PROCESS_KILLED]
        started_at = max(
            [last.started_at or 0, *(at for at in exits if at + TIMING_SLACK < last.end)]
        )
        pod = Pod(
            name=name,
            last_seen=last_seen,
            peak=peak,
            share_percent=share,
            age=max(last_seen - started_at, 0) if started_at else None,
            release=last.release,
            image=images.get(last.release or ""),
            node=last.node,
            exits=_exits(own_events) if own_events else [],
        )
        pods.append(pod)
    return pods


def running_at(window: Window, measure: Metric, moment: int, pods: int) -> dict[str, int | None]:
    """The replicas that were running, with their latest reading unless raw samples have expired."""
    for seconds in (SHORT_TAIL, TAIL) if pods > MANY_PODS else (TAIL,):
        tail = window.at(moment - seconds, moment)
        series = History(window.workload.key, tail.series(measure)).levels(measure)
        if any(len(one.times) > 1 for one in series.values()):
            break
    if not series:
        hours = tail.buckets(measure, HOUR)
        return {hours.names[n]: None for n in hours.replica[hours.times > moment - HOUR]}
    # Another metric's samples may be a little newer than this one's.
    end = max(int(one.times[-1]) for one in series.values())
    if moment - end > max(STALE_SECONDS, 1.5 * sampling_interval(list(series.values()))):
        return {}
    running = find_present(series.values(), window.workload.kind, queue.now()).running
    return {one.replica: int(one.values[-1]) for one in running}


def _exits(events: list[Event]) -> list[Exits]:
    kinds = ([event for event in events if event.kind is kind] for kind in EventKind)
    return [Exits(own[-1], len(own)) for own in kinds if own]
