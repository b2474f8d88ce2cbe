"""Where the memory is, as bars that share one scale: one for each process, split by region."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from lowtide.diagnosis.model import REGION_LABELS, Process
from lowtide.diagnosis.processes import details_of, size_of

MAX_BARS = 12  # The table has every process.
LABELLED_PERCENT = 12  # A narrower piece has no room for its name.


class Piece(NamedTuple):
    region: str
    label: str
    size: int
    left: float  # This and the width are percentages of the longest bar.
    width: float

    @property
    def has_room(self) -> bool:
        return self.width >= LABELLED_PERCENT


class Row(NamedTuple):
    process: Process
    total: int
    pieces: list[Piece]
    cells: list[int | None]  # In step with the map's regions.

    @property
    def details(self) -> dict[str, int]:
        return details_of(self.process)


@dataclass(frozen=True)
class MemoryMap:
    regions: list[tuple[str, str]]  # The key and label of those that any process has.
    rows: list[Row]

    @property
    def bars(self) -> list[Row]:
        return [row for row in self.rows if row.total][:MAX_BARS]


def memory_maps(*groups: list[Process]) -> list[MemoryMap]:
    """Build a map for each group of processes, with the largest process first."""
    everyone = [_regions(process) for group in groups for process in group]
    longest = max(max(sum(sizes.values()) for sizes in everyone), 1)
    regions = [item for item in REGION_LABELS.items() if any(item[0] in one for one in everyone)]

    def row(process: Process) -> Row:
        sizes = _regions(process)
        lefts = accumulate(sizes.values(), initial=0)
        pieces = [
            Piece(key, REGION_LABELS[key], size, 100 * left / longest, 100 * size / longest)
            for (key, size), left in zip(sizes.items(), lefts, strict=False)
        ]
        return Row(process, sum(sizes.values()), pieces, [sizes.get(key) for key, _ in regions])

    return [MemoryMap(regions, sorted(map(row, group), key=lambda r: -r.total)) for group in groups]


def _regions(process: Process) -> dict[str, int]:
    sizes = process.regions or {"unlisted": size_of(process)}
    return {key: sizes[key] for key in REGION_LABELS if sizes.get(key, 0) > 0}
