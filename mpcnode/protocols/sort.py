"""Sorting shared rows by shuffling, then opening comparisons (Hamada et al. 2012).

Each key gets a secret tie-breaker, so that all keys differ. The rows are then shuffled, which makes their
order by key a uniformly random permutation, whatever the data. The tie-breakers come from a shuffle of their
own: row numbers would hide as much here, but the sorted table would show where equal rows came from.
Reveals: the shape, and that permutation. The number of comparisons follows from the permutation alone.
Cost: two shuffles, and about 1.2 log2(n) comparisons a row in 2.3 log2(n) passes. Small tables and far
links take several pivots a pass, for fewer passes.
"""

from collections.abc import Callable

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.opening import open_flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import row_bytes
from mpcnode.protocols.orders import OT_BITS, permutation_bytes
from mpcnode.protocols.permute import shuffle

_SMALL_PASS = 1 << 12  # below this many comparisons, a pass costs only its rounds
_FAR_PIVOTS = 3


def sort_descending(party: Party, keys: Bits, rows: Rows, disclosure: str) -> tuple[Bits, Rows]:
    """The unsigned keys from the highest down, and their rows. Equal keys come in a random order."""
    party.record_opening(disclosure, None)
    count = keys.count
    if count < 2:
        return keys, rows
    tie_width = (count - 1).bit_length()
    places = Bits.public(party, np.arange(count, dtype=np.uint64), tie_width)
    tie_breakers = Bits.from_rows(party, shuffle(party, places.to_rows(), tie_width), tie_width)

    width = tie_width + keys.width
    table = np.hstack((rows, Bits.join([tie_breakers, keys]).to_rows()))
    table = shuffle(party, table, 8 * table.shape[1])  # whole bytes need no packing
    key_rows = np.ascontiguousarray(table[:, -row_bytes(width) :])

    def is_after(these: Array, pivots: Array) -> Flags:
        pair = (Bits.from_rows(party, key_rows.take(index, axis=0), width) for index in (these, pivots))
        return open_flags(party, evaluate(party, less_than, *pair).to_flags(), disclosure)

    budget = max(_SMALL_PASS, _FAR_PIVOTS * count if party.settings.link == "far" else 0)
    order = _quicksort(count, is_after, budget)
    return Bits.from_rows(party, key_rows[order], width)[tie_width:], table[order, : rows.shape[1]]


def sort_bytes(count: int, key_width: int, size: int) -> float:
    depth = count.bit_length()
    shuffles = 2 * permutation_bytes(count, 8 * size + key_width + 2 * depth + OT_BITS)
    return shuffles + count * 1.3 * depth * (key_width + depth) * (2 * OT_BITS + 2.5) / 8


def _quicksort(count: int, is_after: Callable[[Array, Array], Flags], budget: int) -> Array:
    """Split all unsorted runs in each pass, at as many pivots as `budget` comparisons allow."""
    order = np.arange(count)
    places = np.arange(count)  # those in `order` that are not final yet
    starts = places == 0  # where a run begins, among those places
    while len(places):
        items, numbers = order[places], np.arange(len(places))
        first = np.maximum.accumulate(numbers * starts)
        # A run's first items are its pivots. Each item meets the pivots that stand before it.
        pivots = max(1, budget // len(places))
        is_pivot = numbers - first < pivots
        meetings = np.minimum(numbers - first, pivots)
        item = np.repeat(numbers, meetings)
        pivot = np.arange(len(item)) + np.repeat(first - (np.cumsum(meetings) - meetings), meetings)
        after = is_after(items[item], items[pivot]).astype(bool)
        pivots_before = np.bincount(item[after], minlength=len(places))
        pivots_before += np.bincount(pivot[~after & is_pivot[item]], minlength=len(places))

        part = 2 * (first + pivots_before) + is_pivot
        moves = np.argsort(part, kind="stable")
        order[places] = items[moves]
        # A pivot always ends alone, so that the loop ends even if the peer's answers conflict.
        starts = (np.diff(part[moves], prepend=-1) != 0) | is_pivot[moves]
        is_open = ~(starts & np.append(starts[1:], True))
        places, starts = places[is_open], starts[is_open]
    return order
