"""Traffic and CPU, in columns beside the memory."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.types import MEASURES, Floats, History, Ints, Metric, Series, Stat, tidy

MOST_CORES = 1024  # Above this, a column that names no unit is hardly in cores.
LONGEST_HOLD = 1.5  # In sampling intervals. A longer gap means that the replica was down.

# Both are matched against a heading's words, joined by spaces.
_RATE = (
    r"(?:(?:http )?req(?:uest)?s? (?:per )?(?:s|sec|second)|[rq]ps|requests? rate"
    r"|(?P<minutes>(?:http )?req(?:uest)?s? (?:per min|per minute|minute)|rpm))"
)
_CPU = r"v?cpus?(?: usage| used)?(?: (?P<unit>(?:milli|nano)?cores|m))?"
_TRAFFIC = re.compile(rf"(?:(?:total|avg|mean|http|traffic) )*{_RATE}(?: total| avg| mean)?")
_CORES = {None: 1e6, "cores": 1e6, "millicores": 1e3, "m": 1e3, "nanocores": 1e-3}
# Matches traffic or CPU after any name, as in `api_rps`.
ENDS_IN_LOAD = re.compile(rf"(?:^| )(?:{_RATE}|{_CPU}|requests? total)(?: total)?$")


class LoadColumn(NamedTuple):
    """What a heading says of its column."""

    metric: Metric
    scale: float  # From a bare number to what is stored.
    is_total: bool = False
    is_guess: bool = False  # The heading names no unit.

    @property
    def suffixes(self) -> Mapping[str, float]:
        """The scale of a number that has a unit of its own."""
        if self.metric is Metric.CPU:
            return {"": self.scale, "cores": 1e6, "m": 1e3, "u": 1, "n": 1e-3}
        return {"": self.scale, "req/s": 1e3, "rps": 1e3, "K req/s": 1e6, "K": 1e3 * self.scale}


def load_named(said: list[str]) -> LoadColumn | None:
    if match := _TRAFFIC.fullmatch(" ".join(said)):
        return LoadColumn(Metric.REQUESTS, 1e3 / 60 if match["minutes"] else 1e3, "total" in said)
    if match := re.fullmatch(_CPU, " ".join(said)):
        return LoadColumn(Metric.CPU, _CORES[match["unit"]], is_guess=not match["unit"])
    return None


def load_series(load: LoadColumn, parts: list[tuple[str, Ints, Floats]]) -> list[Series]:
    """One workload's column, from each replica's times and values. NaN is an empty value."""
    series = [
        Series(name, load.metric, times[given], np.rint(values[given]).astype(np.int64), Stat.MEAN)
        for name, times, values in parts
        if (given := ~np.isnan(values)).any()
    ]
    if load.is_total and series and (repeated := _repeated(series)):
        return [repeated]
    return series


def looks_repeated(series: list[Series]) -> bool:
    """Whether replicas' traffic is so alike that each may hold the total."""
    if len(series) < 2 or series[0].metric is not Metric.REQUESTS:
        return False
    one = _repeated(series)
    return bool(one and one.values.any() and len(one.times) < sum(len(x.times) for x in series))


def with_total_traffic(history: History) -> History:
    """The replicas' rates added up, unless the workload's own is given."""
    rates = history.levels(Metric.REQUESTS)
    if not rates:
        return history
    others = [one for one in history.series if one.metric is not Metric.REQUESTS]
    total = rates.get("") or _add_up(rates, others)
    return replace(history, series=[*others, total] if len(total.times) else others)


def _repeated(series: list[Series]) -> Series | None:
    """The common series if the replicas agree at every time, otherwise None."""
    times = np.concatenate([one.times for one in series])
    values = np.concatenate([one.values for one in series])
    once, highest = tidy(times, values)
    agree = np.array_equal(highest[once.searchsorted(times)], values)
    return Series("", Metric.REQUESTS, once, highest, Stat.MEAN) if agree else None


def _add_up(rates: dict[str, Series], others: list[Series]) -> Series:
    """Replicas are seldom sampled in the same second, so each rate holds until its next."""
    times = np.unique(np.concatenate([one.times for one in rates.values()]))
    waits = np.concatenate([np.diff(one.times) for one in rates.values()])
    interval = float(np.median(waits)) if len(waits) else 1
    totals = np.zeros(len(times), np.int64)
    for one in rates.values():
        waits = np.diff(one.times, append=np.inf)
        ends = one.times + np.where(waits <= LONGEST_HOLD * interval, waits, interval)
        np.add.at(totals, times.searchsorted(one.times), one.values)
        within = (after := times.searchsorted(ends)) < len(times)
        np.subtract.at(totals, after[within], one.values[within])
    # An empty cell of a running replica leaves the sum unknown, and not lower.
    known = np.ones(len(times), bool)
    for one in others:
        if one.metric in MEASURES and one.replica in rates:
            known &= ~np.isin(times, np.setdiff1d(one.times, rates[one.replica].times))
    return Series("", Metric.REQUESTS, times[known], totals.cumsum()[known], Stat.MEAN)
