"""The result of reading one file, and the draft that a reader fills in on the way."""

from dataclasses import dataclass, field
from pathlib import PurePath

from lowtide.sources.files.history_builder import HistoryBuilder
from lowtide.sources.files.labels import clean_name
from lowtide.sources.files.merge import merge_histories
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.sizes import SizeReader
from lowtide.sources.files.times import TimeReader
from lowtide.sources.runtimes.reports import ExportedSeries
from lowtide.types import History
from lowtide.units import plural


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """One file's histories, and what was understood of it."""

    name: str
    format: str
    histories: list[History]
    columns: dict[str, str]  # What each column that was used is taken for, by its heading.
    unit: str
    zone: str
    rows: int
    skipped: int  # Empty values.
    notes: list[str]  # What was assumed, and the option that settles it.
    exported: list[ExportedSeries] = field(default_factory=list)  # Runtime metrics, not yet joined.
    stands_in: bool = False  # The file has no measure, so a runtime's metric is used.
    digest: str = ""  # The file's SHA-256, to recognise a repeated import.


@dataclass
class Draft:
    """A file that is being read. Each format's reader fills this in."""

    name: str
    options: FileOptions
    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # Columns and series that are not memory.
    notes: list[str] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)  # From formats that build their own.
    exported: list[ExportedSeries] = field(default_factory=list)
    set_aside: set[str] = field(default_factory=set)  # The names of runtimes' metrics.
    reads_runtimes: bool = True  # If False, runtimes' metrics are read as plain memory.

    def __post_init__(self) -> None:
        stem = PurePath(self.name.removesuffix(".gz")).stem.encode(errors="replace").decode()
        self.samples = HistoryBuilder(
            clean_name(self.options.name or stem) or "workload", self.options
        )
        self.times = TimeReader(self.options)
        self.sizes = SizeReader(self.options)

    def finish(self, format_name: str, unit: str = "B") -> ParsedFile:
        self.sizes.check_unit()
        histories = merge_histories(self.histories + self.samples.histories())
        notes = [*self.notes, *self.times.notes(), *self.sizes.notes()]
        if left_out := list(dict.fromkeys(self.left_out)):
            more = f" and {len(left_out) - 5:,} more" if len(left_out) > 5 else ""
            notes.append(f"Left out, as not memory: {', '.join(left_out[:5])}{more}.")
        notes += _spelled_two_ways(histories)
        if self.samples.repeated:
            notes.append(
                f"{plural(self.samples.repeated, 'value')} had the same replica and time as "
                "another. The larger was kept."
            )
        unit, zone, skipped = self.sizes.unit or unit, self.times.zone, self.samples.skipped
        understood = self.columns, unit, zone, self.rows, skipped, notes
        return ParsedFile(self.name, format_name, histories, *understood, self.exported)


def _spelled_two_ways(histories: list[History]) -> list[str]:
    """A note on the first two names that differ only as a typing slip would make them."""
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    for history in histories:
        for series in history.series:
            names = (*history.key, series.replica)
            earlier = spellings.setdefault(
                tuple(one.casefold().rstrip(".") for one in names), names
            )
            for one, other in zip(earlier, names, strict=True):
                if one != other:
                    return [
                        f"{one!r} and {other!r} were kept apart. Spell them alike to join them."
                    ]
    return []
