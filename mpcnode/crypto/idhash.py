"""Byte strings to blocks, a column at a time: AES CBC-MAC with the length first.

Strings that are fixed before the key is drawn get pseudorandom blocks. Whoever knows the key can
invert the MAC of a short string, so a block is as private as its string and is never sent.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.kernel import kernel

_LENGTH_BYTES = 4
_STRINGS_AT_ONCE = 1 << 14


def hash_ids(key: bytes, data: Array, offsets: Array) -> Blocks:
    """The block of each string `data[offsets[i] : offsets[i + 1]]`. Each is shorter than 4 GiB."""
    aes = Aes(key)
    offsets = np.ascontiguousarray(offsets, np.int64)
    blocks = np.empty((len(offsets) - 1, 2), np.uint64)
    for first in range(0, len(blocks), _STRINGS_AT_ONCE):
        bounds = offsets[first : first + _STRINGS_AT_ONCE + 1]
        blocks[first : first + _STRINGS_AT_ONCE] = _mac(aes, data, bounds[:-1].copy(), bounds[1:])
    return blocks


def _mac(aes: Aes, data: Array, cursors: Array, ends: Array) -> Blocks:
    states = np.zeros((len(ends), 2), np.uint64)
    states[:, 0] = ends - cursors
    rows = np.arange(len(ends))
    _absorb(states.view(np.uint8), _LENGTH_BYTES, rows, data, cursors, ends)
    states = aes.encrypt(states)
    while len(rows := rows[cursors[rows] < ends[rows]]):
        unfinished = states.take(rows, axis=0)
        _absorb(unfinished.view(np.uint8), 0, rows, data, cursors, ends)
        states.view("V16")[rows] = aes.encrypt(unfinished).view("V16")
    return states


@kernel
def _absorb(states: Array, first_byte: int, rows: Array, data: Array, cursors: Array, ends: Array) -> None:
    for place in range(len(rows)):
        row = rows[place]
        start = cursors[row]
        count = min(16 - first_byte, ends[row] - start)
        for byte in range(count):
            states[place, np.uint64(first_byte + byte)] ^= data[np.uint64(start + byte)]
        cursors[row] = start + count
