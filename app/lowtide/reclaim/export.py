"""The ledger as a spreadsheet, and as patches for a GitOps repository."""

import csv
import io
import re
from collections.abc import Collection
from itertools import starmap

import msgspec

from lowtide.analysis.advice.model import Saving
from lowtide.fleet.models import Workload
from lowtide.patches.export import kustomize_export
from lowtide.patches.target import Target
from lowtide.patches.wording import flag_edits
from lowtide.reclaim.totals import AMOUNTS, Ledger, LedgerLine, Status
from lowtide.types import Profile, WorkloadKey

_ADVISED = (
    "current_limit_bytes",
    "recommended_limit_bytes",
    "current_request_bytes",
    "recommended_request_bytes",
    "peak_bytes",
    "average_replicas",
    "based_on_end",
    "oom_kill_after_cut_at",
    "summary",
)
COLUMNS = (
    *("id", *WorkloadKey._fields, "team", "environment", "source", "status", "action"),
    *(f"{amount}_bytes" for amount in AMOUNTS),
    *("bill_monthly", "capacity_monthly", "currency", *_ADVISED, "warnings"),
    *("current_heap_bytes", "recommended_heap_bytes", "heap_flags"),
    *("allocator_gap_bytes", "allocator_gap_measured"),
)
# Also after a semicolon or a tab, where a spreadsheet in another locale starts a new cell.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@])')


def ledger_csv(ledger: Ledger) -> bytes:
    """A row for each workload. An amount that does not count is 0, so columns sum to the totals."""
    advice = ledger.advice(ledger.lines)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for line in ledger.ranked(ledger.lines):
        own = advice[line.workload_id]
        gap = own.allocator_gap
        monthly = ledger.monthly(line) if line.counted_bytes("reclaimable") else 0
        cells = [
            *(line.workload_id, *line.key, line.team, line.environment, line.source),
            *(line.status, line.action, *map(line.counted_bytes, AMOUNTS)),
            *(monthly if line.saving == saving else 0 for saving in (Saving.BILL, Saving.CAPACITY)),
            ledger.prices.currency,
            *(getattr(own, name) for name in _ADVISED),
            " ".join(own.warnings),
            *(own.current_heap_bytes, own.recommended_heap_bytes, flag_edits(own)),
            *((gap.total_bytes, gap.measured) if gap else (None, None)),
        ]
        writer.writerow(_FORMULA.sub(r"\1'", x) if isinstance(x, str) else x for x in cells)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read it as UTF-8.


def ledger_patches(ledger: Ledger, statuses: Collection[Status]) -> str:
    lines = [line for line in ledger.lines if ledger.is_exported(line) and line.status in statuses]
    fleet = Workload.of(ledger.organization).values_list(*WorkloadKey._fields)
    patches = kustomize_export(targets(ledger, lines), starmap(WorkloadKey, fleet))
    return patches or "# There is nothing to change.\n"


def targets(ledger: Ledger, lines: list[LedgerLine]) -> list[Target]:
    advice = ledger.advice(lines)
    workloads = Workload.of(ledger.organization).only("profile").in_bulk(advice)
    found = []
    for line in lines:
        profile = msgspec.convert(workloads[line.workload_id].profile, Profile)
        found.append(
            Target(
                line.key,
                advice[line.workload_id],
                profile.role,
                subscription=profile.subscription,
                containers=profile.containers or (),
            )
        )
    return found
