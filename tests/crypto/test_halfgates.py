"""The kernels against figure 2 of Zahur, Rosulek and Evans 2015, written out on Python integers."""

import numpy as np

from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.halfgates import Gates

SEED, INSTANCES = bytes(range(16)), 96
XORS = np.array([[0, 1, 3]])
ANDS = np.array([[3, 1, 4], [0, 2, 5], [2, 1, 6]])


def number(block):
    return int.from_bytes(block.tobytes(), "little")


def tweaked_hash(x, tweak):
    aes_key, tweak = tweak
    high, low = divmod(x, 2**64)
    key = (high | (low ^ high) << 64) ^ tweak
    block = np.frombuffer(key.to_bytes(16, "little"), np.uint64)
    return number(Aes(aes_key.tobytes()).encrypt(block)) ^ key


def garble_and(a, b, delta, first, second):
    garbler_row = tweaked_hash(a, first) ^ tweaked_hash(a ^ delta, first) ^ (b & 1) * delta
    evaluator_row = tweaked_hash(b, second) ^ tweaked_hash(b ^ delta, second) ^ a
    garbler_half = tweaked_hash(a, first) ^ (a & 1) * garbler_row
    evaluator_half = tweaked_hash(b, second) ^ (b & 1) * (evaluator_row ^ a)
    return garbler_half ^ evaluator_half, garbler_row, evaluator_row


def test_tables_and_labels_are_those_of_the_paper():
    rng = np.random.default_rng(0)
    delta = rng.integers(2**64, size=2, dtype=np.uint64) | np.array([1, 0], np.uint64)
    values = np.arange(INSTANCES, dtype=np.uint64) >> np.arange(3, dtype=np.uint64)[:, None] & 1
    active = rng.integers(2**64, size=(7, INSTANCES, 2), dtype=np.uint64)
    active[2] = 0  # a wire that only the garbler holds
    zeros = active.copy()
    zeros[:3] ^= values[..., None] * delta
    garbler, evaluator = Gates(Prg(SEED), delta), Gates(Prg(SEED), None)
    tables = np.empty((len(ANDS), INSTANCES // 4, 2, 4, 2), np.uint64)

    stream = Prg(SEED)
    for _ in range(2):
        keys = stream.blocks(8).reshape(2, 4, 2)
        garbler.run(zeros, XORS, ANDS, tables.reshape(-1, 2))
        evaluator.run(active, XORS, ANDS, tables.reshape(-1, 2))
        for gate, vector, place in np.ndindex(len(ANDS), INSTANCES // 4, 4):
            a, b, result = map(number, zeros[ANDS[gate], 4 * vector + place])
            tweak = 2 * (gate * INSTANCES // 4 + vector)
            key = keys[tweak // 128, place]
            rows = map(number, tables[gate, vector, :, place])
            assert (result, *rows) == garble_and(a, b, number(delta), (key, tweak), (key, tweak + 1))
        x, y, z = values
        assert np.array_equal(
            active[4:], zeros[4:] ^ np.stack([(x ^ y) & y, x & z, z & y])[..., None] * delta
        )
