"""After each fault, Lowtide recovers by itself to what an undisturbed run stores."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from threading import Barrier

import pytest
from django.db import connection, transaction
from redis import Redis

from lowtide.delivery import Outcome
from lowtide.findings.models import Finding, Summary
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.collectors import start_collecting
from lowtide.ingest.intake import receive, source_named
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.refresh import refresh
from lowtide.reports.models import Delivery, Report, Subscription
from lowtide.reports.subscriptions import save_subscription
from lowtide.store.models import StoredEvent
from lowtide.types import Profile
from lowtide.units import DAY, HOUR
from tests.faults.gates import Proxy
from tests.faults.outcome import hurry, new_organization, outcome_of
from tests.faults.stack import Process, running_stack
from tests.support.programs import wait_for
from tests.support.prometheus import backfilled, rollout_with_oom_kill
from tests.support.stored import MONDAY, flat, write

HOURS = 30  # Two slices of backfill.
END = (int(time.time()) // HOUR - 2) * HOUR


@pytest.fixture(scope="module")
def stack(tmp_path_factory, django_db_blocker):
    """One for all the tests, each of which has an organization of its own in it."""
    with django_db_blocker.unblock(), running_stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture(autouse=True)
def no_process_gives_up(stack):
    """One that does fails this test alone, with its log."""
    yield
    stopped = [process for process in stack.processes if not process.alive]
    logs = [process.log.read_text()[-6000:] for process in stopped]
    for process in stopped:
        process.kill_and_replace()
    assert not stopped, "\n".join(logs)


@pytest.fixture(scope="module")
def prometheus():
    rollout = rollout_with_oom_kill(END, hours=HOURS, interval=120)
    with backfilled(rollout.metrics) as url, Proxy(url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def undisturbed(stack, prometheus):
    outcome = outcome_of(add_source(new_organization(), prometheus))
    assert {"at_cap", "kills", "step"} <= {kind for _, kind, *_ in outcome.findings}
    assert sum(len(times) for times, _ in outcome.samples.values()) > 5000
    return outcome


def add_source(organization, prometheus):
    source = Source(organization=organization, kind="prometheus", name="prod", operator=True)
    source.options = {"url": prometheus.url}
    with transaction.atomic():
        start_collecting(source)
        Source.of(organization).update(backlog=[[END - HOURS * HOUR, END]])
    return organization


@contextmanager
def collection(stack, prometheus, organization):
    """One slice is stored, and the worker is waiting for an answer about the next."""

    def one_slice_is_stored():
        with connection.temporary_connection():
            return Source.of(organization).filter(backfilled_seconds=DAY).exists()

    with prometheus.gate.closing(one_slice_is_stored) as reached:
        add_source(organization, prometheus)
        reached()
        yield


def writing(model):
    @contextmanager
    def moment(stack, prometheus, organization):
        with stack.locking(model) as reached:
            add_source(organization, prometheus)
            wait_for(lambda: not Source.of(organization).get().backlog)
            hurry(organization)
            reached()
            yield

    return moment


compaction = writing(StoredEvent)  # Chunks are written and fresh rows not yet deleted.
detection = writing(Summary)  # Findings are written and not yet committed.


def kill_worker(stack):
    stack.worker.kill_and_replace()


def kill_pool(stack):
    stack.worker.kill_children()


def crash_postgresql(stack):
    stack.database.process.send_signal(signal.SIGQUIT)  # No checkpoint: it must replay its log.
    stack.database.stop()
    assert (stack.status("/healthz"), stack.status("/readyz")) == (200, 503)
    stack.database.start()
    assert stack.status("/readyz") == 200


@pytest.mark.parametrize(
    ("fault", "moment"),
    [
        pytest.param(kill_worker, collection, id="worker killed in collection"),
        pytest.param(kill_worker, compaction, id="worker killed in compaction"),
        pytest.param(kill_pool, detection, id="pool process killed in detection"),
        pytest.param(crash_postgresql, collection, id="PostgreSQL restarted in collection"),
        pytest.param(crash_postgresql, compaction, id="PostgreSQL restarted in compaction"),
    ],
)
def test_a_job_that_is_cut_off_is_done_again(stack, prometheus, undisturbed, fault, moment):
    organization = new_organization()
    with moment(stack, prometheus, organization):
        assert Job.of(organization).exclude(lease=None).exists()
        fault(stack)
    assert outcome_of(organization) == undisturbed


@pytest.mark.parametrize("fault", ["restarted", "flushed"])
def test_reminders_lost_with_redis_are_sent_again(stack, prometheus, undisturbed, fault):
    with stack.worker.frozen(), Redis.from_url(stack.broker.url) as broker:
        organization = add_source(new_organization(), prometheus)
        wait_for(lambda: Job.of(organization).get().sent_at and broker.llen("collect"))
        if fault == "flushed":
            broker.flushall()
        else:
            stack.broker.process.kill()
            stack.broker.stop()
            time.sleep(3)  # Longer than a tick, so the scheduler meets the outage too.
            stack.broker.start()
    assert outcome_of(organization) == undisturbed


def subscribe(stack, organization):
    """Three people, whose week has just ended. Returns their deliveries."""
    stack.mail.taken.clear()
    subscription = Subscription(organization=organization, name="Weekly")
    with transaction.atomic():
        save_subscription(subscription, [f"{name}@example.com" for name in "abc"])
        Subscription.of(organization).update(due_at=queue.now())
        Job.of(organization).filter(kind=JobKind.REPORT).update(due_at=queue.now())
    return Delivery.of(organization)


def received(stack, deliveries):
    """Who got a message, in order, once all are sent. Each person's copies are one message."""
    wait_for(lambda: deliveries.filter(outcome=Outcome.SENT).count() == 3)
    assert len(set(stack.mail.taken)) == 3
    return "".join(address[0] for address, _ in stack.mail.taken)


