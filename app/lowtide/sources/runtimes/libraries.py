"""Each client library's metrics, reduced to ours. Another library is one more row.

Where a process exports several, the first that has a figure gives it.
"""

from collections.abc import Callable

import numpy as np

from lowtide.sources.runtimes.formulas import (
    HEAP_POOLS,
    UNLIMITED,
    go_limit,
    go_live,
    jvm_pools,
    minus,
    plus_any,
    ruby_slots,
)
from lowtide.sources.runtimes.terms import Library, Term, figure
from lowtide.types import Metric, Runtime

USED, OLD, LIVE = Metric.HEAP_USED, Metric.HEAP_OLD, Metric.HEAP_LIVE
COMMITTED, MAX, NON_HEAP = Metric.HEAP_COMMITTED, Metric.HEAP_MAX, Metric.NON_HEAP
BUFFERS, THREADS = Metric.BUFFERS, Metric.THREADS


def _java_client(name: str, area: str, pool: str) -> Library:
    """Version 1.0 moved the unit to the end of each name."""
    parts = ("used", "committed", "max")
    used, committed, largest = (Term(area.format(x)).only(area="heap", id="") for x in parts)
    pools = jvm_pools(
        "pool",
        *(Term(pool.format(part)) for part in parts),
        heap={"pool": HEAP_POOLS},
        after_collection=Term("jvm_memory_pool_collection_used_bytes"),
    )
    return Library(
        name,
        Runtime.JVM,
        figure(USED, used),
        *pools,
        figure(COMMITTED, committed),
        figure(MAX, largest),
        figure(BUFFERS, Term("jvm_buffer_pool_used_bytes").only(pool="direct")),
        figure(THREADS, Term("jvm_threads_current")),
    )


def _mbeans(spell: Callable[[str], str]) -> Library:
    """What the JMX exporter reads with no rules, from its own JVM or from one beside it."""

    def bean(name: str) -> Term:
        return Term(spell(f"java_lang_{name}"))

    return Library(
        "JMX exporter",
        Runtime.JVM,
        figure(USED, bean("Memory_HeapMemoryUsage_used")),
        *jvm_pools(
            "name",
            *(bean(f"MemoryPool_Usage_{part}") for part in ("used", "committed", "max")),
            heap={"name": HEAP_POOLS},
            after_collection=bean("MemoryPool_CollectionUsage_used"),
        ),
        figure(COMMITTED, bean("Memory_HeapMemoryUsage_committed")),
        figure(MAX, bean("Memory_HeapMemoryUsage_max")),
        figure(BUFFERS, Term(spell("java_nio_BufferPool_MemoryUsed")).only(name="direct")),
        figure(THREADS, bean("Threading_ThreadCount")),
        relayed=True,
    )


def _ruby(name: str, prefix: str, *, relayed: bool = False) -> Library:
    live, free = Term(f"{prefix}heap_live_slots"), Term(f"{prefix}heap_free_slots")
    return Library(
        name,
        Runtime.RUBY,
        figure(USED, live, formula=ruby_slots),
        figure(COMMITTED, live, free, formula=ruby_slots),
        relayed=relayed,
    )


def _allocator(name: str, used: Term, *held: Term, program: str = "") -> Library:
    """A second term for what is held is the part of the first that was given back."""
    return Library(
        name,
        None,
        figure(Metric.ALLOCATOR_USED, used),
        figure(Metric.ALLOCATOR_HELD, *held, formula=minus),
        program=program,
    )


def _both(name: str, pattern: str, used: str, *held: str, program: str = "") -> Library:
    return _allocator(name, *(Term(pattern.format(x)) for x in (used, *held)), program=program)


_GO_SYS, _GO_HEAP = Term("go_memstats_sys_bytes"), Term("go_memstats_heap_sys_bytes")
_GO_LIMIT = Term("go_gc_gomemlimit_bytes", take="setting")
_OTEL_GO, _OTEL_GO_LIMIT = Term("go_memory_used_bytes"), Term("go_memory_limit_bytes")
_OTEL_V8 = Term("v8js_memory_heap_used_bytes").over("v8js_heap_space_name")
_OTEL_DOTNET = Term("dotnet_gc_last_collection_heap_size_bytes").over("gc_heap_generation")
_DOTNET_USED = Term("dotnet_total_memory_bytes")

