"""What the files cannot tell, and what to capture so that they can."""

from collections.abc import Iterator

from lowtide.diagnosis.libraries import OWN_HEAPS
from lowtide.diagnosis.model import Cause, CauseKind, Process, Unknown
from lowtide.diagnosis.processes import size_of

MINOR_SHARE = 0.25  # Of the largest process. Questions about an init or a sidecar only distract.
_SMAPS = "The whole of /proc/PID/smaps, or `lowtide diagnose PID`, as its user or as root."
_TRIAL = "A run of `lowtide trial`, which shows whether another allocator holds less."
_MALLOC_STATS = (
    "The allocator's own figures, which go to the process's stderr: "
    "`gdb -p PID -batch -ex 'call (void) malloc_stats()'`. This pauses the process, and can hang "
    "one that is stopped inside malloc, so use a replica that you can lose."
)
_HEAP_FIGURES = {
    "jvm": "`jcmd PID GC.heap_info`, after `jcmd PID GC.run`.",
    "dotnet": "`dotnet-counters monitor -p PID`, for the size of the GC heap.",
    "go": "`curl 'HOST/debug/pprof/heap?gc=1&debug=1'`, or runtime.MemStats after runtime.GC().",
}
# mimalloc's release builds do not count the bytes in use.
_STATISTICS = {
    "glibc": _MALLOC_STATS,
    "tcmalloc": _MALLOC_STATS,
    "jemalloc": "jemalloc's statistics: call malloc_stats_print(), or set "
    "MALLOC_CONF=stats_print:true to have them printed at exit.",
}


def unknowns_of(processes: list[Process], causes: list[Cause]) -> list[Unknown]:
    kinds = {cause.kind for cause in causes}
    programs = [process for process in processes if not process.is_cgroup]
    least = MINOR_SHARE * max(map(size_of, programs), default=0)
    major = [process for process in programs if not 0 < size_of(process) < least]
    unknowns = [unknown for process in major for unknown in _of_process(process, kinds)]
    if not programs:
        unknowns.append(Unknown("Which process holds the memory: a cgroup is their sum.", _SMAPS))
    if CauseKind.UNSHARED_WORKERS in kinds:
        unknowns.append(
            Unknown(
                "How much of the workers' memory could be shared: some is each one's own data.",
                "The master and all its workers, before and after preloading. Compare their PSS.",
            )
        )
    elif len(programs) > 1 and any(p.layout and not p.pss_bytes for p in programs):
        unknowns.append(Unknown("How much the processes share: that takes PSS.", _SMAPS))
    if not any(c.kind is CauseKind.LIVE_GROWTH and c.confidence == "likely" for c in causes):
        unknowns.append(
            Unknown(
                "Whether live data is growing. If it is, no allocator will cure it.",
                "smaps and allocator statistics now and some hours later, given in that order.",
            )
        )
    return list(dict.fromkeys(unknowns))


def _of_process(process: Process, kinds: set[CauseKind]) -> Iterator[Unknown]:
    if process.arenas == 0 and process.cut_short is None and not process.allocator:
        yield Unknown(
            "Which allocator is in use: glibc's figures are all zero, so it is another.", _SMAPS
        )
        return
    if process.statistics and process.statistics.wrapped:
        yield Unknown(
            "The true sizes: a 32-bit counter wrapped, and each may be larger by 4 GiB or more.",
            "malloc_info, whose counters do not wrap.",
        )
    if process.lacks:
        yield Unknown(f"The true total: the listing lacks {process.lacks}.", _SMAPS)
    elif process.cut_short:
        yield Unknown(
            "What the missing rows hold. The listing is cut short, so its parts are lower bounds, "
            "and small mappings such as V8's pages are hidden.",
            _SMAPS,
        )
    elif process.cut_short is None:
        yield Unknown("Where the memory is mapped: these files have only totals.", _SMAPS)
    elif not process.regions:
        yield Unknown("How much is resident: the listing has only virtual sizes.", _SMAPS)
    if process.runtime in OWN_HEAPS and CauseKind.GLIBC_ARENAS not in kinds:
        yield Unknown(
            f"How much of {OWN_HEAPS[process.runtime]}'s heap is live objects.",
            _HEAP_FIGURES[process.runtime],
        )
    elif process.is_static:
        yield Unknown(
            "Which allocator is in use: a static program brings its own, and ignores LD_PRELOAD.",
            "The options that it was linked with.",
        )
    elif process.allocator is None:
        yield Unknown("Which allocator is in use: the libraries are not all listed.", _SMAPS)
    elif not process.statistics:
        suspect = CauseKind.GLIBC_ARENAS in kinds and process.allocator == "glibc"
        arenas = " Arenas alone do not prove fragmentation." if suspect else ""
        yield Unknown(
            f"How much of what {process.allocator} holds is in use: freed memory and live data "
            f"look alike from outside.{arenas}",
            _STATISTICS.get(process.allocator, _TRIAL),
        )
        if process.arenas and process.arenas != process.arena_heaps:
            yield Unknown(
                "The exact number of arenas: a full heap is taken to be part of a larger one.",
                "malloc_stats or malloc_info, which list them.",
            )
    if kinds & {CauseKind.V8_HEAP, CauseKind.NATIVE_MEMORY} and process.runtime == "node":
        yield Unknown(
            "Whether V8's heap is garbage or live objects.",
            "process.memoryUsage() before and after global.gc(), under --expose-gc. If heapUsed "
            "stays high, a heap snapshot.",
        )
