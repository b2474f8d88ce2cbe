from dataclasses import replace

import numpy as np
import pytest

from lowtide.analysis.detect import detect
from lowtide.analysis.runtime.identity import runtime_of
from lowtide.analysis.runtime.live import live_heap
from lowtide.analysis.summary import summarize
from lowtide.types import (
    RUNTIME_METRICS,
    Event,
    EventKind,
    History,
    Metric,
    Profile,
    Release,
    Runtime,
    WorkloadKey,
)
from lowtide.units import DAY, MIB
from tests.analysis.drawing import day
from tests.analysis.runtime.processes import (
    advice_for,
    causes,
    climbs,
    go,
    jvm,
    node,
    python,
    run,
    settles,
    without,
)

LEAKS = {
    "a JVM's heap": (jvm(climbs(200, 60)), "heap"),
    "a pre-touched heap": (jvm(climbs(200, 60), pretouch=True), "heap"),
    "JNI": (jvm(native=climbs(0, 60), pretouch=True), "native"),
    "JNI beside an untouched heap": (jvm(native=climbs(0, 60), garbage=3000), "native"),
    "direct buffers as the heap fills": (jvm(buffers=climbs(10, 40), garbage=40), "native"),
    "threads": (jvm(native=climbs(0, 50), threads=climbs(40, 100), pretouch=True), "threads"),
    "Go's heap": (go(climbs(100, 20)), "heap"),
    "goroutines, which grow the heap too": (
        go(climbs(100, 10), goroutines=climbs(50, 900)),
        "threads",
    ),
    "a heap leak beside a few more goroutines": (
        go(climbs(100, 20), goroutines=climbs(20, 12)),
        "heap",
    ),
    "native memory beside a large heap": (
        jvm(1500, xmx=8192, pretouch=True, garbage=5000, native=climbs(0, 80)),
        "native",
    ),
    "cgo": (go(native=climbs(0, 20)), "native"),
    "V8's heap": (node(climbs(100, 20)), "heap"),
    "Python's objects": (python(climbs(200, 30)), "heap"),
    "objects that fill the allocator's gap": (python(climbs(200, 15), gap=climbs(90, -15)), "heap"),
    "memory mapped around malloc": (python(mapped=climbs(30, 30)), None),
}
HARMLESS = {
    "garbage in a large heap": (jvm(xmx=4096, garbage=100), None),
    "a heap that fills once": (jvm(50, garbage=600), "heap"),
    "a pool of buffers": (
        jvm(pretouch=True, xmx=256, live=50, buffers=settles(0, 400, 0.2)),
        "cache",
    ),
    "a bounded cache": (go(settles(60, 100, 1)), "cache"),
    "fragmentation that goes on": (python(gap=climbs(10, 40)), "allocator"),
    "fragmentation that ends": (python(gap=settles(10, 300)), "allocator"),
    "a gap from the start": (python(gap=200), "allocator"),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("program", "cause"), LEAKS.values(), ids=LEAKS)
def test_a_leak_has_its_cause_and_no_cut(program, cause, seed):
    history = run(program, seed=seed, limit=16384)
    assert causes(history) == [("leak", cause)]
    assert advice_for(history).action == "fix_first"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("program", "cause"), HARMLESS.values(), ids=HARMLESS)
def test_a_climb_that_is_no_leak_has_its_cause(program, cause, seed):
    assert causes(run(program, seed=seed)) == [("retention", cause)]


@pytest.mark.parametrize(
    "program",
    [jvm(pretouch=True), jvm(pretouch=True, xmx=4096, garbage=100), go(), node(), python()],
)
def test_a_healthy_process_has_no_finding(program):
    assert causes(run(program)) == []


def test_a_leak_under_a_flat_rss_says_when_the_heap_is_full():
    history = run(jvm(climbs(200, 60), pretouch=True))
    detection = detect(history)
    (leak,), summary = detection.findings, summarize(history, detection, None)
    assert "the heap is full" in leak.sentence
    assert leak.evidence["age_at_limit_seconds"] == pytest.approx((1024 - 200) / 60 * DAY, rel=0.1)
    assert summary["growth_bytes_per_day"] == pytest.approx(60 * MIB, rel=0.1)
    assert summary["growth_bytes_per_day"] == leak.evidence["bytes_per_day"]
    assert (summary["runtime"], summary["findings"][0]["cause"]) == ("jvm", "heap")


