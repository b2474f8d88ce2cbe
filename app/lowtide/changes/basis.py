"""What a stored verdict rests on, which tells when to judge again and what retention must spare."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import QuerySet

from lowtide.analysis.model.measures import best_measure
from lowtide.analysis.sides import LONGEST_SIDE
from lowtide.analysis.verdicts.result import ComparisonResult
from lowtide.changes.models import EVENTFUL, Comparison, standing_comparisons
from lowtide.fleet.models import Workload
from lowtide.types import GROWTH_MEASURES, History, Ints
from lowtide.units import WEEK, parse_time

# A verdict still open after this long is of a workload that has stopped reporting.
LONGEST_WAIT = LONGEST_SIDE + WEEK
METHOD_VERSION = 2  # Raise it to have every stored verdict judged again, once.

RangesByWorkload = dict[int, list[tuple[int, int]]]


@dataclass(frozen=True, slots=True)
class ComparisonInputs:
    """All that decides a comparison, besides the samples."""

    at: int
    kind: str
    windows: dict[str, list[int]]
    boundaries: list[int]  # The allocator and config changes within reach.
    thresholds: dict[str, float] = field(default_factory=dict)  # Those that are not the default.
    method_version: int = 1

    def has_same_rules(self, other: "ComparisonInputs") -> bool:
        return (self.thresholds, self.method_version) == (other.thresholds, other.method_version)


@dataclass(frozen=True, slots=True)
class Basis:
    question: ComparisonInputs
    start: int  # Of the two sides together.
    end: int
    samples: int  # The count from start to end. A lower count later means that some expired.
    samples_in_reach: int  # Includes samples that could have been used. A rise means a backfill.
    newest: int  # The workload's newest sample then.
    checksum: int | None = None  # Of the values from start to end, which a correction changes.

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Basis":
        return cls(**{**stored, "question": ComparisonInputs(**stored["question"])})


class SampleTimes:
    """When a workload has raw samples of the measure that verdicts read."""

    def __init__(self, history: History) -> None:
        measure = best_measure(history, GROWTH_MEASURES)
        self._series = [one for one in history.series if one.metric is measure]
        times = [one.times for one in self._series]
        # A stable sort merges the sorted runs, which is several times quicker.
        self._times = np.sort(np.concatenate(times or [np.empty(0, np.int64)]), kind="stable")
        self.oldest, self.newest = map(int, self._times[[0, -1]]) if times else (0, 0)

    def count(self, start: int, end: int) -> int:
        first, stop = np.searchsorted(self._times, (start, end + 1))
        return int(stop - first)

    def basis(self, question: ComparisonInputs, result: ComparisonResult) -> Basis:
        sides = (result.before, result.after)
        ends = [parse_time(time) for side in sides for time in (side.start, side.end) if time]
        start, end = min([question.at, *ends]), max([question.at, *ends])
        in_reach = self.count(question.at - LONGEST_SIDE, end)
        samples, checksum = self.count(start, end), self._checksum(start, end)
        return Basis(question, start, end, samples, in_reach, self.newest, checksum)

    def have_expired(self, basis: Basis) -> bool:
        return self.count(basis.start, basis.end) < basis.samples

    def were_backfilled(self, basis: Basis) -> bool:
        return self.count(basis.question.at - LONGEST_SIDE, basis.end) > basis.samples_in_reach

    def were_corrected(self, basis: Basis) -> bool:
        """Whether the samples are as many as before but have other values, as after a re-import."""
        is_whole = self.count(basis.start, basis.end) == basis.samples
        return is_whole and basis.checksum not in (None, self._checksum(basis.start, basis.end))

    def _checksum(self, start: int, end: int) -> int:
        first, stop = np.searchsorted(self._times, (start, end + 1))
        return (int(self._sums[stop]) - int(self._sums[first])) % 2**32

    @cached_property
    def _sums(self) -> Ints:
        """The running sum of the values in time order. It may overflow, which a checksum allows."""
        times = np.concatenate([[-1], *(one.times for one in self._series)])
        values = np.concatenate([[0], *(one.values for one in self._series)])
        return np.cumsum(values[times.argsort(kind="stable")])


def needed_ranges(workload: Workload, now: int) -> list[tuple[int, int]]:
    own = standing_comparisons(workload.organization_id).filter(workload=workload)
    return ranges_still_read(own, now).get(workload.pk, [])


def ranges_still_read(comparisons: QuerySet[Comparison], now: int) -> RangesByWorkload:
    """The times whose raw samples open verdicts still read. A final one needs none."""
    waiting = comparisons.filter(final=False, at__gte=now - LONGEST_WAIT)
    firsts = {pk: min(start for start, _ in own) for pk, own in _sides(waiting).items()}
    return {pk: [(start, now)] for pk, start in firsts.items() if start <= now}


def ranges_charted(comparisons: QuerySet[Comparison]) -> RangesByWorkload:
    """The time range of each comparison, except routine deploys that moved nothing."""
    return _sides(comparisons.filter(EVENTFUL))


def _sides(comparisons: QuerySet[Comparison]) -> RangesByWorkload:
    ranges: RangesByWorkload = {}
    for pk, start, end in comparisons.values_list("workload", "basis__start", "basis__end"):
        ranges.setdefault(pk, []).append((start, end))
    return ranges
