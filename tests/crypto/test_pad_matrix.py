import numpy as np
import pytest

from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.pad_matrix import Forest, add_pads
from mpcnode.crypto.parameters import BLOCKS_A_KEY

SEED = b"any sixteen byte"
NO_HOLES = np.zeros(0, np.int64)


def sigma(blocks):
    return np.stack([blocks[:, 1], blocks[:, 0] ^ blocks[:, 1]], axis=1)


def hashed(keys, blocks):
    """Block i is under key i mod 4, from OpenSSL."""
    out = blocks.copy()
    for lane, key in enumerate(keys):
        out[lane::4] ^= Aes(key.tobytes()).encrypt(np.ascontiguousarray(blocks[lane::4]))
    return out


def test_the_sums_are_those_of_the_hashes_with_new_keys_for_every_128_hidden_blocks():
    forest, inputs, spread = Forest.of(100), 70, 3
    cots, stream = Prg().blocks(inputs * forest.cots), Prg(SEED)
    tree_keys, pad_keys = stream.array((2, 2, 4, 2))
    pads = np.empty((inputs, forest.leaves, spread, 2), np.uint64)
    for number, own in enumerate(cots.reshape(inputs, -1, 2)):
        nodes = own[: forest.roots]
        for _ in range(forest.depth):
            left = sigma(hashed(tree_keys[number * forest.depth // BLOCKS_A_KEY], nodes))
            nodes = np.concatenate([left, left ^ nodes])
        for part in range(spread):
            key, tweak = divmod(number * spread + part, BLOCKS_A_KEY)
            tweaked = sigma(nodes[: forest.leaves]) ^ np.array([tweak, 0], np.uint64)
            pads[number, :, part] = hashed(pad_keys[key], tweaked)

    by_input = np.zeros((1, inputs, spread, 2), np.uint64)
    level_sums = np.zeros((inputs * forest.depth, 2), np.uint64)
    by_output = add_pads(forest, Prg(SEED), cots, level_sums, by_input, NO_HOLES)
    assert np.array_equal(by_input[0], np.bitwise_xor.reduce(pads, axis=1))
    assert np.array_equal(by_output[0], np.bitwise_xor.reduce(pads, axis=0))


@pytest.mark.parametrize("outputs", [1, 33, 100, 782])
def test_the_parties_pads_differ_at_the_hole_alone(outputs):
    forest, holes, delta = Forest.of(outputs), np.arange(outputs), Prg().blocks(1)
    cots = Prg().blocks(outputs * forest.cots)
    level_sums = np.zeros((outputs * forest.depth, 2), np.uint64)
    by_input = np.zeros((2, outputs, 1, 1, 2), np.uint64)
    whole = add_pads(forest, Prg(SEED), cots, level_sums, by_input[0], NO_HOLES)
    cots ^= forest.choices(holes).reshape(-1, 1) * delta
    holed = add_pads(forest, Prg(SEED), cots, level_sums, by_input[1], holes)
    assert np.array_equal((whole != holed).any(axis=(2, 3)), np.eye(outputs, forest.leaves))
