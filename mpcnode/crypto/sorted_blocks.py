"""Sorting random blocks, and finding those that two sorted lists share. The high word counts first."""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.prefetch import STEPS_AHEAD, prefetch


def sort_blocks(blocks: Blocks, high_bits: int) -> tuple[Blocks, Array]:
    """The sorted blocks, and their order. High words are spread evenly over 32 to 64 bits."""
    keys = blocks[:, 1] >> np.uint64(high_bits - 32)
    keys <<= np.uint64(32)
    keys |= np.arange(len(blocks), dtype=np.uint32)
    keys.sort()
    order, in_order = keys.astype(np.uint32), np.empty_like(blocks, order="C")
    _insert_each(np.ascontiguousarray(blocks), order, in_order)
    return in_order, order


def common_places(left: Blocks, right: Blocks) -> tuple[Array, Array]:
    """Where the blocks that both hold stand in each."""
    places = np.empty((2, min(len(left), len(right)) + 1), np.uint32)
    count = _merge(left, right, places)
    return places[0, :count], places[1, :count]


@kernel
def _is_below(left: Blocks, at: int, right: Blocks, other: int) -> bool:
    high, other_high = left[at, 1], right[other, 1]
    return bool((high < other_high) | (high == other_high) & (left[at, 0] < right[other, 0]))


@kernel
def _insert_each(blocks: Blocks, order: Array, in_order: Blocks) -> None:
    for end in range(len(order)):
        prefetch(blocks, 2 * order[min(end + 2 * STEPS_AHEAD, len(order) - 1)])
        row, at = order[end], end
        while at and _is_below(blocks, row, in_order, at - 1):
            in_order[at, 0], in_order[at, 1], order[at] = (
                in_order[at - 1, 0],
                in_order[at - 1, 1],
                order[at - 1],
            )
            at -= 1
        in_order[at, 0], in_order[at, 1], order[at] = blocks[row, 0], blocks[row, 1], row


@kernel
def _merge(left: Blocks, right: Blocks, places: Array) -> int:
    at = other = count = 0
    while at < len(left) and other < len(right):
        is_below, is_above = _is_below(left, at, right, other), _is_below(right, other, left, at)
        places[0, count], places[1, count] = at, other
        count += 1 - is_below - is_above
        at += 1 - is_above
        other += 1 - is_below
    return count
