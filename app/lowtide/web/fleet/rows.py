"""The Fleet table's rows. A few columns of every workload give the order, and only the rows on
the page are read in full."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet, Sum

from lowtide.accounts.models import Organization
from lowtide.analysis.finding import FindingKind, Severity
from lowtide.findings.models import Finding, RestartCount, Summary, needs_attention
from lowtide.findings.pods import app_first
from lowtide.findings.restarts import WINDOW_SECONDS
from lowtide.fleet.labels import COLUMNS
from lowtide.fleet.models import Workload
from lowtide.units import HOUR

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
_COUNTS = ("restarts", "oom_kills")
SORTS = ("attention", *ALPHABETICAL, *_SIZES, "share", *_COUNTS)
_SHOWN = (*_SIZES.values(), "measure", "sparkline", "note")

Row = dict[str, Any]


class Container(NamedTuple):
    scope: str
    namespace: str
    kind: str
    name: str
    group: str | None
    pk: int
    container: str
    simulated: bool
    last_seen: int | None
    # From its summary, and None where it has none yet:
    sampled_at: int | None
    app_rank: int | None
    share_percent: float | None
    peak_bytes: int | None
    sees_restarts: bool | None
    size: int | None  # The value that the table is sorted by.


App = list[Container]  # One pod template's containers, the main one first.


class Rows:
    def __init__(
        self,
        organization: Organization,
        workloads: QuerySet[Workload],
        by: str,
        sort: str,
        now: int,
    ) -> None:
        """With `by`, containers that belong to different groups are not folded together."""
        self._organization, self._sort, self._now = organization, sort, now
        self.findings = Finding.of(organization).filter(open=True)
        size = _SIZES.get(sort.removeprefix("-"), "replicas")
        rows = workloads.values_list(
            *Container._fields[:4],
            COLUMNS.get(by, "retired"),  # Ungrouped: `retired` is the same in every row.
            *Container._fields[5:9],
            *(f"summary__{name}" for name in (*Container._fields[9:-1], size)),
        )
        self._containers = list(map(Container._make, rows))
        since = now - OLD_SECONDS
        self._old = {one.pk for one in self._containers if (one.sampled_at or now) < since}
        self._urgencies: dict[int, int] = {}
        serious = self.findings.filter(needs_attention()).exclude(severity=Severity.INFO)
        for pk, kind, severity in serious.values_list("workload", "kind", "severity"):
            urgent = KILLED if kind == FindingKind.KILLS else URGENT
            urgency = urgent if severity == Severity.URGENT else WARNING
            self._urgencies[pk] = max(urgency, self._urgencies.get(pk, 0))

    def apps(self, show: str, kind: str) -> list[App]:
        """Return the filtered apps in the table's order."""
        pods: defaultdict[tuple[Any, ...], App] = defaultdict(list)
        for one in self._containers:
            pods[one[:5]].append(one)
        apps = list(pods.values())
        for app in apps:
            if len(app) > 1:
                app.sort(key=self._app_first)
        if show == "old":
            apps = _having(apps, self._old)
        if kind or show == "muted":
            state = ~needs_attention() if show == "muted" else needs_attention()
            wanted = self.findings.filter(state, Q(kind=kind) if kind else Q())
            apps = _having(apps, set(wanted.values_list("workload", flat=True)))
        if show in ("attention", "quiet"):
            apps = [app for app in apps if bool(self.urgency(app)) == (show == "attention")]
        apps.sort(key=lambda app: (app[0].name, app[0].pk))
        apps.sort(key=self._sort_key(), reverse=is_descending(self._sort))
        return apps

    def in_full(self, apps: list[App]) -> list[list[Row]]:
        ids = [one.pk for app in apps for one in app]
        summaries = Summary.of(self._organization).filter(workload__in=ids)
        figures = {row.pop("workload"): row for row in summaries.values("workload", *_SHOWN)}
        counts, blank = self._read_counts(Q(workload__in=ids)), dict.fromkeys(_SHOWN)

        def row(one: Container) -> Row:
            known = zip(_COUNTS, self._known_counts(one, counts), strict=True)
            own = {"is_old": one.pk in self._old, **figures.get(one.pk, blank)}
            return one._asdict() | dict(known) | own

        return [list(map(row, app)) for app in apps]

    def counts(self) -> dict[str, int]:
        """Count workloads by state, for the heading."""
        every = self._containers
        urgencies = [self._urgencies[one.pk] for one in every if one.pk in self._urgencies]
        return {
            "all": len(every),
            "simulated": sum([one.simulated for one in every]),
            "waiting": sum(one.peak_bytes is None for one in every if one.last_seen is None),
            "old": len(self._old),
            "urgent": len(urgencies) - urgencies.count(WARNING),
            "warning": urgencies.count(WARNING),
        }

    def urgency(self, app: App) -> int:
        if len(app) == 1:
            return self._urgencies.get(app[0].pk, 0)
        return max(self._urgencies.get(one.pk, 0) for one in app)

    def restarts_and_kills(self, app: App) -> tuple[int | None, ...]:
        """Sum the counts over the app's containers for which they are known."""
        each = [self._known_counts(one, self._all_counts) for one in app]
        if len(each) == 1:
            return each[0]
        known = ([count for count in own if count is not None] for own in zip(*each, strict=True))
        return tuple(sum(own) if own else None for own in known)

    def _app_first(self, one: Container) -> tuple[Any, ...]:
        return app_first(one.app_rank, one.pk in self._old, one.peak_bytes, one.container)

    def _sort_key(self) -> Callable[[App], Any]:
        """A row is sorted by what it shows when folded. What is unknown comes last."""
        by = self._sort.removeprefix("-")
        last = -math.inf if is_descending(self._sort) else math.inf

        def known(value: float | None) -> float:
            return last if value is None else value

        if by in _SIZES:
            return lambda app: known(app[0].size)
        if by in _COUNTS:
            return lambda app: known(self.restarts_and_kills(app)[_COUNTS.index(by)])
        if by == "name":
            return lambda app: app[0].name.casefold()
        if by == "place":
            return lambda app: (app[0].namespace.casefold(), app[0].scope.casefold())
        if by == "share":
            return lambda app: known(_share(app))
        return lambda app: (self.urgency(app), known(_share(app)))

    @cached_property
    def _all_counts(self) -> dict[int, list[int]]:
        return self._read_counts(Q())

    def _read_counts(self, whose: Q) -> dict[int, list[int]]:
        hours = RestartCount.of(self._organization).filter(
            whose, hour__gt=self._now - WINDOW_SECONDS - HOUR
        )
        sums = hours.values_list("workload").annotate(*map(Sum, (*_COUNTS, "unexplained")))
        return {pk: own for pk, *own in sums}

    def _known_counts(
        self, one: Container, counts: dict[int, list[int]]
    ) -> tuple[int | None, int | None]:
        """Return restarts and OOM kills. A count is None, not 0, if the source cannot see them."""
        restarts, oom_kills, unexplained = counts.get(one.pk, (0, 0, 0))
        is_watched = one.sees_restarts and (one.sampled_at or 0) > self._now - WINDOW_SECONDS
        zero = 0 if is_watched else None
        return restarts or zero, oom_kills or (None if unexplained else zero)


def is_descending(sort: str) -> bool:
    return sort.startswith("-") == (sort.removeprefix("-") in ALPHABETICAL)


def _having(apps: list[App], ids: set[int]) -> list[App]:
    return [app for app in apps if any(one.pk in ids for one in app)]


def _share(app: App) -> float | None:
    share = app[0].share_percent
    for sidecar in app[1:]:
        if (sidecar.share_percent or 0) >= max(HIGH_PERCENT, share or 0):
            share = sidecar.share_percent
    return share
