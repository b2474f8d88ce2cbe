"""`kubectl describe pod`: whole, of several pods, or a few lines of one container."""

import re
from collections.abc import Iterator
from contextlib import suppress

from lowtide.diagnosis.model import Snapshot
from lowtide.units import InputError, parse_size

_FIELD = re.compile(r"^[ \t]*+([\w .-]{1,63}+):[ \t]*+(\S{0,100})", re.MULTILINE)
_STARTS_A_CONTAINER = ("Container ID", "Image")
_BLOCKS = ("State", "Last State", "Limits", "Requests", "Environment", "Mounts")


def read_pod_description(text: str) -> Iterator[Snapshot]:
    if "Restart Count:" not in text and "OOMKilled" not in text:
        return
    for fields in _containers(text):
        # A container that has just been killed is still in that state; later it is the last one.
        state = "State" if "State/Exit Code" in fields else "Last State"
        reason = fields.get(f"{state}/Reason") or fields.get("/Reason")
        if fields.get("State/Reason") == "OOMKilled":
            reason = "OOMKilled"
        restarts = _count(fields.get("/Restart Count"))
        if restarts is not None or reason == "OOMKilled":
            yield Snapshot(
                format="pod_description",
                program=fields.get("name"),
                restarts=restarts,
                exit_reason=reason,
                exit_code=_count(fields.get(f"{state}/Exit Code") or fields.get("/Exit Code")),
                limit_bytes=_quantity(fields.get("Limits/memory", "")),
            )


def _containers(text: str) -> Iterator[dict[str, str]]:
    """Fields as "block/name". Indentation is not used, since pasting loses it."""
    fields: dict[str, str] = {}
    block, previous = "", ("", "")
    for name, value in _FIELD.findall(text):
        named = name in _STARTS_A_CONTAINER and not previous[1] and " " not in previous[0]
        block = name if name in _BLOCKS else "" if name == "Restart Count" else block
        again = name in (*_BLOCKS[:3], "Restart Count") and f"{block}/{name}" in fields
        if named or again or (name == "State" and "/Restart Count" in fields):
            yield fields
            fields, block = ({"name": previous[0]}, "") if named else ({}, block)
        fields.setdefault(f"{block}/{name}", value)
        previous = name, value
    yield fields


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None


def _quantity(text: str) -> int | None:
    with suppress(InputError):
        # To Kubernetes, "m" is thousandths: it prints 1.1Gi as 1181116006400m.
        return (parse_size(text[:-1]) // 1000 if text.endswith("m") else parse_size(text)) or None
    return None
