"""/proc/PID/status: whole, through grep, or of several processes. A process's last one counts."""

import re
from collections.abc import Iterator

from lowtide.diagnosis.libraries import runtime_of
from lowtide.diagnosis.model import Snapshot
from lowtide.units import KIB

_FIELD = re.compile(
    r"(?:/proc/(\d{1,7})/status[:-]|\b)(?:(Name):[ \t]++(\S[^\t\n]{0,99})"
    r"|(Pid|Threads):[ \t]*+(\d{1,9})"
    r"|(VmHWM|VmRSS|VmSwap|RssAnon|RssFile|RssShmem):[ \t]*+(\d{1,15})[ \t]*+kB)"
)
_REGIONS = {"RssAnon": "other_anonymous", "RssFile": "files", "RssShmem": "shared"}


def read_status(text: str) -> Iterator[Snapshot]:
    if "VmRSS:" in text:
        latest = {fields.get("Pid"): fields for fields in _records(text) if "VmRSS" in fields}
        yield from map(_snapshot, latest.values())


def _records(text: str) -> Iterator[dict[str, str]]:
    fields: dict[str, str] = {}
    for line in _FIELD.finditer(text):
        pid, *rest = line.groups()
        name, value = filter(None, rest)
        # With grep's prefix, the PID is known before the line that gives it.
        again = name in fields and not (pid and name == "Pid")
        if again or (pid and pid != fields.get("Pid", pid)):
            yield fields
            fields = {}
        fields |= {name: value.strip()} | ({"Pid": pid} if pid else {})
    yield fields


def _snapshot(fields: dict[str, str]) -> Snapshot:
    sizes = {name: int(kib) * KIB for name, kib in fields.items() if name.startswith(("Vm", "Rss"))}
    regions = {region: sizes.get(name, 0) for name, region in _REGIONS.items()}
    regions["unlisted"] = sizes["VmRSS"] - sum(regions.values())  # Before Linux 4.5, all of it.
    return Snapshot(
        format="status",
        pid=int(fields["Pid"]) if "Pid" in fields else None,
        program=fields.get("Name"),
        runtime=runtime_of([fields.get("Name", "")]),
        rss_bytes=sizes["VmRSS"],
        peak_rss_bytes=sizes.get("VmHWM"),
        anonymous_bytes=sizes.get("RssAnon"),
        swap_bytes=sizes.get("VmSwap"),
        threads=int(fields["Threads"]) if "Threads" in fields else None,
        regions={name: size for name, size in regions.items() if size > 0},
    )
