"""Reads a table of any layout, a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, islice

import numpy as np

from lowtide.sources.files import errors
from lowtide.sources.files.columns import place_columns
from lowtide.sources.files.elapsed import match_elapsed, time_unit_named
from lowtide.sources.files.errors import CellError, PlacedError, placed, quote
from lowtide.sources.files.labels import (
    Bound,
    Label,
    clean_name,
    is_no_container,
    read_heading,
    read_tags,
    tags_in,
)
from lowtide.sources.files.layout import (
    Layout,
    NoHeaderError,
    Row,
    cell_at,
    find_header,
    find_times,
    is_aside,
    spelled,
    units_below,
)
from lowtide.sources.files.load import MOST_CORES, LoadColumn, load_series, looks_repeated
from lowtide.sources.files.merge import runs
from lowtide.sources.files.packed import distinct
from lowtide.sources.files.parsed_file import Draft
from lowtide.sources.files.times import looks_like_time
from lowtide.types import Floats, History, Ints, Metric, WorkloadKey
from lowtide.units import InputError, plural


class RowBlock:
    """Some rows of a table, given by row or, if all are of one width, by column."""

    def __init__(
        self, lines: Sequence[int], rows: Sequence[Row] = (), columns: Sequence[Row] = ()
    ) -> None:
        self.lines = lines  # Where each row starts.
        self._rows, self._columns = rows, columns

    def rows(self) -> Sequence[Row]:
        return self._rows or list(zip(*self._columns, strict=True))

    def columns(self) -> Sequence[Row]:
        """The block by column. Empty if the rows differ in width."""
        if self._columns or len(set(map(len, self._rows))) > 1:
            return self._columns
        return list(zip(*self._rows, strict=True))


def read_table(blocks: Callable[[], Iterator[RowBlock]], draft: Draft) -> Layout:
    """Add a table's samples to the draft. `blocks` starts from the top each time it is called."""
    head = next(blocks(), RowBlock([]))
    layout, first = _find_layout(head, draft)
    draft.columns |= layout.describe()
    said = layout.said(layout.time[-1])
    if said[-1:] in (["utc"], ["gmt"]):
        draft.times.take_as_utc()

    def body() -> Iterator[RowBlock]:
        return chain([first], islice(blocks(), 1, None))

    def dates(blocks: Iterable[RowBlock]) -> Iterator[str]:
        at = layout.time[0]
        return (row[at] for block in blocks for row in block.rows() if at < len(row))

    cells = list(dates([first]))
    if layout.is_elapsed:
        draft.times.settle_elapsed(cells, time_unit_named(said), draft.sizes.number_reader(cells))
    else:
        draft.times.settle(cells, lambda: dates(body()))
    columns = _Columns(layout, draft)
    for block in body():
        columns.add(block)
    columns.finish()
    return layout


def _find_layout(head: RowBlock, draft: Draft) -> tuple[Layout, RowBlock]:
    """The table's layout, and the first rows below its header."""
    rows = head.rows()
    if not (found := find_header(rows, draft.options.time_column)):
        raise NoHeaderError
    index, times = found
    if len(rows[index]) > errors.MAX_COLUMNS:
        raise errors.too_many("columns", errors.MAX_COLUMNS)
    layout = Layout(rows[index], units_below(rows, index))
    first = index + 1 + bool(layout.units)
    body = [row for row in rows[first:] if not is_aside(row, layout.header)]
    try:
        find_times(layout, times, body, draft.options)
        place_columns(layout, rows[:index], body, draft)
    except InputError as error:
        raise placed(f"line {head.lines[index]}", error) from None
    return layout, RowBlock(head.lines[first:], rows[first:])


