"""/proc/PID/smaps and smaps_rollup, alone or several run together."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from lowtide.diagnosis.mapping import Mapping, check_count
from lowtide.diagnosis.model import Snapshot
from lowtide.diagnosis.regions import describe
from lowtide.units import KIB

_LINE = re.compile(
    r"\n[ \t]*+(?:(Rss|Pss|Anonymous|Private_Dirty|Shared_Dirty|Swap):"
    r"[ \t]*+(\d{1,15})[ \t]*+kB"
    r"|([0-9a-f]{4,16})-([0-9a-f]{4,16})[ \t]++([r-][w-][x-][ps])(?:[ \t]++\S++){3}(.*))",
)
_FIRST_LINE = re.compile(
    r"\n[ \t]*+(?:Rss:|Locked:|VmFlags:"
    r"|[0-9a-f]{4,16}-[0-9a-f]{4,16}[ \t]++\S{4}[ \t]++([0-9a-f]++))"
)
_LAST_MAPPINGS = ("[stack]", "[vsyscall]", "[vectors]")


def read_smaps(text: str) -> Iterator[Snapshot]:
    if "Rss:" not in text:
        return
    mappings: list[Mapping] = []
    totals: Counter[str] = Counter()
    counted: dict[str, int] = {}
    # A whole file starts with a mapping's first line, and not part-way into a mapped file.
    first = _FIRST_LINE.search(text)
    cut_at_top = not (first and first[1]) or int(first[1], 16) > 0
    for mapping, sizes in _entries(text):
        if mappings and _starts_another_process(mappings[-1], mapping):
            yield from _snapshot(mappings, totals, cut_at_top)
            mappings, totals, cut_at_top = [], Counter(), False
        elif mappings and mappings[-1].start == mapping.start:
            # The kernel lists a mapping again if it grows while the file is being read.
            mappings.pop()
            totals.subtract(counted)
        mapping.resident, mapping.anonymous = sizes.get("Rss", 0), sizes.get("Anonymous", 0)
        mappings.append(mapping)
        check_count(len(mappings))
        totals.update(counted := sizes)
    if mappings:
        yield from _snapshot(mappings, totals, cut_at_top)


def _entries(text: str) -> Iterator[tuple[Mapping, dict[str, int]]]:
    mapping, sizes = None, dict[str, int]()
    for line in _LINE.finditer(text):
        field, kib, start, end, permissions, name = line.groups()
        if field:
            sizes[field] = int(kib) * KIB
            continue
        if mapping:
            yield mapping, sizes
        name = name.strip()
        mapping, sizes = Mapping(int(start, 16), int(end, 16), permissions, name, resident=0), {}
    if mapping:
        yield mapping, sizes
    elif "Pss" in sizes and text.count("Rss:") == 1:  # A rollup pasted without its first line.
        yield Mapping(0, 0, "---p", "[rollup]", resident=0), sizes


def _starts_another_process(last: Mapping, mapping: Mapping) -> bool:
    # In a process that changes while it is read, addresses can go back, but not far.
    return "[rollup]" in (last.name, mapping.name) or mapping.end < last.start * 0.99


def _snapshot(
    mappings: list[Mapping], totals: Counter[str], cut_at_top: bool
) -> Iterator[Snapshot]:
    if "Rss" not in totals:
        return
    snapshot = with_totals(Snapshot(format="smaps"), totals)
    if mappings[0].name != "[rollup]":
        # The program and its heaps come first, so a terminal's scrollback loses what matters most.
        lacking = {
            "top": cut_at_top or not any(mapping.is_program for mapping in mappings),
            "end": not any(mapping.name in _LAST_MAPPINGS for mapping in mappings),
        }
        snapshot.lacks = " and ".join(f"its {part}" for part in lacking if lacking[part]) or None
        snapshot.cut_short = bool(snapshot.lacks)
        yield describe(snapshot, mappings)
        return
    snapshot.format = "smaps_rollup"
    snapshot.layout = [f"{mapping.end:x}" for mapping in mappings if 0 < mapping.end < 2**63]
    snapshot.regions = {"unlisted": totals["Rss"]}
    yield snapshot


def with_totals(snapshot: Snapshot, totals: dict[str, int]) -> Snapshot:
    return replace(
        snapshot,
        rss_bytes=totals.get("Rss"),
        pss_bytes=totals.get("Pss"),
        anonymous_bytes=totals.get("Anonymous"),
        private_dirty_bytes=totals.get("Private_Dirty"),
        shared_dirty_bytes=totals.get("Shared_Dirty"),
        swap_bytes=totals.get("Swap"),
    )
