"""The best row of each secret group, by a radix sort with shuffles (Hamada, Ikarashi, Chida, Takahashi 2014).

A pass works out, in shares, where a stable sort by one digit would put each row. One party shuffles the rows,
and their destinations are opened to the other alone, as in `align`, who then moves them there. Once the rows
are sorted by group and rank, a group's best is the one whose predecessor is of another group. That bit goes
back through the same switches. Unlike in `sort`, the traffic is the same in every run.

Reveals: the shape; and to party 1, permutations that are uniformly random whatever the data.
Cost: for every four bits of group and rank, about 100 OTs and 200 bytes a row, at 100,000 rows.
"""

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import equal, evaluate, one_hot
from mpcnode.compute.convert import mask_ints, to_bits, widen
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.errors import ProtocolError
from mpcnode.protocols.permute import Route

_DIGIT_BITS = 4


def first_in_group(party: Party, groups: Bits, ranks: Bits, opening: str) -> Flags:
    """Shares of whether each row has the lowest rank of its group. Of equal ranks, the earlier row wins."""
    party.record_opening(opening, 1)
    count = groups.count
    if count < 2:
        return np.full(count, party.index, np.uint8)
    keys, routes = Bits.join([ranks, groups]), []
    unsorted = keys.width
    while unsorted:
        size = min(_DIGIT_BITS, unsorted)
        places = to_bits(party, _sorted_places(party, keys[keys.width - unsorted :][:size]))
        unsorted -= size
        keys = keys[-max(unsorted, groups.width) :]  # a rank is needed only until it is sorted

        shuffle = Route(party, 0, random_permutation(party.prg, count) if party.index == 0 else None, 1)
        shuffled = _through(party, shuffle, Bits.join([keys, places]))
        opened = open_bits(party, shuffled[keys.width :], opening, 1)
        sort = Route(party, 1, None if opened is None else _order_of(opened.astype(np.int64)), 1)
        keys = _through(party, sort, shuffled[: keys.width])
        routes += [shuffle, sort]

    is_first = ~evaluate(party, equal, keys.take(slice(1, None)), keys.take(slice(-1)))
    flags = np.append(np.uint8(party.index), is_first.to_flags())[:, None]
    while routes:
        flags = routes.pop().back(flags)
    return flags[:, 0]


def _sorted_places(party: Party, digits: Bits) -> Ints:
    """Where a stable sort by this digit puts each row."""
    ones = widen(party, evaluate(party, one_hot, digits).to_matrix().T, (digits.count - 1).bit_length())
    places = (ones.reshape(-1).cumsum() - 1).reshape(-1, digits.count).map(np.transpose)
    for flags in digits.to_matrix().T:
        even, odd = places[:, ::2], places[:, 1::2]
        places = even + mask_ints(party, flags, odd - even)
    return places


def _through(party: Party, route: Route, rows: Bits) -> Bits:
    return Bits.from_rows(party, route.forward(rows.to_rows(), rows.width), rows.width)


def _order_of(places: Array) -> Array:
    if not np.array_equal(np.sort(places), np.arange(len(places))):
        raise ProtocolError("The peer's shares of a row order are inconsistent, so the job was stopped.")
    return invert(places)
