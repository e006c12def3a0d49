"""The sparse linear code of primal LPN (Yang, Weng, Lan, Zhang, Wang 2020).

A row's reads are drawn with replacement, as the rating of `LPN_SETS` assumes. If all of them cancel in
pairs, the row's choice is bare noise. That befalls a stream's first round with probability 2^-49, and each
later COT with probability 2^-77.

Reads of the secret are random and miss the cache. So `WIDE` independent instances, each with its own
secret and noise, can share one public matrix: their secrets interleave, and one cache line serves all.
An attack on them together is one on a single instance, with a quarter of the advantage.
"""

from typing import Any

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import LPN_READS, LPN_SETS
from mpcnode.crypto.prefetch import prefetch
from mpcnode.crypto.simd import load, splat_block, store, word_at

WIDE = 4
_ROWS_AHEAD = 6
_READ_BITS = max(lpn.secret for lpn in LPN_SETS).bit_length() - 1
_ROW_BYTES = -(-LPN_READS * _READ_BITS // 8)
_ALL_ONES = np.uint64(2**64 - 1)
_NOT_LOWEST = np.uint64(2**64 - 2)


class LpnCode:
    """Encodes `rows` more rows of a public random matrix on each call."""

    def __init__(self, matrix: Prg, secret: Blocks, instances: int, rows: int) -> None:
        self._matrix = matrix
        self._secret = secret
        self._reads = np.empty(rows * _ROW_BYTES + 8, np.uint8)  # a word is loaded at each read
        self._encode = {1: _encode_one, WIDE: _encode_wide}[instances]

    def add_to(self, noise: Blocks) -> None:
        """Clear each block's lowest bit, then XOR its row's reads of the secret into it."""
        self._matrix.fill(self._reads)
        self._encode(noise, self._secret, self._reads)


@kernel
def _place(reads: Array, row: int, read: int, mask: np.uint64) -> Any:
    bit = read * _READ_BITS
    return word_at(load(reads, row * _ROW_BYTES + (bit >> 3), 1), 0) >> np.uint64(bit & 7) & mask


@kernel
def _encode(noise: Blocks, secret: Blocks, reads: Array, words: int) -> None:
    mask = np.uint64(secret.size // words - 1)  # the secret's length is a power of two
    keep = splat_block(_NOT_LOWEST, _ALL_ONES, words)
    rows = len(reads) // _ROW_BYTES
    for row in range(rows):
        total = load(noise, row * words, words) & keep
        for read in range(LPN_READS):
            prefetch(secret, _place(reads, min(row + _ROWS_AHEAD, rows - 1), read, mask) * np.uint64(words))
            total ^= load(secret, _place(reads, row, read, mask) * np.uint64(words), words)
        store(noise, row * words, total)


@kernel
def _encode_one(noise: Blocks, secret: Blocks, reads: Array) -> None:
    _encode(noise, secret, reads, 2)


@kernel
def _encode_wide(noise: Blocks, secret: Blocks, reads: Array) -> None:
    _encode(noise, secret, reads, 8)
