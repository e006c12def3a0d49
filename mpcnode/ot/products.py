"""Shares of one party's bits times the other's values (Gilboa 1999; Asharov et al. 2013).

The chooser passes `choices` and None for the values; the other party does the opposite.
Reveals: the shape. Cost: one OT, one bit and one row-wide correction a row; two messages a batch.
"""

import math
from collections.abc import Iterator

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import clear_above, pack, packed_bytes, row_bytes, unpack_rows
from mpcnode.ot.transfers import Transfers

BATCH_BYTES = 1 << 25  # of pads held at a time


def choose_pads(ot: Transfers, choices: Flags, size: int) -> Rows:
    """OTs on given choices: the chosen random pad of each. The peer calls `offer_pads`."""
    random_choices, pads = ot.receive_pads(len(choices), size)
    ot.channel.send(np.packbits(random_choices ^ choices))
    return pads


def offer_pads(ot: Transfers, count: int, size: int) -> tuple[Rows, Rows]:
    """The pads for choice 0 and for choice 1."""
    zero, one = ot.send_pads(count, size)
    flips = np.unpackbits(ot.channel.receive(packed_bytes(count, 1), np.uint8), count=count)
    word = np.dtype(f"u{math.gcd(size, 8)}")  # a flat loop over words is one that LLVM vectorises
    flips = flips if size == word.itemsize else np.repeat(flips, size // word.itemsize)
    _swap_where(flips, zero.reshape(-1).view(word), one.reshape(-1).view(word))
    return zero, one


def send_packed(ot: Transfers, items: Array, width: int) -> None:
    ot.channel.send(pack(items, width))


def receive_packed(ot: Transfers, count: int, width: int, size: int | None = None) -> Rows:
    return unpack_rows(ot.channel.receive(packed_bytes(count, width), np.uint8), count, width, size)


def xor_product(ot: Transfers, chooser: int, choices: Flags | None, rows: Rows | None, width: int) -> Rows:
    """XOR shares of `choices[i] * rows[i]`."""
    size = row_bytes(width)
    shares = np.empty((len(held(choices if ot.index == chooser else rows)), size), np.uint8)
    for batch in batches(len(shares), size):
        count = batch.stop - batch.start
        if ot.index == chooser:
            chosen = held(choices)[batch]
            pads = choose_pads(ot, chosen, size)
            shares[batch] = pads ^ receive_packed(ot, count, width) * chosen[:, None]
        else:
            zero, one = offer_pads(ot, count, size)
            send_packed(ot, zero ^ one ^ held(rows)[batch], width)
            shares[batch] = zero
    return clear_above(shares, width)


def keep_where(ot: Transfers, chooser: int, choices: Flags | None, shares: Rows, width: int) -> Rows:
    """Keep the XOR-shared rows, of shape (..., bytes), that the chooser picks, and zero the others."""
    rows = shares.reshape(-1, shares.shape[-1])
    if ot.index != chooser:
        return xor_product(ot, chooser, None, rows, width).reshape(shares.shape)
    picks = held(choices).reshape(-1)
    kept: Rows = xor_product(ot, chooser, picks, None, width) ^ rows * picks[:, None]
    return kept.reshape(shares.shape)


def sum_product(
    ot: Transfers,
    chooser: int,
    choices: Flags | None,
    values: Array | None,
    bits: int,
    columns: int | None = None,
) -> Array:
    """Additive shares mod 2^bits of `choices[i] * values[i]`, as uint64.

    For values of shape (count, columns), both sides pass `columns`.
    """
    count = len(held(choices if ot.index == chooser else values))
    word = np.min_scalar_type(2**bits - 1)
    span = 1 if columns is None else columns
    size = span * word.itemsize
    shares = np.empty((count, span), np.uint64)
    for batch in batches(count, size):
        length = batch.stop - batch.start
        if ot.index == chooser:
            chosen = held(choices)[batch]
            pads = choose_pads(ot, chosen, size).view(word)
            corrections = receive_packed(ot, length * span, bits, word.itemsize).view(word)
            shares[batch] = pads + corrections.reshape(length, span) * chosen[:, None]
        else:
            zero, one = (pads.view(word) for pads in offer_pads(ot, length, size))
            own = held(values)[batch].reshape(length, span).astype(word)
            send_packed(ot, (zero - one + own).reshape(-1), bits)
            shares[batch] = -zero
    shares &= np.uint64(2**bits - 1)
    return shares.reshape(count) if columns is None else shares


def held(private: Array | None) -> Array:
    """A private argument on the side that must have it."""
    if private is None:
        raise ValueError("this party must pass its private input")
    return private


def batches(count: int, size: int) -> Iterator[slice]:
    step = max(1, BATCH_BYTES // max(size, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@kernel
def _swap_where(flips: Flags, zero: Array, one: Array) -> None:
    for at in range(len(flips)):
        change = (zero[at] ^ one[at]) * flips[at]
        zero[at] ^= change
        one[at] ^= change
