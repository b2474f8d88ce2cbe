"""The Fleet table's groups and their subtotals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from lowtide.totals.blocks import REQUESTED, USED
from lowtide.totals.members import SummedWorkloads
from lowtide.web.fleet.rows import URGENT, WARNING, App, Rows, is_descending


@dataclass(slots=True)
class Group:
    value: str
    apps: list[App] = field(default_factory=list)
    urgent: int = 0
    warnings: int = 0
    restarts: int | None = 0
    oom_kills: int | None = 0
    # Over all running replicas.
    used_bytes: float = 0
    requested_bytes: float = 0


# Under any other sort, a group stands where its first row would.
_SORTS: dict[str, Callable[[Group], Any]] = {
    "attention": attrgetter("urgent", "warnings", "used_bytes"),
    "name": lambda group: group.value.casefold(),
    "memory": attrgetter("used_bytes"),
    "request": attrgetter("requested_bytes"),
    "restarts": lambda group: group.restarts or 0,
    "oom_kills": lambda group: group.oom_kills or 0,
}


def groups_of(rows: Rows, apps: list[App], members: SummedWorkloads, sort: str) -> list[Group]:
    """The sizes are those that the charts stack."""
    groups: dict[str, Group] = {}
    for app in apps:
        value, urgency = app[0].group or "", rows.urgency(app)
        restarts, oom_kills = rows.restarts_and_kills(app)
        group = groups.get(value) or groups.setdefault(value, Group(value))
        group.apps.append(app)
        group.urgent += urgency >= URGENT
        group.warnings += urgency == WARNING
        group.restarts = _added(group.restarts, restarts)
        group.oom_kills = _added(group.oom_kills, oom_kills)
    sizes = members.now[[USED, REQUESTED]].T.tolist() if members.workloads else []
    for member, (used, requested) in zip(members.workloads, sizes, strict=True):
        if member.group in groups:
            groups[member.group].used_bytes += used
            groups[member.group].requested_bytes += requested
    if key := _SORTS.get(sort.removeprefix("-")):
        return sorted(groups.values(), key=key, reverse=is_descending(sort))
    return list(groups.values())


def _added(total: int | None, count: int | None) -> int | None:
    """Add counts that may be unknown. Zero plus unknown is unknown, not zero."""
    if total is None or count is None:
        return total or count or None
    return total + count
