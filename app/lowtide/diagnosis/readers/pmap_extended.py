"""`pmap -X` and `pmap -XX`, whose columns are smaps's fields and so vary with the kernel."""

import re
from collections import Counter

from lowtide.diagnosis.mapping import Mapping, check_count
from lowtide.diagnosis.model import Snapshot
from lowtide.diagnosis.readers.smaps import with_totals
from lowtide.diagnosis.regions import describe
from lowtide.units import KIB

ROW = re.compile(
    r"\n[ \t]*+([0-9a-f]{8,16})[ \t]++([r-][w-][x-][ps])[ \t]++[0-9a-f]++[ \t]++\w++:\w++"
    r"[ \t]++\d++((?:[ \t]++\d{1,15}+(?!\S)){3,60})(?:[ \t]++[a-z]{2}(?!\S)){0,30}(.*)"
)
_HEADER = re.compile(r"Inode[ \t]++(Size[ \t].{0,1000})")
_TOTAL = re.compile(r"^((?:[ \t]*+\d{1,15}+(?!\S)){3,60})[ \t]++KB", re.MULTILINE)
_PAGE_SIZES = (["4", "4"], ["16", "16"], ["64", "64"])


def read_listing(text: str, snapshot: Snapshot) -> Snapshot | None:
    rows = ROW.findall(text)
    if not rows:
        return None
    check_count(len(rows))
    if header := _HEADER.search(text):
        columns = header[1].split()
    elif all(row[2].split()[1:3] in _PAGE_SIZES for row in rows):  # Sorting lost the header.
        columns = ["Size", "KernelPageSize", "MMUPageSize", "Rss", "Pss"]
    else:
        columns = ["Size", "Rss", "Pss"]

    def sizes_in(figures: str) -> dict[str, int]:
        return {name: int(kib) * KIB for name, kib in zip(columns, figures.split(), strict=False)}

    mappings: dict[int, Mapping] = {}
    sums: Counter[str] = Counter()
    counted: dict[int, dict[str, int]] = {}
    for address, permissions, figures, name in rows:
        start, sizes = int(address, 16), sizes_in(figures)
        resident, anonymous = sizes.get("Rss", 0), sizes.get("Anonymous", 0)
        end = start + sizes["Size"]
        mappings[start] = Mapping(start, end, permissions, name.strip(), resident, anonymous)
        sums.subtract(counted.get(start, {}))  # pmap lists a growing mapping twice.
        sums.update(sizes)
        counted[start] = sizes
    total = _TOTAL.search(text)
    totals = sizes_in(total[1]) if total else sums
    snapshot.cut_short = not total or sums["Size"] < totals["Size"] * 0.99
    snapshot.lacks = None if total else "its total"
    return describe(with_totals(snapshot, totals), list(mappings.values()))
