"""Go's runtime.MemStats: as JSON, printed, under a heap profile, or as client_golang's metrics."""

import re
from collections.abc import Iterator

from lowtide.diagnosis.model import HeapUsage, Snapshot
from lowtide.diagnosis.readers.records import fields, records
from lowtide.units import KIB, InputError

MIN_HEAP_BYTES = 256 * KIB  # Go takes more than this before main starts.
_FIELD = fields("Sys|Heap(?:Alloc|Sys|Idle|Inuse|Released)")
_METRIC = re.compile(r"go_memstats_(sys|heap_[a-z]{1,10})_bytes(?:\{[^}\n]{0,1000}\})?")


def read_mem_stats(text: str) -> Iterator[Snapshot]:
    if "go_memstats_" in text:
        text = _METRIC.sub(lambda metric: metric[1].title().replace("_", ""), text)
    if "HeapAlloc" not in text:
        return
    log = [sizes for sizes in records(_FIELD, text) if "HeapAlloc" in sizes and len(sizes) > 1]
    if not log:
        return
    sizes = max(reversed(log), key=len)  # The last complete record.
    if max(sizes.values()) < MIN_HEAP_BYTES:
        raise InputError("Go's figures are too small to be bytes. Log them unconverted.")
    if sizes.keys() >= {"HeapIdle", "HeapInuse"}:
        sizes.setdefault("HeapSys", sizes["HeapIdle"] + sizes["HeapInuse"])

    def kept(name: str) -> int | None:
        """A size less HeapReleased, since Go still counts memory that it has given back."""
        known = name in sizes and "HeapReleased" in sizes
        return max(0, sizes[name] - sizes["HeapReleased"]) if known else None

    heap = HeapUsage(
        used_bytes=sizes["HeapAlloc"], committed_bytes=kept("HeapSys"), idle_bytes=kept("HeapIdle")
    )
    yield Snapshot(format="go_memstats", runtime="go", heap=heap, committed_bytes=kept("Sys"))
