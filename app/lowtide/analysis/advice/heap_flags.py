"""The edits to a runtime's settings that give it a heap of some size."""

from lowtide.analysis.advice.heaps import Heap
from lowtide.analysis.advice.model import HeapFlag
from lowtide.analysis.runtime.settings import HeapSetting
from lowtide.types import Runtime

_USUAL = {
    Runtime.JVM: ("", "-Xmx"),
    Runtime.NODE: ("", "--max-old-space-size="),
    Runtime.GO: ("GOMEMLIMIT", "GOMEMLIMIT="),
    Runtime.DOTNET: ("DOTNET_GCHeapHardLimit", "DOTNET_GCHeapHardLimit="),
}


def flags_for(heap: Heap, size: int, limit: int) -> tuple[HeapFlag, ...]:
    """The flag edits, in today's form. An initial heap above the maximum is lowered too."""
    if heap.runtime not in _USUAL:
        return ()
    seen = [one for one in heap.settings if limit or one.size]
    settings = [one for one in seen if one.is_largest]
    if not settings:
        settings = [HeapSetting(heap.runtime, True, *_USUAL[heap.runtime], "", 1, 0)]
    settings += [
        x for x in seen if not (x.is_largest or x.is_young) and x.bytes_under(limit) > size
    ]
    if heap.runtime is Runtime.JVM and not seen and heap.starts_full and size < heap.largest:
        settings.append(HeapSetting(Runtime.JVM, False, "", "-Xms", "", 1, 0))
    flags = (_edit(one, size, limit) for one in settings)
    return tuple(flag for flag in flags if flag.before != flag.after)


def _edit(setting: HeapSetting, size: int, limit: int) -> HeapFlag:
    value = setting.value_for(size, limit)
    name = "" if setting.is_whole_value else setting.name
    before = name + setting.value if setting.value else None
    return HeapFlag(setting.variable or None, before, name + value, setting.is_whole_value)
