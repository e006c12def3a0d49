"""The matrices of share translation: a pad for each input and output of a block, added up both ways.

An input has a seed for each output. The two parties' seeds are equal but for one, which differs by Δ. The
first seeds are COTs, and half-trees (as in `ggm`) double them. The pads are the hash of `crhash`.
An input hides one node a level and one pad, so a key serves at most `BLOCKS_A_KEY` hidden blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto import crhash
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.aes_rounds import LANE_WORDS, LANES, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import BLOCKS_A_KEY
from mpcnode.crypto.simd import Vector, aligned_blocks, load, shuffled, sigma, splat, splat_block, store

_AT_ONCE = 16  # blocks in a vector
_MOST_ROOTS = 32  # with more, their COTs would cost more than another level


class Forest(NamedTuple):
    """One input's trees. Leaf `root + roots * path` takes the side that bit l of `path` says at level l."""

    roots: int
    depth: int
    leaves: int  # those in use

    @staticmethod
    def of(outputs: int) -> "Forest":
        depth = ((outputs - 1) // _MOST_ROOTS).bit_length()
        vectors = -(-outputs // _AT_ONCE)
        return Forest(-(-vectors >> depth) * _AT_ONCE, depth, vectors * _AT_ONCE)

    @property
    def cots(self) -> int:
        return self.roots + self.depth

    def choices(self, holes: Array) -> Array:
        """The choices of each input's COTs that make the parties' seeds differ at its hole."""
        paths, roots = np.divmod(holes, self.roots)
        choices = np.zeros((len(holes), self.cots), np.uint8)
        choices[np.arange(len(holes)), roots] = 1
        choices[:, self.roots :] = ~paths[:, None] >> np.arange(self.depth) & 1
        return choices


def add_pads(
    forest: Forest, keys: Prg, cots: Blocks, level_sums: Blocks, by_input: Blocks, holes: Array
) -> Blocks:
    """XOR each input's pads into `by_input`, of shape (blocks, inputs, spread, 2). Return those by output.

    Each level's COT and left nodes are XORed into `level_sums`. The party without `holes` starts from zeros
    and sends the result. The other starts from that, and so finds the error in the children of its holes.
    """
    blocks, inputs, spread, _ = by_input.shape
    if (
        cots.size != 2 * blocks * inputs * forest.cots
        or level_sums.size != 2 * blocks * inputs * forest.depth
    ):
        raise ValueError("the COTs do not fit the blocks")
    by_output = np.empty((blocks, forest.leaves, spread, 2), np.uint64)
    # A hole can be in any lane, so each hidden block counts for all four keys.
    tree_keys = crhash.fresh_keys(keys, LANES * BLOCKS_A_KEY * -(-blocks * inputs // _trees_a_key(forest)))
    pad_keys = crhash.fresh_keys(keys, LANES * blocks * inputs * spread)
    seeds, totals = aligned_blocks(forest.roots << forest.depth), aligned_blocks(spread * forest.leaves)
    round_keys = aligned_blocks(len(empty_round_keys())).reshape(2, -1)  # a fifth faster than unaligned
    shape = forest.roots, forest.depth, _trees_a_key(forest)
    _add_pads(
        *shape, tree_keys, pad_keys, cots, level_sums, holes, by_input, by_output, seeds, totals, *round_keys
    )
    return by_output


def _trees_a_key(forest: Forest) -> int:
    return BLOCKS_A_KEY // max(1, forest.depth)


@intrinsic  # type: ignore[untyped-decorator]
def _folded(_: Any, vector: Any) -> Any:
    """The XOR of a vector's blocks."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blocks = arguments[0]
        while (half := blocks.type.count // 2) > 1:
            low, high = (shuffled(builder, blocks, blocks, list(range(at, at + half))) for at in (0, half))
            blocks = builder.xor(low, high)
        return blocks

    return Vector(2)(vector), build


@kernel
def _add_pads(
    roots: int,
    depth: int,
    trees_a_key: int,
    tree_keys: Blocks,
    pad_keys: Blocks,
    cots: Blocks,
    level_sums: Blocks,
    holes: Array,
    by_input: Blocks,
    by_output: Blocks,
    seeds: Blocks,
    totals: Blocks,
    tree_round_keys: Array,
    pad_round_keys: Array,
) -> None:
    blocks, inputs, spread, _ = by_input.shape
    leaves = by_output.shape[1]
    for block in range(blocks):
        totals[:] = 0
        for number in range(block * inputs, (block + 1) * inputs):
            if depth and number % trees_a_key == 0:
                expand_keys(load(tree_keys, number // trees_a_key * LANE_WORDS, LANE_WORDS), tree_round_keys)
            _grow(roots, depth, number, tree_round_keys, cots, level_sums, holes, seeds)
            for part in range(spread):
                key, tweak = divmod(number * spread + part, BLOCKS_A_KEY)
                if not tweak:
                    expand_keys(load(pad_keys, key * LANE_WORDS, LANE_WORDS), pad_round_keys)
                tweaks, total = splat_block(np.uint64(tweak), np.uint64(0), 32), splat(np.uint64(0), 32)
                for leaf in range(0, leaves, _AT_ONCE):
                    tweaked, at = load(seeds, 2 * leaf, 32) ^ tweaks, 2 * (part * leaves + leaf)
                    pads = encrypt(tweaked, pad_round_keys) ^ tweaked
                    store(totals, at, load(totals, at, 32) ^ pads)
                    total ^= pads
                at = 2 * (number * spread + part)
                store(by_input, at, load(by_input, at, 2) ^ _folded(total))
        for leaf in range(leaves):
            for part in range(spread):
                at = 2 * ((block * leaves + leaf) * spread + part)
                store(by_output, at, load(totals, 2 * (part * leaves + leaf), 2))


@kernel
def _grow(
    roots: int,
    depth: int,
    number: int,
    round_keys: Array,
    cots: Blocks,
    level_sums: Blocks,
    holes: Array,
    seeds: Blocks,
) -> None:
    """Input `number`'s leaves, with σ applied."""
    first = 2 * number * (roots + depth)
    for word in range(0, 2 * roots, 32):
        store(seeds, word, load(cots, first + word, 32))
    for level in range(depth):
        half, lefts = 2 * roots << level, splat(np.uint64(0), 32)
        for word in range(0, half, 32):
            parent = load(seeds, word, 32)
            left = sigma(encrypt(parent, round_keys) ^ parent)
            store(seeds, word, left)
            store(seeds, half + word, left ^ parent)
            lefts ^= left
        at = 2 * (number * depth + level)
        error = load(level_sums, at, 2) ^ load(cots, first + 2 * (roots + level), 2) ^ _folded(lefts)
        store(level_sums, at, error)
        if len(holes):
            hole = 2 * holes[number] % half
            for child in (hole, hole + half):
                store(seeds, child, load(seeds, child, 2) ^ error)
    for word in range(0, 2 * roots << depth, 32):
        store(seeds, word, sigma(load(seeds, word, 32)))
