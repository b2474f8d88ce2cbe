"""Sorts a process's mappings into regions, by the shapes that allocators and runtimes leave."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from lowtide.diagnosis.go_heap import FIXED_HEAPS, go_heap
from lowtide.diagnosis.libraries import allocator_of, file_name, runtime_of
from lowtide.diagnosis.mapping import Mapping
from lowtide.diagnosis.model import Snapshot
from lowtide.units import GIB, KIB, MIB

ARENA_HEAP_BYTES = 64 * MIB  # glibc's HEAP_MAX_SIZE, which is also each heap's alignment.
ARENA_HEAP_BYTES_32_BIT = MIB
FULL_HEAP_SLACK_BYTES = MIB  # A heap is left when the next block does not fit in it.
MIMALLOC_SEGMENT_BYTES = 32 * MIB
V8_PAGE_BYTES = 256 * KIB
MIN_V8_PAGES = 32  # This many aligned pages mean V8, whatever the program is called.
MAX_GUARD_BYTES = 64 * KIB  # Below a thread's stack: one page, or a few in a JVM.
MAX_HEAP_GAP_BYTES = GIB + 64 * MIB  # The kernel starts the main heap this near the program.
LOWEST_MMAP_ADDRESS = 2**38  # On 64 bits. A JVM's heap lies below.
PROGRAM_ADDRESSES = range(0x55 << 40, 0x66 << 40)  # Position-independent programs, on x86-64.
V8_ADDRESSES = range(2**32, 2**46)  # V8 picks its own, below the kernel's.
LAYOUT_SIZE = 8


def describe(snapshot: Snapshot, mappings: list[Mapping]) -> Snapshot:
    """Fills in the allocator, runtime and regions. `snapshot.cut_short` must be set."""
    mappings = sorted(mappings, key=lambda mapping: mapping.start)
    files = [mapping for mapping in mappings if mapping.is_file]
    names = {mapping.name for mapping in files}
    program = next((mapping for mapping in files if mapping.is_program), None)
    snapshot.program = snapshot.program or (file_name(program.name) if program else None)
    snapshot.runtime = runtime_of([snapshot.program or ""]) or runtime_of(names)
    for mapping in [] if snapshot.runtime else go_heap(mappings):
        snapshot.runtime, mapping.region = "go", "go_heap"
    # The highest libraries are loaded first, so a parent and its forks all have them.
    libraries = [mapping.start for mapping in files if ".so" in mapping.name]
    ends = [mapping.end for mapping in mappings if mapping.end < 2**63][-3:]
    snapshot.layout = [f"{address:x}" for address in libraries[-LAYOUT_SIZE:] + ends]

    _mark_arenas(snapshot, mappings, allocator_of(names))
    _mark_main_heap(mappings, program)
    _mark_v8_pages(snapshot, mappings)
    _mark_thread_stacks(mappings)
    regions: Counter[str] = Counter()
    for mapping in mappings:
        region = mapping.region or _plain_region(mapping)
        copied = min(mapping.anonymous, mapping.resident) if region == "files" else 0
        regions[region] += mapping.resident - copied
        regions["other_anonymous"] += copied
    regions["unlisted"] = (snapshot.rss_bytes or 0) - regions.total()
    snapshot.regions = dict(+regions)
    return snapshot


def _mark_arenas(snapshot: Snapshot, mappings: list[Mapping], library: str | None) -> None:
    narrow = all(mapping.end <= 2**32 for mapping in mappings)
    heap_bytes = ARENA_HEAP_BYTES_32_BIT if narrow else ARENA_HEAP_BYTES
    heaps = list(_whole_heaps(mappings, heap_bytes))
    # A library that is mapped but leaves glibc growing arenas was opened late, and is not malloc.
    growing = sum(heap[-1].is_reserved for heap in heaps)
    if library in ("mimalloc", "musl") or (library != "glibc" and growing < 2):
        heaps = []
    if snapshot.cut_short and not narrow and library in (None, "glibc"):
        heaps = max(heaps, _heaps_in_top_rows(mappings), key=len)
    if snapshot.runtime == "jvm":  # The JVM's heap can be aligned like a long run of glibc's.
        heaps = [heap for heap in heaps if heap[0].size <= 4 * heap_bytes or narrow]

    snapshot.arena_heaps = unfilled = 0
    for heap in heaps:
        written = sum(mapping.size for mapping in heap if mapping.is_data)
        snapshot.arena_heaps += -(-written // heap_bytes)
        unfilled += -written % heap_bytes > min(FULL_HEAP_SLACK_BYTES, heap_bytes // 8)
        for mapping in heap:
            mapping.region = "glibc_arenas"
    if heaps:
        snapshot.allocator = "glibc"
    elif library != "glibc" or not snapshot.cut_short:  # A preload may be among the rows cut.
        snapshot.allocator = library
    if not snapshot.cut_short or snapshot.allocator not in (None, "glibc"):
        # An arena that fills a heap starts another, so it has one heap with room.
        snapshot.arenas = unfilled or snapshot.arena_heaps


def _may_start_heap(mapping: Mapping, heap_bytes: int) -> bool:
    if not mapping.is_data or mapping.region or mapping.start % heap_bytes:
        return False
    return heap_bytes == ARENA_HEAP_BYTES_32_BIT or (
        mapping.start >= LOWEST_MMAP_ADDRESS and not any(mapping.start in go for go in FIXED_HEAPS)
    )


def _whole_heaps(mappings: list[Mapping], heap_bytes: int) -> Iterator[list[Mapping]]:
    """A heap is aligned, writable as far as it has grown, and reserved to its end.

    The kernel joins full heaps that touch, and splits one that grows after a fork.
    """
    heap: list[Mapping] = []
    for mapping in mappings:
        touches = bool(heap) and heap[-1].end == mapping.start
        if touches and mapping.is_reserved:
            if mapping.size >= -mapping.start % heap_bytes:
                yield [*heap, mapping]
            heap = []
        elif touches and mapping.is_data and mapping.size <= -mapping.start % heap_bytes:
            heap.append(mapping)
        else:
            heap = [mapping] if _may_start_heap(mapping, heap_bytes) else []
        if heap and heap[-1].end % heap_bytes == 0:
            if heap_bytes == ARENA_HEAP_BYTES:  # Whole aligned MiBs are too common to mean much.
                yield heap
            heap = []


def _heaps_in_top_rows(mappings: list[Mapping]) -> list[list[Mapping]]:
    """Find arena heaps by alignment alone, for a cut listing that lacks their reserved ends."""
    large = [m for m in mappings if m.is_data and m.size != V8_PAGE_BYTES]
    aligned = [m for m in large if _may_start_heap(m, ARENA_HEAP_BYTES)]
    halfway = sum(m.start % ARENA_HEAP_BYTES == MIMALLOC_SEGMENT_BYTES for m in large)
    # mimalloc's segments are whole MiBs, and half of them start halfway.
    ragged = sum(m.size % MIB != 0 or m.size % ARENA_HEAP_BYTES == 0 for m in aligned)
    if ragged < 2 or 4 * halfway > len(aligned):
        return []
    return [[mapping] for mapping in aligned]


def _mark_main_heap(mappings: list[Mapping], program: Mapping | None) -> None:
    """Mark the main heap, which pmap does not name: the first data after the program's own."""
    if any(mapping.name == "[heap]" for mapping in mappings):
        return
    end = program.end if program else 0
    found = False
    for mapping in mappings:
        if mapping.start < end or mapping.region:
            continue
        touches = mapping.start == end
        if program and not found and (touches or mapping.name == program.name):
            end = mapping.end
        elif found and not touches:
            return
        elif mapping.is_data and (
            mapping.start - end < MAX_HEAP_GAP_BYTES if end else mapping.start in PROGRAM_ADDRESSES
        ):
            mapping.region, end, found = "main_heap", mapping.end, True


