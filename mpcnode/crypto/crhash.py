"""The circular correlation-robust hash π(σx ^ i) ^ σx ^ i, with a tweak i.

It is definition 2 of Zahur, Rosulek and Evans 2015, with the σ of Guo, Katz, Wang and Yu 2020 in place of
doubling. The tweak is safe only on blocks that nobody chose: σx ^ i must not meet σx' ^ i'. COTs and tree
leaves are such blocks. The tweakable hash of Guo et al., which is safe on any, takes two AES calls.

Every call takes a fresh AES key from a public stream, and numbers its blocks as tweaks. So no pair of
key and tweak is used twice. One AES call tests a guess at Δ for each block that its key has served (Guo,
Katz, Wang, Weng, Yu 2020). A key serves at most 2^15, so that search takes about 2^112 calls or more.
"""

from itertools import product

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.simd import aligned_blocks, load, sigma, splat_block, store

_SCRATCH_BLOCKS = 1 << 13
_SCRATCH_BYTES = 16 * _SCRATCH_BLOCKS
_STEPS_A_KEY = 4
_NO_OFFSET = np.zeros(2, np.uint64)


def empty_pads(count: int, size: int) -> Rows:
    """Room for `PadHash.hash_into`, which writes whole blocks and so runs past a row's end."""
    return np.empty(count * size + 16, np.uint8)[: count * size].reshape(count, size)


class PadHash:
    """Two parties get equal pads for equal blocks if they make the same calls on the same key stream."""

    def __init__(self, keys: Prg) -> None:
        self._keys = keys
        self._inputs = aligned_blocks(_SCRATCH_BLOCKS)
        self._encrypted = aligned_blocks(_SCRATCH_BLOCKS + 1)

    def hash_into(
        self,
        blocks: Blocks,
        start: int,
        pads: Rows,
        delta: Blocks = _NO_OFFSET,
        offset_pads: Rows | None = None,
    ) -> None:
        """Fill rows from `start` on: `pads` from `blocks`, and any `offset_pads` from `blocks ^ delta`.

        The arrays come from `empty_pads` and are filled in rising order.
        """
        size = pads.shape[1]
        if start + len(blocks) > len(pads):
            raise ValueError("the pads do not fit")
        blocks_a_pad = -(-size // 16)
        # A step fills whole pads, or a part of one that is wider than the scratch space.
        step = max(1, _SCRATCH_BLOCKS // max(blocks_a_pad, 1))
        steps = product(range(0, len(blocks), step), range(0, size, _SCRATCH_BYTES))
        for number, (first, byte) in enumerate(steps):
            piece, width = blocks[first : first + step], min(size - byte, _SCRATCH_BYTES)
            spread = -(-width // 16)
            inputs = self._inputs[: len(piece) * spread]
            if number % _STEPS_A_KEY == 0:
                aes = Aes(self._keys.key())
            for offset, out in ((_NO_OFFSET, pads), (delta, offset_pads)):
                if out is not None:
                    _tweak(piece, offset, spread, first * blocks_a_pad + byte // 16, inputs)
                    aes.encrypt_into(inputs, self._encrypted)
                    _finish(inputs, self._encrypted, len(piece), width, out, (start + first) * size + byte)

    def hash(self, blocks: Blocks, size: int = 16) -> Rows:
        """A pad of `size` bytes for each block."""
        pads = empty_pads(len(blocks), size)
        self.hash_into(np.ascontiguousarray(blocks), 0, pads)
        return pads


@kernel
def _tweak(blocks: Blocks, offset: Array, spread: int, first_tweak: int, inputs: Blocks) -> None:
    shift = load(offset, 0, 2)
    if spread == 1:
        for row in range(len(blocks)):
            tweak = splat_block(first_tweak + row, 0, 2)
            store(inputs, 2 * row, sigma(load(blocks, 2 * row, 2) ^ shift) ^ tweak)
        return
    for row in range(len(blocks)):
        block = sigma(load(blocks, 2 * row, 2) ^ shift)
        for place in range(row * spread, (row + 1) * spread):
            store(inputs, 2 * place, block ^ splat_block(first_tweak + place, 0, 2))


@kernel
def _finish(inputs: Blocks, encrypted: Blocks, count: int, width: int, pads: Rows, first_byte: int) -> None:
    if width <= 16:
        for row in range(count):
            store(pads, first_byte + row * width, load(inputs, 2 * row, 2) ^ load(encrypted, 2 * row, 2))
        return
    at = 0
    for row in range(count):
        for block in range((width + 15) // 16):
            store(pads, first_byte + row * width + 16 * block, load(inputs, at, 2) ^ load(encrypted, at, 2))
            at += 2
