import pytest
from model_bakery import baker

from lowtide.changes.models import Comparison
from lowtide.findings.models import Finding, ThresholdOverrides
from lowtide.fleet.models import Annotation, Coverage, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline import upkeep as hourly
from lowtide.pipeline.handlers import run_job
from lowtide.pipeline.upkeep import request_upkeep, upkeep
from lowtide.reclaim.models import StoredAdvice
from lowtide.snapshots.models import AppliedRemedy, Snapshot
from lowtide.store.compaction import compact
from lowtide.store.models import Chunk
from lowtide.types import Event, EventKind, History, Release, WorkloadKey
from lowtide.units import DAY
from tests.support.advised import Clock
from tests.support.stored import analyzed, flat, write


@pytest.fixture
def after(organization, monkeypatch):
    """The workloads that are left so many days from today, while one goes on running."""
    today = queue.now()
    clock = Clock(monkeypatch, today)

    def after(days):
        clock.now = today + days * DAY
        compact(write(organization, flat("api", start=clock.now - DAY, hours=1)))
        upkeep(organization)
        return {one.name for one in Workload.of(organization)}

    return after


@pytest.fixture
def preview(organization):
    start = queue.now() - DAY
    releases = [Release("a", start), Release("b", start + 3600)]
    return analyzed(organization, flat("preview", start=start, hours=2, releases=releases))


def test_a_preview_goes_with_its_last_rollup(preview, after, organization):
    assert Annotation.of(organization).exists()
    assert after(390) == {"api", "preview"}
    assert after(403) == {"api"}
    assert not Annotation.of(organization).exists()


def annotate(organization, workload):
    note = baker.make(Annotation, organization=organization, kind="note")
    baker.make(Coverage, organization=organization, annotation=note, workload=workload)


@pytest.mark.parametrize(
    "keep",
    [
        annotate,
        lambda **own: baker.make(Finding, **own, withdrawn=True, note="Known"),
        lambda **own: baker.make(Snapshot, **own),
        lambda **own: baker.make(ThresholdOverrides, **own),
        lambda **own: StoredAdvice.unscoped.filter(**own).update(decision="dismissed"),
        lambda **own: baker.make(AppliedRemedy, **own, annotation=Annotation.unscoped.get()),
        lambda **own: Comparison.unscoped.filter(**own).update(windows={"after": [0, 1]}),
        lambda **_: Annotation.unscoped.update(never_expires=True),
    ],
)
def test_what_a_person_wrote_or_0_1_0_stored_keeps_its_workload(preview, after, organization, keep):
    keep(organization=organization, workload=preview)
    assert after(403) == {"api", "preview"}


def test_one_that_was_never_measured_goes_unless_it_was_killed(after, organization):
    kill = Event(queue.now(), EventKind.OOM_KILL, "crashing-0")
    write(organization, History(WorkloadKey(name="pending")))
    compact(write(organization, History(WorkloadKey(name="crashing"), events=[kill])))
    assert after(30) == {"api", "pending", "crashing"}
    assert after(36) == {"api", "crashing"}


def test_a_long_upkeep_gives_up_its_worker_and_goes_on_later(organization, monkeypatch):
    for name in "abc":
        compact(write(organization, flat(name, hours=1)))
    Clock(monkeypatch, queue.now() + 40 * DAY)
    monkeypatch.setattr(hourly, "TURN_SECONDS", 0)
    request_upkeep(organization.pk)
    left = []
    while len(left) < 9 and (job := Job.of(organization).filter(kind=JobKind.UPKEEP).first()):
        run_job(job.pk)
        left.append(Chunk.of(organization).count())
    assert left == [2, 1, 0, 0]
