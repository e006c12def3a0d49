"""Byte strings to blocks, a column at a time: AES CBC-MAC with the length first.

Strings that are fixed before the key is drawn get pseudorandom blocks. Whoever knows the key can
invert the MAC of a short string, so a block is as private as its string and is never sent.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes_rounds import LANE_WORDS, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.simd import load, splat, splat_block, store

_LENGTH_BYTES = 4
_SIDE_BY_SIDE = 16
_SLACK = np.zeros(16, np.uint8)  # whole blocks are loaded
_FIRST_BYTES = np.repeat(np.array([255, 0], np.uint8), 16)  # from 16 - n on, a mask of n bytes


def hash_ids(key: bytes, data: Array, offsets: Array) -> Blocks:
    """The block of each string `data[offsets[i] : offsets[i + 1]]`. Each is shorter than 4 GiB."""
    padded = np.concatenate((_SLACK[:_LENGTH_BYTES], data, _SLACK))
    blocks, states = np.empty((len(offsets) - 1, 2), np.uint64), np.empty((_SIDE_BY_SIDE, 2), np.uint64)
    offsets, words = np.ascontiguousarray(offsets, np.int64), np.frombuffer(key, np.uint64)
    _mac(words, empty_round_keys(), padded, offsets, _FIRST_BYTES, states, blocks)
    return blocks


@kernel
def _mac(
    key: Array, round_keys: Array, padded: Array, offsets: Array, masks: Array, states: Blocks, blocks: Blocks
) -> None:
    """In `padded`, a string's offset is where its length would stand."""
    expand_keys(splat_block(key[0], key[1], LANE_WORDS), round_keys)
    without_length = splat_block(np.uint64(2**64 - 2**32), np.uint64(2**64 - 1), 2)
    for first in range(0, len(blocks), _SIDE_BY_SIDE):
        count = min(_SIDE_BY_SIDE, len(blocks) - first)
        longest = 0
        for row in range(first, first + count):
            longest = max(longest, offsets[row + 1] - offsets[row])
        store(states, 0, splat(0, 32))
        for done in range(0, _LENGTH_BYTES + longest, 16):
            for lane in range(count):
                start, length = offsets[first + lane], offsets[first + lane + 1] - offsets[first + lane]
                left = _LENGTH_BYTES + length - done
                if left > 0:
                    block = load(padded, start + done, 2) & load(masks, 16 - min(left, 16), 2)
                    if not done:
                        block = block & without_length ^ splat_block(np.uint64(length), np.uint64(0), 2)
                    store(states, 2 * lane, load(states, 2 * lane, 2) ^ block)
            store(states, 0, encrypt(load(states, 0, 32), round_keys))
            for lane in range(count):
                if _LENGTH_BYTES + offsets[first + lane + 1] - offsets[first + lane] > done:
                    store(blocks, 2 * (first + lane), load(states, 2 * lane, 2))
