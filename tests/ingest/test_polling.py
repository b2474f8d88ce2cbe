"""A source that is left alone, against a collector whose faults and clock the test sets."""

from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest import polling
from lowtide.ingest.collectors import start_collecting
from lowtide.jobs import queue
from lowtide.pipeline.handlers import run_job
from lowtide.sources.base import SourceError
from lowtide.store.reading import Window
from lowtide.units import DAY, HOUR, MIB, MINUTE
from tests.support.scripted import Scripted
from tests.support.stored import MONDAY, flat, write


@pytest.fixture
def scripted(organization, monkeypatch):
    source = Source(organization=organization, name="metrics", kind=SourceKind.PROMETHEUS)
    scripted = Scripted(source)
    monkeypatch.setattr(polling, "collector_for", lambda source: scripted)
    monkeypatch.setattr(queue, "now", lambda: scripted.now)
    source.options = {"url": "http://127.0.0.1:9"}
    start_collecting(source, history_days=3)
    Source.of(organization).update(created_at=datetime.fromtimestamp(MONDAY, UTC))
    return scripted


def every_minute(end):
    return list(range(MONDAY - 3 * DAY, end + 1, 60))


def test_the_present_comes_first_then_history_in_slices_on_its_own_queue(scripted):
    run_job(scripted.job().pk)
    scripted.source.refresh_from_db()
    assert scripted.windows == [(MONDAY - 5 * MINUTE, MONDAY), (MONDAY - DAY, MONDAY)]
    assert (scripted.source.backfill_percent, scripted.job().queue) == (33, "backfill")
    scripted.run_until(MONDAY + 10 * MINUTE)
    assert scripted.minutes("cart") == every_minute(MONDAY + 10 * MINUTE)
    assert (scripted.source.backlog, scripted.job().queue) == ([], "collect")


def test_late_samples_are_read_again(scripted):
    scripted.delay = 4 * MINUTE
    scripted.run_until(MONDAY + 14 * MINUTE)
    assert scripted.minutes("api") == every_minute(MONDAY + 10 * MINUTE)


@pytest.mark.parametrize("fault", [SourceError("Half a reply.", retry=True), KeyError("odd")])
def test_an_outage_of_hours_loses_nothing_and_shows_meanwhile(scripted, fault):
    scripted.run_until(MONDAY)
    scripted.fault = lambda start, end: fault
    scripted.run_until(MONDAY + 5 * HOUR)
    assert scripted.source.error
    assert scripted.source.failures < 30
    assert scripted.minutes("api")[-1] > MONDAY + 4 * HOUR  # What did come is kept.
    scripted.fault = lambda start, end: None
    scripted.run_until(MONDAY + 5 * HOUR + 20 * MINUTE)
    assert scripted.minutes("cart") == every_minute(scripted.now)
    assert (scripted.source.error, scripted.source.backlog) == ("", [])


def test_retry_after_is_honoured(scripted):
    scripted.fault = lambda start, end: SourceError("Slow down.", retry=True, retry_after=200)
    scripted.run_until(MONDAY)
    assert scripted.job().due_at == MONDAY + 200


def test_a_day_that_cannot_be_read_holds_up_neither_older_days_nor_polls(scripted):
    bad = (MONDAY - DAY, MONDAY)
    scripted.fault = lambda *window: window == bad and SourceError("Timed out.", retry=True)
    scripted.run_until(MONDAY + 10 * MINUTE)
    assert scripted.source.backlog == [list(bad)]
    assert "Timed out." in scripted.source.backfill_error
    minutes = scripted.minutes("cart")
    assert (minutes[0], minutes[-1]) == (MONDAY - 3 * DAY, MONDAY + 10 * MINUTE)


def test_excluded_workloads_are_not_stored(scripted):
    scripted.source.exclude = "cart"
    start_collecting(scripted.source)
    scripted.run_until(MONDAY)
    assert [one.name for one in Workload.of(scripted.source.organization)] == ["api"]


def test_a_paused_source_is_not_asked(scripted):
    scripted.source.paused = True
    start_collecting(scripted.source)
    run_job(scripted.job().pk)
    assert scripted.windows == []


def lowtide(*arguments):
    return CliRunner().invoke(main, [str(one) for one in arguments], catch_exceptions=False)


def page_of(scripted):
    return f"/o/acme/sources/{scripted.source.pk}/"


def edit(scripted, **changes):
    """As the web server does it, on a row of its own."""
    source = Source.of(scripted.source.organization).get(deleted=False)
    for name, value in changes.items():
        setattr(source, name, value)
    start_collecting(source)
    return source


