"""The Fleet table's queries. The database folds and sorts, so only one page of rows is read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db import connection, transaction
from django.db.models import (
    BigIntegerField,
    Case,
    Count,
    Exists,
    F,
    Max,
    Min,
    OrderBy,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    Value,
    When,
)
from django.db.models.functions import Coalesce, Lower, NullIf

from lowtide.accounts.models import Organization
from lowtide.analysis.finding import FindingKind, Severity
from lowtide.findings.models import Finding, Summary, needs_attention
from lowtide.findings.pods import LIKE_A_SIDECAR, SIDECAR
from lowtide.findings.restarts import recent_counts
from lowtide.fleet.models import Workload
from lowtide.units import HOUR
from lowtide.web.fleet.filters import COLUMNS

OLD_SECONDS = 2 * HOUR  # Twice the slowest round of refreshes.
HIGH_PERCENT = 75  # Of the limit. From here on, a folded sidecar's share is shown as well.
WARNING, URGENT, KILLED = 1, 2, 3
ALPHABETICAL = ("name", "place")  # The other sorts start with the largest.
_SIZES = {
    "replicas": "replicas",
    "memory": "current_bytes",
    "peak": "peak_bytes",
    "request": "request_bytes",
    "limit": "limit_bytes",
}
SORTS = ("attention", *ALPHABETICAL, *_SIZES, "share", "restarts", "oom_kills")
_POD = ("scope", "namespace", "kind", "name")
_SHOWN = (*_SIZES.values(), "share_percent", "sampled_at", "measure", "sparkline", "note")
_BEYOND_ANY_SIZE = 2**56

Row = dict[str, Any]


class Rows:
    """An app is the containers of one pod template, and is known by the lowest id among them."""

    def __init__(
        self, organization: Organization, workloads: QuerySet[Workload], by: str, now: int
    ) -> None:
        """With `by`, containers that belong to different groups are not folded together."""
        self.workloads, self._group = workloads, COLUMNS.get(by)
        self._pod = list(dict.fromkeys([*_POD, *filter(None, [self._group])]))
        self.findings = Finding.of(organization).filter(open=True)
        self._summaries = Summary.of(organization)  # Their rows are wide, so a join is slow.
        old = self._summaries.filter(sampled_at__lt=now - OLD_SECONDS)
        self._is_old = Q(pk__in=old.values("workload"))
        self._counts = recent_counts(organization, now)
        # A container that was renamed or removed is not the app, but a proxy never takes over.
        rank = Coalesce("summary__app_rank", LIKE_A_SIDECAR - 1)
        is_unlikely = self._is_old | Q(summary__app_rank__gte=LIKE_A_SIDECAR)
        self._rank = rank + Case(When(is_unlikely, then=SIDECAR), default=0)

    def apps(self, sort: str, show: str, kind: str) -> list[tuple[Any, ...]]:
        """In order, each as (id, containers), and then (group, urgency, restarts, OOM kills)."""
        pods = self.workloads.values(*self._pod).annotate(first=Min("pk"), containers=Count("pk"))
        wanted = [self._is_old] if show == "old" else []
        if kind or show == "muted":
            state = ~needs_attention() if show == "muted" else needs_attention()
            wanted.append(self._having(state & Q(kind=kind) if kind else state))
        for number, condition in enumerate(wanted):
            name = f"wanted_{number}"
            pods = pods.alias(**{name: Count("pk", filter=condition)}).filter(Q((f"{name}__gt", 0)))
        if show in ("attention", "quiet"):
            pods = pods.alias(worst=self._urgency())
            pods = pods.filter(worst=0) if show == "quiet" else pods.filter(worst__gt=0)
        keys = {f"key_{n}": key for n, key in enumerate(self._sort_keys(sort.removeprefix("-")))}
        order = [OrderBy(F(name), is_descending(sort), nulls_last=True) for name in keys]
        more = []
        if self._group:
            totals = {name: Sum(count) for name, count in self._counts.items()}
            pods = pods.annotate(urgency=self._urgency(), **totals)
            more = [self._group, "urgency", *totals]
        ordered = pods.alias(**keys).order_by(*order, "name", "first")
        return _read_without_jit(ordered.values_list("first", "containers", *more))

    def containers(self, ids: list[int]) -> list[list[Row]]:
        """Of these apps, each with its own container first."""
        names = list(self.workloads.filter(pk__in=ids).values_list("name", flat=True).distinct())
        pods, key = defaultdict(list), self._pod
        for pk, *pod in self.workloads.filter(name__in=names).values_list("pk", *key):
            pods[tuple(pod)].append(pk)
        members = {min(own): own for own in pods.values()}
        shown = [members[pk] for pk in ids if pk in members]
        figures = {name: F(f"summary__{name}") for name in _SHOWN}
        rows = self.workloads.filter(pk__in=[pk for own in shown for pk in own]).values(
            "pk",
            *_POD,
            "container",
            rank=self._rank,
            is_old=Case(When(self._is_old, then=True), default=False),
            **figures,
            **self._counts,
        )
        by_id = {row["pk"]: row for row in rows}
        found = [sorted((by_id[pk] for pk in own if pk in by_id), key=_app_first) for own in shown]
        return [own for own in found if own]

    def counts(self) -> dict[str, int]:
        """Of workloads, for the heading."""
        urgent = self._having(needs_attention() & Q(severity=Severity.URGENT))
        warned = self._having(needs_attention() & Q(severity=Severity.WARNING))
        summary = self._summaries.filter(workload=OuterRef("pk"))
        return self.workloads.aggregate(
            all=Count("pk"),
            simulated=Count("pk", filter=Q(simulated=True)),
            waiting=Count("pk", filter=Q(last_seen=None) & ~Exists(summary)),
            old=Count("pk", filter=self._is_old),
            urgent=Count("pk", filter=urgent),
            warning=Count("pk", filter=warned & ~urgent),
        )

    def _having(self, finding: Q) -> Q:
        return Q(pk__in=self.findings.filter(finding).values("workload"))

    def _urgency(self) -> Max:
        levels = {
            KILLED: Q(severity=Severity.URGENT, kind=FindingKind.KILLS),
            URGENT: Q(severity=Severity.URGENT),
            WARNING: Q(severity=Severity.WARNING),
        }
        cases = [When(self._having(needs_attention() & q), then=n) for n, q in levels.items()]
        return Max(Case(*cases, default=0))

    def _sort_keys(self, by: str) -> list[Any]:
        """A row is sorted by what it shows when folded."""
        if by in _SIZES:
            return [self._of_the_app(F(f"summary__{_SIZES[by]}"))]
        if by in self._counts:
            return [Sum(self._counts[by])]
        if by in ALPHABETICAL:
            return [
                Min(Lower(name)) for name in (["name"] if by == "name" else ["namespace", "scope"])
            ]
        is_shown = Q(summary__app_rank__lt=LIKE_A_SIDECAR) | Q(
            summary__share_percent__gte=HIGH_PERCENT
        )
        share = Coalesce(
            Max("summary__share_percent", filter=is_shown),
            Case(When(containers=1, then=Max("summary__share_percent"))),
        )
        if by == "share":
            return [share]
        return [self._urgency(), share]

    def _of_the_app(self, size: F) -> NullIf:
        """The size of the container with the lowest rank, which weighs more than any size."""
        weight = Value(_BEYOND_ANY_SIZE, BigIntegerField())
        known = Coalesce(size, -1, output_field=BigIntegerField())
        return NullIf(Max(known - self._rank * weight) + Min(self._rank) * weight, -1)


def is_descending(sort: str) -> bool:
    return sort.startswith("-") == (sort.removeprefix("-") in ALPHABETICAL)


def _read_without_jit(rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """PostgreSQL overrates the subqueries, and would spend seconds on compiling them."""
    if connection.vendor != "postgresql":
        return list(rows)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        return list(rows)


def _app_first(row: Row) -> tuple[int, int, str]:
    return row["rank"], -(row["peak_bytes"] or 0), row["container"]
