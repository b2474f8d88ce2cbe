"""Which replicas are running at the end of a history, though their clocks may disagree."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.model.samples import MetricSamples
from lowtide.analysis.robust import median
from lowtide.types import JOB_KINDS, Series
from lowtide.units import DAY, HOUR, MINUTE

POLL_SECONDS = MINUTE  # Replicas of one workload are sampled up to a poll apart.
GRACE = 5 * MINUTE  # If most replicas end this much before one, its clock may be fast.
LONGEST_DELAY = 15 * MINUTE  # From taking a sample to storing it.
LARGEST_SKEW = HOUR + LONGEST_DELAY  # Intake refuses samples from further ahead.


class Present(NamedTuple):
    at: int  # The newest sample, by the clock that most running replicas share.
    running: list[Series]


def find_present(replicas: Collection[Series], kind: str, clock: int | None = None) -> Present:
    """`replicas` has at least one series. `clock` is the time at which they were read, if known.

    Replicas that end with the newest sample are running. So are earlier ones, where a
    clock explains that better than a scale-down or a rollout does.
    """
    ends = [one.times.item(-1) for one in replicas]
    newest = max(ends)
    rest = [one for one, end in zip(replicas, ends, strict=True) if newest - end <= 2 * DAY]
    running, rest = _ending_at(rest, newest)
    at, most = newest, len(running)
    rest = [one for one in rest if newest - one.times.item(-1) <= LARGEST_SKEW]
    while rest:
        end = max(one.times.item(-1) for one in rest)
        group, rest = _ending_at(rest, end)
        is_ahead = clock is not None and clock < min(at - POLL_SECONDS / 2, end + LONGEST_DELAY)
        is_majority = len(group) >= most
        if kind in JOB_KINDS:  # Runs end by themselves, one after another.
            group = group if is_ahead and is_majority else []
        elif not is_majority or not (is_ahead or _may_be_fast(running, group, newest - end)):
            group = [one for one in group if _is_shifted(one, running)]
        if len(group) >= most:
            at, most = end, len(group)
        running += group
    return Present(at, running)


def skew(replicas: MetricSamples, kind: str, clock: int | None) -> int:
    """How far a fast clock puts the newest sample past the present."""
    return int(replicas.ends.max()) - find_present(replicas, kind, clock).at if replicas else 0


def up_to_present(replicas: Collection[Series], kind: str, clock: int | None) -> list[Series]:
    """For sums over replicas: a fast clock's last samples are left out, and a slow one's held."""
    at, running = find_present(replicas, kind, clock)
    skewed = {one.replica for one in running if one.times[-1] > at or not _ends_at(one, at)}

    def ended(one: Series) -> Series:
        count = int(one.times.searchsorted(at))
        values = np.append(one.values[:count], one.values[max(count - 1, 0)])
        return replace(one, times=np.append(one.times[:count], at), values=values)

    return [ended(one) if one.replica in skewed else one for one in replicas]


def _ending_at(replicas: list[Series], end: int) -> tuple[list[Series], list[Series]]:
    """Split replicas into those whose next sample was not yet due at `end`, and the rest."""
    parts: tuple[list[Series], list[Series]] = [], []
    for one in replicas:
        parts[not _ends_at(one, end)].append(one)
    return parts


def _ends_at(series: Series, end: int) -> bool:
    behind, last = end - series.times.item(-1), series.times[-10:]
    if behind <= POLL_SECONDS:
        return True
    # The first test only saves the second, for thousands of finished jobs.
    return bool(
        behind <= 1.5 * (last.item(-1) - last.item(0)) and behind <= 1.5 * median(np.diff(last))
    )


def _may_be_fast(ahead: list[Series], behind: list[Series], lead: int) -> bool:
    last_to_begin = max(behind, key=lambda one: one.times.item(0))
    return lead <= GRACE + POLL_SECONDS and not _was_replaced(last_to_begin, ahead)


def _is_shifted(behind: Series, ahead: list[Series]) -> bool:
    """Whether a replica's start and end both lag another's equally, as with a slow clock."""
    first, last = behind.times.item(0), behind.times.item(-1)
    leads = ((one.times.item(0) - first, one.times.item(-1) - last) for one in ahead)
    return not _was_replaced(behind, ahead) and any(
        abs(at_end - at_start) <= POLL_SECONDS / 2 and last - first - at_start > 2 * at_end
        for at_start, at_end in leads
    )


def _was_replaced(behind: Series, ahead: list[Series]) -> bool:
    """Whether another replica began as `behind` ended, beyond what clock skew explains."""
    first, last = behind.times.item(0), behind.times.item(-1)
    return any(
        one.times.item(0) > last - ROLLOUT_PAUSE
        and one.times.item(-1) - one.times.item(0) < last - first - POLL_SECONDS
        for one in ahead
    )
