"""`retention`: memory ratchets up for hours and then levels off, as a fragmenting heap does."""

from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lowtide.analysis.eras import Eras
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.growth import Growth, fit_trend
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import deviation, median, row_medians
from lowtide.analysis.scales import (
    LITTLE,
    LONG_CLIMB,
    MOST,
    NOISE,
    SETTLED,
    SIGNIFICANT,
    WARM_UP,
)
from lowtide.units import format_bytes, format_duration, format_rate

LEAST_SMOOTH_RATCHET = 0.6  # Caches and compilers, which fill smoothly, commonly add less.


def find_retention(model: Model, eras: Eras) -> list[DetectedFinding]:
    """One finding for each run of eras whose lives ratchet."""
    judged = [era for era in eras.growths if _could_show(era)]
    episodes = [list(run) for found, run in groupby(judged, _ratchets) if found]
    # One release among many may have run into a job.
    return [
        _describe(model, episode, episode[-1] is judged[-1])
        for episode in episodes
        if episode[-1] is judged[-1]
        or sum(len(era.side) for era in episode) > LITTLE * len(model.level)
    ]


def _could_show(era: Growth) -> bool:
    """Whether an era could show retention.

    Flat replicas of unknown age may have climbed earlier.
    """
    is_long = era.ages[-1] >= SETTLED / MOST and era.ages[0] <= SETTLED
    return bool(is_long and (era.side.dated.any() or _ratchets(era)))


def warm_and_settled(era: Growth) -> tuple[float, float]:
    """The level once start-up is over, and the level at the end."""
    side = era.side
    young = side.bins[(side.ages >= MOST * WARM_UP) & (side.ages <= 2 * WARM_UP)]
    return median(np.exp(era.levels[young])), era.now.last


def _ratchets(era: Growth) -> bool:
    (warm, settled), model, curve = warm_and_settled(era), era.side.model, era.curve[1:]
    gain = settled - warm
    if not gain >= max(LITTLE * warm, model.thresholds.min_change) or era.now.is_steady:
        return False
    if era.onset:
        return False  # It began long after the start.
    if era.climb is None and era.ages[-1] >= LONG_CLIMB and _still_grows(era):
        return False  # After days of that, it may as well be a leak.
    has_slowed = settled - median(curve[len(curve) // 2 :][: len(curve) // 4 + 1]) < LITTLE * gain
    if not has_slowed or np.max(np.maximum.accumulate(curve) - curve) > LITTLE * gain:
        return False
    if not era.side.dated.any() and np.max(era.curve[2:] - era.curve[:-2]) > gain / 2:
        return False  # In a replica of any age, one rise is no ratchet.
    return gain >= LEAST_SMOOTH_RATCHET * warm or _gain_in_stairs(era) >= LITTLE * gain / 2


def _still_grows(era: Growth) -> bool:
    last = slice(-len(era.ages) // 3, None)
    return fit_trend(era.ages[last], era.curve[last]).interval[0] > 0


def _gain_in_stairs(era: Growth) -> float:
    """How much the longest lives gained in sudden steps. A spike's rise and fall cancel out."""
    model, lives = era.side.model, era.side.lives
    gains = []
    for life in lives[np.argsort((model.births - model.deaths)[lives], kind="stable")[:5]]:
        own = model.bins.of(life)
        levels = np.exp(era.levels[own])[model.bins.age[own] >= MOST * WARM_UP]
        if len(moves := np.diff(levels)):
            sudden = moves - row_medians(sliding_window_view(np.pad(moves, 4, "edge"), 9))
            gains.append(
                sudden[
                    np.abs(sudden)
                    > max(SIGNIFICANT * deviation(sudden), LITTLE * NOISE * levels[0])
                ].sum()
            )
    return float(np.quantile(gains or [0], 1 - LITTLE))


def _describe(model: Model, episode: list[Growth], ongoing: bool) -> DetectedFinding:
    era = episode[-1]
    (warm, settled), side = warm_and_settled(era), era.side
    seconds = round(era.ages[np.argmax(era.curve >= settled - (settled - warm) / 10)])
    outcome = "and stays there"
    if _still_grows(era) or seconds > MOST * era.ages[-1]:
        outcome = f"and has slowed to {format_rate(era.now.rate, era.ages[-1] < LONG_CLIMB)}"
    newest = max(int(model.births[side.lives].max()), side.start)
    age = side.end - newest
    reached = settled if age >= seconds else float(np.interp(age, era.ages, era.curve))
    return DetectedFinding(
        kind=FindingKind.RETENTION,
        start=episode[0].side.start,
        end=model.ends if ongoing else side.end,
        replica=None,
        delta_bytes=round(settled - warm),
        measure=model.measure,
        severity=Severity.INFO,
        ongoing=ongoing,
        sentence=(
            f"Ratchets from {format_bytes(warm)} to {format_bytes(settled)} in the "
            f"{format_duration(seconds)} after a start, {outcome}."
        ),
        next_step="Run an allocator trial: freed memory that is never returned looks like this.",
        evidence={
            "warm_bytes": round(warm),
            "settled_bytes": round(settled),
            "seconds_to_settle": seconds,
            "lives": len(side.lives),
            "line": [
                [min(newest + WARM_UP, side.end), round(min(warm, reached))],
                [min(newest + max(seconds, WARM_UP), side.end), round(reached)],
                [side.end, round(reached)],
            ],
        },
    )
