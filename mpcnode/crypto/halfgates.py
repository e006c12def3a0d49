"""Garbling and evaluation of gates over many instances (Zahur, Rosulek and Evans 2015, figure 2).

`labels` has shape (slots, instances, 2), with a multiple of four instances. The garbler holds each wire's
label for 0, and the evaluator the one for its value; they differ by Δ where the value is 1 (free XOR,
Kolesnikov and Schneider 2008). A gate is a row of three slots: left, right, result.

The hash is that of `crhash`, π(σx ^ i) ^ σx ^ i, with its two ends fused into the gates' loops: the paper's
definition 2, with σ in place of doubling. Its labels must be naturally derived (definition 3): random, or
hashes or XORs of such, which includes 0. Tweaks are not consecutive as in the paper, but none repeats in
the life of a `Gates` object, and its AES key changes every 2^16 gates or so.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.simd import aligned_blocks, load, sigma, splat_block, store

TABLE_BLOCKS = 2
STEP_GATES = 1 << 13  # gates times instances in one call, so that the hash's buffers stay in the cache
_GATES_A_KEY = 1 << 16

# A vector is four blocks. A tweak's low word counts vectors, and its high word is the place in the vector.
_PLACES = np.array([0, 0, 0, 1, 0, 2, 0, 3], np.uint64)


class Gates:
    """One side's gate operations. Both sides make the same calls, on the same public key stream."""

    def __init__(self, keys: Prg, delta: Blocks | None) -> None:
        """Only the garbler has Δ, whose lowest bit is 1."""
        self._keys = keys
        self._is_garbler = delta is not None
        self._delta = np.zeros(8, np.uint64) if delta is None else np.tile(delta.reshape(2), 4)
        self._hashed = aligned_blocks(4 * STEP_GATES)
        self._encrypted = aligned_blocks(4 * STEP_GATES + 1)
        self._gates_done = 0
        self._renew_key()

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
        _start_step(
            labels, xors, ands, self._gates_done, _PLACES, self._is_garbler, self._delta, self._hashed
        )
        if not gates:
            return
        if self._gates_done >= self._key_expires:
            self._renew_key()
        self._aes.encrypt_into(self._hashed[: (4 if self._is_garbler else 2) * gates], self._encrypted)
        if self._is_garbler:
            _garble(labels, ands, self._hashed, self._encrypted, self._delta, tables)
        else:
            _evaluate(labels, ands, self._hashed, self._encrypted, tables)
        self._gates_done += gates

    def _renew_key(self) -> None:
        self._aes = Aes(self._keys.key())
        self._key_expires = self._gates_done + _GATES_A_KEY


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
def _start_step(
    labels: Blocks,
    xors: Array,
    gates: Array,
    tweak: int,
    places: Array,
    both_labels: bool,
    delta: Array,
    hashed: Blocks,
) -> None:
    """Run the XORs. Then write σx ^ i for each AND's labels A and B, and if garbling for A ^ Δ and B ^ Δ."""
    _xor_gates(labels, xors)
    words, at = 2 * labels.shape[1], 0
    place, offset = load(places, 0, 8), sigma(load(delta, 0, 8))
    for gate in range(len(gates)):
        left, right = gates[gate, 0] * words, gates[gate, 1] * words
        for k in range(0, words, 8):
            a = sigma(load(labels, left + k, 8)) ^ splat_block(tweak, 0, 8) ^ place
            b = sigma(load(labels, right + k, 8)) ^ splat_block(tweak + 1, 0, 8) ^ place
            store(hashed, at, a)
            store(hashed, at + 8, b)
            if both_labels:
                store(hashed, at + 16, a ^ offset)
                store(hashed, at + 24, b ^ offset)
            at += 32 if both_labels else 16
            tweak += 2


@kernel
def _garble(
    labels: Blocks, gates: Array, hashed: Blocks, encrypted: Blocks, delta: Array, tables: Blocks
) -> None:
    words, at, offset = 2 * labels.shape[1], 0, load(delta, 0, 8)
    for gate in range(len(gates)):
        left, right, result = gates[gate, 0] * words, gates[gate, 1] * words, gates[gate, 2] * words
        for k in range(0, words, 8):
            a, b = load(labels, left + k, 8), load(labels, right + k, 8)
            input_a, input_b = load(hashed, at, 8), load(hashed, at + 8, 8)
            hash_a0 = input_a ^ load(encrypted, at, 8)
            hash_b0 = input_b ^ load(encrypted, at + 8, 8)
            hash_a1 = input_a ^ sigma(offset) ^ load(encrypted, at + 16, 8)
            hash_b1 = input_b ^ sigma(offset) ^ load(encrypted, at + 24, 8)
            garbler_row = hash_a0 ^ hash_a1 ^ (_colours(b) & offset)
            store(tables, at >> 1, garbler_row)
            store(tables, (at >> 1) + 8, hash_b0 ^ hash_b1 ^ a)
            garbler_half = hash_a0 ^ (_colours(a) & garbler_row)
            evaluator_half = hash_b0 ^ (_colours(b) & (hash_b0 ^ hash_b1))
            store(labels, result + k, garbler_half ^ evaluator_half)
            at += 32


@kernel
def _evaluate(labels: Blocks, gates: Array, hashed: Blocks, encrypted: Blocks, tables: Blocks) -> None:
    words, at = 2 * labels.shape[1], 0
    for gate in range(len(gates)):
        left, right, result = gates[gate, 0] * words, gates[gate, 1] * words, gates[gate, 2] * words
        for k in range(0, words, 8):
            a, b = load(labels, left + k, 8), load(labels, right + k, 8)
            hash_a = load(hashed, at, 8) ^ load(encrypted, at, 8)
            hash_b = load(hashed, at + 8, 8) ^ load(encrypted, at + 8, 8)
            garbler_half = hash_a ^ (_colours(a) & load(tables, at, 8))
            evaluator_half = hash_b ^ (_colours(b) & (load(tables, at + 8, 8) ^ a))
            store(labels, result + k, garbler_half ^ evaluator_half)
            at += 16
