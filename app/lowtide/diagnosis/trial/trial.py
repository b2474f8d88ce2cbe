"""A whole trial: every variant, several times, interleaved."""

from collections.abc import Callable

from lowtide.diagnosis.trial.results import TrialResult, judge, settled_bytes, summarise
from lowtide.diagnosis.trial.run import TrialPlan, TrialRun, run_once
from lowtide.diagnosis.trial.variants import Skipped, Variant
from lowtide.units import format_bytes


def run_trial(
    plan: TrialPlan,
    variants: list[Variant],
    skipped: list[Skipped],
    progress: Callable[[str], None],
) -> TrialResult:
    runs: dict[str, list[TrialRun]] = {variant.name: [] for variant in variants}
    for repeat in range(plan.repeats):
        # Each round starts one further on, so that no variant always meets cold caches.
        first = repeat % len(variants)
        for index, variant in enumerate(variants[first:] + variants[:first]):
            if any(run.error for run in runs[variant.name]):
                continue
            step = f"[{repeat * len(variants) + index + 1}/{plan.repeats * len(variants)}]"
            progress(f"{step} {variant.name} ... ")
            run = run_once(plan, variant)
            runs[variant.name].append(run)
            progress(f"{_in_brief(run)}\n")
    return judge([summarise(variant, runs[variant.name]) for variant in variants], skipped)


def _in_brief(run: TrialRun) -> str:
    if run.error:
        return "failed"
    if not run.peak_bytes:
        return "too brief to measure"
    return f"peak {format_bytes(run.peak_bytes)}, settled {format_bytes(settled_bytes(run))}"
