import time
from dataclasses import replace

import msgspec
import pytest

from lowtide.analysis.advice.model import AllocatorGap, HeapFlag, Setting, SettingChange
from lowtide.findings.models import Finding
from lowtide.jobs.models import Job
from lowtide.reclaim.advice import stored_advice
from lowtide.snapshots.models import Snapshot
from lowtide.types import Profile, Release, Runtime
from lowtide.units import DAY, GIB, iso
from tests.diagnosis.listings import PROGRAM, STACK, malloc_stats, smaps
from tests.support.changes import FIXED_ON_DAY_4, day, deployed
from tests.support.snapshots import upload
from tests.support.stored import MONDAY, analyzed, flat, refreshed


def offered(client, workload, **query):
    page = client.get(f"/o/acme/workloads/{workload.pk}/diagnose", query)
    return [remedy.id for remedy, _ in page.context["panel"]["remedies"]]


def apply(client, workload, remedy="jemalloc-kubernetes", **fields):
    url = f"/o/acme/workloads/{workload.pk}/remedies/{remedy}/applied"
    return client.post(url, fields, follow=True)


def test_a_findings_remedies_narrow_with_the_runtime_and_then_a_snapshot(
    organization, editor, fragmented
):
    workload = analyzed(organization, flat(mib=1000))
    finding = workload.findings.get(kind="at_cap").pk
    assert f"diagnose?finding={finding}" in editor.get("/o/acme/findings/").text
    assert offered(editor, workload, finding=finding) == ["jemalloc-kubernetes", "arena-max"]
    assert "gunicorn-preload" in offered(editor, workload, finding=finding, runtime="python")
    on_heroku = offered(editor, workload, finding=finding, runtime="node", platform="heroku")
    assert on_heroku == ["jemalloc-heroku", "arena-max", "node-heap-limit"]
    upload(editor, workload, fragmented)
    remedies = offered(editor, workload, finding=finding, runtime="python")
    assert remedies == ["jemalloc-kubernetes", "arena-max"]


def test_a_leak_gets_an_allocator_only_with_arenas_in_evidence_and_then_not_first(
    organization, editor, fragmented
):
    workload = analyzed(organization, flat(mib=1000))
    Finding.of(organization).update(kind="leak")
    assert offered(editor, workload, runtime="jvm") == ["find-the-leak"]
    upload(editor, workload, {"capture.txt": fragmented["capture.txt"]})
    remedies = offered(editor, workload, runtime="jvm")
    assert remedies == ["find-the-leak", "jemalloc-kubernetes", "arena-max"]


def advise(workload, **fields):
    stored = workload.advice
    stored.document = msgspec.to_builtins(replace(stored.advice, **fields))
    stored.save()


def test_a_heap_leak_gets_no_allocator_for_arenas_or_an_estimate(organization, editor, fragmented):
    workload = analyzed(organization, flat(mib=1000, profile=Profile(runtime=Runtime.JVM)))
    Finding.of(organization).update(kind="leak", cause="heap")
    upload(editor, workload, {"capture.txt": fragmented["capture.txt"]})
    advise(workload, allocator_gap=AllocatorGap(GIB, GIB, False, "A guess."))
    assert offered(editor, workload) == ["find-the-leak"]
    assert "GC.class_histogram" in editor.get(f"/o/acme/workloads/{workload.pk}/diagnose").text


@pytest.mark.parametrize("text", [smaps(PROGRAM, STACK), malloc_stats((900, 880))])
def test_a_static_program_or_a_full_malloc_gets_no_allocator(organization, editor, text):
    workload = analyzed(organization, flat(mib=1000))
    upload(editor, workload, {}, text=text)
    assert offered(editor, workload) == []