def _mark_v8_pages(snapshot: Snapshot, mappings: list[Mapping]) -> None:
    aligned = [m for m in mappings if m.is_data and not m.region and m.start % V8_PAGE_BYTES == 0]
    pages = sum(mapping.size == V8_PAGE_BYTES for mapping in aligned)
    if snapshot.runtime is None and pages >= MIN_V8_PAGES:
        snapshot.runtime = "node"
    if snapshot.runtime != "node":
        return
    snapshot.v8_pages = pages
    for mapping in aligned:
        # Large objects, and pages that touch, make longer mappings.
        longer = mapping.start in V8_ADDRESSES and snapshot.allocator != "mimalloc"
        if mapping.size == V8_PAGE_BYTES or longer:
            mapping.region = "v8_pages"


def _mark_thread_stacks(mappings: list[Mapping]) -> None:
    for guard, mapping in pairwise(mappings):
        guarded = guard.is_reserved and not guard.region and guard.size <= MAX_GUARD_BYTES
        if guarded and guard.end == mapping.start and mapping.is_data and not mapping.region:
            # The kernel may join a stack to the data above it; a stack is seldom mostly used.
            mapping.region = "stacks" if mapping.resident <= 8 * MIB else ""


def _plain_region(mapping: Mapping) -> str:
    name = mapping.name
    if name == "[heap]":
        return "main_heap"
    if name.startswith("[stack"):
        return "stacks"
    if mapping.permissions.endswith("s") and _is_memory(name):
        return "shared"
    return "files" if mapping.is_file else "other_anonymous"


def _is_memory(name: str) -> bool:
    """Shared memory has a made-up file, which cannot be read back from a disk."""
    return not name or name.startswith(("[", "/dev/", "/run/")) or name.endswith("(deleted)")
