"""Each whole day's peak and mean, by the viewer's calendar."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
from django.utils import timezone

from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.types import Metric
from lowtide.units import HOUR, MINUTE, to_datetime, to_time

QUARTER = 15 * MINUTE  # Every time zone is a whole number of these from UTC.


class Day(NamedTuple):
    date: date
    peak: int
    mean: float
    rounded: bool  # A boundary was rounded down to a UTC hour, as its raw samples have expired.


def local_dates(first: int, last: int) -> list[date]:
    """The viewer's dates from `first` to `last`, newest first."""
    oldest, newest = (timezone.localdate(to_datetime(time)) for time in (first, last))
    return [newest - timedelta(days) for days in range((newest - oldest).days + 1)]


def daily_figures(window: Window, measure: Metric, dates: list[date]) -> list[Day]:
    """For consecutive dates, newest first, leaving out those with no samples."""
    dates = sorted(dates)
    edges = [_midnight(day) for day in (*dates, dates[-1] + timedelta(1))]
    hours = window.at(edges[0], edges[-1] - 1).pooled(measure, HOUR)
    parts, rounded = [], set()
    # Where midnight is not on the hour in UTC, as in India, that hour is split by its samples.
    for number, edge in reversed(list(enumerate(edges))):
        hour = edge - edge % HOUR
        if hour == edge or hour not in hours.times:
            continue
        if raw := window.at(hour, hour + HOUR - 1).pooled(measure, QUARTER):
            parts.append(raw)
        else:
            edges[number] = hour
            rounded |= {number - 1, number}
    split = [part.times[0] - part.times[0] % HOUR for part in parts]
    rows = Buckets.join([hours.where(~np.isin(hours.times, split)), *parts])
    rows = rows.where((rows.times >= edges[0]) & (rows.times < edges[-1]))
    daily = rows.pooled(np.searchsorted(edges, rows.times, side="right") - 1)
    figures = zip(daily.times.tolist(), daily.high.tolist(), daily.total, daily.count, strict=True)
    return [
        Day(dates[day], peak, total / max(count, 1), day in rounded)
        for day, peak, total, count in figures
    ][::-1]


def _midnight(day: date) -> int:
    zone = timezone.get_current_timezone()
    return max(to_time(datetime(day.year, day.month, day.day, tzinfo=zone)), 0)
