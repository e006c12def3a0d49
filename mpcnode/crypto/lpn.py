"""The sparse linear code of primal LPN (Yang, Weng, Lan, Zhang, Wang 2020).

A row's reads are drawn with replacement, as the rating of `LPN_SETS` assumes. If all of them cancel in
pairs, the row's choice is bare noise. That befalls each of a stream's small rounds with probability 2^-49,
and each later COT with probability 2^-77.

Reads of the secret are random and miss the cache. So `WIDE` independent instances, each with its own
secret and noise, can share one public matrix: their secrets interleave, and one cache line serves all.
An attack on them together is one on a single instance, with a quarter of the advantage.
"""

from typing import Any

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.aes_rounds import LANE_WORDS, LANES, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import LPN_READS
from mpcnode.crypto.prefetch import prefetch
from mpcnode.crypto.simd import counting, load, splat_block, store, word_at

WIDE = 4
_READ_BYTES = 3
_ROW_BYTES = 32  # two blocks of AES in counter mode
_ROWS_AT_ONCE = 8
_ROWS_HELD = 2 * _ROWS_AT_ONCE
_ROWS_AHEAD = 5
_ALL_ONES = np.uint64(2**64 - 1)
_NOT_LOWEST = np.uint64(2**64 - 2)


class LpnCode:
    """Encodes further rows of a random matrix on each call, under new keys from a public stream."""

    def __init__(self, keys: Prg, secret: Blocks, instances: int) -> None:
        self._keys = keys
        self._secret = secret
        self._round_keys = empty_round_keys()
        self._reads = np.zeros(_ROWS_HELD * _ROW_BYTES + 8, np.uint8)  # a word is loaded at each read
        self._encode = {1: _encode_one, WIDE: _encode_wide}[instances]

    def add_to(self, noise: Blocks) -> None:
        """Clear each block's lowest bit, then XOR its row's reads of the secret into it."""
        self._encode(noise, self._secret, self._keys.blocks(LANES), self._round_keys, self._reads)


@kernel
def _place(reads: Array, row: int, read: int, mask: np.uint64) -> Any:
    return word_at(load(reads, (row & _ROWS_HELD - 1) * _ROW_BYTES + read * _READ_BYTES, 1), 0) & mask


@kernel
def _draw_rows(first: int, round_keys: Array, reads: Array) -> None:
    store(reads, (first & _ROWS_HELD - 1) * _ROW_BYTES, encrypt(counting(2 * first, 32), round_keys))


@kernel
def _encode(noise: Blocks, secret: Blocks, keys: Blocks, round_keys: Array, reads: Array, words: int) -> None:
    """The matrix is drawn just ahead of its use, while the CPU waits for the secret anyway."""
    mask = np.uint64(secret.size // words - 1)  # the secret's length is a power of two
    keep = splat_block(_NOT_LOWEST, _ALL_ONES, words)
    expand_keys(load(keys, 0, LANE_WORDS), round_keys)
    _draw_rows(0, round_keys, reads)
    for row in range(noise.size // words):
        if row % _ROWS_AT_ONCE == 0:
            _draw_rows(row + _ROWS_AT_ONCE, round_keys, reads)
        total = load(noise, row * words, words) & keep
        for read in range(LPN_READS):
            prefetch(secret, _place(reads, row + _ROWS_AHEAD, read, mask) * np.uint64(words))
            total ^= load(secret, _place(reads, row, read, mask) * np.uint64(words), words)
        store(noise, row * words, total)


@kernel
def _encode_one(noise: Blocks, secret: Blocks, keys: Blocks, round_keys: Array, reads: Array) -> None:
    _encode(noise, secret, keys, round_keys, reads, 2)


@kernel
def _encode_wide(noise: Blocks, secret: Blocks, keys: Blocks, round_keys: Array, reads: Array) -> None:
    _encode(noise, secret, keys, round_keys, reads, 8)
