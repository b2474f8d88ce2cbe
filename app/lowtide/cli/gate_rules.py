"""Whether a pipeline may go on, judged from comparisons and from growth."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from lowtide.analysis.effect import Method
from lowtide.analysis.scales import WARM_UP
from lowtide.analysis.verdicts.result import ComparisonResult, Wait, load_comparison
from lowtide.exports.growth import WorkloadGrowth
from lowtide.units import DAY, HOUR, WEEK, InputError, format_duration, format_rate, parse_size

PERIODS = {"h": HOUR, "hr": HOUR, "hour": HOUR, "d": DAY, "day": DAY}
DEFAULT_BUDGET_PERCENT = 5.0


class GateOutcome(StrEnum):
    PASS = "pass"
    UNDECIDED = "undecided"
    REGRESSION = "regression"

    @property
    def label(self) -> str:
        return {GateOutcome.PASS: "Passed", GateOutcome.REGRESSION: "Failed"}.get(self, "Undecided")

    @property
    def exit_code(self) -> int:
        """Exit code 2 is left out, since it means bad input."""
        return {GateOutcome.PASS: 0, GateOutcome.REGRESSION: 1, GateOutcome.UNDECIDED: 3}[self]


@dataclass(frozen=True, slots=True)
class GateDecision:
    outcome: GateOutcome
    sentence: str


@dataclass(frozen=True, slots=True)
class GrowthBudget:
    amount: float  # Bytes, or percent of the current level.
    is_percent: bool
    period: int

    @classmethod
    def parse(cls, text: str) -> "GrowthBudget":
        amount, _, period = (part.strip() for part in text.lower().partition("/"))
        is_percent = amount.endswith("%")
        # A bare number is more likely a forgotten unit than a count of bytes.
        has_unit = amount == "0" or not amount[-1:].isdigit()
        with suppress(ValueError, KeyError):
            number = float(amount[:-1]) if is_percent else parse_size(amount)
            if has_unit and 0 <= number < 2**60:
                return cls(number, is_percent, PERIODS[period])
        raise InputError(f"--growth-budget: {text!r} is not a rate such as 10MiB/h or 5%/day.")

    def bytes_per_day(self, level: int) -> float:
        return self.amount * (level / 100 if self.is_percent else 1) * DAY / self.period

    def __str__(self) -> str:
        if self.is_percent:
            return f"{self.amount:g}% {'an hour' if self.period == HOUR else 'a day'}"
        return format_rate(self.bytes_per_day(0), self.period == HOUR)


@dataclass(frozen=True, slots=True)
class GrowthCheck:
    outcome: GateOutcome
    budget_bytes_per_day: int | None = None
    still_needed: str | None = None


def worst(outcomes: Iterable[GateOutcome]) -> GateOutcome:
    """The worst outcome, or UNDECIDED if there are none."""
    return max(outcomes, key=list(GateOutcome).index, default=GateOutcome.UNDECIDED)


def combine(decisions: Sequence[GateDecision]) -> GateDecision:
    """One decision with the worst outcome, whose sentence comes first."""
    outcome = worst(one.outcome for one in decisions)
    ordered = sorted(decisions, key=lambda one: one.outcome is not outcome)
    return GateDecision(outcome, " ".join(one.sentence for one in ordered))


def decide_change(comparisons: Sequence[Mapping[str, Any]], budget_percent: float) -> GateDecision:
    outcome = worst(_outcome(load_comparison(one), budget_percent) for one in comparisons)
    budget = f"the budget of {budget_percent:g}%"
    sentences = {
        GateOutcome.PASS: f"Passed: memory is within {budget}.",
        GateOutcome.UNDECIDED: f"Undecided: a rise past {budget} is neither shown nor ruled out.",
        GateOutcome.REGRESSION: f"Failed: memory rose by more than {budget}.",
    }
    return GateDecision(outcome, sentences[outcome])


def decide_growth(checks: Iterable[GrowthCheck], allowed: GrowthBudget) -> GateDecision:
    outcome, budget = worst(one.outcome for one in checks), f"the budget of {allowed}"
    sentences = {
        GateOutcome.PASS: f"Passed: growth is within {budget}.",
        GateOutcome.UNDECIDED: f"Undecided: growth past {budget} is neither shown nor ruled out.",
        GateOutcome.REGRESSION: f"Failed: memory grows faster than {budget}.",
    }
    return GateDecision(outcome, sentences[outcome])


def check_growth(measured: WorkloadGrowth, allowed: GrowthBudget) -> GrowthCheck:
    growth, rate = measured.growth, measured.growth_bytes_per_day
    if growth is None or rate is None:
        needed = f"A run of at least {format_duration(WARM_UP)}, sampled every few minutes."
        return GrowthCheck(GateOutcome.UNDECIDED, still_needed=needed)
    budget = round(allowed.bytes_per_day(measured.level_bytes or 0))
    low, high = growth.interval_bytes_per_day
    if high <= budget:
        return GrowthCheck(GateOutcome.PASS, budget)
    if rate > budget and low > 0 and (growth.steady or low > budget):
        return GrowthCheck(GateOutcome.REGRESSION, budget)
    # The interval narrows in proportion to the length of the run, until it clears the budget.
    watched = growth.watched_seconds
    length = watched * max((high - low) / 2 / max(abs(budget - rate), 1), 3 / 2)
    longest = max(WEEK, 2 * watched)
    needed = f"A run of about {format_duration(math.ceil(length / HOUR) * HOUR)} in all."
    if length > longest:
        needed = f"A run of over {format_duration(longest)}: the rate is very near the budget."
    return GrowthCheck(GateOutcome.UNDECIDED, budget, needed)


def _outcome(result: ComparisonResult, budget: float) -> GateOutcome:
    change, interval, wait = result.change_percent, result.interval_percent, result.waiting_for
    if change is None or interval is None or wait in (Wait.WARM_UP, Wait.SHARED_AGE):
        return GateOutcome.UNDECIDED
    checked = (result.ages_checked_seconds or [0])[-1]
    if result.method is Method.NO_RESTART and checked < WARM_UP / 2:
        return GateOutcome.UNDECIDED  # Over so short a time, a burst could explain the change.
    # Where load may be behind the estimate, only what load cannot explain counts.
    shown = interval[0] if wait is Wait.LOAD else change
    if shown > budget and interval[0] > 0 and wait is not Wait.TREND:
        return GateOutcome.REGRESSION
    if result.method is Method.NO_SHARED_AGE:
        # Younger replicas can show a rise, but not how far it will go.
        return GateOutcome.UNDECIDED
    # A new leak starts small, so the latest change must be within the budget too.
    latest = result.latest_change_percent or 0
    return GateOutcome.PASS if max(interval[1], latest) <= budget else GateOutcome.UNDECIDED
