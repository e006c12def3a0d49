"""Secret symmetric trees, and the way of shared rows through them.

All nodes of a level have one split (as in CatBoost): a row goes right if its bucket in the level's feature
is above the level's threshold. On odd levels a missing value goes left instead, so that training can put it
on either side. Bit l of a leaf's number is the turn at level l.

Reveals: the shape. Cost, a row and level: its cells, once in each direction, and a comparison.
"""

from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import all_of, equal, evaluate, less_than, one_hot
from mpcnode.compute.convert import mask_rows, to_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols.buckets import Lookup

LEAF_FRACTION = 10
LEAF_WIDTH = LEAF_FRACTION + 3


def index_width(count: int) -> int:
    return max(1, (count - 1).bit_length())


def score_width(trees: int) -> int:
    """Room for the intercept, which is as large as four leaves can be, and one leaf a tree."""
    return LEAF_WIDTH + index_width(trees + 4)


def tree_bytes(rows: int, features: int, size: int, depth: int) -> float:
    return rows * (depth * (features * index_width(size) / 4 + 7) + (1 << depth) * 4.5)


class Tree(NamedTuple):
    features: Bits  # one a level
    thresholds: Bits
    leaves: Bits  # signed


class Router:
    """A split is the same for all rows, so a whole column is picked with two OTs a feature."""

    def __init__(self, party: Party, buckets: Array, size: int, missing: int) -> None:
        self._party, self._missing, self._rows, self._width = (
            party,
            missing,
            buckets.shape[1],
            index_width(size),
        )
        self._is_last = missing == size - 1
        self._columns = np.stack([Bits.from_values(party, cells, self._width).wires for cells in buckets])

    def drop(self, rows: int) -> None:
        """Forget the first rows, which fill whole bytes."""
        self._columns, self._rows = self._columns[:, :, rows // 8 :].copy(), self._rows - rows

    def turns(self, feature: Bits, threshold: Bits, level: int) -> Flags:
        party, columns = self._party, self._columns.reshape(len(self._columns), -1)
        is_picked = evaluate(party, one_hot, feature, len(columns)).to_matrix()[0]
        picked = np.bitwise_xor.reduce(mask_rows(party, is_picked, columns, 8 * columns.shape[1]))
        cells = Bits(party.index, picked.reshape(self._width, -1), self._rows)
        left = self._missing if level % 2 else None
        return evaluate(party, _goes_right, cells, threshold.tile(self._rows), left, self._is_last).to_flags()

    def leaves(self, tree: Tree) -> Array:
        numbers = np.zeros(self._rows, np.uint8)
        for level in range(tree.features.count):
            at = slice(level, level + 1)
            numbers |= self.turns(tree.features.take(at), tree.thresholds.take(at), level) << level
        return numbers


def leaf_values(party: Party, leaves: Bits, numbers: Array, bits: int) -> Ints:
    values = to_ints(party, leaves, bits, signed=True)
    return Lookup(party, numbers[None], leaves.count).sums(values[None], len(numbers))


class Forest(NamedTuple):
    base: Bits  # the log-odds of the base rate
    trees: list[Tree]

    def steps(self, party: Party, buckets: Array, size: int, missing: int) -> Ints:
        """Each row's log-odds less the base's."""
        total = Ints(party.index, np.zeros(buckets.shape[1], np.uint64), score_width(len(self.trees)))
        if len(total):
            router = Router(party, buckets, size, missing)
            for tree in self.trees:
                total += leaf_values(party, tree.leaves, router.leaves(tree), total.bits)
        return total

    def scores(self, party: Party, buckets: Array, size: int, missing: int) -> Ints:
        steps = self.steps(party, buckets, size, missing)
        return steps + to_ints(party, self.base, steps.bits, signed=True)


def _goes_right(bucket: Bits, threshold: Bits, left: int | None, is_last: bool) -> Bits:
    is_above = less_than(threshold, bucket)
    if left is None:
        return is_above
    ones = [wire for wire in range(bucket.width) if left >> wire & 1]  # no lower number has them all
    return is_above & ~(all_of(bucket[ones]) if is_last else equal(bucket, left))
