"""Finds the restarts of a replica that keeps its name, from its memory alone.

A restart is a sharp fall that gives back most of what the process had gained, with a warm-up after
it or a long climb beside it. A collection falls to where memory was minutes ago. A dip, the end of
a batch job and a weekend's lull each have a rise that is as sharp as the fall.
"""

import numpy as np

from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.robust import Flags
from lowtide.analysis.scales import (
    LITTLE,
    MOST,
    NEAR_LIMIT,
    NEARLY_ALL,
    NOISE,
    PASSING,
    SETTLED,
    SIGNIFICANT,
    WARM_UP,
)
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR


def infer_restarts(times: Ints, values: Ints, limits: Ints, mark: int | None = None) -> Ints:
    """The index of the first sample after each restart.

    `mark` is the time of a known change, at which less evidence will do.
    """
    if len(values) < 6:
        return np.empty(0, dtype=np.int64)
    falls = _sharp_falls(times, values)
    size, kept = (values[falls - 1] - values.take(falls + n, mode="clip") for n in (0, 1))
    lasts = kept > np.minimum(LITTLE * size, 2 * NOISE * values[falls - 1])
    if len(found := falls[lasts]):
        is_marked = _is_near(times, found, mark)
        is_marked &= np.count_nonzero(is_marked) == 1  # Several are a collector's.
        found = found[_break_floor(times, values, found) | is_marked]
    if len(found):
        found = _Falls(times, values, found).restarts(limits, mark)
        found = _with_similar_falls(values, falls, lasts, found)
    found = _with_ends_of_leaks(times, values, found)
    if mark is not None and 0 < (resumed := int(times.searchsorted(mark))) < len(times):
        waits = np.diff(times)
        is_pause = waits[resumed - 1] > max(ROLLOUT_PAUSE, 3 * np.median(waits))
        return np.append(found, resumed) if is_pause else found
    return found


