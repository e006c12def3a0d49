"""How many keys of a shared, sorted list are below public bounds.

The last key of each block is compared with the bound, the one block in which the bound falls is selected in
secret, and its keys are compared.
Reveals: the sizes. Cost: for each bound, 2·√keys comparisons, and the list once in each direction.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpcnode.arrays import Flags, Rows
from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.convert import mask_rows, widen
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints


def count_below(party: Party, keys: Rows, bounds: Sequence[int], bits: int) -> Ints:
    """Shares mod 2^bits. Keys and bounds are unsigned, and fill whole bytes."""
    size, length = keys.shape[1], math.isqrt(len(keys)) + 1
    largest = np.full((length - len(keys) % length, size), 0xFF * party.index, np.uint8)  # below no bound
    blocks = np.vstack((keys, largest)).reshape(-1, length, size)
    public = np.array([list(bound.to_bytes(size, "little")) for bound in bounds], np.uint8)

    def are_below(by_bound: Rows) -> Flags:
        limits = Bits.private(
            party, 0, public.repeat(by_bound.shape[1], axis=0), 8 * size, by_bound[..., 0].size
        )
        shared = Bits.from_rows(party, by_bound.reshape(-1, size), 8 * size)
        return evaluate(party, less_than, shared, limits).to_flags().reshape(len(bounds), -1)

    is_passed = are_below(np.tile(blocks[:, -1], (len(bounds), 1, 1)))
    is_first_left = is_passed ^ np.insert(is_passed[:, :-1], 0, party.index, axis=1)
    whole = blocks.reshape(len(blocks), -1)
    selected = [
        np.bitwise_xor.reduce(mask_rows(party, flags, whole, 8 * whole.shape[1])) for flags in is_first_left
    ]
    inside = are_below(np.reshape(selected, (len(bounds), length, size)))
    return widen(party, is_passed, bits).sum(1) * length + widen(party, inside, bits).sum(1)
