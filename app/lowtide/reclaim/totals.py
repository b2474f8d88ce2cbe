"""The three amounts. The Reclaim page, the email and the API all take them from `totals`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.model import Action, Advice, Saving
from lowtide.analysis.advice.money import Prices, monthly_worth
from lowtide.fleet.models import Alias, Source, SourceKind, Workload
from lowtide.ingest.rules import admits
from lowtide.jobs import queue
from lowtide.reclaim.advice import columns
from lowtide.reclaim.decisions import AdviceIdentity, stands
from lowtide.reclaim.models import Decision, StoredAdvice
from lowtide.reclaim.preferences import preferences_of
from lowtide.reclaim.silence import is_outdated, is_silent
from lowtide.types import WorkloadKey
from lowtide.units import MIB


class Status(StrEnum):
    """Whether a workload's advice counts, or else why not."""

    OPEN = "open"
    ACCEPTED = "accepted"  # It still counts, until the size really changes.
    SNOOZED = "snoozed"
    DECLINED = "declined"
    EXCLUDED = "excluded"
    OUTDATED = "outdated"  # Its samples ended long ago, as in an old file.
    SILENT = "silent"
    RETIRED = "retired"


COUNTED = (Status.OPEN, Status.ACCEPTED)
WATCHED = (*COUNTED, Status.SNOOZED, Status.DECLINED)  # What these have reclaimed still counts.
OUT_OF_DATE = (Status.OUTDATED, Status.SILENT, Status.RETIRED)  # Not to be applied.


class LedgerLine(NamedTuple):
    """One workload. Its amounts are as advised, whether or not they count."""

    workload_id: int
    key: WorkloadKey
    team: str
    environment: str
    source: str
    status: Status
    action: str
    saving: str
    reserved_bytes: int
    reclaimable_bytes: int
    possible_after_fix_bytes: int
    reclaimed_bytes: int
    oom_kill_after_cut_at: int | None
    advised_sizes: str
    samples_end: int | None
    allocator_gap_bytes: int  # Never part of a total: see reclaim.gaps.
    allocator_gap_measured: bool

    @property
    def name(self) -> str:
        return self.key.title

    @property
    def place(self) -> str:
        """With the team, unless the namespace already says it."""
        team = "" if self.team == self.key.namespace else self.team
        return " · ".join(filter(None, (self.key.place, team)))

    def counted_bytes(self, amount: str) -> int:
        counts = self.status in (WATCHED if amount == "reclaimed" else COUNTED)
        return int(getattr(self, f"{amount}_bytes")) if counts else 0


@dataclass(frozen=True, slots=True)
class Amount:
    bytes: int
    workloads: int
    bill_bytes: int
    bill_monthly: float  # Money off the invoice.
    capacity_bytes: int
    capacity_monthly: float  # What room on nodes is worth. It pays only when nodes go.


@dataclass(frozen=True, slots=True)
class Totals:
    """The three amounts, which must never be added together."""

    reclaimable: Amount
    possible_after_fix: Amount
    reclaimed: Amount
    currency: str


AMOUNTS = ("reclaimable", "possible_after_fix", "reclaimed")
_FIGURES = LedgerLine._fields[LedgerLine._fields.index("action") :]
_DECISION = (
    "decision",
    "decided_action",
    "decided_reserved_bytes",
    "decided_sizes",
    "snoozed_until",
)


def totals(organization: Organization | int, workloads: QuerySet[Workload]) -> Totals:
    return Ledger(organization, workloads).totals()


