"""Proposes steps inside running replicas: sharp, shared by most of them, and held."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import best_split, deviation, median
from lowtide.analysis.scales import MOST, NEARLY_ALL, PASSING, SETTLED, SIGNIFICANT
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, WEEK

MOST_CANDIDATES = 40  # Bounds the work on a workload that jumps all the time.


class Jump(NamedTuple):
    at: int
    size: float  # In log memory, roughly: effect.py gives the figure.
    lasts: bool = True  # False for a long job, or for one of many such moves.

    def is_undone_by(self, size: float) -> bool:
        return abs(self.size + size) < abs(self.size) / 2


def find_jumps(model: Model) -> list[Jump]:
    unaged = model.level - model.aging
    times, levels = model.bins.across_replicas(model.bins.smoothed(unaged))
    if not (candidates := list(_candidates(model, levels))):
        return []
    sharp = model.bins.across_replicas(unaged)[1]
    found: dict[int, Jump] = {}

    def sides(index: int) -> tuple[Floats, Floats]:
        """The levels before and after an index, up to the jumps next to it."""
        first = max((other for other in found if other < index), default=0)
        last = min((other for other in found if other > index), default=len(levels))
        return levels[first:index], levels[index:last]

    tried: list[int] = []
    day = _slots(model, DAY)
    for index in candidates:
        size = _held_size(model, *sides(index))
        is_flank = any(abs(index - clearer) < day for clearer in tried)
        tried.append(index)
        if size:
            first = max(index - _slots(model, HOUR), 0)
            index = first + best_split(sharp[first : 2 * index - first], size)
        # A level that takes up to a day to move has still stepped, once it is seen to stay.
        may_be_ramp = not is_flank and len(levels) - index >= 2 * day
        for edge in (_edge(model), day) if may_be_ramp else (_edge(model),):
            if size and (at := _inside_lives(model, unaged, times, index, size, edge)):
                found[index] = Jump(at, size)
                break
    every = sorted(found.values())
    while passing := [index for index in found if not _is_new(model, *sides(index))]:
        del found[passing[-1]]
    kept: list[Jump] = []
    for jump in sorted(found.values()):
        recent = [one for one in kept if jump.at - one.at < PASSING and one.size * jump.size < 0]
        if recent and jump.is_undone_by(sum(one.size for one in recent)):
            kept = kept[: kept.index(recent[0])]
        else:
            kept.append(jump)
    passed = [jump.at for jump in every if jump not in kept]
    # A jump exactly a week from a temporary one is part of a weekly pattern.
    kept = [one for one in kept if all(abs(abs(one.at - at) - WEEK) > HOUR for at in passed)]
    return [jump._replace(lasts=jump in kept) for jump in every]


def without_jumps(model: Model, jumps: list[Jump]) -> Floats:
    """The model's levels, as if the jumps had been made before the data began."""
    return model.level + sum(jump.size * (model.bins.time < jump.at) for jump in jumps)


def _slots(model: Model, seconds: float) -> int:
    return max(3, round(seconds / model.bins.width))


def _edge(model: Model) -> int:
    """The slots within which a jump must happen.

    Fewer in short data, where a daily rise may fit.
    """
    return _slots(model, min(SETTLED, model.hold, (model.ends - model.begins) / 15) / 2)


