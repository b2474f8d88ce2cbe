"""Named sizes in a log or a printed object, whatever its punctuation."""

import re
from collections.abc import Iterator

from lowtide.units import KIB, MIB

LOG_TAIL_CHARACTERS = 8 * MIB  # Some 70,000 records.
_SIZE = (
    r"(0x[0-9a-f]{1,15}+"
    r"|\d{1,3}+(?:,\d{3}){1,4}(?!\d)|\d{1,15}+(?:\.\d{1,17}+(?:e\+?(?:0?\d|1[0-5]))?)?)"
    r"(?: ?([KMG])i?B)?"
)


def fields(names: str) -> re.Pattern[str]:
    return re.compile(rf"""\b({names})\\?["']?[\s:=|│]++\\?["']?{_SIZE}""")


def records(pattern: re.Pattern[str], text: str) -> Iterator[dict[str, int]]:
    """A name that comes again starts the next record."""
    sizes: dict[str, int] = {}
    for field in pattern.finditer(text[-LOG_TAIL_CHARACTERS:]):
        name, number, unit = field.groups()
        if name in sizes:
            yield sizes
            sizes = {}
        sizes[name] = scaled(number, unit)
    yield sizes


def scaled(number: str, unit: str | None) -> int:
    """Runtimes and scripts divide by 1024, whether they write MB or MiB."""
    value = int(number, 16) if number.startswith("0x") else float(number.replace(",", ""))
    return int(value * KIB ** ("KMG".index(unit) + 1 if unit else 0))
