"""Dense bit packing, so that a value of `width` bits costs just that on the wire."""

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.simd import load, splat, store, word_at

_CHUNK_BITS = 56  # with up to 7 waiting bits, this still fits a word
_SLACK = 8  # the kernels read and write whole words


def row_bytes(width: int) -> int:
    return (width + 7) // 8


def packed_bytes(count: int, width: int) -> int:
    return row_bytes(count * width)


def pack(items: Array, width: int) -> Array:
    """The lowest `width` bits of each row (2-D uint8), or else of each unsigned integer, as bytes."""
    is_rows = items.ndim == 2 and items.dtype == np.uint8
    count, size = items.shape if is_rows else (items.size, items.itemsize)
    if width > 8 * size:
        raise ValueError("the items are narrower than the width")
    source = np.ascontiguousarray(items).reshape(-1).view(np.uint8)
    if width == 8 * size:
        return source
    if width == size == 1:
        return np.packbits(source & 1, bitorder="little")
    packed = np.empty(packed_bytes(count, width) + _SLACK, np.uint8)
    done = count & -8 if size == 1 else max(count - _SLACK, 0) & -8
    if size == 1:
        _pack_eights(source[:done].view(np.uint64), width, packed)
    else:
        _pack(source, done, size, width, packed)
    _pack(_with_slack(source[done * size :]), count - done, size, width, packed[done * width // 8 :])
    return packed[:-_SLACK]


def unpack_rows(packed: Array, count: int, width: int, size: int | None = None) -> Rows:
    """Rows of `size` bytes (by default as few as hold the width), zero above the width."""
    size = row_bytes(width) if size is None else size
    if len(packed) != packed_bytes(count, width) or width > 8 * size:
        raise ValueError("the packed bytes do not fit the shape")
    if width == 8 * size:
        return packed.reshape(count, size)
    if width == size == 1:
        return np.unpackbits(packed, count=count, bitorder="little").reshape(count, 1)
    rows = np.zeros(count * size + _SLACK, np.uint8)
    done = max(count - 8 * _SLACK, 0) & -8 if width else 0
    if size == 1:
        _unpack_eights(packed, width, rows[:done].view(np.uint64))
    else:
        _unpack(packed, done, size, width, rows)
    _unpack(_with_slack(packed[done * width // 8 :]), count - done, size, width, rows[done * size :])
    return rows[:-_SLACK].reshape(count, size)


def unpack_values(packed: Array, count: int, width: int) -> Array:
    return rows_to_values(unpack_rows(packed, count, width, 8))


def values_to_rows(values: Array, width: int) -> Rows:
    """Integers as rows, cut to `width` bits."""
    words = values.astype(np.uint64) & np.uint64(2**width - 1)
    return np.ascontiguousarray(words.reshape(-1, 1).view(np.uint8)[:, : row_bytes(width)])


def rows_to_values(rows: Rows) -> Array:
    """Rows of up to 8 bytes as uint64."""
    if rows.shape[1] == 8:
        return np.ascontiguousarray(rows).view(np.uint64).reshape(-1)
    words = np.zeros((len(rows), 8), np.uint8)
    words[:, : rows.shape[1]] = rows
    return words.view(np.uint64).reshape(-1)


def clear_above(rows: Rows, width: int) -> Rows:
    """Zero, in place, the unused bits of each row's last byte."""
    if width % 8:
        rows[:, -1] &= (1 << width % 8) - 1
    return rows


def _with_slack(end: Array) -> Array:
    return np.concatenate((end, np.zeros(_SLACK, np.uint8)))


@kernel
def _fields(span: int, bits: int) -> np.uint64:
    """A word with the lowest `bits` of each `span` set."""
    return np.uint64(2**64 - 1) // (np.uint64(2**64 - 1) >> np.uint64(64 - span)) * np.uint64((1 << bits) - 1)


@kernel
def _pack_eights(words: Array, width: int, packed: Array) -> None:
    """Eight one-byte items at a time: close the gaps in each pair, then in each four, then in all."""
    ones, twos, fours = _fields(16, width), _fields(32, 2 * width), _fields(64, 4 * width)
    for at in range(len(words)):
        word = words[at]
        word = word & ones | (word >> np.uint64(8) & ones) << np.uint64(width)
        word = word & twos | (word >> np.uint64(16) & twos) << np.uint64(2 * width)
        word = word & fours | (word >> np.uint64(32)) << np.uint64(4 * width)
        store(packed, at * width, splat(word, 1))


@kernel
def _unpack_eights(packed: Array, width: int, words: Array) -> None:
    ones, twos, fours = _fields(16, width), _fields(32, 2 * width), _fields(64, 4 * width)
    for at in range(len(words)):
        word = word_at(load(packed, at * width, 1), 0)
        word = word & fours | (word >> np.uint64(4 * width) & fours) << np.uint64(32)
        word = word & twos | (word >> np.uint64(2 * width) & twos) << np.uint64(16)
        words[at] = word & ones | (word >> np.uint64(width) & ones) << np.uint64(8)


@kernel
def _pack(source: Array, count: int, size: int, width: int, packed: Array) -> None:
    waiting, held, at = np.uint64(0), 0, 0
    whole = (width - 1) // _CHUNK_BITS  # chunks before the last
    for item in range(count if width else 0):
        for number in range(whole):
            chunk = _chunk(source, item * size + 7 * number, 0, _CHUNK_BITS)
            store(packed, at, splat(waiting | chunk << np.uint64(held), 1))
            waiting, at = chunk >> np.uint64(_CHUNK_BITS - held), at + 7
        bits = width - whole * _CHUNK_BITS
        waiting |= _chunk(source, item * size + 7 * whole, 0, bits) << np.uint64(held)
        store(packed, at, splat(waiting, 1))
        held += bits
        at += held >> 3
        waiting >>= np.uint64(held & 56)
        held &= 7


@kernel
def _unpack(packed: Array, count: int, size: int, width: int, rows: Array) -> None:
    whole = (width - 1) // _CHUNK_BITS
    for item in range(count if width else 0):
        at, shift = item * width >> 3, item * width & 7
        for number in range(whole):
            store(
                rows, item * size + 7 * number, splat(_chunk(packed, at + 7 * number, shift, _CHUNK_BITS), 1)
            )
        last = _chunk(packed, at + 7 * whole, shift, width - whole * _CHUNK_BITS)
        store(rows, item * size + 7 * whole, splat(last, 1))


@kernel
def _chunk(source: Array, byte: int, shift: int, bits: int) -> np.uint64:
    word: np.uint64 = word_at(load(source, byte, 1), 0)
    return word >> np.uint64(shift) & np.uint64((1 << bits) - 1)
