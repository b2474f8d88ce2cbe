"""One row of smaps or pmap, and what the rows say of the program."""

import re
from dataclasses import dataclass

from lowtide.diagnosis.libraries import file_name
from lowtide.units import InputError

MAX_MAPPINGS = 500_000  # Of one process. The kernel allows 65,530 unless told otherwise.
_LIBRARY = re.compile(r"\.(so|node|dll)\b|^memfd:doublemapper")  # The last is .NET's JIT code.


@dataclass(slots=True)
class Mapping:
    start: int
    end: int
    permissions: str  # As in smaps: "rw-p".
    name: str  # Empty when anonymous.
    resident: int
    anonymous: int = 0  # Of a file's mapping, the pages that were copied on write.
    region: str = ""
    label: str = ""  # Some programs label their anonymous memory: "[anon: Go: heap]".

    def __post_init__(self) -> None:
        if self.name.startswith("[anon:"):
            self.name, self.label = "", self.name.removeprefix("[anon:").strip(" ]")

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def is_data(self) -> bool:
        # Old 32-bit kernels make all readable memory executable.
        return not self.name and self.permissions in ("rw-p", "rwxp")

    @property
    def is_reserved(self) -> bool:
        return not self.name and self.permissions == "---p"

    @property
    def is_file(self) -> bool:
        return bool(self.name) and not self.name.startswith("[")

    @property
    def is_program(self) -> bool:
        runs = self.is_file and "x" in self.permissions
        return runs and not _LIBRARY.search(file_name(self.name))


def check_count(mappings: int) -> None:
    if mappings > MAX_MAPPINGS:
        raise InputError(f"A process has over {MAX_MAPPINGS:,} mappings. Give its smaps_rollup.")
