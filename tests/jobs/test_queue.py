import pytest

from lowtide.jobs import queue
from lowtide.jobs.dispatch import MAX_IN_FLIGHT, RESEND_SECONDS, take_due
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline import handlers
from lowtide.pipeline.handlers import detect_now, recover_jobs
from lowtide.workers.tasks import run_jobs
from tests.support.scripted import die_in
from tests.support.stored import flat, write


@pytest.fixture
def clock(monkeypatch):
    clock = type("Clock", (), {"now": 1_000_000})
    monkeypatch.setattr(queue, "now", lambda: clock.now)
    return clock


@pytest.fixture
def ask(organization, clock):
    def ask(after=0):
        queue.request(organization.pk, JobKind.DETECT, {7: clock.now + after})
        return Job.of(organization).get()

    return ask


def test_asking_twice_makes_one_job_due_at_the_earlier_time(ask, clock):
    ask(60), ask(10)
    assert ask(30).due_at == clock.now + 10


def test_a_job_does_not_run_early_or_twice_at_once(ask, clock):
    job = ask(5)
    with queue.claimed(job.pk) as early:
        assert early is None
    clock.now += 5
    with queue.claimed(job.pk) as first:
        ask()
        with queue.claimed(job.pk) as second:
            assert (first, second) == (job, None)


def test_a_job_asked_for_while_it_runs_runs_again_and_then_is_gone(ask, organization):
    job = ask()
    with queue.claimed(job.pk):
        ask()
    with queue.claimed(job.pk) as again:
        assert again == job
    assert not Job.of(organization).exists()


def test_failures_back_off(ask, clock):
    job, waits = ask(), []
    for _ in range(8):
        with pytest.raises(ZeroDivisionError), queue.claimed(job.pk):
            _ = 1 / 0
        job.refresh_from_db()
        waits.append(job.due_at - clock.now)
        clock.now = job.due_at
    assert waits == [15, 30, 60, 120, 240, 480, 900, 900]


def test_a_job_that_kills_its_worker_backs_off_though_each_poll_asks_for_it(ask, clock):
    job, waits = ask(), []
    for _ in range(4):
        die_in(job)
        recover_jobs()
        assert list(take_due()) == []  # Its worker may still be alive.
        clock.now += queue.LEASE_SECONDS + 1
        recover_jobs()
        job = ask(-3600)
        waits.append(job.due_at - clock.now + 1)
        clock.now = job.due_at
        assert list(take_due()) == [("detect", "detect", [job.pk])]
    assert (job.failures, waits) == (4, [15, 30, 60, 120])


def test_the_jobs_that_shared_a_killers_task_go_again_without_it(organization, clock):
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(range(3), clock.now))
    ((_, _, (killer, *others)),) = take_due()
    die_in(Job.of(organization).get(pk=killer))
    clock.now += 60
    recover_jobs()
    assert [ids for _, _, ids in take_due()] == [others, [killer]]
    assert Job.of(organization).get(failures__gt=0).pk == killer


def test_a_person_need_not_wait_for_a_backoff(ask, organization, clock):
    die_in(ask())
    clock.now += queue.LEASE_SECONDS + 1
    assert list(detect_now(organization, [7])) == [7]
    assert not Job.of(organization).exists()


def test_organizations_take_turns_and_kills_go_first(organization, other_organization, clock):
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(range(1000), clock.now - 3600))
    queue.request(other_organization.pk, JobKind.DETECT, dict.fromkeys(range(20), clock.now))
    queue.request(organization.pk, JobKind.DETECT, {999: clock.now}, urgent=[999])
    kill, *tasks = (Job.unscoped.get(pk=ids[0]) for _, _, ids in take_due())
    assert kill.subject_id == 999
    assert [one.organization for one in tasks[:8]].count(other_organization) == 4


def test_a_full_window_does_not_shut_another_organization_out(
    organization, other_organization, clock, django_assert_max_num_queries
):
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(range(1000), clock.now - 3600))
    with django_assert_max_num_queries(6):
        assert sum(len(ids) for _, _, ids in take_due()) == MAX_IN_FLIGHT
    queue.request(other_organization.pk, JobKind.DETECT, {1: clock.now})
    assert list(take_due()) == [("detect", "detect", [Job.of(other_organization).get().pk])]


@pytest.fixture
def ran(monkeypatch):
    ran = []
    monkeypatch.setattr(handlers, "_handle", lambda job: ran.append(job.subject_id))
    return ran


