"""Works out what each column of a table holds. A column counts as memory only on evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lowtide.sources.files.errors import UnclearError, listed, quote
from lowtide.sources.files.labels import (
    NAMING,
    Bound,
    Label,
    mentions_memory,
    naming_role,
    read_heading,
    words,
)
from lowtide.sources.files.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    cell_at,
    is_time_heading,
    named_by,
    spelled,
)
from lowtide.sources.files.load import LoadColumn, load_named
from lowtide.sources.files.parsed_file import Draft
from lowtide.sources.files.sizes import is_empty, looks_like_size, unit_named
from lowtide.types import Metric
from lowtide.units import InputError

LARGE_DIGITS = 6  # A column of bare numbers that are all shorter is hardly in bytes.
MAX_CHOICES = 12


class _Column(NamedTuple):
    label: Label
    cells: Row  # A sample, without the empty ones.

    @property
    def is_numeric(self) -> bool:
        return any(map(looks_like_size, self.cells))

    @property
    def has_suffixes(self) -> bool:
        return any(re.search(r"\d ?([A-Za-z]*B|[KMGT]i)\W*$", cell) for cell in self.cells)

    @property
    def is_large(self) -> bool:
        large = rf"\d{{{LARGE_DIGITS}}}|\d([,. ']\d{{3}}){{2}}|\d[eE]\+?\d|\d ?[A-Z]"
        return any(re.search(large, re.sub(r"^(\d+)\.\d+$", r"\1", cell)) for cell in self.cells)


def place_columns(layout: Layout, titles: Sequence[Row], rows: Sequence[Row], draft: Draft) -> None:
    header, option, body = layout.header, draft.options.memory_column, rows[:SAMPLE_ROWS]
    if "resourcequota" in map(spelled, header):
        raise InputError("it holds namespaces' quotas. Export the memory that pods use.")
    columns, roles = _read_columns(layout, _read_titles(titles), body, named_by(option, header))
    texts = {at for at in roles if not columns[at].is_numeric}
    if any(columns[at].cells for at in texts) or any(
        at not in roles and _is_measure(one.label) and not one.label.names and header[at].strip()
        for at, one in columns.items()
        if not one.label.not_memory
    ):
        layout.names = _pick_names(header, roles)
        columns = {at: one for at, one in columns.items() if at not in roles}
    _name_by_any_column(layout, rows, draft)
    columns = {at: one for at, one in columns.items() if at not in layout.names.values()}
    measures = _pick_measures(layout, columns, draft)
    owners = {columns[at].label.identity("") for at in measures}
    several = len(owners) > 1 or any(replica for _, replica in owners)
    bounds = [at for at, one in columns.items() if _is_bound(layout, at, one, body, several)]
    labels = {at: columns[at].label for at in sorted(measures + bounds)}
    layout.values = _tell_apart(layout, labels, is_chosen=bool(option))
    _keep_to_one_clock(layout, body)
    placed = {*layout.values, *layout.loads, *layout.time}
    draft.left_out += [quote(header[at]) for at in columns if at not in placed]


def _read_columns(
    layout: Layout, titles: Label, body: Sequence[Row], chosen: list[int]
) -> tuple[dict[int, _Column], dict[int, str]]:
    """The columns that may hold numbers or names, and each naming column's role, such as pod."""
    columns: dict[int, _Column] = {}
    roles: dict[int, str] = {}
    for at, heading in enumerate(layout.header):
        cells = [cell for row in body if not is_empty(cell := cell_at(row, at))]
        is_numeric = any(map(looks_like_size, cells))
        if at in layout.time or is_time_heading(heading):
            continue
        if not heading.strip() and not (is_numeric and at > layout.time[0]):
            continue
        label = read_heading(heading)
        if words(heading) == ["cache"] and "rss" in map(spelled, layout.header):
            label = Label(quantity=Metric.CACHE, says_memory=True)
        unit = unit_named(cell_at(layout.units, at).strip(" ()[]"))
        label = label.within(Label(unit=unit)).within(titles)
        load = load_named(layout.said(at))
        if at in chosen:
            label = replace(label, not_memory=False)
            label = label if _is_measure(label) else replace(label, quantity=None)
        elif role := naming_role(heading):
            roles[at] = role
        elif load and _fits(load, cells, layout):
            layout.loads[at] = load
            label = replace(label, not_memory=True)
        elif load or "%" in "".join([*cells[:5], cell_at(layout.units, at)]):
            label = replace(label, not_memory=True)
        elif cells and not is_numeric and label.names and not label.says_memory:
            continue
        columns[at] = _Column(label, cells)
    return columns, roles


