"""How the advice would have fared on an organization's own history."""

from collections import defaultdict
from typing import NamedTuple

from lowtide.analysis.advice.track_record import Backtest
from lowtide.reclaim.models import StoredAdvice
from lowtide.reclaim.totals import Ledger, LedgerLine, Status
from lowtide.units import plural, to_datetime


class TrackRecord(NamedTuple):
    sentence: str
    exceeded: list[LedgerLine]


def track_record(ledger: Ledger) -> TrackRecord | None:
    """Each workload is tried half way through its own history, so their days may differ."""
    lines = [line for line in ledger.lines if line.status is not Status.EXCLUDED]
    current = [line for line in lines if line.status is not Status.OUTDATED]
    by_id = {line.workload_id: line for line in current or lines}
    rows = StoredAdvice.of(ledger.organization).filter(backtest__size__gt=0)
    by_day: dict[int, list[tuple[LedgerLine, bool]]] = defaultdict(list)
    for pk, stored in rows.order_by("workload").values_list("workload", "backtest"):
        if pk in by_id and stored and (backtest := Backtest(**stored)).at < ledger.at:
            by_day[backtest.at].append((by_id[pk], backtest.exceeded))
    if not by_day:
        return None
    exceeded = [line for cuts in by_day.values() for line, was_exceeded in cuts if was_exceeded]
    at = max(by_day, key=lambda day: (len(by_day[day]), day))
    cuts, day = by_day.pop(at), to_datetime(at)
    year = "" if day.year == to_datetime(ledger.at).year else f" {day.year}"
    sentence = (
        f"Of {plural(len(cuts), 'cut')} that would have been advised on "
        f"{day.day} {day:%B}{year}, {_outcome(cuts)} later exceeded."
    )
    if others := [cut for cuts in by_day.values() for cut in cuts]:
        sentence += f" Of {len(others):,} more on other days, {_outcome(others)}."
    return TrackRecord(sentence, exceeded)


def _outcome(cuts: list[tuple[LedgerLine, bool]]) -> str:
    count = sum(was_exceeded for _, was_exceeded in cuts)
    return f"{count:,} {'was' if count == 1 else 'were'}"
