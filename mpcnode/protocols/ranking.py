"""Equal-frequency buckets of one owner's columns, among the rows whose shared member bit is set.

The member bits are permuted into the owner's order of values, where their running count is each member's
rank. With k buckets and N ranked members, G = min(k·count // N, k - 1) rises from 0 to k - 1, and its bits
are XORs of the step vectors [k·count >= j·N]. If ties are split, a row gets G from just before it. If they
are kept, it gets the mean of G just before and just after its run of equal values. Rows that are not ranked,
such as missing values, come last and take the same steps, so traffic shows nothing of what a column holds.

Reveals: the numbers of rows, columns and buckets.
Cost: a cell takes log2(rows) OTs for each leg of the permutation and its way back, and about 12 more; 22 more
if it is a contributor's.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import add, evaluate
from mpcnode.compute.convert import mask_rows, widen
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.ot.products import sum_product
from mpcnode.protocols.crossings import NARROWEST_RING, counts_by_byte, crossings
from mpcnode.protocols.orders import OT_BITS, Order, RoundTrip, permutation_bytes
from mpcnode.protocols.segments import copy_runs
from mpcnode.protocols.smallest import Marks, mark_smallest


@dataclass(frozen=True)
class Bucketing:
    buckets: int
    split_ties: bool = False
    find_smallest: bool = False  # see `smallest`

    @property
    def width(self) -> int:
        return (self.buckets - 1).bit_length()

    def of_unranked(self, count: int, are_first: bool) -> Array:
        """The numbers that the rows which are not ranked come out with, for their owner to cancel."""
        numbers = np.full(count, self.buckets - 1, np.uint16)
        if are_first:
            numbers[:1] = 0 if self.split_ties else (self.buckets - 1) // 2
        return numbers


@dataclass(frozen=True)
class SortedColumns:
    """Columns of one table that share their rounds. The flags are in each column's order of values."""

    members: Flags
    order: Order  # of shape (columns, rows), from the members' order to each column's
    is_ranked: Bits  # one instance a cell, column by column
    starts: Bits  # whether a value differs from the one before; 1 wherever a row is not ranked


def equal_frequency(party: Party, columns: SortedColumns, rule: Bucketing) -> tuple[Rows, list[Marks]]:
    """Shares of the bucket numbers, of shape (columns, rows, 1) in the members' order, and any marks."""
    rows, k = len(columns.members), rule.buckets
    trip = RoundTrip(party, columns.order, rule.width)
    members = trip.forward(np.tile(columns.members[:, None], (columns.starts.count // rows, 1, 1)), 1)[..., 0]
    ones = _widen_ranked(party, members, columns.is_ranked, NARROWEST_RING)
    by_byte = counts_by_byte(party, ones, (rows * k).bit_length() + 1)
    totals = by_byte.sum(1).reshape(-1, 1)
    after = _count_steps(crossings(party, ones, k, totals * np.arange(1, k), by_byte), rows)
    before = np.roll(after, 1, axis=1)
    before[:, 0] = 0
    buckets = before if rule.split_ties else _mean_over_runs(party, columns.starts, before, after, rule.width)
    marks = []
    if rule.find_smallest:
        marks = mark_smallest(party, ones, buckets, columns.starts, k, totals if rule.split_ties else None)
    return trip.back(buckets[..., None]), marks


def equal_frequency_bytes(rows: int, rule: Bucketing, legs: int) -> float:
    """About the traffic of one column, whose order has this many legs."""
    k, width = rule.buckets, rule.width
    ring = (rows * k).bit_length() + 1
    run_ots = 0 if rule.split_ties else 2 if legs == 1 else 12
    cell = (
        ring / 8
        + NARROWEST_RING
        + 2 * k
        + legs * OT_BITS
        + run_ots * (OT_BITS + width)
        + (not rule.split_ties) * 6 * width
    )
    cell += rule.find_smallest * 7 * (OT_BITS + width + 1)
    comparisons = k * min(rows, 200) * ring * 6
    return legs * permutation_bytes(rows, 1 + width) + (rows * cell + comparisons) / 8


def _widen_ranked(party: Party, members: Flags, is_ranked: Bits, bits: int) -> Ints:
    """Widen `member and ranked`. For an owner's r, and shares a and b, that is r·a + b·r·(1 - 2a): one OT."""
    flags, ranked = members.reshape(-1), is_ranked.to_flags()
    if is_ranked.owner is None:
        return widen(party, mask_rows(party, ranked, flags[:, None], 1).reshape(members.shape), bits)
    if party.index != is_ranked.owner:
        shares = sum_product(party.ot, party.index, flags, None, bits)
    else:
        own = flags & ranked
        shares = sum_product(
            party.ot, 1 - party.index, None, ranked.view(np.int8) - 2 * own.view(np.int8), bits
        )
        shares += own
    return Ints(party.index, shares.reshape(members.shape), bits)


def _count_steps(steps: Rows, rows: int) -> Array:
    """XOR shares of how many steps a row has passed: bit b flips at every 2^b-th step."""
    counts = np.zeros((len(steps), rows), np.uint8)
    for bit in range(steps.shape[1].bit_length()):
        flips = np.bitwise_xor.reduce(steps[:, 2**bit - 1 :: 2**bit], axis=1)
        counts |= np.unpackbits(flips, axis=1, count=rows, bitorder="little") << np.uint8(bit)
    return counts


def _mean_over_runs(party: Party, starts: Bits, before: Array, after: Array, width: int) -> Array:
    """Copy `before` down and `after` up each run; the second is a copy down the reversed table."""
    flags = starts.to_flags().reshape(before.shape)
    both_ways = Bits.from_flags(
        party, np.concatenate((flags, np.roll(flags, -1, axis=1)[:, ::-1]), axis=None)
    )
    both_ways.owner = starts.owner
    down, up = np.split(copy_runs(party, both_ways, np.vstack((before, after[:, ::-1]))[..., None], width), 2)
    low, high = (Bits.from_rows(party, half.reshape(-1, 1), width) for half in (down, up[:, ::-1]))
    return evaluate(party, _half_sum, low, high).to_rows().reshape(before.shape)


def _half_sum(low: Bits, high: Bits) -> Bits:
    return add(low, high, low.width + 1)[1:]