def _name_by_any_column(layout: Layout, rows: Sequence[Row], draft: Draft) -> None:
    """Take a text column for names if it tells same-time rows apart, or repeats in a cycle."""
    if layout.names.keys() & {"pod", "replica"}:
        return
    known = [*layout.time, *layout.names.values()]
    moments = [tuple(cell_at(row, at) for at in known) for row in rows]
    distinct = len(set(moments))
    for at, heading in enumerate(layout.header):
        first = cell_at(rows[0], at) if rows else ""
        if at in known or is_empty(first) or looks_like_size(first) or not re.match(r"\D", first):
            continue
        cells = [cell_at(row, at) for row in rows]
        count = len(set(cells))
        tells_apart = len(set(zip(moments, cells, strict=True))) > 1.2 * distinct
        takes_turns = not layout.names and cells[count:] == cells[:-count]
        if 1 < count <= len(cells) / 2 and (tells_apart or takes_turns):
            layout.names["replica" if layout.names else "job"] = at
            draft.notes.append(f"The rows were told apart by {quote(heading)}.")
            return


def _pick_measures(layout: Layout, columns: dict[int, _Column], draft: Draft) -> list[int]:
    """Choose the memory columns: by --memory-column, else by heading, else by their units."""
    header, option = layout.header, draft.options.memory_column
    numeric = [at for at, one in columns.items() if one.is_numeric]
    if option:
        if chosen := [at for at in named_by(option, header) if at in columns]:
            return chosen
        raise _which(f"no column of sizes is named {quote(option)}.", header, numeric)
    possible = {
        at: one
        for at, one in columns.items()
        if _is_measure(one.label)
        and not one.label.not_memory
        and (one.is_numeric or not one.cells or not one.label.names or one.label.says_memory)
        and (header[at].strip() or not layout.names)
        and (not naming_role(header[at]) or one.is_large)
    }
    if not possible:
        reason = "no heading names the size of memory in use. Name that column memory_bytes."
        raise _which(reason, header, [at for at in numeric if "%" not in header[at]])
    replicas = [at for at, one in possible.items() if one.label.identity("")[1]]
    said = [at for at, one in possible.items() if one.label.says_memory]
    if any(possible[at].cells for at in said):
        # Beside a usage column, a constant "size" or "max" column is an allocation, not usage.
        fixed = {at for at in said if _is_allotted(header[at], possible[at].cells)}
        owners = [possible[at].label.names for at in said]
        caches = [
            at
            for at, one in possible.items()
            if one.label.quantity is Metric.CACHE and one.label.names in owners
        ]
        return sorted({*said, *replicas, *caches} - fixed or fixed)
    # Grafana leaves the column of a series that has not begun empty.
    empty = {at for at, one in possible.items() if not "".join(one.cells).strip("0., ")}
    sized = [
        at
        for at, one in possible.items()
        if one.has_suffixes or (one.label.unit and (one.label.unit != "B" or one.is_large))
    ]
    plain = [at for at, one in possible.items() if not one.label.names]
    filled = [at for at in possible if at not in empty]
    best = sorted({*sized, *replicas}) if sized else filled or sorted(empty)
    if layout.names or not _is_wide(header, {at: possible[at] for at in best}):
        hinted = [
            at for at in best if mentions_memory(header[at]) and not possible[at].label.is_part
        ]
        best = hinted or [at for at in best if at in plain and layout.names] or best
        if len(best) > 1 and not layout.names:
            raise _which("no heading says which column is the memory.", header, best, all_too=True)
    if len(best) == 1 and best[0] not in (*plain, *replicas):
        # Beside other metrics, a size may as well be of a disk or an upload.
        only, others = possible[best[0]].label, set(numeric) - layout.loads.keys()
        is_bare_size = only.unit and not (only.is_part or mentions_memory(header[best[0]]))
        if is_bare_size and any(columns[at].label.not_memory for at in others):
            raise _which("no heading says which column is the memory.", header, best)
    if len(best) == 1 and not (sized or replicas or plain):
        heading, others = quote(header[best[0]]), set(numeric) - {*best, *layout.loads}
        if others and not (possible[best[0]].is_large or mentions_memory(heading)):
            raise _which("no heading says which column is the memory.", header, numeric)
        if others or layout.names:
            draft.notes.append(f"{heading} was taken for the memory. If not, set --memory-column.")
    return best if layout.names else sorted({*best, *empty})


