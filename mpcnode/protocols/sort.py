"""Sorting shared rows by shuffling, then opening comparisons (Hamada et al. 2012).

The keys are shuffled, and each gets a secret tie-breaker, so that all differ. That makes their order a
uniformly random permutation, whatever the data. The tie-breakers are a secret permutation of their own: row
numbers would hide as much here, but the sorted table would show where equal rows came from. The rows move
last. They follow the two parties' halves of the shuffle, of which the second takes in the opened order.
Reveals: the shape, and that permutation. The number of comparisons follows from the permutation alone.
Cost: two permutations of the rows, three narrow ones, and about log2(n) comparisons a row in 2.3 log2(n)
passes. Small tables and far links take several pivots a pass, for fewer passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.engine import LINKS
from mpcnode.compute.opening import open_flags
from mpcnode.compute.party import Party, Settings
from mpcnode.compute.shares import Bits
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.protocols.comparisons import BYTES_A_BIT, ComparableKeys
from mpcnode.protocols.orders import OT_BITS, Order, permutation_bytes
from mpcnode.protocols.permute import permute

_SMALL_PASS = 1 << 12  # below this many comparisons, a pass costs only its rounds
_FAR_PIVOTS = 3
_SAMPLED_RUN = 64  # at most so many items for each of a sample, on average
_SPARE_MEMORY = 1 << 28
_COPIES_OF_ROWS = 5  # about as many are in memory while they move


class HeldRows(NamedTuple):
    """A run of rows that one party has in the clear. The other's shares of them are 0."""

    holder: int = 0
    start: int = 0
    stop: int = 0

    @property
    def rows(self) -> int:
        return self.stop - self.start


NONE_HELD = HeldRows()


def sort_descending(
    party: Party, keys: Bits, rows: Rows, disclosure: str, held: HeldRows = NONE_HELD
) -> tuple[Bits, Rows]:
    """The unsigned keys from the highest down, and their rows. Equal keys come in a random order."""
    party.record_opening(disclosure, None)
    count, size = rows.shape
    if count < 2:
        return keys, rows
    # The party that holds rows shuffles first, and moves those alone. They go last in the table.
    key_rows = keys.to_rows()
    if held.stop % count:
        key_rows, rows = (np.roll(table, -held.stop, axis=0) for table in (key_rows, rows))
    first, second, own = held.holder, 1 - held.holder, random_permutation(party.prg, count)
    mine, theirs = (own, None) if party.index == first else (None, own)
    shuffle = Order.held_by(first, mine).then(Order.held_by(second, theirs))
    key_rows = shuffle.apply(party, key_rows, keys.width)

    distinct = Bits.join([_tie_breakers(party, count), Bits.from_rows(party, key_rows, keys.width)])
    order = _open_order(party, distinct, size, disclosure)
    if size:  # whole bytes need no packing
        rows = permute(party, first, mine, rows, 8 * size, count - held.rows)
        rows = permute(party, second, None if theirs is None else theirs[order], rows, 8 * size)
    return Bits.from_rows(party, key_rows[order], keys.width), rows


def sort_bytes(settings: Settings, count: int, key_width: int, size: int, held: HeldRows) -> float:
    depth = count.bit_length()
    narrow = 2 * permutation_bytes(count, key_width) + permutation_bytes(count, depth)
    wide = permutation_bytes(count, 8 * size, count - held.rows) + permutation_bytes(count, 8 * size)
    and_bits = 2.3 if _keeps_cots(settings, count, key_width + depth, size) else 2 * OT_BITS + 2.5
    return narrow + wide + count * 1.1 * depth * (key_width + depth) * and_bits / 8


def _tie_breakers(party: Party, count: int) -> Bits:
    """The row numbers, in an order that party 0 draws and party 1 shuffles again."""
    own, width = random_permutation(party.prg, count), (count - 1).bit_length()
    numbers = Bits.private(party, 0, own.astype(np.uint64), width, count)
    return Order.held_by(1, own if party.index else None).apply_to_bits(party, numbers)


def _open_order(party: Party, keys: Bits, size: int, disclosure: str) -> Array:
    settings, key_rows = party.settings, keys.to_rows()
    kept = ComparableKeys(party, keys) if _keeps_cots(settings, keys.count, keys.width, size) else None

    def is_after(these: Array, pivots: Array) -> Flags:
        if kept and len(these) >= _large_pass(settings):
            is_less = kept.less_than(these, pivots)
        else:
            pair = (Bits.from_rows(party, key_rows.take(at, axis=0), keys.width) for at in (these, pivots))
            is_less = evaluate(party, less_than, *pair).to_flags()
        return open_flags(party, is_less, disclosure)

    budget = max(_SMALL_PASS, _FAR_PIVOTS * keys.count if settings.link == "far" else 0)
    return _quicksort(keys.count, is_after, budget)


def _large_pass(settings: Settings) -> float:
    """With fewer comparisons, a shallow circuit saves more time in rounds than it costs in bytes."""
    link = LINKS[settings.link]
    return link.round_trip_seconds * link.bytes_a_second / 8


def _keeps_cots(settings: Settings, count: int, width: int, size: int) -> bool:
    fits = count * width * BYTES_A_BIT <= max(_SPARE_MEMORY, count * size * _COPIES_OF_ROWS)
    return fits and settings.engine != "yao" and count > _large_pass(settings)


def _quicksort(count: int, is_after: Callable[[Array, Array], Flags], budget: int) -> Array:
    """Split all unsorted runs in each pass, at as many pivots as `budget` comparisons allow."""
    order, places = np.arange(count), np.arange(count)  # `places` are those in `order` that are not final yet
    starts = places == 0  # where a run begins, among those places
    if count > max(budget, _SAMPLED_RUN**2):
        order, starts = _split_at_sample(count, is_after, budget)
    while (is_open := ~(starts & np.append(starts[1:], True))).any():
        places, starts = places[is_open], starts[is_open]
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
    return order


def _split_at_sample(
    count: int, is_after: Callable[[Array, Array], Flags], budget: int
) -> tuple[Array, Array]:
    """Sort the first items, and search them for each of the others. These pivots halve their runs well."""
    depth = (count // _SAMPLED_RUN).bit_length()
    sample = _quicksort(2**depth - 1, is_after, budget)
    others = np.arange(len(sample), count)
    pivots_before = np.zeros(len(others), np.int64)
    for level in reversed(range(depth)):
        pivots_before += is_after(others, sample[pivots_before + 2**level - 1]).astype(np.int64) << level
    part = np.concatenate((2 * invert(sample) + 1, 2 * pivots_before))
    order = np.argsort(part, kind="stable")
    return order, np.diff(part[order], prepend=-1) != 0
