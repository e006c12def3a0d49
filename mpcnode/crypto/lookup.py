"""Finding blocks among blocks, in a hash table."""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.prefetch import STEPS_AHEAD, prefetch

ABSENT = -1
_SLOTS_A_BLOCK = 4


def find(haystack: Blocks, needles: Blocks) -> Array:
    """For each needle, the index of the first equal block in the haystack, or `ABSENT`."""
    table = _Table(haystack)
    return table.probe(np.ascontiguousarray(needles), insert=False)


def first_copies(blocks: Blocks) -> Array:
    """The same as `find(blocks, blocks)`, in one pass."""
    return _Table(blocks).firsts


class _Table:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = np.ascontiguousarray(blocks)
        self._bits = (_SLOTS_A_BLOCK * len(blocks) + 1).bit_length()
        self._slots = np.zeros(1 << self._bits, np.uint32)  # an index plus one
        self._factors = Prg().array(2) | np.uint64(1)  # secret, so that no input can crowd the slots
        self.firsts = self.probe(self._blocks, insert=True)

    def probe(self, needles: Blocks, insert: bool) -> Array:
        found = np.empty(len(needles), np.int64)
        _probe(self._slots, self._bits, self._factors, self._blocks, needles, insert, found)
        return found


@kernel
def _probe(
    slots: Array, bits: int, factors: Array, blocks: Blocks, needles: Blocks, insert: bool, found: Array
) -> None:
    one = np.uint64(1)
    for row in range(len(needles)):  # `found` holds each needle's first slot until it is probed
        mixed = needles[row, 0] * factors[0] + needles[row, 1]
        found[row] = (mixed ^ mixed >> np.uint64(32)) * factors[1] >> np.uint64(64 - bits)
    for row in range(len(needles)):
        if row + 2 * STEPS_AHEAD < len(needles):
            prefetch(slots, found[row + 2 * STEPS_AHEAD])
            prefetch(blocks, 2 * (slots[np.uint64(found[row + STEPS_AHEAD])] - 1))
        low, high, slot = needles[row, 0], needles[row, 1], np.uint64(found[row])
        while slots[slot] and (blocks[slots[slot] - one, 0] != low or blocks[slots[slot] - one, 1] != high):
            slot = (slot + one) & np.uint64(len(slots) - 1)
        if insert and not slots[slot]:
            slots[slot] = row + 1
        found[row] = np.int64(slots[slot]) - 1
