"""Lossless encodings of a column of 64-bit integers. Each is a list: its number, then its parts."""

import zlib
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from pcodec import ChunkConfig, DeltaSpec, ModeSpec, standalone

from lowtide.types import Ints
from lowtide.units import KIB

Column = list[Any]
LIST, CONSTANT, DEFLATE, PCODEC, DELTA, SCALED, DICTIONARY = range(7)

FEW = 4  # Up to this many values are smallest as a plain list.
SHORT = 2000  # In a shorter column, pcodec's own tables are much of the size.
GOOD_BYTES = 1.5  # Bytes per value. A column this small is not worth trying other encodings on.
WORTH_DECODING = 0.9  # A nested encoding is slower to read, so it must shrink to this share.
_ANY = ChunkConfig(compression_level=6)
_RISING = ChunkConfig(4, ModeSpec.classic(), DeltaSpec.try_consecutive(1))
_UNORDERED = ChunkConfig(4, ModeSpec.auto(), DeltaSpec.no_op())
_RAW_DEFLATE = -15
# A value may be _NEAR off a grid point. The grid's step is stored in 1/_FRACTIONS.
_NEAR, _FRACTIONS = 8, 1000
_AVERAGED = np.arange(1, 61)[:, None]  # How many readings a value may be the mean of.


def decode(column: Column) -> Ints:
    kind = column[0]
    if kind == PCODEC:
        return np.asarray(standalone.simple_decompress(column[1]), np.int64)
    if kind == LIST:
        return np.array(column[1], np.int64)
    if kind == CONSTANT:
        return np.full(column[2], column[1], np.int64)
    if kind == DEFLATE:
        narrow = np.frombuffer(zlib.decompress(column[3], _RAW_DEFLATE), f"<u{column[2]}")
        return narrow.astype(np.int64) + int(column[1])
    if kind == DELTA:
        return np.concatenate(([column[1]], decode(column[2]))).cumsum()
    if kind == SCALED:
        _, unit, divisor, multiples, *errors = column
        values = _times(decode(multiples), unit, divisor)
        return values + decode(errors[0]) if errors else values
    return decode(column[1])[decode(column[2])]


def quick(values: Ints) -> Column:
    """Encode for speed, not size: fresh rows are soon compacted."""
    return [LIST, values.tolist()] if len(values) <= 100 else _pcodec(values, _RISING)


def counts(values: Ints) -> Column:
    """Encode small numbers that often repeat."""
    if plain := _plain(values):
        return plain
    low, high = int(values.min()), int(values.max())
    if len(values) > SHORT or high - low >= 2**32:
        return _pcodec(values, _UNORDERED)
    narrow = (values - low).astype(np.min_scalar_type(high - low).newbyteorder("<"))
    return [DEFLATE, low, narrow.itemsize, zlib.compress(narrow.tobytes(), wbits=_RAW_DEFLATE)]


def times(values: Ints) -> Column:
    return _pcodec(values, _RISING) if len(values) > SHORT else _deltas(values, counts)


def sizes(values: Ints) -> Column:
    return _plain(values) or _pcodec(values, _ANY)


def readings(values: Ints) -> Column:
    """Encode like `sizes`, but also try scaled and dictionary encodings."""
    direct = sizes(values)
    if direct[0] != PCODEC or len(direct[1]) <= GOOD_BYTES * len(values):
        return direct
    if values.min() < 0 or values.max() >= 2**52:  # Scaling them could overflow.
        return direct
    others = [_scaled(values, _on_a_grid)]
    if len(np.unique(values[:SHORT])) < WORTH_DECODING * len(values[:SHORT]):
        distinct, indexes = np.unique(values, return_inverse=True)
        table = _scaled(distinct, lambda multiples: _deltas(multiples, _smallest))
        others.append([DICTIONARY, table, _smallest(indexes)])
    best = min(others, key=_length)
    return best if _length(best) < WORTH_DECODING * _length(direct) else direct


def _plain(values: Ints) -> Column | None:
    if len(values) > 1 and values[0] == values[-1] and (values == values[0]).all():
        return [CONSTANT, int(values[0]), len(values)]
    return [LIST, values.tolist()] if len(values) <= FEW else None


def _pcodec(values: Ints, config: ChunkConfig) -> Column:
    is_narrow = len(values) <= SHORT and values.min() >= 0 and values.max() < 2**32
    typed = np.ascontiguousarray(values, np.uint32 if is_narrow else np.int64)
    return [PCODEC, standalone.simple_compress(typed, config)]


def _deltas(values: Ints, encode: Callable[[Ints], Column]) -> Column:
    return _plain(values) or [DELTA, int(values[0]), encode(values[1:] - values[:-1])]


def _scaled(values: Ints, encode: Callable[[Ints], Column]) -> Column:
    """Encode as multiples of a unit: samples are often whole KiB, or rounded means of them."""
    some = values[:: len(values) // 32 + 1]
    off = np.abs((some * _AVERAGED + KIB // 2) % KIB - KIB // 2)
    fitting = (2 * off <= _AVERAGED).mean(axis=1)
    unit, divisor = (KIB, int(fitting.argmax()) + 1) if fitting.max() > 0.75 else (1, 1)
    multiples = (values * divisor + unit // 2) // unit
    common = int(np.gcd.reduce(multiples)) or 1
    errors = values - _times(multiples, unit, divisor)
    if unit * common == 1:
        return encode(values)
    column = [SCALED, unit * common, divisor, encode(multiples // common)]
    return [*column, counts(errors)] if errors.any() else column


def _on_a_grid(values: Ints) -> Column:
    """Encode values near multiples of a step, such as percentages or sizes like 2.55 GiB."""
    direct, distinct = sizes(values), np.unique(values[:SHORT])
    gaps = np.sort(distinct[1:] - distinct[:-1])
    gaps = gaps[gaps > 4 * _NEAR]
    near = gaps.searchsorted(gaps + _NEAR) - gaps.searchsorted(gaps - _NEAR)
    if near.max(initial=0) < max(len(gaps) // 8, FEW):
        return direct
    step = np.median(gaps[np.abs(gaps - gaps[near.argmax()]) <= _NEAR])
    distinct = distinct[distinct > step / 2]
    unit = round(_FRACTIONS * float(np.median(distinct / np.rint(distinct / step))))
    multiples = np.rint(values * (_FRACTIONS / unit)).astype(np.int64)
    errors = values - _times(multiples, unit, _FRACTIONS)
    gridded = [SCALED, unit, _FRACTIONS, _smallest(multiples), _smallest(errors)]
    return min(direct, gridded, key=_length)


def _times(multiples: Ints, unit: int, divisor: int) -> Ints:
    return multiples * unit if divisor == 1 else (multiples * unit + divisor // 2) // divisor


def _smallest(values: Ints) -> Column:
    return min(counts(values), sizes(values), key=_length)


def _length(column: Column) -> int:
    return len(msgspec.msgpack.encode(column))
