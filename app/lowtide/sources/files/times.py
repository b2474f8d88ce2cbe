"""Times as tools and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser, tz

from lowtide.sources.files import daylight_saving
from lowtide.sources.files.elapsed import SECONDS, UNDATED, elapsed_seconds, match_elapsed
from lowtide.sources.files.errors import CellError, UnclearError, quote
from lowtide.sources.files.options import DateOrder, FileOptions
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, LAST_TIME, InputError

FIRST_FINE_TIME = 900_000_000  # In 1998. Below it, digits such as 202604211700 spell a date.
MAX_TIME_LENGTH = 100
MAX_REMEMBERED = 500_000  # Spellings of times; about a year of minutes.

_NUMBER = re.compile(r"\d+([.,]\d+)?(e\+?\d\d?)?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")  # How a spreadsheet saves a number that is too wide.
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b,?")
_DATE = re.compile(r"^[45]\d{4}[.,]\d{5}|\d{1,4}[/.-]\d\d?[/.-]\d|\d\d:\d\d|^\d{9,19}([.,]\d+)?$")
_NAMED_OFFSET = re.compile(
    r"\(?(?:GMT|UTC) ?(?=[+-]\d)|\)$|(?<=\d{4}) \([A-Za-z ]+\)$|(?<=[+-]\d{4}) [A-Z]{3,5}$"
)
_DAY_NUMBER = re.compile(r"[45]\d{4}([.,]\d+)?")  # From 2009 to 2064, in a spreadsheet.
_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001
_NO_DATES = (datetime(1, 1, 1), datetime(2, 2, 2))  # noqa: DTZ001


def looks_like_time(cell: str) -> bool:
    return bool(_DATE.search(cell.strip()))


def _find_date_order(cells: Iterable[str]) -> DateOrder | None:
    """The order that the dates prove, or None if they read both ways."""
    either_way = True
    for cell in cells:
        if match := _YEAR_LAST.match(cell.strip()):
            first, second = int(match[1]), int(match[3])
            if second > 12:
                return "month-first"
            if first > 12 or match[2] == ".":  # No country writes dots with the month first.
                return "day-first"
            either_way &= first == second
    return "day-first" if either_way else None


class TimeReader:
    """Reads one file's times, and remembers what it had to assume."""

    def __init__(self, options: FileOptions) -> None:
        self._date_order = options.date_order
        self._zone_name = options.timezone
        self._zone = ZoneInfo(options.timezone) if options.timezone else UTC
        self._known: dict[str, int] = {}
        self._day_numbers = False
        self._unzoned = False
        self._repeats: dict[int, int] = {}  # Local times that come twice, and how far apart.
        self._unfolded = False
        self._given_unit = options.time_unit
        self._unit: str | None = None
        self._read_number: Callable[[str], float] = float
        self._elapsed = self._undated = self._of_day = False

    @property
    def zone(self) -> str:
        if self._undated:
            return "none"
        return (self._zone_name or "UTC (assumed)") if self._unzoned else "as in the file"

    def settle(self, first: Sequence[str], every: Callable[[], Iterable[str]]) -> None:
        """Learn how a column is written, from its first cells or, where those cannot tell, all."""
        self._elapsed = self._of_day = False
        cells = [cell.strip() for cell in first if any(map(str.isdigit, cell))]
        self._day_numbers = all(map(_DAY_NUMBER.fullmatch, cells)) and bool(cells)
        if self._date_order is None and any(map(_YEAR_LAST.match, cells)):
            self._date_order = _find_date_order(every())

    def settle_elapsed(
        self, first: Sequence[str], unit: str | None, read: Callable[[str], float]
    ) -> None:
        """In place of `settle`, for times with no date. `unit` is the heading's."""
        clocks = [one["clock"] for one in map(match_elapsed, first) if one and one["clock"]]
        self._elapsed = self._undated = True
        self._of_day = bool(clocks)
        self._unit, self._read_number = self._given_unit or unit, read
        if len({clock.count(":") for clock in clocks}) > 1:
            self._unit = "minutes"  # As ps writes 59:59, and then 01:00:00.
        self._known.clear()

    def unfold(self, times: Ints, sizes: Floats) -> None:
        """Correct one series' times in place, where they pass midnight or the clocks go back."""
        if self._of_day and np.ptp(times) < DAY and {-1, 1} <= {*np.sign(np.diff(times))}:
            times[:] = np.unwrap(times, period=DAY)
        elif self._repeats:
            self._unfolded = True
            rows = np.flatnonzero(np.isin(times, list(self._repeats)))
            for day in np.unique(times[rows] // (100 * DAY)).tolist():  # Each autumn by itself.
                later = daylight_saving.second_pass(
                    times, rows[times[rows] // (100 * DAY) == day], sizes
                )
                times[later] += self._repeats.get(int(times[later].max(initial=0)), HOUR)
        elif (
            self._unzoned
            and not self._zone_name
            and (zones := daylight_saving.zones_that_repeat(times))
        ):
            raise UnclearError(
                "the times name no zone, and repeat the hour in which clocks go back. Name the "
                f"zone with --timezone, such as {zones[0]}.",
                "timezone",
                zones,
            )

    def take_as_utc(self) -> None:
        self._zone_name, self._zone = "UTC", UTC

    def notes(self) -> list[str]:
        if self._undated:
            return ["The times have no date, so they are counted from 1 January 2000, 00:00 UTC."]
        if self._unzoned and not self._zone_name:
            return ["The times name no zone and were read as UTC. If not, set --timezone."]
        if self._repeats and not self._unfolded:
            return ["The hour that repeats when the clocks go back was read as one hour."]
        return []

    def read(self, cells: Sequence[str]) -> Ints:
        with suppress(KeyError):
            return np.fromiter(map(self._known.__getitem__, cells), np.int64, len(cells))
        if len(self._known) > MAX_REMEMBERED:
            if (times := _read_machine_times(cells)) is not None:
                return times
            self._known.clear()
        for index, cell in enumerate(cells):
            if cell not in self._known:
                try:
                    self._known[cell] = self.read_one(cell)
                except InputError as error:
                    raise CellError(index, error) from None
        return self.read(cells)

    def read_one(self, cell: str) -> int:
        text = cell.strip()
        try:
            if self._elapsed:
                time: int | None = self._since_start(text)
            else:
                time = None if self._day_numbers else self._epoch(text)
            if time is None:
                time = self._seconds(self._moment(text))
        except InputError:
            raise
        except (ValueError, ArithmeticError):
            time = -1
        if time is None or not 0 <= time < LAST_TIME:
            such = "90 s or 1:30:00" if self._elapsed else "2026-04-21T17:00:00Z or epoch seconds"
            raise InputError(f"{quote(cell)} is not a time such as {such}.")
        return time

    def _since_start(self, text: str) -> int:
        if not (match := match_elapsed(text)):
            raise ValueError(text)
        if (seconds := elapsed_seconds(match, self._unit, self._read_number)) is None:
            raise UnclearError(
                f"{quote(text)} is a time since the start, in no known unit. Name the unit"
                f"{' of its first part' * (':' in text)} with --time-unit, such as "
                "--time-unit minutes.",
                "time_unit",
                ["minutes", "hours"] if ":" in text else list(SECONDS),
            )
        return UNDATED + round(seconds)

    def _epoch(self, text: str) -> int | None:
        if not _NUMBER.fullmatch(text) or re.fullmatch(r"20\d\d[01]\d[0-3]\d", text):
            return None
        if _ROUNDED.fullmatch(text):
            raise InputError(f"a spreadsheet has rounded the time to {text}. Export it again.")
        number = int(float(text.replace(",", ".")))
        if number < LAST_TIME:
            return number
        fine = (number // per_second for per_second in (10**3, 10**6, 10**9))
        return next((time for time in fine if FIRST_FINE_TIME <= time < LAST_TIME), None)

    def _moment(self, text: str) -> datetime:
        if self._day_numbers and _NUMBER.fullmatch(text):
            return _DAY_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * DAY))
        if match := _YEAR_LAST.match(text):
            if self._date_order is None:
                raise UnclearError(
                    f"{quote(text)} could have the day or the month first. "
                    "Say which with --day-first or --month-first.",
                    "date_order",
                    ["day-first", "month-first"],
                )
            day, month = match.group(1, 3) if self._date_order == "day-first" else match.group(3, 1)
            year = match[4] if len(match[4]) == 4 else f"20{match[4]}"
            text = f"{year}-{month:0>2}-{day:0>2}{text[match.end() :]}"
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if len(text) > MAX_TIME_LENGTH:
            raise ValueError(text)
        # dateutil would read GMT+2 as POSIX does, two hours west, and fill in a missing date.
        text = _NAMED_OFFSET.sub("", text)
        one, other = (parser.parse(text, default=day, tzinfos=self._named) for day in _NO_DATES)
        if one != other or re.match(rf"{one.year}\D(1[3-9]|[23]\d)\D", text):
            raise ValueError(text)
        return one

    def _named(self, name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return tz.tzoffset(name, offset)
        if name and not self._zone_name:
            seasons = [datetime(2026, month, 1, tzinfo=UTC) for month in (1, 7)]
            zones = [
                zone
                for zone in daylight_saving.ZONES
                if name in (one.astimezone(ZoneInfo(zone)).tzname() for one in seasons)
            ]
            reason = f"{name} can mean several time zones. Name one with --timezone."
            raise UnclearError(reason, "timezone", zones)
        return None

    def _seconds(self, moment: datetime) -> int:
        if moment.tzinfo is None:
            self._unzoned = True
            moment = moment.replace(tzinfo=self._zone)
            if self._zone is not UTC and (later := daylight_saving.repeat_seconds(moment)):
                self._repeats[int(moment.timestamp())] = later
        return int(moment.timestamp())


def _read_machine_times(cells: Sequence[str]) -> Ints | None:
    """Epoch or UTC times all at once, for files in which few times repeat."""
    with suppress(ValueError):
        if all(cell.endswith("Z") for cell in cells):
            times = np.array([cell[:-1] for cell in cells], "datetime64[s]").astype(np.int64)
        else:
            numbers = np.array(cells, dtype=np.float64)
            times = np.nan_to_num(numbers / 1000 if numbers[0] > LAST_TIME else numbers)
        if times.min() >= FIRST_FINE_TIME and times.max() < LAST_TIME:
            return times.astype(np.int64)
    return None
