from dataclasses import replace

import pytest

from lowtide.analysis.detect import detect
from lowtide.sources.container_spec import comparable, describe_release
from lowtide.types import RUNTIME_METRICS, Event, EventKind, Metric, Runtime
from lowtide.units import GIB, MIB
from tests.analysis.drawing import day
from tests.analysis.runtime.processes import (
    advice_for,
    climbs,
    go,
    jvm,
    node,
    python,
    run,
    settles,
    without,
)

OVERSIZED = jvm(300, xmx=6144, pretouch=True, garbage=1200)


def flags(advice):
    return [(one.variable, one.before, one.after) for one in advice.heap_flags]


def test_an_oversized_heap_is_cut_with_its_limit():
    advice = advice_for(run(OVERSIZED, limit=8192, settings={"JAVA_OPTS": "-Xms6g -Xmx6g"}))
    heap, limit = advice.recommended_heap_bytes, advice.recommended_limit_bytes
    assert 900 * MIB <= heap <= 2 * GIB
    assert heap + 160 * MIB < limit <= 2.75 * GIB
    size = f"{heap // MIB}m"
    assert flags(advice) == [
        ("JAVA_OPTS", "-Xmx6g", f"-Xmx{size}"),
        ("JAVA_OPTS", "-Xms6g", f"-Xms{size}"),
    ]
    assert [one.setting for one in advice.changes] == ["request", "limit", "heap"]
    assert f"-Xmx{size}" in advice.summary


def test_a_heap_set_as_a_share_gets_a_new_share():
    settings = {"JAVA_TOOL_OPTIONS": "-XX:MaxRAMPercentage=75"}
    advice = advice_for(run(OVERSIZED, limit=8192, settings=settings))
    ((_, before, after),) = flags(advice)
    share = float(after.removeprefix("-XX:MaxRAMPercentage=")) / 100
    assert before == "-XX:MaxRAMPercentage=75"
    assert share * advice.recommended_limit_bytes == pytest.approx(
        advice.recommended_heap_bytes, rel=0.01
    )


def test_a_heap_that_may_follow_the_limit_is_held_when_the_limit_is_cut():
    advice = advice_for(run(jvm(330, pretouch=True), limit=4096))
    assert advice.action == "cut"
    assert (advice.recommended_heap_bytes, flags(advice)) == (GIB, [(None, None, "-Xmx1024m")])


def test_a_setting_that_the_metrics_belie_is_not_the_one_to_edit():
    advice = advice_for(run(OVERSIZED, limit=8192, settings={"JAVA_OPTS": "-Xmx512m"}))
    assert advice.current_heap_bytes == 6 * GIB
    assert {variable for variable, *_ in flags(advice)} == {None}


@pytest.mark.parametrize("settings", [None, {"JAVA_OPTS": "-Xmx$(HEAP)"}, {"JAVA_OPTS": "-Xms1g"}])
def test_a_known_jvm_with_an_unknown_heap_gets_no_cut(settings):
    history = run(jvm(300, xmx=6144, garbage=30_000), limit=8192, settings=settings)
    advice = advice_for(without(history, *RUNTIME_METRICS))
    assert (advice.action, advice.changes) == ("keep", ())


def test_with_only_its_largest_size_known_the_limit_stays_above_the_heap():
    history = run(jvm(300, xmx=6144, garbage=30_000), limit=16384, settings={"JAVA_OPTS": "-Xmx6g"})
    advice = advice_for(without(history, *RUNTIME_METRICS))
    assert (advice.recommended_limit_bytes, advice.recommended_heap_bytes) == (8 * GIB, None)


def test_metrics_of_one_day_do_not_lower_a_heap():
    history = run(OVERSIZED, limit=8192, settings={"JAVA_OPTS": "-Xmx6g"})
    recent = history.between(day(9), day(10)).series
    history = without(history, *RUNTIME_METRICS)
    history.series += [one for one in recent if one.metric in RUNTIME_METRICS]
    assert advice_for(history).changes == ()


