"""`sawtooth`: memory climbs and drops over a level floor, as it does when workers are recycled."""

from typing import NamedTuple

import numpy as np

from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.releases import RESTART_TIME
from lowtide.analysis.model.workload import Model
from lowtide.analysis.robust import MAD_TO_DEVIATION, deviation, median
from lowtide.analysis.scales import (
    DEEP_FALL,
    LITTLE,
    MOST,
    NEAR_LIMIT,
    NEARLY_ALL,
    NOISE,
    SIGNIFICANT,
)
from lowtide.types import Ints
from lowtide.units import DAY, MINUTE, format_bytes, format_duration

SHORTEST_TOOTH = 45 * MINUTE  # Quicker teeth are garbage collection.
FEWEST_TEETH = 5


class _Teeth(NamedTuple):
    start: int
    end: int
    period: float
    height: float
    floor: float
    falls: Ints  # Their times.
    at_limit: bool  # Deep falls from the limit, which may be kills.


def find_sawtooth(model: Model) -> list[DetectedFinding]:
    by_replica: dict[str, list[Life]] = {}
    for life in model.lives:
        by_replica.setdefault(life.replica, []).append(life)
    judged = [
        lives
        for lives in by_replica.values()
        if lives[-1].end - lives[0].first_seen > FEWEST_TEETH * SHORTEST_TOOTH
    ]
    teeth = [one for lives in judged if (one := _teeth(model, lives))]
    if not teeth or 2 * len(teeth) < len(judged) or _are_deploys(teeth, model.interval):
        return []
    start, end = min(one.start for one in teeth), max(one.end for one in teeth)
    period, height, floor = np.median([one[2:5] for one in teeth], axis=0).tolist()
    newest = max(teeth, key=lambda one: (one.end, one.start, one.floor))
    ongoing = model.ends - end <= max(DAY, FEWEST_TEETH * period)
    sentence = f"Climbs and drops by {format_bytes(height)} about every {format_duration(period)}"
    if newest.at_limit:
        sentence += ", each time from its limit: these may be OOM kills."
        next_step = "Look for OOM kills in its events or the kernel log, and raise the limit."
    else:
        sentence += " over a level floor: recycled workers, or a slow collector."
        next_step = "Size the limit for the top of the teeth. If they near it, rule out OOM kills."
    finding = DetectedFinding(
        kind=FindingKind.SAWTOOTH,
        start=start,
        end=model.ends if ongoing else end,
        replica=None,
        delta_bytes=round(height),
        measure=model.measure,
        severity=Severity.WARNING if newest.at_limit else Severity.INFO,
        ongoing=ongoing,
        sentence=sentence,
        next_step=next_step,
        evidence={
            "period_seconds": round(period),
            "floor_bytes": round(floor),
            "line": [[newest.start, round(newest.floor)], [newest.end, round(newest.floor)]],
        },
    )
    return [finding]


def _joined(lives: list[Life], interval: int) -> tuple[Ints, Ints]:
    """Join a replica's lives, at about a sample a minute: recycling a sole worker ends a life."""
    stride = max(1, MINUTE // interval)
    if len(lives) == 1:
        return lives[0].times[::stride], lives[0].values[::stride]
    values = np.concatenate([life.values[::stride] for life in lives])
    return np.concatenate([life.times[::stride] for life in lives]), values


def _teeth(model: Model, lives: list[Life]) -> _Teeth | None:
    times, values = _joined(lives, model.interval)
    moves = values[2:] - values[:-2]  # Over two samples, since a mean can straddle a fall.
    if np.count_nonzero(moves < -model.thresholds.min_change) <= FEWEST_TEETH:
        return None
    noise = median(np.abs(np.diff(values))[:: len(values) // 1000 + 1])
    least = max(model.thresholds.min_change, SIGNIFICANT * MAD_TO_DEVIATION * noise)
    falls = np.flatnonzero(-moves > np.maximum(least, NOISE * values[:-2]))
    falls = falls[np.diff(falls, append=len(values) + 2) > 2]
    if len(falls) <= FEWEST_TEETH:
        return None
    lengths = np.diff(times[falls])
    period, height = median(lengths), median(-moves[falls])
    # A tooth climbs through both of its halves; a batch job rises at once.
    lows, middles, tops = (
        values[at] for at in (falls[:-1] + 2, (falls[:-1] + falls[1:]) // 2 + 1, falls[1:])
    )
    sharpest = np.maximum.reduceat(moves, falls)[:-1]
    climbs = np.minimum(middles - lows, tops - middles) > LITTLE * (tops - lows)
    climbs &= sharpest < MOST * height
    covered = lengths[climbs & (lengths <= DAY)].sum() / (times[-1] - times[0])
    top = median(tops)
    at_limit = bool(0 < NEAR_LIMIT * lives[-1].limits[-1] <= top and height > DEEP_FALL * top)
    if 2 * covered < 1 or period > DAY or (period < SHORTEST_TOOTH and not at_limit):
        return None
    return _Teeth(
        int(times[0]), int(times[-1]), period, height, median(lows), times[falls], at_limit
    )


def _are_deploys(teeth: list[_Teeth], interval: int) -> bool:
    """Replicas that fall together, at uneven times, were restarted together."""
    if len(teeth) < 2:
        return False
    one, other = (
        own.falls for own in sorted(teeth, key=lambda own: (own.start - own.end, own.floor))[:2]
    )
    slack = max(RESTART_TIME, interval)
    together = np.searchsorted(other, one + slack, "right") > np.searchsorted(other, one - slack)
    waits = np.diff(one)
    return bool(together.mean() > NEARLY_ALL and deviation(waits) > median(waits) / 10)
