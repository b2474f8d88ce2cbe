"""Where a change divides the lives, and which of them are pooled on each side of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowtide.analysis.effect import Effect, estimate, percent
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.releases import RESTART_TIME, ROLLOUT_LENGTH, ROLLOUT_PAUSE
from lowtide.analysis.model.shifts import find_shifts
from lowtide.analysis.model.side import Side
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import Flags, median
from lowtide.analysis.scales import LITTLE, NOISE, SETTLED, WARM_UP
from lowtide.units import DAY, LAST_TIME

LONGEST_SIDE = 30 * DAY  # Also how long an improvement is watched for a relapse.
GLARING_PERCENT = 50  # A release that was pulled within its warm-up is judged only past this.
MOST_RELEASES = 20  # On a side. More would add drift sooner than precision.


@dataclass(frozen=True, slots=True)
class Cut:
    at: int
    release: int | None = None  # The release that began here; None if the lives ran on.

    def earlier(self, side: Side) -> Side:
        """In a rolling deploy, old replicas stay on the old side for as long as they run."""
        if self.release is None:
            return side.between(0, self.at - 1)
        return side.only(~self._has_change(side))

    def later(self, side: Side) -> Side:
        if self.release is None:
            return side.between(self.at, LAST_TIME)
        return side.only(self._has_change(side))

    def _has_change(self, side: Side) -> Flags:
        births, releases = side.model.births[side.life], side.model.releases[side.life]
        return (births >= self.at) & (releases >= (self.release or 0))


@dataclass(frozen=True, slots=True)
class Sides:
    cut: Cut
    before: Side
    after: Side
    effect: Effect | None


class Timeline:
    """A workload's model, and the cuts that no side reaches across.

    The cuts are its shifts, its rollbacks and `boundaries` (allocator and config changes).
    """

    def __init__(self, model: Model, boundaries: Iterable[int] = ()) -> None:
        self.model, self.whole, self.shifts = model, Side.whole(model), find_shifts(model)
        # A pipeline marks a deploy when it starts or ends, not when the first replica does.
        self.tolerance = max(ROLLOUT_PAUSE, 2 * model.interval)
        # Each release's first life, and the life from which all are of later releases.
        releases, numbers = model.releases, np.arange(model.releases.max() + 1)
        self._first_lives = np.maximum.accumulate(releases).searchsorted(numbers)
        self._stops = np.minimum.accumulate(releases[::-1])[::-1].searchsorted(numbers, "right")
        self._cuts: dict[int, Cut] = {}
        self._known: dict[tuple[bytes, int, int], Side] = {}
        self.jumps = [Cut(jump.at) for jump in self.shifts.jumps]
        starts = (model.bins.life[np.argmax(model.bins.cohort == n)] for n in self.shifts.levels)
        self.shifted = list(dict.fromkeys(self._start_of(model.lives[life]) for life in starts))
        self.boundaries = {
            *map(self._boundary, boundaries),
            *self.rollbacks,
            *self.rollbacks.values(),
        }
        self._sides: dict[Cut, Sides] = {}
        # Drop shifts that the estimate does not confirm: they would only separate similar releases.
        if len(real := list(filter(self._has_moved, self.shifted))) < len(self.shifted):
            self.shifted, self._sides = real, {}

    @cached_property
    def rollbacks(self) -> dict[Cut, Cut]:
        """Map the start of each release that was rolled back to the start of its rollback."""
        keys, model = self.model.release_keys, self.model

        def start(release: int) -> Cut:
            return Cut(int(model.births[self._first_lives[release]]), release)

        return {
            start(number - 1): start(number)
            for number, key in keys.items()
            if keys.get(number - 2) == key and number - 1 in keys
        }

    def cut(self, at: int) -> Cut:
        """The start of the rollout nearest to `at`, or else the jump nearest, or `at` itself."""
        if at not in self._cuts:
            nearby = (jump for jump in self.jumps if abs(jump.at - at) <= self.tolerance)
            self._cuts[at] = self.rollout_near(at, self.tolerance) or next(nearby, Cut(at))
        return self._cuts[at]

    def rollout_near(self, at: int, reach: int) -> Cut | None:
        model, births = self.model, self.model.births
        first, stop = births.searchsorted((at - reach, at + reach + 1)).tolist()
        following, begun = births.searchsorted((at, at + 1)).tolist()
        if following < len(births) and (
            not begun or model.latest_death[begun - 1] < at + model.interval
        ):  # Nothing ran on, so the next start is near however late it came.
            stop = max(stop, int(births.searchsorted(births[following] + 1)))
        first = max(first, int(births.searchsorted(model.begins + model.interval + 1)))
        # The nearest start may be a scale-out or a crash, so each release nearby gets its turn.
        nearest: dict[int, int] = {}
        for life in (first + np.abs(births[first:stop] - at).argsort(kind="stable")).tolist():
            nearest.setdefault(model.lives[life].release, life)
        cuts = list(filter(None, map(self._rollout, nearest.values())))
        same = (cut for cut in cuts if abs(cut.at - cuts[0].at) <= RESTART_TIME)
        return next((cut for cut in same if cut.at in model.deploys), cuts[0] if cuts else None)

    def neighbours(self, cut: Cut, cuts: Iterable[Cut]) -> tuple[Cut | None, Cut | None]:
        """The nearest other cut on each side."""
        others = sorted((one for one in cuts if not self.is_same(one, cut)), key=lambda x: x.at)
        previous = next((one for one in reversed(others) if one.at < cut.at), None)
        return previous, next((one for one in others if one.at > cut.at), None)

    def is_same(self, one: Cut, other: Cut) -> bool:
        """Cuts that are minutes apart are one change, unless each began a release."""
        if None not in (one.release, other.release) and one.release != other.release:
            return False
        span = self.model.ends - self.model.begins
        return abs(one.at - other.at) <= min(self.tolerance, span // 10)

    def sides(self, cut: Cut) -> Sides:
        if cut not in self._sides:
            self._sides[cut] = self._pool(cut)
        return self._sides[cut]

    def meant_rollout(self, cut: Cut) -> Cut | None:
        """The nearby rollout that a mark may mean, if nothing restarted or jumped at it."""
        is_bare = cut.release is None and cut not in self.jumps
        return self.rollout_near(cut.at, SETTLED) if is_bare else None

    def _boundary(self, at: int) -> Cut:
        return self.meant_rollout(cut := self.cut(at)) or cut

    def _start_of(self, life: Life) -> Cut:
        return self.rollout_near(life.start, self.tolerance) or Cut(life.start, life.release)

    def _has_moved(self, cut: Cut) -> bool:
        effect = self.sides(cut).effect
        size = max(abs(effect.change), abs(effect.latest)) if effect else 0
        return size >= (NOISE if effect and effect.is_clear else LITTLE / 2)

    def _pool(self, cut: Cut) -> Sides:
        walls = [*self.boundaries, *self.shifted, *self.jumps]
        previous, following = self.neighbours(cut, walls)
        pool = self._near(cut).between(cut.at - LONGEST_SIDE, cut.at + LONGEST_SIDE)
        pool = previous.later(pool) if previous else pool
        pool = following.earlier(pool) if following else pool
        before, after, releases = cut.earlier(pool), cut.later(pool), self.model.releases
        old, new = releases[before.life], releases[after.life]
        before = self._shared(before.only(old > old.max(initial=0) - MOST_RELEASES))
        after = self._shared(after.only(new < new.min(initial=LAST_TIME) + MOST_RELEASES))
        pooled = Sides(cut, before, after, estimate(before, after))
        return self._if_pulled(pooled) or self._if_canary(pooled, pool) or pooled

    def _near(self, cut: Cut) -> Side:
        """All the lives that a side could have, and few more."""
        if cut.release is None:
            return self.whole
        first = self._first_lives[max(cut.release - 2 * MOST_RELEASES, 0)]
        stop = self._stops[min(cut.release + 2 * MOST_RELEASES, len(self._stops) - 1)]
        return Side.of_range(self.model, first, stop)

    def _shared(self, side: Side) -> Side:
        """One deploy's after side is a later one's before side, and is worked out once."""
        if not len(side):
            return side
        return self._known.setdefault((side.bins.tobytes(), side.start, side.end), side)

    def _if_canary(self, pooled: Sides, pool: Side) -> Sides | None:
        """Replicas that joined the others at the change, and stand apart from them."""
        if pooled.cut.release is not None:
            return None
        if not (is_new := np.abs(self.model.births - pooled.cut.at) <= self.tolerance).any():
            return None
        others, canary = pool.of_lives(~is_new), pool.of_lives(is_new)
        alone, shared = estimate(others, canary), abs(pooled.effect.change) if pooled.effect else 0
        if alone and abs(alone.change) > 2 * max(shared, NOISE):
            return Sides(pooled.cut, others, canary, alone)
        return None

    def _if_pulled(self, pooled: Sides) -> Sides | None:
        """A release that was replaced at once is too brief to be proposed as a shift."""
        is_brief = self.model.deaths[pooled.after.life] < pooled.cut.at + WARM_UP
        pulled, rest = pooled.after.only(is_brief), pooled.after.only(~is_brief)
        if not (pooled.effect and len(pulled) and len(rest)) or pulled.runs_beside(rest):
            return None
        own, others = (self.model.level[x.bins] - self.model.aging[x.bins] for x in (pulled, rest))
        if own.max() < median(others) + 2 * NOISE:
            return None  # Saves a second estimate where every release is brief.
        alone = estimate(pooled.before, pulled)
        if alone and percent(alone.change) - percent(pooled.effect.change) > GLARING_PERCENT:
            return replace(pooled, after=pulled, effect=alone)
        return None

    def _rollout(self, life: int) -> Cut | None:
        model = self.model
        births, deaths, release = model.births, model.deaths, int(model.releases[life])
        born, first = births.item(life), self._first_lives[release]
        if born == births[first]:
            return Cut(born, release)
        near = slice(*births.searchsorted((born - ROLLOUT_LENGTH, born + 1)))
        together = (model.releases[near] == release) & (deaths[near] - born >= born - births[near])
        together &= births[near] > model.begins + model.interval
        start = int(births[near][together].min(initial=born))
        if start == births[first]:
            return Cut(start, release)
        # Runs of a load test are too short to count as releases, but they replace each other too.
        old = (births < start) & (deaths >= start)
        outlast = old & (deaths > (births[life] + deaths[life]) // 2)
        return Cut(start, release) if 2 * outlast.sum() < max(old.sum(), 1) else None
