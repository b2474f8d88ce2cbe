"""The stacked picture's data: layers that add up, and that claim no more than was measured."""

import numpy as np
import pytest

from lowtide.changes.models import Share
from lowtide.findings.models import Finding
from lowtide.reclaim.models import StoredAdvice
from lowtide.store.models import Chunk
from lowtide.types import Metric, Profile, Release, Runtime, Span
from lowtide.units import DAY, GIB, HOUR, MIB
from tests.support.changes import FIXED_ON_DAY_4, comparison_at, day, deployed
from tests.support.stored import MONDAY, analyzed, flat, series, write

JVM = Profile(runtime=Runtime.JVM)
ANY_RANGE = pytest.mark.parametrize("query", ["range=6h", "range=7d", "range=30d", "range=1y"])


def with_metrics(history, every=300, **mebibytes):
    """Adds each metric to the first replica. A function is given the hours since its start."""
    first = history.series[0]
    times = first.times[:: every // 300]
    for name, level in mebibytes.items():
        values = level((times - times[0]) / HOUR) if callable(level) else level
        history.series.append(series(first.replica, times, values * MIB, Metric(name)))
    return history


def collected(hours):
    """200 MiB of live data, and garbage that is collected every six hours."""
    return 200 + 20 * (hours // 1 % 6)


def stack(client, workload, query=""):
    return client.get(f"{workload.get_absolute_url()}chart?{query}").json()["stack"]


def mebibytes(drawn):
    return {one["label"]: np.array(one["values"], float) / MIB for one in drawn}


def steady(drawn):
    return {label: set(values.round().tolist()) for label, values in mebibytes(drawn).items()}


@ANY_RANGE
def test_a_heap_is_split_into_live_data_and_the_rest_at_any_range(organization, viewer, query):
    history = with_metrics(flat(mib=700, hours=72, profile=JVM), rss=650, cache=120)
    with_metrics(history, 900, heap_old=collected, heap_committed=512)
    with_metrics(history, HOUR, heap_max=768)
    drawn = stack(viewer, analyzed(organization, history), query)
    assert steady(drawn["layers"]) == {
        "Live heap": {200},
        "Rest of the heap": {312},
        "Native": {138},
        "Page cache": {120},
    }
    assert steady(drawn["lines"]) == {
        "Peak working set": {700},
        "RSS": {650},
        "Largest heap": {768},
    }
    assert drawn["notes"] == []


def test_untouched_heap_is_not_drawn_as_resident(organization, viewer):
    history = with_metrics(flat(mib=500, profile=JVM), rss=500, non_heap=60, buffers=20)
    with_metrics(history, heap_old=collected, heap_committed=4096)
    drawn = stack(viewer, analyzed(organization, history))
    assert steady(drawn["layers"]) == {
        "Live heap": {200},
        "Rest of the heap": {220},
        "Native": {80},
    }
    assert "Up to 3.59 GiB of committed heap" in drawn["notes"][0]


def test_a_heap_that_was_never_collected_is_not_called_live(organization, viewer):
    history = with_metrics(flat(mib=600, profile=JVM), rss=600, heap_committed=512)
    with_metrics(history, heap_old=lambda hours: 50 + 5 * hours)
    layers = mebibytes(stack(viewer, analyzed(organization, history))["layers"])
    assert list(layers) == ["Live heap and garbage", "Rest of the heap", "Native"]


def test_an_allocator_shows_what_it_holds_but_nobody_uses(organization, viewer):
    history = with_metrics(flat(mib=520), rss=500)
    with_metrics(history, 900, allocator_used=150, allocator_held=460)
    assert steady(stack(viewer, analyzed(organization, history))["layers"]) == {
        "In use": {150},
        "Held but free": {310},
        "Other": {40},
        "Active cache and kernel": {20},
    }


@ANY_RANGE
def test_layers_add_up_to_rss_whatever_the_runtime_says(organization, viewer, query):
    random = np.random.default_rng(1)
    names = ("heap_used", "heap_committed", "non_heap", "allocator_used", "allocator_held")
    history = with_metrics(flat(mib=300, hours=48, profile=JVM), rss=300)
    for name, every in zip(names, (300, 900, 1800, 600, HOUR), strict=True):
        with_metrics(history, every, **{name: lambda hours: random.uniform(1, 500, len(hours))})
    layers = mebibytes(stack(viewer, write(organization, history), query)["layers"])
    assert np.min(list(layers.values())) >= 0
    assert sum(layers.values()) == pytest.approx(300)


def test_with_no_runtime_metrics_the_measures_are_seen_together(organization, viewer):
    history = with_metrics(flat(mib=500), rss=400, cache=250)
    history.series[0].values[100] = 990 * MIB
    drawn = stack(viewer, analyzed(organization, history), "range=30d")
    assert steady(drawn["layers"]) == {"RSS": {400}, "Page cache": {250}}
    assert steady(drawn["lines"]) == {"Peak working set": {500, 990}}


def test_cache_is_not_stacked_on_a_working_set_that_includes_it(organization, viewer):
    drawn = stack(viewer, analyzed(organization, with_metrics(flat(mib=500), cache=250)))
    assert steady(drawn["layers"]) == {"Working set": {500}}
    assert steady(drawn["lines"])["Page cache"] == {250}


def test_one_measure_or_an_empty_range_has_no_picture(organization, viewer):
    assert stack(viewer, analyzed(organization, flat())) is None
    workload = analyzed(organization, with_metrics(flat("other", hours=2), rss=200))
    assert stack(viewer, workload, f"start={MONDAY + 5 * HOUR}&end={MONDAY + 6 * HOUR}") is None


def test_a_sample_is_not_carried_across_a_restart(organization, viewer):
    restart = MONDAY + 12 * HOUR + 1200
    history = with_metrics(flat(mib=500), rss=500)
    with_metrics(history, HOUR, allocator_used=lambda hours: np.where(hours <= 12, 400, 100))
    history.spans = [
        Span("api-0", MONDAY, restart - 1, GIB, started_at=MONDAY),
        Span("api-0", restart, MONDAY + DAY, GIB, started_at=restart),
    ]
    drawn = stack(viewer, analyzed(organization, history))
    in_use, is_new = mebibytes(drawn["layers"])["In use"], np.array(drawn["times"]) >= restart
    assert (set(in_use[~is_new]), set(in_use[is_new])) == ({400}, {100})


def test_the_hour_of_a_start_belongs_to_the_new_process(organization, viewer):
    start = MONDAY + 1500
    history = with_metrics(flat(mib=600, start=start, profile=JVM), rss=600, heap_committed=512)
    with_metrics(history, heap_old=collected)
    history.spans = [history.spans[0]._replace(started_at=start)]
    layers = steady(stack(viewer, analyzed(organization, history), "range=30d")["layers"])
    assert layers == {"Live heap": {200}, "Rest of the heap": {312}, "Native": {88}}


def test_the_largest_heap_comes_from_its_flag_where_no_metric_has_it(organization, viewer):
    release = Release("a", MONDAY, "api:1", settings={"JAVA_TOOL_OPTIONS": "-Xmx640m"})
    history = with_metrics(flat(mib=500, releases=[release]), rss=450)
    lines = steady(stack(viewer, analyzed(organization, history))["lines"])
    assert lines["Largest heap"] == {640}


def test_the_advised_heap_is_drawn_whichever_measure_the_lines_show(organization, viewer):
    workload = analyzed(organization, with_metrics(flat(mib=500), rss=450))
    stored = StoredAdvice.of(organization).get()
    stored.document |= {"current_heap_bytes": GIB, "recommended_heap_bytes": 400 * MIB}
    stored.save()
    advised = viewer.get(f"{workload.get_absolute_url()}chart?measure=rss").json()["advised"]
    assert ["advised heap 400 MiB", 400 * MIB] in advised


def test_where_a_runtime_fell_silent_memory_is_not_broken_down(organization, viewer):
    history = with_metrics(flat(mib=500, hours=6), 900, allocator_used=150, allocator_held=460)
    write(organization, with_metrics(history, rss=500))
    workload = analyzed(organization, with_metrics(flat(start=MONDAY + 6 * HOUR, mib=500), rss=500))
    drawn = stack(viewer, workload)
    layers, is_silent = mebibytes(drawn["layers"]), np.array(drawn["times"]) > MONDAY + 6 * HOUR
    assert set(layers["Not broken down"][is_silent]) == {500}
    assert set(layers["In use"][~is_silent]) == {150}


def test_a_gap_is_neither_bridged_nor_filled_from_before_it(organization, viewer):
    write(organization, with_metrics(flat(hours=4.1), HOUR, allocator_used=150))
    resumed = MONDAY + 4 * HOUR + 2400
    drawn = stack(viewer, analyzed(organization, flat(start=resumed, hours=1)))
    (first,) = drawn["breaks"]
    assert drawn["times"][first] == resumed
    assert not mebibytes(drawn["layers"])["In use"][first:].any()


def test_it_follows_the_largest_running_replica_or_the_chosen_one(organization, viewer):
    for name, mib, hours in (("small", 200, 24), ("large", 600, 12), ("middle", 400, 18)):
        history = with_metrics(flat(mib=mib, hours=hours, replica=name), rss=mib - 10)
        for one in history.series:
            one.times[:] += mib // 10  # Replicas are not scraped at the same moment.
        workload = write(organization, history)

    def followed(query):
        drawn = stack(viewer, workload, query)
        rss = mebibytes(drawn["layers"])["RSS"].tolist()
        pairs = zip((drawn["names"][number] for number in drawn["replicas"]), rss, strict=True)
        return list(dict.fromkeys(pairs))

    assert followed("") == [("large", 590), ("middle", 390), ("small", 190)]
    assert followed(f"start={MONDAY + 60}&end={MONDAY + HOUR - 100}") == [("large", 590)]
    assert followed("replica=small") == [("small", 190)]
    assert followed("replica=gone") == followed("")


def test_rollups_are_drawn_where_raw_samples_have_expired(organization, viewer):
    workload = analyzed(organization, with_metrics(flat(), rss=300, allocator_used=100))
    Chunk.on(workload).delete()
    assert steady(stack(viewer, workload, "range=6h")["layers"])["In use"] == {100}


def test_a_heap_leaks_trend_is_kept_off_the_chart_of_replicas(organization, viewer):
    workload = analyzed(organization, flat(mib=990))
    line = [[MONDAY, 100 * MIB], [MONDAY + DAY, 200 * MIB]]
    Finding.of(organization).update(evidence={"line": line, "line_metric": "heap_live"})
    (finding,) = viewer.get(f"{workload.get_absolute_url()}chart").json()["findings"]
    assert (finding["heap_line"], finding.get("line")) == (line, None)


def test_the_page_names_the_runtime_and_the_metric_that_it_lacks(organization, viewer):
    workload = analyzed(organization, flat(profile=JVM))
    text = viewer.get(workload.get_absolute_url()).text
    assert "<span>JVM</span>" in text
    assert "jvm_memory_used_bytes" in text
    analyzed(organization, with_metrics(flat(profile=JVM), heap_used=100))
    assert "jvm_memory_used_bytes" not in viewer.get(workload.get_absolute_url()).text


def test_a_shared_comparison_has_the_picture_of_its_own_time(organization, editor, client):
    history = deployed(FIXED_ON_DAY_4)
    history.series += [
        series(one.replica, one.times, 50 * MIB, Metric.ALLOCATOR_USED) for one in history.series
    ]
    comparison = comparison_at(analyzed(organization, history), day(4))
    editor.post(f"{comparison.get_absolute_url()}share")
    calendar = client.get(Share.of(organization).get().url).context["drawing"]["calendar"]
    times = calendar["stack"]["times"]
    assert calendar["start"] - calendar["step"] < times[0] < times[-1] <= calendar["end"]
    assert steady(calendar["stack"]["layers"])["In use"] == {50}


def test_the_largest_replica_reaches_the_edge_and_a_slower_scrape_is_no_gap(organization, viewer):
    slow, fast = range(MONDAY, MONDAY + 1800, 300), range(MONDAY + 1800, MONDAY + 3500, 30)
    history = flat(hours=1)
    history.series = [
        series(name, np.array([*slow, *fast]) + lag, (mib + extra) * MIB, metric)
        for name, lag, mib in (("large", 0, 700), ("small", 20, 300))
        for metric, extra in ((Metric.RSS, 0), (Metric.WORKING_SET, 30))
    ]
    url = analyzed(organization, history).get_absolute_url()
    stack = viewer.get(f"{url}chart?range=1h").json()["stack"]
    assert (stack["names"], stack["breaks"]) == (["large"], [])