class Ledger:
    """A line for each advised workload among `workloads`.

    `replayed` stands in for the stored advice of some, when a past week is reported.
    """

    def __init__(
        self,
        organization: Organization | int,
        workloads: QuerySet[Workload],
        *,
        at: int | None = None,
        replayed: Mapping[int, Advice] | None = None,
    ) -> None:
        self.organization, self.at = organization, at or queue.now()
        self.preferences = preferences_of(organization)
        self.prices = self.preferences.prices
        self._replayed = replayed or {}
        self.lines = list(self._read(workloads))

    def totals(self) -> Totals:
        return add_up(self.lines, self.prices)

    def totals_by(self, group: Callable[[LedgerLine], str]) -> list[tuple[str, Totals]]:
        """The groups that have any amount, the most reclaimable first."""
        groups = defaultdict(list)
        for line in self.lines:
            if any(map(line.counted_bytes, AMOUNTS)):
                groups[group(line)].append(line)
        added = [(name, add_up(lines, self.prices)) for name, lines in groups.items()]
        return sorted(added, key=lambda pair: (-pair[1].reclaimable.bytes, pair[0]))

    def monthly(self, line: LedgerLine, amount: str = "reclaimable") -> float:
        return monthly_worth(getattr(line, f"{amount}_bytes"), Saving(line.saving), self.prices)

    def ranked(self, lines: Iterable[LedgerLine], amount: str = "reclaimable") -> list[LedgerLine]:
        """Sort lines by what an amount is worth, the most valuable first."""
        size = f"{amount}_bytes"
        return sorted(lines, key=lambda x: (-self.monthly(x, amount), -getattr(x, size), x.key))

    def opportunities(self, amount: str = "reclaimable") -> list[LedgerLine]:
        """The lines that count towards an amount, ranked, without the trivial ones."""
        least = max(self.preferences.trivial_mib * MIB, 1)
        return self.ranked((x for x in self.lines if x.counted_bytes(amount) >= least), amount)

    def is_exported(self, line: LedgerLine) -> bool:
        """Whether a line gets a patch: any raise, or a cut that is accepted or not trivial."""
        is_large = line.reclaimable_bytes >= self.preferences.trivial_mib * MIB
        is_wanted = line.action == Action.CUT and (is_large or line.status is Status.ACCEPTED)
        return line.status in COUNTED and (is_wanted or line.action == Action.RAISE)

    def killed_after_cut(self) -> list[LedgerLine]:
        """Workloads OOMKilled after a cut, latest first. No decision or exclusion hides these."""
        lines = (
            line
            for line in self.lines
            if line.oom_kill_after_cut_at
            and line.status is not Status.RETIRED
            and not is_outdated(line.key, line.samples_end, self.at)
        )
        return sorted(lines, key=lambda line: -(line.oom_kill_after_cut_at or 0))

    def advice(self, lines: Iterable[LedgerLine]) -> dict[int, Advice]:
        """The full advice for these lines, by workload id."""
        ids = [line.workload_id for line in lines]
        rows = StoredAdvice.of(self.organization).only("workload", "document")
        stored = rows.in_bulk(ids, field_name="workload_id")
        return {pk: self._replayed.get(pk) or row.advice for pk, row in stored.items()}

    def _read(self, workloads: QuerySet[Workload]) -> Iterable[LedgerLine]:
        admitted = admits("", self.preferences.exclusions)
        sources, silent = self._sources(workloads)
        described = (*WorkloadKey._fields, "team", "environment", "retired", "preferred_source")
        rows = StoredAdvice.of(self.organization).filter(workload__in=workloads.values("pk"))
        columns_read = (*(f"workload__{name}" for name in described), *_DECISION, *_FIGURES)
        for row in sorted(rows.values_list("workload", *columns_read)):
            pk, key, figures = row[0], WorkloadKey._make(row[1:6]), row[15:]
            team, environment, retired, preferred, decision = row[6:11]
            if pk in self._replayed:
                retired, figures = False, tuple(map(columns(self._replayed[pk]).get, _FIGURES))
            own = sources[pk]
            source = own.get(preferred) or next(iter(own.values()), "")
            line = LedgerLine._make((pk, key, team, environment, source, Status.OPEN, *figures))
            snoozed_until, is_decided = row[14], False
            if decision:
                today = AdviceIdentity(line.action, line.reserved_bytes, line.advised_sizes)
                is_decided = stands(decision, AdviceIdentity(*row[11:14]), today)
            if retired:
                yield line._replace(status=Status.RETIRED)
            elif own and silent.issuperset(own):
                yield line._replace(status=Status.SILENT)
            elif not admitted(key, team):
                yield line._replace(status=Status.EXCLUDED)
            elif is_outdated(key, line.samples_end, self.at):
                yield line._replace(status=Status.OUTDATED)
            elif is_decided and (decision != Decision.SNOOZED or snoozed_until > self.at):
                yield line._replace(status=Status(decision))
            else:
                yield line

    def _sources(
        self, workloads: QuerySet[Workload]
    ) -> tuple[defaultdict[int, dict[int, str]], set[int]]:
        """Each workload's sources, the preferred kind first; and those that are silent."""
        sources = Source.of(self.organization).in_bulk()
        ranks = {
            pk: (one.deleted, SourceKind.values.index(one.kind), pk) for pk, one in sources.items()
        }
        aliases = Alias.of(self.organization).filter(
            source__in=sources, workload__in=workloads.values("pk")
        )
        by_workload: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for pk, source in sorted(
            aliases.values_list("workload", "source"), key=lambda pair: ranks[pair[1]]
        ):
            by_workload[pk][source] = sources[source].name
        return by_workload, {pk for pk, one in sources.items() if is_silent(one, self.at)}


def add_up(lines: list[LedgerLine], prices: Prices) -> Totals:
    def add(amount: str) -> Amount:
        sizes = [(size, line.saving) for line in lines if (size := line.counted_bytes(amount))]
        bill = sum(size for size, saving in sizes if saving == Saving.BILL)
        capacity = sum(size for size, saving in sizes if saving == Saving.CAPACITY)
        return Amount(
            bytes=bill + capacity,
            workloads=len(sizes),
            bill_bytes=bill,
            bill_monthly=monthly_worth(bill, Saving.BILL, prices),
            capacity_bytes=capacity,
            capacity_monthly=monthly_worth(capacity, Saving.CAPACITY, prices),
        )

    return Totals(add("reclaimable"), add("possible_after_fix"), add("reclaimed"), prices.currency)
