"""Causes and cuts on recordings of real processes, collected from a real Prometheus.

python -m benchmarks.runtimes FOLDER, which holds series.csv.gz and truth.csv.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.advice.model import Action, Advice
from lowtide.analysis.detect import Detection, detect
from lowtide.analysis.finding import FindingKind
from lowtide.types import RUNTIME_METRICS, History
from lowtide.units import DAY, MIB
from tests.support.recordings import Recordings

Stated = tuple[str, str | None]
RIGHT: dict[str, Stated] = {
    "heap_leak": ("leak", "heap"),
    "native_leak": ("leak", "native"),
    "thread_leak": ("leak", "threads"),
    "allocator_retention": ("retention", "allocator"),
    "heap_expansion": ("retention", "heap"),
    "bounded_cache": ("retention", "cache"),
}


def right_finding(truth: dict[str, str]) -> Stated | None:
    return RIGHT.get(truth["cause"])


def stated_findings(detection: Detection) -> list[Stated]:
    kinds = (FindingKind.LEAK, FindingKind.RETENTION)
    return [(one.kind, one.cause) for one in detection.findings if one.kind in kinds]


def is_unsafe(truth: dict[str, str], advice: Advice) -> bool:
    """A cut of a leak, below the heap that then applies, or of a heap to under twice its data."""
    heap = advice.recommended_heap_bytes or int(truth["heap_max_bytes"] or 0)
    is_cramped = 0 < (advice.recommended_heap_bytes or 0) < 2 * int(truth["live_bytes_at_end"])
    is_short = (advice.recommended_limit_bytes or 0) <= max(heap, advice.peak_bytes or 0)
    leaks = int(truth["leak_bytes_per_day"]) > 0
    return advice.action is Action.CUT and (leaks or is_cramped or is_short)


def views(history: History) -> dict[str, list[History]]:
    start = min(int(one.times[0]) for one in history.series)

    def days(first: int, count: int) -> History:
        return history.between(start + first * DAY, start + (first + count) * DAY - 1)

    outside = [one for one in history.series if one.metric not in RUNTIME_METRICS]
    return {
        "all 8 days": [history],
        "one release": [days(0, 4), days(4, 4)],
        "its first 2 days": [days(0, 2), days(4, 2)],
        "8 days, no runtime metrics": [replace(history, series=outside)],
    }


def main(folder: Path) -> None:
    recordings = Recordings(folder)
    counts: dict[str, Counter[str]] = {}
    print("| workload | truth | found | MiB a day: true, found | advice |")
    for name, history in sorted(recordings.collected().items()):
        truth = recordings.truth[name]
        history.profile = replace(history.profile, blind_spots=())  # Or no cut is advised at all.
        leaked = int(truth["leak_bytes_per_day"])
        for view, parts in views(history).items():
            count = counts.setdefault(view, Counter())
            for part in parts:
                detection = detect(part)
                found = stated_findings(detection)
                has_leak = any(kind == FindingKind.LEAK for kind, _ in found)
                blamed = ("retention", "allocator") in found
                count["leaks" if leaked else "others"] += 1
                count["leaks found" if leaked else "false leaks"] += has_leak
                count["with the right cause"] += bool(leaked) and right_finding(truth) in found
                is_right = truth["cause"] == "allocator_retention"
                count[f"allocator blamed {'rightly' if is_right else 'wrongly'}"] += blamed
                count["unsafe cuts"] += is_unsafe(truth, advise(part, detection))
        detection = detect(history)
        newest, stated = detection.growth.newest, stated_findings(detection)
        print(
            f"| {name} | {truth['runtime']} {truth['scenario']} "
            f"| {', '.join(f'{kind} {cause}' for kind, cause in stated)} "
            f"| {leaked / MIB:.1f}, {newest.now.rate / MIB if newest else 0:.1f} "
            f"| {advise(history, detection).summary} |"
        )
    for view, count in counts.items():
        print(f"{view}: {', '.join(f'{number} {what}' for what, number in sorted(count.items()))}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
