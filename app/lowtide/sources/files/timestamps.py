"""Finds the times in a log's lines, and supplies the year or the date that they leave out."""

import re
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from lowtide.sources.files.elapsed import UNDATED
from lowtide.sources.files.parsed_file import Draft
from lowtide.units import DAY, HOUR, MINUTE

# Only names that mean one zone. PST and CDT are also Manila's and Havana's, so --timezone wins.
_OFFSETS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_OFFSETS |= {"SAST": 2, "WIB": 7, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_OFFSETS |= {"NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7}
_LIKELY_OFFSETS = {"PST": -8, "CDT": -5}
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+|,\d{9}(?=[+-])|,\d{3}(?= ))?)?(?: [AaPp][Mm]\b)?"
_ZONE = r"(?:Z| ?[+-]\d\d(?::?\d\d)?(?: [A-Z]{3,4})?| (?!STAT|VIRT)(?:UTC|MSK|WIB|[A-Z]{2,3}T)\b)"
_NAMED_DAY = rf"(?:[A-Z][a-z]{{2,8}},? )?(?:{_MONTH} \d\d?|\d\d?[ -]{_MONTH}),?"
_SPELLINGS = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}(?:, |[T _,;-]){_CLOCK}{_ZONE}?",
    rf"20\d\d-?\d\d-?\d\d[T_-]?\d\d-?\d\d-?\d\d{_ZONE}?",
    rf"{_NAMED_DAY}[ -]\d{{4}},? {_CLOCK}{_ZONE}?",
    # `date` names a weekday and ends in a year. After `ts`, which does neither, 2026 is a PID.
    rf"(?=(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)){_NAMED_DAY} {_CLOCK}{_ZONE}? 20\d\d",
    rf"{_NAMED_DAY} {_CLOCK}(?:{_ZONE}(?: 20\d\d)?| 20\d\d$)?",
    r"1\d{9}(?:\d{3}|\d{9}|\.\d+)?",
    rf"(?P<clock>(?=\d\d?:\d\d:){_CLOCK})",
)
STAMP = re.compile(rf"(?<![\w.])(?<!\w-)(?:{'|'.join(_SPELLINGS)})(?![.:-]?\d|\w)")
_COMPACT = re.compile(r"^(20\d\d)-?(\d\d)-?(\d\d)[T_-]?(\d\d)-?(\d\d)-?(?=\d\d)")
_UPTIME = re.compile(r" up (?:(\d{1,5}) days?, )?(?:(\d\d?):)?(\d\d?)(?: min)?,")


class Clock:
    """The time of a log's current line."""

    def __init__(self, draft: Draft, lines: Callable[[], Iterable[str]]) -> None:
        self.now: int | None = None
        self._draft, self._lines = draft, lines
        self._text = ""
        self._of_day: int | None = None
        self._uptime: int | None = None

    def set(self, stamp: re.Match[str]) -> int:
        if stamp["clock"]:
            self.now = self._advance(stamp)
        elif self.now is None or stamp[0] != self._text:
            self.now, self._of_day = self._read(stamp[0]), None
        self._text = stamp[0]
        return self.now

    def _read(self, text: str) -> int:
        times = self._draft.times
        if not self._text:
            stamps = filter(None, map(STAMP.search, self._lines()))
            times.settle([text], lambda: (stamp[0] for stamp in stamps))
        offsets = _OFFSETS if self._draft.options.timezone else _OFFSETS | _LIKELY_OFFSETS
        if (zone := re.search(r"(?<![+-]\d{4}) ([A-Z]{3,4})\b", text)) and zone[1] in offsets:
            text = text.replace(zone[1], f"{offsets[zone[1]]:+03}00")
        text = _COMPACT.sub(r"\1-\2-\3T\4:\5:", text)
        text = re.sub(r"^([\d/.-]{8,10})[_,;-](?=\d\d?:)", r"\1 ", text)
        if not re.search(_MONTH, text) or re.search(r"(?<![\d.,+])(?<! -)20\d\d\b", text):
            return times.read_one(text)
        if self.now is None:
            self._draft.notes.append("The times name no year. The latest past one was taken.")
        # After the first timestamp, each is taken to be within half a year of the one before.
        latest = int(time.time()) + 14 * HOUR if self.now is None else self.now + 183 * DAY
        year = datetime.fromtimestamp(latest, UTC).year
        moment = times.read_one(f"{text} {year}")
        return moment if moment <= latest else times.read_one(f"{text} {year - 1}")

    def _advance(self, stamp: re.Match[str]) -> int:
        """A time of day is the next such time, unless it only repeats the date line above it."""
        hours, minutes, seconds = map(int, re.findall(r"\d+", stamp[0])[:3])
        if stamp[0][-1] in "Mm":
            hours = hours % 12 + 12 * (stamp[0][-2] in "Pp")
        of_day, uptime = hours * HOUR + minutes * MINUTE + seconds, None
        if up := _UPTIME.match(stamp.string, stamp.end()):
            uptime = int(up[1] or 0) * DAY + int(up[2] or 0) * HOUR + int(up[3]) * MINUTE
        before, up_before = self._of_day, self._uptime
        self._of_day, self._uptime = of_day, uptime
        if self.now is None:
            self._draft.notes.append("The log names no date, and was put on 1 January 2000.")
            return UNDATED + of_day
        if before is None:
            return self.now
        passed = (of_day - before + MINUTE) % DAY - MINUTE  # A clock may be set back a little.
        # top's uptime reveals skipped days and clock changes.
        if uptime and up_before and uptime > up_before:
            passed += round((uptime - up_before - passed) / HOUR) * HOUR
        elif passed >= DAY - HOUR and HOUR <= of_day <= before < 4 * HOUR:
            passed -= DAY - HOUR  # The clocks went back.
        return self.now + passed
