"""Clos networks (Clos 1953): any permutation as three or more stages, each of which permutes within blocks.

A stage is a run of layers of a Waksman network, so that network's routing serves.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.permutation import invert
from mpcnode.crypto.waksman import layers, switch_settings


class Stage(NamedTuple):
    """A block has `outputs` wires, `stride` apart. Only its first `inputs` can carry a row."""

    stride: int
    outputs: int
    inputs: int
    blocks: int  # those that can carry a row

    def wires(self, blocks: slice) -> Array:
        """Of shape (blocks, outputs)."""
        run, offset = np.divmod(np.arange(blocks.start, blocks.stop)[:, None], self.stride)
        return np.asarray((run * self.outputs + np.arange(self.outputs)) * self.stride + offset)


class Clos(NamedTuple):
    rows: int
    inputs: int  # only the first wires carry a row
    outer_sizes: tuple[int, ...]  # of the blocks before the middle stage, and again after it; powers of two

    @property
    def wires(self) -> int:
        """`rows`, rounded up to whole blocks."""
        return self.rows + -self.rows % math.prod(self.outer_sizes)

    @property
    def stages(self) -> list[Stage]:
        stride, busy, before, after = 1, max(1, self.inputs), [], []
        for size in self.outer_sizes:
            busy += -busy % (stride * size)
            before.append(Stage(stride, size, size, busy // size))
            after.append(Stage(stride, size, size, self.wires // size))
            stride *= size
        return [*before, Stage(stride, self.wires // stride, busy // stride, stride), *after[::-1]]

    def destinations(self, order: Array) -> Iterator[Array]:
        """For each stage, the wire that each wire leads to. Together they map `table` to `table[order]`."""
        network = layers(self.wires)
        settings = switch_settings(np.concatenate((order, np.arange(self.rows, self.wires))))
        depths = [size.bit_length() - 1 for size in self.outer_sizes]
        for depth in (*depths, len(network) - 2 * sum(depths), *depths[::-1]):
            sources = np.arange(self.wires, dtype=np.uint32)
            for stride, switches in network[:depth]:
                _cross(sources, stride, settings[:switches])
                settings = settings[switches:]
            network = network[depth:]
            yield invert(sources)


@kernel
def _cross(wires: Array, stride: int, settings: Flags) -> None:
    for number in range(len(settings)):
        upper = number + (number & -stride)
        change = (wires[upper] ^ wires[upper + stride]) * settings[number]
        wires[upper] ^= change
        wires[upper + stride] ^= change
