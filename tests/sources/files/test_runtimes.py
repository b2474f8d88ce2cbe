import re

import pytest

from lowtide.sources.files.read import merge
from lowtide.types import Metric, Runtime
from lowtide.units import InputError
from tests.sources.files.test_documents import POD, reply, series
from tests.support.data import public_data

USED = "nodejs_heap_size_used_bytes"


def values(history):
    return {one.metric.value: one.values.tolist() for one in history.series}


def test_a_heap_from_a_second_file_joins_the_memory(read):
    heap = series(USED, "300", container="", app="another-name")
    (history,) = merge([read(reply(heap)), read(reply(series()))])
    assert values(history) == {"working_set": [500], "heap_used": [300]}
    assert (history.series[1].replica, history.profile.runtime) == (POD, Runtime.NODE)


def test_outside_pods_the_instance_and_the_job_tell_whose_heap_it_is(read):
    bare = {"namespace": "", "pod": "", "container": "", "instance": "a:80"}
    rss = [series("process_resident_memory_bytes", job=job, **bare) for job in ("api", "db")]
    api, db = merge([read(reply(*rss, series(USED, "300", job="db", **bare)))])
    assert (values(api), values(db)) == ({"rss": [500]}, {"rss": [500], "heap_used": [300]})


def test_a_heap_of_no_known_replica_is_left_out_with_a_note(read):
    reading = read(reply(series(), series(USED, "300", pod="other-0")))
    (history,) = merge([reading])
    assert values(history) == {"working_set": [500]}
    assert "match no replica" in reading.notes[-1]


@pytest.mark.parametrize("name", [USED, "go_memstats_heap_inuse_bytes"])
def test_one_runtime_metric_alone_stands_in_for_the_memory(read, name):
    (history,) = merge([read(reply(series(name)))])
    assert values(history) == {"memory": [500]}


def test_several_runtime_metrics_are_no_measure_of_memory(read):
    with pytest.raises(InputError, match="no memory samples"):
        merge([read(reply(series(USED), series("nodejs_heap_size_total_bytes")))])


def test_a_value_that_is_no_number_is_refused(read):
    with pytest.raises(InputError, match="wrong form"):
        read(reply(series(), series(USED, "lots")))


@pytest.mark.parametrize(
    ("name", "runtime", "expected"),
    [
        ("jvm", "jvm", {"heap_used": 158192376, "heap_max": 335544320, "non_heap": 6946816}),
        ("go", "go", {"heap_live": 71299409, "heap_committed": 146227200, "threads": 5}),
        ("node", "node", {"heap_old": 56439888, "buffers": 2345443}),
        ("python-jemalloc", "python", {"allocator_used": 104649816, "allocator_held": 212856832}),
    ],
)
def test_all_that_a_real_library_exports_is_read_and_none_is_taken_for_memory(
    read, name, runtime, expected
):
    text = public_data(f"runtimes/exposition-{name}.txt").read_text()
    exported = [
        series(metric, value, **dict(re.findall(r'(\w+)="([^"]*)"', labels)))
        for metric, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        if not metric.startswith(("process_", "http_"))
    ]
    (history,) = merge([read(reply(series(value="300000000"), *exported))])
    assert {metric: values(history)[metric][0] for metric in expected} == expected
    assert history.profile.runtime == runtime
    assert not history.has_any([Metric.MEMORY])


def test_a_jvm_of_no_certain_container_marks_each_that_it_could_be(read):
    heap = series("jvm_memory_used_bytes", "300", container="", area="heap", id="G1 Old Gen")
    both = merge([read(reply(series(), series(container="worker"), heap))])
    assert [(one.profile.may_be_jvm, values(one)) for one in both] == [
        (True, {"working_set": [500]})
    ] * 2


@pytest.mark.parametrize("name", ["jvm_info", "jvm_memory_used_bytes"])
def test_a_jvm_is_known_though_it_gives_no_figure(read, name):
    (history,) = merge([read(reply(series(), series(name, "1")))])
    assert (history.profile.runtime, values(history)) == (Runtime.JVM, {"working_set": [500]})
