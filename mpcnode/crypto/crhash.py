"""The circular correlation-robust hash π(σx ^ i) ^ σx ^ i, with a tweak i.

It is definition 2 of Zahur, Rosulek and Evans 2015, with the σ of Guo, Katz, Wang and Yu 2020 in place of
doubling. The tweak is safe only on blocks that nobody chose: σx ^ i must not meet σx' ^ i'. COTs and tree
leaves are such blocks. The tweakable hash of Guo et al., which is safe on any, takes two AES calls.

One AES call tests a guess at Δ for each hidden block that its key has served (Guo, Katz, Wang, Weng, Yu
2020). So keys come from a public stream, and each serves at most `BLOCKS_A_KEY`. That search then takes
about 2^120 calls.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.aes_rounds import LANE_WORDS, LANES, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import BLOCKS_A_KEY
from mpcnode.crypto.simd import aligned_blocks, counting, load, low_bytes, sigma, splat_block, store

_GROUP = LANES * BLOCKS_A_KEY  # the blocks under one vector of keys
_NO_OFFSET = np.zeros(2, np.uint64)
_NO_PADS = np.zeros((0, 0), np.uint8)


def fresh_keys(stream: Prg, blocks: int) -> Blocks:
    """Vectors of keys for this many hidden blocks."""
    return stream.blocks(LANES * -(-blocks // _GROUP))


def empty_pads(count: int, size: int) -> Rows:
    """Room for `PadHash.hash_into`, which writes whole blocks and so runs past a row's end."""
    return np.empty(count * size + 16, np.uint8)[: count * size].reshape(count, size)


class PadHash:
    """Two parties get equal pads for equal blocks if they make the same calls on the same key stream."""

    def __init__(self, keys: Prg) -> None:
        self._keys = keys
        self._scratch = aligned_blocks(2 * _GROUP).reshape(2, _GROUP, 2)
        self._round_keys = empty_round_keys()

    def hash_into(
        self, blocks: Blocks, start: int, pads: Rows, delta: Blocks = _NO_OFFSET, offset_pads: Rows = _NO_PADS
    ) -> None:
        """Fill rows from `start` on: `pads` from `blocks`, and any `offset_pads` from `blocks ^ delta`.

        The arrays come from `empty_pads` and are filled in rising order.
        """
        if start + len(blocks) > len(pads) or offset_pads.shape not in (pads.shape, _NO_PADS.shape):
            raise ValueError("the pads do not fit")
        keys = fresh_keys(self._keys, len(blocks) * -(-pads.shape[1] // 16))
        _hash_pads(blocks, keys, delta, pads[start:], offset_pads[start:], self._round_keys, *self._scratch)

    def hash(self, blocks: Blocks, size: int = 16) -> Rows:
        """A pad of `size` bytes for each block."""
        pads = empty_pads(len(blocks), size)
        self.hash_into(np.ascontiguousarray(blocks), 0, pads)
        return pads


@kernel
def _hash_pads(
    blocks: Blocks,
    keys: Blocks,
    delta: Array,
    pads: Rows,
    offset_pads: Rows,
    round_keys: Array,
    inputs: Blocks,
    hashed: Blocks,
) -> None:
    size = pads.shape[1]
    spread = (size + 15) // 16
    for group in range(len(keys) // LANES):
        expand_keys(load(keys, group * LANE_WORDS, LANE_WORDS), round_keys)
        first = group * _GROUP
        count = min(_GROUP, len(blocks) * spread - first)
        is_direct = count == _GROUP and spread == 1
        if not is_direct:
            _lay_out(blocks, first, count, spread, inputs)
        source, at = (blocks, 2 * first) if is_direct else (inputs, 0)
        for side in range(2 if len(offset_pads) else 1):
            out = offset_pads if side else pads
            offset = splat_block(delta[0] * np.uint64(side), delta[1] * np.uint64(side), 32)
            for place in range(0, count, 16):
                tweaked = sigma(load(source, at + 2 * place, 32) ^ offset) ^ counting(place, 32)
                result = encrypt(tweaked, round_keys) ^ tweaked
                if is_direct and size == 1:
                    store(out, first + place, low_bytes(result, 1))
                elif is_direct and size == 4:
                    store(out, 4 * (first + place), low_bytes(result, 4))
                else:
                    store(hashed, 2 * place, result)
            if not (is_direct and size in (1, 4)):
                _write_out(hashed, first, count, spread, out)


@kernel
def _lay_out(blocks: Blocks, first: int, count: int, spread: int, inputs: Blocks) -> None:
    """A pad of several blocks hashes its one input under as many tweaks."""
    row, part = divmod(first, spread)
    for place in range(count):
        store(inputs, 2 * place, load(blocks, 2 * row, 2))
        part += 1
        if part == spread:
            row, part = row + 1, 0


@kernel
def _write_out(hashed: Blocks, first: int, count: int, spread: int, pads: Rows) -> None:
    size = pads.shape[1]
    if spread == 1:
        for place in range(count):
            store(pads, (first + place) * size, load(hashed, 2 * place, 2))
        return
    row, part = divmod(first, spread)
    for place in range(count):
        store(pads, row * size + 16 * part, load(hashed, 2 * place, 2))
        part += 1
        if part == spread:
            row, part = row + 1, 0
