"""The stored format: a version, a header, then columns of integers. docs/storage.md has the layout.

Any change of meaning needs a new version, with the old still read.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from pcodec import standalone

from lowtide.store.columns import Column, decode
from lowtide.types import Ints

Packed = bytes | memoryview
VERSION = 2
_ZLIB_MARK = b"x"  # Begins a zlib stream, and no MessagePack list.
_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda scalar: scalar.item())
_PART = struct.Struct("<BI")


def pack(header: Any, columns: Sequence[Column]) -> bytes:
    return bytes([VERSION]) + _ENCODER.encode([header, *columns])


def unpack(packed: Packed) -> tuple[Any, list[Ints]]:
    if packed[0] == 1:
        return _unpack_version_1(bytes(packed))
    if packed[0] != VERSION:
        raise ValueError(f"These samples are in format {packed[0]}, from a newer Lowtide.")
    header, *columns = msgspec.msgpack.decode(memoryview(packed)[1:])
    return header, [decode(column) for column in columns]


def pack_list(items: Sequence[Any], compress_over: int = 100) -> bytes:
    """Pack a list for a header as separate bytes, so that it is decoded only when needed."""
    plain = _ENCODER.encode(items)
    return zlib.compress(plain) if len(plain) > compress_over else plain


def unpack_list(packed: bytes, kind: Any = list) -> Any:
    plain = zlib.decompress(packed) if packed.startswith(_ZLIB_MARK) else packed
    return msgspec.msgpack.decode(plain, type=kind)


def _unpack_version_1(packed: bytes) -> tuple[Any, list[Ints]]:
    parts, position = [], 1
    while position < len(packed):
        is_compressed, length = _PART.unpack_from(packed, position)
        position += _PART.size + length
        parts.append((is_compressed, packed[position - length : position]))
    (is_compressed, text), *columns = parts
    return json.loads(zlib.decompress(text) if is_compressed else text), [
        np.asarray(standalone.simple_decompress(part) if is_pcodec else np.frombuffer(part, "<i8"))
        for is_pcodec, part in columns
    ]
