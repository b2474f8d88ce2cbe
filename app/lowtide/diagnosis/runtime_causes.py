"""Causes in and around the heaps of V8, the JVM and Go."""

from collections.abc import Iterator

from lowtide.diagnosis.causes import Bar, cause_in, heavy_arenas, share
from lowtide.diagnosis.libraries import OWN_HEAPS
from lowtide.diagnosis.model import Cause, CauseKind, Process
from lowtide.diagnosis.processes import size_of
from lowtide.units import MIB, format_bytes, plural

# A healthy Node service can have two fifths of its memory in V8's heap.
V8_BARS = (Bar(64 * MIB, 0.45), Bar(256 * MIB, 0.25))
NATIVE_BAR = Bar(256 * MIB, 0.6)  # Node's own code and threads take up to 150 MiB.
SPARE_BAR = Bar(64 * MIB, 0.6)  # Just after a collection, half of a healthy heap is empty.
UNTRACKED_BAR = Bar(256 * MIB, 0.3)


def runtime_causes(process: Process) -> Iterator[Cause]:
    yield from _node(process)
    if process.runtime in OWN_HEAPS:
        yield from _spare_heap(process, OWN_HEAPS[process.runtime])
        yield from _outside_the_heap(process, OWN_HEAPS[process.runtime])


def _spare_heap(process: Process, runtime: str) -> Iterator[Cause]:
    heap = process.heap
    if not (heap and heap.used_bytes and heap.committed_bytes):
        return
    # A JVM commits pages that it has yet to touch.
    resident = min(heap.committed_bytes, process.anonymous_bytes or heap.committed_bytes)
    if SPARE_BAR.cleared(spare := resident - heap.used_bytes, resident):
        facts = [f"{share(heap.used_bytes, heap.committed_bytes)} is in use, garbage included."]
        if heap.idle_bytes:
            facts.append(f"{format_bytes(heap.idle_bytes)} is idle and not yet released.")
        yield cause_in(
            process, CauseKind.SPARE_HEAP, "possible", spare,
            f"Most of {runtime}'s heap is empty: it has expanded. No malloc setting touches it.",
            *facts,
        )  # fmt: skip


def _outside_the_heap(process: Process, runtime: str) -> Iterator[Cause]:
    committed, anonymous = process.committed_bytes, process.anonymous_bytes or 0
    if not committed:
        return
    heap = process.heap.committed_bytes if process.heap else None
    if UNTRACKED_BAR.cleared(anonymous - committed, anonymous):
        yield cause_in(
            process, CauseKind.NATIVE_MEMORY, "possible", anonymous - committed,
            f"Much of the memory is unknown to {runtime}: native code, or malloc's spare pages.",
            f"It accounts for {share(committed, anonymous)} of the anonymous memory.",
        )  # fmt: skip
    elif heap and NATIVE_BAR.cleared(committed - heap, committed):
        parts = [f"{name}: {format_bytes(n)}." for name, n in process.committed_parts.items()]
        yield cause_in(
            process, CauseKind.NATIVE_MEMORY, "possible", committed - heap,
            f"Most of what {runtime} has committed is outside its heap.",
            f"{share(committed - heap, committed)} is outside it.", *parts,
        )  # fmt: skip


def _node(process: Process) -> Iterator[Cause]:
    heap, whole = process.regions.get("v8_pages", 0), size_of(process)
    record = process.node_records[-1] if process.node_records else None
    if record and record.heap_used_bytes > record.rss_bytes:
        yield cause_in(
            process, CauseKind.SWAPPED, "likely", record.heap_used_bytes - record.rss_bytes,
            f"A heap of {format_bytes(record.heap_total_bytes)} over an RSS of "
            f"{format_bytes(record.rss_bytes)}: the process is probably swapped out.",
            f"heapUsed alone is {format_bytes(record.heap_used_bytes)}, so RSS understates it.",
        )  # fmt: skip
        return
    facts = []
    if process.v8_pages:
        facts.append(f"{plural(process.v8_pages, 'mapping')} of exactly 256 KiB are V8's pages.")
    if record:
        heap = max(heap, record.resident_heap_bytes)
        used = share(record.heap_used_bytes, record.heap_total_bytes)
        facts.append(f"heapUsed, which counts garbage too, is {used}.")
    if any(bar.cleared(heap, whole) for bar in V8_BARS):
        yield cause_in(
            process, CauseKind.V8_HEAP, "likely", heap,
            "V8's heap holds much of the memory. No malloc setting touches it.",
            f"{share(heap, whole)} is V8's heap.", *facts,
        )  # fmt: skip
        return
    heap_in_view = record or (process.runtime == "node" and process.cut_short is False)
    native = whole - heap - process.regions.get("files", 0) - process.regions.get("shared", 0)
    if heap_in_view and not heavy_arenas(process) and NATIVE_BAR.cleared(native, whole):
        facts = [f"{share(native, whole)} is outside it."]
        if record and record.external_bytes:
            external = format_bytes(record.external_bytes)
            facts.append(f"Buffers and other external memory are {external}.")
        yield cause_in(
            process, CauseKind.NATIVE_MEMORY, "possible", native,
            "Most memory is outside the heap that V8 reports: buffers, malloc or spare pages.",
            *facts,
        )  # fmt: skip