def _is_allotted(heading: str, cells: Row) -> bool:
    said = {word for word in words(heading) if not unit_named(word)} - {"mem", "memory"}
    return said in ({"size"}, {"max"}) and len(set(cells)) == 1 < len(cells)


def _is_wide(header: Row, columns: dict[int, _Column]) -> bool:
    """Whether the columns are one metric of several workloads, not several metrics of one."""
    if sum(one.label.is_part for one in columns.values()) > len(columns) / 2:
        return False
    others = {at: one for at, one in columns.items() if not one.label.identity("")[1]}
    if all(one.has_suffixes or one.label.unit or one.is_large for one in others.values()):
        return True
    is_metric = any(re.search(r"_\D*$|[a-z][A-Z]", header[at]) for at in others)
    return not (is_metric or any(one.is_large for one in columns.values()))


def _is_bound(layout: Layout, at: int, column: _Column, body: Sequence[Row], several: bool) -> bool:
    label, said = column.label, layout.said(at)
    if _is_measure(label) or label.not_memory:
        return False
    if "quota" in said and not label.names:  # Beside pods, a quota is the namespace's.
        return not (several or layout.names.keys() & {"pod", "namespace"})
    if mentions_memory(layout.header[at]):
        return True
    if label.names:
        return not layout.names and (several or column.has_suffixes or column.is_large)
    owners = {tuple(cell_at(row, one) for one in layout.names.values()) for row in body}
    # A setting seldom changes, unlike a count of the requests that were served.
    is_count = not (column.has_suffixes or label.unit) and len(set(column.cells)) > 2 * len(owners)
    return not (label.quantity is Bound.REQUEST and is_count)


def _tell_apart(layout: Layout, labels: dict[int, Label], is_chosen: bool) -> dict[int, Label]:
    """Resolve columns that mean the same: equal headings are replicas, others need a choice."""
    header = layout.header
    alike: dict[object, list[int]] = defaultdict(list)
    alone = sum(map(_is_measure, labels.values())) == 1
    for at, label in labels.items():
        if layout.names or (alone and label.is_part):
            labels[at] = replace(label, names={})
        alike[labels[at].identity(""), label.quantity, label.stat].append(at)
    for same in (same for same in alike.values() if len(same) > 1):
        first = labels[same[0]]
        ours = [at for at in same if spelled(header[at]) in ("memorybytes", "limitbytes")]
        bare = {tuple(word for word in words(header[at]) if not unit_named(word)) for at in same}
        if not layout.names and (len({header[at] for at in same}) == 1 or first.identity("")[1]):
            for at in same[1:] if _is_measure(first) and not first.identity("")[1] else ():
                labels[at] = replace(first, names={**first.names, "replica": f"column {at + 1}"})
        elif is_chosen and _is_measure(first):
            role = "container" if layout.names else "series"
            labels |= {at: replace(labels[at], names={role: spelled(header[at])}) for at in same}
        elif len(ours) == 1 or len(bare) == 1 < len({labels[at].unit for at in same}):
            for at in set(same) - {(ours or same)[0]}:
                del labels[at]
        else:
            both = f"{quote(header[same[0]])} and {quote(header[same[1]])} could both be the"
            if not _is_measure(first):
                raise InputError(f"{both} {first.quantity}. Remove one of the two columns.")
            raise _which(f"{both} {first.quantity or 'memory'}.", header, same, all_too=True)
    return labels


