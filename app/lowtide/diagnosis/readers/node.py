"""Node's `process.memoryUsage()`, as JSON or as `console.log` prints it, once or many times."""

from collections.abc import Iterator

from lowtide.diagnosis.model import NodeRecord, Snapshot
from lowtide.diagnosis.readers.records import fields, records
from lowtide.units import MIB, InputError

MAX_RECORDS = 200  # A long log is thinned to this many, since the diagnosis is stored.
_FIELD = fields("rss|heapTotal|heapUsed|external")


def read_memory_usage(text: str) -> Iterator[Snapshot]:
    if "heapUsed" not in text:
        return
    log = [
        NodeRecord(sizes["rss"], sizes["heapTotal"], sizes["heapUsed"], sizes.get("external"))
        for sizes in records(_FIELD, text)
        if sizes.keys() >= {"rss", "heapTotal", "heapUsed"}
    ]
    if not log:
        return
    last = log[-1]
    if last.rss_bytes < MIB:
        raise InputError("Node's figures are too small to be bytes. Log them unconverted.")
    regions = {"v8_pages": last.resident_heap_bytes}
    regions["unlisted"] = last.rss_bytes - last.resident_heap_bytes
    yield Snapshot(
        format="node_memory_usage",
        runtime="node",
        rss_bytes=last.rss_bytes,
        regions={name: size for name, size in regions.items() if size},
        node_records=[*log[: -1 : len(log) // MAX_RECORDS + 1], last],
    )
