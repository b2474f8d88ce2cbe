"""Builders for entries of LIBRARIES that differ only in their metric names."""

from collections.abc import Callable

from lowtide.sources.runtimes.formulas import HEAP_POOLS, jvm_pools, plus, ruby_slots
from lowtide.sources.runtimes.terms import Library, Term, figure
from lowtide.types import Metric, Runtime

USED, COMMITTED, MAX = Metric.HEAP_USED, Metric.HEAP_COMMITTED, Metric.HEAP_MAX
BUFFERS, THREADS = Metric.BUFFERS, Metric.THREADS


def java_client(name: str, area: str, pool: str) -> Library:
    """Version 1.0 moved the unit to the end of each name."""
    parts = ("used", "committed", "max")
    used, committed, largest = (term.only(area="heap", id="") for term in named(area, *parts))
    pools = jvm_pools(
        "pool",
        *named(pool, *parts),
        Term("jvm_memory_pool_collection_used_bytes"),
        heap={"pool": HEAP_POOLS},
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


def mbeans(metric_name: Callable[[str], str]) -> Library:
    """What the JMX exporter reads with no rules, from its own JVM or from one beside it."""

    def bean(name: str) -> Term:
        return Term(metric_name(f"java_lang_{name}"))

    return Library(
        "JMX exporter",
        Runtime.JVM,
        figure(USED, bean("Memory_HeapMemoryUsage_used")),
        *jvm_pools(
            "name",
            *(bean(f"MemoryPool_Usage_{part}") for part in ("used", "committed", "max")),
            bean("MemoryPool_CollectionUsage_used"),
            heap={"name": HEAP_POOLS},
        ),
        figure(COMMITTED, bean("Memory_HeapMemoryUsage_committed")),
        figure(MAX, bean("Memory_HeapMemoryUsage_max")),
        figure(BUFFERS, Term(metric_name("java_nio_BufferPool_MemoryUsed")).only(name="direct")),
        figure(THREADS, bean("Threading_ThreadCount")),
        relayed=True,
    )


def ruby(name: str, prefix: str, *, relayed: bool = False) -> Library:
    live, free = Term(f"{prefix}heap_live_slots"), Term(f"{prefix}heap_free_slots")
    return Library(
        name,
        Runtime.RUBY,
        figure(USED, live, formula=ruby_slots),
        figure(COMMITTED, live, free, formula=ruby_slots),
        relayed=relayed,
    )


def allocator(
    name: str, kind: str | None, used: Term, *held: Term, program: str = "", relayed: bool = False
) -> Library:
    """The terms in `held` add up. None may count memory that was given back to the kernel."""
    return Library(
        name,
        None,
        figure(Metric.ALLOCATOR_USED, used),
        figure(Metric.ALLOCATOR_HELD, *held, formula=plus),
        program=program,
        allocator=kind,
        relayed=relayed,
    )


def named(pattern: str, *parts: str) -> list[Term]:
    return [Term(pattern.format(part)) for part in parts]
