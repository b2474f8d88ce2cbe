"""A source too large for one job, read by several."""

from datetime import UTC, datetime

import pytest

from lowtide.fleet.models import ScanPart, Source, SourceKind, Workload
from lowtide.ingest import polling
from lowtide.ingest.collectors import start_collecting
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.handlers import purge_now, recover_jobs, run_job
from lowtide.sources.base import SourceError
from lowtide.units import DAY, MINUTE
from tests.support.scripted import Scripted, die_in
from tests.support.stored import MONDAY


@pytest.fixture
def large(organization, monkeypatch):
    """It has been polled once, and its second poll is due."""
    source = Source(organization=organization, name="metrics", kind=SourceKind.PROMETHEUS)
    large = Scripted(source)
    monkeypatch.setattr(polling, "collector_for", lambda source: large)
    monkeypatch.setattr(queue, "now", lambda: large.now)
    monkeypatch.setattr(polling.parts, "PART_REPLICAS", 1)
    start_collecting(source, history_days=0)
    Source.of(organization).update(created_at=datetime.fromtimestamp(MONDAY, UTC))
    large.run_until(MONDAY)
    large.now += MINUTE
    return large


def handed_out(large):
    run_job(large.job().pk)
    return list(queue.runnable().filter(kind=JobKind.PART).order_by("subject_id"))


def books(large):
    large.source.refresh_from_db()
    return large.source.watermark - MONDAY, large.source.failures, large.source.error


def test_the_watermark_moves_only_when_every_part_is_stored(large):
    first, second = handed_out(large)
    run_job(second.pk)
    assert books(large) == (0, 0, "")
    assert (large.minutes("api")[-1], large.minutes("cart")[-1]) == (MONDAY, MONDAY + MINUTE)
    run_job(first.pk)
    assert books(large) == (MINUTE, 0, "")
    assert (large.source.replicas, ScanPart.unscoped.count()) == (2, 0)
    assert (handed_out(large), large.job().due_at) == ([], MONDAY + 2 * MINUTE)


def test_a_small_source_is_one_job(large, monkeypatch):
    monkeypatch.setattr(polling.parts, "PART_REPLICAS", 2)
    assert (handed_out(large), books(large)) == ([], (MINUTE, 0, ""))


def test_a_part_that_fails_has_the_window_asked_for_again(large):
    first, second = handed_out(large)
    large.fault = lambda start, end: SourceError("It is down.", retry=True)
    run_job(first.pk)
    large.fault = lambda start, end: None
    run_job(second.pk)
    assert books(large) == (0, 1, "It is down.")


def lose(large, job):
    die_in(job)
    large.now += 2 * MINUTE
    recover_jobs()


def test_a_lost_part_is_read_again_alone_and_no_second_poll_begins_meanwhile(large):
    first, second = handed_out(large)
    run_job(second.pk)
    lose(large, first)
    assert handed_out(large) == [first]
    Job.unscoped.filter(pk=first.pk).delete()
    large.now += MINUTE
    (again,) = handed_out(large)
    run_job(again.pk)
    assert books(large) == (MINUTE, 0, "")


def test_a_part_that_keeps_killing_workers_shows_on_its_source_and_frees_the_rest(large):
    first, second = handed_out(large)
    run_job(second.pk)
    lose(large, first), lose(large, first)
    assert books(large) == (0, 1, polling.WORKER_DIED)
    assert not ScanPart.unscoped.exists()


def test_a_poll_that_kills_its_worker_shows_on_its_source_and_is_tried_in_parts(large):
    Source.unscoped.update(replicas=0)
    lose(large, large.job())
    assert books(large) == (0, 1, polling.WORKER_DIED)
    large.now += MINUTE
    assert len(handed_out(large)) == 2


def test_a_good_poll_does_not_bring_back_the_size_that_killed_a_worker(large, monkeypatch):
    monkeypatch.setattr(polling.parts, "PART_REPLICAS", 2)
    lose(large, large.job())
    for _ in range(2):
        large.now += MINUTE
        assert [run_job(job.pk) for job in handed_out(large)] == [True, True]


def test_polls_go_on_while_a_slice_of_history_is_read(large):
    Source.unscoped.update(backlog=[[MONDAY - DAY, MONDAY]])
    for minute in (1, 2):
        large.now = MONDAY + minute * MINUTE
        for job in handed_out(large):
            assert job.queue == "backfill" or run_job(job.pk)
        assert books(large) == (minute * MINUTE, 0, "")
    assert [run_job(job.pk) for job in handed_out(large)] == [True, True]
    assert Source.unscoped.get().backlog == []
    assert large.minutes("api") == list(range(MONDAY - DAY, large.now + 1, MINUTE))


def test_parts_from_before_an_edit_are_void(large):
    first, _ = handed_out(large)
    large.source.refresh_from_db()
    large.source.exclude = "api"
    start_collecting(large.source)
    run_job(first.pk)
    assert (books(large), ScanPart.unscoped.count()) == ((0, 0, ""), 0)


def test_a_waiting_part_does_not_bring_back_what_was_deleted(large):
    waiting = handed_out(large)
    purge_now(large.source)
    assert not any(run_job(job.pk) for job in waiting)
    assert not Workload.unscoped.exists()
