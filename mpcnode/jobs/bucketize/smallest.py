"""Show an owner the smallest matched value in each bucket, and not which of its rows holds it.

At the end of each run of equal values, the owner is shown the bucket of the last member so far. That
is the highest bucket whose edge is at most the run's value, so it follows from the edges themselves.
Under `split` several buckets can start within one run, and the owner is also shown which are empty.

Reveals: to the owner, the edges. Cost: seven OTs a cell, and 4·log2(rows) round trips.
"""

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.convert import is_zero, mask_rows
from mpcnode.compute.opening import open_flags, open_rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.ot.products import held, keep_where


def first_runs(
    party: Party, owner: int, ones: Ints, buckets: Array, starts: Flags | None, options: BucketizeOptions
) -> list[list[int | None]]:
    """For the owner, by feature and bucket: the number of the run that holds the bucket's first member."""
    k = options.buckets
    width = (k - 1).bit_length() + 1
    members = (ones.values & 1).astype(np.uint8)
    marked = values_to_rows(buckets.astype(np.uint16) << 1 | members, width).reshape(*members.shape, -1)
    latest = _latest_marked(party, _masked(party, members, marked, width), width)
    ends = None if starts is None else np.roll(starts, -1)
    at_ends = keep_where(party.ot, owner, ends, latest, width)
    opened = open_rows(party, at_ends.reshape(members.size, -1), width, "edges", to=owner)
    is_empty = _empty_under_split(party, owner, ones, k) if options.ties == "split" else None
    if opened is None:
        return []

    marks = np.arange(k) << 1 | 1
    found = []
    for feature, shown in enumerate(rows_to_values(opened).reshape(members.shape)):
        by_run = shown[held(ends)[feature] == 1].astype(np.int64)
        runs = np.searchsorted(by_run, marks)
        is_used = np.isin(marks, by_run) if is_empty is None else is_empty[feature] == 0
        found.append([int(run) if used else None for run, used in zip(runs, is_used, strict=True)])
    return found


def _latest_marked(party: Party, rows: Rows, width: int) -> Rows:
    """Fill rows of zeros with the last row before them whose lowest bit is set (a Brent-Kung scan)."""
    if rows.shape[1] < 2:
        return rows

    def fill(later: Rows, earlier: Rows) -> Rows:
        is_unmarked = later[..., 0] & np.uint8(1) ^ np.uint8(party.index)
        return later ^ _masked(party, is_unmarked, earlier[:, : later.shape[1]], width)

    filled = rows.copy()
    filled[:, 1::2] = _latest_marked(party, fill(rows[:, 1::2], rows[:, ::2]), width)
    filled[:, 2::2] = fill(rows[:, 2::2], filled[:, 1::2])
    return filled


def _masked(party: Party, flags: Flags, rows: Rows, width: int) -> Rows:
    return mask_rows(party, flags.reshape(-1), rows.reshape(-1, rows.shape[-1]), width).reshape(rows.shape)


def _empty_under_split(party: Party, owner: int, ones: Ints, k: int) -> Flags | None:
    """Buckets stay empty only if there are fewer than k members, and then their number says which."""
    is_total = is_zero(party, ones.sum(1).reshape(-1, 1) - np.arange(k)).to_flags().reshape(-1, k)
    empty_by_total = np.ones((k, k), np.uint8)
    for total in range(1, k):
        empty_by_total[total, k * np.arange(total) // total] = 0
    return open_flags(party, is_total @ empty_by_total & np.uint8(1), "edges", to=owner)
