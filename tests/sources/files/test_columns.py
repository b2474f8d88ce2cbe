"""Which columns of a table are memory."""

import json

import pytest

from lowtide.sources.files.confined import read_confined
from lowtide.sources.files.errors import UnclearError
from lowtide.sources.files.read import read_file
from lowtide.units import GIB, MIB

T = 1776790800
USED, OTHER = 300 * MIB, 900 * MIB
POD = "api-7d9f8b6c5-x2x4z"


def table(header, row):
    return f"time,{header}\n{T},{row}\n{T + 60},{row}\n"


def peaks(reading):
    return {
        history.key.name: max(int(one.values.max()) for one in history.series)
        for history in reading.histories
    }


def limits(reading):
    return {span.limit_bytes for history in reading.histories for span in history.spans}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("elapsed_min,cpu_perc,mem_usage_mib,mem_perc,net_io", "10,90.1,300,14.7,1MB / 2MB"),
        ("totalMemory,usedMemory,cachedMemory,total_IO_write", f"{OTHER},{USED},{OTHER},{OTHER}"),
        ("pid,rss,vms,shared,num_threads,objects", f"42,{USED},{OTHER},{OTHER},8,{OTHER}"),
        ("rss,heapTotal,heapUsed,external", f"{USED},{OTHER},{OTHER},{OTHER}"),
        ("process_memory_mib,system_memory_used_mib,gpu_memory_mib", "300,900,900"),
        ("total,used,free,buff/cache,available", f"{OTHER},{USED},{OTHER},{OTHER},{OTHER}"),
        ("kbmemfree,kbmemused,%memused,kbcached", f"{OTHER},{USED / 1000},40,{OTHER}"),
        ("used_mib,users,objects", "300,20,9000"),
        ("heapUsedMiB,heapTotalMiB", "300,900"),
        ("maxMemoryUsed,memorySize", f"{USED},{OTHER}"),
        ("memory.current,memory.max", f"{USED},{OTHER}"),
        ("rss_bytes,rss_mib,rss_delta_mib", f"{USED},300,-1"),
        ("metric,value", f"rss,{USED}\n{T},connections,{OTHER}"),
    ],
)
def test_only_the_memory_in_use_becomes_a_workload(read, header, row):
    assert peaks(read(table(header, row))) == {"export": USED}


def test_a_suffix_tells_each_workloads_memory_from_its_other_metrics(read):
    content = table("cart_cpu,cart_mem,cart_lat_50,cart-db_mem", f"41,{USED},0.2,{OTHER}")
    assert peaks(read(content)) == {"cart": USED, "cart-db": OTHER}


@pytest.mark.parametrize(("cell", "options"), [("300 MiB", {}), (USED, {}), (300, {"unit": "MiB"})])
def test_a_wide_export_keeps_workloads_whatever_they_are_called(read, cell, options):
    names = ["api", "shop_web_1", "io_worker_2", "free-tier", "memcached", "system", "users"]
    content = table(",".join(names), ",".join([str(cell)] * len(names)))
    assert peaks(read(content, **options)) == dict.fromkeys(names, USED)


def test_windows_counters_are_read_by_process(read):
    counters = [r"Process(w3wp)\Working Set", r"Process(w3wp)\Handle Count", r"Memory\Cache Bytes"]
    header = ",".join(rf"\\SRV\{one}" for one in counters)
    assert peaks(read(table(header, f"{USED},{OTHER},{OTHER}"))) == {"w3wp": USED}


def test_datadogs_query_and_group_say_what_and_whose(read):
    rows = [("memory.usage", USED), ("cpu.usage.total", OTHER)]
    lines = [f"avg:kubernetes.{m}{{*}} by {{pod_name}},pod_name:{POD},{T},{v}" for m, v in rows]
    assert peaks(read("\n".join(["query,group,time,value", *lines]))) == {"api": USED}


