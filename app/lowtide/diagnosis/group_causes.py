"""Causes that take several processes, or several moments, to see."""

from collections.abc import Iterator
from itertools import combinations
from statistics import median

from lowtide.diagnosis.causes import Bar, share
from lowtide.diagnosis.model import Cause, CauseKind, Process
from lowtide.diagnosis.processes import (
    inherited_bytes,
    is_fork,
    may_be_same_process,
    ratio,
    same_layout,
    size_of,
)
from lowtide.units import MIB, format_bytes, plural

GROWTH_BAR = Bar(16 * MIB, 0.2)  # Of the earlier size. A busy process varies by less.
PRIVATE_BAR = Bar(16 * MIB, 0.7)  # Preloaded workers keep well over a third of their data shared.
LONE_WORKER_BAR = Bar(32 * MIB, 0.85)  # Stricter, since there are no siblings to compare.
PRELOADED_BYTES = 32 * MIB  # A worker that shares this much was forked with the application loaded.
ALIKE_RATIO = 0.8  # Workers of one server are about the same size.
MIN_NODE_RECORDS = 9  # Three in each third of the log, so that each includes a collection.
INTERPRETERS = ("python", "ruby", "php")  # They load the application into private memory.


def live_growth(processes: list[Process]) -> Iterator[Cause]:
    for process in processes:
        yield from _growing_node_heap(process)
    measured = [process for process in processes if process.statistics]
    for earlier, later in combinations(measured, 2):
        if cause := _growth_between(earlier, later):
            yield cause
            return


def _growth_between(earlier: Process, later: Process) -> Cause | None:
    before, after = earlier.statistics, later.statistics
    if not (before and after and may_be_same_process(earlier, later)):
        return None
    growth = after.in_use_bytes - before.in_use_bytes
    held_growth = after.held_bytes - before.held_bytes
    if not GROWTH_BAR.cleared(growth, before.in_use_bytes) or not 0 < held_growth < 2 * growth:
        return None
    sizes = f"{format_bytes(before.in_use_bytes)} to {format_bytes(after.in_use_bytes)}"
    return Cause(
        CauseKind.LIVE_GROWTH,
        "likely" if same_layout(earlier, later) else "possible",
        "Live data grew between the snapshots: a leak or a cache, which no allocator cures.",
        [f"Memory in use went from {sizes}, taking the files as earlier and later."],
        [earlier.name, later.name],
        growth,
    )


def _growing_node_heap(process: Process) -> Iterator[Cause]:
    used = [r.heap_used_bytes + (r.external_bytes or 0) for r in process.node_records]
    if len(used) < MIN_NODE_RECORDS:
        return
    third = len(used) // 3
    early, middle, late = min(used[:third]), min(used[third:-third]), min(used[-third:])
    # Warm-up rises early and then stops.
    if GROWTH_BAR.cleared(late - early, early) and 2 * (late - middle) >= middle - early > 0:
        floors = ", ".join(map(format_bytes, (early, middle, late)))
        yield Cause(
            CauseKind.LIVE_GROWTH,
            "possible",
            "The floor of Node's heap keeps rising: a leak or a cache, which no allocator cures.",
            [f"The least heapUsed plus external in each third of the log: {floors}."],
            [process.name],
            late - early,
        )


def unshared_workers(processes: list[Process]) -> Iterator[Cause]:
    for family in _families(processes):
        found = _private_workers(family) or _workers_grown_since_the_fork(family)
        if not found:
            continue
        workers, evidence = found
        sizes = [worker.private_dirty_bytes or worker.anonymous_bytes or 0 for worker in workers]
        if len(family) > 1 and all(process.pss_bytes for process in family):
            rss = format_bytes(sum(process.rss_bytes or 0 for process in family))
            pss = format_bytes(sum(process.pss_bytes or 0 for process in family))
            evidence.append(f"Together they have an RSS of {rss} and a PSS of {pss}.")
        yield Cause(
            CauseKind.UNSHARED_WORKERS,
            "likely" if len(workers) > 1 and workers[0].pss_bytes else "possible",
            "Each worker holds its own copy of the application.",
            evidence,
            [worker.name for worker in workers],
            sum(sizes) - max(sizes) or None,
        )


def _families(processes: list[Process]) -> list[list[Process]]:
    families: list[list[Process]] = []
    for process in processes:
        family = next((f for f in families if _related(f[0], process)), None)
        if family is None:
            families.append([process])
        elif not process.pid or all(process.pid != member.pid for member in family):
            family.append(process)
    return families


def _related(one: Process, other: Process) -> bool:
    alike = one.runtime == other.runtime and ratio(size_of(one), size_of(other)) >= ALIKE_RATIO
    if alike and one.runtime in INTERPRETERS and one.files == other.files:
        return True  # Spawned workers, such as uvicorn's, in one capture.
    if one.shared_dirty_bytes is not None and not is_fork(one) and not (one.pid and other.pid):
        return False  # No shared pages, so this is the same process at another time.
    return same_layout(one, other)


def _private_workers(family: list[Process]) -> tuple[list[Process], list[str]] | None:
    lone = len(family) == 1
    if lone and not (family[0].runtime in INTERPRETERS and is_fork(family[0])):
        return None
    bar = LONE_WORKER_BAR if lone else PRIVATE_BAR
    workers = [
        process
        for process in family
        if bar.cleared(process.private_dirty_bytes or 0, _written(process))
        and inherited_bytes(process) < PRELOADED_BYTES
    ]
    if 2 * len(workers) < len(family) or (len(workers) == 1 and not is_fork(workers[0])):
        return None
    private = int(median(worker.private_dirty_bytes or 0 for worker in workers))
    written = int(median(map(_written, workers)))
    count = plural(len(workers), "worker")
    return workers, [f"In {count}, typically {share(private, written)} of the data is private."]


def _workers_grown_since_the_fork(family: list[Process]) -> tuple[list[Process], list[str]] | None:
    """pmap cannot show sharing, but workers cannot share what their master never had."""
    if len(family) < 3 or any(p.private_dirty_bytes or not p.anonymous_bytes for p in family):
        return None
    master, *workers = sorted(family, key=lambda process: process.anonymous_bytes or 0)
    inherited, least = master.anonymous_bytes or 0, workers[0].anonymous_bytes or 0
    if least < max(2 * inherited, inherited + PRIVATE_BAR.min_bytes):
        return None
    return workers, [
        f"{plural(len(workers), 'worker')} have each written {format_bytes(least)} or more; "
        f"the process that they seem forked from has written {format_bytes(inherited)}."
    ]


def _written(process: Process) -> int:
    return (process.private_dirty_bytes or 0) + max(0, inherited_bytes(process))
