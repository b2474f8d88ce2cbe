"""Groups lives into releases: by what a source reports, or by which lives start together."""

from collections.abc import Iterator, Sequence

import numpy as np

from lowtide.analysis.robust import median
from lowtide.types import Ints
from lowtide.units import HOUR, MINUTE

ROLLOUT_PAUSE = 30 * MINUTE  # The longest wait between two starts of one rollout.
ROLLOUT_LENGTH = 3 * HOUR  # Starts that go on for longer are churn.
SLOW_ROLLOUT = 2 * ROLLOUT_LENGTH  # Long-lived replicas may be replaced one by one, over so long.
RESTART_TIME = 10 * MINUTE  # A replica that stopped this long ago may still be replaced.
SHORTEST_RELEASE = 20 * MINUTE  # Replicas replaced sooner are jobs, or crashing.


def reported_releases(starts: list[int], ends: list[int], keys: Sequence[str | None]) -> list[int]:
    """A number for each life, in order of start. A rollback is a new release of an old key."""
    numbers = [0] * len(keys)
    known: dict[str, tuple[int, int]] = {}  # Each key's number, and when it was last seen running.
    newest = -1
    for index, key in enumerate(keys):
        if key is None:
            numbers[index] = max(newest, 0)
            continue
        number, seen = known.get(key, (None, 0))
        if number is None or (number != newest and starts[index] > seen + SHORTEST_RELEASE):
            number = newest = newest + 1
        known[key] = number, max(seen, ends[index])
        numbers[index] = number
    return numbers


def inferred_releases(starts: Ints, ends: Ints, interval: int) -> Ints:
    """A number for each life, in order of start. A deploy replaces most of what was running."""
    pause = max(ROLLOUT_PAUSE, interval * 3 // 2)
    quick, slow = [], []
    running = np.empty(0, dtype=np.int64)
    for first, last in _bursts(starts, pause):
        if len(running):
            last_seen = min(starts[first], ends[running].max())
            running = running[ends[running] >= last_seen - max(2 * interval, RESTART_TIME)]
            lived = median(ends[running] - starts[running])
            newest = ends[first:last].max()  # A life that outlasts this was not seen to end.
            is_service = lived >= max(SHORTEST_RELEASE, starts[first] - last_seen)
            if is_service and _most_end(ends[running], min(starts[last - 1] + pause, newest - 1)):
                # A scale-out or a restart just before the rollout belongs to the old release.
                near = starts[first:last] >= ends[running].min() - pause / 2
                near &= ends[first:last] >= starts[last - 1]
                quick.append(first + int(np.argmax(near)))
            elif lived > 2 * SLOW_ROLLOUT and _is_slow_rollout(
                starts, ends, running, first, newest
            ):
                slow.append(first)
        running = np.append(running, np.arange(first, last))
    for first in slow:
        if not np.any(np.abs(starts[quick] - starts[first]) <= SLOW_ROLLOUT):
            quick.append(first)
    return np.cumsum(np.bincount(np.array(quick, dtype=np.int64), minlength=len(starts)))


def _is_slow_rollout(starts: Ints, ends: Ints, running: Ints, first: int, newest: int) -> bool:
    """Whether one running replica ends soon after this start, and most are gone within hours."""
    by = min(starts[first] + SLOW_ROLLOUT, newest - 1)
    return _most_end(ends[running], by) and bool(
        ends[running].min() <= starts[first] + 3 * ROLLOUT_PAUSE
    )


def _most_end(ends: Ints, by: int) -> bool:
    return bool(3 * np.count_nonzero(ends > by) <= len(ends))


def _bursts(starts: Ints, pause: int) -> Iterator[tuple[int, int]]:
    """Index ranges of starts that follow each other closely."""
    times, first = starts.tolist(), 0
    for index in range(1, len(times)):
        if times[index] - times[index - 1] > pause or times[index] - times[first] > ROLLOUT_LENGTH:
            yield first, index
            first = index
    yield first, len(times)
