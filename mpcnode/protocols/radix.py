"""A stable radix sort of shared rows (after Hamada, Ikarashi, Chida and Takahashi 2014).

For each digit, running counts give every row's destination. Party 0 shuffles the destinations, and they are
opened to party 1, to whom they are a uniformly random permutation. The rows then follow both.
Reveals: the shape. Unlike a sort that opens comparisons, its traffic is the same in every run.
Cost: for every three bits of the key, 24 OTs a row and three permutations, two of them of whole rows.
"""

from mpcnode.compute.circuits import evaluate, one_hot
from mpcnode.compute.convert import mask_ints, widen
from mpcnode.compute.opening import open_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.permutation import random_permutation
from mpcnode.protocols.align import DESTINATIONS, order_from_destinations
from mpcnode.protocols.orders import OT_BITS, Order, permutation_bytes

_DIGIT = 3


def radix_sort(party: Party, rows: Bits, key_width: int) -> Bits:
    """By the lowest `key_width` wires, rising."""
    for low in range(0, key_width, _DIGIT):
        rows = sorting_order(party, rows[low : min(low + _DIGIT, key_width)]).apply_to_bits(party, rows)
    return rows


def sorting_order(party: Party, digit: Bits) -> Order:
    count = digit.count
    flags = evaluate(party, one_hot, digit).to_matrix().T.reshape(-1)
    ones = widen(party, flags, count.bit_length())
    destinations = mask_ints(party, flags, ones.cumsum() - ones).reshape(-1, count).sum(0)
    shuffle = Order.held_by(0, None if party.index else random_permutation(party.prg, count))
    opened = open_ints(party, shuffle.apply_to_sums(party, destinations), DESTINATIONS, to=1)
    return shuffle.then(Order.held_by(1, None if opened is None else order_from_destinations(opened)))


def radix_sort_bytes(count: int, width: int, key_width: int) -> float:
    ring = count.bit_length()
    digits = (min(_DIGIT, key_width - low) for low in range(0, key_width, _DIGIT))
    moves = permutation_bytes(count, ring) + 2 * permutation_bytes(count, width)
    return sum(moves + count * 2**digit * 3 * (OT_BITS + ring) / 8 for digit in digits)
