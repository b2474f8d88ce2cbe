"""A replica's memory up to a kill, with its limit and its siblings, laid out for an SVG."""

from dataclasses import dataclass, field

import numpy as np
from django.utils import timezone

from lowtide import charts
from lowtide.analysis.incidents.model import Facts
from lowtide.incidents.incident import Incident
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.store.retention import samples_have_expired
from lowtide.types import Ints, Metric
from lowtide.units import DAY, HOUR, MINUTE, format_bytes, to_datetime

MOST_POINTS = 400
FAR_LIMIT = 8  # A limit this many times the peak would flatten every line.


@dataclass
class Chart:
    """Positions are percentages from the left and from the top."""

    start: int
    end: int
    is_hourly: bool
    size_ticks: list[charts.Tick]
    time_ticks: list[charts.Tick]
    own: str = ""
    siblings: list[str] = field(default_factory=list)
    limit_y: float | None = None
    kill_x: float = 0
    others_x: list[float] = field(default_factory=list)
    readings: list[tuple[float, float, str]] = field(default_factory=list)  # With tooltips.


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
    drawn = {facts.event.replica, *(sibling.replica for sibling in facts.siblings)}
    window = Window(incident.workload, start, end, drawn)
    buckets = window.buckets(facts.measure or Metric.WORKING_SET, HOUR if step == HOUR else 1)
    lines = _lines(buckets, facts, start, step)
    if not lines:
        return None
    peak = max([int(values.max()) for _, values in lines.values()] + [1024])
    limit = facts.limit_bytes if facts.limit_bytes and facts.limit_bytes < FAR_LIMIT * peak else 0
    scale = charts.Scale(start, end, 1.1 * max(peak, limit))
    time_ticks = scale.time_ticks(timezone.get_current_timezone(), most=5, margin=0.04)
    chart = Chart(start, end, step == HOUR, scale.size_ticks(), time_ticks)
    kills = sorted((*incident.burst, *incident.earlier))
    paths = {
        name: _path(scale, *line, step, [one.at for one in kills if one.replica == name])
        for name, line in lines.items()
    }
    chart.own, chart.siblings = paths.pop(facts.event.replica, ""), list(paths.values())
    chart.limit_y, chart.kill_x = scale.y(limit) if limit else None, scale.x(at)
    others = (one.at for one in kills if one != incident.event)
    chart.others_x = sorted({round(scale.x(time), 2) for time in others if start <= time <= end})
    chart.readings = [
        (scale.x(time), scale.y(size), f"{_clock(time)}: {format_bytes(size)}")
        for time, size in facts.readings[-1 if before > 2 * HOUR else 0 :]
        if time >= start and size < scale.largest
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


def _path(scale: charts.Scale, times: Ints, values: Ints, step: int, kills: list[int]) -> str:
    """A line is broken where readings are missing, and where its process ended."""
    breaks = charts.gaps(times, step) | (np.diff(np.searchsorted(kills, times)) > 0)
    return charts.path(charts.runs(scale.x(times), scale.y(values), breaks))


def _clock(time: int) -> str:
    return f"{timezone.localtime(to_datetime(time)):%H:%M:%S}"