def test_a_source_that_answers_with_nothing_is_not_healthy_and_its_hole_is_filled(scripted, owner):
    scripted.names = ()
    collected = lowtide("collect")
    assert collected.exit_code == 1
    scripted.run_until(MONDAY + 20 * MINUTE)
    pages = [owner.get(path).text for path in (page_of(scripted), "/o/acme/sources/", "/o/acme/")]
    for text in (*pages, collected.stderr, lowtide("source", "list").stdout):
        assert "It answers, but with no samples" in text
    assert "Failed" not in pages[0]
    scripted.names = ("api",)
    scripted.run_until(MONDAY + 22 * MINUTE)
    assert scripted.minutes("api") == every_minute(MONDAY + 22 * MINUTE)
    assert "no samples" not in owner.get(page_of(scripted)).text.lower()


def test_a_source_that_often_scales_to_zero_is_read_a_bounded_number_of_times(scripted):
    scripted.run_until(MONDAY)
    scripted.windows.clear()
    for first in range(MONDAY, MONDAY + 30 * MINUTE, 10 * MINUTE):
        scripted.names = ()
        scripted.run_until(first + 9 * MINUTE)
        assert lowtide("collect").exit_code == 0  # It has worked, so a cron job need not fail.
        scripted.names = ("api",)
        scripted.run_until(first + 10 * MINUTE)
    longer_than_a_poll = [end - start for start, end in scripted.windows if end - start > 360]
    assert longer_than_a_poll == [14 * MINUTE] * 3


def test_rules_that_leave_out_everything_are_named(scripted):
    edit(scripted, include="nothing")
    scripted.run_until(MONDAY)
    assert scripted.source.error == "Its rules leave out everything that it sees."


@pytest.mark.parametrize(
    ("changes", "again"),
    [
        ({"options": {"url": "http://127.0.0.1:10"}}, True),
        ({"options": {"url": "http://127.0.0.1:9", "cluster": ""}}, False),
        ({"exclude": ""}, True),
        ({"include": ""}, True),
        ({"include": "api,cart,web"}, True),
        ({"include": "api"}, False),
        ({"exclude": "cart,web"}, False),
        ({"paused": True}, False),
    ],
)
def test_only_a_changed_connection_or_wider_rules_read_history_again(scripted, changes, again):
    Source.of(scripted.source.organization).update(include="api,cart", exclude="cart", backlog=[])
    assert edit(scripted, **changes).backlog == [[MONDAY - 3 * DAY, MONDAY]] * again


def test_history_is_read_again_on_demand_from_where_it_first_began(scripted, owner):
    sources, scripted.now = Source.of(scripted.source.organization), MONDAY + 2 * DAY
    for ask in (
        lambda: owner.post(f"{page_of(scripted)}read-again"),
        lambda: lowtide("source", "read-again", "metrics"),
    ):
        sources.update(backlog=[])
        ask()
        assert sources.get().backlog == [[MONDAY - 3 * DAY, MONDAY + 2 * DAY]]


@pytest.mark.parametrize(
    "during", [(MONDAY - 5 * MINUTE, MONDAY), (MONDAY - 2 * DAY, MONDAY - DAY)]
)
def test_an_edit_made_during_a_read_is_not_lost(scripted, during):
    def widen(*window):
        if window == during:
            edit(scripted, exclude="")

    edit(scripted, exclude="cart")
    scripted.fault = widen
    scripted.run_until(MONDAY)
    assert scripted.minutes("cart") == every_minute(MONDAY)


def test_a_source_that_has_worked_is_never_said_not_to_have(scripted, owner):
    page = page_of(scripted)
    lowtide("collect", "--since", MONDAY - HOUR)
    scripted.fault = lambda start, end: SourceError("Down.", retry=True)
    for act in (
        lambda: lowtide("collect"),
        lambda: owner.post(f"{page}pause"),
        lambda: owner.post(f"{page}pause", {"paused": "yes"}),
        lambda: edit(scripted, exclude="cart"),
    ):
        act()
        text = owner.get(page).text
        assert "Failed once." in text
        assert "Last good poll" in text
        assert "<dd>never" not in text


def test_a_corrected_query_wins_over_what_was_read_before_which_can_be_deleted(scripted, owner):
    organization, address = scripted.source.organization, page_of(scripted)
    workload = write(organization, flat(mib=900 * 1024, start=MONDAY + 20))
    edit(scripted, options={"url": "http://127.0.0.1:9", "token": "rotated"})
    edit(scripted, options={"url": "http://127.0.0.1:9", "memory_query": "right"})
    write(organization, flat(mib=900))
    assert Window(workload).history().series[0].values.max() == 900 * MIB
    assert owner.get(address).status_code == 200
    assert "metrics (earlier settings)" in owner.get("/o/acme/sources/").text
    lowtide("source", "delete", scripted.source.pk, "--samples", "--yes")
    assert workload.aliases.get().source.name == "metrics"


def test_a_script_learns_from_collect_that_a_saved_source_does_not_work(scripted):
    assert "lowtide collect --source NAME" in " ".join(
        lowtide("source", "add", "prometheus", "--help").output.split()
    )
    scripted.fault = lambda start, end: SourceError("Down.", retry=True)
    assert lowtide("collect", "--source", "metrics").exit_code == 1
