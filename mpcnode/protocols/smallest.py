"""Marks from which an owner reads the smallest matched value in each bucket, but not which row holds it.

At the end of each run of equal values, the mark is the bucket of the last member so far. That is the
highest bucket whose edge is at most the run's value, so it follows from the edges themselves. If ties are
split, several buckets can start within one run, and further bits say which buckets are empty.

Reveals: nothing; opening the marks shows their owner the edges.
Cost: seven OTs a cell, and 4·log2(rows) round trips.
"""

from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.convert import is_zero, keep_rows, mask_rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import values_to_rows
from mpcnode.protocols.segments import fill_from_marked


class Marks(NamedTuple):
    """Shares, for one column."""

    at_run_ends: Bits  # a row, in the order of values: 0, or twice the bucket plus 1
    is_empty: Bits  # a bucket if ties are split; otherwise it has no instances


def mark_smallest(
    party: Party, ones: Ints, buckets: Array, starts: Bits, k: int, totals: Ints | None
) -> list[Marks]:
    """Where ties are split, `totals` has each column's number of members."""
    width = (k - 1).bit_length() + 1
    members = (ones.values & 1).astype(np.uint8)
    marked = values_to_rows(buckets.astype(np.uint16) << 1 | members, width)
    marked = mask_rows(party, members.reshape(-1), marked, width).reshape(*members.shape, -1)
    latest = fill_from_marked(party, marked, width).reshape(members.size, -1)
    ends = Bits.concatenate([starts.take(slice(1, None)), starts.take(slice(1))])
    at_ends = keep_rows(party, ends, latest, width).reshape(marked.shape)
    is_empty = members[:, :0] if totals is None else _empty_buckets(party, totals, k)
    return [
        Marks(Bits.from_rows(party, rows, width), Bits.from_flags(party, flags))
        for rows, flags in zip(at_ends, is_empty, strict=True)
    ]


def first_runs(at_run_ends: Array, is_empty: Array, starts: Flags, k: int) -> list[int | None]:
    """From opened marks: for each bucket, the number of the run that holds its first member."""
    by_run, marks = at_run_ends[np.roll(starts, -1) == 1].astype(np.int64), np.arange(k) << 1 | 1
    is_used = is_empty == 0 if len(is_empty) else np.isin(marks, by_run)
    return [
        int(run) if used else None for run, used in zip(np.searchsorted(by_run, marks), is_used, strict=True)
    ]


def _empty_buckets(party: Party, totals: Ints, k: int) -> Flags:
    """Split buckets stay empty only if there are fewer than k members, and then their number says which."""
    is_total = is_zero(party, totals - np.arange(k)).to_flags().reshape(-1, k)
    empty_by_total = np.ones((k, k), np.uint8)
    for total in range(1, k):
        empty_by_total[total, k * np.arange(total) // total] = 0
    is_empty: Flags = is_total @ empty_by_total & np.uint8(1)
    return is_empty