def test_a_markdown_table_is_read_out_of_its_prose(samples):
    content = (
        "I saw:\n\n| Uptime | **RSS** |\n|:--|--:|\n| 0h | ~80 MB |\n| 1h | **1 GB** |\n\nWhy?"
    )
    assert [*samples(content)["export", ""].values()] == [80e6, 1e9]


@pytest.mark.parametrize(
    ("header", "row", "choices"),
    [
        ("Alloc,objects", f"{USED},20", ["Alloc", "objects", "Alloc, objects"]),
        ("MemTotal,MemFree", f"{USED},{OTHER}", ["MemTotal", "MemFree"]),
        ("p99,errors", "300 ,3", ["p99", "errors"]),
        ("host,a_mem,b_mem", f"h,{USED},{OTHER}", ["a_mem", "b_mem", "a_mem, b_mem"]),
    ],
)
def test_where_no_heading_settles_it_the_candidates_are_offered(read, header, row, choices):
    with pytest.raises(UnclearError, match=f"'{choices[0]}'.* with --memory-column") as caught:
        read(table(header, row))
    assert (caught.value.option, caught.value.choices) == ("memory_column", choices)
    for choice in choices:
        reading = read(table(header, row), memory_column=choice, unit="B")
        assert len(reading.histories) == len(choice.split(","))


def test_the_option_forgives_case_and_spaces_but_not_a_column_that_is_missing(read):
    content = table('rss,"Free (Avg), api"', f"{OTHER},{USED}")
    assert peaks(read(content, memory_column="free(avg),API")) == {"api": USED}
    with pytest.raises(UnclearError, match="no column of sizes is named 'pss'"):
        read(content, memory_column="pss")


def test_a_count_of_requests_is_not_the_memory_request(read):
    rows = "".join(f"{T + at},{at * 100},{USED}\n" for at in range(9))
    assert not read(f"time,requests,rss\n{rows}").histories[0].spans


@pytest.mark.parametrize(
    "quota",
    [
        "quota - limits",
        "quota - requests",
        "quota",
        "Memory quota",
        "kube_resourcequota{type=hard}",
    ],
)
def test_a_namespaces_quota_is_neither_a_pods_limit_nor_a_workload(read, quota):
    reading = read(table(f"{POD},web,{quota}", f"{USED},{USED},{16 * GIB}"))
    assert (peaks(reading), limits(reading)) == ({"api": USED, "web": USED}, set())


@pytest.mark.parametrize(
    ("key", "tags"),
    [
        ("quota - limits", {}),
        ("result", {"__name__": "kube_resourcequota", "resource": "memory"}),
        ("limits", {"resourcequota": "team", "pod": POD}),
    ],
)
def test_a_quota_in_json_is_left_out(read, key, tags):
    used = {"metric": {"pod": POD}, "values": [[T, str(USED)]]}
    quota = {"metric": tags, "values": [[T, str(16 * GIB)]]}
    reading = read(json.dumps({"usage": [used], key: [quota]}))
    assert (peaks(reading), limits(reading)) == ({"api": USED}, set())


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (f"time,rss\n{T},300\n", "unit"),
        ("time,rss\n04/05/2026 17:00,1 GiB\n", "date_order"),
        (f"time;metric;value\n{T};rss;1.250 MiB\n", "decimal_mark"),
        ("time,rss\n2026-04-21 17:00 CST,1 GiB\n", "timezone"),
        ("time,rss\n5,1 GiB\n", "time_unit"),
    ],
)
def test_each_choice_that_is_offered_settles_its_question(read, content, option):
    with pytest.raises(UnclearError) as caught:
        read(content)
    assert caught.value.option == option
    assert caught.value.choices
    for choice in caught.value.choices:
        assert read(content, **{option: choice}).rows == 1


def test_the_choices_reach_the_upload_page(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,rss\n04/05/2026 17:00,1 GiB\n")
    with pytest.raises(UnclearError, match="line 2") as caught:
        read_confined(read_file, path)
    assert caught.value.choices == ["day-first", "month-first"]
