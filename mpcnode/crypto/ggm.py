"""Half-tree expansion (Guo, Yang, Wang, Zhang, Xie, Zhang, Liu 2023, correlated GGM trees).

A node x has the children H(x) and x ^ H(x), so every level of a tree XORs to the same offset Δ. The
paper has H(x) = π(σx) ^ σx. Nodes are stored here with σ already applied, which turns that into
σ(π(x) ^ x) and saves a pass; σ is linear, so it is the paper's tree for the offset σ⁻¹Δ.

Trees grow side by side: leaf j of tree t is block `j * trees + t`, and bit l of j is the side taken
at level l. Tree t is under key t mod 4. A tree hides one node a level, which stays within `BLOCKS_A_KEY`.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.aes_rounds import LANE_WORDS, LANES, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.crhash import fresh_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import BLOCKS_A_KEY
from mpcnode.crypto.simd import aligned_blocks, load, sigma, store

TREES_AT_ONCE = 16
_NO_PATHS = np.zeros((0, 0), np.int64)


class Trees:
    """Room for `count` trees. Each expansion overwrites `leaves`, and takes new keys from a public stream."""

    def __init__(self, count: int, depth: int) -> None:
        if count % TREES_AT_ONCE or count * (depth - 1) > LANES * BLOCKS_A_KEY:
            raise ValueError(f"trees grow {TREES_AT_ONCE} at a time, and under one vector of keys")
        self.count = count
        self.depth = depth
        self.leaves = aligned_blocks(count << depth)
        self._round_keys = empty_round_keys()

    def expand(self, keys: Prg, delta: Blocks, seeds: Blocks) -> Blocks:
        """Grow from a secret random seed a tree. Return the XOR of the left nodes, by level and tree."""
        self.leaves[: self.count] = seeds
        self.leaves[self.count : 2 * self.count] = seeds ^ delta
        left_sums = np.zeros((self.depth, self.count, 2), np.uint64)
        left_sums[0] = seeds
        _grow(self.leaves, fresh_keys(keys, 1), self._round_keys, left_sums, _NO_PATHS)
        return left_sums

    def expand_punctured(self, keys: Prg, side_sums: Blocks, sides: Array) -> Array:
        """Grow from the XOR of the nodes on one side (0 left, 1 right), by level and tree.

        Every leaf equals that of `expand`, but for one a tree, which differs by Δ. Return the
        places of those in `leaves`.
        """
        self.leaves[: self.count] = self.leaves[self.count : 2 * self.count] = side_sums[0]
        steps = (1 - sides.astype(np.int64)) * self.count << np.arange(self.depth)[:, None]
        paths = np.cumsum(steps, axis=0) + np.arange(self.count)
        _grow(self.leaves, fresh_keys(keys, 1), self._round_keys, np.array(side_sums, order="C"), paths)
        punctures: Array = paths[-1]
        return punctures


@kernel
def _grow(nodes: Blocks, keys: Blocks, round_keys: Array, sums: Blocks, paths: Array) -> None:
    """XOR each level's left nodes into `sums`, and mend the children of any punctured nodes."""
    expand_keys(load(keys, 0, LANE_WORDS), round_keys)
    row = 2 * sums.shape[1]
    for level in range(1, len(sums)):
        half = row << level
        for start in range(0, half, row):
            for column in range(0, row, 32):
                parent = load(nodes, start + column, 32)
                left = sigma(encrypt(parent, round_keys) ^ parent)
                store(nodes, start + column, left)
                store(nodes, half + start + column, left ^ parent)
                store(sums, level * row + column, load(sums, level * row + column, 32) ^ left)
        # With the punctured node off by Δ, a level XORs to zero, so its left and right sums are equal.
        # Their distance from the true sum is the error in both children of the punctured node.
        for tree in range(paths.shape[1]):
            error = load(sums, level * row + 2 * tree, 2)
            for child in (2 * paths[level - 1, tree], 2 * paths[level - 1, tree] + half):
                store(nodes, child, load(nodes, child, 2) ^ error)
