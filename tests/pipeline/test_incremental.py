"""A quiet workload is kept current without reading its history, and nothing is missed by that."""

from dataclasses import replace

import numpy as np
import pytest

from lowtide.cli.overview import climbs
from lowtide.findings.models import Finding, Summary
from lowtide.fleet.models import Workload
from lowtide.jobs.models import Job
from lowtide.pipeline.incremental import analyze_silent_workloads
from lowtide.pipeline.refresh import refresh
from lowtide.totals.blocks import COLUMNS, unpack
from lowtide.totals.models import Block, Latest
from lowtide.types import Event, EventKind, History, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, LARGEST_TOTAL, MIB, MINUTE, format_time
from tests.support.advised import Clock
from tests.support.stored import MONDAY, series, write

EVERY = 5 * MINUTE
ANALYZED = MONDAY + 15 * DAY - HOUR  # So that the next hours cross midnight.


def running(start, end, mib=400, replicas=("api-0", "api-1"), started_at=MONDAY, kind="Deployment"):
    times = np.arange(start + EVERY, end + 1, EVERY)
    history = History(WorkloadKey("prod", "shop", kind, "api", "api"))
    for name in replicas:
        history.series.append(series(name, times, (mib + times // EVERY % 7) * MIB))
        history.spans.append(Span(name, int(times[0]), end, GIB, GIB, started_at=started_at))
    return history


@pytest.fixture
def poll(organization, monkeypatch):
    """Stores and refreshes it. Returns whether the history was analyzed."""
    clock = Clock(monkeypatch, ANALYZED)

    def poll(history):
        clock.now = max(clock.now, *(span.end for span in history.spans))
        refresh(write(organization, history), routine=True)
        return not Summary.of(organization).get().is_extended

    poll.clock = clock
    return poll


def shown(organization):
    summary = Summary.of(organization).values(
        "sampled_at", "replicas", "current_bytes", "share_percent", "peak_bytes", "document"
    )[0]
    document = summary.pop("document")
    blocks = Block.of(organization).order_by("step", "start").values_list(*COLUMNS)
    totals = np.concatenate([unpack(map(bytes, one)).ravel() for one in blocks])
    counts = {name: document[name] for name in ("end", "samples", "replicas")}
    return summary | counts | Latest.of(organization).values()[0], totals


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_more_of_the_same_is_shown_as_an_analysis_would_show_it(organization, poll, kind):
    assert poll(running(MONDAY, ANALYZED, kind=kind))
    assert not poll(running(ANALYZED - 10 * MINUTE, ANALYZED + 40 * MINUTE, kind=kind))
    assert not poll(running(ANALYZED + 40 * MINUTE, ANALYZED + 2 * HOUR, kind=kind))
    figures, totals = shown(organization)
    assert figures["sampled_at"] == ANALYZED + 2 * HOUR
    refresh(Workload.of(organization).get())
    whole_figures, whole_totals = shown(organization)
    assert figures == whole_figures
    assert totals == pytest.approx(whole_totals, rel=1e-6)


def test_a_new_replica_is_counted_before_the_next_analysis(organization, poll):
    poll(running(MONDAY, ANALYZED))
    assert not poll(running(ANALYZED, ANALYZED + HOUR, replicas=("api-0", "api-1", "api-2")))
    assert Summary.of(organization).get().document["running_replicas"] == 3


def test_it_is_analyzed_once_a_hundredth_of_its_history_is_new(poll):
    poll(running(MONDAY, ANALYZED))
    hours = range(ANALYZED, ANALYZED + 5 * HOUR, HOUR)
    assert [poll(running(at, at + HOUR)) for at in hours] == [False, False, False, True, False]


NEXT = (ANALYZED, ANALYZED + HOUR)
NEWS = {
    "a new peak": running(*NEXT, mib=401),
    "a fall": running(*NEXT, mib=360),
    "a restart": running(*NEXT, started_at=ANALYZED + MINUTE),
    "new replicas alone": running(*NEXT, replicas=("api-2", "api-3")),
    "a kill": replace(running(*NEXT), events=[Event(ANALYZED + 9, EventKind.OOM_KILL, "api-0")]),
    "a correction of last week": running(ANALYZED - 7 * DAY, ANALYZED + HOUR),
    "the end of an outage": running(ANALYZED + 2 * HOUR, ANALYZED + 3 * HOUR),
}


@pytest.mark.parametrize("news", NEWS)
def test_anything_else_is_analyzed_at_once(poll, news):
    poll(running(MONDAY, ANALYZED))
    assert poll(NEWS[news])


def test_one_at_its_cap_is_always_analyzed(organization, poll):
    poll(running(MONDAY, ANALYZED, mib=980))
    assert poll(running(*NEXT, mib=980))
    assert Finding.of(organization).get(kind="at_cap").end == NEXT[1]


def test_after_a_change_of_level_each_hour_is_analyzed_until_the_step_is_found(organization, poll):
    poll(running(MONDAY, ANALYZED))
    hours = range(ANALYZED, ANALYZED + 8 * HOUR, HOUR)
    assert all(poll(running(at, at + HOUR, mib=600)) for at in hours)
    assert Finding.of(organization).get().kind == "step"


def test_the_last_samples_of_one_that_falls_silent_are_analyzed(organization, poll):
    poll(running(MONDAY, ANALYZED))
    poll(running(*NEXT))
    jobs = Job.of(organization).filter(kind="detect")
    jobs.delete()
    analyze_silent_workloads(organization)
    assert not jobs.exists()
    poll.clock.now += 3 * HOUR
    analyze_silent_workloads(organization)
    assert jobs.get().due_at == poll.clock.now


def test_reaching_the_cap_is_news_once_however_memory_hovers(organization, poll):
    poll(running(ANALYZED - 2 * DAY, ANALYZED))
    news = []
    for number, mib in enumerate((800, 950, 950, 880, 950)):
        start = ANALYZED + number * EVERY
        poll.clock.now = start + EVERY
        Job.of(organization).delete()
        workload = write(organization, running(start, start + EVERY, mib=mib))
        news.append(Job.of(organization).get().due_at < poll.clock.now)
        refresh(workload)
    assert news == [False, True, False, False, False]


def test_a_sudden_climb_leads_the_growth_sentence(organization, poll):
    def sentence():
        return Summary.of(organization).get().document["growth"]["sentence"]

    poll(running(ANALYZED - 5 * DAY, ANALYZED, mib=500))
    assert "is up" not in sentence()
    climb = running(ANALYZED, ANALYZED + 2 * EVERY)
    climb.series[0].values[:] = 850 * MIB, 1010 * MIB
    poll(climb)
    rise = 510 - ANALYZED // EVERY % 7
    assert sentence().startswith(
        f"Memory is up {rise} MiB since {format_time(ANALYZED)}, to 1010 MiB, 99% of its 1 GiB"
    )
    assert climbs(Summary.of(organization).get().document)  # So a table of many shows it.


@pytest.mark.parametrize("mib", [400, 2**24])
def test_sums_too_large_for_a_column_are_held_to_the_largest(organization, poll, mib):
    history = running(ANALYZED - 3 * EVERY, ANALYZED, mib, [f"api-{n}" for n in range(20)])
    history.spans = [one._replace(limit_bytes=2**59, request_bytes=2**59) for one in history.spans]
    poll(history)
    assert Latest.of(organization).get().requested == LARGEST_TOTAL


def test_a_saving_too_large_for_a_column_is_stored(organization, poll):
    history = running(MONDAY, ANALYZED, replicas=[f"api-{n}" for n in range(20)])
    history.spans = [one._replace(limit_bytes=2**59, request_bytes=2**59) for one in history.spans]
    poll(history)
    assert Workload.of(organization).get().advice.reclaimable_bytes == LARGEST_TOTAL
