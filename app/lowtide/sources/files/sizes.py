"""Sizes as tools and spreadsheets write them: 1288490188, 1.2 GiB, 1.228,8."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from lowtide.sources.files.errors import MAX_SIZE_BYTES, CellError, UnclearError, quote
from lowtide.sources.files.options import DecimalMark, FileOptions
from lowtide.sources.files.packed import Packed
from lowtide.types import Floats
from lowtide.units import MIB, InputError

MAX_REMEMBERED = 100_000  # Spellings of sizes; those rounded to three digits repeat a lot.
MIN_PEAK_BYTES = 4 * MIB  # A file whose bare numbers all stay below this is hardly in bytes.

UNIT_BYTES: dict[str, int] = {
    "B": 1,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("kMGT", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", 1)},
}
_SPELLED = {"": "", "kilo": "k", "mega": "M", "giga": "G", "kibi": "Ki", "mebi": "Mi", "gibi": "Gi"}
_UNITS = {
    **{unit.lower(): unit for unit in UNIT_BYTES},
    **{unit.lower()[:-1]: unit for unit in UNIT_BYTES if "i" in unit},
    **{f"{prefix}bytes": f"{letter}B" for prefix, letter in _SPELLED.items()},
    "byte": "B",
    **{f"{prefix}bytes": f"{prefix.upper()}iB" for prefix in "kmg"},  # As Windows and sar count.
}
# As Kubernetes and Grafana's "short" unit write them.
_LETTERS = {"k": "kB", "K": "kB", "M": "MB", "G": "GB", "T": "TB", "Mil": "MB", "Bil": "GB"}
# A small m is a thousandth in Kubernetes and mega elsewhere. With ten digits it cannot be mega.
_MILLIBYTES = re.compile(r"(\d{7,16})\d{3}m")
_NO_LIMIT = {"max", "unlimited"}
_EMPTY = {"", "-", "–", "—", "null", "nan", "none", "na", "n/a", "#n/a", "undefined", "no data"}
_SIZE = re.compile(r"\+?([\d.,][\d.,' ’]*?(?:[eE][+-]?\d{1,2})?) ?([A-Za-z]*)")
_NUMBERS = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ’]\d{2,3})*[,' ’]\d{3})(\.\d*)?([eE].+)?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ’]\d{3})+)(,\d*)?([eE].+)?"),
}


def unit_named(word: str) -> str | None:
    return _UNITS.get(word.lower())


def is_empty(cell: str) -> bool:
    return cell.strip().lower() in _EMPTY


def looks_like_size(cell: str) -> bool:
    match = _match(cell)
    return bool(match and (not match[2] or match[2] in _LETTERS or unit_named(match[2])))


class SizeReader:
    """Reads one file's sizes, and remembers what it had to assume. Empty cells become NaN."""

    def __init__(self, options: FileOptions) -> None:
        self.mark = options.decimal_mark
        self.likely_mark: DecimalMark | None = None  # The mark that the format implies, if any.
        self._unit = options.unit
        self._known: dict[str, tuple[float, int]] = {}
        self._units_seen: set[str] = set()
        self._bare_peaks: dict[str, float] = {}
        self._decimal_headings: set[str] = set()

    @property
    def unit(self) -> str:
        units = [unit for unit in UNIT_BYTES if unit in self._units_seen]
        return ", ".join([*units, *(["B (assumed)"] if self._bare_peaks else [])])

    def notes(self) -> list[str]:
        notes = [
            f"{unit} was read as {UNIT_BYTES[unit]:,} bytes. If it means {_binary(unit)}, "
            f"set --unit {_binary(unit)}."
            for unit in sorted(self._decimal_headings)
        ]
        if self._bare_peaks:
            notes.append("The numbers name no unit and were read as bytes. If not, set --unit.")
        return notes

    def check_unit(self) -> None:
        for what, peak in self._bare_peaks.items():
            if peak < MIN_PEAK_BYTES:
                raise UnclearError(
                    f"the {what} name no unit, and the largest, {peak:,.10g}, is too small to be "
                    "bytes. Name the unit with --unit, such as --unit MiB.",
                    "unit",
                    ["KiB", "MiB", "GiB", "kB", "MB", "GB", "B"],
                )

    def read(self, cells: Sequence[str], unit: str | None, what: str = "values") -> Floats:
        """The cells in bytes. `unit` is the heading's; `what` groups bare numbers for checks."""
        numbers = cells.whole_numbers() if isinstance(cells, Packed) else None
        if numbers is None:
            cells = list(cells)
            self.mark = self.mark or _find_mark(cells)
            numbers = self._read_bare(cells)
        sizes: Floats
        if numbers is None:
            if what == "limits":
                cells = ["0" if cell.strip().lower() in _NO_LIMIT else cell for cell in cells]
            numbers, factors = self._read_formatted(cells)
            bare = factors == 0
            sizes = numbers * np.where(bare, self._bare_factor(numbers[bare], unit, what), factors)
        else:
            sizes = numbers * self._bare_factor(numbers, unit, what)
        if what == "limits":  # An unlimited cgroup reports a limit near 2**63.
            sizes[sizes >= MAX_SIZE_BYTES] = 0
        if (wrong := (sizes < 0) | (sizes >= MAX_SIZE_BYTES)).any():
            index = int(wrong.argmax())
            raise CellError(index, _not_a_size(cells[index]))
        return sizes

    def read_scaled(self, cells: Sequence[str], scales: Mapping[str, float]) -> Floats:
        """Numbers that are not sizes, each times the scale of the unit that follows it."""
        cells = list(cells)
        self.mark = self.mark or _find_mark(cells)
        numbers = self._read_bare(cells)
        if numbers is not None:
            numbers *= scales[""]
        else:
            known = {}
            for cell in dict.fromkeys(cells):
                try:
                    known[cell] = math.nan if is_empty(cell) else self._scaled(cell, scales)
                except InputError as error:
                    raise CellError(cells.index(cell), error) from None
            numbers = np.array([known[cell] for cell in cells], np.float64)
        if (wrong := (numbers < 0) | (numbers >= MAX_SIZE_BYTES)).any():
            raise CellError(index := int(wrong.argmax()), _not_a_number(cells[index]))
        return numbers

    def number_reader(self, cells: Sequence[str]) -> Callable[[str], float]:
        """A parser of plain numbers that uses the decimal mark found in these cells."""
        self.mark = self.mark or _find_mark(cells)
        return lambda text: self._scaled(text, {"": 1})

    def _scaled(self, cell: str, scales: Mapping[str, float]) -> float:
        text = unicodedata.normalize("NFKC", cell).strip()
        unit = max(filter(text.endswith, scales), key=len)
        number = self._read_number(text.removesuffix(unit).strip(), cell)
        if number is None:
            raise InputError(_not_a_number(cell))
        return number * scales[unit]

    def _read_bare(self, cells: Sequence[str]) -> Floats | None:
        if (self.mark or self.likely_mark) != "point" and "." in "".join(cells):
            return None
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells] if "" in cells else cells, np.float64)
        return None

    def _read_formatted(self, cells: Sequence[str]) -> Floats:
        """The numbers, and the bytes in each one's own unit, which is 0 where it has none."""
        known = self._known
        if len(known) > MAX_REMEMBERED:
            known.clear()
        for cell in [cell for cell in dict.fromkeys(cells) if cell not in known]:
            try:
                known[cell] = self._read_one(cell)
            except InputError as error:
                raise CellError(cells.index(cell), error) from None
        return np.array([known[cell] for cell in cells], dtype=np.float64).T

    def _read_one(self, cell: str) -> tuple[float, int]:
        if is_empty(cell):
            return math.nan, 0
        match = _match(cell)
        unit = match and (_LETTERS.get(match[2]) or unit_named(match[2]))
        if not match or (match[2] and not unit):
            raise InputError(_not_a_size(cell))
        number = self._read_number(match[1], cell)
        if number is None:
            raise InputError(_not_a_size(cell))
        if unit:
            self._units_seen.add(unit)
        return number, UNIT_BYTES[unit] if unit else 0

    def _read_number(self, text: str, cell: str) -> float | None:
        mark = self.mark or self.likely_mark
        readings = {_number(text, one) for one in ([mark] if mark else _NUMBERS)} - {None}
        if len(readings) > 1:
            raise UnclearError(
                f"the mark in {quote(cell)} could set off thousands or decimals. "
                "Say which with --decimal-mark point or --decimal-mark comma.",
                "decimal_mark",
                ["point", "comma"],
            )
        return readings.pop() if readings else None

    def _bare_factor(self, numbers: Floats, unit: str | None, what: str) -> int:
        peak = float(np.fmax.reduce(numbers, initial=0))
        if peak == 0:
            return 1
        if unit is None or self._unit in (unit, _binary(unit)):
            unit = self._unit
        elif unit != _binary(unit):
            self._decimal_headings.add(unit)
        if unit is None:
            self._bare_peaks[what] = max(peak, self._bare_peaks.get(what, 0))
            return 1
        self._units_seen.add(unit)
        return UNIT_BYTES[unit]


