"""Which of a workload's measures, and which of its readings, can be relied on."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowtide.analysis.model.indexed import Indexed, indexed
from lowtide.analysis.model.samples import MetricSamples, joined
from lowtide.types import CAP_MEASURES, MEASURES, History, Ints, Metric, Series
from lowtide.units import GIB, HOUR

ENOUGH_COVERAGE = 0.8  # Of the best-covered measure's replica-hours, overall and lately.
RECENT_HOURS = 24  # Counts only hours with data, so that one late sample cannot decide.
# A rare reading is the collector's fault above this many times the limit or, with none, this size.
FAULTY_OVER_LIMIT, FAULTY_WITHOUT_LIMIT, MOST_FAULTY_SHARE = 64, 1024 * GIB, 0.01
LARGEST_MACHINE = 32 * 1024 * GIB


def usable_measures(history: History, preferred: Sequence[Metric]) -> list[Metric]:
    """The measures that cover the history and its newest day, in the order given."""
    history = indexed(history)
    series = {metric: own for metric in preferred if (own := history.samples(metric))}
    if len(series) < 2 or are_alike(series.values()):
        return list(series)
    hours = {metric: replica_hours(own) for metric, own in series.items()}
    every = np.unique(np.concatenate(list(hours.values())))
    if not len(every):
        return list(series)
    since = every[-RECENT_HOURS:][0]
    current = _fullest({metric: int((own >= since).sum()) for metric, own in hours.items()})
    return _fullest({metric: len(hours[metric]) for metric in current})


def best_measure(history: History, preferred: Sequence[Metric]) -> Metric | None:
    return next(iter(usable_measures(history, preferred)), None)


def shown_measure(history: History) -> Metric | None:
    return best_measure(history, CAP_MEASURES) or best_measure(history, MEASURES)


def accompanies(history: History, metric: Metric, measure: Metric) -> bool:
    """Whether `metric` was collected for as much of the time as `measure` was."""
    return metric in usable_measures(history, (metric, measure))


def cache_free_levels(history: History, measure: Metric) -> dict[str, Series]:
    """RSS by replica, if `measure` includes page cache and RSS is there to tell how much."""
    has_cache = measure in (Metric.WORKING_SET, Metric.MEMORY)
    is_known = has_cache and accompanies(history, Metric.RSS, measure)
    return history.levels(Metric.RSS) if is_known else {}


def replica_hours(series: MetricSamples) -> Ints:
    """The number of each hour that has a reading, once for each series."""
    batches = (series.without_zeros() if _zero_is_missing(series) else series).batches
    return joined(one.times[one.groups(one.times // HOUR)] // HOUR for one in batches)


def are_alike(groups: Collection[MetricSamples]) -> bool:
    """Whether the metrics were clearly collected together, which saves counting their hours."""
    if any(one.replicas != other.replicas for one, other in pairwise(groups)):
        return False
    counts = [int(one.counts.sum()) - one.zeros * _zero_is_missing(one) for one in groups]
    spans = [int((one.ends - one.starts).sum()) for one in groups]
    ends = [int(one.ends.max()) for one in groups]
    are_near = all(max(sizes) - min(sizes) <= max(sizes) / 100 for sizes in (counts, spans))
    return are_near and max(ends) - min(ends) < HOUR


def largest_possible(history: History) -> int:
    limits = indexed(history).limits
    return FAULTY_OVER_LIMIT * max(limits) if limits and all(limits) else FAULTY_WITHOUT_LIMIT


def without_impossible(history: History) -> Indexed:
    """Drop impossibly large readings. If they are common, they are real or the limit is wrong."""
    history = indexed(history)
    if history.impossible is not None:
        return history
    largest = largest_possible(history)
    peaks = (history.samples(one, peaks=both).peaks for one in MEASURES for both in (False, True))
    if all(own.max(initial=0) <= largest for own in peaks):
        history.impossible = 0
        return history
    memory = [one.values for one in history.series if one.metric in MEASURES]
    faulty = sum(np.count_nonzero(values > largest) for values in memory)
    if faulty > max(1, MOST_FAULTY_SHARE * sum(map(len, memory))):
        largest = LARGEST_MACHINE

    def cleaned(one: Series) -> Series:
        if one.metric not in MEASURES or (kept := one.values <= largest).all():
            return one
        return replace(one, times=one.times[kept], values=one.values[kept])

    return replace(
        history,
        series=[one for one in map(cleaned, history.series) if len(one.times)],
        impossible=sum(int(np.count_nonzero(values > largest)) for values in memory),
    )


def _zero_is_missing(series: MetricSamples) -> bool:
    return bool(series) and series[0].metric is not Metric.CACHE


def _fullest(counts: dict[Metric, int]) -> list[Metric]:
    least = ENOUGH_COVERAGE * max(counts.values())
    return [metric for metric, count in counts.items() if count >= least]
