"""The flags and variables that size a runtime's heap."""

import re
from typing import NamedTuple

from lowtide.types import History, Runtime
from lowtide.units import MIB

_BYTES = r"(?P<size>\d{1,15})(?P<unit>[kmgt]?)"
_PERCENT = r"(?P<percent>\d{1,3}(\.\d+)?)"
_DOTNET = r"(DOTNET|COMPlus)_GCHeapHardLimit"
# The runtime, whether it sets the largest heap or only a floor under it, and the pattern. Any
# other ending, such as a variable, is a value that cannot be read.
_PATTERNS = (
    (Runtime.JVM, True, rf"(?P<name>-Xmx|-XX:MaxHeapSize=){_BYTES}"),
    (Runtime.JVM, True, rf"(?P<name>-XX:MaxRAMPercentage=){_PERCENT}"),
    (Runtime.JVM, False, rf"(?P<name>-Xm[sn]|-XX:(Initial|Min|SoftMax)HeapSize=){_BYTES}"),
    (Runtime.JVM, False, rf"(?P<name>-XX:(Max)?NewSize=){_BYTES}"),
    (Runtime.JVM, False, rf"(?P<name>-XX:InitialRAMPercentage=){_PERCENT}"),
    (Runtime.GO, True, rf"(?P<name>GOMEMLIMIT=){_BYTES}(i?B)?"),
    (Runtime.NODE, True, r"(?P<name>--max[-_](old[-_]space|heap)[-_]size=)(?P<mib>\d{1,9})"),
    (Runtime.NODE, False, r"(?P<name>--max[-_]semi[-_]space[-_]size=)(?P<mib>\d{1,9})"),
    (Runtime.NODE, True, rf"(?P<name>--max[-_]old[-_]space[-_]size[-_]percentage=){_PERCENT}"),
    (Runtime.DOTNET, True, rf"(?P<name>{_DOTNET}=)(0x)?(?P<hex>[0-9a-f]{{1,15}})"),
    (Runtime.DOTNET, True, rf"(?P<name>{_DOTNET}Percent=)(0x)?(?P<hex_percent>[0-9a-f]{{1,2}})"),
)


class HeapSetting(NamedTuple):
    runtime: Runtime
    is_largest: bool
    variable: str
    name: str  # Up to its value, such as "-Xmx" or "GOMEMLIMIT=".
    value: str
    size: int  # 0 for a share.
    share: float  # Of the container's limit.

    @property
    def is_whole_value(self) -> bool:
        return self.name == f"{self.variable}="

    @property
    def is_young(self) -> bool:
        return bool(re.search("-Xmn|NewSize|semi", self.name))

    def bytes_under(self, limit: int) -> int:
        return self.size or round(self.share * limit)

    def value_for(self, size: int, limit: int) -> str:
        """A size in this setting's form, rounded down.

        Java 8 needs a decimal point, and .NET hexadecimal.
        """
        if not self.share:
            unit = {Runtime.JVM: "m", Runtime.GO: "MiB"}.get(self.runtime, "")
            return f"0x{size:X}" if self.runtime is Runtime.DOTNET else f"{size // MIB}{unit}"
        tenths = max(1000 * size // limit, 10)
        forms = {Runtime.JVM: f"{tenths / 10:.1f}", Runtime.DOTNET: f"0x{tenths // 10:X}"}
        return forms.get(self.runtime, f"{tenths // 10}")


def newest_settings(history: History) -> dict[str, str]:
    newest = history.newest_release
    return dict((newest and newest.settings) or {})


def heap_settings(history: History) -> list[HeapSetting]:
    """The newest release's heap settings. In one variable, a later flag overrides an earlier."""
    found = {}
    for variable, text in newest_settings(history).items():
        for word in [f"{variable}={text}", *text.split()]:
            if setting := read_setting(word, variable):
                found[variable, setting.name] = setting
    in_script = {one.name for one in found.values() if not one.is_whole_value}
    return [one for one in found.values() if not (one.is_whole_value and one.name in in_script)]


def without_overridden(settings: list[HeapSetting]) -> list[HeapSetting]:
    """A share of the limit is ignored where the largest heap is given as a size."""
    is_fixed = any(one.is_largest and one.size for one in settings)
    return [one for one in settings if not (is_fixed and one.is_largest and one.share)]


def read_setting(word: str, variable: str = "") -> HeapSetting | None:
    """Parse a flag, or a variable written as NAME=value."""
    for runtime, is_largest, pattern in _PATTERNS:
        if match := re.fullmatch(pattern, word, re.IGNORECASE):
            name, amount = match["name"], _amount(match.groupdict())
            if any(amount):
                return HeapSetting(runtime, is_largest, variable, name, word[len(name) :], *amount)
    return None


def _amount(parts: dict[str, str]) -> tuple[int, float]:
    if "size" in parts:
        return int(parts["size"]) * 1024 ** " kmgt".index(parts["unit"].lower() or " "), 0
    if "mib" in parts or "hex" in parts:
        return int(parts.get("mib", "0")) * MIB + int(parts.get("hex", "0"), 16), 0
    return 0, (float(parts.get("percent", "0")) + int(parts.get("hex_percent", "0"), 16)) / 100
