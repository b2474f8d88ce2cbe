"""What each library exports, and what it comes to. Sizes are in MiB unless they say otherwise."""

from lowtide.units import MIB

G1 = {  # Used, committed and most.
    "G1 Eden Space": (10, 40, -1),
    "G1 Survivor Space": (2, 4, -1),
    "G1 Old Gen": (100, 156, 512),
}
SERIAL = {"Eden Space": (10, 80, 160), "Survivor Space": (2, 10, 20), "Tenured Gen": (50, 200, 400)}
ZGC = {"ZGC Young Generation": (12, 20, 512), "ZGC Old Generation": (100, 180, 512)}
NON_HEAP = {
    "Metaspace": (28, 30, -1),
    "Compressed Class Space": (3, 4, 1024),
    "CodeHeap 'profiled nmethods'": (7, 8, 120),
}
G1_FIGURES = {
    "heap_used": 112,
    "heap_peak": 112,
    "heap_old": 100,
    "heap_committed": 200,
    "heap_max": 512,
    "non_heap": 38,
}
JVM_FIGURES = G1_FIGURES | {"heap_live": 60, "buffers": 5, "threads": 30}


def size(name, mib, /, **labels):
    return name, labels, mib * MIB if mib > 0 else mib


def count(name, value, /, **labels):
    return name, labels, value


def pools(pattern, parts, label, heap=G1, area=None):
    """`area` is a label, and its value for what is not heap."""
    return [
        size(pattern.format(part), mib, **{label: pool}, **({area[0]: kind} if area else {}))
        for kind, group in (("heap", heap), (area and area[1], NON_HEAP))
        for pool, sizes in group.items()
        for part, mib in zip(parts.split(), sizes, strict=True)
    ]


def micrometer(heap=G1, live=60):
    return [
        *pools("jvm_memory_{}_bytes", "used committed max", "id", heap, ("area", "nonheap")),
        size("jvm_gc_live_data_size_bytes", live),
        size("jvm_buffer_memory_used_bytes", 5, id="direct"),
        size("jvm_buffer_memory_used_bytes", 900, id="mapped"),
        count("jvm_threads_live_threads", 30),
    ]


def java_client(area, pool):
    return [
        *pools(pool, "used committed max", "pool"),
        size(area.format("used"), 112, area="heap"),
        size(area.format("used"), 38, area="nonheap"),
        size("jvm_memory_pool_collection_used_bytes", 60, pool="G1 Old Gen"),
        size("jvm_memory_pool_collection_used_bytes", 2, pool="G1 Survivor Space"),
        size("jvm_buffer_pool_used_bytes", 5, pool="direct"),
        count("jvm_threads_current", 30),
    ]


MBEANS = [
    *pools("java_lang_MemoryPool_Usage_{}", "used committed max", "name"),
    size("java_lang_Memory_HeapMemoryUsage_used", 112),
    size("java_lang_MemoryPool_CollectionUsage_used", 60, name="G1 Old Gen"),
    size("java_nio_BufferPool_MemoryUsed", 5, name="direct"),
    count("java_lang_Threading_ThreadCount", 30),
]
OTEL_JAVA = [
    *pools(
        "jvm_memory_{}_bytes",
        "used committed limit",
        "jvm_memory_pool_name",
        area=("jvm_memory_type", "non_heap"),
    ),
    size("jvm_memory_used_after_last_gc_bytes", 60, jvm_memory_pool_name="G1 Old Gen"),
    size("jvm_buffer_memory_used_bytes", 5, jvm_buffer_pool_name="direct"),
    count("jvm_thread_count", 20, jvm_thread_daemon="true", jvm_thread_state="waiting"),
    count("jvm_thread_count", 10, jvm_thread_daemon="true", jvm_thread_state="runnable"),
]


def golang(gogc=100, limit=2**63 - 1, goal=120):
    sizes = {"heap_alloc": 90, "heap_sys": 150, "heap_released": 10, "sys": 162, "next_gc": goal}
    settings = [count("go_gc_gogc_percent", gogc), count("go_gc_gomemlimit_bytes", limit)]
    return [
        *(size(f"go_memstats_{name}_bytes", mib) for name, mib in sizes.items()),
        count("go_goroutines", 30),
        *(settings if gogc else []),
    ]