def test_kills_pass_the_tasks_that_were_already_sent(organization, other_organization, clock, ran):
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(range(100), clock.now))
    (_, _, first), *_ = take_due()
    for owner, kills in ((organization, [97, 98, 99]), (other_organization, [200])):
        queue.request(owner.pk, JobKind.DETECT, dict.fromkeys(kills, clock.now), urgent=kills)
    queue.request(organization.pk, JobKind.ALERT, {300: clock.now})
    run_jobs(first)
    assert ran[:2] == [300, 200]
    assert (sorted(ran[2:5]), ran[5:]) == ([97, 98, 99], [0, 1, 2, 3, 4])


def test_a_worker_takes_no_kill_from_a_queue_that_it_does_not_serve(ask, clock, ran, settings):
    settings.WORKER_QUEUES = ["collect"]
    queue.request(ask().organization_id, JobKind.DETECT, {7: clock.now}, urgent=[7])
    run_jobs([0])
    assert ran == []


def test_a_kill_does_not_wait_for_the_end_of_a_long_job(ask, clock, monkeypatch):
    steps = []

    def handle(job):
        if job.subject_id == 7:
            queue.request(job.organization_id, JobKind.DETECT, {8: clock.now}, urgent=[8])
            queue.yield_to_urgent()
        steps.append(job.subject_id)

    monkeypatch.setattr(handlers, "_handle", handle)
    run_jobs([ask().pk])
    assert steps == [8, 7]


@pytest.mark.parametrize("asked", [(True, True), (True, False), (False, True)])
def test_a_job_is_routine_only_if_every_request_since_its_last_run_was(ask, clock, asked):
    job = ask()
    with queue.claimed(job.pk):
        for later, is_routine in enumerate(asked):
            due = {7: clock.now + later}
            queue.request(job.organization_id, JobKind.DETECT, due, routine=[7] * is_routine)
    with queue.claimed(job.pk) as again:
        assert (job.routine, again.routine) == (False, all(asked))


def test_a_retry_is_not_routine_and_remembers_when_its_kill_was_stored(ask, clock):
    job, stored_at = ask(), clock.now
    queue.request(job.organization_id, JobKind.DETECT, {7: clock.now}, urgent=[7])
    die_in(job)
    clock.now += 60
    queue.request(job.organization_id, JobKind.DETECT, {7: clock.now}, routine=[7])
    recover_jobs()
    job.refresh_from_db()
    assert (job.routine, job.urgent, job.urgent_since) == (False, True, stored_at)
    with queue.claimed(job.pk):
        ask()
    assert ask().urgent_since is None


def test_a_message_is_sent_once_and_again_only_if_it_was_lost(ask, clock):
    ask()
    assert [len(list(take_due())) for _ in range(2)] == [1, 0]
    clock.now += RESEND_SECONDS
    assert len(list(take_due())) == 1


def test_each_new_kill_gets_an_attempt_though_the_refresh_keeps_failing(ask, clock):
    job = ask()
    for _ in range(3):
        with pytest.raises(ZeroDivisionError), queue.claimed(job.pk):
            _ = 1 / 0
        assert ask().due_at > clock.now
        queue.request(job.organization_id, JobKind.DETECT, {7: clock.now}, urgent=[7])
        assert queue.runnable().exists()
    with pytest.raises(ZeroDivisionError), queue.claimed(job.pk):  # noqa: PT012
        queue.request(job.organization_id, JobKind.DETECT, {7: clock.now}, urgent=[7])
        _ = 1 / 0
    assert queue.runnable().exists()


def test_a_crash_loop_gets_one_extra_attempt_at_a_job_that_kills_its_worker(ask, clock):
    job, attempts = ask(), []
    for _ in range(2):
        die_in(job)
        clock.now += queue.LEASE_SECONDS + 1
        recover_jobs()
        queue.request(job.organization_id, JobKind.DETECT, {7: clock.now}, urgent=[7])
        attempts.append(queue.runnable().exists())
    assert attempts == [True, False]


def test_the_log_says_whose_job_failed(organization, clock, monkeypatch, caplog):
    workload = write(organization, flat("api"))
    Job.of(organization).update(due_at=clock.now)
    monkeypatch.setattr(handlers, "_handle", lambda job: 1 / 0)
    monkeypatch.setattr("lowtide.workers.tasks.close_old_connections", lambda: None)
    run_jobs([Job.of(organization).get().pk])
    whose = f"workload 'api' ({workload.pk}) in organization {organization.slug}"
    assert f"The detect job of {whose} failed" in caplog.messages