def _match(cell: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", cell).strip().strip("*`~≈ ")  # As typed in Markdown.
    if millibytes := _MILLIBYTES.fullmatch(text):
        text = f"{millibytes[1]} B"
    return _SIZE.fullmatch(text) if len(text) < 50 else None


def _number(text: str, mark: str) -> float | None:
    if match := _NUMBERS[mark].fullmatch(text):
        whole, fraction, exponent = match.groups("")
        with suppress(ValueError):
            return float(re.sub(r"\D", "", whole) + fraction.replace(",", ".") + exponent)
    return None


def _find_mark(cells: Sequence[str]) -> DecimalMark | None:
    """The decimal mark, from the first number that reads only one way."""
    text = "".join(cells)
    if "." not in text and "," not in text:
        return None
    for cell in dict.fromkeys(cells):
        if match := _match(cell):
            point, comma = _number(match[1], "point"), _number(match[1], "comma")
            if (point is None) != (comma is None):
                return "comma" if point is None else "point"
    return None


def _binary(unit: str) -> str:
    return unit if unit == "B" else f"{unit[0].upper()}iB"


def _not_a_number(cell: str) -> str:
    return f"{quote(cell)} is not traffic, CPU or time, such as 12.5. Fix it, or leave it empty."


def _not_a_size(cell: str) -> str:
    return f"{quote(cell)} is not a size such as 536870912 or 1.5 GiB. Fix it, or leave it empty."
