"""The daily and weekly pattern: a smooth cycle, jobs at one time of each day, and weekends."""

from dataclasses import dataclass

import numpy as np
from bottleneck import move_median

from lowtide.analysis.model.bins import WIDEST_BIN, Bins
from lowtide.analysis.model.regression import Regression, daily_terms, minute_of_day
from lowtide.analysis.robust import (
    deviation,
    group_medians,
    ratio,
    row_medians,
)
from lowtide.analysis.scales import MOST, NOISE, SETTLED, SIGNIFICANT
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, MINUTE, WEEK

SATURDAY = 2 * DAY  # The first one of the epoch, at 00:00 UTC.
WEEKEND_STARTS = np.arange(-14, 13)  # Hours from then, for every time zone.


@dataclass(frozen=True, slots=True)
class Seasonality:
    """How much higher log memory is at each time."""

    daily: Floats  # For each minute from 00:00 UTC.
    covariance: Floats  # Of its harmonics.
    weekend: Floats  # On top of that, for each hour from the one at which weekends start.
    weekend_start: int

    def at(self, times: Ints) -> Floats:
        weekend = _weekend_at(self.weekend, self.weekend_start, times)
        return np.asarray(self.daily[minute_of_day(times)] + weekend)

    def variance(self, before: Ints, after: Ints) -> float:
        """How much doubt about the pattern adds to a comparison of samples at these times."""
        some = (times[:: len(times) // 200 | 1] for times in (before, after))
        old, new = (np.ones(len(times)) @ daily_terms(times) / len(times) for times in some)
        first, second = (
            np.count_nonzero(_hours_of_week(self.weekend_start, times) < 48) / len(times)
            for times in (before, after)
        )
        # A weekend is known to within a part of its depth, or of what the daily cycle suggests.
        doubt = (np.ptp(self.daily) + abs(self.weekend.mean())) / 8 * (second - first)
        return float((new - old) @ self.covariance @ (new - old) + doubt**2)


def fit_seasonality(bins: Bins, ages: Ints, logs: Floats) -> tuple[Seasonality, Floats]:
    """Fit the daily and weekly pattern. Also returns what each bin's age usually adds."""
    fit = Regression(bins, ages)
    warm = bins.resident & (bins.age >= min(fit.step, bins.age[bins.resident].max()))
    jobs = _nightly_jobs(*bins.across_replicas(logs, warm), bins.width)
    if jobs.any():
        # A real job's memory falls by itself. Otherwise a daily restart drew the pattern.
        jobs *= np.ptp(jobs) < 3 * fit.fall(fit.means(logs), HOUR)
        logs = logs - jobs[minute_of_day(bins.time)]
    daily, covariance, aging = fit.solve(logs)
    weekend, start = _weekend(*bins.across_replicas(logs - aging, warm))
    # Deploys can happen to look like a weekend pattern.
    if weekend.any() and fit.contradicts(_weekend_at(weekend, start, bins.time), logs):
        weekend = np.zeros(24)
    if weekend.any():
        daily, covariance, aging = fit.solve(logs - _weekend_at(weekend, start, bins.time))
    return Seasonality(daily + jobs, covariance, weekend, start), aging


def could_be_first_weekend(at: int, rises: bool, begins: int, ends: int) -> bool:
    """Whether a change at this time is the only edge of a weekend that the data could show."""
    edge = (at - SATURDAY - rises * 2 * DAY + WEEK // 2) % WEEK - WEEK // 2
    low_side = at - begins if rises else ends - at
    on_edge = WEEKEND_STARTS[0] * HOUR <= edge <= WEEKEND_STARTS[-1] * HOUR
    return bool(on_edge and max(low_side - 2 * DAY, ends - begins - low_side - 5 * DAY) < DAY / 3)


def _nightly_jobs(times: Ints, levels: Floats, width: int) -> Floats:
    """Daily jobs: rises too abrupt for the harmonics, at the same time on most days."""
    reach = int(min(2 * SETTLED // width, len(levels))) // 2
    around = move_median(np.pad(levels, reach, "reflect"), 2 * reach + 1)[2 * reach :]
    swings, slots, slot = levels - around, DAY // WIDEST_BIN, times % DAY // WIDEST_BIN
    usual = group_medians(slot, swings, slots)
    days = np.bincount(slot[np.diff(times // WIDEST_BIN, prepend=-1) > 0], minlength=slots)
    error = ratio(deviation(swings - usual[slot]), np.sqrt(days / 2))
    usual = np.where((days > 2) & (usual > SIGNIFICANT * error + NOISE), usual, 0)
    return np.repeat(usual - usual.mean(), WIDEST_BIN // MINUTE)


def _weekend_at(weekend: Floats, start: int, times: Ints) -> Floats:
    week = np.concatenate([weekend, weekend, np.zeros(5 * 24)])
    return week[_hours_of_week(start, times)]


def _hours_of_week(start: int, times: Ints) -> Ints:
    hours = (times - (SATURDAY + start * HOUR)) // HOUR
    return hours - hours // 168 * 168  # NumPy divides five times faster than it takes a remainder.


def _weekend(times: Ints, levels: Floats) -> tuple[Floats, int]:
    """The weekend pattern and its start hour, from Saturday - Friday and Sunday - Monday."""
    hours = times // HOUR - times[0] // WEEK * (WEEK // HOUR)  # From a Thursday's midnight.
    weeks = group_medians(hours, levels, (hours[-1] // 168 + 1) * 168).reshape(-1, 168)
    days = weeks[:, (24 + WEEKEND_STARTS)[:, None] + np.arange(96)].reshape(len(weeks), -1, 4, 24)
    contrasts = np.concatenate([days[:, :, 1] - days[:, :, 0], days[:, :, 2] - days[:, :, 3]])
    profiles = np.nan_to_num(row_medians(np.moveaxis(contrasts, 0, -1)))
    best = int(np.argmax(np.abs(profiles.mean(axis=1))))
    depth, seen = profiles[best].mean(), np.isfinite(contrasts[:, best]).sum(axis=1)
    depths = row_medians(contrasts[:, best])[seen >= SETTLED // HOUR]
    agreeing = np.count_nonzero(np.abs(depths - depth) < MOST * abs(depth))
    # Busier weekends are rarer, so they need one more.
    if abs(depth) < NOISE or agreeing < 2 + (depth > 0) or 2 * agreeing <= len(depths):
        return np.zeros(24), 0
    return profiles[best], int(WEEKEND_STARTS[best])
