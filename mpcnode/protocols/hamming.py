"""Weighted Hamming distances by oblivious transfer (Bringer, Chabanne and Patey 2013).

One party, the weigher, knows a weight for every bit. For bits x of the weigher and y of its peer,
w·(x ⊕ y) = w·x + y·w·(1 - 2x), and the last term is one OT. The distances come out shared mod 2^bits.
The paper counts plain bits of two private strings, and opens the sum. Here bits have private weights, an OT
carries one correction and not two messages, and in `all_distances` it serves all of the weigher's strings.
Reveals: the shapes.
Cost: one OT for each bit of the peer's, and `bits` bits for each bit that is compared; two messages a batch.
"""

from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.ot.products import held, sum_product

BATCH_BITS = 1 << 23


class Weights(NamedTuple):
    """String i is weighed by `table[rows[i]]`, which has a uint8 for each bit."""

    table: Array
    rows: Array


def weighted_ones(party: Party, weigher: int, shared: Rows, weights: Weights | None, bits: int) -> Ints:
    """For each XOR-shared string, the summed weights of its ones."""
    step = BATCH_BITS // (8 * shared.shape[1])
    batches = [slice(start, start + step) for start in range(0, max(len(shared), 1), step)]
    tasks = [
        (weigher, shared[batch], weights and Weights(weights.table, weights.rows[batch]), bits)
        for batch in batches
    ]
    return Ints(party.index, np.concatenate(run_lanes(party, _weigh_batch, tasks)), bits)


def all_distances(
    party: Party, weigher: int, strings: Rows, weights: Array | None, counts: tuple[int, int], bits: int
) -> Ints:
    """From each of the weigher's strings to each of its peer's; `counts` says how many, in that order."""
    own_count, other_count = counts
    width = 8 * strings.shape[1]
    step = max(1, BATCH_BITS // (width * max(own_count, 1)))
    distances = np.zeros(counts, np.uint64)
    if party.index == weigher:
        own_part, slopes = _split(strings, held(weights))
        distances += own_part[:, None]
    for start in range(0, other_count, step):
        count = min(step, other_count - start)
        choices = None if party.index == weigher else _unpack(strings[start : start + count]).reshape(-1)
        values = np.tile(slopes.T, (count, 1)) if party.index == weigher else None
        products = sum_product(party.ot, 1 - weigher, choices, values, bits, own_count)
        distances[:, start : start + count] += products.reshape(count, width, own_count).sum(axis=1).T
    return Ints(party.index, distances, bits)


def _weigh_batch(party: Party, task: tuple[int, Rows, Weights | None, int]) -> Array:
    weigher, shared, weights, bits = task
    shape = (len(shared), 8 * shared.shape[1])
    if weights is None:
        products = sum_product(party.ot, 1 - weigher, _unpack(shared).reshape(-1), None, bits)
        return np.asarray(products.reshape(shape).sum(axis=1))
    own_part, slopes = _split(shared, weights.table[weights.rows])
    products = sum_product(party.ot, 1 - weigher, None, slopes.reshape(-1), bits)
    return np.asarray(own_part + products.reshape(shape).sum(axis=1))


def _split(strings: Rows, weights: Array) -> tuple[Array, Array]:
    """The sum of w·x for each string, and w·(1 - 2x) for each bit."""
    kept = _unpack(strings) * weights
    return kept.sum(axis=1, dtype=np.uint64), weights.astype(np.int16) - kept - kept


def _unpack(strings: Rows) -> Array:
    return np.unpackbits(strings, axis=1, bitorder="little")
