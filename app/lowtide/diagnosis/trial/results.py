"""From runs to each variant's figures, and to a winner or none."""

from dataclasses import dataclass
from statistics import median

from lowtide.diagnosis.trial.run import TrialRun
from lowtide.diagnosis.trial.variants import Skipped, Variant
from lowtide.units import MIB, format_bytes, format_percent

MIN_SAVING = 0.1  # Allocators' size classes alone move memory by nearly this much.
MIN_SAVING_BYTES = 8 * MIB  # Less is the difference between the libraries' own overheads.
MIN_RISE = 0.06  # Of the final floor, in each of two quarters running: growth that goes on.
MIN_RISE_BYTES = MIB
KEPT_AFTER_LOAD = 0.9  # Growth that is given back once the load ends is not a leak.
COSTLY_CPU = 0.1  # The summary mentions a winner's extra CPU from this share up.
MIN_SAMPLES = 8  # With fewer, "settled" is wherever a sample happened to fall.
EXIT_SECONDS = 0.2  # A program frees memory as it exits, which is not settling.
MIN_RUN_SECONDS = 0.5  # A shorter run is mostly starting and exiting.
TIMELINE_POINTS = 120


@dataclass(frozen=True, slots=True)
class VariantResult:
    """Figures are medians of the runs, and each `_range` is their least and greatest."""

    name: str
    status: str  # "ok", "failed", "not_loaded", or "unverified" if no allocator could be seen.
    problem: str | None
    environment: dict[str, str]
    allocator: str | None  # The one seen in the process.
    runs: int
    peak_bytes: int | None = None
    settled_bytes: int | None = None
    cpu_seconds: float | None = None
    wall_seconds: float | None = None
    peak_range_bytes: tuple[int, int] | None = None
    settled_range_bytes: tuple[int, int] | None = None
    cpu_range_seconds: tuple[float, float] | None = None
    wall_range_seconds: tuple[float, float] | None = None
    still_growing: bool = False
    stopped: bool = False  # The duration ran out.
    timeline: tuple[tuple[float, int], ...] = ()  # Seconds and bytes, of the middle run.


@dataclass(frozen=True, slots=True)
class TrialResult:
    outcome: str  # "winner", "no_difference", "still_growing" or "inconclusive".
    winner: str | None
    summary: str
    variants: list[VariantResult]  # The baseline first.
    skipped: list[Skipped]
    measure: str = "pss"