LIBRARIES = (
    Library(
        "Micrometer",
        Runtime.JVM,
        *jvm_pools(
            "id",
            *(Term(f"jvm_memory_{part}_bytes") for part in ("used", "committed", "max")),
            heap={"area": "heap"},
        ),
        figure(LIVE, Term("jvm_gc_live_data_size_bytes")),
        figure(BUFFERS, Term("jvm_buffer_memory_used_bytes").only(id="direct")),
        figure(THREADS, Term("jvm_threads_live_threads")),
    ),
    _java_client("Java client", "jvm_memory_{}_bytes", "jvm_memory_pool_{}_bytes"),
    _java_client("Java client before 1.0", "jvm_memory_bytes_{}", "jvm_memory_pool_bytes_{}"),
    _mbeans(str),
    _mbeans(str.lower),
    Library(
        "OpenTelemetry Java",
        Runtime.JVM,
        *jvm_pools(
            "jvm_memory_pool_name",
            *(Term(f"jvm_memory_{part}_bytes") for part in ("used", "committed", "limit")),
            heap={"jvm_memory_type": "heap"},
            after_collection=Term("jvm_memory_used_after_last_gc_bytes"),
        ),
        *(
            figure(
                BUFFERS, Term(f"jvm_buffer_memory_{x}_bytes").only(jvm_buffer_pool_name="direct")
            )
            for x in ("used", "usage")
        ),
        figure(THREADS, Term("jvm_thread_count").over("jvm_thread_daemon", "jvm_thread_state")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry Java before 2.0",
        Runtime.JVM,
        *jvm_pools(
            "pool",
            *(
                Term(f"process_runtime_jvm_memory_{x}_bytes")
                for x in ("usage", "committed", "limit")
            ),
            heap={"type": "heap"},
            after_collection=Term("process_runtime_jvm_memory_usage_after_last_gc_bytes"),
        ),
        figure(BUFFERS, Term("process_runtime_jvm_buffer_usage_bytes").only(pool="direct")),
        figure(THREADS, Term("process_runtime_jvm_threads_count").over("daemon")),
        relayed=True,
    ),
    Library(
        "client_golang",
        Runtime.GO,
        figure(THREADS, Term("go_goroutines")),
        figure(USED, Term("go_memstats_heap_alloc_bytes")),
        figure(LIVE, Term("go_gc_heap_live_bytes")),
        figure(
            LIVE,
            Term("go_memstats_next_gc_bytes"),
            Term("go_gc_gogc_percent", take="setting"),
            _GO_LIMIT,
            _GO_SYS,
            _GO_HEAP,
            formula=lambda goal, gogc, limit, total, heap: go_live(goal, gogc, limit, total - heap),
        ),
        figure(COMMITTED, _GO_HEAP, Term("go_memstats_heap_released_bytes"), formula=minus),
        figure(MAX, _GO_LIMIT, formula=go_limit),
        figure(NON_HEAP, _GO_SYS, _GO_HEAP, formula=minus),
        signs=[Term("go_memstats_heap_alloc_bytes").lowest],
    ),
    Library(
        "OpenTelemetry Go",
        Runtime.GO,
        figure(COMMITTED, _OTEL_GO.only(go_memory_type="other")),
        figure(NON_HEAP, _OTEL_GO.only(go_memory_type="stack")),
        figure(
            LIVE,
            Term("go_memory_gc_goal_bytes"),
            Term("go_config_gogc_percent"),
            _OTEL_GO_LIMIT,  # Left out when there is none.
            _OTEL_GO.only(go_memory_type="stack"),
            formula=lambda goal, gogc, limit, stacks: go_live(
                goal, gogc, np.nan_to_num(limit, nan=UNLIMITED), stacks
            ),
        ),
        figure(MAX, _OTEL_GO_LIMIT, formula=go_limit),
        figure(THREADS, Term("go_goroutine_count")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry Go, old names",
        Runtime.GO,
        figure(USED, Term("process_runtime_go_mem_heap_alloc_bytes")),
        figure(
            COMMITTED,
            *(Term(f"process_runtime_go_mem_heap_{part}_bytes") for part in ("sys", "released")),
            formula=minus,
        ),
        figure(THREADS, Term("process_runtime_go_goroutines")),
        relayed=True,
    ),
    Library(
        "prom-client",
        Runtime.NODE,
        figure(USED, Term("nodejs_heap_size_used_bytes")),
        figure(
            OLD,
            Term("nodejs_heap_space_size_used_bytes").only(space="old|large_object").over("space"),
        ),
        figure(COMMITTED, Term("nodejs_heap_size_total_bytes")),
        figure(BUFFERS, Term("nodejs_external_memory_bytes")),
    ),
    Library(
        "OpenTelemetry Node.js",
        Runtime.NODE,
        figure(USED, _OTEL_V8),
        figure(OLD, _OTEL_V8.only(v8js_heap_space_name="(old|large_object)_space")),
        figure(
            COMMITTED,
            Term("v8js_memory_heap_space_physical_size_bytes").over("v8js_heap_space_name"),
        ),
        relayed=True,
    ),
    Library(
        "prometheus-net",
        Runtime.DOTNET,
        figure(USED, _DOTNET_USED),
        figure(
            OLD,
            *(Term(f"system_runtime_{part}_size") for part in ("gen_2", "loh", "poh")),
            formula=plus_any,
        ),
        figure(COMMITTED, Term("system_runtime_gc_committed"), formula=lambda size: size * 1e6),
        # Libraries of other runtimes use this name too.
        figure(
            THREADS,
            Term("process_num_threads"),
            _DOTNET_USED.lowest,
            formula=lambda n, x: n + 0 * x,
        ),
    ),
    Library(
        "OpenTelemetry .NET",
        Runtime.DOTNET,
        figure(USED, _OTEL_DOTNET),
        figure(OLD, _OTEL_DOTNET.only(gc_heap_generation="gen2|loh|poh")),
        figure(COMMITTED, Term("dotnet_gc_last_collection_memory_committed_size_bytes")),
        relayed=True,
    ),
    Library(
        "OpenTelemetry .NET, old names",
        Runtime.DOTNET,
        figure(USED, Term("process_runtime_dotnet_gc_objects_size_bytes")),
        figure(
            OLD,
            Term("process_runtime_dotnet_gc_heap_size_bytes")
            .only(generation="gen2|loh|poh")
            .over("generation"),
        ),
        figure(COMMITTED, Term("process_runtime_dotnet_gc_committed_memory_size_bytes")),
        relayed=True,
    ),
    _ruby("prometheus_exporter", "ruby_", relayed=True),
    _ruby("yabeda-gc", "gc_"),
    _ruby("GitLab", "ruby_gc_stat_"),
    Library("Python client", Runtime.PYTHON, signs=[Term("python_info")]),
    _both("Lowtide's snippets", "malloc_{}_bytes", "in_use", "held"),
    _both("jemalloc", "jemalloc_{}_bytes", "allocated", "resident"),
)
