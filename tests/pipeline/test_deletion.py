from dataclasses import replace

import pytest

from lowtide.findings.models import SHOWN
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, Source, SourceKind, Workload
from lowtide.ingest.collectors import delete_source
from lowtide.jobs.models import Job, JobKind
from lowtide.pipeline.deletion import delete_workloads
from lowtide.pipeline.handlers import purge_now, run_job
from lowtide.reclaim.models import Tally
from lowtide.store.reading import Window, daily_peaks
from lowtide.totals.models import Block
from lowtide.types import Event, EventKind, Metric
from lowtide.units import DAY, GIB, HOUR, LAST_TIME, MIB
from tests.support.api import Script
from tests.support.changes import annotated, day, deployed
from tests.support.stored import MONDAY, analyzed, flat, refreshed, write


def source(organization, name):
    return Source.of(organization).get(name=name)


def results(workload):
    workload = refreshed(workload)
    blocks = Block.of(workload.organization).filter(workload=workload).order_by("step", "start")
    return {
        "seen": (workload.first_seen, workload.last_seen),
        "summary": workload.summary.document,
        "advice": workload.advice.document,
        "findings": sorted(workload.findings.filter(SHOWN).values_list("kind", "sentence", "open")),
        "annotations": sorted(workload.annotations.values_list("start", "kind", "title")),
        "verdicts": sorted(workload.comparisons.values_list("at", "sentence")),
        "totals": [bytes(used) for used in blocks.values_list("used", flat=True)],
    }


def test_deleting_a_sources_samples_leaves_what_would_be_there_without_it(
    organization, other_organization
):
    right = deployed([600] * 2 + [400] * 2)
    wrong = deployed([900, 200, 900, 900, 300, 300])
    wrong.events = [Event(day(1) + HOUR, EventKind.OOM_KILL, "api-v1-a")]
    wrong.spans = [
        span._replace(limit_bytes=9 * GIB, request_bytes=9 * GIB) for span in wrong.spans
    ]
    early = flat(mib=1000, start=MONDAY - 20 * DAY)
    wrong.series, wrong.spans = wrong.series + early.series, wrong.spans + early.spans
    analyzed(organization, wrong, name="wrong")
    workload = write(organization, right, SourceKind.PUSH, "right")
    clean = write(other_organization, right, SourceKind.PUSH, "right")
    for one in (workload, clean):
        annotated(one, "allocator", day(2), "jemalloc")
    mixed, expected = results(workload), results(clean)
    assert all(mixed[name] != expected[name] for name in expected)
    purge_now(source(organization, "wrong"))
    assert results(workload) == expected


def test_a_verdict_follows_samples_that_replace_those_it_read(organization):
    workload = analyzed(organization, deployed([600, 400, 400]), name="old")
    workload.comparisons.update(final=True)
    delete_source(source(organization, "old"))
    workload = analyzed(organization, deployed([600, 900, 900]), name="new")
    assert workload.comparisons.get(at=day(1)).change_percent == pytest.approx(50, abs=1)


def peaks(workload):
    """In MiB by replica, as raw samples, fine buckets and rollups give them."""
    window = Window(workload)
    found = [{one.replica: int(one.values.max()) // MIB for one in window.history().series}]
    for seconds in (600, HOUR):
        rows = window.buckets(Metric.WORKING_SET, seconds)
        found.append(
            {rows.names[rows.replica[a]]: int(rows.high[a:b].max()) // MIB for a, b in rows.runs()}
        )
    assert found[0] == found[1] == found[2]
    return found[0]


@pytest.mark.parametrize("replica", ["api-0", "named-otherwise"])
def test_a_deleted_source_does_not_override_its_replacement(organization, replica):
    analyzed(organization, flat(mib=900 * 1024, replica=replica, start=MONDAY + 20), name="old")
    delete_source(source(organization, "old"))
    workload = analyzed(organization, flat(mib=900), kind=SourceKind.PUSH, name="new")
    assert peaks(workload) == {"api-0": 900}
    assert daily_peaks(workload, Metric.WORKING_SET, LAST_TIME) == [(MONDAY, 900 * MIB)]


def test_a_second_source_adds_its_replicas_but_not_an_unnamed_one(organization):
    write(organization, flat(mib=300), name="first")
    write(organization, flat(mib=310), name="second")
    write(organization, flat(mib=500, replica="api-1"), name="second")
    unnamed = flat(mib=800)
    unnamed = replace(unnamed, series=[replace(unnamed.series[0], replica="")], spans=[])
    workload = analyzed(organization, unnamed, kind=SourceKind.FILE, name="sum.csv")
    assert peaks(workload) == {"api-0": 300, "api-1": 500}
    workload.preferred_source = source(organization, "first")
    assert peaks(workload) == {"api-0": 300}


def test_a_deleted_workload_leaves_nothing_but_what_covers_others(organization):
    history = replace(deployed([600, 400]), events=[Event(day(1), EventKind.OOM_KILL, "api-v0-a")])
    workload, other = analyzed(organization, history), write(organization, flat("web", hours=1))
    annotated(workload, "note", day(1), "own")
    save_annotation(annotated(workload, "note", day(1), "shared"), [workload, other])
    entries = [[workload.pk, "", "", GIB, 700], [other.pk, "", "", GIB, 50]]
    Tally(organization=organization, at=day(2), entries=entries, sums=[["", "", 750, 0]]).save()
    delete_workloads(organization.pk, [workload.pk])
    assert [one.title for one in Annotation.of(organization)] == ["shared"]
    assert Tally.of(organization).values_list("entries", "sums").get() == (
        entries[1:],
        [["", "", 50, 0]],
    )


def test_the_api_deletes_only_with_its_scope_and_leaves_a_polled_source_to_a_job(organization):
    write(organization, flat("a", hours=1), SourceKind.FILE, "a.csv")
    write(organization, flat("b", hours=1))
    write(organization, flat("c", hours=1))
    script = Script(organization)
    Script(organization, "read", "push", "annotate").send("workloads/c", b"", 403, "DELETE")
    script.send("workloads/c", b"", 204, "DELETE")
    (imported,), (polled,) = (script.get(name)["items"] for name in ("imports", "sources"))
    script.send(f"imports/{polled['id']}", b"", 404, "DELETE")
    script.send(f"imports/{imported['id']}", b"", 204, "DELETE")
    script.send(f"sources/{polled['id']}/samples", b"", 202, "DELETE")
    assert Workload.of(organization).get().name == "b"
    assert run_job(Job.of(organization).get(kind=JobKind.PURGE).pk)
    assert not Workload.of(organization).exists()
    assert script.get("sources")["items"] == [polled | {"workloads": 0, "newest_sample": None}]
