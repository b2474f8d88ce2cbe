"""Watches a cut that was really made, and says whether it has held."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lowtide.analysis.advice.allocation import first_given, is_same_size, limits_when, paid_bytes
from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.model import Action, Advice
from lowtide.analysis.advice.obstacles import recent_events
from lowtide.analysis.advice.window import MONTH_END_MEMORY
from lowtide.analysis.finding import FindingKind
from lowtide.types import OUT_OF_MEMORY, BlindSpot, Span
from lowtide.units import WEEK, format_duration, format_size, iso, parse_time

HOLD = WEEK  # A cut has held once it has seen every day of the week.


class PastCut(NamedTuple):
    at: int
    from_bytes: int
    to_bytes: int  # Below today's size, if that was raised again since.
    settled_at: int  # Since when every replica has had today's size.


def with_past_cut(advice: Advice, evidence: Evidence, previous: Advice | None) -> Advice:
    """Add what was reclaimed, or the OOM kill that followed."""
    advice, paid = _with_alarm(advice, evidence), paid_bytes(evidence.current)
    cut = _find_cut(evidence.history.spans, paid, paid_bytes)
    # Once older spans expire, a brief raise is the first size seen, and undoing it looks like a
    # cut.
    is_old = cut and cut.settled_at < evidence.whole.start - MONTH_END_MEMORY
    if cut and is_old and previous and cut.from_bytes > (previous.cut_from_bytes or 0):
        cut = None
    cut = _remembered(cut, previous, paid)
    if cut is None:
        return advice
    what = (
        "request" if evidence.catalog.has_requests and evidence.current.request_bytes else "limit"
    )
    story = f"Its {what} was cut from {format_size(cut.from_bytes)} to {format_size(cut.to_bytes)}"
    story += f" on {iso(cut.at)[:10]}"
    if cut.to_bytes != paid:
        story += f", and raised to {format_size(paid)} on {iso(cut.settled_at)[:10]}"
    left = cut.settled_at + HOLD - evidence.usage.end
    reclaimed = None
    if advice.action is Action.RAISE or _last_trouble(evidence) > cut.settled_at:
        outcome = "That has not held."
    elif evidence.cannot_see(BlindSpot.KILLS):
        outcome = "Its source cannot show whether that has held."
    elif left > 0:
        outcome = f"Lowtide is watching it for another {format_duration(left)}."
    else:
        outcome = "It has held."
        reclaimed = round((cut.from_bytes - paid) * advice.average_replicas)
    return replace(
        advice,
        cut_at=iso(cut.at if cut.to_bytes == paid else cut.settled_at),
        cut_from_bytes=cut.from_bytes,
        reclaimed_bytes=reclaimed,
        follow_up=f"{story}. {outcome}",
    )


def _with_alarm(advice: Advice, evidence: Evidence) -> Advice:
    """Warn of a recent OOM kill after a cut.

    Only kills at today's limit count: a raise clears it.
    """
    kills = [event for event in recent_events(evidence) if event.kind in OUT_OF_MEMORY]
    spans, limit = evidence.history.spans, evidence.limit
    if not kills or not (cut := _find_cut(spans, limit, lambda span: span.limit_bytes or 0)):
        return advice
    late = [
        kill.at
        for kill, then in zip(kills, limits_when(evidence.history, kills), strict=True)
        if cut.at <= kill.at <= cut.at + MONTH_END_MEMORY and is_same_size(then or 0, limit)
    ]
    if not late:
        return advice
    again = "" if cut.to_bytes == limit else f", and again at {format_size(limit)}"
    alarm = (
        f"OOMKilled after its limit was cut from {format_size(cut.from_bytes)} to "
        f"{format_size(cut.to_bytes)} on {iso(cut.at)[:10]}{again}. Undo the cut or raise it."
    )
    return replace(advice, oom_kill_after_cut_at=iso(max(late)), warnings=(alarm, *advice.warnings))


def _last_trouble(evidence: Evidence) -> int:
    kinds = (FindingKind.AT_CAP, FindingKind.KILLS)
    times = [one.end for one in evidence.detection.findings if one.kind in kinds]
    times += [event.at for event in evidence.history.events if event.may_be_oom_kill]
    return max(times, default=0)


def _find_cut(spans: Sequence[Span], now: int, size: Callable[[Span], int]) -> PastCut | None:
    """The fall to `now` from the first size seen, or from a larger one that stood for a week.

    So undoing a short raise is no cut, and two cuts in a row count as one.
    """
    if max(map(size, spans), default=0) <= now:
        return None
    spans = sorted((span for span in spans if size(span)), key=lambda span: span.start)
    larger = [span for span in spans if size(span) > now > 0 and not is_same_size(size(span), now)]
    stood: Counter[int] = Counter()
    covered_until: dict[int, int] = {}
    for span in larger:
        start = max(span.start, covered_until.get(size(span), 0))
        covered_until[size(span)] = max(span.end, start)
        stood[size(span)] += WEEK if span.start == spans[0].start else max(span.end - start, 0)
    before = max((value for value, seconds in stood.items() if seconds >= WEEK), default=0)
    if not before:
        return None
    # Larger replicas run on while a rollout is stuck, so the cut dates from the first small one.
    given_at = first_given(spans)
    last_given = max(given_at[span] for span in larger)
    later = [span for span in spans if given_at[span] > last_given]
    at = later[0].start if later else max(span.end for span in larger)
    lowest = min(map(size, later), default=now)
    others = (span.end for span in (*larger, *later) if not is_same_size(size(span), now))
    return PastCut(at, before, now if is_same_size(lowest, now) else lowest, max(at, *others))


def _remembered(cut: PastCut | None, previous: Advice | None, paid: int) -> PastCut | None:
    """Keep the cut from the previous advice after its samples expire, until it is undone."""
    if not (previous and previous.cut_at and (previous.cut_from_bytes or 0) > paid > 0):
        return cut
    at, from_bytes = parse_time(previous.cut_at), previous.cut_from_bytes or 0
    if cut:
        return cut._replace(from_bytes=max(from_bytes, cut.from_bytes))
    return PastCut(at, from_bytes, paid, at) if previous.reserved_bytes == paid else None
