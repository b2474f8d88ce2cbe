"""Which metric would tell a leak from unused memory, and how to turn it on."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files

from lowtide.types import Metric, Runtime

_HEAP = {Metric.HEAP_USED, Metric.HEAP_OLD, Metric.HEAP_LIVE}
_ALLOCATOR = {Metric.ALLOCATOR_USED, Metric.ALLOCATOR_HELD}
_SCRAPED = "Once Prometheus scrapes it, Lowtide collects it with no further set-up."


@dataclass(frozen=True, slots=True)
class Help:
    """All three are plain text."""

    title: str
    text: str
    snippet: str = ""  # Code to copy; empty where the runtime is unknown.


def _snippet(name: str) -> str:
    return files("lowtide").joinpath("snippets", f"{name}.txt").read_text("utf-8")


_UNKNOWN = Help(
    "Export the heap in use, or malloc's statistics",
    "From outside a process, a leak looks like memory that nobody uses. The usual Prometheus "
    "client of a JVM, Go, Node.js or .NET service exports the heap in use, which tells them apart. "
    "For Python, Ruby, C and Rust, export what malloc has handed out and what it holds, as the "
    "gauges malloc_in_use_bytes and malloc_held_bytes.",
)
_HELP = {
    Runtime.JVM: Help(
        "Export the JVM's heap",
        "A heap can fill while RSS stays flat. jvm_memory_used_bytes and jvm_memory_max_bytes "
        "would show how much of it is live, and how large it may grow. Micrometer exports them, "
        f"and so does the JMX exporter's agent, with no change to the code. {_SCRAPED}",
        _snippet("jvm"),
    ),
    Runtime.GO: Help(
        "Export Go's heap",
        "Go's RSS is about twice its live heap. go_memstats_heap_alloc_bytes and go_goroutines "
        "would tell a leak of objects from one of goroutines, or one in C code. client_golang's "
        f"default handler exports them. {_SCRAPED}",
        _snippet("go"),
    ),
    Runtime.NODE: Help(
        "Export V8's heap",
        "nodejs_heap_size_used_bytes and nodejs_external_memory_bytes would tell a leak of objects "
        "or buffers from memory that is only held. They are among prom-client's default metrics. "
        f"{_SCRAPED}",
        _snippet("node"),
    ),
    Runtime.DOTNET: Help(
        "Export .NET's heap",
        "The collector keeps memory that it may need again. dotnet_total_memory_bytes would show "
        f"how much of it objects use. prometheus-net exports it by default. {_SCRAPED}",
        _snippet("dotnet"),
    ),
    **{
        runtime: Help(
            "Export what malloc has handed out, and what it holds",
            f"{runtime.label} exports neither. If malloc_in_use_bytes climbs, it is a leak. If "
            "only malloc_held_bytes does, the gap is what another allocator could give back. This "
            f"file exports both, under glibc and under jemalloc. {_SCRAPED}",
            _snippet(name),
        )
        for runtime, name in (
            (Runtime.PYTHON, "malloc_metrics.py"),
            (Runtime.RUBY, "malloc_metrics.rb"),
        )
    },
}


def help_for(runtime: Runtime | None, metrics: Collection[Metric]) -> Help | None:
    """What a workload that has these metrics should export too. None if it has enough."""
    has_heap, has_allocator = not _HEAP.isdisjoint(metrics), _ALLOCATOR.issubset(metrics)
    if runtime is None:
        return None if has_heap or has_allocator else _UNKNOWN
    # Python and Ruby keep most of their data in malloc, and the others in a heap of their own.
    has_enough = has_allocator if runtime in (Runtime.PYTHON, Runtime.RUBY) else has_heap
    return None if has_enough else _HELP[runtime]
