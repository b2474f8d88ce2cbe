"""The readers' size limits, and errors that say where a file is wrong."""

from lowtide.units import GIB, MIB, InputError, format_bytes

MAX_TEXT_BYTES = 4 * GIB  # Tables and logs are read in pieces, so this only bounds the time.
MAX_DOCUMENT_BYTES = 128 * MIB  # JSON and workbooks, which are far slower to read than text.
MAX_LINE_BYTES = 16 * MIB  # Room for a header of thousands of Prometheus label sets.
MAX_VALUES = 50_000_000  # Rows times columns of values; ten million plain rows have 20 million.
MAX_LINES = 50_000_000
MAX_COLUMNS = 20_000
MAX_SERIES = 500_000
MAX_NAME_LENGTH = 253  # The longest name in Kubernetes.
MAX_SIZE_BYTES = 2**53  # 8 PiB, past which a float loses whole bytes.


class PlacedError(InputError):
    """A fault at a known place in a file, such as "line 7"."""

    def __init__(self, place: str, reason: str) -> None:
        super().__init__(f"{place}: {reason}")
        self.place, self.reason = place, reason

    def __reduce__(self) -> tuple[object, ...]:
        return PlacedError, (self.place, self.reason)


class UnclearError(InputError):
    """The file can be read in several ways. `option`, a field of FileOptions, settles which."""

    def __init__(self, reason: str, option: str, choices: list[str]) -> None:
        super().__init__(reason)
        self.option, self.choices = option, choices

    def __reduce__(self) -> tuple[object, ...]:
        return UnclearError, (str(self), self.option, self.choices)


class CellError(InputError):
    """A fault in one of a run of cells. The caller knows which line that is."""

    def __init__(self, index: int, reason: str | InputError) -> None:
        super().__init__(str(reason))
        self.index, self.reason = index, reason


def placed(place: str, error: InputError) -> InputError:
    """The error prefixed with its place, keeping its choices if it has any."""
    while isinstance(error, CellError) and isinstance(error.reason, InputError):
        error = error.reason
    if isinstance(error, UnclearError):
        return UnclearError(f"{place}: {error}", error.option, error.choices)
    return PlacedError(place, str(error))


def listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:8])) + ", ..." * (len(names) > 8)


def quote(text: object) -> str:
    """A value from a file, short and with its control characters spelled out."""
    shown = str(text)
    return repr(shown if len(shown) <= 60 else f"{shown[:57]}...")


def too_many(what: str, most: int) -> InputError:
    return InputError(f"it has more than {most:,} {what}. Split it into several files.")


def too_large(most_bytes: int) -> InputError:
    return InputError(
        f"it holds more than {format_bytes(most_bytes)} unpacked. Split it into several files."
    )