class _Columns:
    """The rows read so far, as arrays. Each distinct set of names has a number."""

    def __init__(self, layout: Layout, draft: Draft) -> None:
        self.layout, self.draft = layout, draft
        self.numbers: dict[tuple[str, ...], int] = {}
        self.labels: list[Label] = []
        self.owners: list[Ints] = []
        self.times: list[Ints] = []
        self.sizes: dict[int, list[Floats]] = {at: [] for at in layout.values | layout.loads}

    def add(self, block: RowBlock) -> None:
        # Nearly every block is regular, and is spared the look at each row.
        if len(columns := block.columns()) == len(self.layout.header):
            with suppress(CellError):
                self._add(columns)
                return
        block = self._data_rows(block)
        try:
            if block.lines:
                self._add(block.columns())
        except CellError as error:
            raise placed(f"line {block.lines[error.index]}", error) from None

    def finish(self) -> None:
        if not self.times:
            return
        owners = np.concatenate(self.owners)
        self.owners.clear()
        order = np.argsort(owners.astype(np.min_scalar_type(len(self.labels))), kind="stable")
        groups = [
            (owners[order[first]], slice(first, last + 1)) for first, last in runs(owners[order])
        ]
        times = np.concatenate(self.times)[order]
        self.times.clear()
        del owners
        self._leave_out_other_metrics()
        joined = any(heading.names for heading in self.layout.values.values())
        for column, heading in self.layout.values.items():
            sizes = np.concatenate(self.sizes.pop(column))[order]
            if column == next(iter(self.layout.values)):
                for _, rows in groups:
                    self.draft.times.unfold(times[rows], sizes[rows])
            if joined and not self.layout.names and isinstance(heading.quantity, Bound):
                # Where series are joined by time, an empty limit is just not sampled then.
                sampled = ~np.isnan(sizes)
                self.draft.samples.add(heading, times[sampled], sizes[sampled])
                continue
            for owner, rows in groups:
                label = _combine(heading, self.labels[owner])
                if not label.not_memory:
                    self.draft.samples.add(label, times[rows], sizes[rows])
        for column, load in self.layout.loads.items():
            values = np.concatenate(self.sizes.pop(column))[order]
            parts = [(self.labels[owner], times[rows], values[rows]) for owner, rows in groups]
            self._add_load(quote(self.layout.header[column]), load, parts)

    def _leave_out_other_metrics(self) -> None:
        """If a column of metric names includes a memory metric, drop the rows of other metrics."""
        column = self.layout.names.get("series")
        if column is None or not spelled(self.layout.header[column]).startswith("me"):
            return
        measures = [not isinstance(one.quantity, Bound) for one in self.labels]
        if any(one.says_memory for one in compress(self.labels, measures)):
            for cells, number in compress(self.numbers.items(), measures):
                label = self.labels[number]
                if label.names.get("series") and not (label.says_memory or label.not_memory):
                    self.labels[number] = replace(label, not_memory=True)
                    self.draft.left_out.append(quote(cells[[*self.layout.names].index("series")]))

    def _add_load(
        self, name: str, load: LoadColumn, parts: list[tuple[Label, Ints, Floats]]
    ) -> None:
        draft, headings = self.draft, self.layout.values.values()
        measured = [one for one in headings if not isinstance(one.quantity, Bound)]
        owners = {draft.samples.owner(one) for one in measured}
        if load.metric is Metric.REQUESTS and len(owners) > 1:
            owners = {(key, "") for key, _ in owners}  # One column beside a workload's replicas.
        peak = max(np.fmax.reduce(values, initial=0) for *_, values in parts)
        if len(owners) > 1 or (load.is_guess and peak > MOST_CORES * load.scale):
            draft.left_out.append(name)  # The column's workload or unit is unknown.
            return
        if load.is_guess:
            draft.notes.append(f"Bare numbers in {name} were read as cores.")
        workloads: dict[WorkloadKey, list[tuple[str, Ints, Floats]]] = defaultdict(list)
        for label, times, values in parts:
            if not label.not_memory:
                key, replica = draft.samples.owner(label.within(measured[0]))
                workloads[key].append((replica, times, values))
        histories = [History(key, load_series(load, own)) for key, own in workloads.items()]
        draft.samples.loads += histories
        if any(looks_repeated(history.series) for history in histories):
            draft.notes.append(
                f"Replicas have equal values in {name}, which were added up. If each row holds "
                "the workload's total, put total in the heading."
            )

    def _read_times(self, columns: Sequence[Row]) -> Ints:
        parts, places = distinct([columns[column] for column in self.layout.time])
        cells = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
        try:
            return self.draft.times.read(cells)[places]
        except CellError as error:
            raise CellError(places.tolist().index(error.index), error) from None

    def _add(self, columns: Sequence[Row]) -> None:
        times = self._read_times(columns)
        owners = self._read_owners(columns, len(times))
        sizes = {at: self._read_sizes(columns[at], at, owners) for at in self.layout.values}
        for at, load in self.layout.loads.items():
            sizes[at] = self.draft.sizes.read_scaled(columns[at], load.suffixes)
        self.owners.append(owners)
        self.times.append(times)
        for column, part in sizes.items():
            self.sizes[column].append(part)
        self.draft.rows += len(times)
        if self.draft.rows * len(sizes) > errors.MAX_VALUES:
            raise errors.too_many("values", errors.MAX_VALUES)

    def _read_owners(self, columns: Sequence[Row], length: int) -> Ints:
        names = [columns[column] for column in self.layout.names.values()] or [[""] * length]
        parts, places = distinct(names)
        combinations = list(zip(*parts, strict=True))
        for place, cells in enumerate(combinations):
            if cells not in self.numbers:
                try:
                    self.labels.append(self._label(cells))
                except InputError as error:
                    raise CellError(places.tolist().index(place), str(error)) from None
                self.numbers[cells] = len(self.numbers)
        if len(self.numbers) > errors.MAX_SERIES:
            raise errors.too_many("series", errors.MAX_SERIES)
        return np.array([self.numbers[cells] for cells in combinations], np.int64)[places]

    def _label(self, cells: Row) -> Label:
        given = dict(zip(self.layout.names, cells, strict=False))
        series = given.pop("series", "")
        names = {role: name for role, cell in given.items() if (name := clean_name(cell))}
        if tags := tags_in(names.get("job", "")):  # Datadog's group.
            del names["job"]
            names |= read_tags(tags).names
        named = self.draft.options.name or names.keys() & {
            "workload",
            "service",
            "pod",
            "container",
        }
        if "workload" in given and not named:
            raise InputError("the workload is empty. Fill it in, or give one with --name.")
        if is_no_container(names):
            return Label(not_memory=True)
        label = Label(names).within(read_heading(series))
        if label.not_memory:
            self.draft.left_out.append(quote(series))
        return label

    def _read_sizes(self, cells: Row, column: int, owners: Ints) -> Floats:
        heading = self.layout.values[column]
        if "series" not in self.layout.names:
            return self._read_cells(cells, heading)
        # Each series has its own unit, and some are not sizes at all.
        cells, sizes = list(cells), np.full(len(cells), np.nan)
        alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for owner in np.unique(owners).tolist():
            if not (label := self.labels[owner]).not_memory:
                alike[label.unit, label.quantity].append(owner)
        for group in alike.values():
            rows = np.flatnonzero(np.isin(owners, group)).tolist()
            label = _combine(heading, self.labels[group[0]])
            try:
                sizes[rows] = self._read_cells([cells[row] for row in rows], label)
            except CellError as error:
                raise CellError(rows[error.index], error) from None
        return sizes

    def _read_cells(self, cells: Row, label: Label) -> Floats:
        what = f"{label.quantity}s" if isinstance(label.quantity, Bound) else "values"
        return self.draft.sizes.read(cells, label.unit, what)

    def _data_rows(self, block: RowBlock) -> RowBlock:
        """The rows that hold samples, each as wide as the header."""
        width = len(self.layout.header)
        lines, rows = [], []
        for line, row in zip(block.lines, block.rows(), strict=True):
            if not any(row):
                continue
            cells = [*row[:width], *[""] * (width - len(row))]
            time = cells[self.layout.time[0]]
            is_time = match_elapsed(time) if self.layout.is_elapsed else looks_like_time(time)
            if not is_time and is_aside(row, self.layout.header):
                continue
            if not time and not any(cell_at(row, at) for at in self.layout.values):
                continue  # A table beside this one is longer.
            if any(cell.strip() for cell in row[width:]) or len(row) <= min(self.layout.values):
                raise PlacedError(
                    f"line {line}",
                    f"the row that starts {quote(row[0])} has {plural(len(row), 'field')}, and the "
                    f"header {width}. Fix or remove it; a value with a separator needs quotes.",
                )
            lines.append(line)
            rows.append(cells)
        return RowBlock(lines, rows)


def _combine(heading: Label, row: Label) -> Label:
    """Merge the two labels. The row's wins, unless the column holds limits or requests."""
    label = row.within(heading)
    return (
        replace(label, quantity=heading.quantity) if isinstance(heading.quantity, Bound) else label
    )