@pytest.mark.parametrize(
    ("gate", "taken", "expected"), [("before_taking", 1, "acb"), ("after_taking", 2, "abcb")]
)
def test_a_worker_killed_while_sending_loses_no_email(stack, gate, taken, expected):
    organization = new_organization()
    with getattr(stack.mail, gate).closing(lambda: len(stack.mail.taken) == taken) as reached:
        deliveries = subscribe(stack, organization)
        reached()
        kill_pool(stack)
    # The others are sent at once. The attempt that was cut off waits, and that wait is cut short.
    retry = Job.of(organization).filter(kind=JobKind.DELIVER, lease=None, due_at__gt=queue.now())
    wait_for(retry.exists)
    deliveries.update(due_at=queue.now())
    retry.update(due_at=queue.now())
    assert received(stack, deliveries) == expected
    assert Report.of(organization).count() == 1


def test_two_schedulers_collect_and_send_nothing_twice(stack, prometheus, undisturbed):
    with Process(stack.installation, "scheduler") as second:
        wait_for((second.folder / "scheduler-alive").exists)
        prometheus.queries.clear()
        organization = add_source(new_organization(), prometheus)
        deliveries = subscribe(stack, organization)
        assert outcome_of(organization) == undisturbed
        assert received(stack, deliveries) == "abc"
    assert set(prometheus.queries.values()) == {1}


def at_once(function, arguments):
    start = Barrier(len(arguments))

    def call(argument):
        with connection.temporary_connection():
            start.wait()
            function(argument)

    with ThreadPoolExecutor(len(arguments)) as threads:
        list(threads.map(call, arguments))


def test_concurrent_pushes_to_one_series_store_what_pushes_in_turn_do(stack):
    def push_all(organization, pusher):
        """Each push overlaps the others', is news, and names its workloads in its own order."""
        source = source_named(organization, SourceKind.PUSH, "agents")
        for turn in range(8):
            start, news = MONDAY + (turn * 6 + pusher) * HOUR, Profile(team=f"{pusher}-{turn}")
            batch = [flat(name, 1000, start=start, hours=3) for name in ("api", "cart", "web")]
            receive(source, [replace(one, profile=news) for one in batch[:: (-1) ** pusher]])

    in_turn, together = new_organization(), new_organization()
    for pusher in range(6):
        push_all(in_turn, pusher)
    at_once(lambda pusher: push_all(together, pusher), range(6))
    expected = outcome_of(in_turn)
    assert [len(times) for times, _ in expected.samples.values()] == [50 * 12] * 3
    assert len(expected.findings) == 3
    assert outcome_of(together) == expected


def test_a_worker_that_outlives_its_lease_doubles_no_finding(stack):
    organization = new_organization()
    with transaction.atomic():
        write(organization, flat(mib=1000))
        Job.of(organization).delete()
    at_once(refresh, [Workload.of(organization).get() for _ in range(6)])
    assert [finding.kind for finding in Finding.of(organization)] == ["at_cap"]
