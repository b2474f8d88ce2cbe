"""Reads a soak test's log: the repeated, timestamped output of ps, top, docker and such."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowtide.sources.files import errors
from lowtide.sources.files.content import read_lines
from lowtide.sources.files.errors import PlacedError, UnclearError
from lowtide.sources.files.labels import Bound, Label, clean_name
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.sources.files.sizes import UNIT_BYTES
from lowtide.sources.files.timestamps import STAMP, Clock
from lowtide.sources.pod_names import guess_owner
from lowtide.types import Metric
from lowtide.units import GIB, MIB, InputError, plural

MAX_LINE = 2000  # The rest is a command's arguments.


class LineFormat(NamedTuple):
    """A kind of line. Its groups are `size`, `limit`, `at`, and what `_Log._names` reads."""

    name: str
    row: re.Pattern[str]
    measure: Metric | None = Metric.RSS
    unit: str = "KiB"  # Of a bare number.
    refusal: str = ""  # Why a row with no size is of no use.
    weak: bool = False  # The pattern also fits a table's row, so it is tried last.


_NUMBER = r"\d{1,15}(?:[.,]\d{1,9})?"
_COLUMNS = {
    **dict.fromkeys(("RSS", "RES", "RSZ"), r"(?P<size>\d{1,9}(?:(?:[.,]\d{1,3})?[kmgtKMGT])?)"),
    **dict.fromkeys(("COMMAND", "CMD", "COMM", "ARGS", "UCMD"), r"(?P<command>.+?)"),
    **dict.fromkeys(("VSZ", "VIRT", "SHR"), rf"{_NUMBER}[a-zA-Z]?"),
    **dict.fromkeys(("%CPU", "%MEM"), rf"{_NUMBER}%?"),
    **dict.fromkeys(("START", "STIME", "STARTED"), r"(?:\w{3} ){0,2}(?:\d\d? \S{8} \d{4}|\S+)"),
    "PID": r"(?P<pid>\d{1,7})",
    "STAT": r"[A-Z]\S{0,5}(?: [<N])?",
    "S": "[A-Za-z]",
}


@lru_cache(maxsize=16)
def _listing(name: str, header: str) -> LineFormat:
    """The rows below a header of ps or top. Of two columns of one kind, the last is read."""
    cells: list[str] = []
    for column in reversed(header.split()):
        cell = _COLUMNS.get(column, r"\S*[^\s:]")
        cells.insert(0, r"\S+" if "?P<" in cell and cell in cells else cell)
    refusal = f"{name} listed virtual size, not memory in use. Log `ps -o pid,rss,args`."
    return LineFormat(name, re.compile(f"(?!Mem:|Swap:){' '.join(cells)}$"), refusal=refusal)


def _format(name: str, row: str, measure: Metric | None, unit: str = "", **more: Any) -> LineFormat:
    return LineFormat(name, re.compile(row), measure, unit, **more)


_BINARY, _DECIMAL = (rf"\d{{1,6}}(?:\.\d{{1,4}})? ?(?:{one})?B" for one in ("[KMGT]i", "[kMGT]"))
_IN_USE = rf"(?<![\d.])(?P<size>{_BINARY}) ?/ ?(?=[\d.]+ ?[KMGT]i)(?P<limit>{_BINARY})"
_PODMAN = rf"(?<![\d.])(?P<size>{_DECIMAL}) / (?P<limit>{_DECIMAL})"
_JSON_NAME = r'(?=.*"(?:Name|name)": ?"(?P<container>[^"]+))'
_GAP = '[ ,;|"]+'
_KUBECTL = rf"(?P<pod>[a-z\d][a-z\d.-]*(?:{_GAP}[a-z\d][a-z\d.-]*){{0,2}}){_GAP}\d+m{_GAP}"
_MPROF = rf"(?P<size>{_NUMBER}) (?P<at>\d{{9,10}})\b"
_SET = Metric.WORKING_SET
_NODES = "`kubectl top node` shows nodes, not containers. Log `kubectl top pod --containers`."
_PAIRS = "its pairs of sizes could be memory or I/O. Keep the header, or log {{.MemUsageBytes}}."
_NO_HEADER = "no header says which number is RSS. Add one, such as PID RSS COMMAND, as line 1."
_HOST_MEMORY = "A limit that is no round size was taken for the host's memory. If not, set --limit."
FORMATS = (
    _format("docker stats", rf"(?=\{{){_JSON_NAME}.*?{_IN_USE}", _SET),
    _format("docker stats", rf"(?=.*iB)(?P<container>.*?){_IN_USE}", _SET),
    # Podman's sizes are decimal, like its I/O figures, so only their position tells them apart.
    _format("podman stats", rf"(?P<container>[^%]*)% {_PODMAN} [\d.]+% {_DECIMAL} /", _SET),
    _format("kubectl top", rf"{_KUBECTL}(?P<size>\d{{1,9}}Mi)(?:{_GAP}\d+Mi)?\W*$", _SET),
    _format("kubectl top", rf"{_KUBECTL}\d+%{_GAP}\d+Mi", None, refusal=_NODES),
    _listing("ps", "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND"),
    _listing("top", "PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND"),
    _format("mprof", rf"(?:MEM|CHLD (?P<child>\d+)) {_MPROF}", Metric.RSS, "MiB"),
    _format("VmRSS", r"VmRSS: ?(?P<size>\d{1,12}) kB$", Metric.RSS, "KiB", weak=True),
    _format("a log", r"(?P<size>\d{1,9})$", None, weak=True),
    _format("podman stats", rf".*?B / {_DECIMAL}", None, refusal=_PAIRS, weak=True),
    _format("ps", r"(?:\S+ )?\d+ [\d.]+(?: |$)", None, refusal=_NO_HEADER, weak=True),
)
_PODMAN_BELOW_HEADER = _format("podman stats", rf"(?P<container>[^/]*?){_PODMAN}", _SET)
_NO_TIMES = (
    "it has no time for each reading of {0}. Log with a loop such as "
    "`while sleep 60; do date -u +%FT%TZ; {1}; done >> soak.log`."
)
_COMMANDS = {
    "docker stats": "docker stats --no-stream",
    "podman stats": "podman stats --no-stream",
    "kubectl top": "kubectl top pod --containers",
    "top": "top -b -n 1",
}
_ESCAPE = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|\(B)|[\0\x07\x0f]")
_PREFIX = re.compile(
    rf"(?:[A-Za-z]+[:=] ?)?[^\w{{]*+(?P<stamp>{STAMP.pattern})[\])\"]?[ ,;:|>=*#\"-]*"
)
_OWN_TIME = re.compile(r"^(?:(?:DATE|TIME|TIMESTAMP|DATETIME|EPOCH|TS) )+")
_HEADER = re.compile(r"(?=.*\b(?:RSS|RES|RSZ|VSZ|VIRT)(?: |$))(?:[A-Z%(][A-Z%/+_)]*(?: |$)){1,60}$")
_TABLE_HEADER = re.compile(r"(?i)(?=.*[,;\t|])(?=.*(?:time|date|epoch|elapsed|mem|rss))\D*$")
_THREADS = re.compile(r"Threads: \d+ total|(?=.*\bRSS\b)[A-Z% ]*\b(?:LWP|SPID|TID)\b")
_SUMMARY = re.compile(r"Tasks:|%Cpu|CPU:|Load av|(?:[KMGT]iB )?(?:Mem|Swap) ?:|FUNC |.*-- / --")
_LOOP_TOOLS = {"grep", "egrep", "ps", "top", "sleep", "watch", "tee", "ts", "awk", "head", "date"}
_INTERPRETER = re.compile(r"python[\d.]*|node|java|ruby|php|perl|dotnet|(?:ba)?sh")
_SCRIPT = re.compile(
    r"(?<= -m )[\w.]+|(?<=[ /])[\w.-]+\.(?:py|[cm]?js|jar|rb|php|pl|dll|sh)(?= |$)"
    r"|(?<=bin/)[\w.-]+(?= |$)|(?<= )(?:[a-z]\w*\.){2,}[A-Z]\w*(?= |$)"  # A launcher or a class.
)
_NO_NAME = re.compile(r"(?i)[\d.]+(?:%|.?i?B)?|cpu|mem(?:ory)?_?(?:usage)?|usage|name|container|id")
_CONTAINER_ID = re.compile(r"[\da-f]{12,64}")

Names = tuple[tuple[str, str], ...]  # By the keys of NAMING.


def recognises(start: str, *, weakly: bool = False) -> bool:
    """Whether a file's start is such a log. Unless `weakly`, a table's header rules it out."""
    formats = [one for one in FORMATS if not one.weak or (weakly and STAMP.search(start))]
    for raw in start.splitlines()[:1000]:
        if not weakly and _TABLE_HEADER.match(raw[:MAX_LINE]):
            return bool(re.search(_IN_USE, start))  # No table reads Docker's "used / limit".
        line = _tidy(raw)
        text = line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line
        if _header(text) or any(one.row.match(text) for one in formats):
            return True
    return False


def read_log(path: Path, draft: Draft, *, weakly: bool = False) -> ParsedFile:
    log = _Log(draft, Clock(draft, lambda: map(_tidy, read_lines(path))), weakly)
    for number, line in enumerate(map(_tidy, read_lines(path)), 1):
        try:
            log.add(line, number)
        except UnclearError:
            raise
        except InputError as error:
            raise PlacedError(f"line {number}", str(error)) from None
    return log.finish()


class _Log:
    def __init__(self, draft: Draft, clock: Clock, weakly: bool) -> None:
        self.draft, self.clock = draft, clock
        self.formats = [one for one in FORMATS if weakly or not one.weak]
        self.below_header: list[LineFormat] = []
        self.starts_with_time = False  # The header's first column is ps's own TIME or STARTED.
        self.pod_columns: list[str] = []
        self.program, self.runs = "", 0  # mprof's command, and its count of runs.
        # Each array alternates time, size, time, size.
        self.tracks: dict[tuple[Names, Metric | Bound | None], array[int]] = defaultdict(
            lambda: array("q")
        )
        self.seen: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.timed: set[Names] = set()  # Names seen since the latest timestamp.
        self.untimed = 0
        self.unread: list[int] = []
        self.refusal = ""

    def add(self, line: str, number: int) -> None:
        if not (self.starts_with_time and self._add_row(line, self.below_header)):
            prefix = _PREFIX.match(line)
            text = line[prefix.end() :] if prefix else line
            if prefix:
                self._set_time(STAMP.match(line, prefix.start("stamp")))
            if text and not self._add_row(text, self.below_header + self.formats, not prefix):
                self._add_other(text, number, bool(prefix))

    def _set_time(self, stamp: re.Match[str] | None) -> None:
        if stamp:
            self.clock.set(stamp)
            self.timed.clear()

    def _add_other(self, text: str, number: int, has_time: bool) -> None:
        if _THREADS.match(text):
            raise InputError("it lists threads, which share their memory. Leave out -H, -L or -T.")
        if header := _header(text):
            is_dated = not has_time and self.clock.now is not None
            self.starts_with_time = is_dated and text.startswith(("TIME ", "START", "ELAPSED"))
            if self.starts_with_time:
                header = _listing("ps", text)
            elif _OWN_TIME.match(text):  # A script wrote it, and may have scaled the numbers.
                header = header._replace(unit=self.draft.options.unit or "KiB")
                self.notes[f"RSS was read as {header.unit}. If not, set --unit."] = None
            self.below_header = [header]
        elif "CPU(cores) MEMORY(bytes)" in text:
            self.pod_columns = re.findall(r"NAMESPACE|POD|NAME", text)
        elif text.startswith("CMDLINE "):
            self.program, self.runs = _program(text.removeprefix("CMDLINE ")), self.runs + 1
        elif text.startswith("Threads:") and "total" in text:
            raise InputError("top listed threads, which share their memory. Run it without -H.")
        elif not has_time and not _SUMMARY.match(text):
            stamp = STAMP.search(text[:200])
            # Among other numbers, a time of day may be a duration.
            if stamp and stamp["clock"] and re.search(r"\d", text.replace(stamp[0], "")):
                stamp = stamp if text.startswith("top - ") else None
            self._set_time(stamp)
            if not stamp and len(self.unread) < 1000 and re.findall(r"\d\S*", text)[1:]:
                self.unread.append(number)

    def _add_row(
        self, text: str, formats: Iterable[LineFormat], may_hold_time: bool = False
    ) -> bool:
        for kind in formats:
            if row := kind.row.match(text):
                break
        else:
            return False
        cells = row.groupdict()
        if "size" not in cells:
            self.refusal = self.refusal or kind.refusal
            return True
        if "limit" in cells:
            before, after = cells["container"], text[row.end() :]
            if "MEM USAGE" in before or "iB /" in after:
                raise InputError('several rows ran together. Quote the command: echo "$(...)".')
            if may_hold_time and (stamp := STAMP.search(text)):
                self._set_time(stamp)
                before, after = before.replace(stamp[0], ""), after.replace(stamp[0], "")
            cells["container"] = before if _container(before)[0][1] else after
        elif "command" in cells and row.start("command") < row.start("size"):
            stamp = STAMP.search(text)
            if stamp and row.start("size") in range(*stamp.span()):
                return False  # A date line, whose year would be the size.
        self.seen[kind.name] = None
        size, names = self._bytes(cells["size"], kind.unit), self._names(cells)
        time = self.draft.times.read_one(cells["at"]) if "at" in cells else self.clock.now
        if not size or names is None:  # A kernel thread, a stopped container, or the loop itself.
            return True
        if time is None or (names in self.timed and cells.keys() & {"pid", "container", "pod"}):
            self.untimed += 1
            return True
        self.timed.add(names)
        self.draft.rows += 1
        if cells["size"][-3::2] in (".g", ",g"):
            self.notes["Sizes such as 1.2g move in steps of 102 MiB, which hide slow leaks."] = None
        self._keep(names, kind.measure, time, size)
        if "limit" in cells:
            if _is_set(cells["limit"], limit := self._bytes(cells["limit"], "")):
                self._keep(names, Bound.LIMIT, time, limit)
            else:
                self.notes[_HOST_MEMORY] = None
        return True

    def _keep(self, names: Names, quantity: Metric | Bound | None, time: int, size: int) -> None:
        self.tracks[names, quantity].extend((time, size))
        if len(self.tracks) > errors.MAX_SERIES:
            raise errors.too_many("series", errors.MAX_SERIES)
        if self.draft.rows * 2 > errors.MAX_VALUES:
            raise errors.too_many("values", errors.MAX_VALUES)

    def _bytes(self, text: str, unit: str) -> int:
        number = text.rstrip("kmgtKMGTiB ")
        if suffix := text[len(number) :].strip():  # In top and ps, m is 2**20.
            unit = suffix if suffix[-1] == "B" else f"{suffix[0].upper()}iB"
        elif (unit := unit or self.draft.options.unit or "B") == "B":  # 10**9 bytes is also a time.
            raise UnclearError(
                "no header names its numbers. For those of `ps -o rss=`, set --unit KiB. For "
                "bytes, make it a table with a first line such as timestamp,memory_bytes.",
                "unit",
                ["KiB", "MiB"],
            )
        size = round(float(number.replace(",", ".")) * UNIT_BYTES[unit])
        if size >= errors.MAX_SIZE_BYTES:
            raise InputError(f"{errors.quote(text)} is too large for memory. Remove the line.")
        return size

    def _names(self, cells: dict[str, str]) -> Names | None:
        if "container" in cells:
            return _container(cells["container"])
        if "pod" in cells:
            return tuple(("", part) for part in re.split(_GAP, cells["pod"]))
        if "at" in cells:
            if cells["child"]:
                return ("workload", f"{self.program} children"), ("replica", cells["child"])
            return ("workload", self.program), ("replica", f"run {self.runs or 1}")
        program = _program(cells.get("command", ""))
        names = ("workload", program), ("replica", cells.get("pid", ""))
        return None if program in _LOOP_TOOLS else names

    def _pod_roles(self, count: int) -> tuple[str, ...]:
        """Two names are a namespace and a pod, or a pod and a container."""
        if count != 2:
            return ("pod",) if count == 1 else ("namespace", "pod", "container")
        if len(self.pod_columns) != 2:
            pairs = [names for names, _ in self.tracks if len(names) == 2 and not names[0][0]]
            first, second = (
                sum(guess_owner(names[at][1]).kind != "Pod" for names in pairs) for at in (0, 1)
            )
            if first == second:
                raise InputError("no header says which name is the pod's. Leave out --no-headers.")
            self.pod_columns = ["POD", "NAME"] if first > second else ["NAMESPACE", "NAME"]
        return ("pod", "container") if self.pod_columns[0] == "POD" else ("namespace", "pod")

    def finish(self) -> ParsedFile:
        draft, name = self.draft, next(iter(self.seen), "")
        if self.untimed >= max(draft.rows, 1):
            raise InputError(_NO_TIMES.format(name, _COMMANDS.get(name, "ps -eo pid,rss,args")))
        if self.refusal and not draft.rows:
            raise InputError(self.refusal)
        for (names, quantity), track in self.tracks.items():
            roles, values = zip(*names, strict=True)
            roles = roles if roles[0] else self._pod_roles(len(names))
            label = Label(dict(zip(roles, map(clean_name, values), strict=True)), quantity)
            times, sizes = np.array(track, np.int64).reshape(-1, 2).T.copy()
            draft.times.unfold(times, sizes.astype(np.float64))
            draft.samples.add(label, times, sizes.astype(np.float64))
        draft.notes += self.notes
        if self.untimed:
            draft.notes.append(
                f"Left out, with no time of their own: {plural(self.untimed, 'row')}."
            )
        if self.unread:
            lines = ", ".join(map(str, self.unread[:5])) + ", ..." * (len(self.unread) > 5)
            draft.notes.append(f"Left out, as not understood: line {lines}.")
        draft.notes += [f"Some lines were left out: {self.refusal}"] if self.refusal else []
        return draft.finish(" and ".join(self.seen), unit="as the tool prints it")


def _tidy(line: str) -> str:
    return " ".join(_ESCAPE.sub("", line[:MAX_LINE]).split())


def _header(text: str) -> LineFormat | None:
    if "MEM USAGE" in text:
        return None if re.search(r"I/?O.*MEM USAGE", text) else _PODMAN_BELOW_HEADER
    # BusyBox marks the sorted column with ^, and Android with brackets.
    text = " ".join(re.findall(r"[^ ^\[\]]+", text.replace("Command", "COMMAND")))
    if not _HEADER.match(text):
        return None
    return _listing("top" if "RES" in text or "%VSZ" in text else "ps", _OWN_TIME.sub("", text))


@lru_cache(maxsize=4096)
def _program(command: str) -> str:
    """A program's name, with an interpreter's script. Other arguments can hold secrets."""
    first = re.sub(r"^[\\_|` -]+(?<![\\|`])|^\{\S+\} ", "", command).partition(" ")[0]
    name = first.rpartition("/")[2].strip(":()[]")
    arguments = command[command.find(first) + len(first) :]
    script = _SCRIPT.search(arguments) if _INTERPRETER.fullmatch(name) else None
    return f"{name} {script[0]}" if script else name


@lru_cache(maxsize=4096)
def _container(text: str) -> Names:
    """A container's name and id, from whatever --format put before its memory."""
    words = re.findall(r"[^\W_][\w.%-]*", text)
    ids = [word[:12] for word in words if _CONTAINER_ID.fullmatch(word)]
    names = [word for word in words if word[:12] not in ids and not _NO_NAME.fullmatch(word)]
    return ("workload", "/".join(dict.fromkeys(names or ids))), ("replica", "".join(ids[:1]))


def _is_set(text: str, limit: int) -> bool:
    """Whether a limit is real. With none, Docker shows the host's memory: no round size."""
    steps = (1,) if limit < GIB else (100, 128) if limit < 4 * GIB else (500, 512)
    number = float(text.rstrip("kKMGTiB "))
    nearest = (round(limit / MIB / step) * step * MIB * number / (limit or 1) for step in steps)
    return number.is_integer() or any(float(f"{one:.4g}") == number for one in nearest)