def summarise(variant: Variant, runs: list[TrialRun]) -> VariantResult:
    seen = [run.allocator for run in runs if run.allocator]
    allocator = variant.needs if variant.needs in seen else next(iter(seen), None)
    if error := next((run.error for run in runs if run.error), None):
        return VariantResult(variant.name, "failed", error, variant.environment, allocator, 0)
    status, problem = "ok", None
    if variant.needs and allocator is None:
        status = "unverified"
        problem = "No allocator was seen: the program is statically linked, or ended too soon."
    elif variant.needs and allocator != variant.needs:
        status = "not_loaded"
        problem = f"The program ran on {allocator}. Does a launcher clear the environment?"
    runs = sorted(runs, key=settled_bytes)
    peaks, settled = [run.peak_bytes for run in runs], [settled_bytes(run) for run in runs]
    cpu = [round(run.cpu_seconds, 3) for run in runs]
    wall = [round(run.busy_seconds[1] - run.busy_seconds[0], 3) for run in runs]
    return VariantResult(
        name=variant.name,
        status=status,
        problem=problem,
        environment=variant.environment,
        allocator=allocator,
        runs=len(runs),
        peak_bytes=int(median(peaks)) or None,
        settled_bytes=int(median(settled)) or None,
        cpu_seconds=median(cpu),
        wall_seconds=median(wall),
        peak_range_bytes=(min(peaks), max(peaks)) if any(peaks) else None,
        settled_range_bytes=(min(settled), max(settled)) if any(settled) else None,
        cpu_range_seconds=(min(cpu), max(cpu)),
        wall_range_seconds=(min(wall), max(wall)),
        still_growing=2 * sum(map(still_growing, runs)) >= len(runs),
        stopped=any(run.stopped for run in runs),
        timeline=_timeline(runs[len(runs) // 2]),
    )


def settled_bytes(run: TrialRun) -> int:
    """The median of the last fifth of the run or, after a load, of the rest's second half."""
    if not run.samples:
        return run.peak_bytes
    last = run.samples[-1][0]
    if _rested(run):
        start = (run.busy_seconds[1] + last) / 2
    else:
        end = max(last - EXIT_SECONDS, 0.75 * last)
        last = max((at for at, _ in run.samples if at <= end), default=last)
        start = 0.8 * last
    return int(median(size for at, size in run.samples if start <= at <= last))


def _rested(run: TrialRun) -> bool:
    """Whether there was a load, and samples after it."""
    load_start, load_end = run.busy_seconds
    return 0 < load_start <= load_end < run.samples[-1][0]


def still_growing(run: TrialRun) -> bool:
    """Whether the floor rose through the last three quarters of the work, and stayed up."""
    start, end = run.busy_seconds
    quarters = [
        [size for at, size in run.samples if index <= 4 * (at - start) / (end - start) < index + 1]
        for index in (1, 2, 3)
        if end > start
    ]
    if not quarters or not all(quarters):
        return False
    # The lower quartile, since the very last samples may catch the program exiting.
    second, third, fourth = (sorted(sizes)[len(sizes) // 4] for sizes in quarters)
    rise = max(MIN_RISE * fourth, MIN_RISE_BYTES)
    kept = not _rested(run) or settled_bytes(run) >= KEPT_AFTER_LOAD * fourth
    return kept and third - second >= rise and fourth - third >= rise


def judge(variants: list[VariantResult], skipped: list[Skipped]) -> TrialResult:
    outcome, winner, summary = _outcome(variants[0], [v for v in variants[1:] if v.status == "ok"])
    return TrialResult(outcome, winner, summary, variants, skipped)


def _outcome(baseline: VariantResult, rivals: list[VariantResult]) -> tuple[str, str | None, str]:
    if baseline.status != "ok":
        return "inconclusive", None, f"No comparison: {baseline.name} did not run as meant."
    if len(baseline.timeline) < MIN_SAMPLES or baseline.timeline[-1][0] < MIN_RUN_SECONDS:
        return "inconclusive", None, "No comparison: the program ends too soon to settle."
    if not rivals:
        return "inconclusive", None, f"No comparison: only {baseline.name} ran as meant."
    better = [rival for rival in rivals if _beats(rival, baseline)]
    # Growing more slowly is no cure.
    cures = [rival for rival in better if not rival.still_growing]
    if not cures and (baseline.still_growing or better):
        summary = (
            "No winner: memory was still growing when the work ended. That is a leak, which no "
            "allocator cures, or a warm-up that needs a longer run."
        )
        lower = f" Lower, but also growing: {', '.join(r.name for r in better)}." if better else ""
        return "still_growing", None, summary + lower
    if not cures:
        summary = f"No difference: no variant settles clearly below {baseline.name}."
        return "no_difference", None, summary
    best = min(cures, key=lambda rival: rival.settled_bytes or 0)
    if best.runs < 2:
        return "inconclusive", None, f"{best.name} settled lowest, but one run shows no spread."
    alike = [rival.name for rival in cures if rival is not best and not _beats(best, rival)]
    summary = _winner_summary(best, baseline) + (
        f" About as good: {', '.join(alike)}." if alike else ""
    )
    return "winner", best.name, summary


def _beats(one: VariantResult, other: VariantResult) -> bool:
    """Every run of one is below every run of the other, by enough to matter."""
    if not (one.settled_range_bytes and other.settled_range_bytes):
        return False
    theirs = other.settled_bytes or 0
    saving = theirs - (one.settled_bytes or 0)
    apart = one.settled_range_bytes[1] < other.settled_range_bytes[0]
    return apart and saving >= max(MIN_SAVING * theirs, MIN_SAVING_BYTES)


def _winner_summary(best: VariantResult, baseline: VariantResult) -> str:
    ours, theirs = best.settled_bytes or 0, baseline.settled_bytes or 1
    summary = (
        f"{best.name} wins: it settles at {format_bytes(ours)}, against {format_bytes(theirs)} "
        f"under {baseline.name} ({format_percent(100 * (ours / theirs - 1))})."
    )
    if best.cpu_seconds and baseline.cpu_seconds:
        extra = best.cpu_seconds / baseline.cpu_seconds - 1
        if extra >= COSTLY_CPU:
            summary += f" It took {extra:.0%} more CPU."
    return summary


def _timeline(run: TrialRun) -> tuple[tuple[float, int], ...]:
    """The highest sample in each slice of the run."""
    slices: dict[int, tuple[float, int]] = {}
    for at, size in run.samples:
        index = int(at / run.samples[-1][0] * (TIMELINE_POINTS - 1))
        if size > slices.get(index, (0, 0))[1]:
            slices[index] = round(at, 3), size
    return tuple(slices.values())
