"""Two kept snapshots side by side, from their stored diagnoses."""

from dataclasses import replace
from typing import NamedTuple

from lowtide.diagnosis.group_causes import live_growth
from lowtide.diagnosis.model import Cause, Process, SizeDifference
from lowtide.diagnosis.processes import side_by_side
from lowtide.snapshots.models import Snapshot


class SnapshotPair(NamedTuple):
    rows: list[SizeDifference]
    causes: list[Cause]  # Causes that only show across the two snapshots.


def pair(earlier: Snapshot, later: Snapshot) -> SnapshotPair:
    processes = [*_as_one_file(earlier, "the earlier"), *_as_one_file(later, "the later")]
    sides = side_by_side(processes)
    # That one replica holds more than another is not growth.
    growth = live_growth(processes) if earlier.replica == later.replica else ()
    return SnapshotPair(sides.rows if sides else [], list(growth))


def _as_one_file(snapshot: Snapshot, name: str) -> list[Process]:
    processes = snapshot.diagnosis.processes
    return [replace(one, name=f"{one.name} in {name}", files=[name]) for one in processes]
