"""Conversions between XOR shares and additive shares, and products with a shared bit.

These follow ABY (Demmler, Schneider and Zohner 2015), but a bit's OT sends one correction in place of two
masked values. Garbled labels exist only inside `evaluate`, which takes and returns XOR shares, so the same
functions lead to and from Yao.
Reveals: the shapes and widths.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import add, equal, evaluate
from mpcnode.compute.engine import LINKS
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import clear_above
from mpcnode.ot.products import keep_where, sum_product, xor_product


def widen(party: Party, flags: Flags, bits: int) -> Ints:
    """Shared bits of any shape as 0 or 1 mod 2^bits. Cost: one OT and `bits` bits each; one round trip."""
    values = flags.astype(np.uint64)
    if bits > 1:  # b0 ^ b1 = b0 + b1 - 2·b0·b1
        both = _times_choice(party, 1, flags.reshape(-1), values.reshape(-1), bits - 1)
        both <<= np.uint64(1)
        values -= both.reshape(flags.shape)
    return Ints(party.index, values, bits)


def lengthen(party: Party, shared: Ints, bits: int) -> Ints:
    """Numbers whose top bit is clear, in a ring of `bits`. Cost: one OT each, and the bits that are added."""
    if bits <= shared.bits:
        return shared.narrow(bits)
    # Such shares have wrapped around just if either one's top bit is set.
    tops = shared.values.reshape(-1) >> np.uint64(shared.bits - 1)
    wraps = tops - _times_choice(party, 1, tops.astype(np.uint8), tops, bits - shared.bits)
    return Ints(party.index, shared.values - (wraps << np.uint64(shared.bits)).reshape(shared.shape), bits)


def to_ints(party: Party, shared: Bits, bits: int, signed: bool = False) -> Ints:
    """One number mod 2^bits an instance. Cost: one OT a wire, and `bits` - k bits for wire k."""
    # Wires that are widened together share a round trip, but all pay for the ring of the lowest.
    link = LINKS[party.settings.link]
    together = max(
        1, math.isqrt(int(16 * link.round_trip_seconds * link.bytes_a_second) // max(1, shared.count))
    )
    total = np.zeros(shared.count, np.uint64)
    for first in range(0, min(shared.width, bits), together):
        flags = shared[first : min(first + together, bits)].to_matrix().T
        for place, wire in enumerate(widen(party, flags, bits - first).values, first):
            wire <<= np.uint64(place)
            total += np.negative(wire) if signed and place == shared.width - 1 else wire
    return Ints(party.index, total, bits)


def addends(party: Party, shared: Ints) -> tuple[Bits, Bits]:
    """Each party's shares, flattened, as its private input: a circuit that adds them has the values."""
    values = shared.values.reshape(-1)
    first, second = (Bits.private(party, owner, values, shared.bits, len(values)) for owner in OWNERS)
    return first, second


def to_bits(party: Party, shared: Ints) -> Bits:
    """One instance a value, flattened. Cost: an adder."""
    return evaluate(party, add, *addends(party, shared))


def is_negative(party: Party, shared: Ints) -> Bits:
    """The top bit of each value, flattened. Cost: a comparison."""
    return evaluate(party, _top_bit_of_sum, *addends(party, shared))


def _top_bit_of_sum(a: Bits, b: Bits) -> Bits:
    return add(a, b)[-1]


def is_zero(party: Party, shared: Ints) -> Bits:
    """Whether each value is 0, flattened. Cost: an equality test."""
    return evaluate(party, equal, *addends(party, -shared if party.index else shared))


def mask_ints(party: Party, flags: Flags, shared: Ints) -> Ints:
    """Of shape (n,) or (n, m), keep the rows whose shared flag is 1; zero the rest. Cost: two OTs a row."""
    # With b = b0 ^ b1, each share x contributes b·x = own·x + other·(1 - 2·own)·x.
    own = flags.reshape(-1, *[1] * (shared.values.ndim - 1))
    kept = shared * own
    offered = (shared - kept * 2).values
    crossed = [_times_choice(party, chooser, flags, offered, shared.bits) for chooser in OWNERS]
    return Ints(party.index, kept.values + crossed[0] + crossed[1], shared.bits)


def mask_rows(party: Party, flags: Flags, rows: Rows, width: int) -> Rows:
    """Keep the XOR-shared rows whose shared flag is 1, and zero the rest. Cost: two OTs a row."""
    masked: Rows = rows * flags[:, None]
    for chooser in OWNERS:
        choices, offered = (flags, None) if party.index == chooser else (None, rows)
        masked ^= xor_product(party.ot, chooser, choices, offered, width)
    return clear_above(masked, width)


def keep_rows(party: Party, flags: Bits, rows: Rows, width: int) -> Rows:
    """Like `mask_rows`, with one OT a row if one party holds the flags."""
    if flags.owner is None:
        return mask_rows(party, flags.to_flags(), rows, width)
    return keep_where(party.ot, flags.owner, flags.to_flags(), rows, width)


def _times_choice(party: Party, chooser: int, flags: Flags, values: Array, bits: int) -> Array:
    """Shares of the chooser's flags times the other party's values."""
    choices, offered = (flags, None) if party.index == chooser else (None, values)
    return sum_product(party.ot, chooser, choices, offered, bits, *values.shape[1:])
