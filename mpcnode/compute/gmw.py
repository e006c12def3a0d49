"""Circuits on XOR shares (Goldreich, Micali and Wigderson 1987), with ANDs from random OTs.

Of x & y = (x0 ^ x1) & (y0 ^ y1), two terms are local. For each cross term, the party with the share of x
is the chooser of one random OT and sends that share masked by its choice, while the other sends its share
of y masked by the XOR of both pads. These are the OTs and the messages of a Beaver triple as Asharov,
Lindell, Schneider and Zohner 2013 make it. Unlike there, up to eight gates with the same x use different
bits of the same pads, and a cross term with a share that is publicly 0 is left out.

Reveals: the circuit and the number of instances.
Cost: at most two OTs and four bits an AND; one exchange a layer, plus one for each batch of OTs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.netlist import Program
from mpcnode.compute.party import OWNERS, Party
from mpcnode.crypto.kernel import kernel

_PAD_BITS = 8
_BATCH_OTS = 1 << 22
# A layer's message, like that of its OTs, stays under half of the channel's window: both may send first.
_LAYER_GATES = 1 << 25
_LIVE_BITS = 1 << 29


@dataclass(frozen=True)
class _CrossTerms:
    """The terms of one layer in which one party is the chooser."""

    gates: Array  # each term's place in the layer
    ot_of_term: Array
    pad_bit_of_term: Array  # as a mask
    gate_of_ot: Array


class _Masks(NamedTuple):
    """Random OTs for one layer, bit-sliced like the wires."""

    choices: Rows
    chosen_pads: Rows
    zero_pads: Rows
    pad_differences: Rows


@lru_cache(maxsize=256)
def ots_needed(program: Program) -> int:
    """For one instance, in both directions together."""
    layers = program.layers[:-1]
    if not layers:
        return 0
    ands, holders = (np.concatenate([getattr(each, part) for each in layers]) for part in ("ands", "holders"))
    # All layers at once, since a deep circuit is often weighed here and then garbled.
    numbers = np.repeat(np.arange(len(layers)), [len(layer.ands) for layer in layers])
    operands = numbers * program.slots + ands[:, 0]
    return sum(len(_cross_terms(operands, holders, chooser).gate_of_ot) for chooser in OWNERS)


def run(party: Party, program: Program, inputs: Rows) -> Rows:
    """Turn shares of the input wires into shares of the output wires, one packed row a wire."""
    widest = max(1, *(len(layer.ands) for layer in program.layers))
    step = max(1, min(_LAYER_GATES // widest, _LIVE_BITS // program.slots) // 8)
    pieces = [inputs[:, start : start + step] for start in range(0, inputs.shape[1], step)]
    return np.hstack([_run_piece(party, program, piece) for piece in pieces])


def _run_piece(party: Party, program: Program, inputs: Rows) -> Rows:
    wires = np.empty((program.slots, inputs.shape[1]), np.uint8)
    wires[: len(inputs)] = inputs
    plan = _plan(program)
    masks = _masks(party, plan, 8 * inputs.shape[1])
    for layer, terms, layer_masks in zip(program.layers[:-1], plan, masks, strict=True):
        _xor_gates(wires, layer.xors)
        left, right, results = layer.ands.T
        wires[results] = _and_gates(party, wires[left], wires[right], terms, layer_masks)
    _xor_gates(wires, program.layers[-1].xors)
    return wires[program.outputs]


def _and_gates(party: Party, x: Rows, y: Rows, terms: list[_CrossTerms], masks: _Masks) -> Rows:
    mine, theirs = terms[party.index], terms[1 - party.index]
    party.channel.send(
        np.vstack([x[mine.gate_of_ot] ^ masks.choices, y[theirs.gates] ^ masks.pad_differences])
    )
    reply = party.channel.receive((len(theirs.gate_of_ot) + len(mine.gates), x.shape[1]), np.uint8)
    masked_x, masked_y = reply[: len(theirs.gate_of_ot)], reply[len(theirs.gate_of_ot) :]
    product = x & y
    product[mine.gates] ^= (x[mine.gates] & masked_y) ^ masks.chosen_pads
    product[theirs.gates] ^= (masked_x[theirs.ot_of_term] & masks.pad_differences) ^ masks.zero_pads
    return product


def _masks(party: Party, plan: list[list[_CrossTerms]], count: int) -> Iterator[_Masks]:
    """Each layer's OTs. Small layers draw theirs together, since a draw can cost a round."""
    for batch in _batches(plan, count):
        rows = [sum(len(terms[chooser].gate_of_ot) for terms in batch) for chooser in OWNERS]
        # Only an OT's sender speaks, so with both sending first their messages cross.
        zero, one = (a.reshape(-1, count) for a in party.ot.send_pads(rows[1 - party.index] * count, 1))
        choices, chosen = (a.reshape(-1, count) for a in party.ot.receive_pads(rows[party.index] * count, 1))
        for terms in batch:
            mine, theirs = terms[party.index], terms[1 - party.index]
            received, sent = len(mine.gate_of_ot), len(theirs.gate_of_ot)
            zero_pads = _pad_bits(zero, theirs)
            yield _Masks(
                np.packbits(choices[:received], axis=1),
                _pad_bits(chosen, mine),
                zero_pads,
                zero_pads ^ _pad_bits(one, theirs),
            )
            choices, chosen, zero, one = choices[received:], chosen[received:], zero[sent:], one[sent:]


def _pad_bits(pads: Rows, terms: _CrossTerms) -> Rows:
    bits = pads[terms.ot_of_term]
    bits &= terms.pad_bit_of_term[:, None]
    return np.packbits(bits, axis=1)


def _batches(plan: list[list[_CrossTerms]], count: int) -> Iterator[list[list[_CrossTerms]]]:
    first, ots = 0, 0
    for last, terms in enumerate(plan, 1):
        ots += count * max(len(direction.gate_of_ot) for direction in terms)
        if ots >= _BATCH_OTS or last == len(plan):
            yield plan[first:last]
            first, ots = last, 0


@lru_cache(maxsize=64)
def _plan(program: Program) -> list[list[_CrossTerms]]:
    return [
        [_cross_terms(layer.ands[:, 0], layer.holders, chooser) for chooser in OWNERS]
        for layer in program.layers[:-1]
    ]


def _cross_terms(left_operands: Array, holders: Array, chooser: int) -> _CrossTerms:
    gates = np.flatnonzero((holders[:, 0] >> chooser) & (holders[:, 1] >> (1 - chooser)) & 1)
    left = left_operands[gates]
    places = np.arange(len(gates))
    run_starts = np.maximum.accumulate(np.where(left != np.roll(left, 1), places, 0))
    pad_bit = (places - run_starts) % _PAD_BITS
    return _CrossTerms(
        gates, np.cumsum(pad_bit == 0) - 1, (1 << pad_bit).astype(np.uint8), gates[pad_bit == 0]
    )


@kernel
def _xor_gates(wires: Rows, gates: Array) -> None:
    for gate in range(len(gates)):
        left, right, result = wires[gates[gate, 0]], wires[gates[gate, 1]], wires[gates[gate, 2]]
        for k in range(len(result)):
            result[k] = left[k] ^ right[k]
