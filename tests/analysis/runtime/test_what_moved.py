import pytest

from lowtide.analysis.verdicts.change import compare_change
from lowtide.analysis.verdicts.variants import Variant, compare_variants
from lowtide.types import RUNTIME_METRICS
from tests.analysis.drawing import day
from tests.analysis.runtime.processes import go, jvm, python, run, without


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (
            python(gap=180),
            python(gap=12),
            "RSS −41%, live data unchanged: the allocator gave it back.",
        ),
        (python(400), python(200), "RSS −46%, live data −50%: the program itself holds less."),
        (
            jvm(xmx=2048, pretouch=True, garbage=2000),
            jvm(pretouch=True),
            "RSS −46%, live data unchanged: the heap is smaller.",
        ),
        (go(), go(native=120), "live data unchanged: the difference is outside the heap."),
        (
            jvm(200, pretouch=True),
            jvm(300, pretouch=True),
            "RSS 0%, live data +50%: the heap had room for it.",
        ),
    ],
)
def test_a_verdict_says_what_moved(before, after, words):
    history = run(before, after)
    assert words in compare_change(history, day(5)).sentence
    (variant,) = compare_variants([Variant(key, history, key) for key in ("v0", "v1")])
    assert words in variant.sentence


def test_it_says_nothing_without_metrics_or_without_a_change():
    changed = run(python(gap=180), python(gap=12))
    assert compare_change(without(changed, *RUNTIME_METRICS), day(5)).what_moved is None
    assert compare_change(run(python()), day(5)).what_moved is None