def _candidates(model: Model, levels: Floats) -> Iterator[int]:
    """Where the level differs most between the hours before and after, clearest first."""
    hold, day = _slots(model, model.hold), _slots(model, DAY)
    splits = np.arange(max(hold, min(day, len(levels) // 6)), len(levels) - hold + 1)
    sums = np.append(0, np.cumsum(levels))

    def contrast(reach: int) -> Floats:
        first, last = np.maximum(splits - reach, 0), np.minimum(splits + reach, len(levels))
        after = (sums[last] - sums[splits]) / (last - splits)
        return np.asarray(np.abs(after - (sums[splits] - sums[first]) / (splits - first)))

    held = contrast(day)
    sharp = np.maximum(contrast(_edge(model)), held / 3)
    least = np.log1p(model.thresholds.step_percent / 100) / 2
    scores = (sharp + held + np.minimum(sharp, 2 * held)) * (np.minimum(sharp, held) >= least)
    for _ in range(MOST_CANDIDATES):
        if not scores.any():
            return
        best = int(np.argmax(scores))
        yield int(splits[best])
        scores[max(best - hold + 1, 0) : best + hold] = 0


def _held_size(model: Model, before: Floats, after: Floats) -> float | None:
    """The change from one side to the other, if they are two clear levels a step apart."""
    stay, hold = _slots(model, 2 * DAY), _slots(model, model.hold)
    before, after = before[-stay:], after[:stay]
    if min(len(before), len(after)) < hold:
        return None
    old, new = median(before), median(after)
    if abs(np.expm1(new - old)) < NEARLY_ALL * model.thresholds.step_percent / 100:
        return None
    swings = np.append(before - old, after - new)
    is_clear = abs(new - old) >= SIGNIFICANT * deviation(swings)
    return new - old if is_clear and _are_apart(before, after, old, new) else None


def _is_new(model: Model, before: Floats, after: Floats) -> bool:
    """False if the workload comes and goes between the two levels in the week either side."""
    stay, week = _slots(model, 2 * DAY), _slots(model, WEEK + DAY)
    old, new = median(before[-stay:]), median(after[:stay])
    visited = np.count_nonzero((before[-week:] - (old + new) / 2) * (new - old) > 0)
    if len(after) < stay and visited > len(after) / 2:
        return False  # Memory has been at this level for about as long before, and came back.
    return _are_apart(before[-week:], after[:week], old, new)


def _are_apart(before: Floats, after: Floats, old: float, new: float) -> bool:
    middle, sign = (old + new) / 2, np.sign(new - old)
    shares = np.mean(sign * (middle - before) > 0), np.mean(sign * (after - middle) > 0)
    return bool(min(shares) >= NEARLY_ALL)


def _inside_lives(
    model: Model, unaged: Floats, times: Ints, index: int, size: float, edge: int
) -> int | None:
    """The moment of the jump, if most running replicas made it, and without a restart."""
    bins, at = model.bins, int(times[index])
    first, last = times[max(index - edge, 0)], times[min(index + edge, len(times) - 1)]
    running = np.flatnonzero((model.births <= at) & (at <= model.deaths))
    judged, moments = 0, []
    for number in running[:: len(running) // 20 + 1].tolist():
        own = np.arange(bins.firsts[number] + 1, bins.firsts[number + 1])
        own = own[(first <= bins.time[own]) & (bins.time[own] <= last)]
        split = int(np.searchsorted(bins.time[own], (times[index - 1] + at) / 2))
        if not 0 < split < len(own) or not bins.resident[own[split]]:
            continue
        if edge > _edge(model) and (bins.age[own[0]] < 2 * DAY or len(own) < 2 * edge - 4):
            continue  # Over so long, a young life moves by itself.
        judged += 1
        made = (median(x[own[split:]]) - median(x[own[:split]]) for x in (model.level, unaged))
        if min(move / size for move in made) >= MOST:
            moments.append(_moment(model, number, own[split], size))
    return sorted(moments)[len(moments) // 2] if 2 * len(moments) > judged else None


def _moment(model: Model, number: int, at_bin: int, size: float) -> int:
    """The first sample at the new level."""
    life, bins = model.lives[number], model.bins
    own, reach = bins.of(number), _slots(model, HOUR)
    first = bins.start[max(at_bin - reach - 1, own.start + 1)]
    last = bins.end[min(at_bin + reach, own.stop - 1)]
    near = slice(*np.searchsorted(life.times, (first, last + 1)))
    return int(life.times[near][best_split(np.log(life.values[near]), size)])
