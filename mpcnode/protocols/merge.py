"""Sums over equal keys in several shared lists, each of which is already sorted.

The lists go through the merging stages of Batcher's odd-even network (1968). Equal keys then stand side by
side, where their values are added up, and the sums go back through the same switches.
Reveals: the shape. Every comparison stays secret, so traffic does not depend on the keys.
Cost: about log2(length) / 2 comparisons and swaps an entry for each doubling of the lists.
"""

from collections.abc import Iterator

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import equal, evaluate, less_than
from mpcnode.compute.convert import mask_ints, mask_rows, to_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols.orders import OT_BITS


def sums_by_key(party: Party, keys: Bits, values: Bits, shape: tuple[int, int, int], bits: int) -> Ints:
    """For each entry, the sum mod 2^bits of its table's values under the same key.

    `shape` is (tables, lists, length), with a length that is a power of two. Within a list, keys rise, and
    only entries whose sums do not matter may repeat one.
    """
    tables, lists, length = shape
    width = keys.width + values.width
    rows = Bits.join([keys, values]).to_rows().reshape(tables, lists * length, -1)
    switches = [
        (low, high, _order_pairs(party, rows, low, high, keys.width, width))
        for low, high in _merging_layers(lists * length, length)
    ]
    merged = Bits.from_rows(party, rows.reshape(keys.count, -1), width)
    sums = _sum_runs(party, merged[: keys.width], to_ints(party, merged[keys.width :], bits), tables, lists)
    shares = sums.values.reshape(tables, -1)
    for low, high, is_swapped in reversed(switches):
        gaps = Ints(party.index, (shares[:, high] - shares[:, low]).reshape(-1), bits)
        change = mask_ints(party, is_swapped, gaps).values.reshape(tables, -1)
        shares[:, low] += change
        shares[:, high] -= change
    return Ints(party.index, shares.reshape(shape), bits)


def sums_by_key_bytes(shape: tuple[int, int, int], key_width: int, bits: int) -> float:
    tables, lists, length = shape
    pairs = sum(len(low) for low, _ in _merging_layers(lists * length, length))
    return tables * (pairs + lists * length) * (key_width * (2 * OT_BITS + 4) + 4 * bits) / 8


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
    change = mask_rows(party, is_swapped, first ^ second, width).reshape(len(rows), len(low), -1)
    rows[:, low] ^= change
    rows[:, high] ^= change
    return is_swapped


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
