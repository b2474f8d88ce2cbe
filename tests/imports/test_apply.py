"""A large import is stored in batches, and still whole or not at all."""

import pytest
from django.db import connection

from lowtide.fleet.models import Workload
from lowtide.imports import apply
from lowtide.imports.models import imports_of
from lowtide.imports.plan import plan_import
from lowtide.ingest.intake import receive
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.sources.files.options import NO_OPTIONS
from lowtide.store.reading import Window
from lowtide.units import HOUR, InputError
from tests.support.stored import MONDAY, flat, write


@pytest.fixture
def plan(organization, monkeypatch):
    """Three batches, of which the first adds to a workload that is stored."""
    monkeypatch.setattr(apply, "BATCH_WORKLOADS", 1)
    monkeypatch.setattr(apply, "PAUSE_SECONDS", 0)
    write(organization, flat("api", hours=1))
    files = [flat(name, start=MONDAY + HOUR, hours=1) for name in ("api", "cart", "search")]
    return plan_import(organization, {"a.csv": "digest"}, NO_OPTIONS, files)


def samples(organization):
    return {
        workload.name: sum(len(one.times) for one in Window(workload).history().series)
        for workload in Workload.of(organization)
    }


def before_the_last_batch(monkeypatch, act):
    def receive_after(source, batch):
        if batch[0].key.name == "search":
            act()
        return receive(source, batch)

    monkeypatch.setattr(apply, "receive", receive_after)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.django_db(transaction=True)
def test_other_writers_get_a_turn_between_batches(organization, plan, monkeypatch):
    hour, turns = samples(organization)["api"], []

    def receive_and_note_commit(source, batch):
        connection.on_commit(lambda: turns.append(Workload.of(organization).count()))
        return receive(source, batch)

    monkeypatch.setattr(apply, "receive", receive_and_note_commit)
    source, _ = apply.store_import(plan, "sre")
    assert turns == [1, 2, 3]
    assert samples(organization) == {"api": 2 * hour, "cart": hour, "search": hour}
    assert list(imports_of(organization)) == [source]
    assert not Job.of(organization).filter(kind=JobKind.PURGE).exists()


def test_one_that_fails_late_leaves_what_was_there(organization, plan, monkeypatch):
    before = samples(organization)
    before_the_last_batch(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        apply.store_import(plan, "sre")
    assert (samples(organization), list(imports_of(organization))) == (before, [])


def test_one_whose_process_died_is_purged_later(organization, plan, monkeypatch):
    before, later = samples(organization), queue.now() + 2 * apply.ABANDONED_SECONDS
    with monkeypatch.context() as dying:
        before_the_last_batch(dying, interrupt)
        dying.setattr(apply, "purge_now", lambda source: None)
        with pytest.raises(KeyboardInterrupt):
            apply.store_import(plan, "sre")
    assert ("cart" in samples(organization), list(imports_of(organization))) == (True, [])
    monkeypatch.setattr(queue, "now", lambda: later)
    another = plan_import(organization, {"b.csv": "other"}, NO_OPTIONS, [flat("new", hours=1)])
    apply.store_import(another, "sre")
    assert samples(organization) == before | {"new": before["api"]}


def test_one_past_the_limit_is_refused_before_any_batch(organization, plan, settings, monkeypatch):
    settings.MAX_WORKLOADS = 2
    monkeypatch.delattr(apply, "receive")
    with pytest.raises(InputError, match="LOWTIDE_MAX_WORKLOADS"):
        apply.store_import(plan, "sre")