def _keep_to_one_clock(layout: Layout, body: Sequence[Row]) -> None:
    """Of tables pasted side by side, use the time column that belongs to the memory columns."""
    name = layout.header[layout.time[0]]
    clocks = [at for at, heading in enumerate(layout.header) if heading == name and name.strip()]
    if all(len({cell_at(row, at) for at in clocks} - {""}) < 2 for row in body):
        return

    def clock(column: int) -> int:
        return max((at for at in clocks if at < column), default=clocks[0])

    if len(used := set(map(clock, layout.values))) > 1:
        raise InputError(
            f"the columns named {quote(name)} hold different times. Export the series "
            "joined by time, or each to a file of its own."
        )
    layout.time = [*used]
    layout.loads = {at: load for at, load in layout.loads.items() if clock(at) in used}


def _which(reason: str, header: Row, columns: list[int], all_too: bool = False) -> InputError:
    if not columns:
        return InputError(reason)
    choices = [header[at].strip() or str(at + 1) for at in columns]
    return UnclearError(
        f"{reason} Choose from {listed(choices)} with --memory-column.",
        "memory_column",
        choices[:MAX_CHOICES] + [", ".join(choices)] * all_too,
    )


def _read_titles(rows: Sequence[Row]) -> Label:
    """The measure and the unit, where titles name just one of each."""
    said = words(" ".join(cell for row in rows for cell in row))
    measures = {Metric(word) for word in said if word in ("rss", "pss")}
    measures |= {Metric.WORKING_SET for word in said if word == "working" and "set" in said}
    units = {
        unit_named(word)
        for before, word in zip(["", *said], said, strict=False)
        if len(word) > 1 and not before.isdigit()  # Not the GiB of "limit 2 GiB".
    } - {None}
    return Label(
        quantity=measures.pop() if len(measures) == 1 else None,
        unit=units.pop() if len(units) == 1 else None,
    )


def _fits(load: LoadColumn, cells: Row, layout: Layout) -> bool:
    """Whether this is the first traffic or CPU column, and holds no words or percentages."""
    return (
        all(other.metric is not load.metric for other in layout.loads.values())
        and not any("%" in cell for cell in cells)
        and (not cells or any(cell.lstrip()[0].isdigit() for cell in cells))
    )


def _is_measure(label: Label) -> bool:
    return not isinstance(label.quantity, Bound)


def _pick_names(header: Row, roles: dict[int, str]) -> dict[str, int]:
    """The best column for each part of a name: `replica` before `host`."""

    def rank(column: int) -> int:
        heading = spelled(header[column])
        return next(at for at, name in enumerate(NAMING[roles[column]]) if heading.startswith(name))

    names = {roles[column]: column for column in sorted(roles, key=rank, reverse=True)}
    if "workload" in names and "series" in names and spelled(header[names["series"]]) == "name":
        del names["series"]  # Beside a workload, a bare "name" is somebody's own column.
    if "pod" in names and "service" in names and words(header[names["service"]]) == ["resource"]:
        names["series"] = names.pop("service")  # In Kubernetes, it says memory or cpu.
    return names
