"""Heroku's runtime metrics and memory errors, from `heroku logs` or a log drain."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from lowtide.sources.files import errors
from lowtide.sources.files.content import read_lines
from lowtide.sources.files.errors import PlacedError, quote
from lowtide.sources.files.labels import clean_name
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.sources.files.timestamps import STAMP, Clock
from lowtide.types import Event, EventKind, History, Metric, Series, Span, WorkloadKey
from lowtide.units import MIB, InputError, format_bytes

MARKER = re.compile(r"sample#memory_|Process running mem=")
QUOTA_STEP = 512 * MIB  # Every dyno's quota is a multiple of it.
# The total, which adds cache and swap to RSS, is what Heroku holds against the quota.
_MEASURES = {"total": Metric.WORKING_SET, "rss": Metric.RSS, "cache": Metric.CACHE}
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?")
_SOURCE = re.compile(r"\bsource=(?:heroku\.\d+\.)?([\w-]+\.[\w-]+)")
_DYNO = re.compile(r"\bdyno=(heroku\.\d+)\.([\w-]+)")
_FIELD = re.compile(r"sample#memory_(total|rss|cache|swap|quota)=([^\s\"\x1b]*)")
_PAPERTRAIL_APP = re.compile(r":\d\d ([a-z][\w-]*) heroku/")
_ERROR = re.compile(
    r"heroku[\[/ ]([\w-]+\.[\w-]+)\b.{0,20}?"
    r"(?:Error R15\b|Process running mem=(\d{1,9})MB?\(([1-9]\d{1,5}(?:\.\d+)?)%\))"
)


class _Log:
    def __init__(self, draft: Draft, clock: Clock) -> None:
        self.draft, self.clock = draft, clock
        self.samples: dict[tuple[str, str, Metric], list[tuple[int, int]]] = defaultdict(list)
        # When each run of a dyno was first and last seen, by app, dyno, run and quota.
        self.runs: dict[tuple[str, str, str, int | None], tuple[int, int]] = {}
        # Errors name no app, so they go by Papertrail's name for it, if any, and the dyno.
        self.kills: dict[tuple[str, str], list[Event]] = defaultdict(list)
        self.over_quota: dict[tuple[str, str], list[tuple[int, dict[str, int]]]] = defaultdict(list)
        self.apps: dict[tuple[str, str], str] = {}
        # By process type: the largest swap, and the total memory at that time.
        self.swap: dict[str, tuple[int, int]] = {}

    def add(self, line: str) -> None:
        named = found[1] if (found := _PAPERTRAIL_APP.search(line)) else ""
        if fields := dict(_FIELD.findall(line)):
            sizes = {name: _size(text) for name, text in fields.items()}
            source = _SOURCE.search(line)
            if source is None:
                raise InputError("the line names no dyno, as source=web.1 would. Fix or remove it.")
            app, run = found.groups() if (found := _DYNO.search(line)) else (named, "")
            self.apps[named, source[1]] = app
            self._add_sample(app, clean_name(source[1]), run, self._time(line), sizes)
        elif error := _ERROR.search(line):
            time, dyno = self._time(line), clean_name(error[1])
            if error[2]:
                total = int(error[2]) * MIB
                quota = round(total / float(error[3]) * 100 / QUOTA_STEP) * QUOTA_STEP
                sizes = {"total": total, "rss": total, "quota": quota}  # R14 counts no cache.
                self.over_quota[named, dyno].append((time, sizes))
            else:
                self.kills[named, dyno].append(Event(time, EventKind.OOM_KILL, dyno, "Error R15"))

    def notes(self) -> list[str]:
        notes = [
            f"Up to {format_bytes(swap)} of {name}'s {format_bytes(total)} was swap, which is "
            "counted in its RSS."
            for name, (swap, total) in self.swap.items()
        ]
        if self.over_quota.keys() - self.apps.keys():
            notes.append(
                "R14 lines show only the time spent over the quota. For the rest, run "
                "`heroku labs:enable log-runtime-metrics`."
            )
        return notes

    def histories(self) -> list[History]:
        for named, dyno in self.over_quota.keys() - self.apps.keys():
            for time, sizes in self.over_quota[named, dyno]:
                self._add_sample(named, dyno, "", time, sizes)
        parts = [
            History(self._key(self.apps.get((named, dyno), named), dyno), events=kills)
            for (named, dyno), kills in self.kills.items()
        ]
        for (app, dyno, metric), samples in self.samples.items():
            times, values = np.array(samples, dtype=np.int64).T.copy()
            parts.append(History(self._key(app, dyno), [Series(dyno, metric, times, values)]))
        starts: dict[tuple[str, str], dict[str, int | None]] = defaultdict(dict)
        for (app, dyno, run, quota), seen in sorted(self.runs.items(), key=lambda item: item[1]):
            earlier = starts[app, dyno]  # The first run seen began before the log did.
            started_at = earlier.setdefault(run, seen[0] if earlier else None)
            span = Span(dyno, *seen, limit_bytes=quota, started_at=started_at)
            parts.append(History(self._key(app, dyno), spans=[span]))
        return parts

    def _add_sample(self, app: str, dyno: str, run: str, time: int, sizes: dict[str, int]) -> None:
        if (swap := sizes.get("swap")) and "rss" in sizes:
            # RSS alone stops at the quota while a leak goes on, and the rest would pass for cache.
            sizes["rss"] += swap
            name, total = dyno.partition(".")[0], sizes.get("total", sizes["rss"])
            self.swap[name] = max(self.swap.get(name, (0, 0)), (swap, total))
        for name in sizes.keys() & _MEASURES.keys():
            self.samples[app, dyno, _MEASURES[name]].append((time, sizes[name]))
        first, last = self.runs.get(key := (app, dyno, run, sizes.get("quota")), (time, time))
        self.runs[key] = min(first, time), max(last, time)
        self.draft.rows += 1
        if self.draft.rows * len(_MEASURES) > errors.MAX_VALUES:
            raise errors.too_many("values", errors.MAX_VALUES)

    def _time(self, line: str) -> int:
        if time := _TIME.search(line):
            return self.draft.times.read_one(time[0].replace(" +", "+").replace(" -", "-"))
        if stamp := STAMP.search(line.replace("  ", " ")):
            return self.clock.set(stamp)
        raise InputError("the line has no time. Export the log with ISO 8601 times.")

    def _key(self, app: str, dyno: str) -> WorkloadKey:
        namespace = clean_name(self.draft.options.name or "")
        return WorkloadKey(clean_name(app), namespace, "Dyno", dyno.partition(".")[0])


def read_heroku(path: Path, draft: Draft) -> ParsedFile:
    log = _Log(draft, Clock(draft, partial(read_lines, path)))
    for number, line in enumerate(read_lines(path), 1):
        if MARKER.search(line) or "Error R15" in line:
            try:
                log.add(line)
            except InputError as error:
                raise PlacedError(f"line {number}", str(error)) from None
    draft.histories = log.histories()
    draft.notes += log.notes()
    draft.columns = {f"memory_{name}": metric.label for name, metric in _MEASURES.items()}
    draft.columns |= {"memory_quota": "limit", "source": "replica"}
    return draft.finish("Heroku runtime metrics", unit="MiB")


def _size(text: str) -> int:
    """Heroku's MB is 2**20 bytes: the quota of a 1 GiB dyno is 1024.00MB."""
    if not re.fullmatch(r"\d{1,9}(\.\d+)?MB", text):
        raise InputError(f"{quote(text)} is not a size such as 512.00MB. Fix or remove the line.")
    return round(float(text[:-2]) * MIB)
