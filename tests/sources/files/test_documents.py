import json

import pytest

from lowtide.sources.files import errors
from lowtide.sources.files.read import merge
from lowtide.types import Metric, WorkloadKey
from lowtide.units import GIB, InputError
from tests.support.data import public_data

T = 1776790800
POD = "api-7d9f8b6c5-x2x4z"
APP = "/subscriptions/0/resourceGroups/Shop/providers/Microsoft.App/containerApps/api"


def series(name="container_memory_working_set_bytes", value="500", **labels):
    labels = {"__name__": name, "namespace": "shop", "pod": POD, "container": "app", **labels}
    return {"metric": labels, "values": [[T + 0.5, value], [T + 60, "NaN"]]}


def reply(*result):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def azure(**fields):
    data = [{"timeStamp": "2026-04-21T17:00:00Z", "average": 500.0}, {"timeStamp": "2026-04-21"}]
    metric = {"id": APP, "name": {"value": "WorkingSetBytes"}, "timeseries": [{"data": data}]}
    return {"interval": "0:01:00", "value": [metric | fields]}


@pytest.mark.parametrize(
    "content",
    [
        reply(series()),
        reply(series()).encode("utf-16"),
        json.dumps([series()]),
        json.dumps({"memory": json.loads(reply(series()))}),
        reply({"metric": series()["metric"], "value": [T, "500"]}),
        json.dumps({"metric": series()["metric"], "values": [500], "timestamps": [T * 1000]}),
        reply(series(app="cadvisor"), series(value="900", id="/", pod="", container="")),
        reply(series(), series("container_fs_usage_bytes", "900")),
        reply(series(), series(container="POD"), series(value="900", container="")),
        reply(series(), series("container_cpu_usage_seconds_total", "900")),
        reply(series(), series("container_memory_max_usage_bytes", "900")),
    ],
)
def test_a_prometheus_series_is_found_in_any_wrapper_and_counted_once(samples, content):
    assert samples(content) == {("api", POD): {T: 500}}


def test_limits_from_a_second_query_join_the_memory(read):
    name = "kube_pod_container_resource_limits"
    limits = [series(name, str(GIB), resource="memory"), series(name, "2", resource="cpu")]
    (history,) = merge([read(reply(*limits)), read(reply(series()))])
    assert history.key == WorkloadKey("", "shop", "Deployment", "api", "app")
    assert history.series[0].metric is Metric.WORKING_SET
    assert [span.limit_bytes for span in history.spans] == [GIB, None]


def test_limits_alone_are_refused(read):
    with pytest.raises(InputError, match="no memory samples"):
        merge([read(reply(series("container_spec_memory_limit_bytes")))])


def test_without_pods_the_job_is_the_workload_and_the_instance_its_replica(samples):
    labels = {"__name__": "process_resident_memory_bytes", "job": "api", "instance": "h:80"}
    assert samples(reply({"metric": labels, "value": [T, "5"]})) == {("api", "h:80"): {T: 5}}


def test_pod_metrics_appended_by_a_loop_make_a_series(samples):
    def poll(minute):
        containers = [{"name": "app", "usage": {"memory": f"{minute + 1}Ki"}}]
        time = f"2026-04-21T17:0{minute}:00Z"
        pod = {"metadata": {"name": POD}, "timestamp": time, "containers": containers}
        return json.dumps({"kind": "PodMetricsList", "items": [pod]})

    assert samples(f"{poll(0)}\n{poll(1)}") == {("api", POD): {T: 1024, T + 60: 2048}}


def test_another_azure_resource_gives_its_memory_and_no_other_bytes(read):
    site = APP.replace("App/containerApps", "Web/sites")
    metrics = [
        azure(id=site, name={"value": name}, unit="Bytes")["value"][0]
        for name in ("MemoryWorkingSet", "BytesSent", "Available Memory Bytes")
    ]
    metrics[0]["timeseries"][0]["metadatavalues"] = [{"name": {"value": "Instance"}, "value": "i1"}]
    reading = read(json.dumps({"value": metrics}))
    (history,) = reading.histories
    assert history.key == WorkloadKey(scope="shop", name="api")
    assert [(one.replica, one.metric, one.values.tolist()) for one in history.series] == [
        ("i1", Metric.WORKING_SET, [500])
    ]
    assert "'BytesSent', 'Available Memory Bytes'" in reading.notes[-1]


