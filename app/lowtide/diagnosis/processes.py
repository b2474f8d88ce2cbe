"""Works out which snapshots show the same process, and which processes belong together."""

from collections import Counter
from dataclasses import asdict, fields, replace
from itertools import takewhile
from typing import Any

from lowtide.diagnosis.model import (
    REGION_LABELS,
    HeapUsage,
    Memory,
    Process,
    SideBySide,
    SizeDifference,
    Snapshot,
)
from lowtide.diagnosis.readers.allocators import COUNTER_RANGE
from lowtide.units import KIB

SAME_MOMENT_RATIO = 0.9  # Two tools run one after the other on a busy process agree this well.
MIN_FORK_SHARED_BYTES = 256 * KIB  # A fork shares at least this with its parent for good.
_BY_DETAIL = ("smaps", "pmap_extended", "pmap", "smaps_rollup", "status", "node_memory_usage")


def group_processes(snapshots: list[Snapshot]) -> tuple[list[Snapshot], list[Process]]:
    """The snapshots, now one for each process in each file, and the processes that they show."""
    groups: list[list[Snapshot]] = []
    for snapshot in sorted(snapshots, key=_detail):
        fitting = [group for group in groups if all(_fits(snapshot, other) for other in group)]
        if fitting:
            max(fitting, key=lambda group: _likeness(snapshot, group[0])).append(snapshot)
        else:
            groups.append([snapshot])
    position = {id(snapshot): index for index, snapshot in enumerate(snapshots)}
    groups.sort(key=lambda group: min(position[id(snapshot)] for snapshot in group))
    per_file = Counter(group[0].file for group in groups)
    joined = {}
    for group in groups:
        for file in {snapshot.file for snapshot in group}:
            parts = [snapshot for snapshot in group if snapshot.file == file]
            whole = Snapshot(format=parts[0].format, file=file, **_facts(parts))
            joined[position[id(parts[0])]] = whole
    return [joined[index] for index in sorted(joined)], [_process(g, per_file) for g in groups]


def size_of(memory: Memory) -> int:
    held = memory.statistics.held_bytes if memory.statistics else 0
    heap = (memory.heap.committed_bytes or memory.heap.used_bytes or 0) if memory.heap else 0
    return memory.rss_bytes or sum(memory.regions.values()) or memory.committed_bytes or held + heap


def largest_of(processes: list[Process]) -> Process:
    """The subject of a diagnosis: the largest process, or a cgroup if there is no process."""
    return max(processes, key=lambda process: (not process.is_cgroup, size_of(process)))


def same_layout(one: Memory, other: Memory) -> bool:
    """Whether addresses match, as for one process at two times, or forks of one parent."""
    return not set(one.layout).isdisjoint(other.layout)


def is_fork(process: Process) -> bool:
    return inherited_bytes(process) >= MIN_FORK_SHARED_BYTES


def inherited_bytes(process: Process) -> int:
    """Data shared copy-on-write. Shared_Dirty alone also counts shared memory and new files."""
    shared = process.shared_dirty_bytes or 0
    if process.anonymous_bytes is None:
        return shared
    return min(shared, process.anonymous_bytes - (process.private_dirty_bytes or 0))


def may_be_same_process(earlier: Process, later: Process) -> bool:
    if earlier.is_cgroup or later.is_cgroup or earlier.files == later.files:
        return False
    if earlier.layout and later.layout and not same_layout(earlier, later):
        return False
    if earlier.pid and later.pid:
        return earlier.pid == later.pid
    return earlier.allocator == later.allocator and not (is_fork(earlier) or is_fork(later))


def side_by_side(processes: list[Process]) -> SideBySide | None:
    """Compare two processes, two cgroups, or the sums of two captures."""
    chosen = [process for process in processes if not process.is_cgroup] or processes
    sides: dict[str, Counter[str]] = {}
    for process in chosen:
        side = process.name if len(chosen) == 2 else process.files[0]
        sides.setdefault(side, Counter()).update(_figures(process))
    if len(sides) != 2 or chosen[0].files == chosen[-1].files:
        return None
    (first_name, first), (second_name, second) = sides.items()
    # A region that one side lacks is empty there, unless that side is not itemised.
    itemised = all(p.regions and "unlisted" not in p.regions and not p.lacks for p in chosen)
    regions = list(REGION_LABELS.values())
    rows = [
        SizeDifference(label, first[label], second[label])
        for label in [*regions, *(label for label in first if label not in regions)]
        if (first[label] and second[label])
        or (itemised and label in regions and first[label] + second[label])
    ]
    return SideBySide(first_name, second_name, rows) if rows else None


