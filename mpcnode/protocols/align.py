"""Line up two tables' rows over their hidden intersection.

A circuit-PSI gives shares of a member bit for each row of the party that holds a table's ids, its owner
here. In the order of id hashes, which both parties sort alike, a member's destination is the count of
members before it, and the other rows follow. The owner shuffles its rows, and the destinations are opened
to the other party alone, to whom they are a uniformly random permutation. That party later permutes
whatever was computed on the shuffled rows. So wide rows cross one network, where a joint shuffle would take
them through two.

The aligned rows stand in the order of their id hashes, so they must be shuffled before anyone is shown them.

Reveals: the sizes, and to the helper a permutation that is independent of the data.
Cost: `locate`, a circuit-PSI and two narrow permutations; `align`, one permutation of whole rows.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags, Rows
from mpcnode.compute.convert import mask_ints, mask_rows, widen
from mpcnode.compute.opening import open_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.errors import ProtocolError
from mpcnode.ot.products import held
from mpcnode.protocols.circuit_psi import by_item, circuit_psi, circuit_psi_bytes
from mpcnode.protocols.orders import OT_BITS, Order, permutation_bytes

DESTINATIONS = "destinations"  # the key of the opening


@dataclass(frozen=True)
class Placement:
    """One table's rows, in a shuffled order that only their owner knows."""

    owner: int
    members: Flags  # shares, in shuffled order
    matches: Ints  # shares of their number, in a ring with room for a sign
    place_of_row: Array | None  # the owner's: where each of its rows went
    aligned_order: Array | None  # the helper's: `shuffled[aligned_order]` has the members first

    @property
    def to_file_order(self) -> Order:
        return Order.held_by(self.owner, self.place_of_row)

    @property
    def to_aligned(self) -> Order:
        return Order.held_by(1 - self.owner, self.aligned_order)


def locate(party: Party, owner: int, ids: Blocks, sizes: tuple[int, int]) -> Placement:
    """Each side passes exactly as many distinct ids as its size, which is at least 1."""
    bins = circuit_psi(party, owner, ids, sizes)
    hash_order = _argsort_blocks(ids) if party.index == owner else None
    flags = by_item(party, owner, bins, bins.member[:, None], 1, sizes[owner], hash_order)[:, 0]
    return place(party, owner, flags, hash_order)


def place(
    party: Party, owner: int, flags: Flags, row_at: Array | None, ranks: Ints | None = None
) -> Placement:
    """From the member bits of the owner's rows `row_at`. Members keep that order, unless `ranks` gives one.

    `ranks` holds twice a member's rank, plus its member bit.
    """
    count = len(flags)
    bits = count.bit_length() + 1
    wide = widen(party, flags, bits + 1)
    ones = wide.narrow(bits)
    before = ones.cumsum() - ones
    if_member = before * 2 if ranks is None else ranks.narrow(bits) - ones
    if_other = (ones.sum() + np.arange(count) - before) * 2
    # A member bit travels below its destination, where the lowest bits of the shares are XOR shares of it.
    marked = if_other + mask_ints(party, flags, if_member - if_other) + ones

    shuffled = place_of_row = None
    if party.index == owner:
        shuffled = random_permutation(party.prg, count)
        place_of_row = invert(held(row_at)[shuffled])
    marked = Order.held_by(owner, shuffled).apply_to_sums(party, marked)
    members = (marked.values & 1).astype(np.uint8)
    # Opening only the shares' higher bits would give away their carry, and so the member bit.
    doubled = open_ints(party, marked - widen(party, members, bits), DESTINATIONS, to=1 - owner)
    aligned_order = None if doubled is None else order_from_destinations(doubled >> np.uint64(1))
    return Placement(owner, members, wide.sum(), place_of_row, aligned_order)


def align(party: Party, placement: Placement, rows: Rows, width: int, keep: int) -> Rows:
    """Take rows in shuffled order to the first `keep` of the common order, with non-members zeroed."""
    rows = mask_rows(party, placement.members, rows, width)
    return placement.to_aligned.apply(party, rows, width)[:keep]


def locate_bytes(sizes: tuple[int, int], owner: int) -> float:
    rows = sizes[owner]
    return circuit_psi_bytes(sizes, owner) + permutation_bytes(rows * 4 // 3, 1) + place_bytes(rows)


def place_bytes(rows: int) -> float:
    bits = rows.bit_length() + 1
    return permutation_bytes(rows, bits) + rows * (4 * OT_BITS + 5 * bits) / 8


def align_bytes(rows: int, width: int) -> float:
    return permutation_bytes(rows, width) + rows * 2 * (OT_BITS + width) / 8


def _argsort_blocks(blocks: Blocks) -> Array:
    order = np.argsort(blocks[:, 1])
    highs = blocks[order, 1]
    # Sorting by both words takes ten times as long, and is almost never needed.
    return np.lexsort(blocks.T) if (highs[1:] == highs[:-1]).any() else order


def order_from_destinations(opened: Array) -> Array:
    destinations, count = opened.astype(np.int64), len(opened)
    if destinations.max() >= count or not np.bincount(destinations, minlength=count).all():
        raise ProtocolError("The peer's shares of the row order are inconsistent, so the job was stopped.")
    return invert(destinations)