GO_FIGURES = {"heap_used": 90, "heap_committed": 140, "non_heap": 12, "threads": 30}
NODE = [
    size("nodejs_heap_size_used_bytes", 66),
    size("nodejs_heap_size_total_bytes", 100),
    size("nodejs_external_memory_bytes", 2),
    *(
        size("nodejs_heap_space_size_used_bytes", mib, space=space)
        for space, mib in (("new", 9), ("old", 50), ("large_object", 4), ("new_large_object", 3))
    ),
]
GENERATIONS = {"gen0": 3, "gen1": 1, "gen2": 50, "loh": 8, "poh": 2}
DOTNET_FIGURES = {"heap_used": 64, "heap_old": 60}
GAP = {"allocator_used": 70, "allocator_held": 100}


def ruby(prefix):
    return [count(f"{prefix}heap_live_slots", 2 * MIB), count(f"{prefix}heap_free_slots", MIB)]


def gap(pattern, used="allocated", held="resident"):
    return [size(pattern.format(used), 70), size(pattern.format(held), 100)]


CASES = {  # What is exported, the runtime, and our figures.
    "micrometer": (micrometer(), "jvm", JVM_FIGURES),
    "before-a-collection": (micrometer(live=0), "jvm", G1_FIGURES | {"buffers": 5, "threads": 30}),
    "serial": (
        micrometer(SERIAL),
        "jvm",
        JVM_FIGURES
        | {"heap_used": 62, "heap_peak": 48, "heap_old": 50, "heap_committed": 300}
        | {"heap_max": 600, "heap_old_max": 400},
    ),
    "zgc": (micrometer(ZGC), "jvm", JVM_FIGURES),
    "no-generations": (
        micrometer({"ZHeap": (112, 200, 512)}),
        "jvm",
        {name: value for name, value in JVM_FIGURES.items() if name != "heap_old"},
    ),
    "client": (java_client("jvm_memory_{}_bytes", "jvm_memory_pool_{}_bytes"), "jvm", JVM_FIGURES),
    "client-0": (
        java_client("jvm_memory_bytes_{}", "jvm_memory_pool_bytes_{}"),
        "jvm",
        JVM_FIGURES,
    ),
    "mbeans": (MBEANS, "jvm", JVM_FIGURES),
    "mbeans-lower": ([(name.lower(), *rest) for name, *rest in MBEANS], "jvm", JVM_FIGURES),
    "otel-java": (OTEL_JAVA, "jvm", JVM_FIGURES),
    "otel-java-old": (
        [
            *pools(
                "process_runtime_jvm_memory_{}_bytes",
                "usage committed limit",
                "pool",
                area=("type", "non_heap"),
            ),
            size("process_runtime_jvm_memory_usage_after_last_gc_bytes", 60, pool="G1 Old Gen"),
            size("process_runtime_jvm_buffer_usage_bytes", 5, pool="direct"),
            *(count("process_runtime_jvm_threads_count", 15, daemon=x) for x in ("true", "false")),
        ],
        "jvm",
        JVM_FIGURES,
    ),
    "three-libraries": (micrometer() + OTEL_JAVA + MBEANS, "jvm", JVM_FIGURES),
    "go": (golang(), "go", GO_FIGURES | {"heap_live": 60}),
    "gogc-50": (golang(50, 1024 * MIB), "go", GO_FIGURES | {"heap_live": 80, "heap_max": 1024}),
    "gogc-off": (golang(2**64 - 1), "go", GO_FIGURES),
    "gogc-unknown": (golang(None), "go", GO_FIGURES),
    "go-at-its-limit": (golang(limit=140 * MIB), "go", GO_FIGURES | {"heap_max": 140}),
    "go-smallest-goal": (golang(goal=4), "go", GO_FIGURES),
    "go-live": (
        [*golang(), size("go_gc_heap_live_bytes", 55)],
        "go",
        GO_FIGURES | {"heap_live": 55},
    ),
    "otel-go": (
        [
            size("go_memory_used_bytes", 140, go_memory_type="other"),
            size("go_memory_used_bytes", 3, go_memory_type="stack"),
            size("go_memory_gc_goal_bytes", 120),
            count("go_config_gogc_percent", 100),
            count("go_goroutine_count", 30),
        ],
        "go",
        {"heap_committed": 140, "non_heap": 3, "heap_live": 60, "threads": 30},
    ),
    "otel-go-old": (
        [
            *(
                size(f"process_runtime_go_mem_heap_{name}_bytes", mib)
                for name, mib in (("alloc", 90), ("sys", 150), ("released", 10))
            ),
            count("process_runtime_go_goroutines", 30),
        ],
        "go",
        {"heap_used": 90, "heap_committed": 140, "threads": 30},
    ),
    "node": (NODE, "node", {"heap_used": 66, "heap_old": 54, "heap_committed": 100, "buffers": 2}),
    "otel-node": (
        [
            size(f"v8js_memory_heap_{name}_bytes", mib * factor, v8js_heap_space_name=space)
            for name, factor in (("used", 1), ("space_physical_size", 2), ("limit", 2))
            for space, mib in (("new_space", 9), ("old_space", 50), ("large_object_space", 4))
        ],
        "node",
        {"heap_used": 63, "heap_old": 54, "heap_committed": 126},
    ),
    "prometheus-net": (
        [
            size("dotnet_total_memory_bytes", 64),
            size("system_runtime_gen_2_size", 52),
            size("system_runtime_loh_size", 8),
            count("system_runtime_gc_committed", 100),
            count("process_num_threads", 30),
        ],
        "dotnet",
        DOTNET_FIGURES | {"heap_committed": 100e6 / MIB, "threads": 30},
    ),
    "only-threads": ([count("process_num_threads", 30)], None, {}),
    "otel-dotnet": (
        [
            size("dotnet_gc_last_collection_heap_size_bytes", mib, gc_heap_generation=name)
            for name, mib in GENERATIONS.items()
        ]
        + [size("dotnet_gc_last_collection_memory_committed_size_bytes", 90)],
        "dotnet",
        DOTNET_FIGURES | {"heap_committed": 90},
    ),
    "otel-dotnet-old": (
        [
            size("process_runtime_dotnet_gc_heap_size_bytes", mib, generation=name)
            for name, mib in GENERATIONS.items()
        ]
        + [size("process_runtime_dotnet_gc_objects_size_bytes", 64)],
        "dotnet",
        DOTNET_FIGURES,
    ),
    **{
        name: (ruby(prefix), "ruby", {"heap_used": 80, "heap_committed": 120})
        for name, prefix in (("ruby", "ruby_"), ("yabeda", "gc_"), ("gitlab", "ruby_gc_stat_"))
    },
    "python": ([count("python_info", 1, version="3.11.7")], "python", {}),
    "python-workers": (
        [count("python_info", 1)]
        + [
            size(f"malloc_{name}_bytes", mib, pid=pid)
            for name, mib in (("in_use", 35), ("held", 50))
            for pid in ("7", "8")
        ],
        "python",
        GAP,
    ),
    "jemalloc": (gap("jemalloc_{}_bytes"), None, GAP),
    "jemalloc-stats": (gap("jemalloc_stats_{}_bytes"), None, GAP),
    "clickhouse": (gap("ClickHouseAsyncMetrics_jemalloc_{}"), None, GAP),
    "tikv": (
        [
            size("tikv_allocator_stats", mib, type=name)
            for name, mib in (("allocated", 70), ("resident", 100), ("retained", 900))
        ],
        None,
        GAP,
    ),
    "redis": (gap("redis_allocator_{}_bytes"), None, GAP),
    "envoy": (gap("envoy_server_memory_{}", held="physical_size"), None, GAP),
    "mongo": (
        [
            size("mongodb_ss_tcmalloc_generic_current_allocated_bytes", 70),
            size("mongodb_ss_tcmalloc_tcmalloc_total_free_bytes", 10),
            size("mongodb_ss_tcmalloc_tcmalloc_pageheap_free_bytes", 20),
        ],
        None,
        GAP,
    ),
}


def figures(history):
    """Each runtime metric's one value, for a workload whose values never change."""
    found = {}
    for series in history.series:
        if series.metric not in ("working_set", "rss"):
            for value in series.values.tolist():
                shown = value if series.metric == "threads" else value / MIB
                assert found.setdefault(series.metric.value, shown) == shown
    return found
