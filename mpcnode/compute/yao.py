"""Circuits by garbling (Yao 1986), with half gates (Zahur, Rosulek and Evans 2015).

Party 0 garbles and party 1 evaluates. The free-XOR offset is the Δ of party 0's COTs, so a COT is already a
pair of labels and the evaluator's choice of one. The evaluator sends its share masked by that choice, and
the garbler swaps the labels by this bit and by its own share. A wire that only the garbler holds has the
active label 0, whose meaning only the garbler knows; the paper sends a random label, but its proof needs
only that Δ is secret and that no two hash inputs meet. The lowest bits of an output's labels are XOR shares
of it. No decoding bits are sent, so the paper's obliviousness (theorem 1) is all that is needed.

Reveals: the circuit and the number of instances.
Cost: 32 bytes an AND, one OT and one bit an input wire, and one round trip for each batch of inputs.
"""

from collections.abc import Iterator

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.netlist import Program
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.halfgates import STEP_GATES, TABLE_BLOCKS, Gates
from mpcnode.crypto.simd import aligned_blocks
from mpcnode.net.channel import FRAME_BYTES, Channel

GARBLER, EVALUATOR = 0, 1

_BATCH_COTS = 1 << 19
_LIVE_LABELS = 1 << 20
_FRAME_BLOCKS = FRAME_BYTES // 16


def run(party: Party, program: Program, inputs: Rows) -> Rows:
    """Turn shares of the input wires into shares of the output wires, one packed row a wire."""
    is_garbler = party.index == GARBLER
    gates = Gates(Prg(party.public_key()), party.ot.sender.delta if is_garbler else None)
    transferred = np.flatnonzero(program.input_holders >> EVALUATOR & 1)
    cot_rows = np.full(len(inputs), -1, np.int64)
    cot_rows[transferred] = np.arange(len(transferred))

    count = 8 * inputs.shape[1]
    chunk = min(count, _chunk_instances(program))
    batch = chunk * max(1, _BATCH_COTS // (chunk * max(1, len(transferred))))
    steps = list(_steps(program, STEP_GATES // chunk))
    memory = aligned_blocks(program.slots * chunk)
    outputs = []
    for first in range(0, count, batch):
        shares = inputs[:, first // 8 : (first + batch) // 8].copy()
        cots = _input_cots(party, shares, transferred)
        size = cots.shape[1]
        tables = (_Outgoing if is_garbler else _Incoming)(party.channel, TABLE_BLOCKS * program.ands * size)
        for start in range(0, size, chunk):
            instances = min(chunk, size - start)
            labels = memory[: program.slots * instances].reshape(program.slots, instances, 2)
            gates.load_inputs(labels, cots, cot_rows, shares, start)
            for xors, ands in steps:
                gates.run(labels, xors, ands, tables.next(TABLE_BLOCKS * len(ands) * instances))
            outputs.append(_lowest_bits(labels, program.outputs))
    return np.hstack(outputs)


def _chunk_instances(program: Program) -> int:
    """Enough instances at a time to fill a step with an average layer, within the memory bound."""
    wanted = min(
        STEP_GATES * program.depth // max(1, program.ands), STEP_GATES, _LIVE_LABELS // program.slots
    )
    return max(8, wanted // 8 * 8)


def _steps(program: Program, most_ands: int) -> Iterator[tuple[Array, Array]]:
    """The layers, cut to size. The last step has no ANDs."""
    for layer in program.layers:
        for start in range(0, max(1, len(layer.ands)), most_ands):
            yield layer.xors[: 0 if start else None], layer.ands[start : start + most_ands]


def _input_cots(party: Party, shares: Rows, transferred: Array) -> Blocks:
    """A COT for each of the evaluator's shares. The garbler adds the masked shares to its own."""
    wires, size = len(transferred), shares.shape[1]
    stream = party.ot.sender if party.index == GARBLER else party.ot.receiver
    cots = stream.take(wires * 8 * size).reshape(wires, 8 * size, 2)
    if party.index == GARBLER:
        shares[transferred] ^= party.channel.receive((wires, size), np.uint8)
    else:
        party.channel.send(shares[transferred] ^ _lowest_bits(cots, slice(None)))
    return cots


def _lowest_bits(blocks: Blocks, rows: Array | slice) -> Rows:
    return np.packbits(blocks.view(np.uint8)[rows, :, 0] & 1, axis=1, bitorder="little")


class _Outgoing:
    """Room for the garbler's next tables. Those before them go out in whole frames, or when all are there."""

    def __init__(self, channel: Channel, blocks: int) -> None:
        self._channel = channel
        self._unwritten = blocks
        self._buffer = aligned_blocks(min(blocks, _FRAME_BLOCKS + TABLE_BLOCKS * STEP_GATES))
        self._filled = 0

    def next(self, blocks: int) -> Blocks:
        if self._filled >= _FRAME_BLOCKS or not self._unwritten:
            sent = _FRAME_BLOCKS if self._unwritten else self._filled
            self._channel.send(self._buffer[:sent])
            self._buffer[: self._filled - sent] = self._buffer[sent : self._filled]
            self._filled -= sent
        self._filled += blocks
        self._unwritten -= blocks
        return self._buffer[self._filled - blocks : self._filled]


class _Incoming:
    """The evaluator's next tables."""

    def __init__(self, channel: Channel, blocks: int) -> None:
        self._channel = channel
        self._unreceived = blocks
        self._held: Blocks = np.empty((0, 2), np.uint64)

    def next(self, blocks: int) -> Blocks:
        tables, self._held = self._held[:blocks], self._held[blocks:]
        if len(tables) == blocks:
            return tables
        size = min(self._unreceived, _FRAME_BLOCKS)
        self._held = self._channel.receive((size, 2), np.uint64)
        self._unreceived -= size
        rest = self.next(blocks - len(tables))
        return np.concatenate([tables, rest]) if len(tables) else rest
