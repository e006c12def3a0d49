"""Garbling and evaluation of gates over many instances (Zahur, Rosulek and Evans 2015, figure 2).

`labels` has shape (slots, instances, 2), with a multiple of four instances. The garbler holds each wire's
label for 0, and the evaluator the one for its value; they differ by Δ where the value is 1 (free XOR,
Kolesnikov and Schneider 2008). A gate is a row of three slots: left, right, result.

The hash is that of `crhash`, π(σx ^ i) ^ σx ^ i, fused into the gates' loops: the paper's
definition 2, with σ in place of doubling. Its labels must be naturally derived (definition 3): random, or
hashes or XORs of such, which includes 0. Tweaks are not consecutive as in the paper, but none repeats
under one key, and a key serves 64 gates.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.aes_rounds import LANE_WORDS, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.crhash import fresh_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import BLOCKS_A_KEY
from mpcnode.crypto.simd import load, sigma, splat_block, store

TABLE_BLOCKS = 2
STEP_GATES = 1 << 13  # gates times instances in one call, so that their tables stay in the cache


class Gates:
    """One side's gate operations. Both sides make the same calls, on the same public key stream."""

    def __init__(self, keys: Prg, delta: Blocks | None) -> None:
        """Only the garbler has Δ, whose lowest bit is 1."""
        self._keys = keys
        self._is_garbler = delta is not None
        self._delta = np.zeros(8, np.uint64) if delta is None else np.tile(delta.reshape(2), 4)
        self._round_keys = empty_round_keys()

    def load_inputs(self, labels: Blocks, cots: Blocks, cot_rows: Array, flips: Rows, start: int) -> None:
        """Give slot k the blocks `cots[cot_rows[k]]`, or 0 if that row is -1, from instance `start` on.

        The garbler adds Δ where the bit of `flips[k]` is set.
        """
        _load_inputs(labels, cots, cot_rows, flips, start, self._delta)

    def run(self, labels: Blocks, xors: Array, ands: Array, tables: Blocks) -> None:
        """Run the XORs, then the ANDs, whose `tables` the garbler writes and the evaluator reads."""
        gates = len(ands) * labels.shape[1]
        if gates > STEP_GATES or len(tables) != TABLE_BLOCKS * gates or labels.shape[1] % 4:
            raise ValueError("The gates do not fit their buffers.")
        keys = fresh_keys(self._keys, 2 * gates)
        _run_step(labels, xors, ands, keys, self._round_keys, self._is_garbler, self._delta, tables)


@intrinsic  # type: ignore[untyped-decorator]
def _colours(_: Any, vector: Any) -> Any:
    """All ones in each block whose lowest bit is set, and zeros in the others."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blocks = arguments[0]
        picks = ir.Constant(
            ir.VectorType(ir.IntType(32), vector.words), [k & ~1 for k in range(vector.words)]
        )
        lowest = builder.and_(builder.shuffle_vector(blocks, blocks, picks), blocks.type([1] * vector.words))
        return builder.sub(blocks.type([0] * vector.words), lowest)

    return vector(vector), build


@kernel
def _load_inputs(
    labels: Blocks, cots: Blocks, cot_rows: Array, flips: Rows, start: int, delta: Array
) -> None:
    count, offset = labels.shape[1], load(delta, 0, 2)
    for slot in range(len(cot_rows)):
        for k in range(count):
            flip = -np.int64(flips[slot, (start + k) >> 3] >> ((start + k) & 7) & 1)
            label = offset & splat_block(flip, flip, 2)
            if cot_rows[slot] >= 0:
                label ^= load(cots, 2 * (cot_rows[slot] * cots.shape[1] + start + k), 2)
            store(labels, 2 * (slot * count + k), label)


@kernel
def _xor_gates(labels: Blocks, gates: Array) -> None:
    words = 2 * labels.shape[1]
    for gate in range(len(gates)):
        left, right, result = gates[gate, 0] * words, gates[gate, 1] * words, gates[gate, 2] * words
        for k in range(0, words, 8):
            store(labels, result + k, load(labels, left + k, 8) ^ load(labels, right + k, 8))


@kernel
def _hash(label: Any, tweak: int, round_keys: Array) -> Any:
    tweaked = sigma(label) ^ splat_block(tweak, 0, 8)
    return encrypt(tweaked, round_keys) ^ tweaked


@kernel
def _run_step(
    labels: Blocks,
    xors: Array,
    gates: Array,
    keys: Blocks,
    round_keys: Array,
    is_garbler: bool,
    delta: Array,
    tables: Blocks,
) -> None:
    _xor_gates(labels, xors)
    words, offset = 2 * labels.shape[1], load(delta, 0, 8)
    done = 0  # hidden blocks in each lane, which is also the next tweak
    for gate in range(len(gates)):
        left, right, result = gates[gate, 0] * words, gates[gate, 1] * words, gates[gate, 2] * words
        for k in range(0, words, 8):
            if done % BLOCKS_A_KEY == 0:
                expand_keys(load(keys, done // BLOCKS_A_KEY * LANE_WORDS, LANE_WORDS), round_keys)
            a, b = load(labels, left + k, 8), load(labels, right + k, 8)
            hash_a, hash_b = _hash(a, done, round_keys), _hash(b, done + 1, round_keys)
            if is_garbler:
                store(tables, 8 * done, hash_a ^ _hash(a ^ offset, done, round_keys) ^ (_colours(b) & offset))
                store(tables, 8 * done + 8, hash_b ^ _hash(b ^ offset, done + 1, round_keys) ^ a)
            garbler_half = hash_a ^ (_colours(a) & load(tables, 8 * done, 8))
            evaluator_half = hash_b ^ (_colours(b) & (load(tables, 8 * done + 8, 8) ^ a))
            store(labels, result + k, garbler_half ^ evaluator_half)
            done += 2
