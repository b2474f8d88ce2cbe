"""Which past peaks still count: those since the last lasting drop, and month ends."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.finding import DetectedFinding, FindingKind
from lowtide.analysis.model.lives import Life
from lowtide.units import DAY, HOUR, WEEK, to_datetime

ROLLOUT = HOUR  # Old replicas linger this long after the step that a deploy made.
SLOWEST_ROLLOUT = 12 * HOUR  # An old peak that comes later shows that there was no fix.
QUIET_DAY_PERCENTILE = 25  # Against busier days, the end of a busy week would pass for a fix.
DROP_SHARE = 0.05  # Daily peaks differ by this much for no reason.
AGE_SHARE = 0.75  # Of the age that replicas used to reach: a fix must hold that far.
OLD_ENOUGH = 2 * WEEK  # No fix has to hold for longer, however long replicas lived.
MONTH_END_MEMORY = 100 * DAY  # Three month ends, so always one end of a quarter.
SURGE_SHARE = 0.1  # A month end that stands out by less is an ordinary day.


class Drop(NamedTuple):
    at: int
    settled_at: int
    seconds_to_go: int  # Until the drop has held long enough; 0 once it has.


def find_drops(
    usage: Usage, findings: Sequence[DetectedFinding], lives: Sequence[Life], days: int
) -> list[Drop]:
    """Steps down and ends of leaks, after which no peak has reached a quiet earlier day's.

    A fix restarts the process. A fall in one that ran on is a lull, or a standby's turn.
    """
    drops = []
    for at in sorted(one.end for one in findings if _is_fix(one)):
        before = [peak for day, peak in usage.peaks_by_day.items() if day < at]
        quiet_day = np.percentile(before, QUIET_DAY_PERCENTILE) if before else 0
        settled_at = max(at + ROLLOUT, usage.last_reached(quiet_day * (1 - DROP_SHARE)) + 1)
        if settled_at > min(at + SLOWEST_ROLLOUT, usage.end):
            continue
        if not any(at - ROLLOUT <= life.start <= settled_at for life in lives):
            continue
        old_age = max((min(life.end, at) - life.start for life in lives), default=0)
        new_age = oldest_age(lives, settled_at)
        to_go = days * DAY - (usage.end - at)
        if usage.end - at < OLD_ENOUGH:
            age_to_go = int(AGE_SHARE * old_age) - new_age
            to_go = max(to_go, min(age_to_go, OLD_ENOUGH - (usage.end - at)))
        drops.append(Drop(at, settled_at, max(to_go, 0)))
    return drops


def _is_fix(finding: DetectedFinding) -> bool:
    if finding.kind is FindingKind.LEAK:
        return not finding.ongoing
    return finding.kind is FindingKind.STEP and (finding.delta_bytes or 0) < 0


def oldest_age(lives: Sequence[Life], since: int) -> int:
    return max((life.end - life.start for life in lives if life.end >= since), default=0)


def month_end_peak(usage: Usage, daily_peaks: Mapping[int, int]) -> int:
    """What a month end from before `usage` would reach at today's level, or 0 if none stood out.

    Keeping the surge and not the peak keeps it valid after a fix has moved the level.
    """
    earlier = {day: peak for day, peak in daily_peaks.items() if day < usage.start}
    ordinary = {day: peak for day, peak in earlier.items() if not is_month_end(day)}
    highest = 0.0
    for day, peak in earlier.items():
        if day in ordinary or day < usage.end - MONTH_END_MEMORY:
            continue
        sides = [
            [other for when, other in ordinary.items() if 0 < (when - day) * side <= 10 * DAY]
            for side in (-1, 1)
        ]
        # The days after it may still be in `usage`, and a step up is no surge.
        after = (when for when in daily_peaks if 0 < when - day <= 10 * DAY)
        later = [daily_peaks[when] for when in after if not is_month_end(when)]
        sides += [later] * any(sides)
        usual = max((float(np.median(side)) for side in sides if side), default=peak)
        if peak > usual * (1 + SURGE_SHARE):
            highest = max(highest, usage.usual_peak + peak - usual)
    return int(highest)


def is_month_end(time: int) -> bool:
    """The last three days of a month and the first two, when books are closed."""
    return to_datetime(time + 3 * DAY).day <= 5