def details_of(process: Process) -> dict[str, int]:
    """Sizes that only some formats give, by their labels."""
    statistics, heap = process.statistics, process.heap or HeapUsage()
    record = process.node_records[-1] if process.node_records else None
    sizes = {
        "Peak RSS": process.peak_rss_bytes,
        "Swap": process.swap_bytes or None,
        "Held by the allocator": statistics.held_bytes if statistics else None,
        "In use by the program": statistics.in_use_bytes if statistics else None,
        "Committed in all": process.committed_bytes,
        "Heap committed": heap.committed_bytes,
        "Heap in use": heap.used_bytes,
        "Heap idle and not released": heap.idle_bytes,
        **{f"{name} committed": size for name, size in process.committed_parts.items()},
        "V8 heapTotal": record.heap_total_bytes if record else None,
        "V8 heapUsed": record.heap_used_bytes if record else None,
        "V8 external": record.external_bytes if record else None,
    }
    return {label: size for label, size in sizes.items() if size is not None}


def _figures(process: Process) -> dict[str, int]:
    if process.lacks:  # A cut listing's sums cannot be compared with the other side's.
        return details_of(process)
    figures = {REGION_LABELS[region]: size for region, size in process.regions.items()}
    figures |= {"RSS": process.rss_bytes or 0, "PSS": process.pss_bytes or 0}
    return figures | details_of(process)


def _detail(snapshot: Snapshot) -> tuple[bool, int]:
    known = snapshot.format in _BY_DETAIL
    return not known, _BY_DETAIL.index(snapshot.format) + bool(snapshot.cut_short) if known else 0


def _is_cgroup(snapshot: Snapshot) -> bool:
    return snapshot.format.startswith(("cgroup", "pod"))


def _fits(one: Snapshot, other: Snapshot) -> bool:
    if (one.format, one.cut_short) == (other.format, other.cut_short):
        return False
    if _is_cgroup(one) or _is_cgroup(other):
        return False
    for name in ("pid", "allocator", "runtime"):
        if len({getattr(one, name), getattr(other, name)} - {None}) == 2:
            return False
    if one.statistics and other.statistics:
        return ratio(one.statistics.held_bytes, other.statistics.held_bytes) >= SAME_MOMENT_RATIO
    if one.statistics and one.arenas and other.cut_short is False:
        return one.arenas <= 1.5 * (other.arena_heaps or 0) + 1  # Each arena has a heap.
    if one.rss_bytes and other.rss_bytes:
        return ratio(one.rss_bytes, other.rss_bytes) >= SAME_MOMENT_RATIO
    return True


def _likeness(snapshot: Snapshot, other: Snapshot) -> tuple[bool, bool, float, int]:
    sizes = ratio(size_of(snapshot), size_of(other))
    return (
        snapshot.pid is not None and snapshot.pid == other.pid,
        same_layout(snapshot, other),
        sizes if snapshot.rss_bytes else round(sizes, 1),
        len(list(takewhile(bool, map(str.__eq__, snapshot.file, other.file)))),  # Only for ties.
    )


def ratio(one: int, other: int) -> float:
    """The smaller over the larger."""
    return min(one, other) / max(one, other, 1)


def _process(group: list[Snapshot], per_file: Counter[str]) -> Process:
    first = group[0]
    name = first.file
    if per_file[first.file] > 1:
        label = (first.program or "process") + (f" ({first.pid})" if first.pid else "")
        name = "cgroup" if _is_cgroup(first) else label
        if first.format == "pod_description":
            name = first.program or "container"
        name += f" in {first.file}" if len(per_file) > 1 else ""
    files = list(dict.fromkeys(snapshot.file for snapshot in group))
    return Process(name=name, is_cgroup=_is_cgroup(first), files=files, **_facts(group))


def _facts(group: list[Snapshot]) -> dict[str, Any]:
    facts = {
        field.name: value
        for snapshot in reversed(group)  # The most detailed snapshot wins.
        for field in fields(Memory)
        if (value := getattr(snapshot, field.name)) not in (None, [], {})
    }
    # Mappings show heaps, of which a large arena has several; the allocator knows its arenas.
    counted = (s.arenas for s in group if s.statistics and s.arenas is not None)
    facts["arenas"] = next(counted, facts.get("arenas"))
    facts["lacks"] = next((s.lacks for s in group if s.rss_bytes), None)  # From the RSS's source.
    if heaps := [asdict(s.heap) for s in group if s.heap]:
        facts["heap"] = HeapUsage(**{k: v for h in heaps for k, v in h.items() if v is not None})
    if any(s.format == "malloc_stats" for s in group) and _hides_a_wrap(Memory(**facts)):
        facts["statistics"] = replace(facts["statistics"], wrapped=True)
    return facts


def _hides_a_wrap(memory: Memory) -> bool:
    """Whether both counters wrapped, which shows only as far more resident than they allow."""
    resident = sum(memory.regions.get(region, 0) for region in ("main_heap", "glibc_arenas"))
    held = memory.statistics.held_bytes if memory.statistics else resident
    return resident > max(COUNTER_RANGE / 2, held / SAME_MOMENT_RATIO)
