"""Causes that show in a single process or cgroup."""

from collections.abc import Iterator
from dataclasses import dataclass

from lowtide.diagnosis.libraries import OWN_HEAPS, PRELOADED_ALLOCATORS
from lowtide.diagnosis.model import AllocatorStatistics, Cause, CauseKind, HeapUsage, Process
from lowtide.diagnosis.processes import size_of
from lowtide.units import MIB, format_bytes, plural


@dataclass(frozen=True)
class Bar:
    """A part is worth naming when it is both this large and this share of the whole."""

    min_bytes: int
    min_share: float

    def cleared(self, part: int, whole: int) -> bool:
        return part >= self.min_bytes and part >= self.min_share * whole


# Healthy threaded processes have arenas too, with about 1 MiB resident in each.
ARENA_BARS = (Bar(16 * MIB, 0.3), Bar(64 * MIB, 0.1))
FREED_BAR = Bar(16 * MIB, 0.35)  # Allocators at their best keep up to a quarter spare.
STACKS_BAR = Bar(64 * MIB, 0.3)
CACHE_BAR = Bar(32 * MIB, 0.5)
MAPPED_FILES_BAR = Bar(256 * MIB, 0.5)  # Above what a runtime's libraries take.
SHARED_BAR = Bar(128 * MIB, 0.4)
KERNEL_BAR = Bar(128 * MIB, 0.3)
SWAP_BAR = Bar(64 * MIB, 0.25)
ANONYMOUS_BAR = Bar(64 * MIB, 0.5)
MOSTLY_IN_USE = 0.8  # From this share up, another allocator has little to give back.


def causes_in(process: Process) -> Iterator[Cause]:
    yield from _failed_preload(process)
    if process.statistics:
        yield from _allocator_statistics(process, process.statistics)
    else:
        yield from _arena_mappings(process)
    yield from _oom_kill(process)
    yield from _swap(process)
    yield from _plain_regions(process)


def without_a_cause(process: Process) -> str:
    """The summary for a process in which no cause passes its threshold."""
    statistics, whole = process.statistics, size_of(process)
    if process.lacks and not statistics:
        return f"The listing lacks {process.lacks}. The {format_bytes(whole)} in it shows no cause."
    if process.restarts is not None:
        return f"No OOM kill shows. {' '.join(_last_run(process))}"
    if process.runtime in OWN_HEAPS and (account := _own_account(process)):
        return f"By {OWN_HEAPS[process.runtime]}'s own account, {account}."
    if ANONYMOUS_BAR.cleared(go_heap := process.regions.get("go_heap", 0), whole):
        return f"{share(go_heap, whole)} is Go's heap. No malloc setting touches that."
    anonymous = sum(process.regions.get(region, 0) for region in ("main_heap", "other_anonymous"))
    large = not process.is_cgroup and ANONYMOUS_BAR.cleared(anonymous, whole)
    if large and process.runtime in OWN_HEAPS:
        return (
            f"{share(anonymous, whole)} is anonymous memory, which in {OWN_HEAPS[process.runtime]} "
            "is usually its own heap. No malloc setting touches that."
        )
    if statistics and is_mostly_in_use(process):
        return (
            f"The program uses {share(statistics.in_use_bytes, statistics.held_bytes)} that "
            f"{process.allocator} holds, so another allocator has little to give back."
        )
    if large and not statistics:
        return (
            f"{share(anonymous, whole)} is anonymous memory. These files cannot tell whether it "
            "is live data, or was freed and not given back."
        )
    return "These files point to no cause. That does not rule one out."


def is_mostly_in_use(process: Process) -> bool:
    statistics = process.statistics
    return bool(statistics and statistics.in_use_bytes >= MOSTLY_IN_USE * statistics.held_bytes)


def _own_account(process: Process) -> str:
    heap = process.heap or HeapUsage()
    sizes = {
        "{} is committed in all": process.committed_bytes,
        "the heap takes {}": heap.committed_bytes,
        "objects and garbage take {}": heap.used_bytes,
    }
    return "; ".join(words.format(format_bytes(size)) for words, size in sizes.items() if size)


def share(part: int, whole: int) -> str:
    return f"{format_bytes(part)} of {format_bytes(whole)} ({min(1, part / max(whole, 1)):.0%})"


def cause_in(
    process: Process, kind: CauseKind, confidence: str, size: int | None, summary: str, *facts: str
) -> Cause:
    if process.lacks and size:
        confidence = "possible"
        facts += (f"The listing lacks {process.lacks}, so the whole is larger than this.",)
    return Cause(kind, confidence, summary, list(facts), [process.name], size)


def _failed_preload(process: Process) -> Iterator[Cause]:
    requested = process.requested_preload or ""
    wanted = [name for name in PRELOADED_ALLOCATORS if name in requested]
    if wanted and process.allocator and process.allocator not in wanted:
        yield cause_in(
            process, CauseKind.PRELOAD_FAILED, "likely", None,
            f"{wanted[0]} was asked for, but the process runs on {process.allocator}.",
            f"LD_PRELOAD names {requested}, which was not loaded.",
        )  # fmt: skip