@pytest.mark.parametrize(
    ("preload", "first"), [("", "jemalloc-kubernetes"), ("libjemalloc.so.2", "jemalloc-decay")]
)
def test_a_gap_with_no_finding_leads_to_a_remedy_and_its_trial(
    organization, viewer, preload, first
):
    releases = [Release("v1", MONDAY, settings={"LD_PRELOAD": preload})]
    workload = analyzed(organization, flat(releases=releases))
    assert offered(viewer, workload) == []
    advise(workload, allocator_gap=AllocatorGap(GIB, GIB, True, "malloc holds 1 GiB more."))
    assert offered(viewer, workload)[0] == first
    assert f"remedy={first}#remedies" in viewer.get(workload.get_absolute_url()).text
    page = viewer.get(f"/o/acme/workloads/{workload.pk}/diagnose").text
    assert "lowtide trial --allocators" in page


@pytest.mark.parametrize(
    ("runtime", "flag", "lines"),
    [
        (Runtime.JVM, HeapFlag("JAVA_OPTS", "-Xmx6g", "-Xmx1g"), "in place of -Xmx6g\n-Xmx1g"),
        (Runtime.GO, HeapFlag("GOMEMLIMIT", None, "1GiB", True), 'GOMEMLIMIT\n    value: "1GiB"'),
    ],
)
def test_the_heap_remedy_gives_the_advices_flag(organization, viewer, runtime, flag, lines):
    workload = analyzed(organization, flat(profile=Profile(runtime=runtime)))
    advise(workload, heap_flags=(flag,), changes=(SettingChange(Setting.LIMIT, 8 * GIB, 2 * GIB),))
    page = viewer.get(f"/o/acme/workloads/{workload.pk}/diagnose")
    ((remedy, _),) = page.context["panel"]["remedies"]
    assert remedy.snippet.startswith("# Set the limit to 2 GiB in the same deploy.")
    assert remedy.snippet.endswith(lines)


def test_applying_relabels_the_deploy_for_good_and_leads_to_its_verdict(organization, editor):
    workload = analyzed(organization, deployed(FIXED_ON_DAY_4))
    deploy, count = workload.annotations.get(start=day(4)), workload.annotations.count()
    for remedy in ("jemalloc-kubernetes", "jemalloc-kubernetes", "fewer-workers"):
        comparison = apply(editor, workload, remedy, change=deploy.pk).context["comparison"]
    assert (comparison.annotation, comparison.verdict) == (deploy, "improved")
    relabelled = refreshed(workload).annotations.get(pk=deploy.pk)
    assert relabelled.title == "Switch to jemalloc on Kubernetes; Run fewer workers in each replica"
    assert (relabelled.kind, workload.annotations.count()) == ("allocator", count)
    assert deploy.title in relabelled.text


def test_a_deploy_that_only_the_samples_show_can_be_picked(organization, editor):
    workload = analyzed(organization, deployed(FIXED_ON_DAY_4, reported=False))
    comparison = apply(editor, workload, change=f"at-{day(4)}").context["comparison"]
    assert (comparison.at, comparison.verdict) == (day(4), "improved")


def test_a_remedy_applied_just_now_is_too_early_and_one_in_the_future_is_refused(editor, workload):
    now = int(time.time())
    assert "in the future" in apply(editor, workload, at=iso(now + DAY)).text
    assert "give the time" in apply(editor, workload, at="").text
    assert apply(editor, workload, "no-such-remedy").status_code == 404
    assert apply(editor, workload, at=iso(now)).context["comparison"].verdict == "too_early"
    assert workload.annotations.get().kind == "allocator"


def test_a_snapshot_of_a_jvm_withdraws_a_cut_until_it_is_deleted(organization, editor):
    workload = analyzed(organization, flat(mib=300, hours=8 * 24))
    assert stored_advice(workload).action == "cut"
    tracking = b"""Native Memory Tracking:

Total: reserved=7000000KB, committed=400000KB
-                 Java Heap (reserved=6291456KB, committed=262144KB)
"""
    upload(editor, workload, {"nmt.txt": tracking})
    assert Job.of(organization).filter(kind="detect", subject_id=workload.pk, due_at__gt=0).exists()
    assert stored_advice(refreshed(workload)).changes == ()
    Snapshot.of(organization).delete()
    assert stored_advice(refreshed(workload)).action == "cut"
