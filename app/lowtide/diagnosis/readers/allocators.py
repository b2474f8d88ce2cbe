"""What allocators say of themselves, and what the loader says when it cannot preload one.

These are read by pattern, not as XML or JSON, since they come wrapped in logs and prompts.
Where a log holds several reports, the last counts.
"""

import re
from collections.abc import Iterator

from lowtide.diagnosis.model import AllocatorStatistics, Snapshot

COUNTER_RANGE = 2**32  # malloc_stats prints 32-bit counters, which wrap at 4 GiB.
Sizes = tuple[int, int]  # Held, and in use.

_MALLOC_INFO_FIGURE = re.compile(
    r"<(?:total|system) type=.(fast|rest|mmap|current).(?: count=.\d{1,18}.)? size=.(\d{1,18})"
)
_MALLOC_STATS_BLOCK = re.compile(
    r"(?:Arena (\d{1,6})|Total \(incl\. mmap\)):[^=]{0,200}?system bytes\s++=\s*+(\d{1,18})"
    r"[^=]{0,200}?in use bytes\s++=\s*+(\d{1,18})"
)
_JEMALLOC_TEXT = re.compile(r"[Aa]llocated:?\s*+\d{1,18},?\s++[Aa]ctive:?\s*+\d[^{}]{0,200}")
_JEMALLOC_JSON = re.compile(r'"allocated":\s*+\d{1,18},\s*+"active":\s*+\d[^{}]{0,500}')
_JEMALLOC_FIGURE = re.compile(r'([a-z_]{1,20})"?[: ]\s*+(\d{1,18})')
_TCMALLOC_FIGURE = re.compile(
    r"MALLOC:[ =]++(\d{1,18}) ++\([^)\n]{1,30}\) (Bytes in use by application|Actual memory used)"
)
_PRELOAD_ERROR = re.compile(r"ld\.so: object '([^'\n]{1,500})' from \S{1,30} cannot be preloaded")


def read_malloc_info(text: str) -> Iterator[Snapshot]:
    end = text.rfind("</malloc>")
    start = text.rfind("<malloc version", 0, max(end, 0))
    if start < 0:
        return
    *heaps, total = map(_malloc_info_sizes, text[start:end].split("</heap>"))
    if heaps:
        yield _glibc_snapshot("malloc_info", total, heaps[1:])


def _malloc_info_sizes(part: str) -> Sizes:
    sizes = {name: int(size) for name, size in _MALLOC_INFO_FIGURE.findall(part)}
    held = sizes.get("current", 0) + sizes.get("mmap", 0)
    return held, max(0, held - sizes.get("fast", 0) - sizes.get("rest", 0))


def read_malloc_stats(text: str) -> Iterator[Snapshot]:
    if "in use bytes" not in text:
        return
    arenas: dict[int, Sizes] = {}
    last = None
    for number, held, in_use in _MALLOC_STATS_BLOCK.findall(text):
        if number:
            arenas[int(number)] = int(held), int(in_use)
        else:
            last, arenas = ((int(held), int(in_use)), arenas), {}
    if not last:
        return
    printed, arenas = last
    arenas = {number: _unwrapped(sizes) for number, sizes in arenas.items()}
    total = _unwrapped_total(printed, list(arenas.values()))
    snapshot = _glibc_snapshot("malloc_stats", total, [arenas[n] for n in arenas if n])
    if snapshot.statistics:
        snapshot.statistics.wrapped = total[0] - printed[0] >= COUNTER_RANGE
        snapshot.arenas = max(arenas, default=None)  # They are numbered, and the top may be cut.
    yield snapshot


def _unwrapped(sizes: Sizes) -> Sizes:
    """More in use than is held means that the count of what is held has wrapped."""
    held, in_use = sizes
    return held + COUNTER_RANGE * (in_use > held), in_use


def _unwrapped_total(printed: Sizes, arenas: list[Sizes]) -> Sizes:
    held, in_use = sum(sizes[0] for sizes in arenas), sum(sizes[1] for sizes in arenas)
    mapped = (printed[0] - held) % COUNTER_RANGE
    if arenas and mapped == (printed[1] - in_use) % COUNTER_RANGE:  # Each total adds mmap's blocks.
        return held + mapped, in_use + mapped
    return _unwrapped((max(printed[0], held), max(printed[1], in_use)))


def _glibc_snapshot(form: str, total: Sizes, others: list[Sizes]) -> Snapshot:
    if not any(total):  # glibc still answers, with zeros, when another allocator has replaced it.
        return Snapshot(format=form, arenas=0)
    statistics = AllocatorStatistics(
        held_bytes=max(total),
        in_use_bytes=total[1],
        arena_held_bytes=sum(held for held, _ in others),
        arena_in_use_bytes=sum(in_use for _, in_use in others),
    )
    return Snapshot(format=form, allocator="glibc", arenas=len(others), statistics=statistics)


def read_jemalloc(text: str) -> Iterator[Snapshot]:
    if "active" not in text and "Active" not in text:
        return
    for form, pattern in (("jemalloc_text", _JEMALLOC_TEXT), ("jemalloc_json", _JEMALLOC_JSON)):
        if reports := pattern.findall(text):
            figures = _JEMALLOC_FIGURE.findall(reports[-1].lower())
            sizes = {name: int(size) for name, size in reversed(figures)}
            in_use = sizes.get("allocated", 0)
            # Version 3 has no `resident`. `mapped` and `retained` count pages that are not.
            held = max(in_use, sizes.get("resident", sizes.get("active", 0)))
            statistics = AllocatorStatistics(held, in_use)
            yield Snapshot(format=form, allocator="jemalloc", arenas=0, statistics=statistics)


def read_tcmalloc(text: str) -> Iterator[Snapshot]:
    sizes = {label: int(size) for size, label in _TCMALLOC_FIGURE.findall(text)}
    if len(sizes) == 2:
        statistics = AllocatorStatistics(max(sizes.values()), sizes["Bytes in use by application"])
        yield Snapshot(format="tcmalloc", allocator="tcmalloc", arenas=0, statistics=statistics)


def read_loader_error(text: str) -> Iterator[Snapshot]:
    if error := _PRELOAD_ERROR.search(text):  # The wording is that of glibc's loader.
        yield Snapshot(format="loader_error", allocator="glibc", requested_preload=error[1])
