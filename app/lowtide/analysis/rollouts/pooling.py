"""One verdict from the verdicts on many workloads: DerSimonian and Laird's random effects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from lowtide.analysis.effect import percent
from lowtide.analysis.interval import CONFIDENCE, CONFIDENCE_TO_CALL, SMALLEST_EFFECT_PERCENT
from lowtide.analysis.verdicts.result import Verdict
from lowtide.units import GIB, format_bytes, format_percent, plural

# The correlation taken between workloads' errors, since they share traffic, nodes and the calendar.
# However many there are, their pooled error stays above 45% of one workload's.
SHARED_ERROR = 0.2
SMALLEST_ERROR = 0.001  # Stored intervals are rounded to a tenth of a percent.
CALLED = (Verdict.REGRESSED, Verdict.IMPROVED)


@dataclass(frozen=True, slots=True)
class Estimate:
    verdict: Verdict
    final: bool = True
    change_percent: float | None = None
    interval_percent: Sequence[float] | None = None  # A step has none, but is known to exclude 0.
    added_bytes: int = 0  # Across replicas.
    # False while it waits for warm-up, load or older ages: pooling cannot remove a shared bias.
    poolable: bool = True
    young: bool = False  # Undecided, at ages where a saving may be only a slower warm-up.


@dataclass(frozen=True, slots=True)
class Pooled:
    verdict: Verdict
    final: bool
    counts: Counter[Verdict]
    measured: int  # The workloads that the figure rests on.
    change_percent: float | None
    interval_percent: list[float] | None

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def label(self) -> str:
        is_mixed = self.verdict is Verdict.TOO_EARLY and any(self.counts[one] for one in CALLED)
        is_mostly_judged = 2 * self.counts[Verdict.TOO_EARLY] < self.total
        return "Mixed" if is_mixed and is_mostly_judged else self.verdict.label(final=self.final)

    def counted_bytes(self, one: Estimate) -> int:
        """What a member adds to the total. An undecided one counts once they decide together."""
        is_decided = self.verdict in CALLED and one.verdict is Verdict.TOO_EARLY and _is_usable(one)
        return one.added_bytes if one.verdict in CALLED or is_decided else 0

    def summary(self, added_bytes: int, rolled_back: int = 0) -> str:
        """As in "6 of 6 regressed, +54%, 0.4 GiB in all." """
        if not self.total:
            return "no workload has switched yet."
        own, undecided = self.counts[self.verdict], self.counts[Verdict.TOO_EARLY]
        if self.verdict in CALLED and undecided > own:
            parts = [f"{self.measured:,} of {self.total:,} {self.verdict} together ({own:,} alone)"]
        else:
            kinds = (kind for kind in (*CALLED, Verdict.RELAPSED) if self.counts[kind])
            parts = [f"{self.counts[kind]:,} of {self.total:,} {kind}" for kind in kinds]
        if not parts:
            state = Verdict(self.verdict).label(final=self.final).lower()
            parts = [f"{state} in {plural(self.total, 'workload')}"]
        if self.change_percent is not None and self.verdict in (*CALLED, Verdict.NO_CHANGE):
            parts.append(format_percent(self.change_percent))
        if rolled_back:
            count = "all" if rolled_back == self.total else f"{rolled_back:,}"
            parts.append(f"{count} since rolled back")
        if added_bytes:
            whose = "the rest" if rolled_back else "all"
            parts.append(f"{format_total(added_bytes)}{' saved' * (added_bytes < 0)} in {whose}")
        return f"{', '.join(parts)}."


def format_total(size: int) -> str:
    return f"{abs(size) / GIB:,.1f} GiB" if abs(size) >= GIB / 4 else format_bytes(abs(size))


def pool(estimates: Sequence[Estimate], *, selected: bool = False) -> Pooled:
    """Pool the verdicts. `selected` members were grouped for moving, so they get no interval."""
    counts = Counter(one.verdict for one in estimates)
    final = bool(estimates) and all(one.final for one in estimates)
    usable = [one for one in estimates if _is_usable(one)]
    # Where most agree, sizes that differ widely do not leave the direction in doubt.
    majority = next(
        (kind for kind in (*CALLED, Verdict.RELAPSED) if 2 * counts[kind] > len(estimates)), None
    )
    if all(counts[kind] for kind in CALLED) and majority in CALLED:
        majority = None
    if not usable:
        return Pooled(majority or Verdict.TOO_EARLY, final, counts, 0, None, None)
    mean, error = _random_effects(usable)
    change, margin = percent(mean), _z(percent(mean)) * error
    low, high = percent(mean - margin), percent(mean + margin)
    verdict = Verdict.TOO_EARLY
    if len(usable) == 1:
        verdict = usable[0].verdict if len(estimates) == 1 else verdict
    elif abs(change) >= SMALLEST_EFFECT_PERCENT and low * high > 0:
        verdict = Verdict.REGRESSED if change > 0 else Verdict.IMPROVED
    elif max(-low, high) <= SMALLEST_EFFECT_PERCENT:
        verdict = Verdict.NO_CHANGE
    # A few workloads can show harm, but a win or an all-clear needs most of them.
    if verdict is not Verdict.REGRESSED and 2 * sum(not x.young for x in usable) <= len(estimates):
        verdict = Verdict.TOO_EARLY
    interval = None if selected else [low, high]
    return Pooled(majority or verdict, final, counts, len(usable), change, interval)


def _is_usable(one: Estimate) -> bool:
    return one.poolable and one.change_percent is not None and one.verdict is not Verdict.RELAPSED


def _random_effects(estimates: Sequence[Estimate]) -> tuple[float, float]:
    """The mean change in log memory, and its standard error."""
    changes = np.array([log_change(one.change_percent or 0) for one in estimates])
    errors = np.maximum([_error(one) for one in estimates], SMALLEST_ERROR)
    weights, between = 1 / errors**2, 0.0
    if len(estimates) > 1:
        misses = weights @ (changes - np.average(changes, weights=weights)) ** 2
        scale = weights.sum() - weights @ weights / weights.sum()
        between = max((misses - len(estimates) + 1) / scale, 0)
    weights = 1 / (errors**2 + between)
    shares = weights / weights.sum()
    shared = SHARED_ERROR * ((shares @ errors) ** 2 - shares**2 @ errors**2)
    return float(shares @ changes), float(np.sqrt(1 / weights.sum() + shared))


def _error(one: Estimate) -> float:
    change = one.change_percent or 0
    low, high = one.interval_percent or (0, 0)
    margin = (
        (log_change(high) - log_change(low)) / 2 if one.interval_percent else log_change(change)
    )
    return abs(margin) / _z(change)


def log_change(change_percent: float) -> float:
    return float(np.log1p(max(change_percent, -99.9) / 100))


def _z(change_percent: float) -> float:
    """As for one workload, an interval is wider around a change that could be called."""
    level = CONFIDENCE_TO_CALL if abs(change_percent) >= SMALLEST_EFFECT_PERCENT else CONFIDENCE
    return NormalDist().inv_cdf((1 + level) / 2)
