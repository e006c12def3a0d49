"""Weighted sums of shared bits, such as weighted Hamming distances (Bringer, Chabanne and Patey 2013).

One party, the weigher, knows a weight for every bit. For shares x of the weigher and y of its peer,
w·(x ⊕ y) = w·x + y·w·(1 - 2x), and the last term is one OT. The sums come out shared mod 2^bits.
The paper counts plain bits of two private strings, and opens the sum. Here bits have private weights, and an
OT carries one correction and not two messages, for each of several sets of weights.
Reveals: the shapes.
Cost: one OT for each bit, and `bits` bits for each weight; two messages a batch.
"""

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.ot.products import held, sum_product


def weighted_ones(
    party: Party, weigher: int, flags: Flags, weights: Array | None, bits: int, sets: int = 1
) -> Ints:
    """The summed weights of the ones in each string, of shape (strings, sets).

    `flags` are XOR shares of shape (strings, length). Weights are integers, (strings, length, sets) of them.
    """
    shape = (*flags.shape, sets)
    word = np.min_scalar_type(2**bits - 1)
    if party.index == weigher:
        own = held(weights).astype(word, copy=False).reshape(shape)
        kept = own * flags[..., None]
        products = sum_product(party.ot, 1 - weigher, None, (own - kept - kept).reshape(-1, sets), bits, sets)
        sums = np.einsum("slk->sk", products.reshape(shape)) + np.einsum("slk->sk", kept)
    else:
        products = sum_product(party.ot, 1 - weigher, flags.reshape(-1), None, bits, sets)
        sums = np.einsum("slk->sk", products.reshape(shape))
    return Ints(party.index, sums, bits)
