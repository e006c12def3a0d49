"""Half-tree expansion (Guo, Yang, Wang, Zhang, Xie, Zhang, Liu 2023, correlated GGM trees).

A node x has the children H(x) and x ^ H(x), so every level of a tree XORs to the same offset Δ. The
paper has H(x) = π(σx) ^ σx. Nodes are stored here with σ already applied, which turns that into
σ(π(x) ^ x) and saves a pass; σ is linear, so it is the paper's tree for the offset σ⁻¹Δ.

Trees grow side by side: leaf j of tree t is block `j * trees + t`, and bit l of j is the side taken
at level l.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.simd import aligned_blocks, load, sigma, store

TREES_AT_ONCE = 4


class Forest:
    """Room for `trees` trees. Each expansion overwrites `leaves`."""

    def __init__(self, trees: int, depth: int) -> None:
        if trees % TREES_AT_ONCE:
            raise ValueError(f"trees grow {TREES_AT_ONCE} at a time")
        self.trees = trees
        self.depth = depth
        self.leaves = aligned_blocks(trees << depth)
        self._encrypted = aligned_blocks((trees << depth - 1) + 1)
        self._levels = [self.leaves[: trees << level] for level in range(1, depth)]

    def expand(self, aes: Aes, delta: Blocks, seeds: Blocks) -> Blocks:
        """Grow from a secret random seed a tree. Return the XOR of the left nodes, by level and tree."""
        self.leaves[: self.trees] = seeds
        self.leaves[self.trees : 2 * self.trees] = seeds ^ delta
        left_sums = np.zeros((self.depth, self.trees, 2), np.uint64)
        left_sums[0] = seeds
        for level, parents in enumerate(self._levels, 1):
            aes.encrypt_into(parents, self._encrypted)
            _split(self.leaves, self._encrypted, left_sums, level)
        return left_sums

    def expand_punctured(self, aes: Aes, side_sums: Blocks, sides: Array) -> Array:
        """Grow from the XOR of the nodes on one side (0 left, 1 right), by level and tree.

        Every leaf equals that of `expand`, but for one a tree, which differs by Δ. Return the
        places of those in `leaves`.
        """
        self.leaves[: self.trees] = self.leaves[self.trees : 2 * self.trees] = side_sums[0]
        steps = (1 - sides.astype(np.int64)) * self.trees << np.arange(self.depth)[:, None]
        paths = np.cumsum(steps, axis=0) + np.arange(self.trees)
        errors = np.array(side_sums, order="C")
        for level, parents in enumerate(self._levels, 1):
            aes.encrypt_into(parents, self._encrypted)
            _split_and_mend(self.leaves, self._encrypted, errors, level, paths)
        punctures: Array = paths[-1]
        return punctures


@kernel
def _split(nodes: Blocks, encrypted: Blocks, left_sums: Blocks, level: int) -> None:
    row = 2 * left_sums.shape[1]
    half = row << level
    for start in range(0, half, row):
        for column in range(0, row, 8):
            at = start + column
            parent = load(nodes, at, 8)
            left = sigma(load(encrypted, at, 8) ^ parent)
            store(nodes, at, left)
            store(nodes, half + at, left ^ parent)
            store(left_sums, level * row + column, load(left_sums, level * row + column, 8) ^ left)


@kernel
def _split_and_mend(nodes: Blocks, encrypted: Blocks, errors: Blocks, level: int, paths: Array) -> None:
    # With the punctured node off by Δ, a level XORs to zero, so its left and right sums are equal.
    # Their distance from the true sum is the error in both children of the punctured node.
    _split(nodes, encrypted, errors, level)
    trees = errors.shape[1]
    for tree in range(trees):
        error = load(errors, 2 * (level * trees + tree), 2)
        left = 2 * paths[level - 1, tree]
        right = left + (2 * trees << level)
        store(nodes, left, load(nodes, left, 2) ^ error)
        store(nodes, right, load(nodes, right, 2) ^ error)
