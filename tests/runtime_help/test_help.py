from pathlib import Path

import pytest

from lowtide.runtime_help import help_for
from lowtide.types import Metric, Runtime

OUTSIDE = [Metric.RSS, Metric.WORKING_SET, Metric.THREADS]
ALLOCATOR = [Metric.ALLOCATOR_USED, Metric.ALLOCATOR_HELD]


@pytest.mark.parametrize(
    ("runtime", "metrics", "missing"),
    [
        (Runtime.JVM, [Metric.HEAP_MAX, *ALLOCATOR], "jvm_memory_used_bytes"),
        (Runtime.GO, [], "go_goroutines"),
        (Runtime.NODE, [], "nodejs_heap_size_used_bytes"),
        (Runtime.DOTNET, [], "dotnet_total_memory_bytes"),
        (Runtime.PYTHON, [Metric.ALLOCATOR_USED], "malloc_held_bytes"),
        (Runtime.RUBY, [Metric.HEAP_USED], "malloc_in_use_bytes"),
        (None, [], "malloc_in_use_bytes"),
    ],
)
def test_it_names_the_metric_that_is_missing(runtime, metrics, missing):
    assert missing in help_for(runtime, [*OUTSIDE, *metrics]).text


@pytest.mark.parametrize(
    ("runtime", "metrics"),
    [
        (Runtime.JVM, [Metric.HEAP_USED]),
        (Runtime.GO, [Metric.HEAP_LIVE]),
        (Runtime.RUBY, ALLOCATOR),
        (None, ALLOCATOR),
        (None, [Metric.HEAP_OLD]),
    ],
)
def test_a_workload_with_enough_metrics_gets_no_help(runtime, metrics):
    assert help_for(runtime, [*OUTSIDE, *metrics]) is None


@pytest.mark.parametrize("runtime", Runtime)
def test_the_docs_show_or_link_each_snippet_as_the_page_shows_it(runtime):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "runtimes.md").read_text()
    linked = [
        file.read_text()
        for file in docs.glob("../app/lowtide/snippets/*")
        if f"({file.relative_to(docs)})" in page
    ]
    snippet = help_for(runtime, []).snippet
    assert f"\n{snippet}```" in page or snippet in linked
