"""Permutations, written as orders: `rows[order]` is the permuted table."""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel


def random_permutation(prg: Prg, count: int) -> Array:
    """Uniform by Fisher-Yates. Each draw scales 128 random bits, so the bias in all is below 2^-64."""
    order = np.arange(count)
    step = 1 << 16
    for start in range(0, count, step):
        _swap_with_earlier(order, start, prg.blocks(min(step, count - start)))
    return order


def invert(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order), dtype=order.dtype)
    return inverse


def starting_with(chosen: Array, count: int) -> Array:
    """An order of `count` rows: the chosen ones, then the others."""
    is_left = np.ones(count, bool)
    is_left[chosen] = False
    return np.concatenate((chosen, np.flatnonzero(is_left).astype(chosen.dtype)))


@kernel
def _swap_with_earlier(order: Array, start: int, randomness: Blocks) -> None:
    half, low_half = np.uint64(32), np.uint64(2**32 - 1)
    for step in range(len(randomness)):
        place = start + step
        bound = np.uint64(place + 1)
        pick = np.uint64(0)  # the top of randomness * bound, 32 bits at a time
        for word in range(2):
            pick = ((randomness[step, word] & low_half) * bound + pick) >> half
            pick = ((randomness[step, word] >> half) * bound + pick) >> half
        order[place], order[pick] = order[pick], order[place]
