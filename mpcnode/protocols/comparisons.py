"""Many comparisons among one list of shared keys, on COTs that are made once for each bit of a key.

Two keys are compared from the lowest bit up: where they differ, the second key's bit becomes the answer. That
is one AND a bit, with the XOR of the keys' bits as one operand. COTs under one Δ add up, as labels do in free
XOR (Kolesnikov and Schneider 2008), so the COTs of the two bits give a COT of their XOR. Hashed under a new
key, as in `multiply`, that is an OT for each party's half of the AND.

Reveals: the number of keys, their width, and which pairs are compared.
Cost: two COTs and 32 bytes of memory for each bit of a key. Then a comparison takes two bits for each,
and all that are made together take an exchange for each.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.crhash import empty_pads
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.permutation import invert
from mpcnode.crypto.simd import aligned_blocks, load, store
from mpcnode.ot.products import batches
from mpcnode.protocols.multiply import add_cots

BYTES_A_BIT = 32  # of memory
_PAIRS_AT_ONCE = 1 << 15


class ComparableKeys:
    def __init__(self, party: Party, keys: Bits) -> None:
        self._party = party
        self._flags = np.ascontiguousarray(keys.to_matrix().T)
        self._cots = np.zeros((2, *self._flags.shape, 2), np.uint64)  # as the sender, and as the chooser
        flags, as_sender, as_chooser = self._flags.ravel(), *(cots.reshape(-1, 2) for cots in self._cots)
        for batch in batches(len(flags), 16):
            add_cots(party, flags[batch], as_sender[batch], as_chooser[batch])

    def less_than(self, first: Array, second: Array) -> Flags:
        """Shares of whether each key of the public places `first` is less than that of `second`."""
        ot, count, rising = self._party.ot, len(first), np.argsort(first)  # memory is faster in order
        first, second, is_less = first[rising], second[rising], np.zeros(count, np.uint8)
        zero, one, chosen = (empty_pads(count, 1) for _ in range(3))
        sums = aligned_blocks(_PAIRS_AT_ONCE)
        for flags, as_sender, as_chooser in zip(self._flags, *self._cots, strict=True):
            for start in range(0, count, _PAIRS_AT_ONCE):
                pairs = first[start : start + _PAIRS_AT_ONCE], second[start : start + _PAIRS_AT_ONCE]
                ot.sender.hash.hash_into(
                    _add_pairs(as_sender, *pairs, sums), start, zero, ot.sender.delta, one
                )
                ot.receiver.hash.hash_into(_add_pairs(as_chooser, *pairs, sums), start, chosen)
            bit = flags.take(second)
            differs, change = flags.take(first) ^ bit, is_less ^ bit
            theirs = self._party.channel.exchange(np.packbits((zero ^ one)[:, 0] & 1 ^ change))
            is_less ^= differs & (change ^ np.unpackbits(theirs, count=count)) ^ (zero ^ chosen)[:, 0] & 1
        return is_less[invert(rising)]


@kernel
def _add_pairs(cots: Blocks, first: Array, second: Array, sums: Blocks) -> Blocks:
    for pair in range(len(first)):
        store(sums, 2 * pair, load(cots, 2 * first[pair], 2) ^ load(cots, 2 * second[pair], 2))
    return sums[: len(first)]
