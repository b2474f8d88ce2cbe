"""Whether memory is still on its way up, with a lower bar than a finding has."""

import numpy as np

from lowtide.analysis.advice.evidence import PEAK_MEMORY, Evidence
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.finding import Cause
from lowtide.analysis.growth import FEWEST_BLOCKS, Growth, fit_trend
from lowtide.analysis.robust import median
from lowtide.analysis.scales import LITTLE, LONG_CLIMB, MOST_OF_A_DAY, NOISE
from lowtide.units import DAY, HOUR, MIB

LEAST_GAIN_BYTES = 4 * MIB
NEW_HIGH_SHARE = 0.05  # Over any earlier floor.


def unfinished_growth(evidence: Evidence) -> float:
    """The rate at which memory still grows, in bytes a day; 0 if it does not."""
    usage, days = evidence.usage, evidence.rules.policy.margins.days
    since = max(usage.start, usage.watched_since(days * DAY))
    detection = evidence.detection
    eras, parts = detection.eras, [era for part in detection.parts for era in part.growths]
    rates = [
        era.now.rate
        for era in parts
        if era.side.end > since
        and era.now.gain >= max(2 * LEAST_GAIN_BYTES, NOISE * era.now.last)
        and _grows(era)
    ]
    # A heap that expands ends at its largest size, which every advised size has room for.
    is_bounded = evidence.heap.outside is not None and evidence.heap.is_managed
    if is_bounded and any(one.ongoing and one.cause is Cause.HEAP for one in detection.findings):
        return max(rates, default=0)
    rates += [era.now.rate for era in eras.growths if era.side.end > since and _grows(era)]
    # A young release's growth can be hidden by the older releases in its era.
    young = eras.newest.climb if eras.newest and eras.newest.ages[-1] < 2 * LONG_CLIMB else None
    if young and young.gain >= LEAST_GAIN_BYTES and not (eras.precedent or usage.is_intermittent):
        rates.append(young.rate)
    return max([*rates, _new_high(usage)]) or _rising_peaks(evidence)


def _grows(era: Growth) -> bool:
    """Whether it rose clearly after its first quarter, to a new high, and has not levelled off."""
    first = len(era.ages) // 4
    trend = fit_trend(era.ages[first:], era.curve[first:])
    is_clear = trend.interval[0] > 0 and trend.gain >= LEAST_GAIN_BYTES
    is_new = trend.last - (1 - LITTLE) * trend.gain >= median(era.curve[:first])
    late = fit_trend(era.ages[3 * first :], era.curve[3 * first :])
    return bool(
        era.ages[-1] >= MOST_OF_A_DAY and is_clear and is_new and late.rate > LITTLE * trend.rate
    )


def _new_high(usage: Usage) -> float:
    """The growth implied by a floor above all earlier ones: a leak may be too new for a slope."""
    old, new = 0, 0
    for one in () if usage.is_intermittent else usage.replicas.batches:
        firsts = one.groups(ages := (usage.end - usage.skew - one.times) // HOUR)
        floors, ages = np.minimum.reduceat(one.values, firsts), ages[firsts]
        old = max(old, int(floors[ages * HOUR >= LONG_CLIMB].max(initial=0)))
        new = max(new, int(floors[ages == 0].max(initial=0)))
    is_new = old and new - old >= max(NEW_HIGH_SHARE * old, LEAST_GAIN_BYTES)
    return (new - old) * DAY / LONG_CLIMB if is_new else 0


def _rising_peaks(evidence: Evidence) -> float:
    """The steady growth of the daily peaks across replicas and deploys, in bytes a day, or 0."""
    peaks = {**evidence.earlier_peaks, **evidence.usage.peaks_by_day}
    first = max(evidence.fixed_at, evidence.usage.end - PEAK_MEMORY)
    recent = sorted((day, peak) for day, peak in peaks.items() if day >= first)
    if len(recent) < FEWEST_BLOCKS:
        return 0
    days, sizes = np.array(recent, dtype=np.float64).T
    trend = fit_trend(days, sizes, decay=PEAK_MEMORY)
    return trend.rate * (trend.is_steady and trend.gain >= LITTLE * (trend.last - trend.gain))
