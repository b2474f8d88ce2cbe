"""The entry point: turns snapshot files into a diagnosis."""

from collections.abc import Iterable
from dataclasses import replace

from lowtide.diagnosis.causes import causes_in, without_a_cause
from lowtide.diagnosis.group_causes import live_growth, unshared_workers
from lowtide.diagnosis.model import Cause, Diagnosis
from lowtide.diagnosis.processes import group_processes, largest_of, side_by_side
from lowtide.diagnosis.reading import MAX_BYTES, read_files
from lowtide.diagnosis.runtime_causes import runtime_causes
from lowtide.diagnosis.unknowns import unknowns_of


def diagnose(files: Iterable[tuple[str, bytes]], max_bytes: int = MAX_BYTES) -> Diagnosis:
    """Takes (name, content) pairs, the earlier first. Raises InputError for an unreadable one."""
    snapshots, processes = group_processes(read_files(files, max_bytes))
    causes = _one_per_kind(
        [
            *live_growth(processes),
            *(cause for process in processes for cause in causes_in(process)),
            *(cause for process in processes for cause in runtime_causes(process)),
            *unshared_workers(processes),
        ]
    )
    largest = largest_of(processes)
    return Diagnosis(
        summary=causes[0].summary if causes else without_a_cause(largest),
        runtime=largest.runtime,
        allocator=largest.allocator,
        snapshots=snapshots,
        processes=processes,
        causes=causes,
        unknowns=unknowns_of(processes, causes),
        side_by_side=side_by_side(processes),
    )


def _one_per_kind(causes: list[Cause]) -> list[Cause]:
    """Keeps the evidence of the strongest case of each kind, and names every process."""
    causes.sort(key=lambda cause: (cause.confidence != "likely", -(cause.size_bytes or 0)))
    merged: dict[str, Cause] = {}
    for cause in causes:
        first = merged.get(cause.kind, cause)
        names = list(dict.fromkeys(first.processes + cause.processes))
        merged[cause.kind] = replace(first, processes=names)
    return list(merged.values())
