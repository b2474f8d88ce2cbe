"""The JSON messages between a relay and its server."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from lowtide.ingest.kinds import MAX_HISTORY_DAYS
from lowtide.ingest.scans import Scan, ScanResult
from lowtide.types import History

PART_BYTES = 2_000_000  # A quarter of the server's limit, and under a proxy's 1 MB once gzipped.
_SAMPLE_BYTES, _ITEM_BYTES = 24, 300  # About, in JSON.
_INTS = list[Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]]

Kind = Literal["prometheus", "kubernetes", "azure"]
Message = TypeVar("Message")


class Sender(msgspec.Struct):
    kind: Kind
    name: Annotated[str, msgspec.Meta(max_length=100, pattern=r"\A[^\x00\s][^\x00]*\Z")]


class Settings(msgspec.Struct):
    digest: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]  # Of the non-secret options.
    history_days: Annotated[int, msgspec.Meta(ge=0, le=MAX_HISTORY_DAYS)] | None = None


class CheckIn(msgspec.Struct):
    """Says how the last scan went, and asks for the next."""

    sender: Sender
    settings: Settings
    starting: bool = False
    done: tuple[Scan, ScanResult] | None = None


class Orders(msgspec.Struct):
    scan: Scan | None
    wait_seconds: int
    paused: bool
    include: str
    exclude: str
    error: str  # As the source's page shows it.
    has_samples: bool


class Upload(msgspec.Struct):
    sender: Sender
    backfill: bool
    histories: list[History]


class Receipt(msgspec.Struct):
    warnings: list[str]


def encode(message: object) -> bytes:
    return msgspec.json.encode(message, enc_hook=lambda numbers: numbers.tolist())


def decode(body: bytes, model: type[Message]) -> Message:
    return msgspec.json.decode(body, type=model, dec_hook=_array)


def _array(model: type, numbers: object) -> Any:
    return np.array(msgspec.convert(numbers, _INTS), np.int64)


def parts(histories: list[History]) -> Iterator[list[History]]:
    """Split histories into lists that each fit in one request."""
    part: list[History] = []
    size = 0
    for piece in (piece for history in histories for piece in _pieces(history)):
        if part and size + _size(piece) > PART_BYTES:
            yield part
            part, size = [], 0
        part.append(piece)
        size += _size(piece)
    if part:
        yield part


def _size(history: History) -> int:
    items = 1 + len([*history.series, *history.spans, *history.events, *history.releases])
    return items * _ITEM_BYTES + _SAMPLE_BYTES * sum(len(one.times) for one in history.series)


def _pieces(history: History) -> Iterator[History]:
    """Split a history until each piece fits, halving its largest list or its last series."""
    if _size(history) <= PART_BYTES:
        yield history
        return
    lists = {name: getattr(history, name) for name in ("series", "spans", "events", "releases")}
    name = max(lists, key=lambda name: _size(History(history.key, **{name: lists[name]})))
    items = lists[name]
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    if len(items) == 1 and name == "series":
        (one,) = items
        halves = zip(np.array_split(one.times, 2), np.array_split(one.values, 2), strict=True)
        first, second = ([replace(one, times=times, values=values)] for times, values in halves)
    yield from _pieces(replace(history, **{name: first}))
    yield from _pieces(History(history.key, profile=history.profile, **{name: second}))