def _sharp_falls(times: Ints, values: Ints) -> Ints:
    """Falls that stand out of the noise."""
    moves = values[1:] - values[:-1]
    falls: Ints = np.flatnonzero(moves < -NOISE * values[:-1]) + 1
    if not len(falls):
        return falls
    rises = np.sort(moves[:: len(moves) // 2000 + 1])
    least = rises[len(rises) * 9 // 10 - 1] - max(rises[len(rises) // 2], 0)
    falls = falls[(-moves[falls - 1] > SIGNIFICANT * least) & (falls > 2)]
    return np.asarray(falls[np.diff(falls, prepend=-3) > 2])


def _break_floor(times: Ints, values: Ints, falls: Ints) -> Flags:
    """For each fall, whether it goes below all recent readings."""
    lately = min(WARM_UP, (times[-1] - times[0]) // 10)
    since = np.minimum(np.searchsorted(times, times[falls - 1] - lately), falls - 3)
    floors = np.minimum.reduceat(values, np.column_stack([since, falls - 1]).ravel())[::2]
    is_below = values[falls] < floors - LITTLE * (values[falls - 1] - values[falls])
    return np.asarray(is_below & (times[falls] >= times[0] + lately))


def _with_similar_falls(values: Ints, falls: Ints, lasts: Flags, restarts: Ints) -> Ints:
    """Add falls that land at the level of nearby restarts, unless they far outnumber those."""
    if len(restarts) < 3:
        return restarts
    after = values[restarts]
    sizes = np.maximum(values[restarts - 1], values[restarts - 2]) - after
    landing, near = np.interp(falls, restarts, after), LITTLE * np.interp(falls, restarts, sizes)
    is_like = (values[falls] < landing + near) & (values[falls - 1] > landing + near / 2)
    # A quick warm-up shows as one low sample, whose depth depends on when it was taken.
    is_like |= ~lasts & (values[falls - 1] - values[falls] > near)
    like = falls[is_like & ~np.isin(falls + 1, restarts)]
    return np.union1d(restarts, like) if len(like) <= 3 * len(restarts) else restarts


def _with_ends_of_leaks(times: Ints, values: Ints, known: Ints) -> Ints:
    """Add restarts that end a leak. Amid collections and jobs, only the hourly floor shows them."""
    if times[-1] - times[0] < 2 * DAY:
        return np.sort(known)
    firsts = np.append(0, np.flatnonzero(np.diff(times // HOUR)) + 1)
    floors, found, day = np.minimum.reduceat(values, firsts), known.tolist(), DAY // HOUR
    moves = np.diff(floors)
    for hour in (np.flatnonzero(moves < -NOISE * floors[:-1]) + 1).tolist():
        if not 2 * day <= hour < len(floors) - SETTLED // HOUR:
            continue
        (older, old), new = floors[hour - 2 * day : hour].reshape(2, day), floors[hour + 1]
        has_grown = np.mean(old > older * (1 + LITTLE * NOISE)) >= NEARLY_ALL
        if not has_grown or new >= min(older[-SETTLED // HOUR :].min(), old.min()):
            continue
        start = firsts.searchsorted(max((at for at in found if at < firsts[hour]), default=0)) + 1
        size, gained = old[-1] - new, old[-1] - floors[min(start, hour - 1) : hour].min()
        sharpest_rise = max(
            moves[hour - 2 * day : hour].max(), moves[hour + 1 :][: PASSING // HOUR].max()
        )
        at = firsts[hour] + int(np.argmax(values[firsts[hour] :] <= old[-1] - size / 2))
        is_known = np.any(np.abs(times[found] - times[at]) < DAY)
        if size >= max(MOST * gained, sharpest_rise / MOST) and not is_known:
            found.append(at)
    return np.array(sorted(found), dtype=np.int64)


def _is_near(times: Ints, falls: Ints, mark: int | None) -> Flags:
    if mark is None:
        return np.zeros(len(falls), dtype=bool)
    reach = min(ROLLOUT_PAUSE, (times[-1] - times[0]) // 8)  # Load tests are short.
    return np.asarray((times[falls] >= mark - reach) & (times[falls - 1] <= mark + reach))


class _Falls:
    """Judges each fall by the stretch of samples since the fall before, and that up to the next."""

    def __init__(self, times: Ints, values: Ints, falls: Ints) -> None:
        self.times, self.values, self.before = times, values, values[falls - 1]
        # A mean can straddle the restart, and then the fall takes two samples.
        further = values[falls] - values.take(falls + 1, mode="clip")
        self.at = falls + (further > LITTLE * (self.before - values[falls]))
        self.after = values[self.at]
        self.size = self.before - self.after
        self.firsts = np.append(0, self.at)
        self.counts = np.diff(self.firsts, append=len(values))
        self.sums = np.append(0, np.cumsum(values, dtype=np.float64))

    def restarts(self, limits: Ints, mark: int | None) -> Ints:
        lengths = np.diff(self.times[self.firsts], append=self.times[-1])
        killed = (limits[self.at] > 0) & (self.before >= NEAR_LIMIT * limits[self.at])
        gains = np.minimum(self._mean(1, 2, 3), self._mean(2, 3, 3)) - self._mean(0, 1, 24)
        climbed, climbs = gains[:-1] > LITTLE * self.size, gains[1:] > LITTLE * self.size
        was_batch, returns = self._mirrors(following=False), self._mirrors(following=True)
        # A collector's teeth are short and straight.
        early, late = np.diff([self._mean(third, third + 1, 3) for third in range(3)], axis=0)
        slows = late < (1 - LITTLE) * early
        is_life = (lengths >= SETTLED) | (lengths >= WARM_UP) & slows & (2 * slows.mean() >= 1)
        is_long = climbed & is_life[:-1] | climbs & is_life[1:]
        warms_up = self._warms_up()
        likely = warms_up | (is_long | killed & climbed) & ~was_batch & ~returns
        grows_after = (gains[1:] > NOISE * self.after) | warms_up
        grows = grows_after & ~was_batch | likely
        marked = _is_near(self.times, self.at, mark) & grows
        # The share of a life's gain that a restart gives back. One that climbs again may be of a
        # larger release, so less will do; and at the mark, a quicker climb is enough by itself.
        shares = np.select(
            [marked & self._quickens(), warms_up, grows_after], [0, 1 - MOST, 1 / 2], NEARLY_ALL
        )
        restarts = [0]
        for index in np.flatnonzero(grows if marked.any() else likely).tolist():
            life = self.values[restarts[-1] : self.at[index]]
            lowest = (life.min() + life[len(life) > 1 :].min()) / 2  # A first sample is luck.
            if self.size[index] >= shares[index] * (self.before[index] - lowest):
                restarts.append(self.at[index])
        return np.array(restarts[1:], dtype=np.int64)

    def _quickens(self) -> Flags:
        """A new process grows faster than an old one. A fall in place leaves the pace alone."""
        reach = np.minimum(self.counts[:-1], self.counts[1:]) // 2
        earlier = self.before - self.values[self.at - reach - 1]
        return np.asarray(NEARLY_ALL * (self.values[self.at + reach] - self.after) > earlier)

    def _mean(self, first: int, stop: int, parts: int) -> Floats:
        """Each stretch's mean from part `first` up to part `stop`, of `parts` equal parts."""
        start = self.firsts + self.counts * first // parts
        end = np.maximum(self.firsts + self.counts * stop // parts, start + 1)
        return np.asarray((self.sums[end] - self.sums[start]) / (end - start))

    def _warms_up(self) -> Flags:
        """Whether memory climbs straight after each fall, and then slows."""
        hour = np.searchsorted(self.times, self.times[self.at] + WARM_UP) - self.at
        reach = np.minimum(hour, self.counts[1:] // 4)
        points = self.values[self.at + reach * np.arange(1, 7)[:, None] // 3]
        soon, later = np.median(points[:3], axis=0), np.median(points[3:], axis=0)
        gain = soon - self.after
        is_dip = self._mirrors(following=True, within=reach)
        return np.asarray((gain > 2 * NOISE * self.after) & (later - soon < gain) & ~is_dip)

    def _mirrors(self, *, following: bool, within: Ints | None = None) -> Flags:
        """Whether one rise, from about the level that the fall lands on, is nearly as large."""

        def spread(per_fall: Ints) -> Ints:
            return np.repeat(np.roll(np.append(per_fall, 0), int(following)), self.counts)

        sizes, moves = spread(self.size), np.diff(self.values, append=self.values[-1])
        highest = spread(self.after + self.size * (1 + 2 * following))
        mirrors = (moves > MOST * sizes) & (self.values < highest)
        if within is not None:
            mirrors &= np.arange(len(moves)) < spread(self.at + within)
        mirrors[self.firsts] = False  # A rise straight after a fall is a warm-up.
        found = np.logical_or.reduceat(mirrors, self.firsts)
        return found[1:] if following else found[:-1]