def test_azure_metrics_that_are_not_split_by_replica_say_how_to_be(read, samples):
    assert samples(json.dumps(azure()["value"])) == {("api", ""): {T: 500}}
    assert "--dimension podName" in read(json.dumps(azure())).notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (reply(), "holds no series"),
        ('{"status": "error", "error": "query timed out"}', "query timed out"),
        ("\n\n" + reply(series())[:-9], "line 3: the JSON breaks off"),
        (reply(series(), series(value="lots")), r"\['result'\]\[1\]: 'lots' is not a size"),
        (reply({"metric": {}}), "'value' is missing"),
        (reply({"metric": {}, "values": [7]}), "wrong form"),
        ('{"a":' * 100_000, "nests too deeply"),
        (json.dumps(azure(errorCode="Throttled")), "Throttled"),
    ],
    ids=lambda value: value[:30],
)
def test_json_that_cannot_be_read_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_json_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(errors, "MAX_DOCUMENT_BYTES", 99)
    with pytest.raises(InputError, match="more than 99 B"):
        read(reply(series()))


@pytest.mark.parametrize("filler", ["[],", "{},", "0,", "["])
def test_large_json_of_nothing_is_refused_unparsed(read, monkeypatch, filler):
    monkeypatch.delattr("lowtide.sources.files.documents.JsonWindow")
    with pytest.raises(InputError, match="mostly brackets"):
        read("[" + filler * 1_100_000 + "0]")


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr("lowtide.sources.files.content.BLOCK_BYTES", 37)
    monkeypatch.setattr("lowtide.sources.files.json_window.WINDOW_BYTES", 20_000)


def many_series(count, points=10):
    return [
        {
            "values": [[1775433600 + 60 * at, str(2**30 + pod + at)] for at in range(points)],
            "metric": {"workload": "api", "pod": f"api-{pod}"},
        }
        for pod in range(count)
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_reply_too_large_to_parse_whole_is_read_by_series(samples, small_window, indent):
    text = json.dumps({"data": {"result": many_series(60)}, "status": "success"}, indent=indent)
    assert samples(f"{text}\n{text}") == {
        ("api", f"api-{pod}"): {1775433600 + 60 * at: 2**30 + pod + at for at in range(10)}
        for pod in range(60)
    }


def test_a_large_reply_that_is_cut_short_names_its_last_line(read, small_window):
    lines = json.dumps(many_series(60), indent=1).splitlines()[:-1]
    with pytest.raises(InputError, match=f"line {len(lines)}: the JSON breaks off at its end"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("padded", "reason"),
    [
        (many_series(1, points=1000), "one series in it is too large"),
        ([many_series(1)[0] | {"pad": ["text"] * 900}], "one series in it is too large"),
        ({"pad": "x" * 99_000, "result": many_series(1)}, "endless text"),
        ({"pad": ["text"] * 2000, "result": many_series(1)}, "more than 1,000 series"),
    ],
)
def test_padding_that_imitates_an_export_is_refused(
    read, small_window, monkeypatch, padded, reason
):
    monkeypatch.setattr(errors, "MAX_SERIES", 1000)
    with pytest.raises(InputError, match=reason):
        read(json.dumps(padded))


def test_the_densest_real_export_is_not_taken_for_filler(read):
    values = ",".join(f'[{1775433600 + 15 * step},"1"]' for step in range(70_000))
    reading = read(f'{{"metric":{{"pod":"api-0"}},"values":[{values}]}}', unit="MiB")
    assert len(reading.histories[0].series[0].times) == 70_000


def test_real_results_keyed_by_namespace(read):
    reading = read(public_data("exports/prometheus-results-by-namespace.json").read_bytes())
    firsts = {one.key.name: one.series[0].values[0] for one in reading.histories}
    assert (len(firsts), firsts["kube-system"]) == (5, 1959813120)


def test_a_real_pod_metrics_list(samples, read):
    content = public_data("exports/podmetricslist.json").read_bytes()
    assert read(content).rows == 18
    assert len(samples(content)) == 10
    assert samples(content)["gke-metrics-agent", "gke-metrics-agent-sfjzj"] == {
        1628850282: 24716 * 1024
    }


def test_a_real_container_app(read):
    reading = read(public_data("azure/aca-workingset-by-replica.json").read_bytes())
    (history,) = reading.histories
    peaks = history.peaks(Metric.WORKING_SET).values()
    assert (len(peaks), reading.rows) == (3, 135)
    assert max(one.values.max() for one in peaks) == 1058932736
    assert [release.key for release in history.releases] == ["ca-loadtest-d38538--jhk0k23"]