def test_native_memory_that_hides_in_an_untouched_heap_is_kept_room_for():
    advice = advice_for(run(jvm(300, xmx=6144, garbage=1200, native=1500), limit=8192))
    assert advice.action == "cut"
    assert advice.recommended_limit_bytes > advice.recommended_heap_bytes + 1660 * MIB


def test_a_job_between_two_collections_is_kept_room_for():
    def nightly(age):
        return 300 + 1500 * (age % 1 > 0.95)

    advice = advice_for(run(jvm(nightly, xmx=6144, pretouch=True, garbage=1200), limit=8192))
    assert advice.recommended_heap_bytes > 2500 * MIB


def test_an_old_generation_that_fills_uncollected_gets_no_cut_and_no_all_clear():
    history = run(jvm(200, xmx=6144, pretouch=True, garbage=20), limit=8192)
    assert advice_for(history).action == "wait"
    assert "tell garbage from a leak" in detect(history).note


def test_a_release_that_is_overdue_for_a_collection_is_not_cut_on_the_last_ones_evidence():
    slow = jvm(climbs(300, 200), xmx=6144, pretouch=True, garbage=0)
    busy = jvm(300, xmx=6144, pretouch=True, garbage=6000)
    history = run(busy, busy, slow, limit=8192)
    assert advice_for(history.between(0, day(10) - 1)).action == "cut"
    assert advice_for(history.between(0, day(11))).action == "wait"


def test_one_cut_leaves_room_for_a_burst_that_fits_in_the_young_generation():
    advice = advice_for(run(jvm(20, xmx=2048, pretouch=True, garbage=0), limit=4096))
    assert 1.5 * 0.15 * 2048 * MIB < advice.recommended_heap_bytes < GIB


def test_what_node_loads_at_start_must_fit_in_its_heap():
    history = run(node(40))
    for one in history.series:
        if one.metric is Metric.RSS:
            one.values[0] += 300 * MIB
    assert advice_for(history).recommended_heap_bytes > 340 * MIB


