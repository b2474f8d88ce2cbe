"""Finds Go's heap among a process's mappings. Go maps no library that would give it away."""

from collections.abc import Iterator
from itertools import pairwise

from lowtide.diagnosis.mapping import Mapping
from lowtide.units import GIB, MIB

FIXED_HEAPS = (range(0xC0 << 32, 0x100 << 32), range(0x40 << 32, 0x50 << 32))  # x86-64, arm64.
ARENA_BYTES = 64 * MIB  # Go reserves its heap in these, aligned,
CHUNK_BYTES = 4 * MIB  # and makes it writable in these.
TABLE_BYTES = 512 * MIB  # Eight bytes for each chunk of the address space.
MIN_DISTANCE_BYTES = 1024 * GIB  # From the tables. glibc's arenas look alike, and lie near them.


def go_heap(mappings: list[Mapping]) -> list[Mapping]:
    """Takes mappings in order of address. Empty if the process is not Go."""
    if labelled := [mapping for mapping in mappings if mapping.label == "Go: heap"]:
        return labelled
    for addresses in FIXED_HEAPS:
        if any(mapping.is_data and mapping.start == addresses.start for mapping in mappings):
            return [m for m in mappings if m.is_data and m.start in addresses]
    # From Go 1.26 the address is random.
    if not (tables := _tables_address(mappings)):
        return []
    return [
        mapping
        for run in _runs_of_chunks(mappings)
        if run[0].start % ARENA_BYTES == run[-1].end % ARENA_BYTES == 0
        and run[-1].end < tables - MIN_DISTANCE_BYTES
        for mapping in run
    ]


def _tables_address(mappings: list[Mapping]) -> int | None:
    """Go reserves two tables side by side, and writes only the heap's own place in each."""
    written = [
        mapping.start
        for before, mapping in pairwise(mappings)
        if before.is_reserved and before.end == mapping.start and mapping.is_data
    ]
    return next((one for one, other in pairwise(written) if other - one == TABLE_BYTES), None)


def _runs_of_chunks(mappings: list[Mapping]) -> Iterator[list[Mapping]]:
    run: list[Mapping] = []
    for mapping in mappings:
        if mapping.name or mapping.start % CHUNK_BYTES or mapping.end % CHUNK_BYTES:
            continue
        # A heap that grows while it is read leaves small gaps.
        if run and mapping.start - run[-1].end >= ARENA_BYTES:
            yield run
            run = []
        run.append(mapping)
    if run:
        yield run
