"""A replica's memory up to a kill, with its limit and its siblings, laid out for an SVG."""

import math
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
from django.utils import timezone

from lowtide.analysis.incidents.model import Facts
from lowtide.incidents.incident import Incident
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.store.retention import samples_have_expired
from lowtide.types import Ints, Metric
from lowtide.units import DAY, HOUR, MINUTE, format_bytes, to_datetime

MOST_POINTS = 400
FAR_LIMIT = 8  # A limit this many times the peak would flatten every line.
_TICKS = (*(n * MINUTE for n in (5, 15, 30)), *(n * HOUR for n in (1, 2, 3, 6, 12)), DAY, 4 * DAY)


@dataclass
class Chart:
    """Positions are percentages from the left and from the top."""

    start: int
    end: int
    top: float
    is_hourly: bool
    own: str = ""
    siblings: list[str] = field(default_factory=list)
    limit_y: str | None = None
    kill_x: str = ""
    others_x: list[str] = field(default_factory=list)
    readings: list[tuple[str, str, str]] = field(default_factory=list)  # Each with its tooltip.

    def x(self, time: float) -> str:
        return f"{100 * (time - self.start) / (self.end - self.start):.2f}"

    def y(self, size: float) -> str:
        return f"{100 - 100 * size / self.top:.2f}"

    @property
    def size_ticks(self) -> list[tuple[str, str]]:
        step = 2 ** math.ceil(math.log2(self.top / 5))
        return [(self.y(size), format_bytes(size)) for size in np.arange(0, self.top, step)]

    @property
    def time_ticks(self) -> list[tuple[str, str]]:
        length = self.end - self.start
        step = next((one for one in _TICKS if length / one <= 5), _TICKS[-1])
        zone_offset = timezone.localtime(to_datetime(self.end)).utcoffset() or timedelta()
        inner = self.start + length // 25, self.end - length // 25
        first = inner[0] + -(inner[0] + int(zone_offset.total_seconds())) % step
        moments = {at: timezone.localtime(to_datetime(at)) for at in range(first, inner[1], step)}
        return [
            (
                self.x(at),
                f"{one.day} {one:%b}"
                if step >= DAY or not one.hour + one.minute
                else f"{one:%H:%M}",
            )
            for at, one in moments.items()
        ]


def chart_of(incident: Incident) -> Chart | None:
    facts, at = incident.facts, incident.event.at
    times = [reading.at for reading in facts.readings] or [at - DAY]
    before = max(HOUR, 2 * (at - times[0]), (at - (incident.explanation.since or at)) * 5 // 4)
    if facts.age is not None and facts.age < HOUR // 2:
        before = max(10 * MINUTE, 2 * facts.age)
    if has_expired := samples_have_expired(incident.workload, at - before, at):
        before = max(before, DAY)
    start, end = at - before, at + before // 6
    step = max(1, (end - start) // MOST_POINTS)
    step = HOUR if has_expired else min(step, HOUR)
    window = Window(incident.workload, start, end)
    buckets = window.buckets(facts.measure or Metric.WORKING_SET, HOUR if step == HOUR else 1)
    lines = _lines(buckets, facts, start, step)
    if not lines:
        return None
    peak = max([int(values.max()) for _, values in lines.values()] + [1024])
    limit = facts.limit_bytes if facts.limit_bytes and facts.limit_bytes < FAR_LIMIT * peak else 0
    chart = Chart(start, end, 1.1 * max(peak, limit), step == HOUR)
    kills = sorted((*incident.burst, *incident.earlier))
    paths = {
        name: _path(chart, *line, step, [one.at for one in kills if one.replica == name])
        for name, line in lines.items()
    }
    chart.own, chart.siblings = paths.pop(facts.event.replica, ""), list(paths.values())
    chart.limit_y, chart.kill_x = chart.y(limit) if limit else None, chart.x(at)
    others = (one.at for one in kills if one != incident.event)
    chart.others_x = sorted({chart.x(time) for time in others if start <= time <= end})
    chart.readings = [
        (chart.x(time), chart.y(size), f"{_clock(time)}: {format_bytes(size)}")
        for time, size in facts.readings[-1 if before > 2 * HOUR else 0 :]
        if time >= start and size < chart.top
    ]
    return chart


def _lines(buckets: Buckets, facts: Facts, start: int, step: int) -> dict[str, tuple[Ints, Ints]]:
    """The highest reading of each step, at its own time."""
    lines = {}
    for name in (facts.event.replica, *(sibling.replica for sibling in facts.siblings)):
        own = buckets.of([name])
        own = own.where((own.times >= start) & (own.high > 0))
        order = np.lexsort((own.high, own.times // step))
        highest = order[np.diff(own.times[order] // step, append=-1) != 0]
        if len(highest):
            lines[name] = own.times[highest], own.high[highest]
    return lines


def _path(chart: Chart, times: Ints, values: Ints, step: int, kills: list[int]) -> str:
    """A line is broken where readings are missing, and where its process ended."""
    gaps = np.diff(times)
    longest = 3 * max(step, float(np.median(gaps)) if len(gaps) else 0)
    breaks = (gaps > longest) | (np.diff(np.searchsorted(kills, times)) > 0)
    points = zip([True, *breaks], times.tolist(), values.tolist(), strict=True)
    return "".join(
        f"M{chart.x(at)} {chart.y(size)}h0" if is_first else f"L{chart.x(at)} {chart.y(size)}"
        for is_first, at, size in points
    )


def _clock(time: int) -> str:
    return f"{timezone.localtime(to_datetime(time)):%H:%M:%S}"
