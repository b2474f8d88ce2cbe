"""Why containers ended, from the system logs in Log Analytics."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from azure.monitor.query import LogsQueryPartialResult

from lowtide.sources.azure.clients import Clients, RefusedError, reading
from lowtide.sources.azure.environments import Environment
from lowtide.sources.azure.transport import ThrottledError
from lowtide.sources.base import SourceError
from lowtide.types import Event, EventKind
from lowtide.units import MINUTE, to_datetime, to_time

# An environment writes to one table, by its logging destination. For each: the suffix of its
# columns, and the column that identifies the environment.
TABLES = {
    "ContainerAppSystemLogs_CL": {"suffix": "_s", "origin": "EnvironmentName_s"},
    "ContainerAppSystemLogs": {"suffix": "", "origin": "_ResourceId"},
}
MISSING_TABLE = "SEM0100"
SAME_END_SECONDS = 5  # A crash loop backs off for at least ten.
ECHO_SECONDS = 30  # Azure logs some exits again, without the reason, about six seconds later.
GRACE_SECONDS = MINUTE  # From a failed probe's notice to the end of the process.
MARGIN_SECONDS = 5 * MINUTE  # Read past the window, so that no kill's rows are cut in two.

# Nothing that a user or a reply wrote goes into the query.
_QUERY = """{table}
| where Log{suffix} contains "was terminated" or Log{suffix} contains "will be restarted"
| where Log{suffix} !contains "ManuallyStopped"
| project TimeGenerated, ReplicaName{suffix}, Log{suffix}, {origin}"""
_TERMINATED = re.compile(
    r"Container '([\w.-]{1,100})' was terminated with exit code '(-?\d{0,10})'"
    r"(?: and reason '(\w*)')?"
)
_NOTICE = re.compile(r"Container '?([\w.-]{1,100})'? failed (\w{1,20}) probe, will be restarted")
_MOST_SPECIFIC_FIRST = (EventKind.OOM_KILL, EventKind.PROBE_KILL, EventKind.KILL, EventKind.CRASH)


class _Row(NamedTuple):
    event: Event
    container: str
    is_notice: bool = False  # The row says that a probe failed and the container will be killed.
    is_echo: bool = False
    origin: str = ""  # The environment, as the table identifies it.


@dataclass
class Kills:
    by_replica: dict[str, list[Event]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    errors: list[SourceError] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # By replica.
    unreadable: set[str] = field(default_factory=set)  # Workspaces.

    def within(self, environment: Environment) -> dict[str, list[Event]]:
        return {
            replica: events
            for replica, events in self.by_replica.items()
            if environment.may_have_logged(self.origins.get(replica, ""))
        }


def read_kills(clients: Clients, named: list[str], found: set[str], start: int, end: int) -> Kills:
    """The window's kills and crashes, with MARGIN_SECONDS more on either side.

    The user gave the `named` workspaces. The `found` ones are the environments' own, and being
    denied one or having no route to it is only a warning.
    """
    kills = Kills()
    rows: list[_Row] = []
    for workspace in [*named, *sorted(found.difference(named))]:
        missing = 0
        for table in TABLES:
            try:
                rows += _query(clients, workspace, table, start, end, kills.errors)
            except SourceError as error:
                if isinstance(error, RefusedError) and MISSING_TABLE in error.codes:
                    missing += 1
                    continue
                is_temporary = error.retry and isinstance(error, RefusedError | ThrottledError)
                if workspace in named or is_temporary:
                    kills.errors.append(error)
                else:
                    kills.warnings.append(f"Kills could not be read. {error}")
                    kills.unreadable.add(workspace)
                break
        if missing == len(TABLES):
            kills.unreadable.add(workspace)
            kills.warnings.append(
                f"Workspace {workspace} has no Container Apps system logs. "
                "Give the workspace that the apps' environment logs to."
            )
    kills.origins = {row.event.replica: row.origin for row in rows if row.origin}
    for event in _merge(rows):
        kills.by_replica.setdefault(event.replica, []).append(event)
    return kills


def _query(
    clients: Clients, workspace: str, table: str, start: int, end: int, errors: list[SourceError]
) -> list[_Row]:
    with reading(f"the logs in workspace {workspace}", role="Log Analytics Reader"):
        result = clients.logs.query_workspace(
            workspace,
            _QUERY.format(table=table, **TABLES[table]),
            timespan=(to_datetime(start - MARGIN_SECONDS), to_datetime(end + MARGIN_SECONDS)),
        )
        if isinstance(result, LogsQueryPartialResult):
            message = f"Workspace {workspace} gave only part of its logs. Lowtide will try again."
            errors.append(SourceError(message, retry=True))
        return [
            parsed._replace(origin=(row[3] or "").lower())
            for part in result
            for row in part.rows
            if (parsed := _parse(to_time(row[0]), (row[1] or "").lower(), row[2] or ""))
        ]


def _parse(at: int, replica: str, text: str) -> _Row | None:
    """The text itself is not kept, since it can quote a registry's or a program's words."""
    if notice := _NOTICE.search(text):
        detail = f"Container {notice[1]} failed its {notice[2].lower()} probe"
        return _Row(Event(at, EventKind.PROBE_KILL, replica, detail), notice[1], is_notice=True)
    if not (ended := _TERMINATED.search(text)):
        return None
    container, code, reason = ended.groups()
    if reason == "OOMKilled":
        kind, how = EventKind.OOM_KILL, "ran out of memory" + f" (exit code {code})" * bool(code)
    elif reason == "ProbeFailure":
        kind, how = EventKind.PROBE_KILL, "failed a probe"
    elif reason not in (None, "", "ProcessExited", "Error") or code in ("", "0", "143"):
        return None  # Stopped on purpose, or never started.
    else:
        kind = EventKind.KILL if code == "137" else EventKind.CRASH
        how = f"exited with code {code}"
    event = Event(at, kind, replica, f"Container {container} {how}")
    return _Row(event, container, is_echo=reason is None)


def _merge(rows: list[_Row]) -> list[Event]:
    """One event for each exit, at the time of its first row and with the most specific cause."""
    ends: dict[tuple[str, str], list[list[_Row]]] = {}
    for row in sorted(rows):
        groups = ends.setdefault((row.event.replica, row.container), [])
        if groups and _is_same_exit(row, groups[-1]):
            groups[-1].append(row)
        else:
            groups.append([row])
    return [_event(group) for groups in ends.values() for group in groups]


def _is_same_exit(row: _Row, group: list[_Row]) -> bool:
    ended_at = next((one.event.at for one in group if not one.is_notice), None)
    if ended_at is None:
        return row.event.at - group[0].event.at <= GRACE_SECONDS
    return row.event.at - ended_at <= (ECHO_SECONDS if row.is_echo else SAME_END_SECONDS)


def _event(group: list[_Row]) -> Event:
    best = min(group, key=lambda row: _MOST_SPECIFIC_FIRST.index(row.event.kind))
    return best.event._replace(at=group[0].event.at)