def test_go_reaches_its_limit_at_twice_the_pace_of_its_live_heap():
    (leak,) = detect(run(go(climbs(100, 20)), limit=620)).findings
    assert leak.evidence["bytes_per_day"] == pytest.approx(20 * MIB, rel=0.1)
    assert leak.evidence["age_at_limit_seconds"] == pytest.approx(10 * DAY, rel=0.1)


def test_large_arrays_that_young_collections_free_do_not_make_garbage_a_leak():
    history = run(jvm(pretouch=True, xmx=4096, garbage=100))
    for one in history.series:
        if one.metric is Metric.HEAP_OLD:
            one.values[::7] += 8 * MIB
    assert causes(history) == []


def test_young_collections_alone_do_not_make_garbage_a_leak():
    history = without(run(jvm(pretouch=True, xmx=4096, garbage=100)), Metric.HEAP_OLD)
    assert causes(history) == []


def test_with_no_metrics_a_finding_says_what_is_missing_and_a_jvm_gets_no_allocator_trial():
    (leak,) = detect(without(run(python(climbs(200, 30))), *RUNTIME_METRICS)).findings
    assert (leak.cause, "allocator's statistics" in leak.sentence) == (None, True)
    (kept,) = detect(without(run(go(settles(60, 100, 0.2))), *RUNTIME_METRICS)).findings
    assert (kept.kind, kept.cause) == ("retention", None)
    assert "allocator" not in kept.next_step + kept.sentence


def test_without_rss_growth_outside_the_heap_may_be_page_cache():
    history = run(go(native=climbs(0, 20)))
    history.series = [
        replace(one, metric=Metric.WORKING_SET) if one.metric is Metric.RSS else one
        for one in history.series
    ]
    (leak,) = detect(history).findings
    assert (leak.cause, "page cache" in leak.sentence) == (None, True)


def test_a_heap_leak_ends_with_the_release_that_fixes_it():
    leaking, fixed = jvm(climbs(200, 60), pretouch=True), jvm(pretouch=True)
    (leak,) = detect(run(leaking, fixed)).findings
    assert (leak.cause, leak.ongoing) == ("heap", False)


def test_a_jvm_at_its_largest_heap_under_a_tight_limit_is_not_in_trouble():
    history = run(jvm(pretouch=True, live=300), limit=1250)
    assert causes(history) == []
    assert "heap is at its maximum" in detect(history).note
    assert advice_for(history).action == "keep"
    assert ("at_cap", None) in causes(without(history, *RUNTIME_METRICS))


def test_it_is_in_trouble_while_its_heap_can_still_grow_or_native_memory_does():
    untouched = run(jvm(garbage=3000), limit=800)
    assert ("at_cap", None) in causes(untouched)
    leaking = run(jvm(pretouch=True, native=climbs(0, 40)), limit=1400)
    assert {("at_cap", None), ("leak", "native")} <= set(causes(leaking))


@pytest.mark.parametrize(
    ("program", "code", "is_kill"),
    [
        (jvm(), 3, True),
        (jvm(), 1, False),
        (jvm(), 34, False),
        (jvm(live=930), 1, True),
        (node(), 134, True),
        (python(), 3, False),  # Gunicorn's code for a worker that cannot boot.
    ],
)
def test_a_runtimes_own_out_of_memory_exit_is_a_kill(program, code, is_kill):
    history = run(program)
    history.events.append(Event(day(9.9), EventKind.CRASH, "api-1-a", f"Error (exit code {code})"))
    kills = [one.sentence for one in detect(history).findings if one.kind == "kills"]
    assert kills == ["Out of heap once."] * is_kill


def test_live_heap_leaves_out_garbage():
    live = live_heap(run(jvm(live=200)))
    assert all(
        np.ptp(one.values) < 10 * MIB and one.values.min() >= 200 * MIB for one in live.values()
    )
    assert len(live) == 4


