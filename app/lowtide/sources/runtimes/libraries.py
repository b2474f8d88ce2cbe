"""Each client library's metrics, reduced to ours. Another library is one more row.

Where a process exports several, the first that has a figure gives it.
"""

from lowtide.sources.runtimes import formulas
from lowtide.sources.runtimes.families import allocator, java_client, mbeans, named, ruby
from lowtide.sources.runtimes.formulas import HEAP_POOLS, go_limit, jvm_pools, minus, plus_any
from lowtide.sources.runtimes.terms import Library, Term, figure
from lowtide.types import BUILT_IN, Metric, Runtime

USED, OLD, LIVE = Metric.HEAP_USED, Metric.HEAP_OLD, Metric.HEAP_LIVE
COMMITTED, MAX, NON_HEAP = Metric.HEAP_COMMITTED, Metric.HEAP_MAX, Metric.NON_HEAP
BUFFERS, THREADS = Metric.BUFFERS, Metric.THREADS

_GO_SYS, _GO_HEAP, _GO_RELEASED, _GO_USED, _GO_GOAL = named(
    "go_memstats_{}_bytes", "sys", "heap_sys", "heap_released", "heap_alloc", "next_gc"
)
_GOGC = Term("go_gc_gogc_percent", take="setting")
_GO_LIMIT = Term("go_gc_gomemlimit_bytes", take="setting")
_OTEL_GO, _OTEL_GOAL, _OTEL_LIMIT = named("go_memory_{}_bytes", "used", "gc_goal", "limit")
_OTEL_STACKS, _OTEL_GOGC = _OTEL_GO.only(go_memory_type="stack"), Term("go_config_gogc_percent")
_OTEL_BUFFERS = named("jvm_buffer_memory_{}_bytes", "used", "usage")
_V8_SPACES = Term("nodejs_heap_space_size_used_bytes").over("space")
_OTEL_V8_USED, _OTEL_V8_COMMITTED = (
    term.over("v8js_heap_space_name")
    for term in named("v8js_memory_heap_{}_bytes", "used", "space_physical_size")
)
_DOTNET_USED = Term("dotnet_total_memory_bytes").lowest
_DOTNET_OLD = "gen2|loh|poh"
# The runtime and the conventions spell this label differently.
_GENERATIONS = ("gc_heap_generation", "dotnet_gc_heap_generation")
_OTEL_DOTNET = Term("dotnet_gc_last_collection_heap_size_bytes").over(*_GENERATIONS)
_OLD_DOTNET_USED, _OLD_DOTNET_GENERATIONS, _OLD_DOTNET_COMMITTED = named(
    "process_runtime_dotnet_gc_{}_size_bytes", "objects", "heap", "committed_memory"
)
_JEMALLOC, _TCMALLOC = f"{BUILT_IN}jemalloc", f"{BUILT_IN}tcmalloc"
_WITH_NO_POOL = Term("jvm_memory_used_bytes").without(id=".+", area=".+", jvm_memory_type=".+")
_MONGO_USED = Term("mongodb_ss_tcmalloc_generic_current_allocated_bytes")

