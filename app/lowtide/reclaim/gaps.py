"""Where an allocator change would pay. Reclaim, the email and the API share this one list."""

from typing import NamedTuple

from lowtide.analysis.advice.model import AllocatorGap
from lowtide.fleet.models import Workload
from lowtide.reclaim.totals import WATCHED, Ledger, LedgerLine
from lowtide.types import Runtime
from lowtide.units import MIB, format_bytes, plural


class GapRow(NamedTuple):
    line: LedgerLine
    gap: AllocatorGap
    runtime: Runtime | None
    monthly: float  # Once its size has been cut to match.


def ranked_gaps(ledger: Ledger) -> list[LedgerLine]:
    """Allocator gaps, most valuable first. Snoozing or declining a cut does not hide one."""
    least = max(ledger.preferences.trivial_mib * MIB, 1)
    lines = (x for x in ledger.lines if x.allocator_gap_bytes >= least and x.status in WATCHED)
    return ledger.ranked(lines, "allocator_gap")


def gap_rows(ledger: Ledger, lines: list[LedgerLine]) -> list[GapRow]:
    advice = ledger.advice(lines)
    workloads = Workload.of(ledger.organization).filter(pk__in=advice)
    runtimes = dict(workloads.values_list("pk", "summary__document__runtime"))
    rows = []
    for line in lines:
        if gap := advice[line.workload_id].allocator_gap:
            runtime = Runtime(name) if (name := runtimes.get(line.workload_id)) else None
            rows.append(GapRow(line, gap, runtime, ledger.monthly(line, "allocator_gap")))
    return rows


def gaps_sentence(lines: list[LedgerLine]) -> str:
    """Measurements and estimates are never added together."""
    parts = []
    for is_measured, lead in ((True, ""), (False, "an estimated ")):
        own = [x.allocator_gap_bytes for x in lines if x.allocator_gap_measured == is_measured]
        if own:
            parts.append(f"{lead}{format_bytes(sum(own))} in {plural(len(own), 'workload')}")
    verb = "holds" if any(line.allocator_gap_measured for line in lines) else "may hold"
    return f"Malloc {verb} memory that the program has freed: {', and '.join(parts)}."