def _oom_kill(process: Process) -> Iterator[Cause]:
    if process.exit_reason == "OOMKilled":
        limit = process.limit_bytes
        under = f", with a limit of {format_bytes(limit)}" if limit else ""
        yield cause_in(
            process, CauseKind.OOM_KILLED, "likely", None,
            f"The container was OOMKilled{under}.", *_last_run(process),
        )  # fmt: skip


def _last_run(process: Process) -> Iterator[str]:
    if process.restarts is not None:
        yield f"It has had {plural(process.restarts, 'restart')}."
    if process.exit_code is not None:
        yield f"Its last run ended with exit code {process.exit_code}."
    if process.exit_code == 137 and process.exit_reason != "OOMKilled":
        yield "That is SIGKILL, which a failed probe or an unreported OOM kill can both send."


def _swap(process: Process) -> Iterator[Cause]:
    swap = process.swap_bytes or 0
    if SWAP_BAR.cleared(swap, whole := swap + size_of(process)):
        yield cause_in(
            process, CauseKind.SWAPPED, "likely", swap,
            "Much of the memory is swapped out, so RSS understates it.",
            f"{share(swap, whole)} is in swap.",
        )  # fmt: skip


def heavy_arenas(process: Process) -> list[str]:
    """The evidence that much is resident in glibc's arenas, if it is."""
    size, whole = process.regions.get("glibc_arenas", 0), size_of(process)
    heaps = process.arena_heaps or 0
    if heaps < 2 or not any(bar.cleared(size, whole) for bar in ARENA_BARS):
        return []
    return [f"{share(size, whole)} is resident in {plural(heaps, 'arena heap')}."]


def _arena_mappings(process: Process) -> Iterator[Cause]:
    if evidence := heavy_arenas(process):
        yield cause_in(
            process, CauseKind.GLIBC_ARENAS, "possible", process.regions["glibc_arenas"],
            "glibc's arenas hold much of the memory: fragmentation, or a leak in threads.",
            *evidence,
        )  # fmt: skip


def _allocator_statistics(process: Process, statistics: AllocatorStatistics) -> Iterator[Cause]:
    held, in_use = statistics.held_bytes, statistics.in_use_bytes
    # glibc goes on counting pages that it has trimmed.
    resident = min(held, process.anonymous_bytes or process.rss_bytes or held)
    freed = resident - in_use
    arenas = process.arenas or 0
    facts = [f"The program uses {share(in_use, held)} that {process.allocator} holds."]
    facts += heavy_arenas(process)
    if statistics.wrapped:
        facts.append("A 32-bit counter wrapped at 4 GiB. These are the least sizes that fit.")
    if FREED_BAR.cleared(freed, resident):
        freed_in_arenas = statistics.arena_held_bytes - statistics.arena_in_use_bytes
        if arenas >= 2 and 3 * freed_in_arenas >= held - in_use:
            kind = CauseKind.GLIBC_ARENAS
            summary = "Freed memory is stranded in glibc's arenas: fragmentation."
            facts.append(f"{format_bytes(freed_in_arenas)} is free in {plural(arenas, 'arena')}.")
        else:
            kind = CauseKind.ALLOCATOR_RETENTION
            summary = f"{process.allocator} keeps memory that the program has freed."
        confidence = "possible" if statistics.wrapped else "likely"
        yield cause_in(process, kind, confidence, freed, summary, *facts)
    elif in_use >= MOSTLY_IN_USE * held and any(
        bar.cleared(statistics.arena_in_use_bytes, size_of(process)) for bar in ARENA_BARS
    ):
        yield cause_in(
            process, CauseKind.LIVE_GROWTH, "possible", in_use,
            "The arenas are full of live data: a leak or a cache, which no allocator cures.",
            *facts,
        )  # fmt: skip


def _plain_regions(process: Process) -> Iterator[Cause]:
    whole = sum(process.regions.values())
    rules = (
        (
            "files", CACHE_BAR if process.is_cgroup else MAPPED_FILES_BAR, CauseKind.PAGE_CACHE,
            "Most of the memory is page cache, which the kernel takes back when it must.",
            "is cached files",
        ),
        (
            "shared", SHARED_BAR, CauseKind.SHARED_MEMORY,
            "Shared memory or a tmpfs holds much of the memory, and cannot be dropped like cache.",
            "is shared memory",
        ),
        (
            "reclaimable_slab", KERNEL_BAR, CauseKind.RECLAIMABLE_SLAB,
            "The kernel's cache of file names and inodes holds much of the memory. It counts "
            "toward the working set, but the kernel takes it back when it must.",
            "is reclaimable slab",
        ),
        (
            "kernel", KERNEL_BAR, CauseKind.KERNEL_MEMORY,
            "The kernel holds much of the memory, for sockets, page tables or its own objects.",
            "is the kernel's",
        ),
        (
            "stacks", STACKS_BAR, CauseKind.THREAD_STACKS,
            "Threads' stacks hold much of the memory.",
            "is stacks",
        ),
    )  # fmt: skip
    for region, bar, kind, summary, words in rules:
        size = process.regions.get(region, 0)
        if bar.cleared(size, whole):
            yield cause_in(process, kind, "likely", size, summary, f"{share(size, whole)} {words}.")