LIBRARIES = (
    Library(
        "Micrometer",
        Runtime.JVM,
        *jvm_pools(
            "id", *named("jvm_memory_{}_bytes", "used", "committed", "max"), heap={"area": "heap"}
        ),
        figure(LIVE, Term("jvm_gc_live_data_size_bytes")),
        figure(BUFFERS, Term("jvm_buffer_memory_used_bytes").only(id="direct")),
        figure(THREADS, Term("jvm_threads_live_threads")),
    ),
    java_client("Java client", "jvm_memory_{}_bytes", "jvm_memory_pool_{}_bytes"),
    java_client("Java client before 1.0", "jvm_memory_bytes_{}", "jvm_memory_pool_bytes_{}"),
    mbeans(str),
    mbeans(str.lower),
    Library(
        "OpenTelemetry Java",
        Runtime.JVM,
        *jvm_pools(
            "jvm_memory_pool_name",
            *named("jvm_memory_{}_bytes", "used", "committed", "limit", "used_after_last_gc"),
            heap={"jvm_memory_type": "heap"},
        ),
        *(figure(BUFFERS, term.only(jvm_buffer_pool_name="direct")) for term in _OTEL_BUFFERS),
        figure(THREADS, Term("jvm_thread_count").over("jvm_thread_daemon", "jvm_thread_state")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry Java, old names",
        Runtime.JVM,
        *jvm_pools(
            "pool",
            *named("process_runtime_jvm_memory_{}_bytes", "usage", "committed", "limit"),
            Term("process_runtime_jvm_memory_usage_after_last_gc_bytes"),
            heap={"type": "heap"},
        ),
        figure(BUFFERS, Term("process_runtime_jvm_buffer_usage_bytes").only(pool="direct")),
        figure(THREADS, Term("process_runtime_jvm_threads_count").over("daemon")),
        relayed=True,
    ),
    CONTAINER_APPS := Library(
        "Container Apps",
        Runtime.JVM,
        *jvm_pools(
            "poolname",
            *named("JvmMemory{}", "Used", "Committed", "Limit"),
            heap={"poolname": HEAP_POOLS},
        ),
        figure(BUFFERS, Term("JvmBufferMemoryUsage").only(poolname="direct")),
        figure(THREADS, Term("JvmThreadCount").over("daemon", "threadstate")),
    ),
    Library(
        "client_golang",
        Runtime.GO,
        figure(USED, _GO_USED),
        figure(LIVE, Term("go_gc_heap_live_bytes")),
        figure(LIVE, _GO_GOAL, _GOGC, _GO_LIMIT, _GO_SYS, _GO_HEAP, formula=formulas.go_live),
        figure(COMMITTED, _GO_HEAP, _GO_RELEASED, formula=minus),
        figure(MAX, _GO_LIMIT, formula=go_limit),
        figure(NON_HEAP, _GO_SYS, _GO_HEAP, formula=minus),
        figure(THREADS, Term("go_goroutines")),
        signs=[Term("go_goroutines")],
    ),
    Library(
        "OpenTelemetry Go, old names",
        Runtime.GO,
        figure(USED, Term("process_runtime_go_mem_heap_alloc_bytes")),
        figure(
            COMMITTED,
            *named("process_runtime_go_mem_heap_{}_bytes", "sys", "released"),
            formula=minus,
        ),
        figure(THREADS, Term("process_runtime_go_goroutines")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry Go",
        Runtime.GO,
        figure(COMMITTED, _OTEL_GO.only(go_memory_type="other")),  # With the runtime's tables.
        figure(NON_HEAP, _OTEL_STACKS),
        figure(LIVE, _OTEL_GOAL, _OTEL_GOGC, _OTEL_LIMIT, _OTEL_STACKS, formula=formulas.otel_live),
        figure(MAX, _OTEL_LIMIT, formula=go_limit),
        figure(THREADS, Term("go_goroutine_count")),
        relayed=True,
    ),
    Library(
        "prom-client",
        Runtime.NODE,
        figure(USED, Term("nodejs_heap_size_used_bytes")),
        figure(OLD, _V8_SPACES.only(space="old|large_object")),
        figure(COMMITTED, Term("nodejs_heap_size_total_bytes")),
        figure(MAX, Term("nodejs_heap_size_limit_bytes")),  # Not a default, but often added.
        figure(BUFFERS, Term("nodejs_external_memory_bytes")),
    ),
    # Its v8js_memory_heap_limit_bytes is each space's present size, and no limit.
    Library(
        "OpenTelemetry Node.js",
        Runtime.NODE,
        figure(USED, _OTEL_V8_USED),
        figure(OLD, _OTEL_V8_USED.only(v8js_heap_space_name="(old|large_object)_space")),
        figure(COMMITTED, _OTEL_V8_COMMITTED),
        relayed=True,
    ),
    Library(
        "prometheus-net",
        Runtime.DOTNET,
        figure(USED, _DOTNET_USED),
        figure(OLD, *named("system_runtime_{}_size", "gen_2", "loh", "poh"), formula=plus_any),
        figure(COMMITTED, Term("system_runtime_gc_committed"), formula=lambda size: size * 1e6),
        # The name alone does not show that the process is .NET.
        figure(THREADS, Term("process_num_threads"), _DOTNET_USED, formula=formulas.given),
    ),
    Library(
        "OpenTelemetry .NET",
        Runtime.DOTNET,
        figure(USED, _OTEL_DOTNET),
        *(figure(OLD, _OTEL_DOTNET.only(**{label: _DOTNET_OLD})) for label in _GENERATIONS),
        figure(COMMITTED, Term("dotnet_gc_last_collection_memory_committed_size_bytes")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry .NET, old names",
        Runtime.DOTNET,
        figure(USED, _OLD_DOTNET_USED),
        figure(OLD, _OLD_DOTNET_GENERATIONS.only(generation=_DOTNET_OLD).over("generation")),
        figure(COMMITTED, _OLD_DOTNET_COMMITTED),
        relayed=True,
    ),
    ruby("prometheus_exporter", "ruby_", relayed=True),
    ruby("yabeda-gc", "gc_"),
    ruby("GitLab", "ruby_gc_stat_"),
    # With no figure, a JVM is still never cut below a heap that is unknown.
    Library("Any JVM", Runtime.JVM, signs=[Term("jvm_info"), _WITH_NO_POOL]),
    Library("Python client", Runtime.PYTHON, signs=[Term("python_info")]),
    allocator(
        "Lowtide's snippets", None, *named("malloc_{}_bytes", "in_use", "held"), relayed=True
    ),
    allocator("jemalloc", "jemalloc", *named("jemalloc_{}_bytes", "allocated", "resident")),
    allocator("jemalloc", "jemalloc", *named("jemalloc_stats_{}_bytes", "allocated", "resident")),
    allocator(
        "ClickHouse",
        _JEMALLOC,
        *named("ClickHouseAsyncMetrics_jemalloc_{}", "allocated", "resident"),
    ),
    allocator(
        "TiKV",
        _JEMALLOC,
        *(Term("tikv_allocator_stats").only(type=one) for one in ("allocated", "resident")),
    ),
    allocator(
        "redis_exporter",
        _JEMALLOC,
        *named("redis_allocator_{}_bytes", "allocated", "resident"),
        program="redis|valkey|keydb",
        relayed=True,
    ),
    # Envoy's heap size counts what was given back. MongoDB's depends on its tcmalloc.
    allocator(
        "Envoy",
        _TCMALLOC,
        *named("envoy_server_memory_{}", "allocated", "physical_size"),
        program="envoy|istio-proxy|kuma-sidecar|consul-dataplane",
    ),
    allocator(
        "mongodb_exporter",
        _TCMALLOC,
        _MONGO_USED,
        _MONGO_USED,
        *named("mongodb_ss_tcmalloc_tcmalloc_{}_free_bytes", "total", "pageheap"),
        program="mongo",
        relayed=True,
    ),
)
