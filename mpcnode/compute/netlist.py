"""A Boolean circuit as a list of XOR and AND gates, and its schedule in layers for the engines.

Everything here is public: both parties build the same netlist from the circuit and its input widths.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpcnode.arrays import Array

# A wire's holders: bit p is set if party p's share of it can be other than 0.
SHARED = 0b11

# The first wires of every netlist. Party 1 has a 1 of its own, so that its private wires stay private.
ZERO, ONE, _ONE_OF_PARTY_1 = range(3)
CONSTANT_HOLDERS = (0b00, 0b01, 0b10)


@dataclass(frozen=True)
class Layer:
    """XOR gates to run in order, then AND gates that do not depend on each other.

    A gate is a row of three slots: left, right, result. Its result may overwrite a slot that it or an
    earlier gate has read for the last time.
    """

    xors: Array
    ands: Array
    holders: Array  # of the left and right operand of each AND


@dataclass(frozen=True, eq=False)
class Program:
    inputs: Array  # the input wires that are used; they go into the first slots
    input_holders: Array
    layers: list[Layer]  # the last has no AND gates
    outputs: Array
    slots: int

    @property
    def depth(self) -> int:
        return len(self.layers) - 1

    @cached_property
    def ands(self) -> int:
        return sum(len(layer.ands) for layer in self.layers)


class Netlist:
    """Wires are numbers. Gates with a known result, and repeats of a gate, are never added."""

    def __init__(self, input_holders: Sequence[int], shallow: bool) -> None:
        """The inputs are the wires that follow the constants. `shallow` asks circuits for few layers."""
        self.shallow = shallow
        self.depth_was_a_choice = False
        self._holders = [*CONSTANT_HOLDERS, *input_holders]
        self._first_gate = len(self._holders)
        self.depths = [0] * self._first_gate
        self._gates: dict[tuple[bool, int, int], int] = {}  # (is an AND, left, right) -> result

    def xor(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a == b:
            return ZERO
        if a == ZERO:
            return b
        if a == ONE and self._holders[b] == self._holders[_ONE_OF_PARTY_1]:
            a = _ONE_OF_PARTY_1
        return self._gate(False, a, b)

    def and_(self, a: int, b: int, earliest: int = 0) -> int:
        """`earliest` holds the gate back to that depth, where it can share an OT with another."""
        if a > b:
            a, b = b, a
        if a == ZERO:
            return ZERO
        if a in (ONE, b):
            return b
        return self._gate(True, a, b, earliest)

    def _gate(self, is_and: bool, a: int, b: int, earliest: int = 0) -> int:
        depths = self.depths
        wire = self._gates.setdefault((is_and, a, b), len(depths))
        if wire == len(depths):
            depths.append(max(depths[a] + is_and, depths[b] + is_and, earliest))
            self._holders.append(self._holders[a] | self._holders[b])
        return wire

    def schedule(self, outputs: Sequence[int]) -> Program:
        """Drop what `outputs` do not need, run each gate as early as it can, and reuse dead wires' slots."""
        needed = set(outputs)
        depth = max((self.depths[wire] for wire in outputs), default=0)
        # Stage 2k holds the XORs of layer k, and stage 2k + 1 its ANDs.
        stages: list[list[tuple[int, int, int]]] = [[] for _ in range(2 * depth + 2)]
        for (is_and, a, b), wire in reversed(self._gates.items()):
            if wire in needed:
                needed.update((a, b))
                stages[2 * self.depths[wire] - is_and].append((a, b, wire))
        for stage in stages:
            stage.reverse()
        stages[1::2] = map(_busier_operand_first, stages[1::2])

        inputs = [wire for wire in range(self._first_gate) if wire in needed]
        gates = [gate for stage in stages for gate in stage]
        slot_of = _assign_slots(inputs, gates, outputs, len(self.depths))
        holders = np.array(self._holders, np.uint8)
        ends = np.cumsum([len(stage) for stage in stages])
        wires = np.split(np.array(gates, np.int64).reshape(-1, 3), ends[:-1])
        layers = [
            Layer(slot_of[xors], slot_of[ands], holders[ands[:, :2]])
            for xors, ands in zip(wires[::2], wires[1::2], strict=True)
        ]
        slots = int(slot_of.max()) + 1
        return Program(np.array(inputs, np.int64), holders[inputs], layers, slot_of[list(outputs)], slots)


def _busier_operand_first(ands: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Make runs of gates with one left operand, which GMW serves with one OT."""
    uses = Counter(wire for a, b, _ in ands for wire in (a, b))
    return sorted((b, a, wire) if uses[b] > uses[a] else (a, b, wire) for a, b, wire in ands)


def _assign_slots(
    inputs: list[int], gates: list[tuple[int, int, int]], outputs: Sequence[int], wires: int
) -> Array:
    last_reader = [-1] * wires
    for a, b, wire in gates:
        last_reader[a] = last_reader[b] = wire
    for wire in outputs:
        last_reader[wire] = -1
    slot_of = [0] * wires
    for slot, wire in enumerate(inputs):
        slot_of[wire] = slot
    free = list(range(len(inputs) + len(gates), len(inputs) - 1, -1))
    for a, b, wire in gates:
        if last_reader[a] == wire:
            free.append(slot_of[a])
        if last_reader[b] == wire:
            free.append(slot_of[b])
        slot_of[wire] = free.pop()
    return np.array(slot_of, np.int64)
