"""What `jcmd PID VM.native_memory` and `jcmd PID GC.heap_info` print. The last report counts."""

import re
from collections.abc import Iterator

from lowtide.diagnosis.model import HeapUsage, Snapshot
from lowtide.diagnosis.readers.records import scaled

_SIZE = r"(\d{1,15}+)([KMG])?B?"
# A diff puts the change after each size.
_SIZES = rf"reserved={_SIZE}(?: [+-]\w{{1,20}})?,\s*+committed={_SIZE}"
_TOTAL = re.compile(rf"Total:\s*+{_SIZES}")
_CATEGORY = re.compile(rf"([A-Z][A-Za-z]{{1,20}}+(?: [A-Za-z]{{1,20}}+){{0,3}}) \({_SIZES}")
_THREADS = re.compile(r"\(threads? #(\d{1,9})")
_PID = re.compile(r"^[ \t]*+(\d{1,7}):[ \t]*+$", re.MULTILINE)
_GENERATION = re.compile(
    r"(garbage-first heap|PSYoungGen|ParOldGen|(?:def new|par new|tenured|concurrent mark-sweep) "
    r"generation|DefNew|Tenured)"
    rf"\s++total (?:reserved \w{{1,20}}, committed )?{_SIZE}, used {_SIZE}"
)
_Z_HEAP = re.compile(rf"ZHeap\s++used {_SIZE}, capacity {_SIZE}")


def read_native_memory(text: str) -> Iterator[Snapshot]:
    if "committed=" not in text:
        return
    totals = list(_TOTAL.finditer(text))
    report = text[totals[-1].start() :] if totals else text
    parts = {name: scaled(*sizes[2:]) for name, *sizes in _CATEGORY.findall(report)}
    heap = parts.pop("Java Heap", None)
    if heap is None and not totals:
        return
    threads = _THREADS.search(report)
    yield Snapshot(
        format="jvm_native_memory",
        pid=_pid(text),
        runtime="jvm",
        committed_bytes=scaled(*totals[-1].groups()[2:]) if totals else None,
        committed_parts=dict(sorted(parts.items(), key=lambda part: -part[1])[:4]),
        heap=None if heap is None else HeapUsage(committed_bytes=heap),
        threads=int(threads[1]) if threads else None,
    )


def read_heap_info(text: str) -> Iterator[Snapshot]:
    if " used " not in text:
        return
    spaces = {name: (scaled(*s[2:]), scaled(*s[:2])) for name, *s in _GENERATION.findall(text)}
    for sizes in _Z_HEAP.findall(text):
        spaces["ZHeap"] = scaled(*sizes[:2]), scaled(*sizes[2:])
    # The other collectors list two generations, and one alone is not the heap.
    if len(spaces) == 2 or spaces.keys() & {"garbage-first heap", "ZHeap"}:
        used, committed = map(sum, zip(*spaces.values(), strict=True))
        heap = HeapUsage(used_bytes=used, committed_bytes=committed)
        yield Snapshot(format="jvm_heap_info", pid=_pid(text), runtime="jvm", heap=heap)


def _pid(text: str) -> int | None:
    pids = _PID.findall(text)
    return int(pids[-1]) if pids else None
