"""Where running counts of shared bits reach shared targets, without comparing at every row.

A running count only rises. So it is compared at the ends of blocks, the one block in which it reaches
the target is selected, that block is searched in the same way, and the answer is put back in its place.

Reveals: the numbers of rows and of targets.
Cost: for each target, two bits a row, and up to `_FAN_OUT` comparisons on each of log(rows) / 7 levels.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.convert import is_negative, lengthen, mask_ints, mask_rows, widen
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.protocols.one_hot import put_at

NARROWEST_RING = 5  # a count of eight rows leaves its top bit clear
_FAN_OUT = 128


def counts_by_byte(party: Party, ones: Ints, bits: int) -> Ints:
    """The count of each eight rows, in a ring of `bits`. Widening these costs less than widening each row."""
    return lengthen(party, _sums(ones, 8), bits)


def crossings(party: Party, ones: Ints, scale: int, targets: Ints, by_byte: Ints | None = None) -> Rows:
    """Packed shares, by table, target and row p, of `scale * sum(ones[:p + 1]) >= target`.

    `ones` is (tables, rows) of 0 or 1, and `targets` is (tables, targets), none past its table's scaled
    total. The targets' ring has room for a sign. A caller that has `counts_by_byte` passes them.
    """
    (tables, rows), each, bits = ones.shape, targets.shape[1], targets.bits
    if rows <= _FAN_OUT:
        return _pack(_reached(party, lengthen(party, ones, bits).cumsum(1) * scale, targets))

    levels = math.ceil(math.log(rows) / math.log(_FAN_OUT))
    length = 8 * math.ceil(rows ** (1 - 1 / levels) / 8)
    blocks = -(-rows // length)
    sums = _sums(counts_by_byte(party, ones, bits) if by_byte is None else by_byte, length // 8) * scale
    ends = sums.cumsum(1)
    reached = _reached(party, ends, targets)
    reached_before = np.roll(reached, 1, axis=2)
    reached_before[..., 0] = 0
    is_crossing = (reached ^ reached_before).reshape(-1)

    def for_each_target(by_block: Array) -> Array:
        return np.repeat(by_block, each, axis=0).reshape(len(is_crossing), -1)

    # The lowest bits of additive shares are XOR shares.
    flags = np.zeros((tables, blocks * length), np.uint8)
    flags[:, :rows] = ones.values
    selected = mask_rows(party, is_crossing, for_each_target(_pack(flags & np.uint8(1))), length)
    inside = np.bitwise_xor.reduce(selected.reshape(tables * each, blocks, -1), axis=1)
    passed = mask_ints(party, is_crossing, (ends - sums).map(for_each_target))
    remaining = targets.reshape(-1, 1) - passed.reshape(-1, blocks).sum(1).reshape(-1, 1)

    # What remains is at most one block's count, so a smaller ring will do.
    remaining = remaining.narrow(min(bits, (length * scale).bit_length() + 1))
    ring = remaining.bits if length <= _FAN_OUT else NARROWEST_RING
    inside_ones = widen(party, np.unpackbits(inside, axis=1, bitorder="little"), ring)
    steps = put_at(
        party, is_crossing.reshape(-1, blocks), crossings(party, inside_ones, scale, remaining)[:, 0]
    )
    steps ^= reached_before.reshape(-1, blocks, 1) * np.uint8(0xFF)
    return steps.reshape(tables, each, -1)[..., : -(-rows // 8)]


def _sums(values: Ints, length: int) -> Ints:
    return values.map(lambda shares: np.add.reduceat(shares, np.arange(0, shares.shape[1], length), axis=1))


def _reached(party: Party, counts: Ints, targets: Ints) -> Flags:
    gaps = counts[:, None, :] - targets[:, :, None]
    return (~is_negative(party, gaps)).to_flags().reshape(gaps.shape)


def _pack(flags: Flags) -> Rows:
    return np.packbits(flags, axis=-1, bitorder="little")
