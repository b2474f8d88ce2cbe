"""Scales, ticks and paths for every chart that Python draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np

from lowtide.units import DAY, HOUR, MINUTE, format_bytes, to_datetime

GAP_STEPS = 3  # A line breaks where samples are this many of their usual steps apart.
_TIME_STEPS = (*(n * MINUTE for n in (1, 5, 15, 30)), *(n * HOUR for n in (1, 2, 3, 6, 12)))

Run = list[tuple[float, float]]  # Points that one unbroken line joins.


class Tick(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True, slots=True)
class Scale:
    """Times from left to right, and sizes from zero up. By default, positions are percentages."""

    start: float
    end: float
    largest: float
    width: float = 100
    height: float = 100
    left: float = 0
    top: float = 0

    def x(self, time: Any) -> Any:
        """The position of one time, or of an array of times."""
        return self.left + (time - self.start) / (self.end - self.start) * self.width

    def y(self, size: Any) -> Any:
        return self.top + (1 - size / self.largest) * self.height

    def size_ticks(self, most: int = 5) -> list[Tick]:
        step = 2 ** math.ceil(math.log2(max(self.largest / most, 1)))
        return [
            Tick(round(self.y(size), 2), format_bytes(size) if size else "0")
            for size in range(0, math.ceil(self.largest), step)
        ]

    def time_ticks(self, zone: tzinfo = UTC, most: int = 6, margin: float = 0) -> list[Tick]:
        """Ticks on round times in `zone`, none within `margin` of the width from either edge."""
        length = self.end - self.start
        whole_days = math.ceil(length / most / DAY) * DAY
        step = next((one for one in _TIME_STEPS if length / one <= most), whole_days)
        first, last = int(self.start + margin * length), int(self.end - margin * length)
        offset = to_datetime(last).astimezone(zone).utcoffset() or timedelta()
        ticks = []
        for time in range(first + -(first + int(offset.total_seconds())) % step, last + 1, step):
            moment = to_datetime(time).astimezone(zone)
            is_date = step >= DAY or not moment.hour + moment.minute
            text = f"{moment.day} {moment:%b}" if is_date else f"{moment:%H:%M}"
            ticks.append(Tick(round(self.x(time), 2), text))
        return ticks

    def number_ticks(self, most: int = 8) -> list[Tick]:
        """Ticks for an x axis that counts from zero."""
        power = 10 ** math.floor(math.log10(self.end / most))
        step = next(n * power for n in (1, 2, 5, 10) if self.end / (n * power) <= most)
        numbers = (n * step for n in range(int(self.end / step) + 1))
        return [Tick(round(self.x(number), 2), f"{number:g}") for number in numbers]


def gaps(times: Any, step: float = 0) -> Any:
    """For each time but the first, whether samples are missing before it."""
    steps = np.diff(times)
    return steps > GAP_STEPS * max(step, np.median(steps) if len(steps) else 0)


def runs(xs: Any, ys: Any, breaks: Any = ()) -> list[Run]:
    """Split points into unbroken lines. `breaks` is the result of `gaps`."""
    parts = np.split(np.column_stack((xs, ys)), np.flatnonzero(breaks) + 1)
    return [[(x, y) for x, y in part.tolist()] for part in parts if len(part)]


def path(lines: Iterable[Run], digits: int = 2) -> str:
    """An SVG path. The closing h0 makes a lone point show as a dot."""
    return "".join(
        "M" + " ".join(f"{x:.{digits}f},{y:.{digits}f}" for x, y in line) + "h0" for line in lines
    )
