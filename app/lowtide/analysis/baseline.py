"""What was usual at the last analysis, which tells whether new samples call for another."""

from dataclasses import dataclass
from math import ceil

from lowtide.analysis.advice.allocation import current_allocation
from lowtide.analysis.detect import Detection
from lowtide.analysis.finding import Severity
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.measures import shown_measure
from lowtide.analysis.scales import NOISE, SETTLED
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import CAP_MEASURES, JOB_KINDS, History, Metric
from lowtide.units import DAY, LAST_TIME, WEEK

WATCHED = (*CAP_MEASURES, Metric.HEAP_LIVE, Metric.THREADS)
# An analysis reads the whole history, so waiting for a share of it makes the cost follow what is
# new. Soon after a change each hour may alter a verdict, so the wait starts short and grows.
SHARE_OF_HISTORY, SHARE_SINCE_CHANGE, LONGEST_WAIT = 0.01, 0.1, SETTLED

Ranges = dict[Metric, tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Baseline:
    measure: Metric
    until: int  # The newest sample that was analyzed.
    changed_at: int  # The last deploy or other change, or when memory last left its range.
    due_at: int  # A sample after this calls for an analysis, whatever its value.
    ranges: Ranges  # Each watched metric's range over the last day.
    peak: int  # Of the last week. Advice rests on it.
    cap: int | None = None  # A sample this high is news. None if the last day had one already.

    def explains(self, recent: Indexed) -> bool:
        """Whether the new samples fit the baseline. `recent` must start before `until`."""
        peak = recent.samples(self.measure, peaks=True).peak_between(self.until + 1, LAST_TIME)
        return (
            0 < peak <= self.peak
            and not recent.events_between(self.until + 1, LAST_TIME)
            and self.holds(recent)
            and (recent.key.kind in JOB_KINDS or not self._has_restarted(recent))
        )

    def holds(self, history: Indexed) -> bool:
        for metric, (low, high) in _ranges(history, self.until + 1).items():
            least, most = self.ranges.get(metric, (0, 0))
            if low < least * (1 - NOISE) or high > most * (1 + NOISE):
                return False
        return True

    def _has_restarted(self, recent: History) -> bool:
        """Whether a replica restarted in place, or all were replaced. Scaling does not count."""
        replicas = recent.levels(self.measure).values()
        old = {one.replica: one.times[-1] for one in replicas if one.times[0] <= self.until}
        starts = (span.started_at or 0 for span in recent.spans if span.replica in old)
        newest_start = max(one.times[0] for one in replicas)
        return max(starts, default=0) > self.until or max(old.values(), default=0) < newest_start


def baseline_of(
    history: History,
    detection: Detection,
    thresholds: Thresholds,
    last_change: int,
    earlier: Baseline | None,
) -> Baseline | None:
    """A workload that is in trouble, or close to its cap, is due again with its next sample."""
    history = detection.checked(history)
    if not (measure := shown_measure(history)):
        return None
    peaks = history.samples(measure, peaks=True)
    start, until = int(peaks.starts.min()), int(peaks.ends.max())
    peak, ranges = peaks.peak_between(until - WEEK, until), _ranges(history, until - DAY)
    changed_at = max(start, last_change, *detection.deploys)
    if earlier and earlier.until <= until:
        changed_at = max(changed_at, earlier.changed_at if earlier.holds(history) else until)
    wait = min(SHARE_OF_HISTORY * (until - start), SHARE_SINCE_CHANGE * (until - changed_at))
    highest = min(peak, ranges.get(measure, (0, peak))[1] * (1 + NOISE))
    limit = current_allocation(history.spans).limit_bytes or 0
    if thresholds.is_at_cap(highest, limit) or any(
        one.ongoing and one.severity is not Severity.INFO for one in detection.findings
    ):
        wait = 0
    due_at, cap = until + int(min(wait, LONGEST_WAIT)), ceil(limit * thresholds.cap_percent / 100)
    is_below = peaks.peak_between(until - DAY, until) < cap
    return Baseline(measure, until, changed_at, due_at, ranges, peak, cap if is_below else None)


def _ranges(history: Indexed, start: int) -> Ranges:
    ranges = {}
    for metric in WATCHED:
        if levels := history.samples(metric).since(start):
            lowest = min(int(batch.values.min()) for batch in levels.batches)
            highest = history.samples(metric, peaks=True).peak_between(start, LAST_TIME)
            ranges[metric] = lowest, highest
    return ranges
