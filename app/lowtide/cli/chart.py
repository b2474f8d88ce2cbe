"""A workload's chart in the HTML report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowtide import charts
from lowtide.analysis.finding import DetectedFinding, FindingKind
from lowtide.charts import Scale, Tick
from lowtide.types import History, Ints, Metric, Series
from lowtide.units import MINUTE

WIDTH, HEIGHT = 1000, 400  # The SVG's view box, which is stretched to the page.
COLUMN = 2  # Each column this wide keeps its lowest and highest sample, so no spike is lost.
MAX_POINTS = 40_000  # Past this, replicas are drawn as one band, to keep the file small.


class Shade(NamedTuple):
    x: int
    width: int


@dataclass(frozen=True, slots=True)
class Chart:
    lines: dict[str, str]  # An SVG path for each replica.
    limit: str
    advised: int | None  # The height of the advised limit.
    shades: list[Shade]  # One for each finding, in their order.
    times: list[Tick]
    sizes: list[Tick]


def draw(
    history: History, measure: Metric, findings: Sequence[DetectedFinding], advised: int | None
) -> Chart:
    replicas = history.peaks(measure)
    start = min(int(one.times[0]) for one in replicas.values())
    end = max(start + MINUTE, *(int(one.times[-1]) for one in replicas.values()))
    peak = max(int(one.values.max()) for one in replicas.values())
    # A limit far above the memory would flatten it, so the chart leaves that out.
    levels = [advised or 0, *(span.limit_bytes or 0 for span in history.spans)]
    highest = max(1024, peak, *(level for level in levels if level <= 4 * peak))
    scale = Scale(start, end, highest * 1.08, WIDTH, HEIGHT)
    lines = {replica: _line(one, scale) for replica, one in replicas.items()}
    if sum(line.count(",") for line in lines.values()) > MAX_POINTS:
        lines = {"All replicas": _band(list(replicas.values()), scale)}
    shades = []
    for finding in findings:
        last = finding.start if finding.kind is FindingKind.STEP else finding.end
        left, right = _x(scale, [finding.start, last]).tolist()
        shades.append(Shade(min(left, WIDTH - 4), max(right - left, 4)))
    advised_y = round(scale.y(advised)) if advised and advised <= highest else None
    axes = Scale(start, end, scale.largest)
    return Chart(
        lines, _limit(history, scale), advised_y, shades, axes.time_ticks(), axes.size_ticks()
    )


def _x(scale: Scale, times: Ints | Sequence[int]) -> Ints:
    return np.asarray(np.rint(scale.x(np.asarray(times))).clip(0, WIDTH), np.int64)


def _line(series: Series, scale: Scale) -> str:
    xs, ys = _x(scale, series.times) // COLUMN * COLUMN, np.rint(scale.y(series.values))
    gaps = np.append(True, charts.gaps(series.times))
    firsts = np.flatnonzero(gaps | np.append(True, np.diff(xs) > 0))
    lows, highs = np.maximum.reduceat(ys, firsts), np.minimum.reduceat(ys, firsts)
    falling = ys[firsts] < ys[np.append(firsts[1:], len(ys)) - 1]
    # Each column has the point where the line enters it and, if that differs, where it leaves.
    pairs = np.where(falling, (highs, lows), (lows, highs)).T
    drawn = np.column_stack((np.ones_like(falling), lows != highs))
    breaks = np.column_stack((gaps[firsts], np.zeros_like(falling)))[drawn][1:]
    return charts.path(charts.runs(xs[firsts].repeat(drawn.sum(1)), pairs[drawn], breaks), 0)


def _band(replicas: list[Series], scale: Scale) -> str:
    lows, highs = np.full(WIDTH + 1, -1), np.full(WIDTH + 1, HEIGHT)
    for one in replicas:
        xs, ys = _x(scale, one.times), np.rint(scale.y(one.values)).astype(np.int64)
        np.maximum.at(lows, xs, ys)
        np.minimum.at(highs, xs, ys)
    return "".join(f"M{x},{lows[x]}V{highs[x]}" for x in np.flatnonzero(lows >= 0))


def _limit(history: History, scale: Scale) -> str:
    """An SVG path that draws each limit for as long as any replica had it."""
    seen = {one.replica: int(one.times[-1]) for one in history.series if len(one.times)}
    stretches: list[tuple[int, int, int]] = []
    for replica, spans in history.spans_by_replica().items():
        ends = [*(span.start for span in spans[1:]), max(spans[-1].end, seen.get(replica, 0))]
        for span, end in zip(spans, ends, strict=True):
            if span.limit_bytes and span.limit_bytes < scale.largest:
                left, right = _x(scale, [span.start, end]).tolist()
                stretches.append((round(scale.y(span.limit_bytes)), left, right))
    joined: list[tuple[int, int, int]] = []
    for y, left, right in sorted(stretches):
        if joined and joined[-1][0] == y and left <= joined[-1][2] + COLUMN:
            _, left, earlier = joined.pop()
            right = max(right, earlier)
        joined.append((y, left, right))
    return "".join(f"M{left},{y}H{right}" for y, left, right in joined)
