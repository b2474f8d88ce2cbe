"""How a cut would have fared, had it been advised part of the way through a history."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.allocation import current_allocation, paid_bytes
from lowtide.analysis.advice.decision import WORTHWHILE_SHARE
from lowtide.analysis.advice.model import Action
from lowtide.analysis.advice.policy import Rules
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.detect import detect
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.measures import best_measure, without_impossible
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import CAP_MEASURES, RUNTIME_METRICS, EventKind, History, Metric
from lowtide.units import DAY, LAST_TIME, WEEK

LONGEST_TRIAL, SHORTEST_TRIAL = 3 * WEEK, DAY  # Of the time after the advice.


class Backtest(NamedTuple):
    at: int
    basis: str  # The inputs of the replayed advice. It is recomputed only if they change.
    size: int  # The request or limit that it would have been cut to; 0 for no cut.
    exceeded: bool


def backtest(
    history: History,
    measure: Metric,
    rules: Rules,
    thresholds: Thresholds,
    earlier: Backtest | None = None,
) -> Backtest | None:
    """Advises at a midnight about half way through. None while the history is too short."""
    checked = without_impossible(history)
    series = checked.samples(measure)
    start, end = int(series.starts.min()), int(series.ends.max())
    at = max(start + rules.policy.margins.days * DAY, (start + end) // 2, end - LONGEST_TRIAL)
    at = -(-at // DAY) * DAY
    if end - at < SHORTEST_TRIAL:
        return None
    samples = sum(int(np.count_nonzero(one.times < at)) for one in series.batches)
    basis = f"{samples} {rules.policy} {rules.requests_only}"
    if earlier and earlier[:2] == (at, basis):
        size = earlier.size
    else:
        size = _cut_advised(history, at, rules, thresholds)
    return Backtest(at, basis, size, bool(size) and _is_exceeded(checked, measure, at, size))


def _cut_advised(history: History, at: int, rules: Rules, thresholds: Thresholds) -> int:
    past = history.between(0, at - 1)
    past = replace(
        past, spans=[one if one.end < at else one._replace(end=at - 1) for one in past.spans]
    )
    past = without_impossible(past)
    if not _could_be_cut(past, rules):
        return 0
    advice = advise(past, detect(past, thresholds), rules)
    return advice.changes[0].after if advice.action is Action.CUT else 0


def _could_be_cut(history: Indexed, rules: Rules) -> bool:
    """A cheap test that skips the second analysis where no cut is possible."""
    measure = best_measure(history, CAP_MEASURES)
    if measure is None or not (usage := Usage.of(history, measure)):
        return False
    need = usage.peak_between(usage.end - DAY, usage.end) * (1 + rules.policy.margins.base_share)
    paid = paid_bytes(current_allocation(history.spans, usage.skew))
    return need <= paid * (1 - WORTHWHILE_SHARE) or history.has_any(RUNTIME_METRICS)


def _is_exceeded(history: Indexed, measure: Metric, at: int, size: int) -> bool:
    killed = any(one.kind is EventKind.OOM_KILL and one.at >= at for one in history.events)
    return killed or history.samples(measure, peaks=True).peak_between(at, LAST_TIME) > size
