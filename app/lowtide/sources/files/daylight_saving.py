"""The hour that local times pass through twice, when the clocks go back."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from lowtide.types import Floats, Ints

# One zone for each moment at which many people's clocks go back.
ZONES = (
    *(f"Europe/{city}" for city in ("London", "Berlin", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Santiago")),
    *("Africa/Cairo", "Asia/Jerusalem", "Australia/Sydney", "Pacific/Auckland"),
)


def repeat_seconds(moment: datetime) -> int:
    """How much later the same local time comes again, or 0."""
    return max(0, int(moment.replace(fold=1).timestamp() - moment.timestamp()))


def zones_that_repeat(times: Ints) -> list[str]:
    """The zones whose clock change would explain the repeated or backward times in a series."""
    steps = np.diff(times)
    if (steps > 0).all():
        return []
    ordered = np.sort(times)
    suspects = ordered[1:][np.diff(ordered) == 0]
    if not len(suspects):
        suspects = times[1:][steps * np.sign(times[-1] - times[0]) < 0]
    ends = [datetime.fromtimestamp(int(at), UTC) for at in (*suspects[:1], *suspects[-1:])]
    return [
        name
        for name in ZONES
        if ends and all(repeat_seconds(end.replace(tzinfo=ZoneInfo(name))) for end in ends)
    ]


def second_pass(times: Ints, rows: Ints, sizes: Floats) -> Ints:
    """Of one series' `rows` within the repeated hour, those from after the clocks went back."""
    own = times[rows]
    before, after = np.flatnonzero(times < own.min()), np.flatnonzero(times > own.max())
    steps = np.diff(times)
    falls, rises = int((steps < 0).sum()), int((steps > 0).sum())
    if falls > rises:  # Newest first.
        rows, own = rows[::-1], own[::-1]
    if len(turns := np.flatnonzero(np.diff(own) <= 0)) == 1 and min(falls, rises) <= 1:
        return rows[turns[0] + 1 :]
    if len(np.unique(own)) == len(own):  # One pass only: the second, if the series starts in it.
        return rows if len(after) and not len(before) else rows[:0]
    # In a sorted file, the first of two equal times is the earlier. In an unsorted one, the
    # memory's trend decides.
    ties = np.zeros(len(rows))
    if min(falls, rises) > 1 and len(before) and len(after):
        trend = sizes[after[times[after].argmin()]] - sizes[before[times[before].argmax()]]
        ties = sizes[rows] * np.sign(trend)
    order = np.lexsort((ties, own))
    rows, own = rows[order], own[order]
    first, last = own.searchsorted(own), own.searchsorted(own, side="right")
    later: Ints = rows[np.arange(len(own)) >= (first + last) / 2]
    return later