@pytest.mark.parametrize(
    ("image", "settings", "runtime"),
    [
        ("docker.io/bitnami/kafka:3.7", {}, "jvm"),
        ("localhost:5000/eclipse-temurin@sha256:ab", {}, "jvm"),
        ("shop/api:1", {"JAVA_OPTS": "-Xmx1g"}, "jvm"),
        ("shop/api:1", {"GOMEMLIMIT": "1GiB"}, "go"),
        ("shop/kafka-exporter:1", {}, None),
        ("calico/node:v3", {}, None),
        (None, None, None),
    ],
)
def test_the_runtime_is_known_from_settings_or_an_image(image, settings, runtime):
    history = History(WorkloadKey(), releases=[Release("a", 0, image, settings=settings)])
    assert runtime_of(history) == runtime
    assert runtime_of(replace(history, profile=Profile(runtime="ruby"))) == "ruby"


def test_under_parallel_gc_the_heap_is_full_when_its_old_generation_is():
    history = run(jvm(climbs(200, 60), pretouch=True))
    history.series += [
        replace(one, metric=Metric.HEAP_OLD_MAX, values=one.values * 2 // 3)
        for one in history.series
        if one.metric is Metric.HEAP_MAX
    ]
    (leak,) = detect(history).findings
    assert leak.evidence["age_at_limit_seconds"] == pytest.approx((683 - 200) / 60 * DAY, rel=0.1)


def test_a_gap_ends_within_a_day_of_the_change_that_closes_it():
    history = run(python(gap=climbs(100, 40)), python(gap=15)).between(0, day(5.5))
    (gap,) = (one for one in detect(history).findings if one.cause == "allocator")
    assert not gap.ongoing
    assert advice_for(history).allocator_gap is None


def test_a_dip_just_before_a_collection_is_not_one():
    history = run(jvm(200, xmx=4096, pretouch=True, garbage=1500), limit=8192)
    for one in history.series:
        if one.metric is Metric.HEAP_OLD:
            one.values[::7] -= 12 * MIB
    assert np.nanmax(detect(history).inside.live) < 250 * MIB


def test_a_leak_in_the_heap_and_another_outside_it_are_both_named():
    both = jvm(climbs(200, 60), pretouch=True, native=climbs(0, 60))
    assert sorted(causes(run(both))) == [("leak", "heap"), ("leak", "native")]


def test_a_few_collections_that_each_leave_more_are_a_leak_though_the_steps_shrink():
    def stairs(age):
        return np.interp(age, (0, 1.6, 2.6, 3.2, 3.5, 5), (50, 128, 185, 209, 215, 216))

    history = without(run(jvm(stairs, pretouch=True), days=4), Metric.HEAP_OLD, Metric.HEAP_USED)
    for one in [one for one in history.series if one.metric is Metric.HEAP_MAX]:
        ages = (one.times - one.times[0]) / DAY
        last = np.array([0, 1.6, 2.6, 3.2, 3.5])[np.searchsorted((1.6, 2.6, 3.2, 3.5), ages)]
        left = (stairs(last) * (last > 0) * MIB).astype(np.int64)
        history.series.append(replace(one, metric=Metric.HEAP_LIVE, values=left))
    assert causes(history) == [("leak", "heap")]


def test_rubys_slots_give_the_cause_and_rss_gives_the_time_left():
    def ruby(ages, _):
        return {Metric.RSS: 300 + 120 * ages, Metric.HEAP_USED: 50 + 20 * ages + ages * 288 % 2}

    (leak,) = detect(run((Runtime.RUBY, ruby), limit=1500)).findings
    assert leak.cause == "heap"
    assert leak.evidence["age_at_limit_seconds"] == pytest.approx(10 * DAY, rel=0.05)


def test_a_leak_that_fragments_as_it_goes_reaches_the_limit_at_the_pace_of_rss():
    history = run(python(climbs(200, 30), gap=climbs(0, 60)), limit=1130)
    (leak,) = (one for one in detect(history).findings if one.kind == "leak")
    assert leak.evidence["age_at_limit_seconds"] == pytest.approx(10 * DAY, rel=0.1)


@pytest.mark.parametrize(
    "program", [go(climbs(100, 20)), python(climbs(200, 30), gap=climbs(0, 60))]
)
def test_with_no_limit_and_no_largest_heap_there_is_no_time_left(program):
    (leak,) = (one for one in detect(run(program, limit=0)).findings if one.kind == "leak")
    assert (leak.severity, "limit" in leak.sentence) == ("warning", False)
