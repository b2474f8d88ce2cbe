import json
import time

import pytest

from lowtide.types import EventKind
from lowtide.units import MIB, MINUTE
from tests.sources.azure.polling import START, Poll, minutes, running
from tests.support.data import public_data

AT = START + 10 * MINUTE + 17


@pytest.fixture
def replica(azure):
    return running(azure).replicas[0]


def ends(poll):
    return [(event.at, event.kind) for history in poll.histories for event in history.events]


@pytest.mark.parametrize("table", ["ContainerAppSystemLogs_CL", "ContainerAppSystemLogs"])
@pytest.mark.parametrize(
    ("code", "reason", "kind"),
    [
        ("137", "OOMKilled", EventKind.OOM_KILL),
        ("137", "ProcessExited", EventKind.KILL),
        ("", "ProbeFailure", EventKind.PROBE_KILL),
        ("1", "ProcessExited", EventKind.CRASH),
        ("0", "ProcessExited", None),
        ("", "ManuallyStopped", None),
        ("", "ImagePullFailure", None),
    ],
)
def test_an_end_is_told_once_and_only_as_surely_as_the_log_says(
    azure, replica, table, code, reason, kind
):
    azure.log_end(AT, replica, code, reason, table)
    assert ends(Poll(azure)) == ([(AT, kind)] if kind else [])


def test_a_crash_has_its_exit_code(azure, replica):
    azure.log_end(AT, replica, "3")
    (event,) = Poll(azure).only.events
    assert (event.kind, event.detail) == (EventKind.CRASH, "Container web exited with code 3")


def test_exit_137_after_a_failed_probe_is_a_probe_kill(azure, replica):
    notice = "Container web failed liveness probe, will be restarted"
    azure.logs["ContainerAppSystemLogs_CL"].append((AT, replica.name, notice))
    azure.log_end(AT + 30, replica)
    azure.log_end(AT + 50, replica, "1")
    assert ends(Poll(azure)) == [(AT, EventKind.PROBE_KILL), (AT + 50, EventKind.CRASH)]


def test_a_quick_crash_loop_keeps_every_end(azure, replica):
    for seconds in (0, 12, 34):
        azure.log_end(AT + seconds, replica)
    assert [at - AT for at, _ in ends(Poll(azure))] == [0, 12, 34]


def test_a_kill_in_both_tables_and_in_the_restart_count_is_one_event(azure, replica):
    azure.log_end(AT, replica)
    azure.log_end(AT, replica, table="ContainerAppSystemLogs")
    replica.restarts = minutes([1] * 20, START + 11 * MINUTE)
    assert ends(Poll(azure)) == [(AT, EventKind.KILL)]


def test_a_fresh_restart_waits_for_its_log_row(azure, replica):
    now = int(time.time()) // MINUTE * MINUTE
    replica.memory, replica.restarts = {now - MINUTE: MIB}, {now - MINUTE: 1}
    window = now - 15 * MINUTE, now
    assert ends(Poll(azure, *window)) == []
    assert ends(Poll(azure, *window, workspaces="")) == [(now - MINUTE, EventKind.RESTART)]


def test_a_partial_result_is_kept_and_asked_for_again(azure, replica):
    azure.partial_logs = True
    azure.log_end(AT, replica)
    poll = Poll(azure)
    assert (ends(poll), poll.error.retry) == ([(AT, EventKind.KILL)], True)


def test_a_workspace_without_the_role_still_gives_memory(azure, replica):
    poll = Poll(azure, workspaces="55555555-5555-5555-5555-555555555555")
    assert "Log Analytics Reader" in str(poll.error)
    assert poll.histories[0].series


def test_a_workspace_with_neither_table_is_a_warning(azure, replica):
    captured = json.loads(public_data("azure/logs-missing-table-400.json").read_text())
    azure.faults["logs"] = [(400, captured, {})] * 2
    poll = Poll(azure)
    assert poll.only.series
    assert "no Container Apps system logs" in poll.warnings[0]


def test_no_name_becomes_part_of_a_query(azure):
    running(azure, "checkout")
    Poll(azure, resource_groups="shop-prod")
    assert len(azure.log_queries) == 2
    assert not any(name in query for query in azure.log_queries for name in ("checkout", "shop"))
