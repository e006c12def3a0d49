"""Merging shared lists that are each already sorted, and sums over their equal keys.

The lists go through the merging stages of Batcher's odd-even network (1968). Equal keys then stand side by
side, and whatever is computed there can go back through the same switches.
Reveals: the shape. Every comparison stays secret, so traffic does not depend on the keys.
Cost: about log2(length) / 2 comparisons and swaps an entry for each doubling of the lists.
"""

from collections.abc import Iterator

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import equal, evaluate, less_than
from mpcnode.compute.convert import mask_ints, mask_rows, to_ints
from mpcnode.compute.engine import weigh_circuit
from mpcnode.compute.party import Party, Settings
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols.orders import OT_BITS

_PAIRED = 0.9  # about this share of the entries is compared in a layer


class Merge:
    """The instances of `rows` are `tables` tables, each of lists of `length`, which is a power of two.

    A table's last list may be shorter. The key is the lowest `key_width` wires.
    """

    def __init__(self, party: Party, rows: Bits, tables: int, length: int, key_width: int) -> None:
        self._party = party
        moving = rows.to_rows().reshape(tables, rows.count // tables, -1)
        self._switches = [
            (low, high, _order_pairs(party, moving, low, high, key_width, rows.width))
            for low, high in _merging_layers(moving.shape[1], length)
        ]
        self.rows = Bits.from_rows(party, moving.reshape(rows.count, -1), rows.width)

    def undo(self, rows: Rows, width: int) -> Rows:
        """Take shares of shape (tables, entries, bytes) back to the lists, in place."""
        for low, high, is_swapped in reversed(self._switches):
            _swap(self._party, rows, low, high, is_swapped, width)
        return rows

    def undo_sums(self, values: Ints) -> Ints:
        shares = values.values.copy()
        for low, high, is_swapped in reversed(self._switches):
            gaps = Ints(values.index, (shares[:, high] - shares[:, low]).reshape(-1), values.bits)
            change = mask_ints(self._party, is_swapped, gaps).values.reshape(len(shares), -1)
            shares[:, low] += change
            shares[:, high] -= change
        return Ints(values.index, shares, values.bits)


def merge_bytes(entries: int, length: int, key_width: int, width: int) -> float:
    """For one table, there and back, with `width` bits beside each key."""
    stages = range(length.bit_length(), (entries - 1).bit_length() + 1)
    return entries * (1 + sum(stages) / 2) * (key_width * (2 * OT_BITS + 4) + 4 * width) / 8


def sums_by_key(party: Party, keys: Bits, values: Bits, shape: tuple[int, int, int], bits: int) -> Ints:
    """For each entry, the sum mod 2^bits of its table's values under the same key.

    `shape` is (tables, lists, length), with a length that is a power of two. Within a list, keys rise, and
    only entries whose sums do not matter may repeat one.
    """
    tables, lists, length = shape
    merge = Merge(party, Bits.join([keys, values]), tables, length, keys.width)
    merged = to_ints(party, merge.rows[keys.width :], bits)
    sums = _sum_runs(party, merge.rows[: keys.width], merged, tables, lists)
    return merge.undo_sums(sums.reshape(tables, -1)).reshape(*shape)


def sums_by_key_bytes(settings: Settings, shape: tuple[int, int, int], key_width: int, bits: int) -> float:
    """The comparisons are weighed, since garbling them takes many times the bytes."""
    tables, lists, length = shape
    pairs = tables * lists * length // 2
    layers = sum(range(length.bit_length(), (lists * length - 1).bit_length() + 1))
    comparing = weigh_circuit(settings, less_than, [key_width, key_width], (), pairs)[1]
    swapping = pairs * (4 * OT_BITS + 2 * key_width + 4 * bits) / 8
    return (layers * _PAIRED + 2) * (comparing + swapping)


def _merging_layers(count: int, length: int) -> Iterator[tuple[Array, Array]]:
    """Places past the end would hold the largest keys and never move, so their pairs are left out."""
    places = np.arange(count)
    while length < count:
        stride = length
        while stride:
            is_low = ((places & stride == 0) == (stride == length)) & (places + stride < count)
            low = places[is_low & (places // (2 * length) == (places + stride) // (2 * length))]
            yield low, low + stride
            stride //= 2
        length *= 2


def _order_pairs(party: Party, rows: Rows, low: Array, high: Array, key_width: int, width: int) -> Flags:
    """Swap, in place, the pairs that are out of order. Returns shares of which those were."""
    first, second = (rows[:, places].reshape(-1, rows.shape[2]) for places in (low, high))
    keys = (Bits.from_rows(party, side, width)[:key_width] for side in (second, first))
    is_swapped = evaluate(party, less_than, *keys).to_flags()
    _swap(party, rows, low, high, is_swapped, width)
    return is_swapped


def _swap(party: Party, rows: Rows, low: Array, high: Array, is_swapped: Flags, width: int) -> None:
    gaps = (rows[:, low] ^ rows[:, high]).reshape(-1, rows.shape[2])
    change = mask_rows(party, is_swapped, gaps, width).reshape(len(rows), len(low), rows.shape[2])
    rows[:, low] ^= change
    rows[:, high] ^= change


def _sum_runs(party: Party, keys: Bits, values: Ints, tables: int, longest: int) -> Ints:
    """Each entry's own value, plus those of its equals within `longest` places before and after it."""
    is_repeat = evaluate(party, equal, keys.take(slice(1, None)), keys.take(slice(-1))).to_flags()
    is_repeat = np.insert(is_repeat, 0, 0)
    is_repeat[:: keys.count // tables] = 0
    # A run's sum so far is the value plus the sum before it; the second half does so from the other end.
    flags = np.concatenate((is_repeat, np.roll(is_repeat, -1)[::-1]))
    both_ways = Ints.concatenate([values, values[::-1]])
    sums = both_ways
    for _ in range(longest - 1):
        sums = both_ways + mask_ints(party, flags, sums.map(lambda shares: np.roll(shares, 1)))
    return sums[: keys.count] + sums[keys.count :][::-1] - values