@pytest.mark.parametrize(
    ("program", "settings", "flag"),
    [
        (go(100, memory_limit=3072), {"GOMEMLIMIT": "3GiB"}, ("GOMEMLIMIT", "3GiB", "{}MiB")),
        (node(100), None, (None, None, "--max-old-space-size={}")),
        (
            node(100),
            {"NODE_OPTIONS": "--max_old_space_size=3072"},
            ("NODE_OPTIONS", "--max_old_space_size=3072", "--max_old_space_size={}"),
        ),
    ],
)
def test_each_runtime_gets_its_own_flag(program, settings, flag):
    advice = advice_for(run(program, settings=settings))
    heap = advice.recommended_heap_bytes
    assert flags(advice) == [(*flag[:2], flag[2].format(heap // MIB))]
    assert 200 * MIB <= heap < advice.recommended_limit_bytes < GIB


def test_dotnet_takes_its_heap_limit_in_hexadecimal():
    history = run(go(100), settings={"DOTNET_GCHeapHardLimit": "C0000000"})
    history.profile = replace(history.profile, runtime=Runtime.DOTNET)
    advice = advice_for(history)
    assert advice.current_heap_bytes == 3 * GIB
    assert int(advice.heap_flags[0].after, 16) == advice.recommended_heap_bytes


def test_go_with_no_memory_limit_is_sized_by_its_use():
    advice = advice_for(run(go(100)))
    assert (advice.action, advice.heap_flags) == ("cut", ())


def test_a_full_heap_is_raised_with_its_limit():
    history = run(jvm(300, pretouch=True), limit=1400, settings={"JAVA_OPTS": "-Xmx1g"})
    history.events.append(Event(day(9), EventKind.CRASH, "api-1-a", "exited with code 3"))
    advice = advice_for(history)
    assert (advice.action, flags(advice)) == ("raise", [("JAVA_OPTS", "-Xmx1g", "-Xmx1280m")])
    assert advice.recommended_limit_bytes > (1280 + 160) * MIB


def test_code_3_of_an_unknown_runtime_bars_a_cut():
    history = without(run(python()), *RUNTIME_METRICS)
    history.profile = replace(history.profile, runtime=None)
    assert advice_for(history).action == "cut"
    history.events.append(Event(day(9), EventKind.CRASH, "api-1-a", "Error (exit code 3)"))
    assert advice_for(history).action == "wait"


def test_an_allocators_gap_is_measured_or_else_estimated():
    history = run(python(gap=settles(10, 300, 0.2)))
    measured = advice_for(history).allocator_gap
    assert measured.measured
    assert measured.replica_bytes == pytest.approx(300 * MIB, rel=0.05)
    assert measured.total_bytes == pytest.approx(2 * measured.replica_bytes, rel=0.01)
    estimated = advice_for(without(history, Metric.ALLOCATOR_USED, Metric.ALLOCATOR_HELD))
    assert not estimated.allocator_gap.measured
    assert estimated.allocator_gap.replica_bytes == pytest.approx(250 * MIB, rel=0.2)


@pytest.mark.parametrize(
    "history",
    [
        without(run(go(settles(60, 100, 0.2))), *RUNTIME_METRICS),
        without(run(jvm(50)), *RUNTIME_METRICS),
        without(run(python(climbs(200, 30))), *RUNTIME_METRICS),
        without(
            run(python(gap=settles(10, 300)), settings={"LD_PRELOAD": "libjemalloc.so.2"}),
            *RUNTIME_METRICS,
        ),
        run(python(settles(100, 300))),
        run(node(settles(60, 200))),
    ],
)
def test_no_gap_is_claimed_where_malloc_is_not_the_cause(history):
    assert advice_for(history).allocator_gap is None


def test_a_heap_set_in_a_start_script_is_not_one_that_a_patch_can_set():
    command = ["sh", "-c", "GOMEMLIMIT=3GiB exec /server"]
    release = describe_release("a", 0, image=None, command=command, environment={})
    (flag,) = advice_for(run(go(100, memory_limit=3072), settings=release.settings)).heap_flags
    assert (flag.variable, flag.before) == ("command line", "GOMEMLIMIT=3GiB")
    assert not flag.is_whole_value
    assert comparable(release).settings == {"GOMEMLIMIT": "3GiB"}


def test_a_young_generation_that_was_seen_full_counts_as_heap_and_not_as_native_memory():
    history = run(jvm(300, xmx=6144, garbage=1200), limit=8192)
    lows = [one for one in history.series if one.metric is Metric.HEAP_OLD]
    peaks = [one for one in history.series if one.metric is Metric.HEAP_USED]
    history = without(history, Metric.HEAP_USED)
    history.series += [replace(one, metric=Metric.HEAP_USED) for one in lows]
    unseen = advice_for(history)
    history.series += [replace(one, metric=Metric.HEAP_PEAK) for one in peaks]
    before, after = (
        one.recommended_limit_bytes - one.recommended_heap_bytes
        for one in (unseen, advice_for(history))
    )
    assert after < before - 512 * MIB


def test_a_container_that_may_be_the_pods_jvm_gets_no_cut():
    history = without(run(go()), *RUNTIME_METRICS)
    history.profile = replace(history.profile, runtime=None, may_be_jvm=True)
    assert advice_for(history).changes == ()


def test_nodes_other_heap_flags_count():
    options = "--max-heap-size=3072 --max-semi-space-size=256"
    advice = advice_for(run(node(100), settings={"NODE_OPTIONS": options}))
    assert [one.before for one in advice.heap_flags] == ["--max-heap-size=3072"]
    assert advice.recommended_limit_bytes > advice.recommended_heap_bytes + 768 * MIB


def test_an_allocator_that_is_built_in_is_not_one_to_change():
    history = run(python(gap=200))
    history.profile = replace(history.profile, runtime=None, allocator="built-in jemalloc")
    assert advice_for(history).allocator_gap is None
    assert "built in" in detect(history).findings[0].next_step
